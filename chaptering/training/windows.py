"""Converts a chaptered recording into the prompts that inference sends, and their target completions."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from chaptering.core.recording import ChapterMarker
from chaptering.core.settings import PromptSettings
from chaptering.datasets.example import Example
from chaptering.prompting.prompt import Line, Window, build_lines, build_prompt, build_target, format_line
from chaptering.training.data_order import PromptCompletion

CountTokens = Callable[[list[str]], list[int]]


def build_training_pairs(
    example: Example, prompt_settings: PromptSettings, max_window_tokens: int, count_tokens: CountTokens
) -> list[PromptCompletion]:
    """Return one pair per window of at most `max_window_tokens` tokens, or none if `example` has no text."""
    lines = [line for line in build_lines(example.recording, prompt_settings) if line.time < example.duration]
    if not lines:
        return []
    token_counts = count_tokens([format_line(line, prompt_settings) + "\n" for line in lines])
    chapter_markers = [
        ChapterMarker(int(chapter.start), " ".join(chapter.title.split()))
        for chapter in example.chapters
        if chapter.start < chapter.end
    ]
    return [
        PromptCompletion(
            build_prompt(window, prompt_settings), build_target(window_markers, prompt_settings, window.start)
        )
        for window in split_at_chapters(
            lines,
            token_counts,
            max_window_tokens,
            [marker.start for marker in chapter_markers],
            example.duration,
        )
        if (window_markers := _get_window_markers(window, chapter_markers))
    ]


def split_at_chapters(
    lines: Sequence[Line],
    token_counts: Sequence[int],
    max_window_tokens: int,
    starts: Sequence[float],
    duration: float,
) -> Iterator[Window]:
    """Split `lines` into windows of whole chapters. Only a chapter over `max_window_tokens` is split
    inside.
    """
    cumulative_tokens = [0, *accumulate(token_counts)]
    line_seconds = [int(line.time) for line in lines]
    start_index, start = 0, 0.0
    while (
        stop_index := max(
            bisect_right(cumulative_tokens, cumulative_tokens[start_index] + max_window_tokens) - 1,
            start_index + 1,
        )
    ) < len(lines):
        end = max(
            (time for time in starts if line_seconds[start_index] < time <= line_seconds[stop_index]),
            default=None,
        )
        if end is None:
            end = line_seconds[stop_index]
        else:
            stop_index = bisect_left(line_seconds, end)
        yield Window(start, end, lines[start_index:stop_index])
        start_index, start = stop_index, end
    yield Window(start, duration, lines[start_index:])


def _get_window_markers(window: Window, chapter_markers: list[ChapterMarker]) -> list[ChapterMarker]:
    """Return the marker of the chapter in progress at the start of `window`, and those that start in it."""
    earlier_markers = [marker for marker in chapter_markers if marker.start <= window.start]
    return earlier_markers[-1:] + [
        marker for marker in chapter_markers if window.start < marker.start < window.end
    ]
