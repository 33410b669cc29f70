"""Caption photos and directories, without a server."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from cutline.errors import CutlineError


def configure_parser(parser: ArgumentParser) -> None:
    from cutline.cli.arguments import (
        add_exclude_argument,
        add_option_arguments,
        add_settings_arguments,
    )
    from cutline.settings import Settings

    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        metavar="PATH",
        help="photos, directories, or URIs such as s3://bucket/a",
    )
    add_exclude_argument(parser)
    formats = ["text", "jsonl", "csv", "parquet"]
    add(
        "--format", choices=formats, help="output format (default: by the output's suffix, or text)"
    )
    add_output = parser.add_mutually_exclusive_group().add_argument
    add_output("-o", "--output", metavar="FILE", help="write here; a later run updates the file")
    add_output("--sidecar", choices=["txt", "xmp"], help="write each caption beside its photo")
    add("--explain", type=Path, metavar="DIR", help="save pictures of where the model looked")
    add("--retry-failed", action="store_true", help="try again the photos that failed before")
    add("--dry-run", action="store_true", help="list what would be captioned, and write nothing")
    add("--engine", choices=["plain", "ray"], default="plain", help="executor; ray uses a cluster")
    add("--address", help="a Ray cluster to join (default: start one on this machine)")

    group = parser.add_argument_group("with --sidecar")
    group.add_argument(
        "--min-confidence",
        type=float,
        metavar="X",
        help="write captions with at least this confidence (default: all but the uncertain ones)",
    )
    group.add_argument(
        "--trust-caption-writer",
        action="store_true",
        help="treat a description as generated if only XMP's CaptionWriter says so",
    )
    add_mode = group.add_mutually_exclusive_group().add_argument
    add_mode("--replace", action="store_true", help="rewrite every caption that Cutline wrote")
    add_mode("--remove", action="store_true", help="remove what Cutline wrote, and only that")
    add_mode(
        "--from",
        dest="results_file",
        type=Path,
        metavar="FILE",
        help="take the captions from this results file, with your corrections",
    )
    add_option_arguments(parser, exclude=("explain", "candidates"))
    add_settings_arguments(parser, Settings)


def run_command(args: Namespace) -> int:
    from cutline.cli.caption_job import run_caption_job

    _validate_arguments(args)
    return run_caption_job(args)


def _validate_arguments(args: Namespace) -> None:
    from cutline.sources.base import is_uri

    has_confidence = args.min_confidence is not None
    needs_no_model = args.remove or args.results_file
    needs_sidecar = needs_no_model or args.replace or args.trust_caption_writer or has_confidence
    conflicts = {
        "--address needs --engine ray.": args.address and args.engine != "ray",
        "Sidecars need photos in a directory, not in an object store.": (
            args.sidecar and any(map(is_uri, args.paths))
        ),
        "A sidecar holds one description. Use --dense with --output.": (
            args.sidecar and args.option_dense
        ),
        "--explain cannot be used with --engine ray, --dense, --from or --remove.": (
            args.explain and (args.engine == "ray" or args.option_dense or needs_no_model)
        ),
        "--format parquet needs --output.": args.format == "parquet" and not args.output,
        "--retry-failed needs --output or --sidecar.": (
            args.retry_failed and not (args.output or args.sidecar)
        ),
        "--from, --replace, --remove and the other sidecar flags need --sidecar.": (
            needs_sidecar and not args.sidecar
        ),
        "--min-confidence must be from 0 to 1.": (
            has_confidence and not 0 <= args.min_confidence <= 1
        ),
    }
    for message, is_conflict in conflicts.items():
        if is_conflict:
            raise CutlineError(message)
