"""The inputs and outputs of the beam search, which training defines and the service runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cutline.generation.constraints import MASKED
from cutline.schemas import MAX_STEPS
from cutline.text.vocabulary import END, PAD, START

HISTORY_LENGTH = MAX_STEPS + 3  # also holds START, a forced token, and one PAD before them
# For each live beam: its newest token, its row in the previous step, its image, and its index
# among the beams of all images.
ROW_FIELDS = ("row_tokens", "parents", "photos", "slots")


@dataclass(frozen=True)
class GenerationConfig:
    """Each sequence has one entry for each image."""

    beam_sizes: Sequence[int]
    max_steps: Sequence[int]  # at most MAX_STEPS, or one more with `forced_ids`
    length_penalty: float  # hypotheses rank by log-probability / steps ** length_penalty
    forced_ids: Sequence[int] | None = None  # the first token, at no cost in score

    def select_images(self, indices: Sequence[int]) -> GenerationConfig:
        return GenerationConfig(
            [self.beam_sizes[index] for index in indices],
            [self.max_steps[index] for index in indices],
            self.length_penalty,
            self.forced_ids and [self.forced_ids[index] for index in indices],
        )


class Beams[A](NamedTuple):
    """The state of the search. `A` is an array or a tensor."""

    tokens: A  # (images, beams, HISTORY_LENGTH): the newest last; PAD before START and after END
    log_probs: A  # (images, beams, HISTORY_LENGTH)
    scores: A  # (images, beams): the sum of log_probs, or MASKED for an unused beam
    finished: A  # (images, beams); true for an unused beam
    is_enabled: A  # (images, beams): the beam's index is below the image's beam size
    remaining_steps: A  # (images, 1)
    forced_ids: A  # (images, 1, 1): the next token, or PAD for a free choice


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # without START and END
    log_probs: list[float]  # one for each step, so END's is included
    score: float

    @property
    def is_complete(self) -> bool:
        """Whether it ended with END, rather than at `max_steps`."""
        return len(self.log_probs) > len(self.tokens)


def create_beams(config: GenerationConfig) -> Beams[NDArray[Any]]:
    """The initial state: one live beam for each image."""
    beam_sizes = np.array(config.beam_sizes)[:, None]
    indices = np.arange(beam_sizes.max())
    finished = np.tile(indices > 0, beam_sizes.shape)
    tokens = np.full((*finished.shape, HISTORY_LENGTH), PAD)
    tokens[..., -1] = START
    return Beams(
        tokens,
        np.zeros(tokens.shape, np.float32),
        finished * np.float32(MASKED),
        finished,
        indices < beam_sizes,
        np.array(config.max_steps)[:, None],
        np.array(config.forced_ids or [PAD] * len(beam_sizes))[:, None, None],
    )


def collect_hypotheses(
    tokens: NDArray[Any], log_probs: NDArray[Any], scores: NDArray[Any], length_penalty: float
) -> list[list[Hypothesis]]:
    """From the final Beams' fields: each image's hypotheses, complete ones first, by score."""
    start = int(tokens[0, 0].tolist().index(START)) + 1  # the same in every beam
    lengths = (tokens[..., start:] != PAD).sum(-1)
    columns = (tokens[..., start:], log_probs[..., start:], scores, lengths)
    return [
        sorted(
            (
                Hypothesis(ids[: n - (ids[n - 1] == END)], values[:n], score / n**length_penalty)
                for ids, values, score, n in zip(*image, strict=True)
                if score > MASKED / 2
            ),
            key=lambda hypothesis: (not hypothesis.is_complete, -hypothesis.score),
        )
        for image in zip(*(column.tolist() for column in columns), strict=True)
    ]
