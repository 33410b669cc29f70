"""Find a directory's photos by a sentence, or by another photo."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from cutline.errors import CutlineError
from cutline.utils.escaping import escape_filename


def configure_parser(parser: ArgumentParser) -> None:
    from cutline.cli.arguments import add_exclude_argument, add_settings_arguments
    from cutline.settings import Settings

    add = parser.add_argument
    add("query", metavar="QUERY", help="a sentence, or the path of a photo")
    add("directory", metavar="DIRECTORY", help="the photos; the first run indexes them")
    add("--top", type=int, default=10, metavar="N", help="how many to print (default: 10)")
    add("--text", action="store_true", help="QUERY is text, even if it looks like a path")
    add_exclude_argument(parser)
    add(
        "--no-update", action="store_true", help="answer from the index, without scanning DIRECTORY"
    )
    add("--read-text", action="store_true", help="also index the text in ordinary photos; slower")
    add(
        "--format",
        choices=["text", "jsonl"],
        default="text",
        help="output format; jsonl has the score",
    )
    add_settings_arguments(parser, Settings)


def run_command(args: Namespace) -> None:
    from cutline.cli.arguments import parse_settings
    from cutline.jobs.executor import isolate_decoding
    from cutline.search.searcher import Searcher
    from cutline.settings import Settings
    from cutline.text.hedging import hedge_caption

    query = args.query if args.text else parse_query(args.query)
    settings = isolate_decoding(parse_settings(args, Settings))
    with Searcher(settings=settings, progress=True, read_text=args.read_text) as searcher:
        matches = searcher.search(
            query, args.directory, args.top, exclude=args.exclude, update=not args.no_update
        )
    for match in matches:
        fields = vars(match) | {"score": round(match.score, 4)}
        del fields["path"]
        name = escape_filename(match.path.as_posix())
        line = f"{name}\t{escape_filename(hedge_caption(match.caption, match.uncertain))}"
        if args.format == "jsonl":
            line = json.dumps({"image": name} | fields, ensure_ascii=False)
        sys.stdout.buffer.write(f"{line}\n".encode())  # UTF-8 in any locale
    sys.stdout.buffer.flush()


def parse_query(query: str) -> str | Path:
    """A bare word is text, even if a file has that name."""
    from cutline.images.formats import has_image_suffix

    is_file, is_image_name = Path(query).is_file(), has_image_suffix(query)
    if is_image_name and not is_file:
        raise CutlineError(
            f"There is no photo {escape_filename(query)[:200]}."
            " To search for those words, add --text."
        )
    return Path(query) if is_file and (is_image_name or Path(query).name != query) else query
