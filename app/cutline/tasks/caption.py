"""The caption: a beam search over the encoder's features, with a calibrated confidence."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from cutline.generation.protocol import GenerationConfig
from cutline.networks.model import Model
from cutline.networks.names import get_names_digest
from cutline.runtime.bundle import Bundle
from cutline.schemas import DEFAULT_BEAM_SIZE, MAX_BEAM_SIZE, DecodingOptions
from cutline.settings import Settings
from cutline.tasks.base import BatchContext, Deferred, ImageState, Task
from cutline.tasks.catalog import CatalogTask
from cutline.tasks.catalog.file import add_catalog_digest
from cutline.tasks.catalog.wording import insert_catalog_name
from cutline.tasks.confidence import UNCERTAIN_BELOW
from cutline.tasks.embedding import FeaturesTask, stack_features
from cutline.tasks.ocr.captions import NonPhotoCaptioner
from cutline.tasks.sentences import Sentence, generate_sentences
from cutline.tasks.tags import NamesTask
from cutline.text.gender_neutral import neutralize_gender
from cutline.text.tokenizer import format_sentence
from cutline.utils.filesystem import compute_digest


class CaptionOptions(DecodingOptions, frozen=True):
    candidates: int = Field(1, ge=1, le=MAX_BEAM_SIZE, description="How many of the best to list.")

    @property
    def beam_width(self) -> int:
        return self.beam_size or max(DEFAULT_BEAM_SIZE, self.candidates)

    @model_validator(mode="after")
    def _validate_candidates(self) -> Self:
        if self.candidates > self.beam_width:
            raise ValueError(
                f"candidates ({self.candidates}) cannot exceed beam_size ({self.beam_width})."
            )
        return self


@dataclass(frozen=True)
class Candidate:
    caption: Annotated[str, Field(examples=["Two cats lying on a couch."])]
    confidence: Annotated[
        float, Field(description="The chance that the caption is acceptable.", examples=[0.81])
    ]


@dataclass(frozen=True)
class CaptionResult(Candidate):
    uncertain: Annotated[
        bool, Field(description="Not a photo, or a very doubtful caption.", examples=[False])
    ]
    model: Annotated[str, Field(examples=["coco-5"])]
    candidates: Annotated[list[Candidate], Field(description="Best first; the first is `caption`.")]

    @property
    def needs_fallback(self) -> bool:
        """Whether `auto` passes the image to its second model."""
        return self.uncertain


class CaptionTask(Task):
    """Stores the best Sentence in `intermediates["sentence"]`, if the decoder wrote it."""

    name = "caption"
    description = "One sentence about the photo."
    options_model = CaptionOptions
    result_model = CaptionResult
    dependencies = (FeaturesTask.name, NamesTask.name, CatalogTask.name)

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._non_photo_captioner = NonPhotoCaptioner(model)

    @classmethod
    def get_fingerprint(cls, bundle: Bundle, settings: Settings) -> str:
        manifest, fallback = bundle.manifest, [bundle.fallback.digest] if bundle.fallback else []
        checksums = sorted(manifest.checksums.values())
        reads_names = "name_size" in manifest.recipe.get("decoder", {})
        names = [get_names_digest(bundle)] if reads_names else []
        digest = compute_digest(*checksums, manifest.length_penalty, *names, *fallback)
        return add_catalog_digest(digest, settings.catalog, manifest)

    def run_batch(
        self, images: Sequence[ImageState[CaptionOptions]], batch: BatchContext
    ) -> list[CaptionResult | Deferred]:
        with batch.measure_stage("decode"):
            embeddings = stack_features(images, "embedding")["embedding"]
            probabilities = self.model.manifest.calibration.photo.predict(embeddings).tolist()
            photo_probs = dict(zip(images, probabilities, strict=True))
            results = {
                image: self._describe_non_photo(image, photo_probs[image]) for image in images
            }
            photos = [image for image in images if results[image] is None]
            generated = self._generate_captions(photos, photo_probs) if photos else {}
            return [results[image] or generated[image] for image in images]

    def _describe_non_photo(
        self, image: ImageState, photo_probability: float
    ) -> CaptionResult | Deferred | None:
        if image.results.get(CatalogTask.name):  # such as a package with much text on it
            return None
        caption = self._non_photo_captioner.describe_image(image, photo_probability)
        if caption is None or isinstance(caption, Deferred):
            return caption
        best, name = Candidate(caption.text, round(caption.confidence, 3)), self.model.manifest.name
        return CaptionResult(best.caption, best.confidence, caption.uncertain, name, [best])

    def _generate_captions(
        self, images: Sequence[ImageState[CaptionOptions]], photo_probs: Mapping[ImageState, float]
    ) -> dict[ImageState, CaptionResult]:
        model = self.model
        config = GenerationConfig(
            [image.options.beam_width for image in images],
            [image.options.max_steps for image in images],
            model.manifest.length_penalty,
        )
        features = stack_features(images, *model.decoder.feature_names)
        names = [image.results[NamesTask.name] for image in images]
        predict_confidence = model.manifest.calibration.acceptable.predict
        sentences = generate_sentences(model, features, names, config, predict_confidence)
        return {
            image: self._build_result(image, image_sentences, photo_probs[image])
            for image, image_sentences in zip(images, sentences, strict=True)
        }

    def _build_result(
        self,
        image: ImageState[CaptionOptions],
        sentences: Iterator[Sentence],
        photo_probability: float,
    ) -> CaptionResult:
        model, options = self.model, image.options
        gender_neutral, scale = options.gender_neutral, photo_probability
        if match := image.results.get(CatalogTask.name):
            sentences = (insert_catalog_name(s, match, options.gender_neutral) for s in sentences)
            gender_neutral, scale = False, scale * match.confidence
        by_text: dict[str, list[float]] = {}  # rewriting can make two sentences equal
        for sentence in sentences:
            if not by_text:
                image.intermediates["sentence"] = sentence
            words = neutralize_gender(sentence.words) if gender_neutral else sentence.words
            by_text.setdefault(format_sentence(words), sentence.confidence_features)
            if len(by_text) == options.candidates:
                break
        inputs = np.array(list(by_text.values()))
        probabilities = model.manifest.calibration.acceptable.predict(inputs).tolist()
        if match:  # a name that stands alone does not depend on the decoder
            name_only = format_sentence([match.name])
            pairs = zip(by_text, probabilities, strict=True)
            probabilities = [1.0 if text == name_only else value for text, value in pairs]
        candidates = [
            Candidate(text, round(probability * scale, 3))
            for text, probability in zip(by_text, probabilities, strict=True)
        ]
        best = candidates[0]
        uncertain = photo_probability < 0.5 or best.confidence < UNCERTAIN_BELOW
        name = model.manifest.name
        return CaptionResult(best.caption, best.confidence, uncertain, name, candidates)
