"""Initializes a merge decoder from a trained model's, whose encoder may differ."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from cutline.errors import CutlineError
from cutline.networks.image_encoder import ImageEncoder
from cutline.runtime.bundle import Bundle
from cutline.runtime.manifest import VOCABULARY
from cutline.runtime.session import Runtime
from cutline.tasks.sentences import NAME_TOKENS
from cutline.text.vocabulary import Vocabulary
from cutline_training.config.loader import load_stored_recipe
from cutline_training.config.recipe import Recipe
from cutline_training.decoders.base import Decoder, Projection
from cutline_training.decoders.registry import load_general_decoder
from cutline_training.features.extractor import FeatureStore, View
from cutline_training.stages.projection import fit_projection

_RIDGE = 0.05  # relative to the mean variance of an embedding's components, per 1,000 photos
_SHARED_KEYS = ("cell", "depth", "width", "word_size", "tied", "join", "blocks")


@dataclass(frozen=True)
class WarmStart:
    bundle: Bundle
    store: FeatureStore  # of `bundle`'s encoder
    has_same_encoder: bool
    vocabulary: Vocabulary  # `bundle`'s, without its name tokens
    name_ids: list[int]  # of the name tokens in `bundle`'s vocabulary

    @classmethod
    def open(cls, recipe: Recipe, runtime: Runtime) -> Self:
        """Opens the model that `runtime.settings` names."""
        bundle = Bundle.open(runtime.settings.model)
        stored = load_stored_recipe(bundle.manifest.recipe)
        if mismatches := _find_mismatches(recipe, stored):
            raise CutlineError(
                f"Recipe {recipe.name} cannot start from {bundle.manifest.name}, which has"
                f" {', '.join(mismatches)}."
            )
        source = Vocabulary.load(bundle.directory / VOCABULARY)
        vocabulary = Vocabulary(
            [word for word in source.words if word not in NAME_TOKENS],
            source.non_final_words,
            source.single_use_words.difference(NAME_TOKENS),
            [group for group in source.exclusive_groups if group[0] not in NAME_TOKENS],
        )
        encoder = ImageEncoder(bundle.directory, bundle.manifest.encoder, runtime)
        name_ids = [source.ids[token] for token in NAME_TOKENS if token in source.ids]
        has_same_encoder = bool(bundle.manifest.encoder.published) and (
            stored.encoder == recipe.encoder
        )
        store = FeatureStore(encoder, runtime.settings)
        return cls(bundle, store, has_same_encoder, vocabulary, name_ids)

    @torch.no_grad()
    def initialize_decoder(self, decoder: Decoder, views: list[View], embeddings: Tensor) -> None:
        """`embeddings` are those of `views` under the new encoder.

        The first components of the new projection predict the source's. The others hold the rest of
        the embedding, and start with zero weights in the layers that read them.
        """
        source = load_general_decoder(self.bundle, self.store.get_shapes())
        if not (self.has_same_encoder and source.overlay_correction):
            decoder.overlay_correction = None  # its stage adds it
        self._copy_weights(source, decoder)
        if decoder.word_prior:  # it biases no logit until its stage has trained it
            decoder.word_prior.set_weights(self.vocabulary, 0, 0)
        if self.has_same_encoder:
            mean, basis = source.image.mean, source.image.basis
        else:
            mean, targets = embeddings.mean(0), source.image(self.store.compute_embeddings(views))
            basis = _fit_ridge(embeddings - mean, targets)
        extra_size = decoder.image.basis.shape[1] - basis.shape[1]
        basis = torch.cat([basis, _fit_residual_basis(embeddings - mean, basis, extra_size)], 1)
        decoder.image.mean.copy_(mean.half())  # bundles store float16
        decoder.image.basis.copy_(basis.half())

    def _copy_weights(self, source: Decoder, decoder: Decoder) -> None:
        """Drops the name tokens' entries, and pads each image axis with zeros."""
        stored, image_size = source.state_dict(), source.image.basis.shape[1]
        for name, weight in decoder.state_dict().items():
            if name.startswith("image."):
                continue
            value = stored[name]
            if name == "overlay_correction.maps":  # its last axis is (kinds, image_size)
                value = value.view(len(value), -1, image_size)
                weight = weight.view(*value.shape[:2], -1)
            for axis, size in enumerate(value.shape):
                if size > weight.shape[axis]:
                    kept = [index for index in range(size) if index not in self.name_ids]
                    value = value.index_select(axis, torch.tensor(kept))
            weight.zero_()[tuple(map(slice, value.shape))] = value


def _find_mismatches(recipe: Recipe, stored: Recipe) -> list[str]:
    """The values of `stored` that do not fit `recipe`, as "key = value"."""
    expected, actual = recipe.decoder.model_dump(), stored.decoder.model_dump()
    architectures = {expected["architecture"], actual["architecture"].removeprefix("named_")}
    keys = [key for key in _SHARED_KEYS if actual.get(key) != expected.get(key)]
    if actual["image_size"] > expected["image_size"]:
        keys.append("image_size")
    keys = keys if architectures == {"merge"} else ["architecture"]
    mismatches = [f"decoder.{key} = {actual[key]}" for key in keys]
    is_named = actual["architecture"] == "named_merge"
    if (words := stored.word_prior.words - len(NAME_TOKENS) * is_named) != recipe.word_prior.words:
        mismatches.append(f"word_prior.words = {words}")
    return mismatches


def _fit_ridge(inputs: Tensor, targets: Tensor) -> Tensor:
    gram = (inputs.T @ inputs).double()
    penalty = _RIDGE * 1000 * gram.diag().mean() / len(inputs) + 1e-12
    moments = (inputs.T @ targets).double()
    weights: Tensor = torch.linalg.solve(gram + penalty * torch.eye(len(gram)), moments)
    return weights.float()


def _fit_residual_basis(centered: Tensor, basis: Tensor, size: int) -> Tensor:
    """The principal components of what `centered @ basis` does not predict of `centered`."""
    projection = Projection(len(basis), size)
    to_residual = torch.eye(len(basis)) - basis @ _fit_ridge(centered @ basis, centered)
    if size:
        fit_projection(projection, centered @ to_residual)
    return to_residual @ projection.basis
