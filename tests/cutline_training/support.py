import json

import numpy as np
import timm
import torch
from timm.models.resnet import BasicBlock, ResNet
from timm.models.vgg import VGG, ConvMlp

from cutline import Settings
from cutline.images.limits import DecodeLimits
from cutline.images.resize import ResizeSpec
from cutline.networks.image_encoder import ImageEncoder
from cutline.runtime.bundle import Bundle
from cutline.runtime.session import Runtime
from cutline_training.config.loader import load_recipe
from cutline_training.data.examples import split_examples
from cutline_training.data.readers import read_examples
from cutline_training.features.extractor import FeatureStore, View
from cutline_training.features.image_validation import select_readable_examples
from cutline_training.stages.initialization import create_context
from cutline_training.workflows.train import TrainingRun

SHORT_RUN = [
    "training.epochs=1",
    "training.min_steps=16",
    "training.validation_count=2",
    "training.augmented_views=0",
    "words.min_count=1",
]


@timm.models.register_model
def tiny_resnet(pretrained=False, **_):
    """An encoder that exports quickly. Only in-process runs can name it."""
    model = ResNet(
        BasicBlock,
        (1, 1, 1, 1),
        channels=(8, 8, 8, 16),
        num_classes=0,
        stem_width=4,
        stem_type="deep",
    )
    model.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    return model


@timm.models.register_model
def tiny_vgg(pretrained=False, **_):
    """VGG's layers, with a dense head of 64 units instead of 4,096."""
    model = VGG([8, "M", 8, "M", 16, "M", 16, "M", 32, "M"], num_classes=0)
    model.pre_logits = ConvMlp(32, 64, 7, drop_rate=0, act_layer=torch.nn.ReLU)
    model.pretrained_cfg = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
    return model


def train_model(name, captions_path, output_directory, settings, *overrides, text=()):
    run = TrainingRun(load_recipe(name, [*SHORT_RUN, *overrides]), output_directory, settings)
    run.train_model(read_examples(captions_path), text)
    return read_scores(output_directory)


def read_scores(output_directory):
    return json.loads((output_directory / "report" / "scores.json").read_text())


def create_store(settings):
    """The feature store of the default model's encoder."""
    bundle = Bundle.open()
    encoder = ImageEncoder(bundle.directory, bundle.manifest.encoder, Runtime(settings))
    return FeatureStore(encoder, settings)


def build_context(name, captions_path, directory, store, settings, *overrides):
    """A run's context on the default encoder, for tests of stages that need no export."""
    corpus = split_examples(select_readable_examples(read_examples(captions_path), settings))
    recipe = load_recipe(name, [*SHORT_RUN, *overrides])
    return create_context(recipe, corpus, store, directory, torch.device("cpu"))


def load_pixels(paths, size=224):
    spec, limits = ResizeSpec(size=size), DecodeLimits.from_settings(Settings())
    return np.stack([View(path, "").load_pixels(spec, limits) for path in paths])
