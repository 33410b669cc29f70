"""Splits products with a stack of weight matrices, such as one for each attention head.

onnxruntime's CPU provider packs a constant matrix once, but a constant stack on every call, which
takes several times as long as the product.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cutline_training.export.quantization.graph_builder import GraphBuilder


def split_matrix_stacks(model: onnx.ModelProto) -> onnx.ModelProto:
    """Rewrites each MatMul whose second input is a weight reshaped to (count, rows, columns)."""
    graph = GraphBuilder(prefix="stack/")
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    counts: dict[str, int] = {}  # of the matrices in each stack
    for node in model.graph.node:
        if node.op_type == "Reshape" and constants.keys() >= set(node.input):
            shape = numpy_helper.to_array(constants[node.input[1]])
            if len(shape) == 3 and shape[0] > 1:
                counts[node.output[0]] = int(shape[0])
        elif node.op_type == "Transpose" and node.input[0] in counts:
            if helper.get_node_attr_value(node, "perm")[0] == 0:
                counts[node.output[0]] = counts[node.input[0]]
        elif node.op_type == "MatMul" and node.input[1] in counts:
            products = []
            for index in range(counts[node.input[1]]):
                rows = graph.add_node(
                    "Gather", node.input[0], graph.add_constant([index], np.int64), axis=-3
                )
                matrix = graph.add_node(
                    "Gather", node.input[1], graph.add_constant(index, np.int64)
                )
                products.append(graph.add_node("MatMul", rows, matrix))
            graph.add_node("Concat", *products, output=node.output[0], axis=-3)
            continue
        graph.nodes.append(node)
    return graph.build_model(model, graph.nodes)
