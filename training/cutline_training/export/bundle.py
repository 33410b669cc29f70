"""Assembles a bundle in a staging directory, and publishes it without overwriting any file."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save

from cutline.errors import BundleError, CutlineError
from cutline.images.limits import DecodeLimits
from cutline.images.resize import Pixels, ResizeSpec
from cutline.networks.names import NAMES_DIRECTORY
from cutline.runtime.bundle import Bundle, get_shipped_directory, write_manifest
from cutline.runtime.manifest import (
    DETECTOR_PREFIX,
    ENCODER_WEIGHTS,
    MANIFEST,
    DetectorManifest,
    EncoderEntry,
    Manifest,
)
from cutline.runtime.weights import download_weights
from cutline.settings import Settings
from cutline_training.config.recipe import EncoderConfig
from cutline_training.encoders.base import GridEncoder
from cutline_training.encoders.registry import get_encoder_spec
from cutline_training.export.image_encoder import export_image_encoder
from cutline_training.features.extractor import View, create_synthetic_views

WORK_DIRECTORY = ".training"  # in the output directory, until the run ends
REPORT_DIRECTORY = "report"
CALIBRATION_PHOTO_COUNT = 28
_PUBLISHING_MARKER = "publishing"  # in the work directory, while files are moved out of it
_OUTPUT_PATTERNS = (
    "vocabulary.json",
    "encoder.*",
    "decoder.*",
    "objects.encoder.*",
    "report/*",
    "names/*",
)


def prepare_output_directory(output_directory: Path) -> Path:
    """Returns the work directory. Raises if publishing could overwrite an existing file."""
    work_directory = output_directory / WORK_DIRECTORY
    if (output_directory / MANIFEST).exists():
        raise CutlineError(
            f"{output_directory} holds a model already, or another {MANIFEST}."
            " Choose another --out, or move that one."
        )
    conflicts = [path for pattern in _OUTPUT_PATTERNS for path in output_directory.glob(pattern)]
    if conflicts and not (work_directory / _PUBLISHING_MARKER).exists():
        raise CutlineError(
            f"{conflicts[0]} would be overwritten. Choose another --out, or move it."
        )
    work_directory.mkdir(parents=True, exist_ok=True)
    return work_directory


def create_empty_directory(directory: Path) -> Path:
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    return directory


def publish_bundle(staging: Path, manifest: Manifest, output_directory: Path) -> None:
    """Moves the manifest last: a directory without one is an unfinished run, and not a model."""
    write_manifest(staging, manifest)
    work_directory = prepare_output_directory(output_directory)
    (work_directory / _PUBLISHING_MARKER).touch()
    for path in sorted(staging.iterdir(), key=lambda path: path.name == MANIFEST):
        if path.is_dir():  # an interrupted attempt may have left it
            shutil.copytree(path, output_directory / path.name, dirs_exist_ok=True)
        else:
            path.replace(output_directory / path.name)
    shutil.rmtree(work_directory)


def load_calibration_pixels(views: Sequence[View], spec: ResizeSpec, settings: Settings) -> Pixels:
    """The images that int8 ranges are measured on. Drawn ones add edges that photos lack."""
    limits, photos = DecodeLimits.from_settings(settings), views[:CALIBRATION_PHOTO_COUNT]
    selected = [*photos, *create_synthetic_views(len(photos) // 7)]
    return np.stack([view.load_pixels(spec, limits) for view in selected])


def copy_encoder_files(source: Path, target: Path) -> None:
    for path in (*source.glob("encoder.*"), *source.glob(f"{DETECTOR_PREFIX}encoder.*")):
        shutil.copyfile(path, target / path.name)


def copy_names_network(source: Path, target: Path) -> None:
    """A decoder depends on the vectors of its own names network, which a release may replace."""
    if (source / NAMES_DIRECTORY).is_dir():
        shutil.copytree(source / NAMES_DIRECTORY, target / NAMES_DIRECTORY)


def add_detector(entry: EncoderEntry, directory: Path) -> EncoderEntry:
    """Copies the shipped detector's graphs into `directory`."""
    shipped = Bundle.open(get_shipped_directory("regions/detector"), DetectorManifest)
    for name in shipped.manifest.encoder.get_required_files():
        shutil.copyfile(shipped.directory / name, directory / (DETECTOR_PREFIX + name))
    return entry.model_copy(update={"detector": shipped.manifest.encoder})


def write_initial_encoder(config: EncoderConfig, samples: Pixels, directory: Path) -> EncoderEntry:
    """Exports the published or a random encoder, or copies a shipped model's if it is equal."""
    if shipped := _find_shipped_bundle(config):
        copy_encoder_files(shipped.directory, directory)
        return shipped.manifest.encoder
    spec, resize_spec = get_encoder_spec(config.name), config.preprocessing
    if not config.pretrained:
        torch.manual_seed(0)
        return write_unpublished_encoder(spec.build_model(None), resize_spec, samples, directory)
    path = download_weights(published := spec.get_published_weights())
    encoder = spec.build_model(path)
    return export_image_encoder(encoder, path, published, resize_spec, samples, directory)


def write_unpublished_encoder(
    encoder: GridEncoder, resize_spec: ResizeSpec, samples: Pixels, directory: Path
) -> EncoderEntry:
    """Exports `encoder` with its weights."""
    path = directory / ENCODER_WEIGHTS
    path.write_bytes(save({k: v.contiguous() for k, v in encoder.net.state_dict().items()}))
    return export_image_encoder(encoder, path, None, resize_spec, samples, directory)


def _find_shipped_bundle(config: EncoderConfig) -> Bundle | None:
    frozen = config.model_copy(update={"learning_rate": 0})
    for name in ("default", "best"):
        with suppress(BundleError):  # it is being rebuilt
            shipped = Bundle.open(get_shipped_directory(name))
            if EncoderConfig(**shipped.manifest.recipe["encoder"]) == frozen:
                return shipped
    return None
