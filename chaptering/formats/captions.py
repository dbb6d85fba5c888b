"""The layout of sentences as caption cues that are short enough to read."""

import html
import math
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

import regex

from chaptering.core.recording import Segment
from chaptering.formats.timestamps import format_timestamp_ms

MAX_LINE_COLUMNS = 42  # A Chinese, Japanese or Korean character takes two.
MAX_CUE_SECONDS = 7.0
_COLUMNS_PER_SECOND = 15  # For a sentence without an end.

# A token cannot be broken, and includes its trailing space. Chinese and Japanese break between characters.
_TOKEN_PATTERN = regex.compile(
    r"[\p{Ps}\p{Pi}]?(?:[\p{Han}\p{Hiragana}\p{Katakana}][ー\p{M}]{0,3}"
    r"|(?:(?![ \p{Han}\p{Hiragana}\p{Katakana}])\X){1,20})"
    r"(?: ?[!?:;»](?= |$)|[\p{Pe}\p{Pf}\p{Term}]){0,3} ?"
)
_CLAUSE_END_PATTERN = regex.compile(r"[\p{Term}—–…][\p{Pe}\p{Pf}\"']* ?$")
_PHRASE_START_PATTERN = regex.compile(
    r"(?i)(?:and|but|or|so|because|that|which|who|when|where|while|if|to|in|on|at|for|with|from|about|as) "
)
_DEPENDENT_WORD_PATTERN = regex.compile(
    r"(?i)(?:a|an|the|of|to|in|on|at|for|with|from|and|or|my|your|our|their|his|its|i|we|they|very) "
)


@dataclass(frozen=True, slots=True)
class CaptionCue:
    start: float
    end: float
    lines: list[str]
    speaker: str | None


def format_srt(sentences: Iterable[Segment]) -> str:
    """Format `sentences` as SubRip. A speaker is named in the text where the speaker changes."""
    return "\n".join(
        "\n".join([str(number), _format_times(cue, ","), *cue.lines, ""])
        for number, cue in enumerate(build_caption_cues(sentences, label_speakers=True), 1)
    )


def format_vtt(sentences: Iterable[Segment]) -> str:
    """Format `sentences` as WebVTT. A speaker is named in a voice tag on every cue."""
    blocks = ["WEBVTT\n"]
    for cue in build_caption_cues(sentences, label_speakers=False):
        voice = f"<v {html.escape(' '.join(cue.speaker.split()), quote=False)}>" if cue.speaker else ""
        text = html.escape("\n".join(cue.lines), quote=False)
        blocks.append(f"{_format_times(cue, '.')}\n{voice}{text}\n")
    return "\n".join(blocks)


def build_caption_cues(sentences: Iterable[Segment], label_speakers: bool) -> Iterator[CaptionCue]:
    """Split each of `sentences` into cues of at most two lines, dividing its time by their width."""
    previous_speaker = None
    for sentence in sentences:
        text = " ".join(sentence.text.split())
        if text and label_speakers and sentence.speaker and sentence.speaker != previous_speaker:
            text = f"{' '.join(sentence.speaker.split())}: {text}"
        previous_speaker = sentence.speaker
        if text:
            yield from _SentenceLayout(text).iter_cues(sentence)


class _SentenceLayout:
    """Break `index` is the position before `tokens[index]`. Spans are half-open ranges of tokens."""

    def __init__(self, text: str) -> None:
        self._tokens = _TOKEN_PATTERN.findall(text)
        self._offsets = [0, *accumulate(map(_count_columns, self._tokens))]

    def iter_cues(self, sentence: Segment) -> Iterator[CaptionCue]:
        total_columns = max(self._offsets[-1], 1)
        duration = sentence.end - sentence.start if sentence.end else total_columns / _COLUMNS_PER_SECOND
        seconds_per_column = max(duration, 0.001) / total_columns
        max_columns = min(2 * MAX_LINE_COLUMNS, MAX_CUE_SECONDS / seconds_per_column)
        first = 0
        while first < len(self._tokens):
            end = self._find_cue_end(first, max_columns)
            start_time, end_time = (
                sentence.start + self._offsets[i] * seconds_per_column for i in (first, end)
            )
            lines = self._break_lines(first, end)
            yield CaptionCue(start_time, min(end_time, start_time + MAX_CUE_SECONDS), lines, sentence.speaker)
            first = end

    def _find_cue_end(self, first: int, max_columns: float) -> int:
        """Return the break that is nearest to an equal division of the remaining text and ends a phrase."""
        candidates = [first + 1]
        for end in range(first + 2, len(self._tokens) + 1):
            if self._offsets[end] - self._offsets[first] > max_columns or not self._fits_two_lines(
                first, end
            ):
                break
            candidates.append(end)
        if candidates[-1] == len(self._tokens):
            return candidates[-1]
        remaining_columns = self._offsets[-1] - self._offsets[first]
        ideal_columns = remaining_columns / max(2, math.ceil(remaining_columns / max_columns))
        return self._select_break(candidates, self._offsets[first] + ideal_columns, max_columns)

    def _break_lines(self, first: int, end: int) -> list[str]:
        breaks = [first, end]
        if not self._fits_line(first, end) and (candidates := list(self._iter_line_breaks(first, end))):
            middle_offset = (self._offsets[first] + self._offsets[end]) / 2
            breaks.insert(1, self._select_break(candidates, middle_offset, MAX_LINE_COLUMNS))
        return ["".join(self._tokens[start:stop]).strip() for start, stop in pairwise(breaks)]

    def _fits_line(self, first: int, end: int) -> bool:
        trailing_columns = self._tokens[end - 1].endswith(" ")
        return self._offsets[end] - self._offsets[first] - trailing_columns <= MAX_LINE_COLUMNS

    def _fits_two_lines(self, first: int, end: int) -> bool:
        return self._fits_line(first, end) or any(self._iter_line_breaks(first, end))

    def _iter_line_breaks(self, first: int, end: int) -> Iterator[int]:
        return (i for i in range(first + 1, end) if self._fits_line(first, i) and self._fits_line(i, end))

    def _select_break(self, candidates: list[int], ideal_offset: float, scale_columns: float) -> int:
        def compute_cost(index: int) -> float:
            distance = abs(self._offsets[index] - ideal_offset) / scale_columns
            return distance + _compute_break_penalty(self._tokens[index - 1], self._tokens[index])

        return min(candidates, key=compute_cost)


def _compute_break_penalty(before: str, after: str) -> float:
    """Return the cost of a break between two tokens, as a fraction of a full line or cue."""
    if (
        not before.endswith(" ")
        and before[-1].isalpha()
        and _count_columns(before[-1]) + _count_columns(after[0]) < 3
    ):
        return 3  # Within a long word.
    if _CLAUSE_END_PATTERN.search(before):
        return 0
    if _DEPENDENT_WORD_PATTERN.fullmatch(before):
        return 0.7
    return 0.2 if _PHRASE_START_PATTERN.fullmatch(after) else 0.4


@lru_cache(4096)
def _count_columns(text: str) -> int:
    return sum(
        1 + (unicodedata.east_asian_width(character) in "WF")
        for character in text
        if unicodedata.category(character) != "Mn"
    )


def _format_times(cue: CaptionCue, decimal_separator: str) -> str:
    return " --> ".join(format_timestamp_ms(time, decimal_separator) for time in (cue.start, cue.end))
