import numpy as np
import pytest

from cutline.generation.protocol import Hypothesis
from cutline.networks.names import load_name_list
from cutline.tasks.sentences import NAME_TOKENS, build_sentences
from cutline.text.vocabulary import Vocabulary

NOUNS = {"<name>": 1, "<names>": 1, "rock": 0.8, "man": 0.9, "hat": 0.1, "dog": 0.9, "phone": 0.9}
VOCABULARY = Vocabulary(
    [*NOUNS, *"a three small on with holding couple of tennis".split()], ["a", "on", "with"]
)


def build_all_sentences(subject, *captions):
    name_list = load_name_list()
    names = {
        "subject": name_list.find_indices(subject)[0],
        "name_probability": np.full(len(name_list.concepts), 0.5),
        "novelty": 0.9,
    }
    support = np.array([NOUNS.get(token, -1) for token in VOCABULARY.tokens], np.float32)
    token_lists = [VOCABULARY.encode(caption.split()) for caption in captions]
    hypotheses = [Hypothesis(tokens, [-1.0] * (len(tokens) + 1), 0) for tokens in token_lists]
    outputs = {"support": support, "support_threshold": 0.5}
    return list(build_sentences(hypotheses, outputs, names, VOCABULARY))


def build_best_sentence(subject, *captions):
    return build_all_sentences(subject, *captions)[0]


def test_later_candidate_does_not_repeat_or_miscount_the_subject():
    captions = "a <name> on a rock", "a <name> with a dog", "three <name>"
    sentences = build_all_sentences("beagle", *captions)
    assert {" ".join(sentence.words) for sentence in sentences} == {
        "a beagle on a rock",
        "a beagle",
    }


@pytest.mark.parametrize(
    ("subject", "captions", "expected"),
    [
        ("otter", ["a <name> on a rock"], "an otter on a rock"),
        ("otter", ["a small <name> with a hat"], "a small otter"),
        ("wolf", ["three <name> on a rock", "three <names>"], "three wolves"),
        ("tent", ["a couple of <name>", "a couple of <names>"], "a couple of tents"),
        ("tennis racket", ["a tennis <name>"], "a tennis racket"),
        ("otter", ["a dog on a rock", "a <name>"], "an otter"),
        ("sushi", ["a man holding a <name>"], "a man holding sushi"),
        ("sushi", ["three <names> on a rock"], "sushi"),
        ("sushi", ["a couple of <name>", "a <name> on a rock"], "sushi on a rock"),
        ("scissors", ["a couple of <names>"], "a couple of scissors"),
        ("golden retriever", ["a <name> with a dog"], "a golden retriever"),
        ("cell phone", ["a phone on a <name>"], "a cell phone"),
        ("otter", ["a man with a hat holding a <name>"], "a man with a hat holding an otter"),
        ("otter", ["a dog with a hat"], "a dog"),
    ],
)
def test_subject_is_named_once_with_agreeing_grammar(subject, captions, expected):
    assert " ".join(build_best_sentence(subject, *captions).words) == expected


@pytest.mark.parametrize(
    ("subject", "expected"),
    [("golden retriever", [0, 1, 2, 3, 4, 4, 5, 6, 7]), ("sushi", [0, 1, 2, 4, 5, 6, 7])],
)
def test_each_word_maps_to_its_token(subject, expected):
    sentence = build_best_sentence(subject, "a man holding a <name> on a rock")
    assert sentence.token_indices == expected
    assert VOCABULARY.tokens[sentence.tokens[sentence.name_index]] in NAME_TOKENS
