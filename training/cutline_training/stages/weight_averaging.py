"""Averages a warm start's trained weights with its initial ones (Wortsman et al., 2022).

The initial decoder has learned from other photos, and training forgets part of that.
"""

import torch

from cutline_training.stages.context import TrainingContext


@torch.no_grad()
def run_stage(context: TrainingContext) -> None:
    for name, initial in context.initial_weights.items():
        context.model.decoder.get_parameter(name).lerp_(initial, context.recipe.initial_share)
