"""Fits a names network to text embeddings, captioned photos, and photos of other subjects."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from cutline.text.names import NameList
from cutline.text.tokenizer import get_plain_words
from cutline_training.naming.examples import UNNAMED_CATEGORIES
from cutline_training.naming.mentions import MentionFinder
from cutline_training.naming.network import NamesNetwork, NetworkSizes
from cutline_training.stages.logistic_regression import fit_logistic

MIN_TAG_PHOTOS = 12
BATCH_SIZE = 256
BROAD_KIND_SIZE = 60  # a concept with so many hyponyms says little: "food", "room"
BROAD_ANIMAL_SIZE = 1000  # only "animal" itself; "bird" and "dog" say enough


class NamesConfig(NamedTuple):
    logit_scale: float = 85
    # A concept's probability is weighted by its subtree's size ** -specificity.
    specificity: float = 0.08
    broad_kind_weight: float = 0.4  # a further factor for a kind that says little
    animal_weight: float = 0.65  # that of "animal", since a wrong species is the worse error
    min_novelty: float = 0.35  # from which a subject's name is offered to the decoder
    rank: int = 384
    tagger_steps: int = 1000


class NamesData(NamedTuple):
    """Embeddings are unit vectors of one encoder."""

    names: Tensor  # (concepts, d) text embeddings
    name_bias: Tensor  # (concepts,) added to the logits
    name_vectors: Tensor  # (concepts, n) the decoder's input for each
    scenes: Tensor  # (scenes, d) text embeddings of typical training captions
    photos: Tensor  # (photos, d)
    captions: Sequence[Sequence[str]]  # of each of `photos`
    novel_photos: Tensor  # (photos, d) of varied subjects; only the novelty's 7 weights see them


def fit_names_network(name_list: NameList, data: NamesData, config: NamesConfig) -> NamesNetwork:
    torch.manual_seed(0)
    labels = find_photo_concepts(name_list, data.captions)
    counts = torch.bincount(labels[:, 1], minlength=len(name_list.concepts))
    tag_concepts = (counts >= MIN_TAG_PHOTOS).nonzero()[:, 0]
    rank = min(config.rank, data.photos.shape[1])
    sizes = (len(data.scenes), len(tag_concepts), data.name_vectors.shape[1])
    network = NamesNetwork(name_list, NetworkSizes(data.photos.shape[1], rank, *sizes))
    network.tag_concepts.copy_(tag_concepts)
    network.name_vectors.copy_(data.name_vectors)
    _fit_table(network, data, config)
    _set_concept_priors(network, name_list, counts / len(data.photos), config)
    _fit_novelty(network, data)
    targets = torch.zeros(len(data.photos), len(tag_concepts), dtype=torch.bool)
    labels = labels[counts[labels[:, 1]] >= MIN_TAG_PHOTOS]
    targets[labels[:, 0], torch.searchsorted(tag_concepts, labels[:, 1].contiguous())] = True
    _fit_tagger(network, data.photos @ network.projection, targets, config.tagger_steps)
    return network.eval()


def find_photo_concepts(name_list: NameList, captions: Sequence[Sequence[str]]) -> Tensor:
    """Rows of (photo, concept): what each photo's captions name, and the kinds of that."""
    finder, pairs = MentionFinder(name_list), []
    for photo, references in enumerate(captions):
        mentions = (m for text in references for m in finder.find_mentions(get_plain_words(text)))
        concepts = {name_list.concepts[mention.concept] for mention in mentions}
        kinds = {kind.id for concept in concepts for kind in name_list.get_lineage(concept)}
        pairs += [(photo, name_list.indices[kind]) for kind in sorted(kinds)]
    return torch.tensor(pairs)


def _fit_table(network: NamesNetwork, data: NamesData, config: NamesConfig) -> None:
    """Factors the logits at a low rank, which keeps the weights in a CPU's cache."""
    text = torch.cat([data.names, data.scenes])
    text = config.logit_scale * (text - text.mean(0))
    mean = data.photos.mean(0)
    covariance = torch.cov(data.photos.T.double())
    # Shrinkage keeps the directions in which only other subjects vary.
    variances, axes = torch.linalg.eigh(covariance)
    root = axes * (0.7 * variances.clamp(min=0) + 0.3 * variances.mean()).sqrt()
    weighted = text.double() @ root
    directions = torch.linalg.eigh(weighted.T @ weighted).eigenvectors[:, -len(network.table) :]
    network.projection.copy_((torch.linalg.inv(root).T @ directions).half())
    table = (weighted @ directions).T.float()
    network.table_scales.copy_(table.abs().amax(0) / 127)
    network.table.copy_((table / network.table_scales).round())
    mean_logits = mean @ network.projection @ network.table.float() * network.table_scales
    bias = F.pad(data.name_bias, (0, len(data.scenes)))
    network.table_bias.copy_(bias + text @ mean - mean_logits)


def _set_concept_priors(
    network: NamesNetwork, name_list: NameList, frequencies: Tensor, config: NamesConfig
) -> None:
    concepts = name_list.concepts
    subtree_sizes = 1.0 + torch.bincount(network.kinds.flatten())[: len(concepts)]
    is_sayable = torch.tensor([concept.sayable for concept in concepts])
    is_animal = torch.tensor([concept.category == "animal" for concept in concepts])
    features = [(frequencies + 1e-4).log(), subtree_sizes.log(), is_animal]
    network.concept_features.copy_(torch.stack(features, 1))
    is_broad = subtree_sizes >= torch.where(is_animal, BROAD_ANIMAL_SIZE, BROAD_KIND_SIZE)
    factors = torch.where(is_animal, config.animal_weight, config.broad_kind_weight)
    weights = subtree_sizes**-config.specificity * factors**is_broad
    network.subject_weights.copy_(weights * is_sayable)
    is_unnamed = torch.tensor([concept.category in UNNAMED_CATEGORIES for concept in concepts])
    network.min_novelty.copy_(torch.where(is_unnamed, 2.0, config.min_novelty))


@torch.no_grad()
def _fit_novelty(network: NamesNetwork, data: NamesData) -> None:
    count = len(data.novel_photos)
    embeddings = torch.cat([data.novel_photos, data.photos[:count]])
    batches = (embeddings @ network.projection).split(BATCH_SIZE)
    features = torch.cat([network.match_names(batch).novelty_features for batch in batches])
    is_novel = torch.arange(len(embeddings)) < count
    logistic = fit_logistic(features.numpy(), is_novel.numpy(), 1.0)
    network.novelty.weight.copy_(torch.tensor([logistic.weights]))
    network.novelty.bias.fill_(logistic.bias)


def _fit_tagger(network: NamesNetwork, inputs: Tensor, targets: Tensor, step_count: int) -> None:
    tagger, mean = network.tagger.train(), inputs.mean(0)
    first, *_, last = tagger.children()
    assert isinstance(first, torch.nn.Linear)
    assert isinstance(last, torch.nn.Linear)
    last.bias.data.copy_(targets.float().mean(0).logit(1e-4))
    optimizer = torch.optim.AdamW([first.weight, last.weight], 3e-3, weight_decay=0.3)
    optimizer.add_param_group({"params": [first.bias, last.bias], "weight_decay": 0})
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count)
    for _ in range(step_count):
        rows = torch.randint(len(inputs), (BATCH_SIZE,))
        x = inputs[rows] - mean
        logits = tagger(x + 0.4 * torch.randn_like(x))
        optimizer.zero_grad()
        F.binary_cross_entropy_with_logits(logits, targets[rows].float()).mul(1e3).backward()
        optimizer.step()
        schedule.step()
    first.bias.data -= first.weight.data @ mean
