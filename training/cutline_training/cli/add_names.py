"""Adds names, tags and noun support to a merge model: python -m cutline_training.cli.add_names"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

import torch

from cutline.cli.arguments import add_settings_arguments, parse_settings
from cutline.networks.image_encoder import ImageEncoder
from cutline.networks.names import load_name_list
from cutline.runtime.bundle import Bundle
from cutline.runtime.session import Runtime
from cutline.settings import Settings
from cutline_training.cli.arguments import SETTING_NAMES
from cutline_training.data.examples import Example
from cutline_training.data.readers import read_examples
from cutline_training.data.subjects import read_subjects
from cutline_training.encoders.registry import get_encoder_spec
from cutline_training.features.extractor import FeatureStore, create_views
from cutline_training.features.image_validation import select_readable_examples
from cutline_training.naming.examples import build_name_vectors
from cutline_training.naming.fitting import NamesData
from cutline_training.naming.prompts import compute_name_bias, embed_names, embed_scenes
from cutline_training.workflows import add_names


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("captions", type=Path, help="five captions for each training photo")
    parser.add_argument("--images", type=Path, metavar="DIR", help="the photos' directory")
    parser.add_argument("--val", type=Path, required=True, help="captions to calibrate on")
    help_text = "JSON Lines of `path` and `wnid`; the classes at even positions are used"
    parser.add_argument("--subjects", type=Path, required=True, help=help_text)
    parser.add_argument("--max-photos", type=int, help="train on the first so many")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="output directory")
    add_settings_arguments(parser, Settings, SETTING_NAMES)
    return parser


def main() -> None:
    args = build_parser().parse_args()
    settings = parse_settings(args, Settings)
    base, name_list = Bundle.open(settings.model), load_name_list()
    encoder_name = base.manifest.recipe["encoder"]["name"]
    config = add_names.ENCODER_CONFIGS.get(encoder_name, add_names.NamingConfig())
    encoder = ImageEncoder(base.directory, base.manifest.encoder, Runtime(settings))
    store = FeatureStore(encoder, settings)

    def embed_photos(examples: Sequence[Example]) -> tuple[torch.Tensor, list[Sequence[str]]]:
        examples = select_readable_examples(examples, settings)
        return store.compute_embeddings(create_views(examples)), [e.captions for e in examples]

    examples = read_examples(args.captions, args.images)
    photos, captions = embed_photos(examples[: args.max_photos])
    novel_photos, synsets = embed_photos(read_subjects(args.subjects, is_tuning=True))
    val_photos, val_captions = embed_photos(read_examples(args.val, args.images))
    text_encoder = get_encoder_spec(encoder_name).text_encoder
    if text_encoder is None:
        raise SystemExit(f"The encoder of {base.directory} has no text encoder.")
    embed = text_encoder(torch.device("cpu")).embed_texts
    names = embed_names(name_list, embed, use_glosses=config.use_glosses)
    data = NamesData(
        names=names,
        name_bias=compute_name_bias(name_list, config.frequency_weight),
        name_vectors=build_name_vectors(name_list, names),
        scenes=embed_scenes([example.captions for example in examples], embed),
        photos=photos,
        captions=captions,
        novel_photos=novel_photos,
    )
    calibration = add_names.CalibrationData(val_photos, val_captions, [s for s, *_ in synsets])
    trained = add_names.train_named_decoder(base, data, config)
    name = args.out.resolve().name
    add_names.publish_named_model(base, trained, data, calibration, config, args.out, name)


if __name__ == "__main__":
    main()
