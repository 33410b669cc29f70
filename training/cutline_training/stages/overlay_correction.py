"""Fits the overlay correction on photos with and without an overlay. It uses no captions."""

from collections.abc import Sequence
from itertools import cycle

import torch
from torch import Tensor

from cutline_training.data.augmentation.overlays import OVERLAYS
from cutline_training.data.examples import Example
from cutline_training.decoders.base import Projection
from cutline_training.decoders.overlay_correction import OverlayCorrection
from cutline_training.features.extractor import View, create_views
from cutline_training.stages.context import TrainingContext
from cutline_training.stages.logistic_regression import fit_logistic
from cutline_training.trainer.distributed import get_rank

GATE_RIDGE, MAP_RIDGE = 30.0, 1.0


@torch.no_grad()
def run_stage(context: TrainingContext) -> None:
    """Runs on the CPU of rank 0 only. A correction from an initial model is kept."""
    examples = context.corpus.train[: context.recipe.overlay_correction.photos]
    if context.model.decoder.overlay_correction or not examples or get_rank() > 0:
        return
    views, model = create_views(examples) + create_overlay_views(examples), context.model
    if model.encoder:  # the cache has the features of the encoder before training
        inputs = (context.dataset.load_features([view]) for view in views)
        embeddings = torch.cat([model.compute_features(x)["embedding"].cpu() for x in inputs])
    else:
        embeddings = context.store.compute_embeddings(views)
    model.decoder.overlay_correction = fit_correction(model.cpu().decoder.image, embeddings)


def create_overlay_views(examples: Sequence[Example]) -> list[View]:
    """Example i gets overlay i modulo the number of overlays."""
    pairs = zip(examples, cycle(OVERLAYS), strict=False)
    return [View(example.path, example.digest, overlay) for example, overlay in pairs]


@torch.no_grad()
def fit_correction(projection: Projection, embeddings: Tensor) -> OverlayCorrection:
    """`embeddings` has those of the clean photos, then those of their create_overlay_views()."""
    (clean, overlaid), kind_count = embeddings.chunk(2), len(OVERLAYS)
    correction = OverlayCorrection(kind_count, *projection.basis.shape)
    targets = projection(clean) - projection(overlaid)
    for kind in range(min(kind_count, len(clean))):
        mask = torch.arange(len(clean)) % kind_count == kind
        labels = torch.cat([torch.zeros_like(mask), mask])
        gate = fit_logistic(embeddings.numpy(), labels.numpy(), GATE_RIDGE)
        correction.gates[:, kind] = torch.tensor(gate.weights)
        correction.gate_bias[kind] = gate.bias
        mean = overlaid[mask].mean(0)
        x, y = overlaid[mask] - mean, targets[mask]
        weights = torch.linalg.solve(x.T @ x + MAP_RIDGE * torch.eye(len(mean)), x.T @ y)
        correction.maps.chunk(kind_count, 1)[kind].copy_(weights)
        correction.shifts[kind] = y.mean(0) - mean @ weights
    return correction
