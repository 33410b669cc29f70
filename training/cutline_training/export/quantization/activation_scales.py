"""Chooses the int8 scale of each activation of a backbone."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Self

import numpy as np
import torch
from torch import Tensor

from cutline_training.export.quantization.conv_backbone import ConvBackbone
from cutline_training.export.quantization.graph_builder import GraphBuilder

EQUALIZATION = 0.5  # 1 gives every channel the full range, at the cost of the weights' precision
NON_CHANNEL_AXES = (0, 2, 3)
SEARCHED_LAYER_COUNT = 4  # the leading layers, whose rounding would be half of the whole error
MIN_SAMPLE_COUNT = 16  # for ranges that are fitted tightly; fewer images would make them clip
_SEARCHED_VALUE_COUNT = 80_000  # per channel


@dataclass
class ActivationRange:
    """Of a float tensor, per channel. It includes zero."""

    low: Tensor
    high: Tensor

    @classmethod
    def measure(cls, x: Tensor) -> Self:
        return cls(x.amin(NON_CHANNEL_AXES).clamp(max=0), x.amax(NON_CHANNEL_AXES).clamp(min=0))


@dataclass
class QuantizationParameters:
    """real = (stored - zero_point) * step * channels[c]"""

    channels: Tensor
    step: float
    zero_point: int

    def add_constants(self, graph: GraphBuilder) -> tuple[str, str]:
        return graph.add_constant(self.step), graph.add_constant(self.zero_point, np.uint8)


def choose_scale(own: ActivationRange, *connected: ActivationRange) -> QuantizationParameters:
    """Covers the range `own`, with channel factors that also suit the `connected` tensors."""
    magnitude = torch.stack([torch.maximum(r.high, -r.low) for r in (own, *connected)]).amax(0)
    channels = (magnitude / magnitude.max().clamp(min=1e-12)).clamp(min=0.01) ** EQUALIZATION
    low, high = float((own.low / channels).min()), float((own.high / channels).max())
    step = max(high - low, 1e-9) / 255
    return QuantizationParameters(channels, step, round(-low / step))


def choose_backbone_scales(
    backbone: ConvBackbone, samples: Tensor
) -> dict[str, QuantizationParameters]:
    """By the name of each layer's output."""
    ranges = {
        layer.output: ActivationRange.measure(y) for layer, _, y in backbone.run_layers(samples)
    }
    # An Add or a MaxPool cannot rescale a channel, so connected tensors share channel factors.
    groups = {layer.output: [layer.output] for layer in backbone.layers}
    for layer in backbone.layers:
        if layer.op in ("Add", "MaxPool"):
            joined = sorted({m for name in [*layer.inputs, layer.output] for m in groups[name]})
            groups.update(dict.fromkeys(joined, joined))
    scales: dict[str, QuantizationParameters] = {}
    for layer in backbone.layers:
        scale = choose_scale(ranges[layer.output], *(ranges[name] for name in groups[layer.output]))
        scales[layer.output] = scales[layer.inputs[0]] if layer.op == "MaxPool" else scale
    if len(samples) < MIN_SAMPLE_COUNT:
        return scales
    for layer, _, y in islice(backbone.run_layers(samples), SEARCHED_LAYER_COUNT):
        if groups[layer.output] == [layer.output]:
            scales[layer.output] = _refine_channels(y, scales[layer.output])
    return scales


def _refine_channels(x: Tensor, scale: QuantizationParameters) -> QuantizationParameters:
    """Searches for each channel's factor with the least squared error on `x`.

    A channel has nearly one value over a photo's smooth areas. Rounding errors there do not average
    out, so that value must lie close to a level.
    """
    values = x.transpose(0, 1).flatten(1)
    values = values[:, :: max(1, values.shape[1] // _SEARCHED_VALUE_COUNT)].contiguous()
    candidates = torch.linspace(0.6, 1.1, 41)[:, None] * scale.channels
    errors = []
    for steps in scale.step * candidates[:, :, None]:
        levels = (values / steps).round_().clamp_(-scale.zero_point, 255 - scale.zero_point)
        errors.append((levels * steps - values).square().mean(1))
    best = torch.stack(errors).argmin(0, keepdim=True)
    return replace(scale, channels=candidates.gather(0, best)[0])
