"""SigLIP 2 base, patch 16 (Tschannen et al., 2025), with the publisher's parameter names."""

from collections.abc import Sequence
from itertools import batched
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.errors import CutlineError
from cutline.runtime.manifest import PublishedWeights
from cutline.text.subword_tokenizer import truncate_tokens
from cutline_training.encoders.base import EncoderSpec, GridEncoder, TextEncoder

WEIGHTS = PublishedWeights(
    repo="google/siglip2-base-patch16-224",
    revision="75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    file="model.safetensors",
    sha256="612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
)
WIDTH, HEADS, LAYERS, HEAD_SIZE, EPSILON = 768, 12, 12, 64, 1e-6
IMAGE_SIZE, PATCH_SIZE, GRID_SIDE = 224, 16, 14
VOCABULARY_SIZE, CONTEXT_LENGTH, TEXT_BATCH_SIZE = 256_000, 64, 32


class Mlp(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fc1, self.fc2 = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        output: Tensor = self.fc2(F.gelu(self.fc1(x), approximate="tanh"))
        return output


class Block(nn.Module):
    """A pre-norm transformer layer without a mask."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length, self.mlp = length, Mlp()
        self.layer_norm1, self.layer_norm2 = (nn.LayerNorm(WIDTH, EPSILON) for _ in range(2))
        names = ("q_proj", "k_proj", "v_proj", "out_proj")
        self.self_attn = nn.ModuleDict({name: nn.Linear(WIDTH, WIDTH) for name in names})

    def forward(self, x: Tensor) -> Tensor:
        """x is (sequences * length, WIDTH): with two axes, each linear layer exports as a Gemm."""
        normalized = self.layer_norm1(x)
        q, k, v = (
            self.self_attn[name](normalized).view(-1, self.length, HEADS, HEAD_SIZE).transpose(1, 2)
            for name in ("q_proj", "k_proj", "v_proj")
        )
        attended = (q @ k.transpose(2, 3) * HEAD_SIZE**-0.5).softmax(3) @ v
        x = x + self.self_attn["out_proj"](attended.transpose(1, 2).reshape(-1, WIDTH))
        output: Tensor = x + self.mlp(self.layer_norm2(x))
        return output


class Transformer(nn.Module):
    def __init__(self, length: int, **input_layers: nn.Module) -> None:
        super().__init__()
        position_embedding = nn.Embedding(length, WIDTH)
        self.embeddings: Any = nn.ModuleDict(
            input_layers | {"position_embedding": position_embedding}
        )
        layers = nn.Sequential(*(Block(length) for _ in range(LAYERS)))
        self.encoder = nn.ModuleDict({"layers": layers})

    def forward(self, x: Tensor) -> Tensor:
        """(sequences, length, WIDTH) -> the same shape."""
        x = x + self.embeddings.position_embedding.weight
        output: Tensor = self.encoder["layers"](x.reshape(-1, WIDTH)).view(-1, x.shape[1], WIDTH)
        return output


class AttentionPool(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.probe = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.attention = nn.MultiheadAttention(WIDTH, HEADS)
        self.layernorm, self.mlp = nn.LayerNorm(WIDTH, EPSILON), Mlp()

    def forward(self, grid: Tensor) -> Tensor:
        """The one query is constant, so no keys or values are computed. The key bias cancels."""
        weights = self.attention.in_proj_weight.view(3, HEADS, HEAD_SIZE, WIDTH)
        biases = self.attention.in_proj_bias.view(3, HEADS, 1, HEAD_SIZE)
        query = (self.probe @ weights[0].transpose(1, 2) + biases[0]) * HEAD_SIZE**-0.5
        scores = grid @ (query @ weights[1])[:, 0].T  # (photos, cells, heads)
        attended = (scores.transpose(1, 2).softmax(2) @ grid).transpose(0, 1)
        values = attended @ weights[2].transpose(1, 2) + biases[2]  # (heads, photos, HEAD_SIZE)
        x = self.attention.out_proj(values.transpose(0, 1).flatten(1))
        pooled: Tensor = x + self.mlp(self.layernorm(x))
        return pooled


class Siglip2Encoder(GridEncoder):
    layout, quantization = "NLC", "transformer"

    def __init__(self) -> None:
        super().__init__((0.5,) * 3, (0.5,) * 3)
        patch_embedding = nn.Conv2d(3, WIDTH, PATCH_SIZE, PATCH_SIZE)
        model = Transformer(GRID_SIDE**2, patch_embedding=patch_embedding)
        model.post_layernorm, model.head = nn.LayerNorm(WIDTH, EPSILON), AttentionPool()
        self.net = nn.ModuleDict({"vision_model": model})

    def get_grid_shape(self, size: int) -> tuple[int, int]:
        if size != IMAGE_SIZE:
            raise CutlineError(
                f"encoder.preprocessing.size is {size}; SigLIP 2 needs {IMAGE_SIZE}."
            )
        return GRID_SIDE, GRID_SIDE

    def extract_features(self, x: Tensor) -> Tensor:
        model = self.net.vision_model
        patches = model.embeddings.patch_embedding(x).flatten(2).transpose(1, 2)
        features: Tensor = model.post_layernorm(model(patches))
        return features

    def pool_features(self, features: Tensor, grid: Tensor) -> Tensor:
        pooled: Tensor = self.net.vision_model.head(grid)
        return pooled


class Siglip2TextTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        token_embedding = nn.Embedding(VOCABULARY_SIZE, WIDTH)
        self.text_model: Any = Transformer(CONTEXT_LENGTH, token_embedding=token_embedding)
        self.text_model.final_layer_norm = nn.LayerNorm(WIDTH, EPSILON)
        self.text_model.head = nn.Linear(WIDTH, WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        """tokens (texts, CONTEXT_LENGTH) -> (texts, WIDTH), pooled from the last position."""
        model = self.text_model
        hidden = model(model.embeddings.token_embedding(tokens))[:, -1]
        return F.normalize(model.head(model.final_layer_norm(hidden)), dim=-1)


class Siglip2TextEncoder(TextEncoder):
    network_class, weights = Siglip2TextTransformer, WEIGHTS
    tokenizer_file = WEIGHTS.model_copy(
        update={
            "file": "tokenizer.json",
            "sha256": "cb9140fae3ac5122c972d37adf83e1248471a38147ad76f8215c8872c6fd8322",
        }
    )
    manifest_fields: ClassVar[dict[str, Any]] = {
        "input_layout": "padded",
        "context_length": CONTEXT_LENGTH,
        "lowercase": True,
        "multilingual": True,
        "min_match_score": 0.1,
    }

    def create_inputs(self, texts: Sequence[str]) -> list[dict[str, Tensor]]:
        """The tokenizer file pads to CONTEXT_LENGTH."""
        rows = (
            truncate_tokens(self.tokenizer.encode_text(t.lower()), CONTEXT_LENGTH) for t in texts
        )
        return [{"tokens": torch.tensor(b)} for b in batched(rows, TEXT_BATCH_SIZE, strict=False)]


SPEC = EncoderSpec("siglip2-base-patch16-224", Siglip2Encoder, lambda: WEIGHTS, Siglip2TextEncoder)
