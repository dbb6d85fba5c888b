"""Split a transcript into passages of about one sentence, independently of its cues."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from chaptering.core.recording import Segment

_MIN_WORDS, _MAX_WORDS, _MAX_UNPUNCTUATED_WORDS = 6, 50, 24
_MAX_PAUSE_SECONDS = 4.0  # A longer pause ends a passage, however short it is.
_MAX_SECONDS_PER_CHARACTER = 0.11  # A cue that lasts longer ends in a pause.
_FIRST_WORD_BONUSES = {
    "so": 0.5,
    "now": 0.4,
    "okay": 0.5,
    "alright": 0.5,
    "let's": 0.3,
    "but": 0.2,
    "and": 0.1,
}

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Chinese characters.
_TOKEN = re.compile(rf"[{UNSPACED}]{{1,2}}[、。，！？」]*|[^\s{UNSPACED}]{{1,40}}")
NON_SPEECH_PATTERN = re.compile(
    r"\[[^\]]{0,30}\]|>>|[\ud800-\udfff]"
)  # Sound tags, speaker changes and lone surrogates.
_SENTENCE_END = re.compile(
    r"(?<!\bMr)(?<!\bMs)(?<!\bDr)(?<!\bMrs)(?<!\bvs)(?<!\.\w)([.!?。！？؟।])[\"'”’»」)]*$"
)
_INNER_SPACE = re.compile(rf"(?<=[{UNSPACED}]) (?=[{UNSPACED}])")


class _Word(NamedTuple):
    start: float
    end: float
    text: str
    terminator: str


@dataclass(frozen=True, slots=True)
class Passage:
    start: float
    words: tuple[str, ...]  # In lower case, without punctuation.
    terminator: str  # "?", "." or, where no sentence is known to end, "".

    @property
    def text(self) -> str:
        return _INNER_SPACE.sub("", " ".join(self.words))


def split_passages(transcript: Sequence[Segment]) -> list[Passage]:
    words = list(_iter_timed_words(transcript))
    passages, offset = [], 0
    while offset < len(words):
        lookahead = words[offset : offset + _MAX_WORDS]
        span = lookahead[: _find_passage_length(lookahead)]
        passages.append(Passage(span[0].start, tuple(word.text for word in span), span[-1].terminator))
        offset += len(span)
    return passages


def _normalize_word(token: str) -> str:
    """Return `token` in lower case and without punctuation."""
    if not token.isalnum():
        token = "".join(
            c for c in token.replace("’", "'") if c in "'-" or unicodedata.category(c)[0] in "LMN"
        )
    return token.strip("'-").lower()


def _find_passage_length(words: list[_Word]) -> int:
    """Return how many of `words` make the next passage."""
    pauses = [next_word.start - word.end for word, next_word in pairwise(words)]
    for count, (word, pause) in enumerate(zip(words, pauses, strict=False), 1):
        if pause > _MAX_PAUSE_SECONDS or (word.terminator and count >= _MIN_WORDS):
            return count
    if len(words) < _MAX_WORDS and (words[-1].terminator or len(words) <= _MAX_UNPUNCTUATED_WORDS):
        return len(words)
    return max(
        range(_MIN_WORDS, min(_MAX_UNPUNCTUATED_WORDS, len(words) - 1) + 1),
        key=lambda count: pauses[count - 1] + _FIRST_WORD_BONUSES.get(words[count].text, 0) + count / 200,
    )


def _iter_timed_words(transcript: Sequence[Segment]) -> Iterator[_Word]:
    for index, cue in enumerate(transcript):
        tokens = _TOKEN.findall(NON_SPEECH_PATTERN.sub(" ", cue.text))
        sizes = [max(len(token) + 1, 4) for token in tokens]
        next_start = transcript[index + 1].start if index + 1 < len(transcript) else float("inf")
        end = min(next_start, cue.end or cue.start + sum(sizes) * _MAX_SECONDS_PER_CHARACTER)
        time, seconds_per_character = cue.start, max(end - cue.start, 0) / max(sum(sizes), 1)
        for token, size in zip(tokens, sizes, strict=True):
            if text := _normalize_word(token):
                match = None if token.isalnum() else _SENTENCE_END.search(token)
                terminator = "" if not match else "?" if match[1] in "?？؟" else "."
                yield _Word(time, time + size * seconds_per_character, text, terminator)
            time += size * seconds_per_character
