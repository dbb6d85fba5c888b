from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.core.errors import PromptTooLongError
from chaptering.core.recording import ChapterMarker
from chaptering.prompting.prompt import Line
from chaptering.prompting.window import WindowResult, iter_sliding_windows

LINES = [Line(60.0 * minute, "ASR", f"line {minute}") for minute in range(20)]


@given(
    st.lists(st.tuples(st.floats(0, 40), st.integers(1, 60)), min_size=1, max_size=80),
    st.integers(20, 400),
    st.randoms(),
)
def test_sliding_windows_cover_all_lines_for_any_completion(steps, max_window_tokens, rng):
    times = list(accumulate(gap for gap, _ in steps))
    lines = [Line(time, "ASR", str(index)) for index, time in enumerate(times)]
    token_counts = [size for _, size in steps]
    duration = times[-1] + 5

    def generate_markers(window):
        seconds = range(int(window.end - window.start))
        starts = sorted(rng.sample(seconds, min(len(seconds), rng.randint(0, 3))))
        return WindowResult(
            [ChapterMarker(window.start + start, "title") for start in starts], rng.random() < 0.2
        )

    windows, new_markers = zip(
        *iter_sliding_windows(lines, token_counts, max_window_tokens, duration, generate_markers), strict=True
    )
    assert {line for window in windows for line in window.lines} == set(lines)
    assert windows[-1].end == duration
    assert len(windows) <= len(lines)
    for window in windows:
        assert (
            len(window.lines) == 1
            or sum(token_counts[int(line.text)] for line in window.lines) <= max_window_tokens
        )
    starts = [marker.start for markers in new_markers for marker in markers]
    assert starts == sorted(set(starts))


def test_sliding_window_restarts_at_last_marker_and_keeps_earlier_title():
    def generate_markers(window):
        return WindowResult(
            [
                ChapterMarker(window.start, f"opens {window.start:g}"),
                ChapterMarker(window.start + 420, "late"),
            ]
        )

    windows, new_markers = zip(
        *iter_sliding_windows(LINES, [1] * 20, 10, 1300, generate_markers), strict=True
    )
    assert [(window.start, window.end) for window in windows] == [(0, 600), (420, 1020), (840, 1300)]
    assert [marker.title for markers in new_markers for marker in markers] == [
        "opens 0",
        "late",
        "late",
        "late",
    ]


def test_sliding_window_resumes_at_last_marker_after_truncation():
    def generate_markers(window):
        return WindowResult([ChapterMarker(window.start + 480, "next")], is_truncated=window.start == 0)

    assert [
        window.start for window, _ in iter_sliding_windows(LINES, [1] * 20, 100, 1200, generate_markers)
    ] == [
        0,
        480,
    ]


def test_sliding_window_shrinks_until_prompt_fits():
    def generate_markers(window):
        if len(window.lines) > 6:
            raise PromptTooLongError("too long")
        return WindowResult([])

    assert [
        len(window.lines) for window, _ in iter_sliding_windows(LINES, [1] * 20, 100, 1200, generate_markers)
    ] == [5] * 4


def test_sliding_window_raises_when_single_line_exceeds_context():
    def generate_markers(window):
        raise PromptTooLongError("too long")

    with pytest.raises(PromptTooLongError):
        list(iter_sliding_windows(LINES, [1] * 20, 100, 1200, generate_markers))
