import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.core.recording import ChapterMarker
from chaptering.core.settings import PromptSettings
from chaptering.prompting.parser import parse_completion
from chaptering.prompting.prompt import build_target


def parse_entries(completion, duration=1000):
    return {marker.start: marker.title for marker in parse_completion(completion, duration)}


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        # The authors' parser cases, with their incorrect expected values corrected.
        ("00:00:00 - Intro\n00:01:00 - Body", {0: "Intro", 60: "Body"}),
        ("00:00:00 - Only one", {0: "Only one"}),
        ("00:01:00 - B\n00:00:00 - A", {0: "A", 60: "B"}),
        ("00:00:00 - A\n00:01:00 - B\n00:01:00 - C", {0: "A", 60: "B"}),
        ("00:00:00 - A\n00:16:40 - At end\n00:16:41 - Past end", {0: "A"}),
        ("00:00 - A\n1:30 - B\n0:01:40 - C", {0: "A", 90: "B", 100: "C"}),
        ("Here you go:\n1. **00:00:00 - A**\n2. **00:01:00 - B**", {0: "A", 60: "B"}),
        (
            "00:00:00 - 00:00:59: A\n00:01:00 - Meet at 10:30:00 sharp\n00:01:30 -\n00:90:00 - Bad",
            {0: "A", 60: "Meet at 10:30:00 sharp"},
        ),
        # Typical output of chat models.
        ("0 - Intro\n754 - Seconds\n13:00 - Minutes", {0: "Intro", 754: "Seconds", 780: "Minutes"}),
        ("```\n- [0:10] `git` in C#\n### 0:20 – *Tea*\n```", {10: "git in C#", 20: "Tea"}),
        ("| Time | Title |\n|---|---|\n| 0:10 | Bread |", {10: "Bread"}),
        ('Chapter 1: 00:00:05 - "Bread"\n2) Salt (0:30)\nOven - 1:00', {5: "Bread", 30: "Salt", 60: "Oven"}),
        ("<think>\n0:10 - Perhaps\n</think>\n0:20 - Surely", {20: "Surely"}),
        ("00:00:10 - 10:30 meeting with Ann", {10: "10:30 meeting with Ann"}),
        ("The video lasts 12:34 and has 3 parts.\n1. Intro", {}),
    ],
)
def test_parse_completion_accepts_format_variants(completion, expected):
    assert parse_entries(completion) == expected


def test_parse_completion_attaches_summary_to_previous_entry():
    completion = "0:00 - A\n**Summary:** First.\n99:00 - Invented\nSummary: Lost.\n0:30 - B"
    assert parse_completion(completion, 60) == [ChapterMarker(0, "A", "First."), ChapterMarker(30, "B")]


def test_parse_completion_accepts_untitled_timestamps():
    assert parse_completion("00:00:00\n00:00:30", 60, titled=False) == [
        ChapterMarker(0, ""),
        ChapterMarker(30, ""),
    ]


@given(
    st.dictionaries(st.integers(0, 170_000), st.from_regex(r"[A-Zé][a-z0-9:&?' ]{0,30}[a-z]", fullmatch=True))
)
def test_parse_completion_round_trips_build_target(chapters):
    markers = [ChapterMarker(start, " ".join(title.split())) for start, title in sorted(chapters.items())]
    assert parse_completion(build_target(markers, PromptSettings()), 172_800) == markers


@given(
    st.lists(st.sampled_from([*"0159:.,-*|[]() \n", "00:", "12", " - ", "title", "Summary:", "٣"])).map(
        "".join
    )
)
def test_parse_completion_returns_sorted_valid_markers_for_any_text(completion):
    markers = parse_completion(completion, 900)
    starts = [marker.start for marker in markers]
    assert starts == sorted(set(starts))
    assert all(0 <= marker.start < 900 and marker.title for marker in markers)
