from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chaptering.core.options import Options
from chaptering.core.recording import Slide
from chaptering.models.slides.grouping import select_starts
from chaptering.models.slides.titles import correct_terms, select_heading

BODY = "Enough body text to be an ordinary slide"
TOPICS = [f"{first}{second}ology" for first in ("ba", "ke", "di", "mo", "ru") for second in "bcdfglmn"]


def build_slides(*entries):
    """Return consecutive slides from `entries` of (seconds, heading) or (seconds, heading, text)."""
    slides, start = [], 0
    for seconds, heading, *text in entries:
        slides.append(Slide(start, start + seconds, heading, text[0] if text else BODY))
        start += seconds
    return slides


def select(slides, speech_starts=(), **options):
    return select_starts(slides, speech_starts, slides[-1].end, Options(**options))


def test_start_lands_on_heading_change_and_not_on_nearby_speech_start():
    slides = build_slides((108, "Logic gates"), (200, "Programmable devices"))
    assert select(slides, [0, 144]) == [0, 108]


def test_continuation_and_brief_return_start_no_chapter():
    slides = build_slides(
        (100, "Sorting"), (100, "Sorting (cont.)"), (100, "Graphs"), (20, "Sorting"), (100, "Graphs (2/2)")
    )
    assert select(slides) == [0, 200]


def test_forty_slides_are_grouped_at_section_slides_and_outline_items():
    entries = [(60, topic) for topic in TOPICS]
    entries[0] = (60, "Outline", f"{TOPICS[22]}\nConclusions")
    entries[13] = (10, "Neural networks", "")
    slides = build_slides(*entries)
    starts = select(slides)
    assert 6 <= len(starts) <= 15
    assert {slides[13].start, slides[22].start} <= set(starts)
    end = starts[starts.index(slides[13].start) + 1]
    assert select_heading(slides, slides[13].start, end) == "Neural networks"


def test_speech_starts_divide_spans_without_headings():
    assert select(build_slides((900, "")), [0, 300, 600]) == [0, 300, 600]


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.integers(1, 300), st.sampled_from(["", "Example", *TOPICS[:4]])), min_size=1),
    st.none() | st.integers(1, 8),
    st.integers(10, 60),
)
def test_starts_satisfy_count_and_min_length(entries, count, min_length):
    slides = build_slides(*entries)
    if starts := select(slides, chapters=count, min_length=min_length):
        assert starts[0] == 0 and count in (None, len(starts))
        assert all(end - start >= min_length for start, end in pairwise([*starts, slides[-1].end]))
    else:
        assert slides[-1].end < 2 * (count or 1) * min_length


def test_select_heading_prefers_specific_heading_and_requires_coverage():
    slides = build_slides((40, "Example"), (60, "Pumping lemma (cont.)"), (900, ""))
    assert select_heading(slides, 0, 100) == "Pumping lemma"
    assert select_heading(slides, 0, 1000) == ""


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Proof by contour positive", "Proof by contrapositive"),
        ("Karatsooba multiplication", "Karatsuba multiplication"),
        ("A conversation", "A conversation"),
        ("Contrapositives", "Contrapositives"),
        ("A contrapositive", "A contrapositive"),
    ],
)
def test_correct_terms_respells_only_homophones(title, expected):
    slides = build_slides((10, "Contrapositive", "Karatsuba conversion"), (10, "Karatsuba", "conversion"))
    assert correct_terms(title, slides) == expected
