"""Fits a model's confidence: on validation photos, and on synthetic images that are not photos."""

import numpy as np

from cutline.runtime.manifest import Calibration
from cutline_training.evaluation.captions import FeatureCaptioner
from cutline_training.evaluation.fine_tuning import calibrate_gated_confidence
from cutline_training.evaluation.scorecard import Scorecard
from cutline_training.features.extractor import create_synthetic_views, create_views
from cutline_training.stages.context import TrainingContext
from cutline_training.stages.logistic_regression import fit_logistic
from cutline_training.stages.overlay_correction import create_overlay_views

MAX_SYNTHETIC_IMAGES, MAX_PHOTOS = 360, 4000


def calibrate_confidence(context: TrainingContext, captioner: FeatureCaptioner) -> Calibration:
    """An initial model's calibration is the prior, so a few photos change it only slightly."""
    corpus, recipe = context.corpus, context.recipe
    prior = context.prior_calibration
    if context.gate:
        acceptable = calibrate_gated_confidence(context, captioner)
    else:
        predictions = captioner.predict_captions(corpus.val)
        labels = Scorecard([p.caption for p in predictions], corpus.val).is_acceptable
        features = np.array([p.confidence_features for p in predictions])
        start = prior.acceptable if prior else None
        if start:  # without the weights of a gated base model's gates
            start = start.model_copy(update={"weights": start.weights[: features.shape[1]]})
        acceptable = fit_logistic(features, labels, 2.0, start)

    examples = corpus.train[:MAX_PHOTOS]
    photos = create_views(examples)
    for variant in recipe.training.variants:
        photos += create_views(examples[: recipe.training.augmented_photos], variant)
    if prior is None:
        photos += create_overlay_views(examples[: recipe.overlay_correction.photos])
    synthetic = create_synthetic_views(min(MAX_SYNTHETIC_IMAGES, max(12, len(photos) // 4)))
    embeddings = captioner.store.compute_embeddings(photos + synthetic).numpy()
    is_photo = np.arange(len(embeddings)) < len(photos)
    photo = fit_logistic(embeddings, is_photo, 1.0, prior.photo if prior else None, balanced=True)
    return Calibration(acceptable=acceptable, photo=photo)
