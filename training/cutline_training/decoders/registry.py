"""Builds the decoder that a recipe describes, and loads stored decoder weights."""

import pkgutil
from importlib import import_module
from pathlib import Path
from types import ModuleType

from pydantic import ValidationError
from safetensors.torch import load_file
from torch import Tensor

from cutline.errors import CutlineError, format_validation_errors
from cutline.runtime.bundle import Bundle
from cutline.runtime.manifest import DECODER_WEIGHTS
from cutline_training.config.loader import load_stored_recipe
from cutline_training.config.migration import migrate_weight_name
from cutline_training.config.recipe import Recipe
from cutline_training.data.augmentation.overlays import OVERLAYS
from cutline_training.decoders import architectures
from cutline_training.decoders.base import Decoder, Shapes
from cutline_training.decoders.gated import Gate, GatedDecoder, split_decoder
from cutline_training.decoders.overlay_correction import OverlayCorrection
from cutline_training.decoders.word_prior import WordPrior


def list_architectures() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(architectures.__path__)]


def get_architecture(name: str) -> ModuleType:
    if name not in (names := list_architectures()):
        raise CutlineError(f"There is no architecture {name!r}. Choose one of: {', '.join(names)}.")
    return import_module(f"{architectures.__name__}.{name}")


def resolve_recipe(recipe: Recipe) -> Recipe:
    """Validates `recipe.decoder` against its architecture's `Config`, and adds the defaults."""
    config_class = get_architecture(recipe.decoder.architecture).Config
    try:
        config = config_class.model_validate(recipe.decoder.model_dump())
    except ValidationError as error:
        problems = format_validation_errors(error.errors())
        raise CutlineError(f"Recipe {recipe.name}, [decoder]: {problems}") from error
    return recipe.model_copy(update={"decoder": config})


def build_decoder(recipe: Recipe, vocabulary_size: int, shapes: Shapes) -> Decoder:
    """A randomly initialized decoder, with every optional module that `recipe` enables."""
    config = resolve_recipe(recipe).decoder
    decoder: Decoder = get_architecture(config.architecture).Model(config, vocabulary_size, shapes)
    if recipe.word_prior.words:
        decoder.word_prior = WordPrior(config.image_size, recipe.word_prior.words)
    if recipe.overlay_correction.photos:
        decoder.overlay_correction = OverlayCorrection(len(OVERLAYS), *decoder.image.basis.shape)
    return decoder


def load_decoder(recipe: Recipe, path: Path, shapes: Shapes) -> Decoder:
    """The decoder stored in `path`, whose weights give its vocabulary sizes and its gates."""
    weights = read_decoder_weights(path)
    names = sorted(
        (name for name in weights if name.endswith("word_bias")), key=lambda n: (len(n), n)
    )
    decoders = [build_decoder(recipe, len(weights[name]), shapes) for name in names]
    sizes = (weights[f"gates.{index}.coefficients"].shape for index in range(len(decoders) - 1))
    gates = [Gate(keys, classes, shapes["embedding"][0]) for keys, classes in sizes]
    decoder = GatedDecoder(decoders, gates) if gates else decoders[0]
    decoder.load_state_dict(weights)
    return decoder.eval()


def load_bundle_decoder(bundle: Bundle, shapes: Shapes) -> Decoder:
    recipe = load_stored_recipe(bundle.manifest.recipe)
    return load_decoder(recipe, bundle.directory / DECODER_WEIGHTS, shapes)


def load_general_decoder(bundle: Bundle, shapes: Shapes) -> Decoder:
    """The decoder that a fine-tuned `bundle` started from, or else its only one."""
    return split_decoder(load_bundle_decoder(bundle, shapes))[0][0]


def read_decoder_weights(path: Path) -> dict[str, Tensor]:
    """Reads a `decoder.safetensors` of any version, under the current layer names."""
    return {migrate_weight_name(name): value for name, value in load_file(path).items()}
