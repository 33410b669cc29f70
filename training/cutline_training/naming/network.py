"""The names network. cutline.networks.names documents its outputs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from cutline.text.names import NameList

NOVELTY_FEATURE_COUNT = 6
TAG_HIDDEN_SIZE = 512
SUMMED_COUNT, PROPAGATED_TAG_COUNT = 256, 64


class NetworkSizes(NamedTuple):
    embedding: int
    rank: int  # of the product of an embedding and the text embeddings
    scenes: int  # typical training captions, which compete with the names
    tags: int  # concepts that training captions name often enough to learn
    name: int  # of the decoder's input


class Match(NamedTuple):
    probabilities: Tensor  # (images, concepts), summed up the tree
    subject: Tensor  # (images,)
    novelty_features: Tensor  # (images, NOVELTY_FEATURE_COUNT)


class NamesNetwork(nn.Module):
    """Zero-shot matching of every concept, and a supervised classifier of the frequent ones."""

    projection: Tensor
    table: Tensor
    table_scales: Tensor
    table_bias: Tensor
    kinds: Tensor
    subject_weights: Tensor
    concept_features: Tensor
    min_novelty: Tensor
    name_vectors: Tensor
    tag_concepts: Tensor

    def __init__(self, name_list: NameList, sizes: NetworkSizes) -> None:
        super().__init__()
        self.concept_count = count = len(name_list.concepts)
        column_count = count + sizes.scenes
        buffers = {
            "projection": torch.zeros(sizes.embedding, sizes.rank),
            "table": torch.zeros(sizes.rank, column_count, dtype=torch.int8),
            "table_scales": torch.zeros(column_count),
            "table_bias": torch.zeros(column_count),
            "kinds": _build_kind_table(name_list),
            "subject_weights": torch.zeros(count),  # larger if more specific; 0 if not sayable
            "concept_features": torch.zeros(count, NOVELTY_FEATURE_COUNT - 3),
            "min_novelty": torch.zeros(count),  # from which the name is offered to the decoder
            "name_vectors": torch.zeros(count, sizes.name),
            "tag_concepts": torch.zeros(sizes.tags, dtype=torch.long),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value)
        self.novelty = nn.Linear(NOVELTY_FEATURE_COUNT, 1)
        self.tagger = nn.Sequential(
            *(nn.Linear(sizes.rank, TAG_HIDDEN_SIZE), nn.GELU()),
            *(nn.Dropout(0.2), nn.Linear(TAG_HIDDEN_SIZE, sizes.tags)),
        )

    def match_names(self, projected: Tensor) -> Match:
        logits = projected @ self.table.float() * self.table_scales + self.table_bias
        name_logits, scene_logits = logits[:, : self.concept_count], logits[:, self.concept_count :]
        probabilities = self._propagate_to_kinds(name_logits.softmax(1), SUMMED_COUNT, "sum")
        subject = (probabilities * self.subject_weights).argmax(1)
        probability = probabilities.gather(1, subject[:, None]).clamp(0.01, 0.99)
        # A caption like those of training matches a familiar scene better than any one name does.
        features = [
            name_logits.logsumexp(1, keepdim=True),
            scene_logits.logsumexp(1, keepdim=True),
            (probability / (1 - probability)).log(),
            F.embedding(subject, self.concept_features),
        ]
        return Match(probabilities, subject, torch.cat(features, 1))

    def forward(self, embedding: Tensor) -> tuple[Tensor, ...]:
        projected = embedding @ self.projection
        probabilities, subject, features = self.match_names(projected)
        novelty = self.novelty(features).sigmoid()
        frequent = self.tagger(projected).sigmoid()
        learned = torch.zeros_like(probabilities)
        learned = learned.scatter(1, self.tag_concepts.expand_as(frequent), frequent)
        is_offered = novelty >= self.min_novelty[subject][:, None]
        name = F.embedding(subject, self.name_vectors) * is_offered
        tags = self._compute_tag_confidences(learned, probabilities.clamp(max=1), novelty)
        return probabilities, tags, subject, novelty[:, 0], name

    def _compute_tag_confidences(
        self, learned: Tensor, probabilities: Tensor, novelty: Tensor
    ) -> Tensor:
        """The classifier is trusted on familiar images, and the zero-shot match on novel ones."""
        mixture = (1 - novelty) * learned + novelty * probabilities
        confidences = torch.maximum(mixture, probabilities.square())
        confidences = self._propagate_to_kinds(confidences, PROPAGATED_TAG_COUNT, "amax")
        return confidences * (self.subject_weights > 0)

    def _propagate_to_kinds(self, values: Tensor, count: int, reduction: str) -> Tensor:
        """Reduces the `count` largest of each row of `values` (images, concepts) into their kinds.

        The others are negligible, and scattering them all would be most of the network's time.
        """
        top = values.topk(min(count, self.concept_count))
        kinds = F.embedding(top.indices, self.kinds)
        shares = top.values[:, :, None].expand_as(kinds).flatten(1)
        return F.pad(values, (0, 1)).scatter_reduce(1, kinds.flatten(1), shares, reduction)[:, :-1]


def _build_kind_table(name_list: NameList) -> Tensor:
    """The indices (concepts, depth) of each concept's kinds, padded with the concept count."""
    lineages = (name_list.get_lineage(concept)[1:] for concept in name_list.concepts)
    rows = [torch.tensor([name_list.indices[k.id] for k in row]).long() for row in lineages]
    return nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=len(rows))
