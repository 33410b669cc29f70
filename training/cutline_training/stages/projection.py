"""Fits the fixed linear map through which a decoder reads an encoder's features."""

import torch
from torch import Tensor
from torch.nn import functional as F

from cutline_training.decoders.base import Projection
from cutline_training.features.text_features import SyntheticEmbeddingSampler


@torch.no_grad()
def fit_projection(
    projection: Projection, samples: Tensor, sampler: SyntheticEmbeddingSampler | None = None
) -> None:
    """Keeps the principal components of `samples` (n, size), half whitened, at unit variance."""
    centered, size = samples - samples.mean(0), projection.basis.shape[1]
    if sampler:
        basis = sampler.compute_basis(size)
    else:
        # With fewer samples than dimensions, eigh can fail to converge in float32.
        variances, directions = torch.linalg.eigh((centered.T @ centered / len(centered)).double())
        floor = 0.1 * variances.mean() + 1e-12
        basis = (directions * (variances.clamp(min=0) + floor) ** -0.25)[:, -size:].float()
    std = (centered @ basis).square().mean().sqrt()
    basis = F.pad(basis / (std if std > 0 else 1), (0, size - basis.shape[1]))
    projection.basis.copy_(basis.clamp(-6e4, 6e4).half())  # bundles store float16
    projection.mean.copy_(samples.mean(0).half())
