"""Children are nested where a format can nest them, and omitted elsewhere."""

import json
from dataclasses import replace
from itertools import pairwise
from xml.etree import ElementTree

import pytest

from chaptering import Chapter, Result
from chaptering.formats.chapters import FORMATS, format_chapters
from chaptering.media.read_chapters import read_embedded_chapters
from chaptering.media.write_chapters import embed_chapters
from tests.media.synthetic import DEMO_TRANSCRIPT, write_demo_clip

CHILDREN = (Chapter(0, 40, "Flour", "Which kind."), Chapter(40, 100, "Water\n*cold*"))
RESULT = Result("a", "a", 200, None, [Chapter(0, 100, "Dough", children=CHILDREN), Chapter(100, 200, "Oven")])


def test_json_has_children_only_where_they_exist():
    document = json.loads(format_chapters(RESULT, "json"))
    assert ["children" in chapter for chapter in document["chapters"]] == [True, False]
    assert Result.from_dict(document).chapters == RESULT.chapters


def test_markdown_indents_children():
    assert format_chapters(RESULT, "markdown").splitlines() == [
        "- **0:00** Dough",
        "  - **0:00** Flour  ",
        "    *Which kind.*",
        r"  - **0:40** Water \*cold\*",
        "- **1:40** Oven",
    ]


def test_matroska_xml_nests_atoms_with_distinct_uids():
    root = ElementTree.fromstring(format_chapters(RESULT, "matroska"))
    assert [title.text for title in root.findall("*/ChapterAtom/ChapterAtom/*/ChapterString")] == [
        "Flour",
        "Water *cold*",
    ]
    assert len({uid.text for uid in root.iter("ChapterUID")}) == 4


@pytest.mark.parametrize("name", sorted(FORMATS.keys() - {"json", "markdown", "matroska"}))
def test_other_formats_have_the_top_level(name):
    top_level = replace(RESULT, chapters=[replace(chapter, children=()) for chapter in RESULT.chapters])
    assert format_chapters(RESULT, name) == format_chapters(top_level, name)


def test_children_that_start_after_their_parent_are_flattened():
    result = replace(RESULT, chapters=[Chapter(0, 100, "Dough", children=(Chapter(40, 100, "Water"),))])
    assert format_chapters(result, "youtube") == "0:00 Dough\n0:40 Water\n"


@pytest.mark.parametrize("suffix", [".mkv", ".webm", ".m4a"])
def test_only_matroska_embeds_children(tmp_path, suffix):
    source, output = tmp_path / f"a{suffix}", tmp_path / f"b{suffix}"
    write_demo_clip(source, 15, 25, video=False)
    children = (Chapter(0, 2, "Flour"), Chapter(2, 5, "Water"))
    embed_chapters(
        str(source), [Chapter(0, 5, "Dough", children=children), Chapter(5, 9, "Oven")], str(output)
    )
    assert [chapter.title for chapter in read_embedded_chapters(str(output))] == ["Dough", "Oven"]
    assert (b"Water" in output.read_bytes()) == (suffix == ".mkv")


def test_default_model_writes_children_that_tile_their_parent(cli):
    process = cli("run", DEMO_TRANSCRIPT, "--chapters", "2", "--depth", "2", "--format", "json")
    parents = [
        chapter for chapter in Result.from_dict(json.loads(process.stdout)).chapters if chapter.children
    ]
    assert parents
    for parent in parents:
        assert (parent.children[0].start, parent.children[-1].end) == (parent.start, parent.end)
        assert all(first.end == second.start for first, second in pairwise(parent.children))
        assert not any(child.title.startswith("Chapter") for child in parent.children)
