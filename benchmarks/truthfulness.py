"""How often captions name the subject, call an animal another, invent objects or repeat.

    python -m benchmarks.truthfulness --imagenet INDEX --flickr8k DIR --coco DIR --cache DIR
        [--model NAME_OR_DIR | --smolvlm] [--split tune|report]

INDEX has a {"path", "wnid"} line for each photo. ImageNet classes at even positions in sorted wnid
order are for tuning, and the others for reporting; Flickr8k and COCO use their validation and test
splits. A set that is not given is skipped. It needs WordNet 3.0 (see docs/tags.md).

Results are appended to CACHE/MODEL.jsonl as {"image", "caption", "uncertain", "tags"} lines, where
"image" is the file name, and cached photos are not captioned again. --captions FILE scores such a
file from any other source.
"""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import batched
from pathlib import Path
from statistics import median

from tqdm import tqdm

from cutline import Captioner, CutlineError, Settings
from cutline.networks.names import get_names_digest
from cutline.tasks.tags import TagsTask
from cutline.text.tokenizer import get_plain_words
from cutline.utils.concurrency import get_cpu_count
from cutline.utils.filesystem import compute_digest
from cutline_training.data.subjects import read_subjects
from cutline_training.metrics.ngram import CorpusScores
from cutline_training.metrics.nouns import References
from cutline_training.metrics.truthfulness import compute_tag_precision, find_repeats, judge_subject


@dataclass(frozen=True)
class Prediction:
    image: str
    caption: str
    uncertain: bool = False
    tags: list[str] = field(default_factory=list)


type Predictions = dict[str, Prediction]
type Predictor = Callable[[Sequence[Path]], Iterator[Prediction]]
type CaptionedPhotos = dict[Path, list[list[str]]]


def read_flickr8k(directory: Path, is_tuning: bool) -> CaptionedPhotos:
    references = defaultdict(list)
    for line in (directory / "Flickr8k.token.txt").read_text(encoding="utf-8").splitlines():
        key, _, caption = line.partition("\t")
        references[key.partition("#")[0]].append(get_plain_words(caption))
    split_path = directory / f"Flickr_8k.{'dev' if is_tuning else 'test'}Images.txt"
    filenames = split_path.read_text(encoding="utf-8").split()
    return {directory / "images" / filename: references[filename] for filename in filenames}


def read_coco(directory: Path, is_tuning: bool) -> CaptionedPhotos:
    path = directory / f"captions_{'val' if is_tuning else 'test'}.json"
    document = json.loads(path.read_bytes())
    paths = {image["id"]: directory / "images" / image["file_name"] for image in document["images"]}
    photos = defaultdict(list)
    for annotation in document["annotations"]:
        photos[paths[annotation["image_id"]]].append(get_plain_words(annotation["caption"]))
    return photos


def predict_with_cutline(captioner: Captioner, paths: Sequence[Path]) -> Iterator[Prediction]:
    results = captioner.caption_many(paths, tags=TagsTask.is_available(captioner.get_model()))
    for path, result in zip(paths, results, strict=True):
        if isinstance(result, CutlineError):
            raise result
        tags = [tag.name for tag in result.tags or []]
        yield Prediction(path.name, result.caption, result.uncertain, tags)


def predict_with_smolvlm(paths: Sequence[Path]) -> Iterator[Prediction]:
    from benchmarks.peers.smolvlm import SmolVlmApi  # needs transformers and LitServe

    peer = SmolVlmApi(argparse.Namespace(batch=1, threads=get_cpu_count()))
    peer.setup("cpu")
    for batch in batched(paths, 4, strict=False):
        captions = peer.caption_files([path.read_bytes() for path in batch])
        yield from (Prediction(p.name, c) for p, c in zip(batch, captions, strict=True))


def load_predictions(path: Path, photos: Sequence[Path], predict: Predictor | None) -> Predictions:
    """Read the cache at `path`, and append what `predict` gives for the other `photos`."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    predictions = {row["image"]: Prediction(**row) for row in map(json.loads, lines)}
    if missing := [photo for photo in photos if photo.name not in predictions]:
        if predict is None:
            raise SystemExit(f"{path} lacks {len(missing)} photos, such as {missing[0].name}.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            for prediction in tqdm(predict(missing), total=len(missing), disable=None):
                predictions[prediction.image] = prediction
                print(json.dumps(asdict(prediction)), file=file, flush=True)
    return predictions


def format_rate(verdicts: Sequence[bool]) -> str:
    """Return the percentage of true `verdicts`, its 95% interval, and the counts."""
    if not verdicts:
        return "no photos"
    rate = sum(verdicts) / len(verdicts)
    margin = 1.96 * math.sqrt(rate * (1 - rate) / len(verdicts))
    return f"{100 * rate:.1f}% ± {100 * margin:.1f} ({sum(verdicts)} of {len(verdicts)})"


def score_subjects(classes: dict[Path, str], predictions: Predictions) -> dict[str, str]:
    rows = [
        (p, judge_subject(get_plain_words(p.caption), synset_id))
        for path, synset_id in classes.items()
        for p in [predictions[path.name]]
    ]
    animals = [(p, verdict) for p, verdict in rows if verdict.is_animal]
    return {
        "Subject named": format_rate([verdict.is_named for _, verdict in rows]),
        "Wrong animal": format_rate([verdict.is_wrong_animal for _, verdict in animals]),
        "Wrong animal, not uncertain": format_rate(
            [verdict.is_wrong_animal for p, verdict in animals if not p.uncertain]
        ),
        "Uncertain": format_rate([p.uncertain for p, _ in rows]),
        "Repeats": format_rate([bool(find_repeats(get_plain_words(p.caption))) for p, _ in rows]),
    }


def score_captions(photos: CaptionedPhotos, predictions: Predictions) -> dict[str, str]:
    captions = [get_plain_words(predictions[path.name].caption) for path in photos]
    references = [References(photo_references) for photo_references in photos.values()]
    scores = CorpusScores(captions, list(photos.values()))
    pairs = zip(references, captions, strict=True)
    rows = {
        "Unsupported object": format_rate([bool(r.find_unsupported_objects(c)) for r, c in pairs]),
        "CIDEr": f"{scores.points['CIDEr']:.1f} ± {scores.compute_margins()['CIDEr']:.1f}",
        "Repeats": format_rate([bool(find_repeats(caption)) for caption in captions]),
    }
    tags = [predictions[path.name].tags for path in photos]
    if any(tags):
        rows["Tag precision, lower bound"] = f"{100 * compute_tag_precision(tags, references):.1f}%"
        rows["Tags on the median photo"] = f"{median(map(len, tags)):g}"
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description="Truthfulness of captions and tags.")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", type=Path, help="a bundle directory or a shipped model's name")
    source.add_argument("--smolvlm", action="store_true", help="caption with SmolVLM-256M")
    source.add_argument("--captions", type=Path, help="score this file, and caption nothing")
    parser.add_argument("--imagenet", type=Path, help="an index of photos and synset ids")
    parser.add_argument("--flickr8k", type=Path, help="Flickr8k's directory")
    parser.add_argument("--coco", type=Path, help="a directory of captions_SPLIT.json and images/")
    parser.add_argument("--split", choices=("tune", "report"), default="report")
    parser.add_argument("--cache", type=Path, default=Settings().cache_dir / "truthfulness")
    args = parser.parse_args()

    is_tuning = args.split == "tune"
    subjects = read_subjects(args.imagenet, is_tuning=is_tuning) if args.imagenet else []
    classes = {example.path: example.captions[0] for example in subjects if example.path}
    captioned_sets = {
        "Flickr8k": read_flickr8k(args.flickr8k, is_tuning) if args.flickr8k else {},
        "COCO": read_coco(args.coco, is_tuning) if args.coco else {},
    }
    paths = [*classes, *(path for photos in captioned_sets.values() for path in photos)]
    if args.captions:
        predictions = load_predictions(args.captions, paths, None)
    elif args.smolvlm:
        predictions = load_predictions(args.cache / "smolvlm.jsonl", paths, predict_with_smolvlm)
    else:
        with Captioner(args.model) as captioner:
            model = captioner.get_model()
            digest = compute_digest(model.digest, get_names_digest(model.bundle))
            cache_path = args.cache / f"{model.name}-{digest}.jsonl"
            predict = partial(predict_with_cutline, captioner)
            predictions = load_predictions(cache_path, paths, predict)

    tables = {"ImageNet": score_subjects(classes, predictions)} if classes else {}
    tables |= {name: score_captions(p, predictions) for name, p in captioned_sets.items() if p}
    print("| Photos | Measure | Result |\n|---|---|---|")
    for name, rows in tables.items():
        print("\n".join(f"| {name} | {measure} | {value} |" for measure, value in rows.items()))


if __name__ == "__main__":
    main()
