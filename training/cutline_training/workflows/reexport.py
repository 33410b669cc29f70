"""Loads a bundle's networks in PyTorch, and exports them again."""

import logging
import shutil
from collections.abc import Sequence
from pathlib import Path

import torch

from cutline.networks.image_encoder import ImageEncoder
from cutline.runtime.bundle import Bundle
from cutline.runtime.manifest import (
    DETECTOR_PREFIX,
    ENCODER_WEIGHTS,
    VOCABULARY,
    get_encoder_graph_name,
)
from cutline.runtime.session import Runtime
from cutline.runtime.weights import get_encoder_weights
from cutline.settings import Settings
from cutline.text.vocabulary import Vocabulary
from cutline_training.config.migration import migrate_recipe
from cutline_training.decoders.registry import load_bundle_decoder
from cutline_training.encoders.base import GridEncoder
from cutline_training.encoders.registry import get_encoder_spec
from cutline_training.export import bundle
from cutline_training.export.decoder import export_decoder
from cutline_training.export.image_encoder import export_image_encoder
from cutline_training.features.extractor import View, create_synthetic_views

log = logging.getLogger(__name__)


def load_encoder(source: Bundle) -> GridEncoder:
    spec = get_encoder_spec(source.manifest.recipe["encoder"]["name"])
    return spec.build_model(get_encoder_weights(source.directory, source.manifest.encoder))


def reexport_bundle(
    source: Bundle,
    output_directory: Path,
    views: Sequence[View],
    settings: Settings,
    *,
    self_contained: bool,
) -> None:
    """Calibrates int8 on `views`. Without any, the bundle's int8 graph is kept."""
    work_directory = bundle.prepare_output_directory(output_directory)
    staging, old_entry = (
        bundle.create_empty_directory(work_directory / "bundle"),
        source.manifest.encoder,
    )
    for name in source.manifest.checksums:  # files that are not exported below stay as they are
        shutil.copyfile(source.directory / name, staging / name)
    bundle.copy_names_network(source.directory, staging)
    weights_path, spec = get_encoder_weights(source.directory, old_entry), old_entry.preprocessing
    samples = bundle.load_calibration_pixels(views or create_synthetic_views(4), spec, settings)
    entry = export_image_encoder(
        *(load_encoder(source), weights_path, old_entry.published, spec, samples, staging),
        int8=bool(views),
    )
    probes = entry.probes
    if not views and (staging / get_encoder_graph_name("int8")).exists():
        probes = probes | {"int8": old_entry.probes["int8"]}
    entry = entry.model_copy(update={"probes": probes, "detector": old_entry.detector})
    for prefix, part in (("", entry), (DETECTOR_PREFIX, entry.detector)) if self_contained else ():
        if part:
            path = get_encoder_weights(source.directory, part, prefix)
            shutil.copyfile(path, staging / (prefix + ENCODER_WEIGHTS))

    arrays = ImageEncoder(source.directory, old_entry, Runtime(settings)).encode_images(samples[:4])
    decoder = load_bundle_decoder(source, {name: list(a.shape[1:]) for name, a in arrays.items()})
    vocabulary = Vocabulary.load(source.directory / VOCABULARY)
    features = {name: torch.from_numpy(array) for name, array in arrays.items()}
    difference = export_decoder(decoder, vocabulary, features, staging)
    log.info("The decoder's log-probabilities are within %.1g of PyTorch's.", difference)
    update = {"encoder": entry, "recipe": migrate_recipe(source.manifest.recipe)}
    bundle.publish_bundle(staging, source.manifest.model_copy(update=update), output_directory)
