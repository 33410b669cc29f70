import numpy as np
import torch

from cutline.images.resize import ResizeSpec
from cutline.runtime.manifest import ENCODER_WEIGHTS
from cutline.runtime.session import Graph, Runtime
from cutline_training.encoders import siglip2
from cutline_training.export.bundle import write_unpublished_encoder
from tests.cutline_training.support import load_pixels


@torch.no_grad()
def test_transformer_exports_a_batch_independent_int8_graph(
    photos, settings, tmp_path, monkeypatch
):
    for name, value in {"WIDTH": 128, "HEADS": 2, "LAYERS": 8}.items():
        monkeypatch.setattr(siglip2, name, value)
    torch.manual_seed(0)
    encoder, pixels = siglip2.SPEC.build_model(None), load_pixels(photos.values())
    entry = write_unpublished_encoder(encoder, ResizeSpec(), pixels[1:], tmp_path)
    assert (entry.grid_shape, set(entry.probes)) == ((14, 14), {"fp32", "fp16", "int8"})

    graph = Graph(tmp_path / "encoder.int8.onnx", tmp_path / ENCODER_WEIGHTS, ENCODER_WEIGHTS)
    session = Runtime(settings).create_session(graph)
    single, batched = (session.run({"pixels": pixels[:count]}) for count in (1, 3))
    expected = encoder(torch.tensor(pixels[:1]))
    assert single["embedding"][0] @ expected["embedding"][0].numpy() > 0.999
    np.testing.assert_allclose(single["grid"], expected["grid"], atol=0.1)
    np.testing.assert_allclose(batched["embedding"][:1], single["embedding"], atol=1e-5)
