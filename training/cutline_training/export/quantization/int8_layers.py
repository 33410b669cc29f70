"""Adds one int8 convolution to a graph."""

from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor
from torch.nn import functional as F

from cutline_training.export.quantization.activation_scales import (
    NON_CHANNEL_AXES,
    QuantizationParameters,
)
from cutline_training.export.quantization.conv_backbone import Layer
from cutline_training.export.quantization.graph_builder import GraphBuilder

MAX_COMPENSATED_WEIGHTS = 150_000  # layers up to this size store a correction for every weight


def add_convolution(
    graph: GraphBuilder,
    layer: Layer,
    name: str,
    x: Tensor,
    scale: QuantizationParameters,
    output_scale: QuantizationParameters,
) -> str:
    """`name` is the quantized input, and `x` its float value for the calibration photos."""
    per_input = scale.channels[:, None, None]
    weight = layer.weight * per_input
    pairs = weight[:, 0 : weight.shape[1] - 1 : 2] + weight[:, 1::2]  # summed in 16 bits
    magnitude = torch.maximum(weight.abs().flatten(1).amax(1), pairs.abs().flatten(1).amax(1))
    # A filter that is nearly all bias gets a coarser step, so that its bias fits in 32 bits.
    floor = layer.bias.abs() / (layer.gain.abs().clamp(min=1e-20) * scale.step * 2**22)
    multiplier = torch.where(layer.gain < 0, -127, 127) / torch.maximum(magnitude, floor).clamp(
        min=1e-20
    )
    exact = weight * multiplier[:, None, None, None]
    compensated = weight.numel() <= MAX_COMPENSATED_WEIGHTS
    integers = (
        _round_with_compensation(layer, exact, x / per_input) if compensated else exact.round()
    )
    weight_step = (layer.gain / multiplier).clamp(min=1e-30)

    rounding_error = (exact - integers) * weight_step[:, None, None, None] / per_input
    bias = layer.bias + layer.convolve(x.mean(0, keepdim=True), rounding_error).mean(
        NON_CHANNEL_AXES
    )
    bias = (bias / (weight_step * scale.step)).round()

    scaled = graph.add_node("Mul", layer.weight_name, graph.add_constant(per_input))
    scaled = graph.add_node("Mul", scaled, graph.add_constant(multiplier[:, None, None, None]))
    rounded = graph.add_node("Round", scaled)
    if compensated:
        corrections = graph.add_constant(integers - exact.round(), np.int8)
        rounded = graph.add_node(
            "Add", rounded, graph.add_node("Cast", corrections, to=TensorProto.FLOAT)
        )
    stored = graph.add_node("Cast", rounded, to=TensorProto.INT8)
    return graph.add_node(
        "QLinearConv",
        *(name, *scale.add_constants(graph)),
        *(
            stored,
            graph.add_constant(weight_step / output_scale.channels),
            graph.add_constant(0, np.int8),
        ),
        *output_scale.add_constants(graph),
        graph.add_constant(bias, np.int32),
        **layer.attributes,
    )


def add_depthwise_convolution(
    graph: GraphBuilder,
    name: str,
    scale: QuantizationParameters,
    output_scale: QuantizationParameters,
    integers: Tensor,
    weight_steps: Tensor | float = 1,
    bias: Tensor | float = 0,
    **attributes: Any,
) -> str:
    """The kernel is `integers` (height, width), or (channels, height, width), * `weight_steps`."""
    channel_count, steps = len(scale.channels), weight_steps * scale.channels
    return graph.add_node(
        "QLinearConv",
        *(name, *scale.add_constants(graph)),
        graph.add_constant(integers.expand(channel_count, -1, -1)[:, None], np.int8),
        graph.add_constant(steps / output_scale.channels),
        graph.add_constant(0, np.int8),
        *output_scale.add_constants(graph),
        graph.add_constant((bias / (steps * scale.step)).round(), np.int32),
        group=channel_count,
        kernel_shape=integers.shape[-2:],
        **attributes,
    )


def _round_with_compensation(layer: Layer, exact: Tensor, x: Tensor) -> Tensor:
    """Rounds one input column at a time, and propagates its error to correlated columns."""
    a, area = layer.attributes, exact[0, 0].numel()
    x = x - x.mean(NON_CHANNEL_AXES, keepdim=True)  # the bias corrects the mean
    patches = (F.unfold(p, a["kernel_shape"], a["dilations"], a["pads"][:2], 2) for p in x)
    covariance = sum((p @ p.T for p in patches), torch.zeros(())).double()
    covariance += (1e-3 * covariance.diag().mean() + 1e-12) * torch.eye(len(covariance))
    cholesky = torch.linalg.cholesky(covariance.inverse(), upper=True).float()
    columns = exact.flatten(1).T.clone()  # (inputs, filters)
    for index, column in enumerate(columns):
        rounded = column.round().clamp(-127, 127)
        if index // area % 2:
            neighbor = columns[index - area]
            rounded = rounded.clamp(-128 - neighbor, 128 - neighbor)
        error = (column - rounded) / cholesky[index, index]
        columns[index + 1 :].addr_(cholesky[index, index + 1 :], error, alpha=-1)
        columns[index] = rounded
    return columns.T.reshape(exact.shape)
