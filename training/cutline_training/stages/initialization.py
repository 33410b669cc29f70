"""Prepares a run: its vocabulary, its dataset, and the decoder's initial weights."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor

from cutline.errors import CutlineError
from cutline.runtime.bundle import Bundle
from cutline.runtime.manifest import VOCABULARY
from cutline.schemas import MAX_STEPS
from cutline.text.vocabulary import END, START, Vocabulary
from cutline.utils.filesystem import compute_digest
from cutline_training.config.migration import RENAMED_LAYERS
from cutline_training.config.recipe import Recipe
from cutline_training.data.examples import Corpus, Example
from cutline_training.data.vocabulary import TruecasingTokenizer, build_vocabulary
from cutline_training.decoders.base import Decoder, Features, Projection
from cutline_training.decoders.registry import build_decoder, load_general_decoder
from cutline_training.encoders.base import GridEncoder
from cutline_training.encoders.registry import get_encoder_spec
from cutline_training.features.extractor import FeatureStore, View, create_views
from cutline_training.features.sampler import Dataset, EncodedExample, Tokens
from cutline_training.features.text_features import (
    SyntheticEmbeddingSampler,
    compute_text_embeddings,
)
from cutline_training.stages.context import TrainingContext
from cutline_training.stages.projection import fit_projection
from cutline_training.stages.warm_start import WarmStart
from cutline_training.stages.word_vectors import build_word_table
from cutline_training.trainer.checkpoint_migration import migrate_checkpoints
from cutline_training.trainer.model import CaptionModel

log = logging.getLogger(__name__)

_MAX_FIT_PHOTOS, _MAX_FIT_GRIDS = 8192, 256  # enough for a covariance, in bounded memory


def create_context(
    recipe: Recipe,
    corpus: Corpus,
    store: FeatureStore,
    checkpoint_directory: Path,
    device: torch.device,
    encoder: GridEncoder | None = None,
    base: Bundle | None = None,
    warm_start: WarmStart | None = None,
) -> TrainingContext:
    """Pass `encoder` to train it too, and `base` to fine-tune its decoder."""
    base_vocabulary = Vocabulary.load(base.directory / VOCABULARY) if base else Vocabulary([])
    base_vocabulary = warm_start.vocabulary if warm_start else base_vocabulary
    captions = [caption for example in corpus.train + corpus.text for caption in example.captions]
    tokenize = cache(TruecasingTokenizer(captions, recipe.words, base_vocabulary.words))
    vocabulary = base_vocabulary
    if not warm_start:
        vocabulary = build_vocabulary(list(map(tokenize, captions)), recipe.words, base_vocabulary)
    log.info(
        "%d captions of %d photos and %d text-only scenes, %d validation photos, %d words.",
        *(
            len(captions),
            len(corpus.train),
            len(corpus.text),
            len(corpus.val),
            len(vocabulary.words),
        ),
    )
    if too_long := [caption for caption in captions if len(tokenize(caption)) >= MAX_STEPS]:
        log.warning(
            "%d of %d captions exceed the limit of %d tokens, and only their start is learned."
            " Shorten them. The first is: %s",
            *(len(too_long), len(captions), MAX_STEPS - 1, too_long[0]),
        )

    torch.manual_seed(recipe.seed)
    model = CaptionModel(build_decoder(recipe, len(vocabulary), store.get_shapes()), encoder)
    dataset = _build_dataset(
        recipe, corpus, store, model, device, lambda text: vocabulary.encode(tokenize(text))
    )
    decoder = model.decoder
    tokens = [caption for example in dataset.photos + dataset.text for caption in example.captions]
    if base:
        _copy_base_weights(decoder, vocabulary, load_general_decoder(base, store.get_shapes()))
    elif warm_start:
        views = create_views(_select_fit_examples(corpus))
        warm_start.initialize_decoder(decoder, views, store.compute_embeddings(views))
    else:
        decoder.word_prior = decoder.overlay_correction = None  # their stages add them
        embeddings = _load_fit_embeddings(store, _select_fit_examples(corpus))
        fit_projection(decoder.image, embeddings, dataset.synthetic_sampler)
        if isinstance(grid := getattr(decoder, "grid", None), Projection):
            grids = store.load_features(create_views(corpus.train[:_MAX_FIT_GRIDS]), ["grid"])
            fit_projection(grid, grids["grid"].flatten(0, 1))
        _initialize_words(decoder, recipe.words.vectors, vocabulary, tokens)
    _freeze_layers(decoder, recipe)
    model.to(device)
    if base:
        _freeze_unused_words(decoder, tokens)

    source = warm_start.bundle if warm_start else base
    inputs = [
        store.encoder.fingerprint,
        source.manifest.checksums if source else None,
        [(e.digest, e.captions) for e in corpus.train + corpus.val + corpus.text],
    ]
    digest = compute_digest(json.dumps(inputs))
    migrate_checkpoints(checkpoint_directory, inputs, digest, recipe)
    context = TrainingContext(
        recipe, corpus, store, vocabulary, dataset, model, base, checkpoint_directory, digest
    )
    context.source = source
    if source and (base or (warm_start and warm_start.has_same_encoder)):
        context.prior_calibration = source.manifest.calibration
    if warm_start:
        context.initial_weights = {k: v.detach().clone() for k, v in decoder.named_parameters()}
    return context


def _build_dataset(
    recipe: Recipe,
    corpus: Corpus,
    store: FeatureStore,
    model: CaptionModel,
    device: torch.device,
    encode_caption: Callable[[str], Tokens],
) -> Dataset:
    def encode_examples(examples: Sequence[Example]) -> list[EncodedExample]:
        return [
            EncodedExample(
                View(example.path, example.digest) if example.path else None,
                [[*encode_caption(caption), END][:MAX_STEPS] for caption in example.captions],
            )
            for example in examples
        ]

    def load_pixels(views: Sequence[View]) -> Features:
        return {"pixels": torch.from_numpy(store.load_pixels(views))}

    config, names = recipe.training, model.decoder.input_names
    text_encoder = get_encoder_spec(recipe.encoder.name).text_encoder if corpus.text else None
    if corpus.text and (not text_encoder or model.encoder or len(names) > 1):
        raise CutlineError(
            "--text needs a frozen encoder with a text encoder, and a decoder without a grid."
        )
    store.extract_features(create_views(corpus.train + corpus.val), names)
    augmented = corpus.train[: config.augmented_photos]
    for variant in () if model.encoder else config.variants:
        store.extract_features(create_views(augmented, variant), names)
    pairs, synthetic_sampler = _select_fit_examples(corpus), None
    images = _load_fit_embeddings(store, pairs)
    if text_encoder:
        shifts = torch.empty(0)
        if config.augmented_views:
            shifts = _load_fit_embeddings(store, augmented, "1")
            shifts -= _load_fit_embeddings(store, augmented)
        text = compute_text_embeddings(pairs + corpus.text, text_encoder, store.cache, device)
        synthetic_sampler = SyntheticEmbeddingSampler(
            text[: len(pairs)], images, shifts, text[len(pairs) :]
        )
    return Dataset(
        photos=encode_examples(corpus.train),
        text=encode_examples(corpus.text),
        val=encode_examples(corpus.val),
        load_features=load_pixels if model.encoder else partial(store.load_features, names=names),
        synthetic_sampler=synthetic_sampler,
        augmented_view_count=config.augmented_views,
        augmented_digests=frozenset(example.digest for example in augmented),
        noise_std=config.image_noise * float(images.var(0, correction=0).mean().sqrt()),
        neighbor_share=config.neighbor_noise,
    )


def _select_fit_examples(corpus: Corpus) -> list[Example]:
    """Linear maps are fitted on the photos with the most captions."""
    return sorted(corpus.train, key=lambda example: -len(example.captions))[:_MAX_FIT_PHOTOS]


def _load_fit_embeddings(store: FeatureStore, examples: list[Example], variant: str = "") -> Tensor:
    return store.compute_embeddings(create_views(examples[:_MAX_FIT_PHOTOS], variant))


@torch.no_grad()
def _initialize_words(
    decoder: Decoder, vectors: str, vocabulary: Vocabulary, captions: Sequence[Tokens]
) -> None:
    counts = Counter(chain.from_iterable(captions))
    log_counts = torch.tensor([counts[token] + 0.1 for token in range(len(vocabulary))]).log()
    decoder.word_bias.copy_(log_counts - log_counts.mean())
    if vectors != "learned":
        table = decoder.words.weight
        table.copy_(build_word_table(vectors, vocabulary, captions, table))


@torch.no_grad()
def _copy_base_weights(decoder: Decoder, vocabulary: Vocabulary, base: Decoder) -> None:
    """A new word starts near the mean row, or as the base word that differs only in case."""
    base_count, weights = len(base.word_bias), decoder.state_dict()
    base_ids = {w.lower(): i for w, i in reversed(vocabulary.ids.items()) if i < base_count}
    for name, stored in base.state_dict().items():
        weight = weights[name]
        weight[: len(stored)] = stored
        weight[len(stored) :] = stored.mean(0) + 0.1 * weight[len(stored) :]
        for row in range(len(stored), len(weight)):
            if (
                base_id := base_ids.get(vocabulary.tokens[row].lower())
            ) is not None and base_id < len(stored):
                weight[row] = stored[base_id]


def _freeze_layers(decoder: Decoder, recipe: Recipe) -> None:
    frozen = {RENAMED_LAYERS.get(name, name) for name in recipe.training.frozen} | {
        "word_prior",
        "word_support",
    }
    decoder.words.requires_grad_(not recipe.words.frozen)
    for name, parameter in decoder.named_parameters():
        if frozen.intersection(name.split(".")):
            parameter.requires_grad_(False)


def _freeze_unused_words(decoder: Decoder, captions: Sequence[Tokens]) -> None:
    """Adam would lower the logits of the words that `captions` lack at its full learning rate."""
    mask = torch.zeros_like(decoder.word_bias)
    mask[sorted({START, *chain.from_iterable(captions)})] = 1
    decoder.word_bias.register_hook(lambda gradient: gradient * mask)
    if decoder.output_table.weight.requires_grad:
        decoder.output_table.weight.register_hook(lambda gradient: gradient * mask[:, None])
