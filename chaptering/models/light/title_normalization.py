"""Checks titles against the vocabulary of their transcript, and restores its casing."""

import re
from collections.abc import Sequence
from itertools import pairwise

from chaptering.core.recording import Segment
from chaptering.models.light.english_word_lists import HEADING_WORDS, STOP_WORDS
from chaptering.models.light.tokenization import collect_spellings, split_words, stem_word

_GENERIC_WORDS = STOP_WORDS | HEADING_WORDS
_WORD = re.compile(r"(\w+(?:[.-]\w+)*)")
_BIGRAM = re.compile(r"(?<![\w.-])(?=(\w+) (\w+(?:[.-]\w+)*))")
_MIXED_CASE = re.compile("[a-z][A-Z]")
_CAPITALIZED_BIGRAM = re.compile(r"(?<=\w )(?=([A-Z][a-z]+) ([A-Z][a-z]+))")


def extract_stems(text: str) -> set[str]:
    """Return the stems of the words in `text`, other than stop words and generic heading words."""
    words = (word for word in split_words(text.lower()) if word not in _GENERIC_WORDS)
    return {stem_word(part) for word in words for part in word.split("-") if part not in _GENERIC_WORDS}


class TitleNormalizer:
    def __init__(self, sentences: Sequence[Segment], context: str = "") -> None:
        """`context` is the creator's own text. Its mixed-case words, such as LoRA, set the casing."""
        self._spellings = collect_spellings(sentences)
        self._spellings |= {
            word.lower(): word
            for word in split_words(context)
            if word.lower() in self._spellings and _MIXED_CASE.search(word)
        }
        self._stems = extract_stems(" ".join(self._spellings))
        self._bigram_spellings = {  # Such as New York, whose words may be lowercase elsewhere.
            (first.lower(), second.lower()): (first, second)
            for sentence in sentences
            for first, second in _CAPITALIZED_BIGRAM.findall(sentence.text)
        }
        words = _WORD.findall(" ".join(sentence.text for sentence in sentences).lower())
        self._name_bigrams = {bigram for bigram in pairwise(words) if all(map(self._is_name, bigram))}

    def is_grounded(self, title: str) -> bool:
        """Return whether the transcript contains each stem of `title`, and each pair of adjacent names."""
        name_bigrams = {
            bigram for bigram in _BIGRAM.findall(title.lower()) if all(map(self._is_name, bigram))
        }
        return extract_stems(title) <= self._stems and name_bigrams <= self._name_bigrams

    def has_name(self, title: str) -> bool:
        """Return whether `title` has a word that the transcript usually capitalizes."""
        return any(map(self._is_name, _WORD.findall(title.lower())))

    def restore_casing(self, title: str) -> str:
        """Return `title` with each word cased as in the transcript."""
        parts = _WORD.split(title.replace("’", "'"))
        words = parts[1::2]
        parts[1::2] = map(self._get_spelling, words)
        for index, bigram in enumerate(pairwise(map(str.lower, words))):
            if bigram in self._bigram_spellings:
                parts[2 * index + 1], parts[2 * index + 3] = self._bigram_spellings[bigram]
        return "".join(parts)

    def _is_name(self, word: str) -> bool:
        return word not in _GENERIC_WORDS and word.isalpha() and self._spellings.get(word, "").istitle()

    def _get_spelling(self, word: str) -> str:
        lowercase = word.lower()
        if len(word) == 1 and lowercase != "i":
            return lowercase if lowercase in "as" else word
        if lowercase in _GENERIC_WORDS and lowercase != "i" and not (word.isupper() and len(word) == 2):
            return lowercase
        return self._spellings.get(lowercase, lowercase if word.istitle() else word)


def clean_title(title: str) -> str:
    """Strip outer punctuation from `title`, and capitalize its first word if that is all lowercase."""
    title = title.strip(" .,:;-–&/")
    return title[:1].upper() + title[1:] if title.partition(" ")[0].islower() else title
