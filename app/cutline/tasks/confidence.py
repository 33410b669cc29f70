"""The features from which a caption's confidence is predicted."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cutline.generation.protocol import Hypothesis
from cutline.networks.image_encoder import Features
from cutline.networks.names import load_name_list
from cutline.text.vocabulary import Vocabulary

UNCERTAIN_BELOW = 0.25
SUPPORTED_FRACTION = 2 / 3  # of an acceptable caption's content words occur in some reference


def compute_confidence_features(
    hypothesis: Hypothesis, word_priors: NDArray[np.float32] | None, vocabulary: Vocabulary
) -> list[float]:
    """Three fluency features, and two of support by the image's `word_priors` if it has them."""
    log_probs = hypothesis.log_probs
    fluency = [sum(log_probs) / len(log_probs), sum(log_probs), min(log_probs)]
    if word_priors is None:
        return fluency
    priors = [
        word_priors.item(token)
        for token in hypothesis.tokens
        if token < len(word_priors) and not vocabulary.is_function_word[token]
    ] or [0.5]
    # P(exactly n of the content words occur in a reference), assuming independence.
    count_probs = [1.0]
    for prior in priors:
        pairs = zip([*count_probs, 0], [0, *count_probs], strict=True)
        count_probs = [same * (1 - prior) + one_fewer * prior for same, one_fewer in pairs]
    supported = sum(count_probs[math.ceil(SUPPORTED_FRACTION * len(priors)) :])
    return [*fluency, math.log((supported + 0.01) / (1.01 - supported)), min(priors)]


def compute_subject_features(
    words: Sequence[str], supports: NDArray[np.float32], names: Features, *, is_named: bool
) -> list[float]:
    """How well the image supports a caption's nouns, and whether the names network agrees.

    `supports` has one value for each of `words`, negative for a word that is not a noun. `names`
    is the image's row of the names network's outputs, or {}.
    """
    min_support = math.log(float(supports[supports >= 0].min(initial=1)) + 0.01)
    if not names:
        return [min_support, 0, 0, 0, 0, 0]
    concepts = [names["subject"]] if is_named else load_name_list().find_mentioned(words)
    agreement = math.log(float(names["name_probability"][concepts].max(initial=0)) + 0.01)
    novelty = float(names["novelty"])
    return [min_support, agreement, novelty, novelty * agreement, is_named, is_named * agreement]
