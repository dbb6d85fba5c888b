"""Splits each chapter's transcript into clauses, words and content phrases, in any script."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, groupby

import stopwordsiso

from chaptering.core.recording import Segment
from chaptering.models.light.english_word_lists import STOP_WORDS, has_profanity, is_english
from chaptering.models.light.passages import NON_SPEECH_PATTERN, UNSPACED

_HIRAGANA = "\u3040-\u309f"  # Mostly grammatical particles, so it separates words.
_WORD = re.compile(
    rf"(?:(?![{_HIRAGANA}])[{UNSPACED}]){{1,12}}"
    rf"|[^\W_{UNSPACED}](?:(?![{UNSPACED}])[\w\u0300-\u036f\u0900-\u0963\u0970-\u0dff]|['’.-](?=\w)){{0,39}}"
)
_CLAUSE_END = re.compile(rf"[,;:!?()\"“”—、。，{_HIRAGANA}]|\. ")
_ELISION = re.compile(r"\b(?:[cdjlmnst]|\w*qu|dell|all|nell|un)['’](?=[aeiouyhéèêàâîô])(?!all\b)", re.I)
_FILLER = re.compile(r"\b(?:u[hm]+|you know,|I mean,|like,|yeah[,.])[,.]? |\b(\w+(?: \w+)?),? (?=\1\b)", re.I)
_SPEAKER_LABEL = re.compile(r"^[A-ZÀ-Þ][\w.'’-]*(?: [A-ZÀ-Þ][\w.'’-]*){0,2} ?: ")
_MIN_SPEAKER_TURNS = 3  # With fewer, the text before a colon is as likely to be a heading.
_SUFFIX = re.compile(r"(?<=\w{3})(?:'s|ing|ed|ies|es|s|ation|ion|ment|ly|y|e)$")
_STOP_WORDS_BY_LANGUAGE = [
    frozenset(stopwordsiso.stopwords(language)) for language in sorted(stopwordsiso.langs() - {"en"})
]

ContentPhrase = tuple[str, ...]  # Consecutive lowercase words that are not stop words.


@dataclass(frozen=True)
class ChapterText:
    """The transcript of one chapter. `clauses` and `phrases` have one entry per sentence."""

    sentences: list[str]
    clauses: list[list[list[str]]]  # Each clause is a list of lowercase words.
    phrases: list[list[ContentPhrase]]
    is_english: bool

    def iter_phrases(self) -> Iterator[ContentPhrase]:
        return chain.from_iterable(self.phrases)


def split_words(text: str) -> list[str]:
    return _WORD.findall(text.replace("’", "'"))


@lru_cache(maxsize=100_000)
def stem_word(word: str) -> str:
    return _SUFFIX.sub("", _SUFFIX.sub("", word))


def collect_spellings(sentences: Sequence[Segment]) -> dict[str, str]:
    """Map each lowercase word to its most frequent casing. A sentence's first word has half the weight."""
    counts: Counter[str] = Counter()
    for sentence in sentences:
        for words in map(split_words, dict.fromkeys([sentence.text, _ELISION.sub("", sentence.text)])):
            counts.update(words[1:] * 2 + [word.lower() if word.istitle() else word for word in words[:1]])
    return {word.lower(): word for word, _ in reversed(counts.most_common())}


def split_chapter_texts(sentences: Sequence[Segment], starts: Sequence[float]) -> list[ChapterText]:
    """Return the text of the chapter at each of `starts`, without speaker labels and filler words."""
    chapters: list[list[str]] = [[] for _ in starts]
    for sentence in _remove_speaker_labels(sentences):
        midpoint = (sentence.start + (math.inf if sentence.end is None else sentence.end)) / 2
        index = bisect_right(starts, min(sentence.start + 2, midpoint))  # Supplied starts are often late.
        text = " ".join(_FILLER.sub("", NON_SPEECH_PATTERN.sub(" ", sentence.text)).split())
        if index and split_words(text):
            chapters[index - 1].append(text)
    clauses_by_chapter = list(map(_split_clauses, chapters))
    words_by_chapter = [list(chain(*chain(*clauses))) for clauses in clauses_by_chapter]
    is_mostly_english = is_english(list(chain(*words_by_chapter)))
    texts = []
    for chapter, clauses, words in zip(chapters, clauses_by_chapter, words_by_chapter, strict=True):
        stop_words = STOP_WORDS if is_english(words) else _select_stop_words(words, is_mostly_english)
        phrases = [_find_content_phrases(sentence_clauses, stop_words) for sentence_clauses in clauses]
        texts.append(ChapterText(chapter, clauses, phrases, stop_words is STOP_WORDS))
    return texts


def _split_clauses(sentences: list[str]) -> list[list[list[str]]]:
    texts = [sentence.lower() for sentence in sentences]
    if not is_english(" ".join(texts).split()):  # In English, d' is part of a name.
        texts = [_ELISION.sub("", text) for text in texts]
    return [list(map(split_words, _CLAUSE_END.split(text))) for text in texts]


def _remove_speaker_labels(sentences: Sequence[Segment]) -> Iterator[Segment]:
    labels = [match[0] if (match := _SPEAKER_LABEL.match(sentence.text)) else "" for sentence in sentences]
    speaker_turns = Counter(labels)
    for sentence, label in zip(sentences, labels, strict=True):
        is_speaker = label and speaker_turns[label] >= _MIN_SPEAKER_TURNS
        yield replace(sentence, text=sentence.text.removeprefix(label)) if is_speaker else sentence


def _select_stop_words(words: Sequence[str], is_mostly_english: bool) -> frozenset[str]:
    """Return the stop word list that overlaps `words` most.

    In a recording that `is_mostly_english`, ASCII words with few matches count as English.
    """
    vocabulary = set(words)
    best = max([STOP_WORDS, *_STOP_WORDS_BY_LANGUAGE], key=lambda stop_words: len(vocabulary & stop_words))
    is_ascii, match_count = all(map(str.isascii, vocabulary)), len(vocabulary & best)
    if not is_ascii and not match_count:
        return frozenset()
    return STOP_WORDS if is_mostly_english and match_count < 4 and is_ascii else best


def _find_content_phrases(clauses: list[list[str]], stop_words: frozenset[str]) -> list[ContentPhrase]:
    def is_content_word(word: str) -> bool:
        return not (word in stop_words or stop_words.issuperset(word.split("-")) or has_profanity(word))

    groups = (group for words in clauses for group in groupby(words, is_content_word))
    return [tuple(phrase) for is_content, phrase in groups if is_content]
