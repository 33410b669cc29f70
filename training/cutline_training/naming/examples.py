"""Training examples in which a name token stands for the subject."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from cutline.tasks.sentences import NAME_TOKENS
from cutline.text.names import NameList
from cutline_training.naming.mentions import MentionFinder

NAME_COMPONENT_COUNT = 64
CATEGORIES = "animal plant food object vehicle clothing structure scene person activity".split()
UNNAMED_CATEGORIES = ("person", "activity")  # these cannot stand where a name token does
MIN_SUBJECT_MENTIONS = 2
_SIMILAR_NAME_COUNT = 200
_LATER_MENTION_VOTE = 0.3  # a caption's first mention has a vote of 1

Words = list[str]


class NamedExample(NamedTuple):
    photo: int
    subject: int  # an index into the name list
    references: list[Words]  # with a name token in place of each mention of the subject


def find_named_examples(
    name_list: NameList, references: Sequence[Sequence[Words]]
) -> list[NamedExample]:
    """One for each photo whose `references` agree on a subject other than a person."""
    finder, concepts, examples = MentionFinder(name_list), name_list.concepts, []
    for photo, captions in enumerate(references):
        found = (finder.find_mentions([word.lower() for word in words]) for words in captions)
        mentions = [
            [m for m in row if concepts[m.concept].category not in UNNAMED_CATEGORIES]
            for row in found
        ]
        votes = defaultdict[int, float](float)
        for row in mentions:
            for rank, mention in enumerate(row):
                votes[mention.concept] += _LATER_MENTION_VOTE if rank else 1
        if not votes:
            continue
        subject = max(votes, key=votes.__getitem__)
        named = [list(words) for words in captions]
        for words, row in zip(named, mentions, strict=True):
            related = (
                m for m in row if name_list.is_related(concepts[m.concept], concepts[subject])
            )
            if first := next(related, None):
                words[first.start : first.end] = [NAME_TOKENS[first.is_plural]]
                if first.start and words[first.start - 1] == "an":  # the service restores it
                    words[first.start - 1] = "a"
        if sum(map(has_name_token, named)) >= MIN_SUBJECT_MENTIONS:
            examples.append(NamedExample(photo, subject, named))
    return examples


def has_name_token(words: Words) -> bool:
    return any(word in NAME_TOKENS for word in words)


def build_name_vectors(name_list: NameList, text_embeddings: Tensor) -> Tensor:
    """The decoder's input for each concept: its meaning, its category and its grammar."""
    concepts = name_list.concepts
    is_sayable = torch.tensor([concept.sayable for concept in concepts])
    centered = text_embeddings - text_embeddings[is_sayable].mean(0)
    variances, axes = torch.linalg.eigh(torch.cov(centered[is_sayable].T.double()))
    basis = (axes * variances.clamp(min=1e-9) ** -0.25)[:, -NAME_COMPONENT_COUNT:].float()
    meanings = centered @ basis
    # A count noun, a mass noun, or a noun that is only plural.
    numbers = [0 if c.article else 1 + c.is_plural_only for c in concepts]
    categories = [CATEGORIES.index(concept.category) for concept in concepts]
    labels = [
        F.one_hot(torch.tensor(categories), len(CATEGORIES)),
        F.one_hot(torch.tensor(numbers), 3),
    ]
    return torch.cat([meanings / meanings[is_sayable].std(), *(3 * x for x in labels)], 1)


def find_similar_names(name_list: NameList, text_embeddings: Tensor, subjects: Tensor) -> Tensor:
    """For each of `subjects`, the sayable concepts that could replace it, most similar first."""
    concepts = name_list.concepts
    is_excluded = [not c.sayable or c.category in UNNAMED_CATEGORIES for c in concepts]
    # Names of one kind fit the same phrases: "a slice of" goes with a food, but not with a drink.
    keys = [
        (c.category, bool(c.article), name_list.get_lineage(c)[-1].name == "drink")
        for c in concepts
    ]
    kind = torch.tensor(list(map(sorted(set(keys)).index, keys)))
    similarities = text_embeddings[subjects] @ text_embeddings.T
    similarities -= 0.3 * (kind[subjects, None] != kind) + 9 * torch.tensor(is_excluded)
    return similarities.topk(_SIMILAR_NAME_COUNT).indices
