"""A sliding window that fits a recording of any length into a limited context."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from chaptering.core.errors import PromptTooLongError
from chaptering.core.recording import ChapterMarker
from chaptering.prompting.prompt import Line, Window

_OVERLAP_FRACTION = 0.08  # Of a window, on each side.


@dataclass(frozen=True)
class WindowResult:
    markers: list[ChapterMarker]  # Starts are seconds from the start of the recording.
    is_truncated: bool = False  # Whether the completion reached the token limit.


def iter_sliding_windows(
    lines: Sequence[Line],
    token_counts: Sequence[int],
    max_window_tokens: int,
    duration: float,
    generate_markers: Callable[[Window], WindowResult],
    start: float = 0,
) -> Iterator[tuple[Window, list[ChapterMarker]]]:
    """Yield each window and its new markers, until all `lines` are covered.

    `token_counts` has the length of each line, and the lines span `start` to `duration` seconds. The next
    window starts at the last marker, whose chapter may be incomplete, but advances by at least half a window
    (a quarter after truncation), so the work is linear in the length.
    """
    cumulative_tokens = [0, *accumulate(token_counts)]
    line_seconds = [int(line.time) for line in lines]
    start_index, inside_chapter = 0, False
    while True:
        stop_index = bisect_right(cumulative_tokens, cumulative_tokens[start_index] + max_window_tokens) - 1
        stop_index = min(max(stop_index, start_index + 1), len(lines))
        end = max(line_seconds[stop_index], start + 1) if stop_index < len(lines) else duration
        window = Window(start, min(end, duration), lines[start_index:stop_index])
        try:
            result = generate_markers(window)
        except PromptTooLongError:
            if stop_index - start_index <= 1:
                raise
            max_window_tokens = (cumulative_tokens[stop_index] - cumulative_tokens[start_index]) // 2
            continue
        markers = result.markers
        # A chapter at the very start of this window continues the last chapter of the previous window.
        yield window, [marker for marker in markers if marker.start > start or not inside_chapter]
        is_finished = stop_index == len(lines) and not result.is_truncated
        inside_chapter = bool(markers)
        if markers:
            min_next_index = start_index + math.ceil(len(window.lines) / (4 if result.is_truncated else 2))
            min_next_start = line_seconds[min_next_index] if min_next_index < len(lines) else duration
            marker_index = bisect_left(line_seconds, int(markers[-1].start))
            start_index = min(max(marker_index, min_next_index), stop_index)
            start = max(markers[-1].start, min_next_start)
        else:
            start_index, start = stop_index, window.end
        if is_finished or start_index == len(lines) or start >= duration:
            return


def split_overlapping_ranges(
    token_counts: Sequence[int], max_window_tokens: int
) -> list[tuple[range, range]]:
    """Split lines into similar windows. Returns each one's line indexes, and those that it decides.

    The decided ranges partition the lines. The overlap shows a model both sides of a start near their ends.
    """
    cumulative_tokens = [0, *accumulate(token_counts)]
    total_tokens, line_count = cumulative_tokens[-1], len(token_counts)
    if total_tokens <= max_window_tokens:
        return [(range(line_count), range(line_count))]
    window_count = math.ceil(total_tokens / (max_window_tokens * (1 - 2 * _OVERLAP_FRACTION)))
    cuts = {
        bisect_left(cumulative_tokens, total_tokens * index / window_count) for index in range(window_count)
    }
    ranges = []
    for first, stop in pairwise(sorted(cuts | {line_count})):
        overlap_tokens = max(max_window_tokens - cumulative_tokens[stop] + cumulative_tokens[first], 0) // 2
        overlap_tokens = min(overlap_tokens, math.ceil(_OVERLAP_FRACTION * max_window_tokens))
        window_first = bisect_left(cumulative_tokens, cumulative_tokens[first] - overlap_tokens)
        window_stop = bisect_right(cumulative_tokens, cumulative_tokens[stop] + overlap_tokens) - 1
        ranges.append((range(window_first, window_stop), range(first, stop)))
    return ranges
