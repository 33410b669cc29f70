"""The only importer of onnxruntime: providers, session options and shared resources."""

import contextlib
import ctypes
import functools
import io
import logging
import mmap
import os
import sys
import threading
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from weakref import WeakValueDictionary

import numpy as np

from cutline.errors import BundleError, get_first_line
from cutline.settings import MIB, Settings
from cutline.utils.concurrency import get_cpu_count

log = logging.getLogger(__name__)

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

type Tensor = Any  # a NumPy array, or an OrtValue that stayed on the device
type Device = Literal["cpu", "cuda"]

# Runs a cuDNN kernel and one of onnxruntime's own, which an unsupported card cannot do.
_CUDA_TEST_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
test (float[1, 1, 2, 2] x) => (float[1, 1, 1, 1] y) { z = Conv(x, x)  y = Sqrt(z) }
"""


@functools.cache
def _import_onnxruntime() -> Any:
    """Deferred, so that the option and result models import quickly."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, when the library loads
    import onnxruntime

    onnxruntime.set_default_logger_severity(4)  # its failures reach us as exceptions
    return onnxruntime


@dataclass(frozen=True)
class Graph:
    """An ONNX graph, whose external data `weights_name` is read from the file `weights_path`."""

    path: Path
    weights_path: Path | None = None
    weights_name: str = ""
    content: bytes | None = None  # loaded in place of `path`
    weights: bytes | None = None  # the contents of `weights_path`, if they have been read
    memory_map: bool = False  # map the weights, which lie beside `path`, instead of copying them


class Session:
    """A loaded graph. Thread-safe."""

    def __init__(self, session: Any, device: Device, device_id: int) -> None:
        self._session, self._device = session, (device, device_id)
        self.input_names: list[str] = [value.name for value in session.get_inputs()]
        self.output_names: list[str] = [value.name for value in session.get_outputs()]
        self._process_id = os.getpid()

    def __del__(self) -> None:
        # After fork(), the native destructor would wait forever for threads that were not copied.
        if self._process_id != os.getpid():
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))

    def run(
        self,
        feed: Mapping[str, Tensor],
        on_device: Collection[str] = (),
        output_names: Sequence[str] | None = None,
    ) -> dict[str, Tensor]:
        """Returns NumPy arrays, except for the `on_device` outputs, which stay on the device."""
        names = output_names or self.output_names
        if self._device[0] == "cpu":
            inputs = {name: feed[name] for name in self.input_names}
            return dict(zip(names, self._session.run(names, inputs), strict=True))
        binding = self._session.io_binding()
        for name in self.input_names:
            if isinstance(feed[name], np.ndarray):
                binding.bind_cpu_input(name, feed[name])
            else:
                binding.bind_ortvalue_input(name, feed[name])
        for name in names:
            binding.bind_output(name, *(self._device if name in on_device else ("cpu", 0)))
        self._session.run_with_iobinding(binding)
        outputs = zip(names, binding.get_outputs(), strict=True)
        return {name: value if name in on_device else value.numpy() for name, value in outputs}


class Runtime:
    """Selects the device once, and creates sessions on it."""

    def __init__(self, settings: Settings) -> None:
        self._ort, self.settings = _import_onnxruntime(), settings
        self.version: str = self._ort.__version__
        self.cpu_count = settings.threads or get_cpu_count()
        self._shared: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
        self._shared_locks: dict[Hashable, threading.Lock] = {}
        cuda_options = {
            "device_id": settings.gpu_id,
            "cudnn_conv_algo_search": "HEURISTIC",
            "arena_extend_strategy": "kSameAsRequested",
            "prefer_nhwc": 1,
        }
        if settings.gpu_memory_mb:
            cuda_options["gpu_mem_limit"] = settings.gpu_memory_mb * MIB
        self._providers: list[Any] = [(CUDA, cuda_options), CPU]
        cuda_error = "it is disabled" if settings.device == "cpu" else self._get_cuda_error()
        if cuda_error and settings.device == "cuda":
            raise BundleError(f"CUDA was asked for, but {cuda_error}.")
        self.device: Device = "cpu" if cuda_error else "cuda"
        self.provider = CPU if cuda_error else CUDA
        if cuda_error:
            self._providers = [CPU]
        self.max_batch_size = settings.max_batch or (8 if cuda_error else 32)
        # Concurrent batches. On a GPU, a search mostly launches small kernels, so several overlap.
        self.worker_count = self.cpu_count if cuda_error else max(2, min(self.cpu_count // 4, 4))

    def get_shared[T](self, key: Hashable, factory: Callable[[], T]) -> T:
        """The live object for `key`, or a new one. It is freed with its last user."""
        with self._shared_locks.setdefault(key, threading.Lock()):
            value: T | None = self._shared.get(key)
            if value is None:
                value = self._shared[key] = factory()
            return value

    def create_session(
        self, graph: Graph, thread_count: int = 1, *, prepack_weights: bool = True
    ) -> Session:
        """Without `prepack_weights`, loading is faster and small inputs run more slowly."""
        options = self._create_options(thread_count)
        options.add_session_config_entry("session.disable_prepacking", f"{not prepack_weights:d}")
        session = self._load_graph(graph, options, self._providers)
        # Loading copies the weights several times, and glibc would keep the freed memory.
        if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
            libc.malloc_trim(0)
        if self.provider not in session.get_providers():
            raise BundleError(f"CUDA failed while loading {graph.path.name}.")
        return Session(session, self.device, self.settings.gpu_id)

    def fold_constants(self, graph: Graph, output: Graph) -> None:
        """Writes `output`: the graph with its constants computed, valid for any CPU."""
        options = self._create_options(self.cpu_count)
        options.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(output.path)
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", output.weights_name
        )
        self._load_graph(graph, options, [CPU])

    def _get_cuda_error(self) -> str:
        """Why CUDA is unusable, or "". onnxruntime itself would fall back silently."""
        if CUDA not in self._ort.get_available_providers():
            return "this build of onnxruntime has no CUDA provider"
        if not _has_nvidia_driver():
            return "no NVIDIA driver was found"
        import onnx.parser

        graph = onnx.parser.parse_model(_CUDA_TEST_GRAPH).SerializeToString()
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # it prints each missing library
                self._ort.preload_dlls()
                session = self._ort.InferenceSession(
                    graph, self._create_options(1), self._providers, enable_fallback=False
                )
            session.run(None, {"x": np.ones((1, 1, 2, 2), np.float32)})
        except Exception as error:  # onnxruntime's exceptions share no base class
            log.warning("CUDA did not start: %s", get_first_line(error))
            return f"it did not start: {get_first_line(error)}"
        if CUDA in session.get_providers():
            return ""
        log.warning("There is an NVIDIA driver, but no CUDA libraries: install the cuda extra.")
        return "its libraries are missing (install the cuda extra)"

    def _create_options(self, thread_count: int) -> Any:
        options = self._ort.SessionOptions()
        options.intra_op_num_threads = thread_count
        options.log_severity_level = 4
        options.enable_mem_pattern = False  # it keeps a plan and a block for every batch size
        options.add_session_config_entry("session.force_spinning_stop", "1")  # no idle CPU use
        return options

    def _load_graph(self, graph: Graph, options: Any, providers: list[Any]) -> Any:
        try:
            source: Path | bytes = graph.content or graph.path
            buffer: bytes | mmap.mmap | None = graph.weights
            if not buffer and graph.weights_path and not graph.memory_map:
                with graph.weights_path.open("rb") as file:
                    buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            if buffer:
                weights = np.frombuffer(buffer, np.uint8)
                options.add_external_initializers_from_files_in_memory(
                    [graph.weights_name], [weights], [weights.size]
                )
                source = graph.content or graph.path.read_bytes()
            return self._ort.InferenceSession(source, options, providers, enable_fallback=False)
        except Exception as error:  # onnxruntime's exceptions share no base class
            raise BundleError(f"{graph.path} cannot be loaded: {get_first_line(error)}") from error


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True
