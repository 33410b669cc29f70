"""An int8 3x3 convolution in half the multiplications: Winograd's algorithm along the height.

A tile of m output rows needs m + 2 input rows. Depthwise convolutions combine those into m + 2
components, each component goes through its own 1x3 convolution, and depthwise convolutions combine
the products into the output rows (Lavin and Gray, 2016). Only rounding changes the result.
"""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from cutline_training.export.quantization.activation_scales import (
    NON_CHANNEL_AXES,
    ActivationRange,
    QuantizationParameters,
    choose_scale,
)
from cutline_training.export.quantization.conv_backbone import Layer
from cutline_training.export.quantization.graph_builder import GraphBuilder
from cutline_training.export.quantization.int8_layers import (
    add_convolution,
    add_depthwise_convolution,
)

# By tile height: interpolation points, as (numerator, denominator). Of the small fractions, these
# amplify rounding noise least: its variance grows 5 and 12 times. Taller tiles are too noisy.
POINTS = {
    4: [(0, 1), (1, 0), (2, 3), (-2, 3), (3, 2), (-3, 2)],
    5: [(0, 1), (1, 1), (-1, 1), (1, 2), (-1, 2), (3, 1), (-3, 1)],
}
_MIN_CHANNEL_COUNT, _MIN_HEIGHT = 128, 12  # below these, the transforms cost what they save
_PRODUCT_HEADROOM = 1.5  # each channel has its own range, which a few dozen photos underestimate
_PLAIN_3X3 = {"kernel_shape": [3, 3], "strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4}


class Transforms(NamedTuple):
    """output @ ((filter @ w) * (input @ x)) is the correlation of x with the three weights w."""

    input: Tensor  # (m + 2, m + 2): integers that fit in int8
    filter: Tensor  # (m + 2, 3)
    output: Tensor  # (m, m + 2)


def compute_transforms(tile_height: int) -> Transforms:
    points = POINTS[tile_height]

    def compute_powers(count: int) -> Tensor:
        rows = [[p**i * q ** (count - 1 - i) for i in range(count)] for p, q in points]
        return torch.tensor(rows).float()

    # Row j is the polynomial that is zero at every point but j.
    factors = ([[-p, q] for p, q in points if (p, q) != point] for point in points)
    rows = [reduce(np.convolve, np.array(row)) for row in factors]
    polynomials = torch.tensor(np.array(rows)).float()
    values = (polynomials * compute_powers(len(points))).sum(1, keepdim=True)
    return Transforms(polynomials, compute_powers(3) / values, compute_powers(tile_height).T)


def is_faster(layer: Layer, height: int) -> bool:
    """Whether the convolution `layer` gains from this algorithm, on an input of `height` rows."""
    is_plain = all(layer.attributes[name] == value for name, value in _PLAIN_3X3.items())
    return is_plain and min(layer.weight.shape[:2]) >= _MIN_CHANNEL_COUNT and height >= _MIN_HEIGHT


def add_winograd_convolution(
    graph: GraphBuilder,
    layer: Layer,
    name: str,
    x: Tensor,
    scale: QuantizationParameters,
    output_scale: QuantizationParameters,
) -> str:
    """Equivalent to add_convolution(), for inputs with the height and width of `x`."""
    height, width = x.shape[2:]
    tile_height = min(POINTS, key=lambda m: math.ceil(height / m) * (m + 2))
    tile_count, transforms = math.ceil(height / tile_height), compute_transforms(tile_height)
    bottom = tile_count * tile_height + 1 - height  # rows of padding
    tiles = F.pad(x, (0, 0, 1, bottom)).unfold(2, tile_height + 2, tile_height)
    products = []
    for input_row, filter_row in zip(transforms.input, transforms.filter, strict=True):
        component = tiles @ input_row
        component_scale = choose_scale(ActivationRange.measure(component))
        component_name = add_depthwise_convolution(
            *(graph, name, scale, component_scale, input_row[:, None]),
            strides=[tile_height, 1],
            pads=[1, 0, bottom, 0],
        )
        products.append(
            _add_product(graph, layer, filter_row, component_name, component, component_scale)
        )

    # The products' own steps and centers are folded into the kernels and biases.
    names, steps, centers = zip(*products, strict=True)
    stacked = graph.add_node("Concat", *names, axis=2)
    unit_scale, rows = QuantizationParameters(torch.ones_like(layer.gain), 1, 128), []
    for output_row in transforms.output:
        kernels = torch.stack(steps, 1) * output_row
        weight_steps = kernels.abs().amax(1) / 127
        integers = (kernels / weight_steps[:, None]).round()[:, :, None]
        bias = layer.bias + torch.stack(centers, 1) @ output_row
        rows.append(
            add_depthwise_convolution(
                *(graph, stacked, unit_scale, output_scale, integers, weight_steps, bias),
                dilations=[tile_count, 1],
            )
        )
    return _interleave_rows(graph, rows, [0, tile_count * tile_height, width, -1], height)


def _add_product(
    graph: GraphBuilder,
    layer: Layer,
    filter_row: Tensor,
    name: str,
    component: Tensor,
    scale: QuantizationParameters,
) -> tuple[str, Tensor, Tensor]:
    """Returns the product's name, and per channel its step and the value that 128 stands for."""
    weighted = graph.add_node("Mul", layer.weight_name, graph.add_constant(filter_row[:, None]))
    row_layer = replace(
        layer,
        attributes=layer.attributes | {"kernel_shape": [1, 3], "pads": [0, 1, 0, 1]},
        weight_name=graph.add_node("ReduceSum", weighted, graph.add_constant([2], np.int64)),
        weight=(layer.weight * filter_row[:, None]).sum(2, keepdim=True),
        bias=torch.zeros_like(layer.bias),
    )
    product = row_layer.compute_output(component)
    low, high = product.amin(NON_CHANNEL_AXES), product.amax(NON_CHANNEL_AXES)
    # The floor keeps the bias of a nearly constant channel within 32 bits.
    floor = 1e-3 * (high - low).mean() + 1e-6 * layer.bias.abs() + 1e-20
    steps, centers = _PRODUCT_HEADROOM * (high - low).clamp(min=floor) / 255, (high + low) / 2
    row_layer.bias, output_scale = -centers, QuantizationParameters(steps, 1, 128)
    return add_convolution(graph, row_layer, name, component, scale, output_scale), steps, centers


def _interleave_rows(graph: GraphBuilder, rows: list[str], shape: list[int], height: int) -> str:
    """`rows[i]` has row i of every tile. `shape` is channels-last, before the crop to `height`.

    onnxruntime runs int8 convolutions channels-last, so it removes both transpositions.
    """
    name = graph.add_node("Transpose", graph.add_node("Concat", *rows, axis=3), perm=[0, 2, 3, 1])
    name = graph.add_node("Reshape", name, graph.add_constant(shape, np.int64))
    if shape[1] > height:
        bounds = (graph.add_constant([value], np.int64) for value in (0, height, 1))
        name = graph.add_node("Slice", name, *bounds)
    return graph.add_node("Transpose", name, perm=[0, 3, 1, 2])
