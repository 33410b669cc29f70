import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from cutline.runtime.session import Graph, Runtime
from cutline_training.export.onnx_graph import export_graph, save_graph
from cutline_training.export.quantization.conv_backbone import ConvBackbone
from cutline_training.export.quantization.conv_int8 import convert_to_int8
from cutline_training.export.quantization.winograd import POINTS, compute_transforms


@pytest.mark.parametrize("tile_height", POINTS)
def test_transforms_compute_a_correlation(tile_height):
    transforms, rng = compute_transforms(tile_height), np.random.default_rng(0)
    inputs, filters, outputs = (matrix.numpy() for matrix in transforms)
    assert np.array_equal(inputs.astype(np.int8), inputs)
    x, weights = rng.normal(size=tile_height + 2), rng.normal(size=3)
    actual = outputs @ ((filters @ weights) * (inputs @ x))
    np.testing.assert_allclose(actual, np.correlate(x, weights), atol=1e-5)


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 128, 1), nn.ReLU(), nn.Conv2d(128, 144, 3, padding=1)
    module = nn.Sequential(*layers, nn.BatchNorm2d(144)).eval().requires_grad_(False)
    module[3].weight.normal_()[0] = 0  # gains of both signs, and a channel that is only its bias
    module[3].bias.normal_(std=0.1)
    module.append(nn.Tanh())  # outside the backbone, whose output it reads
    return module


@pytest.mark.parametrize(("height", "width"), [(12, 5), (13, 13), (14, 9), (16, 3)])
def test_int8_convolution_matches_float_in_every_row(module, height, width, settings, tmp_path):
    x = torch.randn(18, 3, height, width, generator=torch.Generator().manual_seed(0))
    backbone = ConvBackbone(export_graph(module, {"x": x}, ["y"]), module.state_dict())
    graph = convert_to_int8(backbone, x[2:], float_layer_count=1, has_fixed_size=True)
    assert sum(node.op_type == "QLinearConv" for node in graph.graph.node) >= 16
    save_file(module.state_dict(), weights_path := tmp_path / "weights")
    save_graph(graph, tmp_path / "graph.onnx", weights_path, "weights")
    session = Runtime(settings).create_session(
        Graph(tmp_path / "graph.onnx", weights_path, "weights")
    )
    actual, expected = session.run({"x": x[:2].numpy()})["y"], module(x[:2]).numpy()
    row_errors = np.square(actual - expected).mean((0, 1, 3)) ** 0.5
    assert row_errors.max() < 0.15 * expected.std()
