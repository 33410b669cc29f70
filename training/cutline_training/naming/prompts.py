"""The texts whose embeddings a names network matches an image against."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from wordfreq import zipf_frequency

from cutline.text.names import Concept, NameList
from cutline_training.data.vocabulary import normalize_words
from cutline_training.metrics.wordnet import load_wordnet

GLOSS_WORD_COUNT = 10
SCENE_COUNT = 1500
_ROOT_KINDS = {"scene": "place", "object": "", "structure": "", "person": ""}

Embed = Callable[[Sequence[str]], Tensor]


def embed_names(name_list: NameList, embed: Embed, *, use_glosses: bool) -> Tensor:
    """Unit vectors (concepts, d) of a prompt with the kind, averaged with one with the definition.

    Either tells the bird "crane" from the machine.
    """
    synsets, with_kind, with_gloss = load_wordnet().synsets, [], []
    for concept in name_list.concepts:
        prompt = " ".join(f"a photo of {concept.article} {concept.name}".split())
        kind = _get_kind_name(name_list, concept)
        with_kind.append(f"{prompt}, a type of {kind}." if kind else f"{prompt}.")
        gloss = synsets[concept.id].gloss.partition(";")[0] if concept.id in synsets else ""
        with_gloss.append(f"{prompt}, {' '.join(gloss.split()[:GLOSS_WORD_COUNT])}".strip(", "))
    return F.normalize(embed(with_kind) + (embed(with_gloss) if use_glosses else 0))


def _get_kind_name(name_list: NameList, concept: Concept) -> str:
    if concept.parent:
        return name_list.get_lineage(concept)[1].name
    return _ROOT_KINDS.get(concept.category, concept.category)


def compute_name_bias(name_list: NameList, frequency_weight: float) -> Tensor:
    """A prior that favors common names."""
    words = (concept.name.split() for concept in name_list.concepts)
    frequencies = [min(zipf_frequency(word, "en") for word in name) for name in words]
    return frequency_weight * torch.tensor(frequencies)


def embed_scenes(captions: Sequence[Sequence[str]], embed: Embed) -> Tensor:
    """The shortest caption of each of about SCENE_COUNT evenly spaced photos."""
    photos = captions[:: max(1, len(captions) // SCENE_COUNT)]
    return embed(sorted(" ".join(normalize_words(min(row, key=len))) for row in photos))
