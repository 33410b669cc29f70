"""Times every feature through HTTP, Python and the command line, on small and large inputs.

    python -m benchmarks.features PHOTOS [--quick] [--only REGEX]

HTTP and Python are medians of one photo at a time, with the model loaded. The command line is
timed on one photo, start-up included, and on several, which gives the cost of each further one.
"""

import re
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from benchmarks import inputs
from benchmarks.client import Request, create_json_request, send_requests
from benchmarks.processes import Server, run_cutline, start_cutline
from benchmarks.reporting import create_parser, print_header, print_row
from benchmarks.search_library import create_indexed_library
from cutline import Captioner, Searcher, Settings

QUERY = "two dogs running on a beach at sunset"
SMALL, JPEG_12, JPEG_48, HEIC_12 = "640x480 JPEG", "12 MP JPEG", "48 MP JPEG", "12 MP HEIC"
SLIDE = "1280x720 slide"

# Seconds: HTTP, Python, one command, and each further item of a command. None: not applicable.
type Timings = tuple[float | None, float | None, float | None, float | None]


@dataclass(frozen=True)
class Feature:
    name: str
    input_names: Sequence[str]
    switch: str | None = None  # the boolean option that adds it to a caption
    model: str = "default"


FEATURES = [
    Feature("Caption", [SMALL, JPEG_12, JPEG_48, HEIC_12]),
    Feature("Tags", [SMALL, JPEG_12], "tags"),
    Feature("Dense captions", [SMALL, JPEG_12], "dense"),
    Feature("Heat maps", [SMALL, JPEG_12], "explain"),
    Feature("Text", [SLIDE, JPEG_12], "text"),
    Feature("Caption, `best`", [SMALL, JPEG_12], model="best"),
    Feature("Heat maps, `best`", [SMALL], "explain", "best"),
]


def measure_median(calls: Sequence[Callable[[], object]]) -> float:
    """The median seconds of `calls`, after the first has run once more as a warm-up."""
    durations = []
    for call in [calls[0], *calls]:
        start_time = time.perf_counter()
        call()
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations[1:])


def measure_requests(server: Server, requests: Sequence[Request]) -> float:
    responses = send_requests(server.port, requests[0], *requests)
    return statistics.median(response.seconds for response in responses[1:])


class Benchmark:
    """Creates inputs, servers and captioners on first use, and keeps them until `stack` closes."""

    def __init__(self, stack: ExitStack, photos: list[Path], repeat_count: int) -> None:
        self._directory = Path(stack.enter_context(TemporaryDirectory())).resolve()
        self._photos, self._repeat_count = photos, repeat_count
        self._get_server = cache(lambda name: stack.enter_context(start_cutline("--model", name)))
        self._get_captioner = cache(lambda name: stack.enter_context(Captioner(name)))
        self._get_files = cache(self._create_files)

    def _create_files(self, input_name: str) -> list[Path]:
        if input_name == SMALL:
            return self._photos[: 3 * self._repeat_count]
        size = inputs.MEGAPIXELS_48 if input_name == JPEG_48 else inputs.MEGAPIXELS_12
        if input_name == SLIDE:
            suffix, content = ".png", inputs.encode_image(inputs.create_slide(), "PNG")
        elif input_name == HEIC_12:
            image = inputs.create_phone_photo(self._photos[0], size)
            suffix, content = ".heic", inputs.encode_image(image, "HEIF", tile_size=512, quality=40)
        else:
            image = inputs.create_phone_photo(self._photos[0], size)
            suffix, content = ".jpg", inputs.encode_image(image, quality=92)
        (path := self._directory / f"{input_name}{suffix}").write_bytes(content)
        archive = inputs.create_archive(self._directory / input_name, [path], self._repeat_count)
        return sorted(archive.iterdir())

    def measure_feature(self, feature: Feature, input_name: str) -> Timings:
        files, switch = self._get_files(input_name), feature.switch
        options: dict[str, Any] = {switch: True} if switch else {}
        caption_photo = partial(self._get_captioner(feature.model).caption, **options)
        python_seconds = measure_median([partial(caption_photo, file) for file in files])
        path = f"/caption?{switch}=true" if switch else "/caption"
        requests = [Request(path, file.read_bytes()) for file in files]
        http_seconds = measure_requests(self._get_server(feature.model), requests)

        def run_command(paths: Sequence[Path]) -> float:
            flags = [f"--{switch}"] if switch else []
            flags += [mkdtemp(dir=self._directory)] if switch == "explain" else []
            return run_cutline("caption", *paths, *flags, "--model", feature.model).seconds

        one_seconds, all_seconds = run_command(files[:1]), run_command(files)
        further_seconds = (all_seconds - one_seconds) / (len(files) - 1)
        return http_seconds, python_seconds, one_seconds, further_seconds

    def measure_start(self) -> Timings:
        self._get_captioner("default").caption(self._photos[0])  # prepares the weights
        with start_cutline() as server:
            http_seconds = server.start_seconds

        def caption_first_photo() -> None:
            with Captioner() as captioner:
                captioner.caption(self._photos[0])

        return http_seconds, measure_median([caption_first_photo]), None, None

    def measure_help(self) -> Timings:
        return None, None, statistics.median(run_cutline("--help").seconds for _ in range(3)), None

    def measure_text_embedding(self) -> Timings:
        requests = [create_json_request("/embed", {"text": QUERY})] * self._repeat_count
        with Searcher() as searcher:
            calls = [partial(searcher.embed_texts, [QUERY])] * self._repeat_count
            python_seconds = measure_median(calls)
        return measure_requests(self._get_server("default"), requests), python_seconds, None, None

    def measure_search(self, file_count: int) -> Timings:
        """A search of an indexed library, with its scan for changes."""
        directory = Path(mkdtemp(dir=self._directory))
        (directory / "prepared").symlink_to(Settings().cache_dir.resolve() / "prepared")
        library = inputs.create_archive(directory / "real", self._photos, min(file_count, 40))
        with Searcher(settings=Settings(cache_dir=directory)) as searcher:
            if file_count > 40:
                create_indexed_library(directory / "synthetic", file_count, searcher, library)
                library = directory / "synthetic"
            python_seconds = measure_median([partial(searcher.search, QUERY, library)] * 2)
        command = run_cutline("search", QUERY, library, "--cache-dir", directory)
        return None, python_seconds, command.seconds, None

    def measure_alt_text(self, page_count: int, flags: Sequence[str]) -> Timings:
        site = inputs.create_site(Path(mkdtemp(dir=self._directory)), self._photos, page_count)
        command = run_cutline("alt", site, *flags, expected_status=int("--check" in flags))
        return None, None, command.seconds, None

    def list_cases(self, library_size: int) -> Iterator[tuple[str, str, Callable[[], Timings]]]:
        for feature in FEATURES:
            for name in feature.input_names:
                yield feature.name, name, partial(self.measure_feature, feature, name)
        yield "Text embedding", "8 words", self.measure_text_embedding
        for count in (40, library_size):
            yield "Search", f"{count:,} photos", partial(self.measure_search, count)
        for count, flags in [(1, ["--check"]), (1000, ["--check"]), (1000, ["--write"])]:
            case = partial(self.measure_alt_text, count, flags)
            yield f"`alt {flags[0]}`", f"{count:,} page{'s' * (count > 1)}", case
        yield "Start-up", "to ready, or a first caption", self.measure_start
        yield "Start-up", "`--help`", self.measure_help


def main() -> int:
    parser = create_parser(__doc__)
    parser.add_argument("directory", type=Path, help="about 40 JPEG files of about 640x480")
    parser.add_argument("--quick", action="store_true", help="3 repetitions instead of 10")
    parser.add_argument("--only", default="", metavar="REGEX", help="of 'FEATURE INPUT'")
    parser.add_argument("--library-size", type=int, default=100_000, help="for search")
    args, failure_count = parser.parse_args(), 0
    print_header("Feature", "Input", "HTTP ms", "Python ms", "Command ms", "Each further photo ms")
    with ExitStack() as stack:
        benchmark = Benchmark(stack, inputs.list_photos(args.directory), 3 if args.quick else 10)
        for name, input_name, measure_case in benchmark.list_cases(args.library_size):
            if not re.search(args.only, f"{name} {input_name}"):
                continue
            try:
                cells = ["" if each is None else f"{1000 * each:,.0f}" for each in measure_case()]
            except Exception, SystemExit:  # the other rows are still worth having
                traceback.print_exc(limit=-1)
                cells, failure_count = ["failed"] * 4, failure_count + 1
            print_row(name, input_name, *cells)
    return int(failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
