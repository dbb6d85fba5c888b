"""Links, images, summaries, ends and hidden entries in the text formats."""

import csv
import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from pydantic import TypeAdapter

from chaptering.core.recording import Chapter
from chaptering.core.result import Result
from chaptering.datasets.example import Starts
from chaptering.formats.chapters import (
    FORMATS,
    format_chapters,
    get_platform_warnings,
    parse_results,
    read_chapters,
)

URL = 'https://example.com/a_(b)?c=1&amp;d="e";f#g'
IMAGE = "data:image/png;base64," + "QUJD" * 50_000
CHAPTERS = [
    Chapter(0, 60, "[A] *b*", "Ends at 0:45", url=URL, image="https://example.com/a b.jpg"),
    Chapter(30, 60, "Hidden", url="https://example.com/hidden", toc=False),
    Chapter(60, 100, "B", image=IMAGE),
    Chapter(120, 180, "After a gap"),
]
VISIBLE = [chapter for chapter in CHAPTERS if chapter.toc]
LINK_FORMATS = ["json", "podcasting", "podlove", "ffmetadata", "markdown", "csv"]
HIDDEN_FORMATS = ["json", "podcasting", "matroska", "csv"]


def create_result(chapters=CHAPTERS):
    return Result("a", "a", 180, None, chapters)


def round_trip(name, chapters=CHAPTERS):
    return parse_results(format_chapters(create_result(chapters), name), "a", 180)[0].chapters


@pytest.mark.parametrize("name", LINK_FORMATS)
def test_links_and_images_round_trip(name):
    actual = [(c.title, c.url, c.image) for c in round_trip(name) if c.toc]
    assert actual == [(c.title, c.url, c.image) for c in VISIBLE]


@pytest.mark.parametrize("name", LINK_FORMATS)
@settings(max_examples=25)
@given(st.text("a1:/()[]\\&;#=*_!\"', é", max_size=12), st.text("a[]()\\!*", max_size=5))
def test_link_with_markup_characters_round_trips(name, path, title):
    chapter = Chapter(0, 180, f"x{title}", url=f"https://example.com/{path}".strip(), image=f"a/{path}b")
    assert round_trip(name, [chapter]) == [chapter]


@pytest.mark.parametrize("name", FORMATS)
def test_hidden_entry_is_never_shown_and_ends_no_chapter(name):
    expected = CHAPTERS if name in HIDDEN_FORMATS else VISIBLE
    chapters = round_trip(name)
    assert [(c.start, c.title, c.toc) for c in chapters] == [(c.start, c.title, c.toc) for c in expected]
    assert chapters[0].end == 60
    warnings = " ".join(get_platform_warnings(create_result(), name))
    assert ("hidden entries (1)" in warnings) == (name not in HIDDEN_FORMATS)
    assert ("images (2)" in warnings) == (name not in LINK_FORMATS)


@pytest.mark.parametrize("name", ["markdown", "ffmetadata"])
def test_summary_round_trips(name):
    assert [chapter.summary for chapter in round_trip(name)] == ["Ends at 0:45", None, None]


def test_podcasting_states_only_ends_that_a_reader_cannot_infer():
    chapters = json.loads(format_chapters(create_result(), "podcasting"))["chapters"]
    assert [chapter.get("endTime") for chapter in chapters] == [None, None, 100, None]


def test_podcasting_keeps_last_end_and_unknown_keys():
    chapters = [{"startTime": 0, "endTime": 9, "title": "A", "location": {"name": "B", "geo": "geo:1,2"}}]
    document = {"version": "1.2.0", "author": "C", "chapters": chapters}
    [result] = parse_results(json.dumps(document), "a")
    assert json.loads(format_chapters(result, "podcasting")) == document


@pytest.mark.parametrize("intermediate", ["podcasting", "json"])
def test_podcasting_sample_round_trips_unchanged(shared_data_directory, intermediate):
    path = shared_data_directory / "samples/chapters/podcasting20-chapters.json"
    [result] = parse_results(format_chapters(read_chapters(str(path)), intermediate), "a")
    assert json.loads(format_chapters(result, "podcasting")) == json.loads(path.read_bytes())


def test_podlove_uses_href_and_image_attributes():
    root = ElementTree.fromstring(format_chapters(create_result(), "podlove"))
    assert (root[0].get("href"), root[1].get("image")) == (URL, IMAGE)


def test_markdown_renders_only_safe_links():
    urls = [
        "https://example.com/a_(b)",
        "https://example.com/)<script>",
        "javascript:alert(1)",
        " JavaScript:a",
    ]
    result = create_result([Chapter(index, index + 1, "A", url=url) for index, url in enumerate(urls)])
    renderer = MarkdownIt()
    renderer.validateLink = lambda url: True
    page = ElementTree.fromstring(renderer.render(format_chapters(result, "markdown")))
    assert [link.get("href") for link in page.iter("a")] == [urls[0], "https://example.com/)%3Cscript%3E"]
    assert len(get_platform_warnings(result, "markdown")) == 2


def test_csv_link_is_not_a_formula():
    chapter = Chapter(0, 180, "A", url="=HYPERLINK(1)", image="@a")
    [row] = csv.DictReader(format_chapters(create_result([chapter]), "csv").splitlines())
    assert (row["url"], row["image"], round_trip("csv", [chapter])) == ("'=HYPERLINK(1)", "'@a", [chapter])


def test_ogm_text_has_links():
    [result] = parse_results(f"CHAPTER01=00:00:00.000\nCHAPTER01NAME=A\nCHAPTER01URL={URL}\n", "a", 9)
    assert result.chapters == [Chapter(0, 9, "A", url=URL)]


def test_unset_attributes_are_absent_from_json_and_repr():
    chapter = Chapter(0.0, 1.0, "A")
    assert repr(chapter) == "Chapter(start=0.0, end=1.0, title='A', summary=None)"
    assert repr(replace(chapter, url=URL)) != repr(chapter)
    assert create_result([chapter]).to_dict()["chapters"] == [{"start": 0, "end": 1, "title": "A"}]
    assert TypeAdapter(Chapter).dump_python(chapter) == {"start": 0, "end": 1, "title": "A", "summary": None}
    assert Result.from_dict(create_result().to_dict()) == create_result()


def test_evaluation_ignores_hidden_entries():
    starts = TypeAdapter(Starts).validate_python(create_result().to_dict()["chapters"])
    assert [start.start for start in starts] == [0, 60, 120]
