"""Exports an image network in each precision, and checks each graph against PyTorch."""

import logging
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from cutline.errors import CutlineError
from cutline.images.resize import Pixels, ResizeSpec
from cutline.networks.image_encoder import compute_probe
from cutline.runtime.manifest import (
    ENCODER_WEIGHTS,
    EncoderEntry,
    PublishedWeights,
    get_encoder_graph_name,
)
from cutline.runtime.session import Graph, Runtime
from cutline.settings import Precision, Settings
from cutline_training.encoders.base import GridEncoder, ImageNetwork
from cutline_training.export.onnx_graph import export_graph, save_graph
from cutline_training.export.quantization import conv_fp16, conv_int8
from cutline_training.export.quantization.conv_backbone import ConvBackbone
from cutline_training.export.quantization.transformer import TransformerLinears

log = logging.getLogger(__name__)

MIN_COSINE: dict[Precision, float] = {"fp32": 0.9999, "fp16": 0.999, "int8": 0.97}
MIN_QUANTIZED_SHARE = 0.8  # of the weights of a CNN's convolutions, or of a transformer's matrices
_CHECKED_PHOTO_COUNT = 4


class _EncoderGraph(nn.Module):
    def __init__(self, encoder: ImageNetwork) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.encoder(pixels).values())


@torch.no_grad()
def export_image_encoder(
    encoder: ImageNetwork,
    weights_path: Path,
    published: PublishedWeights | None,
    resize_spec: ResizeSpec,
    samples: Pixels,
    directory: Path,
    *,
    int8: bool = True,
) -> EncoderEntry:
    """`samples` are the photos that calibrate int8. An inaccurate reduced precision is omitted."""
    pixels, checked = torch.tensor(samples), samples[:_CHECKED_PHOTO_COUNT]
    expected = encoder.cpu().eval()(pixels[: len(checked)])
    grid_shape, axis_count = None, 3  # a detector has no grid, and takes any height and width
    if isinstance(encoder, GridEncoder):
        grid_shape, axis_count = encoder.get_grid_shape(resize_spec.size), 1
        if (shape := tuple(expected["grid"].shape[1:]))[:-1] != (grid_shape[0] * grid_shape[1],):
            raise CutlineError(f"The encoder declares a grid of {grid_shape}, but outputs {shape}.")
    module = _EncoderGraph(encoder)
    model = export_graph(module, {"pixels": pixels[[0, 0]]}, list(expected), {"pixels": axis_count})

    runtime, probes = Runtime(Settings(device="cpu")), {}
    for precision, graph in _convert_graph(model, module, pixels if int8 else None).items():
        path = directory / get_encoder_graph_name(precision)
        save_graph(graph, path, weights_path, ENCODER_WEIGHTS, "encoder.net.")
        session = runtime.create_session(Graph(path, weights_path, ENCODER_WEIGHTS))
        actual = session.run({"pixels": checked})["embedding"]
        cosine = 1 - float(np.square(actual - expected["embedding"].numpy()).sum(1).mean()) / 2
        log.info("The %s encoder's cosine similarity to PyTorch is %.4f.", precision, cosine)
        if cosine >= MIN_COSINE[precision]:
            probes[precision] = [round(v, 5) for v in compute_probe(session, resize_spec.size)]
        elif precision == "fp32":
            raise CutlineError(f"The exported encoder differs from PyTorch (cosine {cosine:.4f}).")
        else:
            log.warning(
                "Omitting the %s encoder: it is below %g.", precision, MIN_COSINE[precision]
            )
            path.unlink()
    return EncoderEntry(
        preprocessing=resize_spec,
        published=published,
        probes=probes,
        grid_shape=grid_shape,
        embedding_dim=expected["embedding"].shape[1],
    )


def _convert_graph(
    model: onnx.ModelProto, module: _EncoderGraph, pixels: Tensor | None
) -> dict[Precision, onnx.ModelProto]:
    """The graph in each precision that covers enough of its weights. int8 needs `pixels`."""
    graphs: dict[Precision, onnx.ModelProto] = {"fp32": model}
    layers: ConvBackbone | TransformerLinears
    if module.encoder.quantization == "transformer":
        layers = TransformerLinears(model, module)
    else:
        layers = ConvBackbone(model, module.state_dict())
    if layers.weight_share < MIN_QUANTIZED_SHARE:
        log.info("Exporting only fp32: %.0f%% is quantizable.", 100 * layers.weight_share)
    elif isinstance(layers, TransformerLinears):
        graphs["fp16"] = layers.convert_to_fp16()
        if pixels is not None:
            graphs["int8"] = layers.convert_to_int8(pixels)
    else:
        graphs["fp16"] = conv_fp16.convert_to_fp16(layers)
        if pixels is not None:
            graphs["int8"] = conv_int8.convert_to_int8(
                layers,
                module.encoder.normalize_pixels(pixels),
                float_layer_count=module.encoder.float_layer_count,
                has_fixed_size=isinstance(module.encoder, GridEncoder),
            )
    return graphs
