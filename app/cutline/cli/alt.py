"""Find the images without alt text in a site's pages, and write it."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cutline.errors import CutlineError
from cutline.utils.escaping import escape_filename

if TYPE_CHECKING:
    from cutline.alt_text.site import Finding, Page

_MAX_URL_LENGTH = 80  # in a message


def configure_parser(parser: ArgumentParser) -> None:
    from cutline.cli.arguments import add_exclude_argument, add_settings_arguments
    from cutline.settings import Settings

    parser.epilog = "Without --write or --check, it prints a diff. The default --model is best."
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="pages, or directories of pages"
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="edit the pages")
    mode.add_argument(
        "--check",
        action="store_true",
        help="list the images without alt text, and exit with 1 if there are any; loads no model",
    )
    parser.add_argument(
        "--root",
        type=Path,
        metavar="DIR",
        help="the site root: where /images/a.png is found, and the only place where images are"
        " read (default: PATH, or the working directory for a file)",
    )
    add_exclude_argument(parser)
    parser.add_argument("--gender-neutral", action="store_true", help='say "person" and "child"')
    add_settings_arguments(
        parser, Settings, only=("model", "catalog", "device", "precision", "threads", "cache_dir")
    )


def run_command(args: Namespace) -> int:
    from cutline.alt_text.site import SiteScanner, add_captions

    if args.root and not args.root.is_dir():
        raise CutlineError(f"--root {args.root} is not a directory.")
    scanner = SiteScanner(args.root, args.exclude)
    pages = list(scanner.scan_paths(args.paths))
    findings = [finding for page in pages for finding in page.findings]
    summary = f"Pages: {scanner.page_count}. Images without alt text: {len(findings)}."
    if args.check:
        for page in pages:
            for finding in page.findings:
                print(_format_finding(page, finding, "No alt text."))
        print(summary, file=sys.stderr)
        return int(bool(findings))

    add_captions(findings, partial(_caption_images, args))
    has_failed = not _output_edits(pages, args.write)
    for page in pages:
        for finding in page.findings:
            if finding.review_reason:
                print(_format_finding(page, finding, finding.review_reason), file=sys.stderr)
    edit_count = sum(finding.alt_text is not None for finding in findings)
    action = "Written" if args.write else "Proposed (apply with --write)"
    review_count = len(findings) - edit_count
    print(f"{summary} {action}: {edit_count}. To review: {review_count}.", file=sys.stderr)
    return int(has_failed)


def _caption_images(args: Namespace, images: Iterable[bytes]) -> Iterator[str | CutlineError]:
    from tqdm import tqdm

    from cutline.cli.arguments import parse_settings
    from cutline.pipeline.captioner import Captioner
    from cutline.settings import Settings

    settings = parse_settings(args, Settings)
    with Captioner(
        settings.model or _select_model(settings.catalog), settings=settings
    ) as captioner:
        results = captioner.caption_many(images, gender_neutral=args.gender_neutral)
        for result in tqdm(results, unit=" images", disable=None, leave=False):
            if isinstance(result, CutlineError):
                yield result
            elif result.uncertain:
                yield CutlineError(f"Uncertain ({result.confidence:.2f}): {result.caption}")
            else:
                yield result.caption


def _select_model(catalog_path: Path | None) -> str:
    """`best`, unless the catalog was built with the default model's encoder."""
    from cutline.runtime.bundle import Bundle
    from cutline.tasks.catalog.file import read_catalog

    space = read_catalog(catalog_path).header.space if catalog_path else None
    return "default" if space and space == Bundle.open().manifest.space else "best"


def _output_edits(pages: Sequence[Page], should_write: bool) -> bool:
    """Writes each page, or prints its diff. Returns False if a page failed."""
    from cutline.alt_text.editing import format_diff
    from cutline.utils.filesystem import write_atomically

    has_succeeded = True
    for page in pages:
        try:
            if (edit := page.build_edit()) is None:
                continue
            if should_write:
                with write_atomically(page.path) as temporary_path:
                    temporary_path.write_bytes(edit[1])
        except (CutlineError, OSError) as error:
            has_succeeded = False
            for finding in page.findings:
                if finding.alt_text is not None:
                    finding.alt_text, finding.review_reason = None, f"Not written: {error}"
        else:
            if not should_write:
                sys.stdout.buffer.write(format_diff(_get_display_path(page), *edit))
    sys.stdout.flush()
    return has_succeeded


def _get_display_path(page: Page) -> str:
    working_directory = Path(os.path.realpath(os.curdir))
    if page.path.is_relative_to(working_directory):
        return page.path.relative_to(working_directory).as_posix()
    return page.path.as_posix()


def _format_finding(page: Page, finding: Finding, message: str) -> str:
    reference = finding.reference
    url = (reference.url or "<img>")[:_MAX_URL_LENGTH]
    return escape_filename(f"{_get_display_path(page)}:{reference.line_number}: {url}: {message}")
