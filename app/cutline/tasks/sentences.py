"""From features to worded captions: searches, drops unsupported phrases, and fills in the name."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cutline.generation.protocol import GenerationConfig, Hypothesis
from cutline.networks.decoder import NAME_INPUT, Decoder
from cutline.networks.image_encoder import Features
from cutline.networks.model import Model
from cutline.networks.names import load_name_list
from cutline.tasks.confidence import compute_confidence_features, compute_subject_features
from cutline.tasks.gate_features import apply_gate_features
from cutline.text.names import Concept, substitute_name
from cutline.text.tokenizer import FUNCTION_WORDS
from cutline.text.trimming import find_supported_length
from cutline.text.vocabulary import Vocabulary

NAME_TOKEN, PLURAL_NAME_TOKEN = NAME_TOKENS = ("<name>", "<names>")
NOVEL_MIN_SUPPORT = 0.5  # at a novelty of 1; the support overstates on photos unlike training's
_OBJECT_CATEGORIES = frozenset({"object", "clothing", "vehicle", "food"})
_COUNTS = frozenset("two three four five six seven eight nine ten several many".split())
_GROUPS = frozenset(f"{noun} of" for noun in "couple pair group herd flock row".split())
_AMOUNTS = frozenset(f"{noun} of" for noun in "bunch pile stack set collection variety lot".split())


@dataclass(frozen=True)
class Sentence:
    tokens: list[int]
    words: list[str]  # with the subject's name in place of a name token
    token_indices: list[int]  # for each word, the index in `tokens` that it came from
    name_index: int | None  # of the name token in `tokens`
    confidence_features: list[float]


def generate_sentences(
    model: Model,
    features: Features,
    names: Sequence[Features],
    config: GenerationConfig,
    predict_confidence: Callable[[NDArray[np.float64]], NDArray[np.float64]],
) -> list[Iterator[Sentence]]:
    """Each image's captions, best first. Two of them may have equal words.

    `names` has each image's row of the names network's outputs, or {} if there is no network. The
    decoder phrases familiar things better in its own words, so it is given the subject's name only
    if the first caption is doubtful: its confidence is low for the image's novelty, or it has a
    doubtful object.
    """
    sentences = search_sentences(model, features, names, config, use_names=False)
    if not model.decoder.name_size:
        return sentences

    def get_confidence(sentence: Sentence) -> float:
        return float(predict_confidence(np.array([sentence.confidence_features]))[0])

    to_exceed = {}  # by image: the confidence above which the caption with a name is kept
    for index, row in enumerate(names):
        if row and row[NAME_INPUT].any():
            best, sentences[index] = _peek_sentence(sentences[index])
            if _has_doubtful_object(best.words, row):
                to_exceed[index] = 0.0
            elif (confidence := get_confidence(best)) < row["novelty"] ** 2:
                to_exceed[index] = confidence
    if indices := list(to_exceed):
        features = {name: rows[indices] for name, rows in features.items()}
        names, config = [names[index] for index in indices], config.select_images(indices)
        retried = search_sentences(model, features, names, config, use_names=True)
        for index, (best, named) in zip(indices, map(_peek_sentence, retried), strict=True):
            if get_confidence(best) > to_exceed[index]:
                sentences[index] = named
    return sentences


def _peek_sentence(sentences: Iterator[Sentence]) -> tuple[Sentence, Iterator[Sentence]]:
    first = next(sentences)
    return first, chain([first], sentences)


def _has_doubtful_object(words: Sequence[str], names: Features) -> bool:
    """Whether `words` give an object to a known kind of animal in a novel image.

    COCO's photos were selected for their objects, so its dogs on grass mostly have a frisbee. The
    support corrects for that only beside a name.
    """
    name_list = load_name_list()
    subject = name_list.concepts[names["subject"]]
    if subject.category != "animal" or not subject.parent or names["novelty"] <= 0.5:
        return False
    categories = (name_list.concepts[index].category for index in name_list.find_mentioned(words))
    return not _OBJECT_CATEGORIES.isdisjoint(categories)


def search_sentences(
    model: Model,
    features: Features,
    names: Sequence[Features],
    config: GenerationConfig,
    *,
    use_names: bool,
) -> list[Iterator[Sentence]]:
    """One beam search. With `use_names`, the decoder gets each name that the network offers."""
    decoder, sentences = model.decoder, []
    if decoder.name_size:
        features = {**features, NAME_INPUT: stack_name_inputs(decoder, names) * use_names}
    beams, outputs = decoder.generate_sequences(features, config, model.token_rules)
    for index, (hypotheses, image_names) in enumerate(zip(beams, names, strict=True)):
        row = {name: value[index] for name, value in outputs.items()}
        sentences.append(build_sentences(hypotheses, row, image_names, model.vocabulary))
    return sentences


def stack_name_inputs(decoder: Decoder, names: Sequence[Features]) -> NDArray[np.float32]:
    """The decoder's NAME_INPUT for each of `names`; zeros ask for a caption without a name."""
    zeros = np.zeros(decoder.name_size, np.float32)
    return np.stack([row.get(NAME_INPUT, zeros) for row in names])


def build_sentences(
    hypotheses: Sequence[Hypothesis],
    outputs: Mapping[str, Any],
    names: Features,
    vocabulary: Vocabulary,
) -> Iterator[Sentence]:
    """Words one image's `hypotheses` on demand. `outputs` is its row of the start graph's outputs.

    Trimming makes some equal, so the untrimmed ones follow as further candidates.
    """
    is_named = any(not set(NAME_TOKENS).isdisjoint(vocabulary.decode(h.tokens)) for h in hypotheses)
    subject = load_name_list().concepts[names["subject"]] if is_named else None
    has_valid = False
    for hypothesis in hypotheses:
        trimmed = _trim_hypothesis(hypothesis, outputs, names, subject, vocabulary)
        if not subject or _is_valid_use(vocabulary.decode(trimmed.tokens), subject):
            has_valid = True
            yield _build_sentence(trimmed, outputs, names, subject, vocabulary)
    if not has_valid:
        first = _trim_hypothesis(hypotheses[0], outputs, names, subject, vocabulary)
        name_only = replace(first, tokens=vocabulary.encode(["a", NAME_TOKEN]))
        yield _build_sentence(name_only, outputs, names, subject, vocabulary)
    for hypothesis in hypotheses:
        words = vocabulary.decode(hypothesis.tokens)
        if not subject or _find_name_index(words) is None or _is_valid_use(words, subject):
            yield _build_sentence(hypothesis, outputs, names, subject, vocabulary)


def _find_name_index(words: Sequence[str]) -> int | None:
    return next((index for index, word in enumerate(words) if word in NAME_TOKENS), None)


def _repeats_subject(word: str, subject: Concept) -> bool:
    """Whether `word` is part of the name of `subject`, or names a kind or a hyponym of it."""
    name_list = load_name_list()
    concepts = (name_list.concepts[index] for index in name_list.find_indices(word))
    parts = f"{subject.name} {subject.plural}".lower().split()
    is_part = word not in FUNCTION_WORDS and word.lower() in parts
    return is_part or any(name_list.is_related(concept, subject) for concept in concepts)


def _is_valid_use(words: Sequence[str], subject: Concept) -> bool:
    """Whether `words` name `subject` once, and count it only in the plural of a count noun."""
    if (index := _find_name_index(words)) is None:
        return False
    modifiers = takewhile(lambda word: word not in FUNCTION_WORDS, reversed(words[:index]))
    is_plural, is_counted = words[index] == PLURAL_NAME_TOKEN, not _COUNTS.isdisjoint(modifiers)
    quantifier = " ".join(words[max(0, index - 2) : index])
    if subject.article:
        agrees = is_plural or not (is_counted or quantifier in _GROUPS | _AMOUNTS)
    else:  # "a pair of scissors", but not "a pair of bread"
        agrees = not is_counted and (subject.is_plural_only or quantifier not in _GROUPS)
    return agrees and not any(_repeats_subject(word, subject) for word in words)


def _trim_hypothesis(
    hypothesis: Hypothesis,
    outputs: Mapping[str, Any],
    names: Features,
    subject: Concept | None,
    vocabulary: Vocabulary,
) -> Hypothesis:
    if "support" not in outputs:
        return hypothesis
    words, supports = vocabulary.decode(hypothesis.tokens), outputs["support"][hypothesis.tokens]
    if subject:
        supports[[_repeats_subject(word, subject) for word in words]] = 0
    min_length = 1 + (_find_name_index(words) or 0)
    novelty = float(names["novelty"]) if names else 0
    threshold = max(float(outputs["support_threshold"]), NOVEL_MIN_SUPPORT * novelty)
    length = find_supported_length(words, supports.tolist(), threshold, vocabulary, min_length)
    if length == len(words):
        return hypothesis
    return replace(
        hypothesis, tokens=hypothesis.tokens[:length], log_probs=hypothesis.log_probs[:length]
    )


def _build_sentence(
    hypothesis: Hypothesis,
    outputs: Mapping[str, Any],
    names: Features,
    subject: Concept | None,
    vocabulary: Vocabulary,
) -> Sentence:
    tokens = hypothesis.tokens
    words, indices = vocabulary.decode(tokens), list(range(len(tokens)))
    features = compute_confidence_features(hypothesis, outputs.get("expected"), vocabulary)
    if "support" in outputs:
        supports = outputs["support"][tokens]
        features += compute_subject_features(words, supports, names, is_named=bool(subject))
    name_index = _find_name_index(words)
    if subject and name_index is not None:
        words, indices = _insert_name(words, name_index, subject)
    features = apply_gate_features(features, outputs.get("gate", ()))
    return Sentence(tokens, words, indices, name_index, features)


def _insert_name(words: list[str], index: int, concept: Concept) -> tuple[list[str], list[int]]:
    """Returns the new words, and for each the index in `words` that it came from."""
    is_plural = words[index] == PLURAL_NAME_TOKEN
    named = substitute_name(words, index, index + 1, concept, is_plural)
    name_length = len((concept.plural if is_plural else concept.name).split())
    indices = [*range(index), *[index] * name_length, *range(index + 1, len(words))]
    if len(named) < len(indices):  # the article was dropped
        del indices[next(i for i, word in enumerate(named) if word != words[i])]
    return named, indices
