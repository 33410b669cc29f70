"""The recipe schema: every hyperparameter of a training run."""

from typing import Literal

from pydantic import BaseModel, Field, SerializeAsAny

from cutline.images.resize import ResizeSpec

CLIP_RESNET = "resnet50_clip.openai"


class Section(BaseModel, frozen=True, extra="forbid"):
    """A table of a recipe file. Unknown keys are refused."""


class EncoderConfig(Section, frozen=True):
    name: str = Field(CLIP_RESNET, description="A registered encoder, or any timm CNN.")
    pretrained: bool = Field(True, description="Start from the published weights.")
    learning_rate: float = Field(0, ge=0, description="Peak learning rate; 0 freezes the encoder.")
    preprocessing: ResizeSpec = Field(ResizeSpec(), description="The input's `size` and `fit`.")


class DecoderConfig(BaseModel, frozen=True, extra="allow"):
    """The keys that all architectures share. decoders.registry validates the others."""

    architecture: str = Field("merge", description="A module of `decoders/architectures`.")
    cell: Literal["gru", "lstm"] = Field("gru", description="The recurrent cell.")
    depth: int = Field(1, ge=1, description="Number of recurrent layers.")
    width: int = Field(256, ge=1, description="Hidden size.")
    word_size: int = Field(256, ge=1, description="Size of a token embedding.")
    image_size: int = Field(512, ge=1, description="Components kept of the image embedding.")
    dropout: float = Field(0.25, ge=0, lt=1, description="Dropout probability.")
    tied: bool = Field(True, description="Share the input and output token embeddings.")


class WordsConfig(Section, frozen=True):
    min_count: int = Field(3, ge=1, description="Occurrences that a word needs to be learned.")
    normalize: bool = Field(
        False, description="For crowd-written captions: one spelling, no punctuation, no repeats."
    )
    block: bool = Field(False, description="For public captions: omit slurs and insults.")
    allow: list[str] = Field([], description="Blocked words to admit to the vocabulary.")
    vectors: str = Field(
        "learned", description="`learned`, `clip`, `word2vec`, or a GloVe or word2vec text file."
    )
    frozen: bool = Field(False, description="Do not train the input token embeddings.")


class TrainingConfig(Section, frozen=True):
    epochs: float = Field(6, gt=0, description="Passes over the captions.")
    min_steps: int = Field(0, ge=0, description="Minimum number of steps, for small datasets.")
    batch: int = Field(128, ge=1, description="Captions per step.")
    learning_rate: float = Field(2e-3, gt=0, description="Peak learning rate.")
    optimizer: Literal["adamw", "soap"] = Field(
        "adamw", description="`soap` is AdamW in the eigenbasis of each matrix's gradients."
    )
    weight_decay: float = Field(0.1, ge=0, description="Decoupled weight decay of matrices.")
    label_smoothing: float = Field(0.1, ge=0, lt=1, description="Label smoothing.")
    validation_count: int = Field(6, ge=1, description="Validations in the stage.")
    patience: int = Field(3, ge=1, description="Validations without a gain before early stopping.")
    sampled_words: int = Field(0, ge=0, description="Size of the sampled softmax; 0 is the full.")
    augmented_views: int = Field(0, ge=0, description="Augmented copies of each photo.")
    augmented_photos: int | None = Field(None, ge=1, description="Augment only the first N photos.")
    neighbor_noise: float = Field(
        0, ge=0, le=1, description="Share of a synthetic embedding's noise from similar photos."
    )
    image_noise: float = Field(
        0, ge=0, description="Gaussian noise on embeddings, relative to their standard deviation."
    )
    photo_share: float = Field(
        0.2, gt=0, le=1, description="Minimum share of photos in a batch, beside `--text` captions."
    )
    frozen: list[str] = Field([], description="Names of decoder layers that are not trained.")
    max_photos: int | None = Field(None, ge=1, description="Train on the first N photos.")

    @property
    def variants(self) -> list[str]:
        """The seeds of the augmented views."""
        return [str(index + 1) for index in range(self.augmented_views)]


class WordPriorConfig(Section, frozen=True):
    words: int = Field(0, ge=0, description="The most frequent N tokens; 0 omits the stage.")
    steps: int = Field(2000, ge=1, description="Number of steps.")
    batch: int = Field(256, ge=1, description="Photos per step.")
    learning_rate: float = Field(4e-3, gt=0, description="Peak learning rate.")
    photo_share: float = Field(0.6, gt=0, le=1, description="As `training.photo_share`.")
    word_weight: float = Field(
        3, ge=0, description="Weight of a content word's prior probability in its logit."
    )
    final_word_weight: float | None = Field(
        None, ge=0, description="Replaces `word_weight` after the last stage."
    )
    object_weight: float = Field(
        0, ge=0, description="Weight of an object's log-probability in the logits of its names."
    )


class SelfCriticalConfig(Section, frozen=True):
    steps: int = Field(0, ge=0, description="Number of steps; 0 omits the stage.")
    batch: int = Field(32, ge=1, description="Photos per step.")
    beam_size: int = Field(5, ge=2, description="Candidates per photo.")
    sampled_words: int = Field(0, ge=0, description="As `training.sampled_words`.")
    sharpness: float = Field(0.5, gt=0, description="Exponent of a candidate's probability.")
    neighbor_noise: float = Field(0, ge=0, le=1, description="As `training.neighbor_noise`.")
    min_captions: int = Field(1, ge=1, description="Skip photos with fewer references.")
    learning_rate: float = Field(1e-4, gt=0, description="Peak learning rate.")
    validation_count: int = Field(8, ge=1, description="Validations in the stage.")
    photo_share: float = Field(0.2, gt=0, le=1, description="As `training.photo_share`.")
    bleu_weight: float = Field(0, ge=0, description="Weight of BLEU-4 in the reward; CIDEr has 1.")
    word_penalty: float = Field(0, ge=0, description="Per content word that no reference has.")
    object_penalty: float = Field(0, ge=0, description="Per COCO object that no reference names.")
    noun_penalty: float = Field(
        0, ge=0, description="Per physical noun that no reference supports. Needs WordNet 3.0."
    )
    surprisal_penalty: float = Field(
        0, ge=0, description="Per nat of a token's surprisal above 2.5, under the first stage."
    )
    duplicate_penalty: float = Field(
        0, ge=0, description="For a caption that 3 of the last 2,000 photos had."
    )
    prior_object_weight: float = Field(
        0, ge=0, description="`word_prior.object_weight` during this stage."
    )


class OverlayCorrectionConfig(Section, frozen=True):
    photos: int = Field(0, ge=0, description="Fit on the first N photos; 0 omits the stage.")


class GateConfig(Section, frozen=True):
    enabled: bool = Field(
        True,
        description="In fine-tuning, keep the base decoder for photos unlike the training set.",
    )
    min_score: float = Field(
        0.6, gt=0, lt=1, description="Lowest admitted score; lower it to admit more photos."
    )
    steps_per_class: int = Field(
        25, ge=0, description="Raises `training.min_steps` for each class."
    )


class Recipe(Section, frozen=True):
    name: str = Field(description="Defaults to the file's name.")
    description: str = Field("", description="What the recipe is for.")
    fine_tunes: bool = Field(False, description="Adapt the networks of `--model` to new captions.")
    warm_start: bool = Field(
        False, description="Start from the words and decoder of `--model`, with any encoder."
    )
    initial_share: float = Field(
        0, ge=0, lt=1, description="Share of the initial weights in a warm start's final weights."
    )
    seed: int = Field(0, description="Seed of the initial weights and of the batches.")
    length_penalty: float = Field(0.7, description="Exponent of the length in the beam's score.")
    encoder: EncoderConfig = EncoderConfig()
    decoder: SerializeAsAny[DecoderConfig] = DecoderConfig()
    words: WordsConfig = WordsConfig()
    training: TrainingConfig = TrainingConfig()
    gate: GateConfig = GateConfig()
    word_prior: WordPriorConfig = WordPriorConfig()
    self_critical: SelfCriticalConfig = SelfCriticalConfig()
    overlay_correction: OverlayCorrectionConfig = OverlayCorrectionConfig()
