"""Rejects titles that cut a name or a hyphenated word, or that relate a name to words said elsewhere."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from chaptering.models.light.title_normalization import extract_stems

_WORD_PART = re.compile(r"(\w+)")
_WINDOW_SENTENCES = 3


class _WordPart(NamedTuple):
    """A word, or a part of a hyphenated word. `left` and `right` hold a neighbor with its separator."""

    text: str
    left: str
    right: str


class CompoundIndex:
    """The words that a transcript uses only inside one name or one hyphenated word, as York in New York."""

    def __init__(self, sentences: Sequence[str]) -> None:
        names = {name.lower() for sentence in sentences for name in _find_name_bigrams(sentence)}
        self._required_neighbors: dict[str, tuple[str, str]] = {}
        for sentence in sentences:
            for text, left, right in _split_word_parts(sentence):
                left = left if left.endswith("-") or left + text in names else ""
                right = right if right.startswith("-") or text + right in names else ""
                first_left, first_right = self._required_neighbors.get(text, (left, right))
                self._required_neighbors[text] = (left * (left == first_left), right * (right == first_right))

    def is_intact(self, title: str) -> bool:
        """Return whether each word of `title` has the neighbors that it always has in the transcript."""
        return all(
            required in ("", actual)
            for text, *neighbors in _split_word_parts(title)
            for required, actual in zip(self._required_neighbors.get(text, ("", "")), neighbors, strict=True)
        )


class CooccurrenceIndex:
    """The stems of each sentence of one chapter."""

    def __init__(self, sentences: Sequence[str]) -> None:
        self._stems = [extract_stems(sentence) for sentence in sentences]

    def contains(self, title: str) -> bool:
        """Return whether some window of `_WINDOW_SENTENCES` sentences has all the stems of `title`."""
        stems = extract_stems(title)
        matches = [stems & sentence_stems for sentence_stems in self._stems]
        return any(
            stems == match.union(*matches[index + 1 : index + _WINDOW_SENTENCES])
            for index, match in enumerate(matches)
            if match
        )


def _find_name_bigrams(sentence: str) -> Iterator[str]:
    """Yield adjacent capitalized words. A sentence's first word is capitalized regardless, and is skipped."""
    for first, second in pairwise(_WORD_PART.finditer(sentence, sentence.find(" ") + 1)):
        is_adjacent = sentence[first.end() : second.start()] == " "
        if is_adjacent and all(len(word) > 1 and word.istitle() for word in (first[0], second[0])):
            yield f"{first[0]} {second[0]}"


def _split_word_parts(text: str) -> Iterator[_WordPart]:
    pieces = ["", *_WORD_PART.split(text.lower()), ""]  # Words are at the even indices.
    for index in range(2, len(pieces) - 2, 2):
        left = pieces[index - 2] + pieces[index - 1] if pieces[index - 2] else ""
        right = pieces[index + 1] + pieces[index + 2] if pieces[index + 2] else ""
        yield _WordPart(pieces[index], left, right)
