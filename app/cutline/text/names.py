"""The list of names: a tree of concepts, their translations, and their forms in a sentence."""

import csv
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from cutline.text.tokenizer import FUNCTION_WORDS

CONCEPTS_FILE, TRANSLATIONS_FILE = "concepts.tsv", "translations.tsv"
DEFAULT_LANGUAGE = "en"
_LANGUAGE_ALIASES = {"no": "nb", "iw": "he", "in": "id", "cmn": "zh"}
_INDEFINITE_ARTICLES = frozenset({"a", "an"})


@dataclass(frozen=True, slots=True)
class Concept:
    """One row of CONCEPTS_FILE."""

    id: str  # "n" and a WordNet 3.0 offset, or "x-" and a slug
    name: str
    plural: str  # equals `name` for a mass noun or a plural-only noun
    article: str  # "a" or "an"; "" for a mass noun or a plural-only noun
    parent: str  # the id of its kind, or ""
    category: str
    sayable: bool  # if False, it only adds its probability to its kind's

    @property
    def is_plural_only(self) -> bool:
        return not self.article and self.name.endswith("s")


def read_table(path: Path) -> Iterator[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        yield from csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)


class NameList:
    """The concepts, in the order of the names network's output columns."""

    def __init__(self, concepts: Sequence[Concept]) -> None:
        self.concepts = tuple(concepts)
        self.indices = {concept.id: index for index, concept in enumerate(concepts)}

    @classmethod
    def load(cls, path: Path) -> NameList:
        return cls([Concept(sayable=row.pop("sayable") == "1", **row) for row in read_table(path)])

    @cached_property
    def _indices_by_form(self) -> dict[str, list[int]]:
        indices: dict[str, list[int]] = {}
        for index, concept in enumerate(self.concepts):
            for form in {concept.name, concept.plural} if concept.sayable else ():
                indices.setdefault(form.lower(), []).append(index)
        return indices

    def find_indices(self, phrase: str) -> list[int]:
        """The sayable concepts whose name or plural is `phrase`, in any case."""
        return self._indices_by_form.get(phrase.lower(), [])

    def find_mentioned(self, words: Sequence[str]) -> list[int]:
        """The sayable concepts that a word of `words`, or two adjacent ones, name."""
        phrases = (*words, *map(" ".join, pairwise(words)))
        return [index for phrase in phrases for index in self.find_indices(phrase)]

    def is_related(self, first: Concept, second: Concept) -> bool:
        """Whether the two are equal, or one is a kind of the other."""
        return first in self.get_lineage(second) or second in self.get_lineage(first)

    def get_lineage(self, concept: Concept) -> list[Concept]:
        """`concept` and its kinds, nearest first: golden retriever, retriever, dog, animal."""
        lineage = [concept]
        while parent := lineage[-1].parent:
            lineage.append(self.concepts[self.indices[parent]])
        return lineage


def load_translations(path: Path, language: str) -> dict[str, str]:
    """The names that `language` has, by concept id."""
    return {row["concept"]: row[language] for row in read_table(path) if row[language]}


def read_languages(path: Path) -> tuple[str, ...]:
    """The language codes in the header of a TRANSLATIONS_FILE, and DEFAULT_LANGUAGE."""
    with path.open(encoding="utf-8") as file:
        return tuple(sorted([DEFAULT_LANGUAGE, *file.readline().split()[1:]]))


def get_primary_language(language_tag: str) -> str:
    """The language of a BCP 47 tag or a POSIX locale: "pt" for "pt-BR" and "pt_BR"."""
    code = language_tag.strip().lower().replace("_", "-").partition("-")[0]
    return _LANGUAGE_ALIASES.get(code, code)


def substitute_name(
    words: Sequence[str], start: int, end: int, concept: Concept, is_plural: bool = False
) -> list[str]:
    """Replaces the noun `words[start:end]` with `concept`, and makes its article agree.

    "a dog" becomes "an otter", "a small dog" "a small otter", and "a red cake" "red jam".
    """
    before = list(words[:start])
    article_index = len(before) - 1
    if is_plural or not concept.article:  # the article may precede adjectives
        while article_index >= 0 and before[article_index].lower() not in FUNCTION_WORDS:
            article_index -= 1
    if article_index >= 0 and before[article_index].lower() in _INDEFINITE_ARTICLES:
        before[article_index : article_index + 1] = [] if is_plural else concept.article.split()
    return [*before, *(concept.plural if is_plural else concept.name).split(), *words[end:]]
