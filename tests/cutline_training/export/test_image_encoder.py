import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from cutline import CutlineError
from cutline.images.resize import ResizeSpec
from cutline.runtime.manifest import ENCODER_WEIGHTS
from cutline.runtime.session import Graph, Runtime
from cutline.runtime.weights import download_weights
from cutline_training.encoders import clip_resnet
from cutline_training.encoders.registry import get_encoder_spec
from cutline_training.export.bundle import write_unpublished_encoder
from cutline_training.export.image_encoder import export_image_encoder
from cutline_training.features.extractor import create_synthetic_views
from tests.cutline_training.support import create_store, load_pixels

INT8_LAYER_COUNT = 53


def count_unsaturated_convolutions(path):
    """Asserts that no pair of adjacent int8 weights overflows a 16-bit sum."""
    graph = onnx.load(path).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    nodes = [node for node in graph.node if node.op_type == "QLinearConv"]
    weights = [numpy_helper.to_array(tensors[node.input[3]]).astype(int) for node in nodes]
    dense = [weight for weight in weights if weight.shape[1] > 1]
    assert max(np.abs(w[:, 0::2] + w[:, 1::2]).max() for w in dense) * 255 <= 32767
    return len(dense)


def test_shipped_int8_weights_cannot_saturate_without_vnni(settings):
    path = create_store(settings).encoder.prepared.graph.path
    # Winograd's algorithm splits five layers into 6 convolutions each, and six layers into 7.
    assert count_unsaturated_convolutions(path) == INT8_LAYER_COUNT + 5 * 5 + 6 * 6


@torch.no_grad()
def test_shipped_int8_embeddings_match_float_on_photos_and_drawings(photos, settings):
    store = create_store(settings)
    encoder = clip_resnet.SPEC.build_model(download_weights(clip_resnet.WEIGHTS))
    for pixels in (load_pixels(photos.values()), store.load_pixels(create_synthetic_views(5))):
        actual = store.encoder.run_graph(pixels)["embedding"]
        expected = encoder(torch.tensor(pixels))["embedding"].numpy()
        assert (actual * expected).sum(1).mean() > 0.98


@torch.no_grad()
def test_int8_matches_float_on_photos_outside_the_calibration_set(photos, settings, tmp_path):
    weights_path, runtime = download_weights(clip_resnet.WEIGHTS), Runtime(settings)
    encoder, pixels = clip_resnet.SPEC.build_model(weights_path), load_pixels(photos.values())
    entry = export_image_encoder(
        encoder, weights_path, clip_resnet.WEIGHTS, ResizeSpec(), pixels[1:], tmp_path
    )
    assert (entry.grid_shape, entry.embedding_dim) == ((7, 7), 1024)
    assert entry.probes.keys() == {"fp32", "fp16", "int8"}

    folded = Graph(tmp_path / "folded.onnx", tmp_path / "folded.data", "folded.data")
    runtime.fold_constants(
        Graph(tmp_path / "encoder.int8.onnx", weights_path, ENCODER_WEIGHTS), folded
    )
    assert count_unsaturated_convolutions(folded.path) == INT8_LAYER_COUNT
    session, expected = runtime.create_session(folded), encoder(torch.tensor(pixels[:1]))
    single, batched = (session.run({"pixels": pixels[:count]}) for count in (1, 3))
    for name, value in expected.items():
        similarity = torch.cosine_similarity(
            torch.tensor(single[name]).flatten(), value.flatten(), 0
        )
        assert similarity > {"embedding": 0.98, "grid": 0.96}[name]
        np.testing.assert_allclose(batched[name][:1], single[name], atol=1e-5)


def test_unquantizable_network_gets_no_int8_graph(photos, tmp_path):
    encoder = get_encoder_spec("tiny_resnet").build_model(None)
    encoder.net.act1 = torch.nn.SiLU()  # the backbone ends here
    pixels = load_pixels([photos["cat"]], 32)
    entry = write_unpublished_encoder(encoder, ResizeSpec(size=32), pixels, tmp_path)
    assert entry.probes.keys() == {"fp32"}
    assert [path.name for path in tmp_path.glob("*.onnx")] == ["encoder.fp32.onnx"]


def test_grid_that_contradicts_its_declared_shape_is_refused(photos, tmp_path, monkeypatch):
    encoder = get_encoder_spec("tiny_resnet").build_model(None)
    monkeypatch.setattr(encoder, "get_grid_shape", lambda size: (2, 4))
    with pytest.raises(CutlineError, match=r"declares a grid of \(2, 4\), but outputs \(1, 16\)"):
        write_unpublished_encoder(
            encoder, ResizeSpec(size=32), load_pixels([photos["cat"]], 32), tmp_path
        )
