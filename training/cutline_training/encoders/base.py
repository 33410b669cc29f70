"""What an image encoder and its text encoder declare to training and export."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.runtime.manifest import PublishedWeights
from cutline.runtime.weights import download_weights
from cutline.text.subword_tokenizer import SubwordTokenizer


class ImageNetwork(nn.Module):
    """Maps uint8 pixels (photos, height, width, 3) to named outputs, including `embedding`."""

    net: Any  # its state_dict keys are those of the published weights
    quantization: Literal["conv_backbone", "transformer"] = "conv_backbone"
    float_layer_count = 1  # leading convolutions that an int8 graph keeps in floating point

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.mean, self.std = mean, std

    def normalize_pixels(self, pixels: Tensor) -> Tensor:
        """Returns float32, (photos, 3, height, width)."""
        mean, std = (
            torch.tensor([255 * value for value in values], device=pixels.device)[:, None, None]
            for values in (self.mean, self.std)
        )
        return (pixels.permute(0, 3, 1, 2).float() - mean) / std


class GridEncoder(ImageNetwork):
    """Outputs a unit-norm `embedding` (photos, d) and a row-major `grid` (photos, cells, c)."""

    # Of extract_features(): a channels-first feature map, or a row-major sequence of patch tokens.
    layout: Literal["NCHW", "NLC"]

    def get_grid_shape(self, size: int) -> tuple[int, int]:
        """Rows and columns of the grid, for an input of `size` x `size` pixels."""
        raise NotImplementedError

    def extract_features(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def pool_features(self, features: Tensor, grid: Tensor) -> Tensor:
        """Returns the embedding before normalization."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        features = self.extract_features(self.normalize_pixels(pixels))
        grid = features.flatten(2).transpose(1, 2) if self.layout == "NCHW" else features
        return {"embedding": F.normalize(self.pool_features(features, grid), dim=-1), "grid": grid}


class TextEncoder:
    """Embeds text in an image encoder's space, with published weights."""

    network_class: ClassVar[type[nn.Module]]  # its state_dict keys are those of `weights`
    weights: ClassVar[PublishedWeights]
    tokenizer_file: ClassVar[PublishedWeights]
    manifest_fields: ClassVar[dict[str, Any]]  # the TextEncoderManifest fields for its inputs
    dynamic_axes: ClassVar[dict[str, int]] = {}  # see export_graph()

    def __init__(self, device: torch.device) -> None:
        self.device, self.weights_path = device, download_weights(self.weights)
        self.tokenizer = SubwordTokenizer(download_weights(self.tokenizer_file))
        with torch.device("meta"):
            self.network = self.network_class().eval()
        load_weights(self.network, self.weights_path)
        self.network.to(device)

    def create_inputs(self, texts: Sequence[str]) -> list[dict[str, Tensor]]:
        """Batches of keyword arguments for `network`."""
        raise NotImplementedError

    @torch.no_grad()
    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        """Returns unit vectors on the CPU, (texts, d)."""
        batches = ({k: v.to(self.device) for k, v in b.items()} for b in self.create_inputs(texts))
        return torch.cat([self.network(**batch).cpu() for batch in batches])


@dataclass(frozen=True)
class EncoderSpec:
    name: str  # the value of `encoder.name`
    create_model: Callable[[], GridEncoder]  # with random weights
    get_published_weights: Callable[[], PublishedWeights]
    text_encoder: type[TextEncoder] | None = None

    def build_model(self, weights_path: Path | None) -> GridEncoder:
        model = self.create_model().eval()
        if weights_path:
            load_weights(model.net, weights_path)
        return model


def load_weights(module: nn.Module, path: Path) -> None:
    """Reads only `module`'s keys: one published file may hold both an image and a text encoder."""
    with safe_open(path, "pt") as file:
        weights = {k: file.get_tensor(k).to(v.dtype) for k, v in module.state_dict().items()}
    module.load_state_dict(weights, assign=True)
