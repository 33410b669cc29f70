"""OCR with RapidOCR's PP-OCRv6 networks: a line detector and a CTC line recognizer.

The graphs run in Cutline's own sessions, so they follow its device and thread settings, and a
caller can recognize only the lines that it needs.
"""

import math
from bisect import bisect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from itertools import groupby
from pathlib import Path

import numpy as np
import regex
from numpy.typing import NDArray
from PIL import Image

from cutline.images.resize import Pixels
from cutline.runtime.session import Graph, Runtime
from cutline.utils.concurrency import Lazy

# The corners of a line, (4, 2): top left, top right, bottom right, bottom left.
type Quad = NDArray[np.float32]

DETECTOR_FILE, RECOGNIZER_FILE = "PP-OCRv6_det_small.onnx", "PP-OCRv6_rec_small.onnx"

_NORMALIZATION = {  # mean and standard deviation of each channel, as in PaddleOCR's training
    DETECTOR_FILE: np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32),
    RECOGNIZER_FILE: np.full((2, 3), 0.5, np.float32),
}
_DETECTOR_STRIDE = 32
_MIN_DETECTOR_SIDE, _MAX_DETECTOR_SIDE = 96, 4096
_LINE_HEIGHT, _MIN_LINE_WIDTH, _MAX_LINE_WIDTH = 48, 64, 4000  # of the recognizer's input
_VERTICAL_RATIO = 1.5  # get_rotate_crop_image() rotates a line whose height / width is above this
_RETRY_CONFIDENCE = 0.8
_OMISSION_CONFIDENCE = 0.6  # of a line in which a word has more glyphs than recognized letters
_MIN_GLYPH_HEIGHT = 0.2  # in line heights
_LATIN_WORD = regex.compile(r"\p{Latin}+")  # each of its letters is one run of columns


@dataclass(frozen=True)
class RecognizedWord:
    text: str
    confidence: float  # the lowest probability of its characters
    quad: Quad


class TextReader:
    """Thread-safe."""

    def __init__(self, runtime: Runtime) -> None:
        # RapidOCR imports OpenCV, which processes that read no text should not load.
        import onnx
        from rapidocr.ch_ppocr_det.utils import DBPostProcess
        from rapidocr.utils.process_img import get_rotate_crop_image

        directory = Path(str(files("rapidocr") / "models"))
        self._crop_line = get_rotate_crop_image
        self._find_quads = DBPostProcess(box_thresh=0.5, unclip_ratio=1.6, use_dilation=True)
        metadata = {p.key: p.value for p in onnx.load(directory / RECOGNIZER_FILE).metadata_props}
        self._characters = ["", *metadata["character"].splitlines(), " "]  # 0 is CTC's blank
        self._thread_count = runtime.cpu_count if runtime.device == "cpu" else 1
        self._sessions = {
            (name, count): Lazy(partial(runtime.create_session, Graph(directory / name), count))
            for name in (DETECTOR_FILE, RECOGNIZER_FILE)
            for count in (1, self._thread_count)
        }

    def detect_lines(self, pixels: Pixels, max_area: int, use_all_threads: bool) -> list[Quad]:
        """Return each line's corners in `pixels`. The detector sees at most `max_area` pixels."""
        height, width = pixels.shape[:2]
        scale = min(max(1, _MIN_DETECTOR_SIDE / min(width, height)), 4)
        scale = min(scale, math.sqrt(max_area / (width * height)))
        scale = min(scale, _MAX_DETECTOR_SIDE / max(width, height))
        size = [
            max(1, round(n * scale / _DETECTOR_STRIDE)) * _DETECTOR_STRIDE for n in (width, height)
        ]
        probabilities = self._run_graph(DETECTOR_FILE, pixels, size[0], size[1], use_all_threads)
        return [
            quad.astype(np.float32) for quad in self._find_quads(probabilities, (height, width))[0]
        ]

    def recognize_lines(
        self, pixels: Pixels, quads: list[Quad], use_all_threads: bool
    ) -> list[list[RecognizedWord]]:
        """Lines are small inputs, so they run in parallel with one thread each."""
        with ThreadPoolExecutor(self._thread_count if use_all_threads else 1, "ocr") as executor:
            return list(executor.map(partial(self.recognize_line, pixels), quads))

    def recognize_line(self, pixels: Pixels, quad: Quad) -> list[RecognizedWord]:
        """Read one line. A vertical or illegible line is also tried rotated by 180 degrees."""
        crop = self._crop_line(pixels, quad)
        width, height = measure_quad(quad)
        is_vertical = int(height) >= _VERTICAL_RATIO * int(width)
        quad = np.roll(quad, -1, axis=0) if is_vertical else quad
        words = self._read_crop(crop, quad)
        if is_vertical or get_mean_confidence(words) < _RETRY_CONFIDENCE:
            rotated = self._read_crop(crop[::-1, ::-1], np.roll(quad, 2, axis=0))
            is_better = get_mean_confidence(rotated) > max(
                get_mean_confidence(words), _RETRY_CONFIDENCE
            )
            return rotated if is_better else words
        return words

    def _read_crop(self, crop: Pixels, quad: Quad) -> list[RecognizedWord]:
        width = round(_LINE_HEIGHT * crop.shape[1] / crop.shape[0])
        width = min(max(width, _MIN_LINE_WIDTH), _MAX_LINE_WIDTH)
        steps = self._run_graph(RECOGNIZER_FILE, crop, width, _LINE_HEIGHT)[0]
        ids = steps.argmax(-1)
        # Greedy CTC decoding: drop blanks and repeated ids.
        emitted = np.flatnonzero((ids != 0) & (np.diff(ids, prepend=0) != 0))
        spaces = [step + 0.5 for step in emitted if self._characters[ids[step]].isspace()]
        glyph_counts = _count_glyphs(crop, np.array([0, *spaces, len(ids)]) / len(ids))
        words, has_omission = [], False
        for is_space, group in groupby(emitted, lambda step: self._characters[ids[step]].isspace()):
            if not is_space:
                indices = list(group)
                text = "".join(self._characters[index] for index in ids[indices])
                span = np.clip([[indices[0] - 0.5], [indices[-1] + 1.5]], 0, len(ids)) / len(ids)
                top, bottom = (
                    quad[0] + span * (quad[1] - quad[0]),
                    quad[3] + span * (quad[2] - quad[3]),
                )
                confidence = float(steps[indices, ids[indices]].min())
                words.append(RecognizedWord(text, confidence, np.concatenate([top, bottom[::-1]])))
                if _LATIN_WORD.fullmatch(text):
                    has_omission |= glyph_counts[bisect(spaces, indices[0])] > len(text)
        # A letter that the alphabet lacks is skipped with full confidence: "Việt" is read as "Vit".
        # The line's other words are then in that language too.
        limit = _OMISSION_CONFIDENCE if has_omission else 1
        return [replace(word, confidence=min(word.confidence, limit)) for word in words]

    def _run_graph(
        self, name: str, pixels: Pixels, width: int, height: int, use_all_threads: bool = False
    ) -> NDArray[np.float32]:
        """Both graphs take normalized BGR planes."""
        mean, deviation = _NORMALIZATION[name]
        resized = np.asarray(Image.fromarray(pixels).resize((width, height)), np.float32)
        normalized = (resized[..., ::-1] / 255 - mean) / deviation
        planes = np.ascontiguousarray(normalized.transpose(2, 0, 1)[None], np.float32)
        session = self._sessions[name, self._thread_count if use_all_threads else 1].get()
        output: NDArray[np.float32] = session.run({"x": planes})[session.output_names[0]]
        return output


def _count_glyphs(crop: Pixels, boundaries: NDArray[np.float64]) -> NDArray[np.int64]:
    """Count the runs of inked columns between `boundaries`, which are fractions of the width.

    Touching letters are one run, so a count is a lower bound.
    """
    gray = crop.mean(2)
    contrast = np.abs(gray - np.median(gray[[0, -1]]))
    # The low threshold keeps a letter's thin strokes connected.
    ink_heights = (contrast > 0.2 * np.percentile(contrast, 98)).mean(0)
    edges = np.flatnonzero(np.diff(ink_heights > 0, prepend=False, append=False))
    runs = [
        run for run in edges.reshape(-1, 2) if ink_heights[slice(*run)].max() >= _MIN_GLYPH_HEIGHT
    ]
    return np.histogram([run.mean() / len(ink_heights) for run in runs], boundaries)[0]


def measure_quad(quad: Quad) -> tuple[float, float]:
    """Return the lengths of the top edge and the left edge."""
    return math.dist(quad[0], quad[1]), math.dist(quad[0], quad[3])


def get_mean_confidence(words: list[RecognizedWord]) -> float:
    """Weighted by word length."""
    character_count = sum(len(word.text) for word in words)
    return sum(word.confidence * len(word.text) for word in words) / max(1, character_count)
