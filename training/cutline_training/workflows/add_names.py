"""Turns a trained merge model into one that names any subject and drops unsupported phrases."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import Tensor

from cutline.errors import CutlineError
from cutline.networks.model import Model
from cutline.networks.names import NAMES_DIRECTORY, load_name_list
from cutline.runtime.bundle import Bundle, write_manifest
from cutline.runtime.manifest import FORMAT, VOCABULARY, Logistic, Manifest
from cutline.runtime.session import Runtime
from cutline.settings import Settings
from cutline.tasks.sentences import NAME_TOKENS
from cutline.text.tokenizer import get_plain_words
from cutline.text.vocabulary import Vocabulary
from cutline_training.config.loader import load_stored_recipe
from cutline_training.config.recipe import DecoderConfig, Recipe
from cutline_training.data.vocabulary import TruecasingTokenizer
from cutline_training.decoders.architectures import named_merge
from cutline_training.decoders.registry import load_bundle_decoder, resolve_recipe
from cutline_training.encoders import siglip2
from cutline_training.evaluation.captions import generate_best_sentences
from cutline_training.export import bundle
from cutline_training.export.decoder import export_decoder
from cutline_training.export.names import export_names
from cutline_training.metrics.acceptability import is_acceptable
from cutline_training.metrics.truthfulness import judge_subject
from cutline_training.naming.decoder import (
    NameTrainer,
    discount_coco_objects,
    extend_decoder,
    suppress_misspellings,
)
from cutline_training.naming.fitting import NamesConfig, NamesData, fit_names_network
from cutline_training.stages.logistic_regression import fit_logistic


@dataclass(frozen=True)
class NamingConfig:
    """The defaults were chosen on the validation photos for CLIP's ResNet-50."""

    network: NamesConfig = NamesConfig()  # noqa: RUF009 (an immutable tuple)
    use_glosses: bool = True  # in the names' prompts
    frequency_weight: float = 0.3  # of a name's Zipf frequency in its logit
    support_steps: int = 400
    name_steps: int = 600
    object_weight: float = 3  # replaces the base model's, since the support also covers objects
    support_weight: float = 1
    named_support_weight: float = 1
    min_support: float = 0.35
    named_min_support: float = 0.55
    named_object_shift: float = 2


# By encoder name, where the defaults are not the best.
ENCODER_CONFIGS = {siglip2.SPEC.name: NamingConfig(use_glosses=False, frequency_weight=0)}


class CalibrationData(NamedTuple):
    photos: Tensor  # embeddings of held-out captioned photos
    captions: Sequence[Sequence[str]]  # of each of `photos`
    novel_synsets: Sequence[str]  # the WordNet id of each of NamesData.novel_photos' subjects


def train_named_decoder(
    base: Bundle, data: NamesData, config: NamingConfig
) -> tuple[named_merge.Model, Vocabulary]:
    stored, shapes = load_stored_recipe(base.manifest.recipe), {"embedding": [data.photos.shape[1]]}
    decoder, vocabulary = extend_decoder(
        load_bundle_decoder(base, shapes),
        Vocabulary.load(base.directory / VOCABULARY),
        derive_recipe(base, config),
    )
    assert decoder.word_prior is not None
    prior = stored.word_prior
    word_weight = prior.word_weight if prior.final_word_weight is None else prior.final_word_weight
    decoder.word_prior.set_weights(vocabulary, word_weight, config.object_weight)
    tokenize = TruecasingTokenizer([], stored.words, vocabulary.words)
    references = [list(map(tokenize, captions)) for captions in data.captions]
    trainer = NameTrainer(decoder, vocabulary, data.photos, references)
    trainer.train_support(config.support_steps)
    trainer.train_names(load_name_list(), data.names, data.name_vectors, config.name_steps)
    discount_coco_objects(decoder, vocabulary, config.named_object_shift)
    suppress_misspellings(decoder, vocabulary)
    return decoder, vocabulary


def derive_recipe(base: Bundle, config: NamingConfig) -> Recipe:
    recipe = load_stored_recipe(base.manifest.recipe)
    if recipe.decoder.architecture != "merge" or not recipe.word_prior.words:
        raise CutlineError(f"{base.directory} is not a merge model with a word prior.")
    word_count = recipe.word_prior.words + len(NAME_TOKENS)
    keys = {k: v for k, v in vars(config).items() if k in named_merge.Config.model_fields}
    keys |= {"architecture": "named_merge", "supported_words": word_count}
    prior = {"words": word_count, "object_weight": config.object_weight}
    sections = {
        "decoder": DecoderConfig(**recipe.decoder.model_dump() | keys),
        "word_prior": recipe.word_prior.model_copy(update=prior),
    }
    return resolve_recipe(recipe.model_copy(update=sections))


def publish_named_model(
    base: Bundle,
    trained: tuple[named_merge.Model, Vocabulary],
    data: NamesData,
    calibration_data: CalibrationData,
    config: NamingConfig,
    output_directory: Path,
    name: str,
) -> None:
    """Fits the names network, exports it with the `trained` decoder, and calibrates the two."""
    work_directory = bundle.prepare_output_directory(output_directory)
    staging = bundle.create_empty_directory(work_directory / "bundle")
    bundle.copy_encoder_files(base.directory, staging)
    export_decoder(*trained, {"embedding": data.photos[:4]}, staging)
    network = fit_names_network(load_name_list(), data, config.network)
    provenance = {"cutline": version("cutline"), "photos": len(data.photos)}
    export_names(network, base.manifest.encoder, staging / NAMES_DIRECTORY, provenance)
    manifest: Manifest = base.manifest.model_copy(
        update={
            "format": FORMAT,
            "name": name,
            "recipe": derive_recipe(base, config).model_dump(mode="json"),
            "provenance": provenance | {"started_from": base.manifest.name},
        }
    )
    write_manifest(staging, manifest)
    model = Model(Bundle.open(staging), Runtime(Settings(device="cpu")))
    acceptable = _calibrate_confidence(model, data.novel_photos, calibration_data)
    calibration = manifest.calibration.model_copy(update={"acceptable": acceptable})
    manifest = manifest.model_copy(update={"calibration": calibration})
    bundle.publish_bundle(staging, manifest, output_directory)


def _calibrate_confidence(model: Model, novel_photos: Tensor, data: CalibrationData) -> Logistic:
    """A caption must pass is_acceptable(), or name the subject where a photo has no captions.

    The service compares a photo's captions with and without a name, so both are examples.
    """

    def predict_captions(embeddings: Tensor) -> dict[tuple[int, str], list[float]]:
        """The confidence features by photo and caption."""
        predictions = {}
        for use_names in (False, True):
            batches = ({"embedding": batch} for batch in embeddings.split(64))
            rows = (generate_best_sentences(model, b, use_names=use_names) for b in batches)
            for photo, row in enumerate(chain.from_iterable(rows)):
                predictions[photo, row.caption] = row.confidence_features
        return predictions

    familiar, novel = predict_captions(data.photos), predict_captions(novel_photos)
    labels = [
        is_acceptable(get_plain_words(caption), list(map(get_plain_words, data.captions[photo])))
        for photo, caption in familiar
    ] + [
        _has_true_subject(get_plain_words(caption), data.novel_synsets[photo])
        for photo, caption in novel
    ]
    features = np.array([*familiar.values(), *novel.values()])
    return fit_logistic(features, np.array(labels), 2.0)


def _has_true_subject(words: Sequence[str], synset_id: str) -> bool:
    """The word "animal" does not name a subject, but it is true of one."""
    verdict = judge_subject(words, synset_id)
    is_generic = verdict.is_animal and not {"animal", "animals"}.isdisjoint(words)
    return verdict.is_named or (is_generic and not verdict.is_wrong_animal)
