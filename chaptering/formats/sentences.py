"""Sentence segmentation that is independent of how a file divides speech into cues."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby, pairwise
from operator import attrgetter

from chaptering.core.recording import Segment

MAX_SENTENCE_CHARACTERS = 300
_PART_CHARACTERS = (60, 200)  # The minimum and maximum part of a longer span.
_MIN_SILENCE_SECONDS = 3.0  # Ends a sentence, whatever the punctuation.
_MIN_PAUSE_SECONDS = 1.0  # A split point in a long span. Shorter gaps vary with the file format.

# Speech rates in UTF-8 bytes, which vary less between scripts than characters do.
_TYPICAL_BYTES_PER_SECOND = 15.0
_MIN_BYTES_PER_SECOND = 6.0

# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED_SCRIPT = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
)
_SENTENCE_END = re.compile(r"""[.?!…؟۔।։።]["'”’“»)\]]{0,3} (?![»”])|[。？！][」』”’）]{0,3}+(?![。？！]) ?""")
_ABBREVIATION = re.compile(
    r"(?<![\w'’])(?:Mrs?|Ms|Dr|Prof|St|Mt|Jr|Sr|Sen|Rep|Gov|Gen|Mme|Nr|vs|bzw|ca|[A-HJ-Z]|\w\.\w)\Z"
)
# Split points for a span with no pause, in order of preference.
_SPLIT_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"[.?!…] ",
        r"(?<=[a-z]) (?=(?:So|And|But|Okay|Now|Well|Yeah|The|This|That|It|We|You|They|What|If)\b)",
        r"[,;:—–] |[，、；] ?",
        r" (?=(?:so|okay|now|but|anyway|because)\b)",
        r" (?=and\b)",
        r" ",
    )
]

_Span = tuple[float, float, str, str | None]  # Start, end, text and speaker.


def split_sentences(cues: Iterable[Segment]) -> list[Segment]:
    """Regroup `cues` into sentences. Times inside a cue are interpolated, and missing ends are estimated."""
    timed_text = _TimedText(_build_spans(cues))
    boundaries = sorted(
        {0, len(timed_text.text), *_iter_sentence_ends(timed_text.text), *timed_text.iter_turn_offsets()}
    )
    split_offsets = [
        offset
        for start_offset, end_offset in pairwise(boundaries)
        for offset in _iter_split_offsets(timed_text, start_offset, end_offset)
    ]
    return [
        timed_text.get_segment(start_offset, end_offset)
        for start_offset, end_offset in pairwise([0, *split_offsets])
    ]


def join_lines(texts: Iterable[str]) -> str:
    """Join `texts` into one line, with spaces only where the script uses them."""
    return "".join(_append_spaces([line for text in texts if (line := " ".join(text.split()))])).rstrip()


def _append_spaces(texts: list[str]) -> list[str]:
    return [
        text if UNSPACED_SCRIPT.match(text[-1]) and UNSPACED_SCRIPT.match(following) else text + " "
        for text, following in pairwise([*texts, ""])
    ]


def _build_spans(cues: Iterable[Segment]) -> list[_Span]:
    """Return non-overlapping spans. Cues with the same start share their time by the length of their text."""
    groups: list[list[Segment]] = []
    for cue in cues:
        if not cue.text or cue.text.isspace():
            continue
        if not groups or cue.start > groups[-1][0].start:
            groups.append([])
        groups[-1].append(cue)

    spans: list[_Span] = []
    for index, group in enumerate(groups, 1):
        start = group[0].start
        ends = [cue.end for cue in group if cue.end is not None and cue.end >= start]
        text = " ".join(group[0].text.split()) if len(group) == 1 else join_lines(cue.text for cue in group)
        byte_count = len(text.encode(errors="replace"))
        if index < len(groups):
            end = min(
                max(ends, default=start + 1 + byte_count / _MIN_BYTES_PER_SECOND), groups[index][0].start
            )
        else:
            end = max(ends, default=start + byte_count / _TYPICAL_BYTES_PER_SECOND)
        spans += (
            [(start, end, text, group[0].speaker)] if len(group) == 1 else _split_turns(group, start, end)
        )
    return spans


def _split_turns(cues: list[Segment], start: float, end: float) -> list[_Span]:
    """Divide the time from `start` to `end` among the speaker turns of `cues`."""
    turns = [
        (join_lines(cue.text for cue in turn), speaker)
        for speaker, turn in groupby(cues, attrgetter("speaker"))
    ]
    offsets = list(accumulate(len(text) + 1 for text, _ in turns))
    times = [start, *(start + (end - start) * offset / offsets[-1] for offset in offsets[:-1]), end]
    return [(*time_range, *turn) for time_range, turn in zip(pairwise(times), turns, strict=True)]


class _TimedText:
    """The concatenated text of all spans, with a mapping from character offset to seconds."""

    def __init__(self, spans: list[_Span]) -> None:
        texts = _append_spaces([text for _, _, text, _ in spans])
        self.text = "".join(texts)
        self._spans = spans
        self._offsets = [0, *accumulate(map(len, texts))]
        self._gaps = [
            0.0,
            *(round(round(later[0], 3) - round(earlier[1], 3), 3) for earlier, later in pairwise(spans)),
        ]

    def iter_turn_offsets(self) -> Iterator[int]:
        """Yield the offset of each span that follows a silence or has another speaker."""
        return (
            self._offsets[index]
            for index, (earlier, later) in enumerate(pairwise(self._spans), 1)
            if self._gaps[index] >= _MIN_SILENCE_SECONDS or earlier[3] != later[3]
        )

    def find_longest_pause(self, start_offset: int, end_offset: int) -> int | None:
        indices = range(bisect_left(self._offsets, start_offset), bisect_right(self._offsets, end_offset))
        index = max(indices, key=self._gaps.__getitem__, default=0)
        return self._offsets[index] if self._gaps[index] >= _MIN_PAUSE_SECONDS else None

    def get_segment(self, start_offset: int, end_offset: int) -> Segment:
        index = bisect_right(self._offsets, start_offset) - 1
        start = self._interpolate_time(index, start_offset)
        end = self._interpolate_time(bisect_left(self._offsets, end_offset) - 1, end_offset)
        return Segment(start, end, self.text[start_offset:end_offset].strip(), self._spans[index][3])

    def _interpolate_time(self, index: int, offset: int) -> float:
        start, end, _, _ = self._spans[index]
        fraction = (offset - self._offsets[index]) / (self._offsets[index + 1] - self._offsets[index])
        return round(start * (1.0 - fraction) + end * fraction, 3)


def _iter_sentence_ends(text: str) -> Iterator[int]:
    for stop in _SENTENCE_END.finditer(text):
        offset, after = stop.span()
        if text[offset] in ".…" and text[after : after + 1].islower():
            continue
        if text[offset] != "." or not _ABBREVIATION.search(text, max(0, offset - 4), offset):
            yield after


def _iter_split_offsets(timed_text: _TimedText, start_offset: int, end_offset: int) -> Iterator[int]:
    """Yield the end offset of each part of the text from `start_offset` to `end_offset`."""
    while True:
        density = (
            3 if UNSPACED_SCRIPT.match(timed_text.text, start_offset) else 1
        )  # These scripts are denser.
        if end_offset - start_offset <= MAX_SENTENCE_CHARACTERS // density:
            yield end_offset
            return
        min_offset, max_offset = (start_offset + size // density for size in _PART_CHARACTERS)
        start_offset = timed_text.find_longest_pause(min_offset, max_offset) or _find_split_offset(
            timed_text.text, min_offset, max_offset, end_offset
        )
        if start_offset < end_offset:
            yield start_offset


def _find_split_offset(text: str, min_offset: int, max_offset: int, end_offset: int) -> int:
    for pattern in _SPLIT_PATTERNS:
        if offsets := [match.end() for match in pattern.finditer(text, min_offset, max_offset)]:
            return min(offsets, key=lambda offset: abs(2 * offset - min_offset - max_offset))
    # A very long word is kept whole.
    return (
        max_offset
        if text[max_offset] != " " and UNSPACED_SCRIPT.match(text, max_offset - 1)
        else text.find(" ", max_offset, end_offset) + 1 or end_offset
    )
