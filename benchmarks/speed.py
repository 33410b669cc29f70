"""Starts Cutline and each peer as a real server on loopback, loads it, and prints one table.

python -m benchmarks.speed PHOTOS --peer-python PYTHON [--rounds 5] [--plot FILE]
"""

import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

from benchmarks.client import HOST, Request, create_form_request
from benchmarks.encoders import EncoderBenchmark
from benchmarks.inputs import list_photos
from benchmarks.load_generator import LoadResult, run_load
from benchmarks.processes import CUTLINE_COMMAND, start_server
from benchmarks.reporting import create_parser, print_header, print_row
from cutline.utils.concurrency import get_cpu_count

ROUND_SECONDS = 4  # at each client count
# PyTorch is faster when the allocator keeps the pages of its activations.
_PYTORCH_ENVIRONMENT = dict.fromkeys(
    ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(2**30)
)


@dataclass(frozen=True)
class Contender:
    command: Sequence[str]
    health_path: str
    client_counts: Sequence[int] = (1, 64)
    create_request: Callable[[str, bytes], Request] = Request
    environment: Mapping[str, str] = field(default_factory=dict)


def create_contenders(peer_python: str) -> dict[str, Contender]:
    def create_litserve_peer(
        module: str, worker_count: int, batch_size: int, client_counts: Sequence[int]
    ) -> Contender:
        command = [peer_python, "-m", f"benchmarks.peers.{module}", f"--batch={batch_size}"]
        command += [f"--workers={worker_count}", f"--threads={get_cpu_count() // worker_count}"]
        return Contender(
            command, "/health", client_counts, create_form_request, _PYTORCH_ENVIRONMENT
        )

    serve_command = [*CUTLINE_COMMAND, "serve", f"--host={HOST}"]
    mosec_command = [peer_python, "-m", "benchmarks.peers.mosec_int8", f"--address={HOST}"]
    return {
        "Cutline": Contender(serve_command, "/health/ready"),
        "Cutline, auto": Contender([*serve_command, "--model=auto"], "/health/ready", (1, 16)),
        "Cutline, best": Contender([*serve_command, "--model=best"], "/health/ready", (1, 16)),
        "mosec, the same int8 graphs": Contender([*mosec_command, "--timeout=600000"], "/"),
        "LitServe, a worker a core": create_litserve_peer("pytorch", get_cpu_count(), 8, [64]),
        "LitServe, one worker": create_litserve_peer("pytorch", 1, 1, [1]),
        "SmolVLM-256M": create_litserve_peer("smolvlm", 1, 8, (1, 8)),
    }


def measure_contenders(
    contenders: Mapping[str, Contender], photos: list[bytes], round_count: int
) -> Iterator[dict[str, list[LoadResult]]]:
    """Yields each round's results. One server is under load at a time; the others are idle.

    Alternating the contenders exposes all of them to the same drift in the machine's speed.
    """
    with ExitStack() as stack:
        servers = {}
        for name, each in contenders.items():
            server = stack.enter_context(
                start_server(each.command, each.health_path, each.environment)
            )
            requests = [each.create_request("/caption", photo) for photo in photos]
            caption = run_load(server, requests, get_cpu_count(), 2).captions[0]  # warm-up
            print(f"{name}: {caption}", file=sys.stderr)
            servers[name] = server, requests
        for _ in range(round_count):
            results = {}
            for name, (server, requests) in servers.items():
                counts = contenders[name].client_counts
                results[name] = [run_load(server, requests, n, ROUND_SECONDS) for n in counts]
            yield results


def select_median(results: Sequence[LoadResult]) -> LoadResult:
    return sorted(results, key=lambda result: result.photos_per_second)[len(results) // 2]


def create_plot(results: Mapping[str, Sequence[LoadResult]]) -> Figure:
    figure = Figure((9, 3.4), layout="constrained")
    panels = {
        "Photos a second, at best": [max(r.photos_per_second for r in v) for v in results.values()],
        "Median ms, one client": [
            next((r.p50_ms for r in v if r.client_count == 1), 0) for v in results.values()
        ],
    }
    colors = ["#d9480f" if name.startswith("Cutline") else "#868e96" for name in results]
    for axes, (title, values) in zip(
        figure.subplots(1, 2, sharey=True), panels.items(), strict=True
    ):
        bars = axes.barh(list(results), values, color=colors)
        axes.bar_label(bars, [f"{value:.1f}" if value else "" for value in values], padding=3)
        axes.set(title=title, xlim=(0, 1.2 * max(values)), ylim=(len(results) - 0.5, -0.5))
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("directory", type=Path, help="JPEG files of about 640x480")
    parser.add_argument("--peer-python", default=sys.executable, help="has the peers installed")
    parser.add_argument("--rounds", type=int, default=5, help="of which the median is reported")
    parser.add_argument("--only", default="", metavar="REGEX", help="of the contenders' names")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="also write this PNG")
    args = parser.parse_args()
    photos = [path.read_bytes() for path in list_photos(args.directory)]
    contenders = create_contenders(args.peer_python)
    contenders = {name: each for name, each in contenders.items() if re.search(args.only, name)}
    encoders = EncoderBenchmark() if re.search(args.only, "Encoder alone") else None
    rounds, rates = [], defaultdict[str, list[float]](list)  # each round's best rate, by name
    for round_results in measure_contenders(contenders, photos, args.rounds):
        rounds.append(round_results)
        for name, levels in round_results.items():
            rates[name].append(max(result.photos_per_second for result in levels))
        for name, rate in encoders.measure_rates().items() if encoders else ():
            rates[name].append(rate)

    results = {
        name: [select_median(level) for level in zip(*(r[name] for r in rounds), strict=True)]
        for name in contenders
    }
    print_header(
        "Server", "Clients", "Photos/s", "p50 ms", "p99 ms", "Resident MB", "Generator CPU"
    )
    for name, levels in results.items():
        for result in levels:
            cells = (f"{value:,.0f}" for value in (result.p50_ms, result.p99_ms, result.peak_mb))
            share = f"{result.generator_cpu_share:.1%}"
            print_row(name, result.client_count, f"{result.photos_per_second:.2f}", *cells, share)
    for name in list(rates)[len(results) :]:
        print_row(name, "", f"{median(rates[name]):.2f}", *[""] * 4)
    print_ratios(rates)
    if args.plot:
        create_plot(results).savefig(args.plot, dpi=110)


def print_ratios(rates: Mapping[str, Sequence[float]]) -> None:
    """Divides the first contender's throughput by each other's in the same round."""
    first, *others = rates
    print()
    print_header(f"{first}'s throughput, over that of", "Median", "Least", "Most")
    for name in others:
        ratios = [a / b for a, b in zip(rates[first], rates[name], strict=True)]
        print_row(name, *(f"{select(ratios):.2f}" for select in (median, min, max)))


if __name__ == "__main__":
    main()
