import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.core.options import Options
from chaptering.core.postprocessing import (
    enforce_min_spacing,
    get_max_chapter_count,
    repair_chapters,
    sanitize_title,
)
from chaptering.core.recording import ChapterMarker, build_chapters
from tests.assertions import assert_valid_chapters

times = st.floats(-10, 4000) | st.integers(0, 100) | st.just(float("nan"))
markers = st.lists(
    st.builds(ChapterMarker, times, st.text(max_size=150) | st.sampled_from(["Same", "same", "Same (2)"]))
)


def repair_pairs(pairs, duration, **options):
    chapters = repair_chapters([ChapterMarker(*pair) for pair in pairs], duration, Options(**options))
    return [(chapter.start, chapter.title) for chapter in chapters]


@given(markers, st.floats(0.1, 3600), st.none() | st.integers(1, 40), st.floats(10, 200))
def test_repair_chapters_returns_valid_chapters_for_any_markers(markers, duration, count, min_length):
    options = Options(chapters=count, min_length=min_length)
    chapters = repair_chapters(markers, duration, options)
    assert_valid_chapters(chapters, duration, min_length)
    if count:
        assert len(chapters) == min(count, get_max_chapter_count(duration, options))
    assert (
        repair_chapters(
            [ChapterMarker(chapter.start, chapter.title) for chapter in chapters], duration, options
        )
        == chapters
    )


@given(st.lists(st.floats(0, 300), min_size=1, max_size=30))
def test_enforce_min_spacing_keeps_every_start(starts):
    spaced_starts = enforce_min_spacing(sorted(starts), 300.5, Options())
    assert len(spaced_starts) == len(starts)
    assert_valid_chapters(
        build_chapters([ChapterMarker(start, str(start)) for start in spaced_starts], 300.5), 300.5
    )


def test_repair_chapters_merges_short_chapter_into_neighbor():
    pairs = [(0, "Jingle"), (4, "Bread"), (60, "Salt"), (118, "Bye")]
    assert repair_pairs(pairs, 120) == [(0, "Bread"), (60, "Salt")]


def test_repair_chapters_keeps_start_of_late_first_chapter():
    assert repair_pairs([(41, "Bread")], 120) == [(0, "Chapter 1"), (41, "Bread")]
    assert repair_pairs([(3, "Bread")], 120) == [(0, "Bread")]


def test_repair_chapters_merges_or_numbers_repeated_title():
    pairs = [(0, "Bread"), (20, "bread"), (40, "Salt"), (60, "Bread")]
    assert repair_pairs(pairs, 120) == [(0, "Bread"), (40, "Salt"), (60, "Bread (2)")]


def test_repair_chapters_returns_one_chapter_under_20_seconds():
    assert len(repair_pairs([(0, "A"), (10, "B")], 19.9)) == 1


def test_repair_chapters_returns_at_most_255_chapters():
    assert len(repair_pairs([(20 * index, str(index)) for index in range(400)], 8000)) == 255


def test_repair_chapters_keeps_requested_starts():
    assert repair_pairs([(5, "A"), (7, "B")], 60, starts=(5, 7)) == [(5, "A"), (7, "B")]


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("two\nlines\x00", "two lines"),
        ("word " * 30, ("word " * 20).strip()),
        ("章" * 40, "章" * 33),
        ("x" * 95 + "🇳🇿", "x" * 95),
    ],
)
def test_sanitize_title_truncates_at_word_or_grapheme_boundary(title, expected):
    assert sanitize_title(title) == expected
