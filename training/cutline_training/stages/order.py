"""The order of the stages. A stage that the recipe does not enable returns at once."""

from collections.abc import Callable

from cutline_training.stages import (
    cross_entropy,
    gate,
    overlay_correction,
    self_critical,
    weight_averaging,
    word_prior,
)
from cutline_training.stages.context import TrainingContext

STAGES: list[Callable[[TrainingContext], None]] = [
    gate.fit_stage,
    cross_entropy.run_stage,
    word_prior.run_stage,
    self_critical.run_stage,
    weight_averaging.run_stage,
    word_prior.set_final_weights,
    overlay_correction.run_stage,
    gate.combine_stage,
]
