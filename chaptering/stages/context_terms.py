"""Extracts the names and technical terms of a recording's context, to guide the speech model's spelling."""

import re
from itertools import groupby

from chaptering.models.light.english_word_lists import HEADING_WORDS, STOP_WORDS

_GENERIC_WORDS = STOP_WORDS | HEADING_WORDS
_MAX_TERMS = 20
_MAX_TERM_CHARACTERS = 60
_TOKEN = re.compile(r"\S+://\S+|\w+(?:['’.+-]\w+)*|[^\w\s]|\n")


def extract_terms(context: str) -> list[str]:
    """Return the distinct runs of words in `context` that have an uppercase letter.

    Whisper imitates the language and punctuation of its prompt, so the sentences themselves are left out.
    """
    runs = (" ".join(words) for is_term, words in groupby(_TOKEN.findall(context), _is_term_word) if is_term)
    return [run for run in dict.fromkeys(runs) if len(run) <= _MAX_TERM_CHARACTERS][:_MAX_TERMS]


def _is_term_word(word: str) -> bool:
    lowercase = word.lower()
    return word != lowercase and "://" not in word and lowercase not in _GENERIC_WORDS
