"""When the shipped decoder is given the subject's name."""

from unittest.mock import Mock

import numpy as np
import pytest

from cutline.generation.protocol import GenerationConfig
from cutline.networks.names import load_name_list
from cutline.tasks.sentences import generate_sentences, search_sentences


@pytest.fixture(scope="module")
def caption_as(captioner, photos):
    """Captions a photo as if the names network had offered `subject` with `novelty`."""
    model = captioner.get_model()

    def caption_photo(photo, subject, novelty, get_confidence):
        embedding = np.array([captioner.caption(photos[photo], embedding=True).embedding], "f")
        row = {name: rows[0] for name, rows in model.names.predict_names(embedding).items()}
        row["name"] = np.full_like(row["name"], 0.1)
        row |= {"subject": load_name_list().find_indices(subject)[0], "novelty": novelty}
        (sentences,) = generate_sentences(
            *(model, {"embedding": embedding}, [row], GenerationConfig([3], [30], 0.7)),
            lambda features: [get_confidence(is_named=bool(features[0, -2]))],
        )
        return next(sentences).words

    return caption_photo


@pytest.mark.parametrize(
    ("novelty", "plain_confidence", "named_confidence", "is_named"),
    [(0.9, 0.2, 0.6, True), (0.9, 0.2, 0.1, False), (0.4, 0.2, 0.6, False), (0.9, 0.9, 1, False)],
)
def test_name_replaces_only_a_doubtful_and_less_confident_caption(
    caption_as, novelty, plain_confidence, named_confidence, is_named
):
    def get_confidence(is_named):
        return named_confidence if is_named else plain_confidence

    assert ("teapot" in caption_as("coffee", "teapot", novelty, get_confidence)) == is_named


@pytest.mark.parametrize(
    ("subject", "novelty", "search_count"),
    [("beagle", 0.7, 2), ("beagle", 0.4, 1), ("teapot", 0.7, 1)],
)
def test_confident_caption_that_gives_an_animal_an_object_is_searched_again(
    caption_as, monkeypatch, subject, novelty, search_count
):
    search = Mock(wraps=search_sentences)
    monkeypatch.setattr("cutline.tasks.sentences.search_sentences", search)
    caption_as("motorcycle", subject, novelty, lambda is_named: 0.99)
    calls = [call for call in search.call_args_list if call.args[2][0]["novelty"] == novelty]
    assert [call.kwargs["use_names"] for call in calls] == [False, True][:search_count]
