"""Selects a reel's segments by score, without cutting inside a sentence."""

import heapq
import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from chaptering.core.recording import Segment, Span

_MIN_SEGMENT_SECONDS = 2.0
_MAX_SILENT_SEGMENT_SECONDS = 5.0
_SPEECH_PADDING_SECONDS = 0.25  # Added on both sides of a sentence, because its timestamps are inexact.


@dataclass(frozen=True)
class TimeSeries:
    """`values` sampled at equal steps over `duration` seconds."""

    values: np.ndarray
    duration: float

    def compute_mean(self, start: float, end: float) -> float:
        steps_per_second = len(self.values) / self.duration
        first = min(int(start * steps_per_second + 1e-6), len(self.values) - 1)
        return float(self.values[first : max(math.ceil(end * steps_per_second - 1e-6), first + 1)].mean())


@dataclass(frozen=True)
class CandidateSegment:
    start: float
    end: float
    score: float
    is_idle: bool  # It has neither speech nor motion.

    @property
    def length(self) -> float:
        return self.end - self.start

    @property
    def sort_key(self) -> tuple[bool, float]:
        return self.is_idle, -self.score


def build_candidates(
    scores: TimeSeries, motion: TimeSeries, cuts: Sequence[float], sentences: Sequence[Segment]
) -> list[CandidateSegment]:
    """Partition the video into candidates, between `sentences` and, outside speech, at `cuts`."""
    speech_spans = _get_speech_spans(sentences, scores.duration)
    edges = [0.0, *(edge for span in speech_spans for edge in span), scores.duration]
    split_times = sorted(
        {
            *edges,
            *(
                time
                for gap in zip(edges[::2], edges[1::2], strict=True)
                for time in _split_silence(*gap, cuts)
            ),
        }
    )
    starts = [0.0]
    for time in split_times:
        if time - starts[-1] >= _MIN_SEGMENT_SECONDS and scores.duration - time >= _MIN_SEGMENT_SECONDS:
            starts.append(time)
    speech_indices = {bisect_right(starts, start) - 1 for start, _ in speech_spans}
    return [
        CandidateSegment(
            start,
            end,
            scores.compute_mean(start, end),
            index not in speech_indices and motion.compute_mean(start, end) < 0.25,
        )
        for index, (start, end) in enumerate(pairwise([*starts, scores.duration]))
    ]


def select_segments(
    candidates: Sequence[CandidateSegment], length: float, chapter_starts: Sequence[float] = (0,)
) -> list[Span]:
    """Select the top `candidates` that fit in `length` seconds, and merge adjacent ones.

    Each chapter gets time in proportion to its length. A candidate's value is its score per second, so
    greedy selection is close to the knapsack optimum.
    """
    active_segments = [candidate for candidate in candidates if not candidate.is_idle]
    if (
        sum(candidate.length for candidate in active_segments) > length
    ):  # Prefer a shorter reel to idle segments.
        candidates = active_segments
    queues_by_chapter: dict[int, list[CandidateSegment]] = {}
    for candidate in sorted(candidates, key=lambda candidate: candidate.sort_key, reverse=True):
        queues_by_chapter.setdefault(
            bisect_right(chapter_starts, (candidate.start + candidate.end) / 2), []
        ).append(candidate)
    chapter_seconds = {
        chapter: sum(candidate.length for candidate in queue) for chapter, queue in queues_by_chapter.items()
    }
    chapter_heap = sorted(
        (queue[-1].is_idle, 0.0, queue[-1].sort_key, chapter) for chapter, queue in queues_by_chapter.items()
    )
    selected, remaining_seconds = [], length + 1e-6
    while chapter_heap:
        _, selected_fraction, _, chapter = heapq.heappop(chapter_heap)
        queue = queues_by_chapter[chapter]
        candidate = queue.pop()
        if candidate.length <= remaining_seconds:
            selected.append(candidate)
            remaining_seconds -= candidate.length
            selected_fraction += candidate.length / chapter_seconds[chapter]
        if queue:
            heapq.heappush(chapter_heap, (queue[-1].is_idle, selected_fraction, queue[-1].sort_key, chapter))
    return _merge_adjacent(sorted(selected, key=lambda candidate: candidate.start))


def _get_speech_spans(sentences: Sequence[Segment], duration: float) -> list[tuple[float, float]]:
    """Return the padded span of each of `sentences`. A pause shorter than both paddings is split equally."""
    spans: list[tuple[float, float]] = []
    for sentence, next_sentence in pairwise([*sentences, Segment(math.inf, None, "")]):
        end = next_sentence.start if sentence.end is None else sentence.end
        start = max(sentence.start - _SPEECH_PADDING_SECONDS, spans[-1][1] if spans else 0)
        end = min(end + _SPEECH_PADDING_SECONDS, max(end, (end + next_sentence.start) / 2), duration)
        if start < end:
            spans.append((start, end))
    return spans


def _split_silence(start: float, end: float, cuts: Sequence[float]) -> list[float]:
    """Return split times from `start` to `end` seconds: the `cuts`, and uniform splits of long shots."""
    inner_cuts = cuts[bisect_right(cuts, start) : bisect_right(cuts, end)]
    return [
        float(time)
        for first, last in pairwise([start, *inner_cuts, end])
        for time in np.linspace(
            first, last, math.ceil((last - first) / _MAX_SILENT_SEGMENT_SECONDS), endpoint=False
        )
    ]


def _merge_adjacent(candidates: list[CandidateSegment]) -> list[Span]:
    runs: list[list[CandidateSegment]] = []
    for candidate in candidates:
        if not runs or runs[-1][-1].end < candidate.start:
            runs.append([])
        runs[-1].append(candidate)
    return [
        Span(
            run[0].start,
            run[-1].end,
            float(
                np.average(
                    [candidate.score for candidate in run], weights=[candidate.length for candidate in run]
                )
            ),
        )
        for run in runs
    ]
