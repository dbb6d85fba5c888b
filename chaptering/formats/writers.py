"""One formatter per chapter format. Each takes single-line titles and escapes them for its format."""

import csv
import html
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from chaptering.core.recording import Chapter, ChapterMarker, build_chapters
from chaptering.core.result import Result
from chaptering.formats.delimited import escape_formula
from chaptering.formats.markdown import escape_text, format_link, is_safe_image, is_safe_url
from chaptering.formats.timestamps import format_short_timestamp, format_timestamp_ms


def format_youtube(result: Result) -> str:
    return "".join(
        f"{format_short_timestamp(chapter.start)} {chapter.title}".rstrip() + "\n"
        for chapter in result.chapters
    )


def format_spotify(result: Result) -> str:
    return re.sub(r"(?m)^(?=\d:)", "0", format_youtube(result))


def format_markdown(result: Result) -> str:
    return "".join(line + "\n" for line in _iter_markdown_lines(result.chapters))


def _iter_markdown_lines(chapters: Iterable[Chapter]) -> Iterator[str]:
    for chapter in chapters:
        title = escape_text(chapter.title)
        if chapter.url and is_safe_url(chapter.url):
            title = format_link(title, chapter.url)
        if chapter.image and is_safe_image(chapter.image):
            title += " !" + format_link("", chapter.image)
        line = f"- **{format_short_timestamp(chapter.start)}** {title}".rstrip()
        # Two trailing spaces are a line break.
        yield from (f"{line}  ", f"  *{escape_text(chapter.summary)}*") if chapter.summary else (line,)
        yield from (f"  {child_line}" for child_line in _iter_markdown_lines(chapter.children))


def format_json(result: Result) -> str:
    return result.to_json() + "\n"


def format_podcasting(result: Result) -> str:
    implied = build_chapters(
        (ChapterMarker(chapter.start, chapter.title, toc=chapter.toc) for chapter in result.chapters),
        result.duration,
    )
    chapters = [
        _build_podcasting_chapter(chapter, implied_chapter.end)
        for chapter, implied_chapter in zip(result.chapters, implied, strict=True)
    ]
    document = {"version": "1.2.0"} | (result.extra or {}) | {"chapters": chapters}
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _build_podcasting_chapter(chapter: Chapter, implied_end: float) -> dict[str, Any]:
    """Omit `endTime` where a reader would infer it, which is at `implied_end`."""
    extra = chapter.extra or {}
    has_end = "endTime" in extra or _round_seconds(chapter.end) != _round_seconds(implied_end)
    fields = {
        "startTime": _round_seconds(chapter.start),
        "endTime": _round_seconds(chapter.end) if has_end and chapter.end > chapter.start else None,
        "title": chapter.title if chapter.title or chapter.toc else None,
        "img": chapter.image,
        "url": chapter.url,
        "toc": None if chapter.toc else False,
    }
    fields |= {key: value for key, value in extra.items() if key not in fields}
    return {key: value for key, value in fields.items() if value is not None}


def _round_seconds(seconds: float) -> float:
    seconds = round(seconds, 3)
    return int(seconds) if seconds == int(seconds) else seconds


def format_webvtt(result: Result) -> str:
    cues = [
        f"{number}\n{format_timestamp_ms(chapter.start)} --> {format_timestamp_ms(chapter.end)}\n"
        f"{_escape_webvtt(chapter.title)}\n"
        for number, chapter in enumerate(result.chapters, 1)
    ]
    return "\n".join(["WEBVTT\n", *cues])


def _escape_webvtt(text: str) -> str:
    # Many players also obey ASS styling, such as {\an8}.
    return html.escape(text, quote=False).replace("{\\", "&#123;\\")


def format_ffmetadata(result: Result) -> str:
    lines = [";FFMETADATA1"]
    for chapter in result.chapters:
        times = [f"START={round(chapter.start * 1000)}", f"END={round(chapter.end * 1000)}"]
        lines += ["[CHAPTER]", "TIMEBASE=1/1000", *times, f"title={_escape_ffmetadata(chapter.title)}"]
        tags = {"summary": chapter.summary, "url": chapter.url, "image": chapter.image}
        lines += [f"{key}={_escape_ffmetadata(value)}" for key, value in tags.items() if value]
    return "\n".join(lines) + "\n"


def _escape_ffmetadata(value: str) -> str:
    # FFmpeg joins a line that ends in a backslash to the next, even if that backslash is escaped.
    return re.sub(r"[=;#\\]", r"\\\g<0>", value) + (" " if value.endswith("\\") else "")


def format_csv(result: Result) -> str:
    """Format `result` as CSV. Times are in seconds, because spreadsheets reformat times of day."""
    columns = [
        name
        for name in ("summary", "url", "image")
        if any(getattr(chapter, name) for chapter in result.chapters)
    ]
    has_hidden = not all(chapter.toc for chapter in result.chapters)
    buffer = io.StringIO()
    # Quoted, so that no title splits into a formula where the spreadsheet expects semicolons.
    writer = csv.writer(buffer, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    buffer.write(",".join(["start", "end", "title", *columns] + ["toc"] * has_hidden) + "\n")
    for chapter in result.chapters:
        cells = [escape_formula(getattr(chapter, name) or "") for name in ("title", *columns)]
        writer.writerow(
            [_round_seconds(chapter.start), _round_seconds(chapter.end), *cells]
            + [str(chapter.toc).lower()] * has_hidden
        )
    return buffer.getvalue()


def format_podlove(result: Result) -> str:
    root = Element("psc:chapters", {"version": "1.2", "xmlns:psc": "http://podlove.org/simple-chapters"})
    for chapter in result.chapters:
        attributes = {"start": format_timestamp_ms(chapter.start), "title": chapter.title}
        links = {"href": chapter.url, "image": chapter.image}
        SubElement(root, "psc:chapter", attributes | {name: url for name, url in links.items() if url})
    return serialize_xml(root)


def format_matroska(result: Result) -> str:
    root = Element("Chapters")
    _add_atoms(SubElement(root, "EditionEntry"), result.chapters, result.language, count(1))
    return serialize_xml(root)


def _add_atoms(
    parent: Element, chapters: Iterable[Chapter], language: str | None, uids: Iterator[int]
) -> None:
    for chapter in chapters:
        start, end = (format_timestamp_ms(time) + "000000" for time in (chapter.start, chapter.end))
        atom = add_element(
            parent, "ChapterAtom", ChapterUID=next(uids), ChapterTimeStart=start, ChapterTimeEnd=end
        )
        if not chapter.toc:
            SubElement(atom, "ChapterFlagHidden").text = "1"
        # The default language is English, so `und` is explicit.
        display = add_element(atom, "ChapterDisplay", ChapterString=chapter.title, ChapterLanguage="und")
        if language:
            SubElement(display, "ChapLanguageIETF").text = language
        _add_atoms(atom, chapter.children, language, uids)


def add_element(parent: Element, tag: str, /, **texts: object) -> Element:
    """Append and return a `tag` element under `parent`, with one child for each item of `texts`."""
    element = SubElement(parent, tag)
    for child, text in texts.items():
        SubElement(element, child).text = str(text)
    return element


def serialize_xml(root: Element, doctype: bool = False) -> str:
    indent(root)
    prolog = '<?xml version="1.0" encoding="UTF-8"?>\n' + (f"<!DOCTYPE {root.tag}>\n" if doctype else "")
    return prolog + tostring(root, encoding="unicode") + "\n"
