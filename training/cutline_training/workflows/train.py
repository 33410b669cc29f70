"""A training run: from examples to a published bundle and its report."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from cutline.errors import CutlineError
from cutline.images.resize import Pixels
from cutline.networks.image_encoder import ImageEncoder
from cutline.networks.model import Model
from cutline.runtime.bundle import Bundle, write_manifest
from cutline.runtime.manifest import Calibration, EncoderEntry, Logistic, Manifest
from cutline.runtime.session import Runtime
from cutline.runtime.weights import get_encoder_weights
from cutline.settings import Settings
from cutline_training.config.loader import load_stored_recipe
from cutline_training.config.recipe import Recipe
from cutline_training.data.examples import Corpus, Example, split_examples
from cutline_training.decoders.registry import get_architecture, resolve_recipe
from cutline_training.encoders.registry import get_encoder_spec
from cutline_training.evaluation import report
from cutline_training.evaluation.calibration import calibrate_confidence
from cutline_training.evaluation.captions import FeatureCaptioner
from cutline_training.evaluation.fine_tuning import summarize_gate
from cutline_training.evaluation.scorecard import Scorecard
from cutline_training.export import bundle
from cutline_training.export.decoder import export_decoder
from cutline_training.features.extractor import FeatureStore, create_views
from cutline_training.features.image_validation import select_readable_examples
from cutline_training.stages.context import TrainingContext
from cutline_training.stages.initialization import create_context
from cutline_training.stages.order import STAGES
from cutline_training.stages.warm_start import WarmStart
from cutline_training.trainer import distributed
from cutline_training.trainer.checkpoint_migration import restore_format_1_defaults

log = logging.getLogger(__name__)


class TrainingRun:
    def __init__(
        self, recipe: Recipe, output_directory: Path, settings: Settings, name: str = ""
    ) -> None:
        """A recipe with `fine_tunes` or `warm_start` starts from `settings.model`."""
        self._output_directory, self._settings = output_directory, settings
        self._name = name or output_directory.resolve().name
        if settings.model and not (recipe.fine_tunes or recipe.warm_start):
            log.warning("Recipe %s trains from scratch, and ignores --model.", recipe.name)
        self._base = Bundle.open(settings.model) if recipe.fine_tunes else None
        recipe = resolve_recipe(_inherit_networks(recipe, self._base) if self._base else recipe)
        architecture = get_architecture(recipe.decoder.architecture)
        self._needs_detector = "objects" in architecture.Model.input_names
        if self._needs_detector and recipe.encoder.learning_rate:
            raise CutlineError("A decoder that reads objects needs encoder.learning_rate = 0.")
        self._device, self._runtime = distributed.configure_torch(settings), Runtime(settings)
        is_warm_start = recipe.warm_start and not self._base
        self._warm_start = WarmStart.open(recipe, self._runtime) if is_warm_start else None
        self._work_directory = bundle.prepare_output_directory(output_directory)
        self._recipe = restore_format_1_defaults(self._work_directory, recipe)

    def train_model(self, examples: Sequence[Example], text: Sequence[Example] = ()) -> None:
        recipe, trained_encoder = self._recipe, None
        with distributed.join_process_group(self._device):
            with distributed.run_main_process_first():
                corpus = self._prepare_corpus(examples, text)
                directory, entry = self._prepare_encoder(corpus)
                if recipe.encoder.learning_rate:
                    weights_path = get_encoder_weights(directory, entry)
                    trained_encoder = get_encoder_spec(recipe.encoder.name).build_model(
                        weights_path
                    )
                store = FeatureStore(ImageEncoder(directory, entry, self._runtime), self._settings)
                context = create_context(
                    *(recipe, corpus, store, self._work_directory, self._device),
                    *(trained_encoder, self._base, self._warm_start),
                )
            for run_stage in STAGES:
                run_stage(context)
            if distributed.get_rank() > 0:
                return
        context.model.cpu().eval()
        staging = bundle.create_empty_directory(self._work_directory / "bundle")
        if trained_encoder:
            samples, spec = self._load_calibration_pixels(corpus), recipe.encoder.preprocessing
            entry = bundle.write_unpublished_encoder(trained_encoder, spec, samples, staging)
            context.store = FeatureStore(
                ImageEncoder(staging, entry, self._runtime), self._settings
            )
        else:
            bundle.copy_encoder_files(directory, staging)
            bundle.copy_names_network(directory, staging)
        self._publish_model(context, staging, entry)

    def _prepare_corpus(self, examples: Sequence[Example], text: Sequence[Example]) -> Corpus:
        corpus = split_examples(select_readable_examples(examples, self._settings), text)
        if limit := self._recipe.training.max_photos:
            corpus = replace(corpus, train=corpus.train[:limit], val=corpus.val[: limit // 4 + 1])
        if len(corpus.train) < distributed.get_world_size():
            raise CutlineError(f"There are more processes than the {len(corpus.train)} photos.")
        return corpus

    def _prepare_encoder(self, corpus: Corpus) -> tuple[Path, EncoderEntry]:
        if self._base:
            return self._base.directory, self._base.manifest.encoder
        # The graphs are kept, so that a resumed run finds their features in the cache.
        config = self._recipe.encoder
        digest = hashlib.sha256(config.model_dump_json().encode()).hexdigest()[:16]
        directory = self._work_directory / digest
        if not (directory / "entry.json").is_file():
            temporary = bundle.create_empty_directory(self._work_directory / "encoder")
            samples = self._load_calibration_pixels(corpus)
            entry = bundle.write_initial_encoder(config, samples, temporary)
            (temporary / "entry.json").write_text(entry.model_dump_json())
            temporary.rename(directory)
        entry = EncoderEntry.model_validate_json((directory / "entry.json").read_bytes())
        return directory, bundle.add_detector(entry, directory) if self._needs_detector else entry

    def _load_calibration_pixels(self, corpus: Corpus) -> Pixels:
        spec = self._recipe.encoder.preprocessing
        return bundle.load_calibration_pixels(create_views(corpus.train), spec, self._settings)

    def _publish_model(self, context: TrainingContext, staging: Path, entry: EncoderEntry) -> None:
        recipe, corpus, store = context.recipe, context.corpus, context.store
        decoder, views = context.model.decoder, create_views(corpus.train + corpus.val)[:4]
        store.extract_features(views, decoder.input_names)
        export_decoder(
            decoder, context.vocabulary, store.load_features(views, decoder.input_names), staging
        )
        base_labels = self._base.manifest.provenance.get("labels", []) if self._base else []
        unfitted = Logistic(weights=[0] * len(store.compute_embeddings(views)[0]), bias=0)
        manifest = Manifest(
            name=self._name,
            encoder=entry,
            length_penalty=recipe.length_penalty,
            calibration=context.prior_calibration
            or Calibration(acceptable=unfitted, photo=unfitted),
            recipe=recipe.model_dump(mode="json"),
            provenance={
                "cutline": version("cutline"),
                "started_from": context.source.manifest.name if context.source else None,
                "photos": len(corpus.train),
                "photo_captions": sum(len(example.captions) for example in corpus.train),
                "text_captions": sum(len(example.captions) for example in corpus.text),
                "calibration_photos": len(corpus.val),
                "labels": [*base_labels, *(context.gate.matcher.labels if context.gate else ())],
            },
        )
        write_manifest(staging, manifest)  # so that the served decoder can be calibrated
        captioner = FeatureCaptioner(Model(Bundle.open(staging), self._runtime), store)
        manifest = manifest.model_copy(
            update={"calibration": calibrate_confidence(context, captioner)}
        )
        report_directory = bundle.create_empty_directory(staging / bundle.REPORT_DIRECTORY)
        summary = self._write_report(context, captioner, report_directory)
        bundle.publish_bundle(staging, manifest, self._output_directory)
        print(f"{summary}\nServe it with: cutline serve --model {self._output_directory}")

    def _write_report(
        self, context: TrainingContext, captioner: FeatureCaptioner, directory: Path
    ) -> str:
        """Returns the text that the run ends with."""
        held_out = context.corpus.test or context.corpus.val
        predictions = captioner.predict_captions(held_out)
        captions = [prediction.caption for prediction in predictions]
        greedy = [prediction.caption for prediction in captioner.predict_captions(held_out, 1)]
        scores = Scorecard(captions, held_out).scores
        results: dict[str, Any] = {
            "name": self._name,
            "split": "test" if context.corpus.test else "validation",
            "photos": len(held_out),
            "scores": scores.points,
            "margins": scores.compute_margins(),
            "greedy": Scorecard(greedy, held_out).scores.points,
            "history": {name: progress.history for name, progress in context.progress.items()},
            "parameters": sum(parameter.numel() for parameter in context.model.parameters()),
            "training_minutes": sum(stage.seconds for stage in context.progress.values()) / 60,
        }
        lines = [report.format_scores(results)]
        if context.gate:
            results["fine_tuning"], gate_lines = summarize_gate(context, held_out, predictions)
            lines += gate_lines
        report.write_scores(directory, results)
        summary, samples = "\n".join(lines), list(zip(held_out, captions, strict=True))
        path = report.write_samples(self._output_directory, summary, samples, self._settings)
        return f"{summary}\nSample photos: {path}"


def _inherit_networks(recipe: Recipe, base: Bundle) -> Recipe:
    """`recipe` with the sections that define the base model's networks."""
    stored = load_stored_recipe(base.manifest.recipe)
    encoder = stored.encoder.model_copy(update={"learning_rate": recipe.encoder.learning_rate})
    sections = {k: getattr(stored, k) for k in ("decoder", "word_prior", "overlay_correction")}
    return recipe.model_copy(update={"encoder": encoder, **sections})
