"""Extends a trained merge decoder with names and noun support. Its own weights stay frozen."""

from collections.abc import Callable, Iterable, Sequence
from random import Random

import torch
from torch import Tensor
from torch.nn import functional as F
from wordfreq import zipf_frequency

from cutline.schemas import MAX_STEPS
from cutline.tasks.sentences import NAME_TOKENS
from cutline.text.names import NameList
from cutline.text.vocabulary import END, Vocabulary
from cutline_training.config.recipe import Recipe
from cutline_training.decoders.architectures import named_merge
from cutline_training.decoders.architectures.named_merge import NAME_ID, PLURAL_NAME_ID
from cutline_training.decoders.base import Decoder, Features
from cutline_training.decoders.packing import pack_captions
from cutline_training.decoders.registry import build_decoder
from cutline_training.metrics.coco_objects import CATEGORIES, get_unambiguous_category
from cutline_training.metrics.nouns import References, get_senses, is_physical_noun
from cutline_training.naming.examples import (
    Words,
    find_named_examples,
    find_similar_names,
    has_name_token,
)
from cutline_training.stages.cross_entropy import compute_token_losses

IMAGE_NOISE = 0.3  # relative to the embeddings' standard deviation
SWAP_RATE = 0.7  # of the examples whose subject is replaced by a similar name
MAX_SHIFT = 0.6  # of an image embedding, in units of the two names' text embeddings' difference
MIN_WORD_FREQUENCY = 1.8  # on the Zipf scale, for a word that is not a WordNet noun
_SAMPLED_WORDS = 800
# These name no object, but need support too. Otherwise the search pads a caption with them in place
# of the penalized nouns: "a spider is seen in the distance".
FILLER_NOUNS = frozenset(
    "distance day background foreground sort kind type surface area scene something item".split()
)
# A caption that has two words of one line says one thing twice: "in the woods in a forest".
SYNONYM_GROUPS = """
woods forest
water ocean sea
street road
bedroom room
tub bathtub
tv television
shop store
rock stone
shelf shelves
man men
woman women
child children kid kids
"""


def extend_decoder(
    base: Decoder, vocabulary: Vocabulary, recipe: Recipe
) -> tuple[named_merge.Model, Vocabulary]:
    """Inserts the name tokens. Without a name, the result has the logits of `base`.

    `recipe` has the architecture named_merge, and a word prior two tokens longer than `base`'s.
    """
    extended = Vocabulary(
        [*NAME_TOKENS, *vocabulary.words],
        vocabulary.non_final_words,
        vocabulary.single_use_words.union(NAME_TOKENS, ["snow"]),
        [*_add_synonym_groups(vocabulary), NAME_TOKENS],
    )
    decoder = build_decoder(recipe, len(extended), {"embedding": [len(base.image.mean)]})
    assert isinstance(decoder, named_merge.Model)
    assert decoder.word_prior is not None
    weights = decoder.state_dict()
    templates = vocabulary.encode(["dog", "dogs"])  # the name tokens start as ordinary nouns
    for name, value in base.state_dict().items():
        for axis in range(value.ndim):
            if (size := value.shape[axis]) != weights[name].shape[axis]:
                indices = [*range(NAME_ID), *templates, *range(NAME_ID, size)]
                value = value.index_select(axis, torch.tensor(indices))
        weights[name].copy_(value)
    for name in ("name_context.weight", "word_support.from_name.weight"):
        weights[name].zero_()
    words = [token.lower() for token in extended.tokens]
    is_noun = [is_physical_noun(word) or word in FILLER_NOUNS for word in words]
    decoder.word_support.is_noun.copy_(torch.tensor(is_noun))
    # A noun's support starts as the word prior of its COCO category, or else of the word.
    count = decoder.word_prior.word_count
    categories = map(get_unambiguous_category, words[:count])
    rows = [count + CATEGORIES.index(c) if c else i for i, c in enumerate(categories)]
    for name in ("weight", "bias"):
        weights[f"word_support.from_image.{name}"].copy_(
            weights[f"word_prior.layers.3.{name}"][rows]
        )
    return decoder.eval().requires_grad_(False), extended


def _add_synonym_groups(vocabulary: Vocabulary) -> list[list[str]]:
    """Merges SYNONYM_GROUPS with the vocabulary's exclusive groups, which must stay disjoint."""
    groups = list(map(set, vocabulary.exclusive_groups))
    for line in SYNONYM_GROUPS.strip().splitlines():
        words = {word for word in vocabulary.words if word.lower() in line.split()}
        merged = words.union(*(group for group in groups if group & words))
        groups = [*(group for group in groups if not group & words), merged]
    return [sorted(group) for group in groups if len(group) > 1]


@torch.no_grad()
def discount_coco_objects(decoder: named_merge.Model, vocabulary: Vocabulary, shift: float) -> None:
    """Lowers the support logits of COCO's objects beside a name by `shift`.

    COCO's photos were selected for those objects, so its dogs have a frisbee far more often than
    other people's do.
    """
    for index, word in enumerate(vocabulary.tokens[: decoder.config.supported_words]):
        is_object = get_unambiguous_category(word.lower()) not in (None, "person")
        decoder.word_support.named_shift[index] = -shift * is_object


@torch.no_grad()
def suppress_misspellings(decoder: Decoder, vocabulary: Vocabulary) -> None:
    """Crowd-written captions repeat some misspellings, such as "frizbee", often enough to learn."""
    for word, index in vocabulary.ids.items():
        is_rare = zipf_frequency(word, "en") < MIN_WORD_FREQUENCY
        if is_rare and word.isalpha() and not get_senses(word.lower()):
            decoder.word_bias[index] = -50


class NameTrainer:
    """Trains what extend_decoder() added, on photos' embeddings and their tokenized references."""

    def __init__(
        self,
        decoder: named_merge.Model,
        vocabulary: Vocabulary,
        embeddings: Tensor,
        references: Sequence[Sequence[Words]],
    ) -> None:
        self._decoder, self._vocabulary = decoder, vocabulary
        self._embeddings, self._references = embeddings, references
        self._noise_std = IMAGE_NOISE * float(embeddings.var(0).mean().sqrt())
        is_noun = decoder.word_support.is_noun[: decoder.config.supported_words]
        self._noun_ids = is_noun.nonzero()[:, 0]
        self._nouns = [word.lower() for word in vocabulary.decode(self._noun_ids.tolist())]

    def train_support(self, step_count: int) -> None:
        """Learns each noun's support in photos that have no name."""
        labels = self._label_support(self._references)

        def compute_loss() -> Tensor:
            rows = torch.randint(len(labels), (256,))
            return self._compute_support_loss(self._add_noise(self._embeddings[rows]), labels[rows])

        layer = self._decoder.word_support.from_image
        _minimize_loss(compute_loss, [([layer.weight], 2e-4), ([layer.bias], 2e-2)], step_count)

    def train_names(
        self, name_list: NameList, text_embeddings: Tensor, name_vectors: Tensor, step_count: int
    ) -> None:
        """Learns to use the name token, and which nouns remain supported beside it.

        Most examples get a similar name instead of their own, with the embedding moved towards it,
        so that the name also accounts for a familiar thing that the subject resembles.
        """
        decoder, rng = self._decoder, Random(0)
        examples = find_named_examples(name_list, self._references)
        labels = self._label_support([example.references for example in examples])
        photos, subjects = torch.tensor([(e.photo, e.subject) for e in examples]).T
        distinct, groups, counts = subjects.unique(return_inverse=True, return_counts=True)
        similar = find_similar_names(name_list, text_embeddings, distinct)

        def compute_loss() -> Tensor:
            weights = counts[groups] ** -0.4  # rare subjects count for more
            rows = torch.multinomial(weights, min(96, len(weights)))
            ranks = (similar.shape[1] * torch.rand(len(rows)) ** 1.5).long()
            is_swapped = torch.rand(len(rows)) < SWAP_RATE
            names = torch.where(is_swapped, similar[groups[rows], ranks], subjects[rows])
            shifts = text_embeddings[names] - text_embeddings[subjects[rows]]
            shifts *= MAX_SHIFT * torch.rand(len(rows), 1)
            features = self._add_noise(F.normalize(self._embeddings[photos[rows]] + shifts))
            features["name"] = name_vectors[names]
            choices = (list(filter(has_name_token, examples[i].references)) for i in rows.tolist())
            tokens = [[*self._vocabulary.encode(rng.choice(c)), END][:MAX_STEPS] for c in choices]
            captions = pack_captions(tokens, range(len(rows)), torch.device("cpu"))
            losses, _ = compute_token_losses(decoder, features, captions, 0, _SAMPLED_WORDS)
            return losses.sum() / len(rows) + self._compute_support_loss(features, labels[rows])

        is_name_token = torch.zeros(len(self._vocabulary))
        is_name_token[[NAME_ID, PLURAL_NAME_ID]] = 1
        tables: list[Tensor] = [decoder.words.weight, decoder.word_bias]
        for table in tables:
            table.requires_grad_()
        tables[0].register_hook(lambda gradient: gradient * is_name_token[:, None])
        tables[1].register_hook(lambda gradient: gradient * is_name_token)
        layers = (decoder.name_input, decoder.name_context, decoder.word_support.from_name)
        parameters: list[Tensor] = [p for layer in layers for p in layer.parameters()]
        _minimize_loss(compute_loss, [(parameters, 2e-3), (tables, 1e-2)], step_count)

    def _add_noise(self, embeddings: Tensor) -> Features:
        return {"embedding": embeddings + self._noise_std * torch.randn_like(embeddings)}

    def _label_support(self, references: Iterable[Sequence[Words]]) -> Tensor:
        photos = (References([w.lower() for w in words] for words in row) for row in references)
        return torch.tensor([list(map(photo.is_supported, self._nouns)) for photo in photos])

    def _compute_support_loss(self, features: Features, labels: Tensor) -> Tensor:
        logits = self._decoder.compute_support_logits(features)[:, self._noun_ids]
        losses = F.binary_cross_entropy_with_logits(logits, labels.float(), reduction="sum")
        return losses / len(labels)


def _minimize_loss(
    compute_loss: Callable[[], Tensor],
    groups: Sequence[tuple[Sequence[Tensor], float]],
    step_count: int,
) -> None:
    """Adam with a linear decay, on `groups` of parameters and their learning rates."""
    torch.manual_seed(0)
    parameters = [parameter.requires_grad_() for group, _ in groups for parameter in group]
    optimizer = torch.optim.Adam([{"params": g, "lr": rate} for g, rate in groups], fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    for _ in range(step_count):
        compute_loss().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    for parameter in parameters:
        parameter.requires_grad_(False)
