"""Aligns generated chapter markers to the requested start times or titles."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from chaptering.core.options import Options
from chaptering.core.postprocessing import enforce_min_spacing
from chaptering.core.recording import ChapterMarker

_START_TOLERANCE_SECONDS = 2.0  # Prompts truncate times, and windows count from their own start.
_MIN_TITLE_SIMILARITY = 0.85
_MAX_SNAP_SECONDS = 30


def snap_start(start: float, line_times: Sequence[float]) -> float:
    """Return the one of the ascending `line_times` that a prompt shows as `start`, or else the nearest."""
    index = bisect_left(line_times, start)
    if index < len(line_times) and line_times[index] < start + 1:
        return line_times[index]
    nearest = min(
        line_times[max(index - 1, 0) : index + 1], key=lambda time: abs(time - start), default=start
    )
    return nearest if abs(nearest - start) <= _MAX_SNAP_SECONDS else start


def align_markers_to_starts(markers: list[ChapterMarker], starts: Sequence[float]) -> list[ChapterMarker]:
    """Return a marker at each of `starts` (seconds), untitled if none of `markers` is near it."""
    nearest_markers = (
        min(markers, key=lambda marker: abs(marker.start - start), default=ChapterMarker(start, ""))
        for start in starts
    )
    return [
        replace(marker, start=start)
        if abs(marker.start - start) < _START_TOLERANCE_SECONDS
        else ChapterMarker(start, "")
        for start, marker in zip(starts, nearest_markers, strict=True)
    ]


def align_markers_to_titles(
    markers: list[ChapterMarker], duration: float, options: Options
) -> tuple[list[ChapterMarker], list[str]]:
    """Return a marker for each of `options.titles`, and the titles whose starts were interpolated."""
    import numpy as np

    titles = options.titles or ()
    matches: dict[int, ChapterMarker] = {}
    for index, title in enumerate(titles):
        previous_start = max((marker.start for marker in matches.values()), default=-1)
        best_match = max(
            (marker for marker in markers if marker.start > previous_start),
            key=lambda marker: _compute_title_similarity(marker, title),
            default=None,
        )
        if best_match and _compute_title_similarity(best_match, title) >= _MIN_TITLE_SIMILARITY:
            matches[index] = best_match
    anchor_starts = (
        {0: 0.0} | {index: marker.start for index, marker in matches.items()} | {len(titles): duration}
    )
    interpolated_starts = np.interp(range(len(titles)), list(anchor_starts), list(anchor_starts.values()))
    starts = enforce_min_spacing(interpolated_starts.tolist(), duration, options)
    aligned_markers = [
        ChapterMarker(starts[index], title, matches[index].summary if index in matches else None)
        for index, title in enumerate(titles)
    ]
    return aligned_markers, [title for index, title in enumerate(titles) if index not in anchor_starts]


def _compute_title_similarity(marker: ChapterMarker, title: str) -> float:
    return SequenceMatcher(None, marker.title.casefold(), title.casefold()).ratio()
