"""Collects the nodes and constants that replace a part of an ONNX graph."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import helper, numpy_helper
from torch import Tensor


class GraphBuilder:
    def __init__(self, prefix: str = "") -> None:
        """`prefix` starts the new names, and must differ from an earlier builder's."""
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add_constant(self, value: ArrayLike, dtype: type = np.float32) -> str:
        array: NDArray[Any] = np.asarray(value).astype(dtype)
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return name

    def add_node(self, op: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{self._prefix}t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))
        return output

    def scale_weight(self, weight_name: str, filter_scales: Tensor) -> str:
        scales = self.add_constant(filter_scales[:, None, None, None])
        return self.add_node("Mul", weight_name, scales)

    def build_model(
        self, original: onnx.ModelProto, nodes: Iterable[onnx.NodeProto]
    ) -> onnx.ModelProto:
        """`original` with the topologically sorted `nodes`, less those that no output needs."""
        graph, kept = original.graph, []
        used_names = {output.name for output in graph.output}
        for node in reversed(list(nodes)):
            if used_names.intersection(node.output):
                used_names.update(node.input)
                kept.append(node)
        tensors = [t for t in (*graph.initializer, *self.constants) if t.name in used_names]
        opsets = [opset for opset in original.opset_import if opset.domain != "com.microsoft"]
        opsets.append(helper.make_opsetid("com.microsoft", 1))
        graph = helper.make_graph(kept[::-1], graph.name, graph.input, graph.output, tensors)
        return helper.make_model(graph, opset_imports=opsets, ir_version=original.ir_version)
