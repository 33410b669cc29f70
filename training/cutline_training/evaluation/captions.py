"""Captions examples with an exported model: from their photos, or from cached features."""

import io
from collections.abc import Mapping, Sequence
from itertools import batched
from random import Random
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from tqdm import tqdm

from cutline.errors import CutlineError
from cutline.generation.protocol import GenerationConfig
from cutline.images.decode import ImageSource, load_image
from cutline.images.limits import DecodeLimits
from cutline.networks.model import Model
from cutline.pipeline.captioner import Captioner
from cutline.schemas import DEFAULT_BEAM_SIZE, MAX_STEPS
from cutline.settings import Settings
from cutline.tasks.registry import Caption
from cutline.tasks.sentences import generate_sentences, search_sentences
from cutline.text.tokenizer import format_sentence
from cutline_training.data.augmentation.filters import FILTERS
from cutline_training.data.examples import Example
from cutline_training.features.extractor import FeatureStore, create_views


def caption_photos(
    examples: Sequence[Example], settings: Settings, filter_name: str = "", **options: Any
) -> list[Caption]:
    def get_source(example: Example) -> ImageSource:
        assert example.path is not None
        if not filter_name:
            return example.path
        image = load_image(example.path, 640, DecodeLimits.from_settings(settings)).image
        FILTERS[filter_name](image, Random(example.digest)).save(file := io.BytesIO(), "BMP")
        return file.getvalue()

    captions = []
    with Captioner(settings=settings) as captioner:
        results = captioner.caption_many(map(get_source, examples), **options)
        for result in tqdm(results, filter_name or "Captioning", len(examples), disable=None):
            if isinstance(result, CutlineError):
                raise result
            captions.append(result)
    return captions


class Prediction(NamedTuple):
    caption: str
    confidence_features: list[float]


class FeatureCaptioner:
    """Runs a served model's decoder on cached features."""

    def __init__(self, model: Model, store: FeatureStore) -> None:
        self.model, self.store = model, store

    def predict_captions(
        self, examples: Sequence[Example], beam_size: int = DEFAULT_BEAM_SIZE
    ) -> list[Prediction]:
        model, views, predictions = self.model, create_views(examples), []
        feature_names = {"embedding", *model.decoder.feature_names}
        self.store.extract_features(views, feature_names)
        for batch in batched(views, 64, strict=False):
            features = self.store.load_features(batch, feature_names)
            predictions += generate_best_sentences(model, features, beam_size)
        return predictions


def generate_best_sentences(
    model: Model,
    features: Mapping[str, Tensor],
    beam_size: int = DEFAULT_BEAM_SIZE,
    *,
    use_names: bool | None = None,
) -> list[Prediction]:
    """The served caption for each row of `features`, or that of the one search `use_names` sets."""
    arrays, count = {k: v.numpy() for k, v in features.items()}, len(features["embedding"])
    outputs = model.names.predict_names(arrays["embedding"]) if model.names else {}
    names = [{key: rows[index] for key, rows in outputs.items()} for index in range(count)]
    penalty = model.manifest.length_penalty
    config = GenerationConfig([beam_size] * count, [MAX_STEPS] * count, penalty)
    acceptable = model.manifest.calibration.acceptable

    def predict_confidence(rows: NDArray[np.float64]) -> NDArray[np.float64]:
        return acceptable.predict(rows[:, : len(acceptable.weights)])  # a new gate has none yet

    if use_names is None:
        sentences = generate_sentences(model, arrays, names, config, predict_confidence)
    else:
        sentences = search_sentences(model, arrays, names, config, use_names=use_names)
    return [
        Prediction(format_sentence(s.words), s.confidence_features) for s in map(next, sentences)
    ]
