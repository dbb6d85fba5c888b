import csv
import json
import subprocess
from fractions import Fraction
from xml.etree import ElementTree

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from chaptering.core.errors import UsageError
from chaptering.core.recording import ChapterMarker, build_chapters
from chaptering.core.result import Result
from chaptering.core.text_encoding import normalize_text
from chaptering.formats.chapters import (
    FORMATS,
    format_chapters,
    get_platform_warnings,
    parse_results,
    resolve_format,
)
from chaptering.media.probe import MediaInfo

SPECIAL_TITLES = [
    *[
        "Q&A <b>bold</b> &amp;",
        "a --> b",
        "a=b; #c",
        "ends in \\",
        "[CHAPTER]",
        "=SUM(A1)",
        "'=x",
        "@me",
        "+1",
    ],
    *[
        '"quoted", too',
        "it's",
        "]]>",
        "{\\an8}",
        "NOTE",
        "42",
        "*a* _b_ `c` [d](e)",
        "爱 ❤️ עברית",
        "x |M:y |D:1",
    ],
    *["1:02 later", "00:01.000 --> 00:02.000", "-5", "start,title", "WEBVTT", "**", "$x$", "a;=b"],
]
title_parts = st.sampled_from(SPECIAL_TITLES) | st.text(
    st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=6
)
titles = st.lists(title_parts, min_size=1, max_size=3).map(" ".join).map(normalize_text)


def create_result(titles, starts=None, duration=None, summary=None):
    starts = starts or [61 * index for index in range(len(titles))]
    duration = duration or starts[-1] + 61
    chapter_markers = [
        ChapterMarker(start, title, summary) for start, title in zip(starts, titles, strict=True)
    ]
    return Result("talk.mp4", "talk.mp4", duration, "en", build_chapters(chapter_markers, duration))


def round_trip(result, name, media=None):
    return parse_results(format_chapters(result, name, media), "x")[0]


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=50)
@given(st.lists(titles, min_size=1, max_size=4))
@example(SPECIAL_TITLES)
def test_format_chapters_round_trips_special_titles(name, titles):
    if name in ("youtube", "spotify"):  # Plain text has no escape, so a dash after the time is a separator.
        titles = [title if title[0].isalnum() or title in SPECIAL_TITLES else "x" + title for title in titles]
    if name == "resolve":
        titles = [title.replace("¦", "|") for title in titles]
    result = create_result(titles)
    actual = round_trip(result, name)
    assert [(chapter.start, chapter.title) for chapter in actual.chapters] == [
        (chapter.start, chapter.title) for chapter in result.chapters
    ]
    if FORMATS[name].has_ends:
        assert actual.chapters == result.chapters


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"json"}))
def test_format_chapters_sanitizes_control_characters_in_titles(name):
    result = create_result(["a\r\n\n0:30 b\x00\x1b\u2028c\ud800", "", "d"], summary="Ends at 0:45")
    assert [chapter.title for chapter in round_trip(result, name).chapters] == ["a 0:30 b c", "", "d"]


@pytest.mark.parametrize("name", ["json", "csv", "premiere", "finalcut"])
def test_format_chapters_round_trips_summaries(name):
    assert round_trip(create_result(["A"], summary="=a, <b>"), name).chapters[0].summary == "=a, <b>"


def test_format_chapters_produces_expected_text():
    result = create_result(["Intro", "Q&A"], [0, 3723.5], 4000)
    assert format_chapters(result, "youtube") == "0:00 Intro\n1:02:03 Q&A\n"
    assert format_chapters(result, "spotify") == "00:00 Intro\n01:02:03 Q&A\n"
    assert format_chapters(result, "vtt").endswith("\n\n2\n01:02:03.500 --> 01:06:40.000\nQ&amp;A\n")
    assert json.loads(format_chapters(result, "podcasting")) == {
        "version": "1.2.0",
        "chapters": [{"startTime": 0, "title": "Intro"}, {"startTime": 3723.5, "title": "Q&A"}],
    }
    podlove = ElementTree.fromstring(format_chapters(result, "podlove"))
    assert podlove[1].tag == "{http://podlove.org/simple-chapters}chapter"
    assert podlove[1].attrib == {"start": "01:02:03.500", "title": "Q&A"}


def test_format_csv_escapes_formula_cells():
    rows = list(
        csv.DictReader(format_chapters(create_result(SPECIAL_TITLES, summary="-x"), "csv").splitlines())
    )
    assert len(rows) == len(SPECIAL_TITLES)
    assert not [cell for row in rows for cell in row.values() if cell.startswith(tuple("=+-@"))]


def test_format_markdown_escapes_markup_in_titles():
    page = ElementTree.fromstring(
        MarkdownIt().render(format_chapters(create_result(SPECIAL_TITLES), "markdown"))
    )
    assert [[child.tail.strip() for child in item] for item in page] == [[title] for title in SPECIAL_TITLES]


@pytest.mark.system
def test_format_ffmetadata_is_readable_by_ffprobe(tmp_path):
    (tmp_path / "chapters").write_text(
        format_chapters(create_result(SPECIAL_TITLES), "ffmetadata"), encoding="utf-8"
    )
    stdout = subprocess.check_output(
        ["ffprobe", "-v", "error", "-show_chapters", "-of", "json", tmp_path / "chapters"]
    )
    assert [
        (float(chapter["start_time"]), chapter["tags"]["title"].strip())
        for chapter in json.loads(stdout)["chapters"]
    ] == [(61 * index, title) for index, title in enumerate(SPECIAL_TITLES)]


@pytest.mark.parametrize(
    ("start", "label", "start_frame"),
    [("01:00:00;00", "02:00:00;00", 107892), ("01:00:00:00", "01:59:56:12", 108000)],
)
def test_editor_markers_do_not_drift_over_an_hour_at_29_97(start, label, start_frame):
    media = MediaInfo(4000, frame_rate=Fraction(30000, 1001), start_timecode=start)
    result = create_result(["A", "B"], [0, 3600])
    assert f"002  001      V     C        {label} " in format_chapters(result, "resolve", media)
    premiere = ElementTree.fromstring(format_chapters(result, "premiere", media))[0]
    assert [premiere.findtext(path) for path in ("marker[2]/in", "rate/ntsc", "timecode/frame")] == [
        "107892",
        "TRUE",
        str(start_frame),
    ]
    finalcut = ElementTree.fromstring(format_chapters(result, "finalcut", media))
    assert finalcut.find(".//format").get("frameDuration") == "1001/30000s"
    assert finalcut.find(".//chapter-marker[2]").get("start") == f"{(start_frame + 107892) * 1001}/30000s"
    for name in ("resolve", "premiere", "finalcut"):
        assert [chapter.start for chapter in round_trip(result, name, media).chapters] == [0, 3599.996]
        assert not get_platform_warnings(result, name, media)
        assert "no frame rate" in get_platform_warnings(result, name)[0]


@pytest.mark.parametrize(
    ("starts", "duration", "cause"),
    [
        ([0, 60], 99, "it needs at least 3"),
        ([5, 30, 60], 99, "the first must start at 0:00"),
        ([0, 9.9, 60], 99, "the one at 0:00 is shorter than 10 s"),
        ([0, 30, 60], 65, "the one at 1:00 is shorter than 10 s"),
    ],
)
def test_platform_warnings_report_youtube_rule_violations(starts, duration, cause):
    result = create_result(["A"] * len(starts), starts, duration)
    assert get_platform_warnings(result, "youtube") == [f"YouTube would ignore these chapters: {cause}"]


def test_platform_warnings_report_short_late_or_invalid_chapters():
    result = create_result(["A", "B", "C"], [0, 10.9, 20.9], 30.9)
    assert [
        name for name in FORMATS if not FORMATS[name].has_frames and get_platform_warnings(result, name)
    ] == ["spotify"]
    assert "< or >" in get_platform_warnings(create_result(["A", "B", "<3"]), "youtube")[0]
    assert (
        "after the recording ends"
        in get_platform_warnings(create_result(["A", "B"], [0, 90], 60), "podlove")[0]
    )


def test_resolve_format_prefers_name_to_extension():
    cases = [(None, None), (None, "A.VTT"), (None, "s3://b/a.jsonl"), (None, "a.xml"), ("Premiere", "a.xml")]
    assert [resolve_format(*case) for case in cases] == ["youtube", "vtt", "json", "matroska", "premiere"]
    for case in [("docx", None), (None, "a.mp4")]:
        with pytest.raises(UsageError, match="--format takes youtube"):
            resolve_format(*case)
