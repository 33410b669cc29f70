"""Heat maps: the part of the image that each word of the caption depends on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from cutline.networks.decoder import NAME_INPUT
from cutline.networks.image_encoder import Features
from cutline.networks.model import Model
from cutline.networks.names import load_names_network
from cutline.schemas import Box
from cutline.tasks.base import BatchContext, ImageState, Task
from cutline.tasks.caption import CaptionTask
from cutline.tasks.catalog import CatalogTask
from cutline.tasks.embedding import stack_features
from cutline.tasks.explanation.occlusion import FloatArray, create_occluder
from cutline.tasks.explanation.words import Word, align_words
from cutline.tasks.sentences import Sentence, stack_name_inputs
from cutline.tasks.tags import NamesTask

__all__ = ["Explanation", "ExplanationResult", "ExplanationTask", "Method", "Word"]

Method = Literal["attention", "attribution"]


@dataclass(frozen=True)
class Explanation:
    method: Method
    box: Annotated[
        Box,
        Field(
            description="The part of the upright photo that the model saw.",
            examples=[{"x": 0, "y": 0, "w": 640, "h": 480}],
        ),
    ]
    words: Annotated[list[Word], Field(description="Those of `caption`, without its punctuation.")]


@dataclass(frozen=True)
class ExplanationResult:
    explanation: Explanation


class ExplanationTask(Task):
    name, switch = "explanation", "explain"
    description = "Add a heat map for each word."
    result_model = ExplanationResult
    dependencies = (CaptionTask.name,)
    feature_names = ("grid",)
    queue_quota = 1 / 8

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._names_network = load_names_network(model.bundle, model.runtime)
        self.occluder = None
        if not model.decoder.has_attention:
            self.occluder = model.runtime.get_shared(
                (create_occluder, id(model.encoder)), lambda: create_occluder(model)
            )

    def run_batch(
        self, images: Sequence[ImageState], batch: BatchContext
    ) -> list[ExplanationResult]:
        with batch.measure_stage("explain"):
            return [ExplanationResult(self._explain_caption(image)) for image in images]

    def _explain_caption(self, image: ImageState) -> Explanation:
        words = []
        if (sentence := image.intermediates.get("sentence")) and sentence.tokens:
            maps = self._compute_heat_maps(image, sentence)[sentence.token_indices]
            # A sentence with a catalog name is already neutral, and the name must not be rewritten.
            neutralize = image.options.gender_neutral and not image.results.get(CatalogTask.name)
            words = align_words(sentence.words, maps, neutralize)
        w, h = width, height = image.width, image.height
        if self.model.encoder.preprocessing.fit == "crop":
            w = h = min(width, height)
        box = Box((width - w) // 2, (height - h) // 2, w, h)
        return Explanation("attribution" if self.occluder else "attention", box, words)

    def _compute_heat_maps(self, image: ImageState, sentence: Sentence) -> FloatArray:
        """(tokens, rows, columns)"""
        model, tokens = self.model, sentence.tokens
        features = stack_features([image], *{"grid", *model.decoder.feature_names})
        shape = None
        if self.occluder is None:
            steps = model.decoder.score_tokens(features, tokens, len(model.vocabulary))
            heat = np.concatenate([step["attention"] for step in steps])
            shape = model.manifest.encoder.grid_shape
        else:
            pixels = image.pixels[model.encoder.preprocessing]
            batches = self.occluder.generate_features(pixels, features["grid"][0])
            log_probs = np.hstack([self._score_windows(image, sentence, b) for b in batches])
            gains = log_probs - np.median(log_probs, 1, keepdims=True)  # over a typical window
            heat = (-gains if self.occluder.hides_window else gains).clip(0)
        maps: FloatArray = heat.reshape(len(tokens), *shape or (math.isqrt(heat.shape[1]), -1))
        return maps

    def _score_windows(
        self, image: ImageState, sentence: Sentence, features: Features
    ) -> FloatArray:
        """Log-probabilities (tokens, windows), given the `features` of each window."""
        model, names = self.model, image.results[NamesTask.name]
        decoder, embeddings = model.decoder, features["embedding"]
        rows = [{} if sentence.name_index is None else names] * len(embeddings)
        name_input = {NAME_INPUT: stack_name_inputs(decoder, rows)}
        steps = decoder.score_tokens(features | name_input, sentence.tokens, len(model.vocabulary))
        log_probs = np.array([step["log_probs"][:, 0] for step in steps])
        if sentence.name_index is not None and self._names_network:
            # The name is the names network's choice, so its map comes from there.
            probabilities = self._names_network.predict_names(embeddings)["name_probability"]
            log_probs[sentence.name_index] = np.log(probabilities[:, names["subject"]] + 1e-12)
        return log_probs
