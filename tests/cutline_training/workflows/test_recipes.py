import httpx
import numpy as np
import pytest
import torch

from cutline import Captioner, CutlineError
from cutline.cli.main import main
from cutline.text.tokenizer import format_sentence, tokenize_caption
from cutline.text.vocabulary import START
from cutline_training.config.loader import list_recipe_names
from cutline_training.data.examples import Example
from cutline_training.decoders.beam_search import generate_hypotheses
from cutline_training.decoders.registry import load_bundle_decoder
from cutline_training.stages.order import STAGES
from tests.cutline_training.support import build_context, create_store, load_pixels, train_model
from tests.support import run_server

SELF_CRITICAL = ["self_critical.steps=2", "self_critical.validation_count=1"]
TINY_ENCODER = ['encoder.name="tiny_resnet"', "encoder.pretrained=false"]
OVERRIDES = {
    "coco": [*SELF_CRITICAL, "word_prior.steps=4"],
    "flickr8k": SELF_CRITICAL,
    "end-to-end": [*TINY_ENCODER, "encoder.preprocessing.size=32", "overlay_correction.photos=4"],
    "vgg16": [
        'encoder.name="tiny_vgg"',
        "encoder.pretrained=false",
        "encoder.preprocessing.size=64",
    ],
    "resnet18": ["encoder.preprocessing.size=64"],
}
# These differ from an exported recipe only in sizes or in initial weights.
NOT_EXPORTED = """clip-vectors clip-vectors-frozen dropout-0 dropout-50 merge-gru merge-wide phrases
word2vec word2vec-frozen""".split()
TESTED_ELSEWHERE = "best coco-warm fine-tune mat soft-attention".split()
EXPORTED = sorted({*list_recipe_names()} - {*NOT_EXPORTED, *TESTED_ELSEWHERE})


def load_pytorch_decoder(captioner, paths):
    model = captioner.get_model()
    arrays = model.encoder.encode_images(load_pixels(paths, model.encoder.preprocessing.size))
    decoder = load_bundle_decoder(model.bundle, {k: v.shape[1:] for k, v in arrays.items()})
    return (
        decoder,
        model.vocabulary,
        {name: torch.from_numpy(array) for name, array in arrays.items()},
    )


def check_recipe(name, captions_path, photos, settings, directory):
    """Asserts that training lowers the loss, and that served captions are in PyTorch's beams."""
    text = [Example("1", None, ["A dog on a beach.", "A brown dog running."])] * (name == "coco")
    scores = train_model(
        name, captions_path, directory, settings, *OVERRIDES.get(name, []), text=text
    )
    first, last = scores["history"]["cross_entropy"]
    assert last["train loss"] < first["train loss"]
    paths = [photos["cat"], photos["motorcycle"]]
    with Captioner(directory, settings=settings) as captioner:
        decoder, vocabulary, features = load_pytorch_decoder(captioner, paths)
        length_penalty = captioner.get_model().manifest.length_penalty
        beams = generate_hypotheses(decoder, features, vocabulary, length_penalty)
        for result, beam in zip(captioner.caption_many(paths), beams, strict=True):  # in int8
            assert result.caption in [format_sentence(vocabulary.decode(h.tokens)) for h in beam]
    assert (directory / "encoder.safetensors").exists() == (name in ("end-to-end", "vgg16"))


@pytest.mark.parametrize("name", EXPORTED)
def test_recipe_trains_and_serves_pytorchs_captions(
    name, captions_path, photos, settings, tmp_path
):
    check_recipe(name, captions_path, photos, settings, tmp_path)


@pytest.fixture(scope="module")
def store(settings):
    return create_store(settings)


@pytest.mark.parametrize("name", NOT_EXPORTED)
def test_recipe_lowers_its_training_loss(name, captions_path, store, settings, tmp_path):
    context = build_context(name, captions_path, tmp_path, store, settings)
    for run_stage in STAGES:
        run_stage(context)
    first, last = context.progress["cross_entropy"].history
    assert last["train loss"] < first["train loss"]


def test_attention_heat_maps_equal_pytorchs_weights(captions_path, photos, settings, tmp_path):
    check_recipe("soft-attention", captions_path, photos, settings, tmp_path)
    with Captioner(tmp_path, settings=settings) as captioner:
        result = captioner.caption(photos["cat"], explain=True, max_steps=6)
        decoder, vocabulary, features = load_pytorch_decoder(captioner, [photos["cat"]])
    assert result.explanation.method == "attention"
    tokens = vocabulary.encode(tokenize_caption(result.caption.lower()))
    assert len(tokens) > 1
    context, state = decoder.start(features)
    for token, word in zip([START, *tokens[:-1]], result.explanation.words, strict=True):
        _, state, weights = decoder.step(torch.tensor([token]), context, state)
        expected = (weights / weights.max()).detach().reshape(7, 7)
        np.testing.assert_allclose(word.heat, expected, atol=0.002)


def test_self_contained_export_with_detector_serves_offline(
    captions_path, photos, settings, tmp_path
):
    check_recipe("mat", captions_path, photos, settings, model := tmp_path / "mat")
    arguments = [f"--model={model}", f"--out={tmp_path}/copy", f"--cache-dir={settings.cache_dir}"]
    assert main(["export", *arguments, "--self-contained"]) == 0
    env, image = (
        {"HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"},
        photos["cat"].read_bytes(),
    )
    with run_server(
        "--model", tmp_path / "copy", "--cache-dir", tmp_path / "cache", env=env
    ) as server:
        reply = httpx.post(f"{server.url}/caption?explain=true", content=image, timeout=60).json()
    with Captioner(model, settings=settings) as captioner:
        assert reply["caption"] == captioner.caption(image).caption
    assert reply["explanation"]["method"] == "attention"
    for graph in (tmp_path / "copy").glob("*.onnx"):
        assert b'.py"' not in graph.read_bytes()  # a stack trace would reveal local paths


def test_object_sequence_refuses_encoder_training(captions_path, settings, tmp_path):
    with pytest.raises(CutlineError, match=r"encoder\.learning_rate = 0"):
        train_model("mat", captions_path, tmp_path, settings, "encoder.learning_rate=1e-5")
