"""CLIP's ResNet-50 (Radford et al., 2021), the default image encoder."""

from functools import partial

import torch
from torch import Tensor

from cutline.runtime.manifest import PublishedWeights
from cutline_training.config.recipe import CLIP_RESNET
from cutline_training.encoders.base import EncoderSpec
from cutline_training.encoders.clip_text import REPO, REVISION, ClipTextEncoder
from cutline_training.encoders.timm_cnn import TimmCnn

WEIGHTS = PublishedWeights(
    repo=REPO,
    revision=REVISION,
    file="model.safetensors",
    sha256="95feb653fcddf239530c87f2b26bf5306fd7c3c20d8a1818d4e826099f12d677",
)


class ClipResnet(TimmCnn):
    float_layer_count = 2  # 8 bits lose the faint texture in the first convolution's output

    def pool_features(self, features: Tensor, grid: Tensor) -> Tensor:
        """Attention pooling with one query, in 1/20 of the multiplications of timm's.

        The query is projected back through the key weights, and the cells are averaged before the
        value projection, so no keys or values are computed. The key bias cancels in the softmax.
        """
        pool = self.net.head
        heads, size = pool.num_heads, pool.head_dim
        cells = torch.cat([grid.mean(1, keepdim=True), grid], 1) + pool.pos_embed
        query = (pool.q(cells[:, 0]) * pool.scale).view(-1, heads, size).transpose(0, 1)
        query = (query @ pool.k.weight.view(heads, size, -1)).transpose(0, 1)  # (photos, heads, c)
        attended = (query @ cells.transpose(1, 2)).softmax(-1) @ cells
        values = attended.transpose(0, 1) @ pool.v.weight.view(heads, size, -1).transpose(1, 2)
        pooled: Tensor = pool.proj(values.transpose(0, 1).flatten(1) + pool.v.bias)
        return pooled


SPEC = EncoderSpec(CLIP_RESNET, partial(ClipResnet, CLIP_RESNET), lambda: WEIGHTS, ClipTextEncoder)
