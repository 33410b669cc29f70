"""Rewrites an encoder's backbone in int8, with static scales.

Six measures keep CLIP's ResNet accurate where min-max calibration fails:
- Each activation channel has its own scale, folded into the adjacent weights (equalization).
- The first activations' scales are searched for the least error.
- Small filters, whose inputs are strongly correlated, use error-compensated rounding (GPTQ).
- Each bias is corrected for the mean error of its own weights. Correcting also for the drift from
  earlier layers is unstable in the last block, where it can cost a tenth of the cosine.
- The first convolutions stay in floating point.
- No two adjacent weights sum to over 128, so the 16-bit pair sums of processors without VNNI
  cannot saturate, and all processors compute the same integers.

The graph holds only scales and corrections. It derives integer weights from the float ones.
"""

import onnx
import torch
from torch import Tensor

from cutline_training.export.quantization import winograd
from cutline_training.export.quantization.activation_scales import (
    MIN_SAMPLE_COUNT,
    QuantizationParameters,
    choose_backbone_scales,
)
from cutline_training.export.quantization.conv_backbone import ConvBackbone, Layer
from cutline_training.export.quantization.graph_builder import GraphBuilder
from cutline_training.export.quantization.int8_layers import (
    add_convolution,
    add_depthwise_convolution,
)
from cutline_training.export.quantization.matrix_stacks import split_matrix_stacks


@torch.no_grad()
def convert_to_int8(
    backbone: ConvBackbone, samples: Tensor, *, float_layer_count: int, has_fixed_size: bool
) -> onnx.ModelProto:
    """`samples` is the backbone's input for a few dozen photos, (photos, 3, size, size).

    The first `float_layer_count` layers must be a chain of convolutions. With `has_fixed_size`, the
    graph takes only the size of `samples`, and is faster.
    """
    scales, graph = choose_backbone_scales(backbone, samples), GraphBuilder()
    allow_winograd = has_fixed_size and len(samples) >= MIN_SAMPLE_COUNT
    names = {backbone.input_name: backbone.input_name}
    # After a ReLU the zero point is 0, so quantization applies the ReLU.
    for index, (layer, values, _) in enumerate(backbone.run_layers(samples)):
        output_scale, inputs = scales[layer.output], [names[name] for name in layer.inputs]
        if index < float_layer_count - 1:
            name = _add_float_convolution(graph, layer, inputs[0], torch.ones(()))
            name = graph.add_node("Relu", name) if layer.relu else name
        elif index < float_layer_count or layer.inputs == [backbone.input_name]:
            name = _add_float_convolution(graph, layer, inputs[0], output_scale.channels)
            name = graph.add_node("QuantizeLinear", name, *output_scale.add_constants(graph))
        elif layer.op == "Conv":
            use_winograd = allow_winograd and winograd.is_faster(layer, values[0].shape[2])
            add_layer = winograd.add_winograd_convolution if use_winograd else add_convolution
            name = add_layer(
                graph, layer, inputs[0], values[0], scales[layer.inputs[0]], output_scale
            )
        else:
            name = _add_pool_or_sum(
                graph, layer, inputs, [scales[n] for n in layer.inputs], output_scale
            )
        names[layer.output] = name
    for name in backbone.output_names:
        real = graph.add_node("DequantizeLinear", names[name], *scales[name].add_constants(graph))
        graph.add_node(
            "Mul", real, graph.add_constant(scales[name].channels[:, None, None]), output=name
        )
    return split_matrix_stacks(backbone.replace_nodes(graph))


def _add_float_convolution(graph: GraphBuilder, layer: Layer, name: str, divisors: Tensor) -> str:
    weight = graph.scale_weight(layer.weight_name, layer.gain / divisors)
    bias = graph.add_constant(layer.bias / divisors)
    return graph.add_node("Conv", name, weight, bias, **layer.attributes)


def _add_pool_or_sum(
    graph: GraphBuilder,
    layer: Layer,
    names: list[str],
    scales: list[QuantizationParameters],
    output_scale: QuantizationParameters,
) -> str:
    if layer.op == "MaxPool":
        return graph.add_node("MaxPool", *names, **layer.attributes)
    if layer.op == "AveragePool":  # onnxruntime's own int8 pool goes through floats
        ones, strides = torch.ones(layer.attributes["kernel_shape"]), layer.attributes["strides"]
        return add_depthwise_convolution(
            graph, names[0], scales[0], output_scale, ones, 1 / ones.numel(), strides=strides
        )
    inputs = [a for n, s in zip(names, scales, strict=True) for a in (n, *s.add_constants(graph))]
    return graph.add_node(
        "QLinearAdd", *inputs, *output_scale.add_constants(graph), domain="com.microsoft"
    )
