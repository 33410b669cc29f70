import pytest
import torch
from torch.nn import functional as F

from cutline import Captioner, CutlineError
from cutline.runtime.bundle import Bundle
from cutline.runtime.manifest import VOCABULARY
from cutline.runtime.session import Runtime
from cutline.text.vocabulary import Vocabulary
from cutline_training.config.loader import load_recipe
from cutline_training.data.readers import read_examples
from cutline_training.decoders.beam_search import generate_hypotheses
from cutline_training.decoders.registry import build_decoder, load_bundle_decoder, resolve_recipe
from cutline_training.features.extractor import create_views
from cutline_training.features.image_validation import select_readable_examples
from cutline_training.stages.warm_start import WarmStart
from tests.cutline_training.support import train_model
from tests.support import FORMAT_2


def initialize_decoder(recipe_name, captions_path, settings, transform):
    """Returns a new decoder, its vocabulary, and the photos' embeddings under the default encoder.

    `transform` stands for the new encoder: it maps those embeddings to the new ones.
    """
    recipe = resolve_recipe(load_recipe(recipe_name, ["decoder.image_size=512"]))
    start = WarmStart.open(recipe, Runtime(settings))
    views = create_views(select_readable_examples(read_examples(captions_path), settings))
    embeddings = start.store.compute_embeddings(views)
    new_embeddings = transform(embeddings)
    decoder = build_decoder(recipe, len(start.vocabulary), {"embedding": new_embeddings.shape[1:]})
    start.initialize_decoder(decoder, views, new_embeddings)
    return decoder.eval(), start.vocabulary, embeddings


@torch.no_grad()
def test_same_encoder_gives_the_context_of_the_source(captions_path, settings):
    decoder, vocabulary, embeddings = initialize_decoder(
        "coco-warm", captions_path, settings, lambda x: x
    )
    source = load_bundle_decoder(bundle := Bundle.open(), {"embedding": [1024]})
    source_vocabulary = Vocabulary.load(bundle.directory / VOCABULARY)
    assert vocabulary.words == source_vocabulary.words[2:]
    assert torch.equal(decoder.words.weight[4:], source.words.weight[6:])
    features = {"embedding": embeddings}
    torch.testing.assert_close(
        decoder.start(features)[0], source.start(features)[0], atol=1e-3, rtol=1e-3
    )


def test_other_encoder_captions_without_training(captions_path, settings):
    rotation = F.normalize(torch.randn(1024, 768, generator=torch.manual_seed(0)))
    decoder, vocabulary, embeddings = initialize_decoder(
        "best", captions_path, settings, lambda x: x @ rotation
    )
    beams = generate_hypotheses(decoder, {"embedding": embeddings[:9:3] @ rotation}, vocabulary, 1)
    for (best, *_), subject in zip(beams, ["cat", "coffee", "motorcycle"], strict=True):
        assert subject in vocabulary.decode(best.tokens)


def test_run_of_two_steps_serves_true_captions(captions_path, photos, settings, tmp_path):
    overrides = "training.learning_rate=1e-6", "training.min_steps=2", "word_prior.steps=2"
    train_model("coco-warm", captions_path, tmp_path, settings, *overrides, "self_critical.steps=0")
    with Captioner(tmp_path, settings=settings) as captioner:
        assert captioner.get_model().manifest.provenance["started_from"].startswith("coco")
        assert "cat" in captioner.caption(photos["cat"]).caption


def test_source_with_other_sizes_is_refused(settings):
    runtime = Runtime(settings.model_copy(update={"model": FORMAT_2}))
    with pytest.raises(CutlineError, match=r"format-2, which has decoder\.width = \d+"):
        WarmStart.open(resolve_recipe(load_recipe("coco-warm")), runtime)
