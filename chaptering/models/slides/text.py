"""Comparison of slide texts, tolerant of OCR errors."""

from difflib import SequenceMatcher

import regex

_TERM = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]|[\p{L}\p{M}\p{N}]+")
_CONTINUATION_SUFFIX = regex.compile(
    r"[\s,:–—-]*(?:[(\[](?:cont\w*(?:['’]d)?|ctd|forts\w*|suite|続き|续|\d+\s*(?:/|of)\s*\d+|\d)\.?[)\]]"
    r"|\b(?:cont\.|cont['’]?d\.?|ctd\.?|continued))[\s.…]*$",
    regex.IGNORECASE,
)
_MIN_HEADING_SIMILARITY = 0.9


def split_terms(text: str) -> list[str]:
    """Return the case-folded words of `text`. Each Chinese or Japanese character is one term."""
    return _TERM.findall(text.casefold())


def normalize_key(text: str) -> str:
    """Return the case-folded letters and digits of `text`."""
    return "".join(split_terms(text))


def strip_continuation(heading: str) -> str:
    """Remove a suffix such as "(cont.)" or "(2/3)" from `heading`."""
    return _CONTINUATION_SUFFIX.sub("", heading).rstrip(" :：")


def is_same_heading(first: str, second: str) -> bool:
    """Return whether two headings differ only by a continuation suffix or OCR errors, and not in numbers."""
    first, second = (normalize_key(strip_continuation(heading)) for heading in (first, second))
    if regex.findall(r"\d+", first) != regex.findall(r"\d+", second):
        return False
    matcher = SequenceMatcher(None, first, second)
    return matcher.quick_ratio() >= _MIN_HEADING_SIMILARITY and matcher.ratio() >= _MIN_HEADING_SIMILARITY


def extract_trigrams(text: str) -> set[str]:
    key = normalize_key(text)
    return {key[index : index + 3] for index in range(len(key) - 2)}


def compute_containment(part: str, whole: str) -> float:
    """Return the fraction of the character trigrams of `part` that occur in `whole`; 1 if it has none."""
    trigrams = extract_trigrams(part)
    return len(trigrams & extract_trigrams(whole)) / len(trigrams) if trigrams else 1
