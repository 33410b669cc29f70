"""Trains the word prior on the words and objects of each photo's references."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from cutline.text.vocabulary import Vocabulary
from cutline_training.decoders.word_prior import WordPrior
from cutline_training.features.sampler import Batch, BatchSampler
from cutline_training.metrics.acceptability import stem_word
from cutline_training.metrics.coco_objects import CATEGORIES, find_categories
from cutline_training.stages import cross_entropy
from cutline_training.stages.context import TrainingContext
from cutline_training.trainer.checkpoint import Metrics
from cutline_training.trainer.loop import Stage
from cutline_training.trainer.model import CaptionModel


def run_stage(context: TrainingContext) -> None:
    """Trains the prior with the decoder frozen. Fine-tuning keeps the base model's prior."""
    recipe, config, decoder = context.recipe, context.recipe.word_prior, context.model.decoder
    if context.base or not config.words:
        return
    torch.manual_seed(recipe.seed)
    prior = decoder.word_prior or WordPrior(recipe.decoder.image_size, config.words)
    trainable = [parameter for parameter in decoder.parameters() if parameter.requires_grad]
    decoder.requires_grad_(False)
    decoder.word_prior = prior.to(context.model.device).requires_grad_()
    context.train_stage(build_stage(context), "word_prior")
    prior.requires_grad_(False)
    for parameter in trainable:
        parameter.requires_grad_(True)
    object_weight = recipe.self_critical.prior_object_weight
    prior.set_weights(context.vocabulary, config.word_weight, object_weight)


def set_final_weights(context: TrainingContext) -> None:
    config, prior = context.recipe.word_prior, context.model.decoder.word_prior
    if prior and not context.base:
        weight = (
            config.word_weight if config.final_word_weight is None else config.final_word_weight
        )
        prior.set_weights(context.vocabulary, weight, config.object_weight)


def build_stage(context: TrainingContext) -> Stage:
    config, dataset, seed = context.recipe.word_prior, context.dataset, context.recipe.seed + 4
    compute_loss = WordPriorLoss(context.vocabulary)

    def validate_prior() -> Metrics:
        losses = (compute_loss(context.model, b)[0] for b in dataset.iterate_validation_batches())
        return {"val loss": sum(map(float, losses)) / len(dataset.val)}

    return replace(
        cross_entropy.build_stage(context),
        name="word_prior",
        step_count=config.steps,
        sample_batch=BatchSampler(dataset, config.batch, config.photo_share, seed),
        compute_loss=compute_loss,
        validate=validate_prior,
        learning_rate=config.learning_rate,
        seed=seed,
    )


class WordPriorLoss:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._words = [token.lower() for token in vocabulary.tokens]
        # Words with one stem share a label, as in is_acceptable().
        self._stem_ids = np.unique(list(map(stem_word, self._words)), return_inverse=True)[1]

    def __call__(self, model: CaptionModel, batch: Batch) -> tuple[Tensor, int]:
        prior = model.decoder.word_prior
        assert prior is not None
        stem_ids = self._stem_ids[: prior.word_count]
        labels = np.zeros((len(batch.captions), prior.word_count + len(CATEGORIES)), np.float32)
        for row, references in zip(labels, batch.captions, strict=True):
            has_stem = np.zeros(len(self._stem_ids), np.bool_)
            for tokens in references:
                has_stem[self._stem_ids[tokens]] = True
                for category in find_categories([self._words[token] for token in tokens]):
                    row[prior.word_count + CATEGORIES.index(category)] = 1
            row[: len(stem_ids)] = has_stem[stem_ids]
        losses = prior.compute_losses(
            model.decoder.project_embedding(model.compute_features(batch.features)),
            torch.from_numpy(labels).to(model.device),
            [len(references) for references in batch.captions],
        )
        return losses.sum(), len(losses)
