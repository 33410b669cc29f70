"""The encoder alone, with no upload and no search: the baseline, and the upper limit."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from cutline.networks.model import Model
from cutline.runtime.bundle import Bundle
from cutline.runtime.session import Runtime
from cutline.settings import Settings
from cutline_training.workflows.reexport import load_encoder

BATCH_SIZES = (1, 8)


class EncoderBenchmark:
    def __init__(self) -> None:
        self._model = model = Model(Bundle.open(), Runtime(Settings()))
        shape = max(BATCH_SIZES), *[model.encoder.preprocessing.size] * 2, 3
        self._pixels = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
        eager_encoder = load_encoder(model.bundle)
        self._inputs = eager_encoder.normalize_pixels(torch.from_numpy(self._pixels)).contiguous()
        self._run_eager = torch.no_grad()(eager_encoder.net)

    def measure_rates(self, seconds: float = 1.5) -> dict[str, float]:
        """Photos a second, each at its best batch size."""
        encoder, cpu_count = self._model.encoder, self._model.runtime.cpu_count
        torch.set_num_threads(cpu_count)
        return {
            "Encoder alone, eager fp32 PyTorch": _measure_best_rate(
                lambda count: self._run_eager(self._inputs[:count]), 1, seconds
            ),
            "Encoder alone, Cutline's session": _measure_best_rate(
                lambda count: encoder.encode_images(self._pixels[:count]), cpu_count, seconds
            ),
        }


def _measure_best_rate(
    run_batch: Callable[[int], object], worker_count: int, seconds: float
) -> float:
    def measure_rate(batch_size: int) -> float:
        run_batch(batch_size)
        start_time, photo_count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start_time) < seconds:
            run_batch(batch_size)
            photo_count += batch_size
        return photo_count / elapsed

    with ThreadPoolExecutor(worker_count) as pool:
        return max(sum(pool.map(measure_rate, [size] * worker_count)) for size in BATCH_SIZES)
