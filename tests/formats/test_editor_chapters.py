"""Chapters from CUE sheets, editors' marker tables and nested lists."""

import io
import json
from fractions import Fraction

import pytest

from chaptering.core.errors import InputError
from chaptering.core.recording import Chapter
from chaptering.formats.chapters import format_chapters, parse_results
from chaptering.media.binary.ebml import Id, encode_element, encode_integer
from chaptering.media.probe import MediaInfo
from chaptering.media.read_chapters import resolve_ends
from chaptering.media.readers import matroska

CUE_SHEET = """REM DATE 2020
TITLE "The album"
FILE "bees.flac" WAVE
  TRACK 01 AUDIO
    TITLE "The "waggle" dance"
    INDEX 01 00:00:00
  TRACK 02 AUDIO
    PERFORMER "Ann"
    TITLE Swarms
    INDEX 00 120:28:00
    INDEX 01 120:30:15
"""
MARKERS = "Marker Name\tDescription\tIn\tOut\tDuration\tMarker Type\n"
MARKERS += "Intro\t\t{0}\t{0}\t\tChapter\n\tHives\t{1}\t{1}"
NESTED_CHAPTERS = [
    Chapter(0, 60, "Bees", children=(Chapter(0, 20, "Queens"), Chapter(20, 60, "Drones"))),
    Chapter(60, 100, "Wasps", children=(Chapter(90, 100, "Nests"),)),
]


def parse_markers(text, media=None):
    return [(chapter.start, chapter.title) for chapter in parse_results(text, "x", None, media)[0].chapters]


def build_atom(chapter):
    return (
        f"<ChapterAtom><ChapterTimeStart>{chapter.start}</ChapterTimeStart>"
        f"{''.join(map(build_atom, chapter.children))}"
        f"<ChapterDisplay><ChapterString>{chapter.title}</ChapterString></ChapterDisplay></ChapterAtom>"
    )


def test_parse_results_reads_cue_sheet_frames():
    assert parse_markers(CUE_SHEET) == [(0, 'The "waggle" dance'), (7230.2, "Swarms")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CUE_SHEET + 'FILE "wasps.flac" WAVE\n', "covers 2 files"),
        (CUE_SHEET.replace("30:15", "30:75"), "track 02: '120:30:75' is not minutes:seconds:frames"),
        (CUE_SHEET.replace("INDEX 01 00:00:00", ""), "track 01: INDEX 01 is missing"),
    ],
)
def test_parse_results_rejects_invalid_cue_sheet(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_markers(text)


@pytest.mark.parametrize(
    ("timecodes", "frame_rate", "start_timecode", "expected_start"),
    [
        (("00:00:00:00", "00:10:00:10"), 25, None, 600.4),
        (("00:00:00:00", "00:10:00:10"), None, None, 600),
        (("01:00:00:00", "01:10:00:00"), Fraction(30000, 1001), None, 600.6),
        (("01;00;00;00", "01;10;00;00"), Fraction(30000, 1001), None, 599.999),
        (("03:00:00:00", "03:10:00:00"), 25, "03:00:00:00", 600),
    ],
)
def test_parse_results_converts_marker_timecodes(timecodes, frame_rate, start_timecode, expected_start):
    media = MediaInfo(0, frame_rate=frame_rate and Fraction(frame_rate), start_timecode=start_timecode)
    assert parse_markers(MARKERS.format(*timecodes), media) == [(0, "Intro"), (expected_start, "Hives")]


def test_parse_results_skips_audacity_frequency_lines():
    labels = "0,000000\t0,000000\tIntro\n\\\t-1,000000\t800,5\n6,25E+01\t70,000000\tHives\n\\\t20\t40\n"
    assert parse_markers(labels) == [(0, "Intro"), (62.5, "Hives")]


@pytest.mark.parametrize(
    "text",
    [
        f"<Chapters><EditionEntry>{''.join(map(build_atom, NESTED_CHAPTERS))}</EditionEntry></Chapters>",
        json.dumps({"chapters": [chapter.to_dict() for chapter in NESTED_CHAPTERS]}),
        "- **0:00** Bees\n  - **0:00** Queens\n  - **0:20** Drones\n- **1:00** Wasps\n  - **1:30** Nests\n",
    ],
    ids=["matroska", "json", "markdown"],
)
def test_parse_results_keeps_nested_chapters(text):
    (result,) = parse_results(text, "x")
    assert result.chapters == NESTED_CHAPTERS
    assert parse_results(format_chapters(result, "json"), "x", 500)[0].chapters[1].children[0].start == 90


def test_read_chapters_keeps_nested_chapters_of_matroska_file():
    def encode_atom(chapter):
        display = encode_element(Id.DISPLAY, encode_element(Id.TITLE, chapter.title.encode()))
        children = b"".join(map(encode_atom, chapter.children))
        return encode_element(Id.ATOM, encode_integer(Id.START, chapter.start * 10**9) + display + children)

    edition = encode_element(Id.EDITION, b"".join(map(encode_atom, NESTED_CHAPTERS)))
    content = encode_element(0x1A45DFA3, b"") + encode_element(
        Id.SEGMENT, encode_element(Id.CHAPTERS, edition)
    )
    assert resolve_ends(matroska.read_chapters(io.BytesIO(content)), 100, 100) == NESTED_CHAPTERS


def test_parse_results_keeps_slides_usage_and_metadata():
    fields = {
        "slides": [{"start": 0, "end": 9, "heading": "Bees", "text": "Queens"}],
        "usage": {"requests": 1, "prompt_tokens": 20, "completion_tokens": 5},
        "metadata": {"show": "Hives"},
    }
    (result,) = parse_results(json.dumps(fields | {"chapters": [{"start": 0, "title": "Bees"}]}), "x")
    assert json.loads(format_chapters(result, "json")).items() >= fields.items()
