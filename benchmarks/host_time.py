"""The CPU time that a photo costs over HTTP when the encoder costs nothing.

    python -m benchmarks.host_time PHOTOS [--seconds 8]

It bounds a server whose encoder runs on a GPU. The encoder is replaced by a lookup of real photos'
features, so that the search does its usual work.
"""

import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.client import HOST, Request
from benchmarks.inputs import list_photos
from benchmarks.load_generator import run_load
from benchmarks.processes import Server, start_server
from benchmarks.reporting import create_parser, print_header, print_row
from cutline.images.decode import DecodeRequest, decode_image
from cutline.images.limits import DecodeLimits
from cutline.networks.image_encoder import compute_probe
from cutline.networks.model import Model
from cutline.runtime.bundle import Bundle, write_manifest
from cutline.runtime.manifest import get_encoder_graph_name
from cutline.runtime.session import Graph, Runtime
from cutline.settings import Settings

SETUPS = {  # flags and client counts
    "Defaults": ([], (1, 64)),
    "As on a GPU server": (["--http-workers=1", "--max-batch=32"], (128,)),
}


def create_lookup_graph(features: dict[str, np.ndarray], size: int) -> onnx.ModelProto:
    """Maps each image to one row of `features`, selected by its first pixel value."""
    constants = {"zero": np.array(0), "row_count": np.array(len(features["embedding"]))}
    constants |= {f"{name}_table": table for name, table in features.items()}
    nodes = [
        helper.make_node("Flatten", ["pixels"], ["values"]),
        helper.make_node("Gather", ["values", "zero"], ["first_value"], axis=1),
        helper.make_node("Cast", ["first_value"], ["key"], to=onnx.TensorProto.INT64),
        helper.make_node("Mod", ["key", "row_count"], ["row"]),
        *(helper.make_node("Gather", [f"{name}_table", "row"], [name]) for name in features),
    ]
    graph = helper.make_graph(
        nodes,
        "lookup",
        [helper.make_tensor_value_info("pixels", onnx.TensorProto.UINT8, ["n", size, size, 3])],
        [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", *table.shape[1:]])
            for name, table in features.items()
        ],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)


def create_free_encoder_bundle(directory: Path, photos: list[Path], settings: Settings) -> None:
    model = Model(Bundle.open(settings.model), Runtime(settings))
    spec, limits = model.encoder.preprocessing, DecodeLimits.from_settings(settings)
    pixels = np.stack(
        [decode_image(DecodeRequest(p, (spec,), limits)).pixels[spec] for p in photos]
    )
    features = model.encoder.run_graph(pixels, {"embedding", *model.decoder.input_names})
    shutil.copytree(model.bundle.directory, directory)
    graph_path = directory / get_encoder_graph_name(model.encoder.precision)
    onnx.save(create_lookup_graph(features, spec.size), graph_path)
    probe = compute_probe(model.runtime.create_session(Graph(graph_path)), spec.size)
    entry = model.manifest.encoder.model_copy(update={"probes": {model.encoder.precision: probe}})
    write_manifest(directory, model.manifest.model_copy(update={"encoder": entry}))


def measure_host_time(
    server: Server, graph_log: Path, requests: list[Request], client_count: int, seconds: float
) -> list[str]:
    """The table's cells. The serial part is the main process's user time outside its graphs."""

    def get_counters() -> np.ndarray:
        graph_seconds = sum(map(float, graph_log.read_bytes().split()))
        return np.array([time.perf_counter(), server.process.cpu_times().user, graph_seconds])

    start = get_counters()
    result = run_load(server, requests, client_count, seconds)
    elapsed, *cpu_seconds = get_counters() - start
    user_ms, graph_ms = 1000 * np.array(cpu_seconds) / (elapsed * result.photos_per_second)
    values = result.p50_ms, result.server_cpu_ms, graph_ms, user_ms - graph_ms
    return [f"{result.photos_per_second:.0f}", *(f"{value:.1f}" for value in values)]


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("directory", type=Path, help="JPEG files of about 640x480")
    parser.add_argument("--seconds", type=float, default=8, help="of load for each row")
    args = parser.parse_args()
    photos = list_photos(args.directory)
    requests = [Request("/caption", path.read_bytes()) for path in photos]
    print_header("Set-up", "Clients", "Photos/s", "p50 ms", "CPU ms", "In graphs", "Main process")
    with TemporaryDirectory() as directory:
        bundle_directory, graph_log = Path(directory, "model"), Path(directory, "graphs.log")
        create_free_encoder_bundle(bundle_directory, photos, Settings())
        command = [sys.executable, "-m", "benchmarks.timed_server", graph_log, f"--host={HOST}"]
        command += ["--model", bundle_directory, "--cache-dir", directory]
        for name, (flags, client_counts) in SETUPS.items():
            with start_server([*command, *flags], "/health/ready") as server:
                run_load(server, requests, 8, 1)  # warm-up
                for count in client_counts:
                    cells = measure_host_time(server, graph_log, requests, count, args.seconds)
                    print_row(name, count, *cells)
                cpu_start = server.get_cpu_seconds()
                time.sleep(args.seconds / 2)
                idle_share = (server.get_cpu_seconds() - cpu_start) / (args.seconds / 2)
    print(f"\nAn idle server uses {idle_share:.1%} of a core.")


if __name__ == "__main__":
    main()
