"""The state that the stages of one run share."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import Tensor

from cutline.runtime.bundle import Bundle
from cutline.runtime.manifest import Calibration
from cutline.text.vocabulary import Vocabulary
from cutline_training.config.recipe import Recipe
from cutline_training.data.examples import Corpus
from cutline_training.data.labels import LabelMatcher
from cutline_training.decoders.gated import Gate
from cutline_training.features.extractor import FeatureStore
from cutline_training.features.sampler import Dataset
from cutline_training.trainer.checkpoint import Progress, find_checkpoint
from cutline_training.trainer.loop import Stage, train_stage
from cutline_training.trainer.model import CaptionModel


@dataclass(frozen=True)
class GateFit:
    module: Gate
    matcher: LabelMatcher
    # Each training photo's class, and the one predicted with it left out; None if not admitted.
    # A class is a label, or "" for the photos without one.
    outcomes: list[tuple[str, str | None]]


@dataclass
class TrainingContext:
    recipe: Recipe
    corpus: Corpus
    store: FeatureStore
    vocabulary: Vocabulary
    dataset: Dataset
    model: CaptionModel
    base: Bundle | None  # the model that is fine-tuned
    checkpoint_directory: Path
    inputs_digest: str  # of the corpus, the encoder and `base`
    source: Bundle | None = None  # `base`, or the model of a warm start
    gate: GateFit | None = None  # when fine-tuning
    prior_calibration: Calibration | None = None  # of an initial model with the same encoder
    initial_weights: dict[str, Tensor] = field(default_factory=dict)  # of a warm start
    progress: dict[str, Progress] = field(default_factory=dict)  # by stage name
    # The recipe sections that the current weights depend on.
    sections: frozenset[str] = frozenset({"seed", "encoder", "decoder", "words"})

    def train_stage(self, stage: Stage, recipe_section: str) -> None:
        """Trains or resumes `stage`, whose hyperparameters are in `recipe_section`."""
        self.sections |= {recipe_section}
        checkpoint = find_checkpoint(
            self.checkpoint_directory, stage.name, self.inputs_digest, self.recipe, self.sections
        )
        self.progress[stage.name] = train_stage(self.model, stage, checkpoint)
