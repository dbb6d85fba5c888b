"""Parsers for chapters in every text format. Chapters are not merged, shortened or moved."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element

from chaptering.core.options import MIN_CHAPTER_SECONDS
from chaptering.core.recording import Chapter, ChapterAttributes, ChapterMarker, Slide, build_chapters
from chaptering.core.result import SCHEMA_VERSION, Result
from chaptering.core.text_encoding import normalize_text
from chaptering.core.usage import Usage
from chaptering.formats import markers, parsing, subtitles
from chaptering.formats.cue_sheet import is_cue_sheet, parse_cue_sheet
from chaptering.formats.delimited import parse_table
from chaptering.formats.descriptions import parse_description, parse_outline
from chaptering.formats.parsing import (
    add_error_context,
    get_first_value,
    parse_optional_seconds,
    parse_seconds,
    require_object_list,
)

if TYPE_CHECKING:
    from chaptering.media.probe import MediaInfo

# Added to `Result.fallbacks` when neither the file nor the caller gives the duration.
UNKNOWN_END_FALLBACK = f"the last chapter's end is unknown, so it is given {MIN_CHAPTER_SECONDS:g} s"

_MAX_DEPTH = 20
_START_KEYS = ("start_time", "startTime", "start", "time", "timestamp")
_FFMETADATA_LINE = re.compile(r"(?:\\.|[^\\\n])+", re.DOTALL)
_OGG_TIME = re.compile(r"^\s?CHAPTER(\d+)=(.*)", re.MULTILINE)
_OGG_FIELD = re.compile(r"^\s?CHAPTER(\d+)([A-Z]+)=(.*)", re.MULTILINE)
_PODCASTING_KEYS = {"startTime", "endTime", "title", "summary", "img", "url", "toc"}


@dataclass(frozen=True)
class _Entry(ChapterAttributes):
    start: float
    end: float | None
    title: str
    summary: str | None = None
    children: tuple["_Entry", ...] = ()


@dataclass(frozen=True)
class ParsedChapters:
    """One recording's chapters, with the other metadata in the file."""

    entries: list[_Entry]
    duration: float | None = None
    result_fields: dict[str, Any] = field(default_factory=dict)  # Other fields of `Result`.

    def build_result(self, id: str, source: str, duration: float | None) -> Result:
        """Build a `Result`. A missing end becomes the next visible chapter's start, or the duration."""
        if not self.entries:
            raise ValueError("no chapters found; each needs a time, as in `0:00 Introduction`")
        entries = sorted(self.entries, key=attrgetter("start"))
        last = next((entry for entry in reversed(entries) if entry.toc), entries[-1])
        known_duration = duration or self.duration or (last.end and max(last.end, entries[-1].end or 0))
        total_seconds = known_duration or _get_last_start(entries) + MIN_CHAPTER_SECONDS
        chapters = _build_nested_chapters(entries, total_seconds)
        result = replace(Result(id, source, total_seconds, None, chapters), **self.result_fields)
        return (
            result if known_duration else replace(result, fallbacks=[*result.fallbacks, UNKNOWN_END_FALLBACK])
        )


def _get_last_start(entries: Iterable[_Entry]) -> float:
    return max((max(entry.start, _get_last_start(entry.children)) for entry in entries), default=0)


def _build_nested_chapters(entries: Iterable[_Entry], end: float, depth: int = 1) -> list[Chapter]:
    """Sort `entries` and infer their missing ends, the last being `end`. Children end with their parent."""
    entries = sorted(entries, key=attrgetter("start"))
    if entries and depth > _MAX_DEPTH:
        raise ValueError(f"chapters are nested more than {_MAX_DEPTH} levels deep")
    chapter_markers = (
        ChapterMarker(entry.start, entry.title, entry.summary, **entry.get_attributes()) for entry in entries
    )
    chapters = []
    for entry, chapter in zip(entries, build_chapters(chapter_markers, end), strict=True):
        chapter_end = entry.end if entry.end and entry.end > entry.start else max(chapter.end, entry.start)
        children = _build_nested_chapters(entry.children, chapter_end, depth + 1)
        chapters.append(replace(chapter, end=chapter_end, children=tuple(children)))
    return chapters


def parse_chapter_lists(text: str, media: "MediaInfo | None") -> list[ParsedChapters]:
    """Parse `text` into one `ParsedChapters` per recording. Only JSON can contain more than one."""
    if parsing.is_json(text):
        values = parsing.parse_json_values(text)
        records = require_object_list(
            values[0] if len(values) == 1 and isinstance(values[0], list) else values, "chapters"
        )
        if not records or get_first_value(records[0], *_START_KEYS) is not None:
            records = [{"chapters": records}]
        return [_parse_json_record(record) for record in records]
    return [ParsedChapters(list(_parse_text_entries(text, media)))]


def _parse_text_entries(text: str, media: "MediaInfo | None") -> Iterable[_Entry]:
    if parsing.is_xml(text):
        return _parse_xml_entries(parsing.parse_xml(text))
    parsing.validate_memory_estimate(text, {"\n": 400, ",": 48, ";": 48, "\t": 48})
    if is_cue_sheet(text):
        return _convert_markers(parse_cue_sheet(text))
    if text.lstrip().startswith(";FFMETADATA") or re.search(
        r"(?mi)^\[CHAPTER\]\s*^(?:TIMEBASE|START)=", text
    ):
        return _parse_ffmetadata_entries(text)
    if re.match(r"\s*(?:TITLE|FCM):", text) and re.search(r"\d\d:\d\d:\d\d[:;]\d\d", text):
        return _convert_markers(markers.parse_edl(text, media))
    if times := _OGG_TIME.findall(text):
        tags: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for number, key, value in _OGG_FIELD.findall(text):
            tags[number][key.lower()] = value.strip()
        return [
            _build_entry(parse_seconds(time), None, tags[number].get("name", ""), tags[number])
            for number, time in times
        ]
    if subtitles.is_cue_list(text):
        return [
            _Entry(cue.start, cue.end, re.sub(r"\s*\n\s*", " ", cue.text.strip()))
            for cue in subtitles.parse_cues(text)
        ]
    if rows := parse_table(text, media=media):
        return [_build_entry(cue.start, cue.end, cue.text, cells) for cue, cells in rows]
    return _nest_markers(parse_outline(text))


def _nest_markers(outline: list[tuple[ChapterMarker, int]]) -> list[_Entry]:
    """Make each marker of `outline` a child of the last one above it that has a smaller indent."""
    stack: list[tuple[_Entry, int]] = []
    for marker, indent in reversed(outline):
        children = []
        while stack and stack[-1][1] > indent:
            children.append(stack.pop()[0])
        stack.append((replace(_convert_markers([marker])[0], children=tuple(children)), indent))
    return [entry for entry, _ in reversed(stack)]


def _convert_markers(chapter_markers: Iterable[ChapterMarker]) -> list[_Entry]:
    return [
        _Entry(marker.start, None, marker.title, marker.summary, **marker.get_attributes())
        for marker in chapter_markers
    ]


def _build_entry(start: float, end: float | None, title: str, fields: Mapping[str, Any]) -> _Entry:
    """Take the summary, link, image and `toc` flag from `fields`, under any format's key for them."""

    def get_text(*keys: str) -> str | None:
        return value if isinstance(value := get_first_value(fields, *keys), str) else None

    summary = get_text("summary", "SUMMARY")
    return _Entry(
        start,
        end,
        title,
        summary and normalize_text(summary),
        url=get_text("url", "URL", "href"),
        image=get_text("image", "img", "IMAGE", "_IMAGE"),
        toc=str(fields.get("toc")).lower() not in ("false", "0", "no"),
    )


def _parse_json_record(record: dict[str, Any]) -> ParsedChapters:
    """Parse a `record` from chaptering, Podcasting 2.0, Podlove, yt-dlp, ffprobe or AssemblyAI."""
    if record.get("schema_version", SCHEMA_VERSION) not in (SCHEMA_VERSION, str(SCHEMA_VERSION)):
        raise ValueError(f"schema version {record['schema_version']} needs a newer release of chaptering")
    entries = []
    items = require_object_list(record.get("chapters") or [], "chapters")
    for number, item in enumerate(items, 1):
        with add_error_context(f"chapter {number}"):
            entries.append(_parse_json_entry(item, 1000 if "audio_duration" in record else 1))
    if not entries and isinstance(record.get("description"), str):
        entries = _convert_markers(parse_description(record["description"] + "\n"))

    field_types = {"id": str, "source": str, "made_by": dict, "fallbacks": list, "extra": dict}
    field_types |= {"transcript_source": str, "metadata": dict}
    result_fields = {
        name: record[name]
        for name, field_type in field_types.items()
        if isinstance(record.get(name), field_type)
    }
    result_fields["language"] = parsing.parse_language_code(record.get("language"))
    if isinstance(usage := record.get("usage"), dict):
        result_fields["usage"] = Usage(**{name: usage[name] for name in asdict(Usage()) if name in usage})
    if slides := record.get("slides"):
        result_fields["slides"] = list(map(_parse_slide, require_object_list(slides, "slides")))
    if "version" in record and items and "startTime" in items[0]:
        result_fields["extra"] = {
            key: record[key] for key in record if key not in ("version", "chapters")
        } or None
        # The last end becomes the duration, so the writer needs this record that the file stated it.
        if (last := entries[-1]).end is not None:
            entries[-1] = replace(last, extra=(last.extra or {}) | {"endTime": last.end})
    if entries and UNKNOWN_END_FALLBACK in result_fields.get("fallbacks", []):
        result_fields["fallbacks"].remove(UNKNOWN_END_FALLBACK)
        return ParsedChapters(_clear_ends(entries, entries[-1].end), None, result_fields)
    with add_error_context("duration"):
        return ParsedChapters(
            entries,
            parse_optional_seconds(get_first_value(record, "duration", "audio_duration")),
            result_fields,
        )


def _parse_slide(item: dict[str, Any]) -> Slide:
    start, end = parse_seconds(item.get("start")), parse_seconds(item.get("end"))
    return Slide(start, end, str(item.get("heading", "")), str(item.get("text", "")))


def _clear_ends(entries: Iterable[_Entry], guessed_end: float | None) -> list[_Entry]:
    return [
        replace(entry, end=None, children=tuple(_clear_ends(entry.children, guessed_end)))
        if entry.end == guessed_end
        else entry
        for entry in entries
    ]


def _parse_json_entry(item: dict[str, Any], units_per_second: int) -> _Entry:
    fields = item | item["tags"] if isinstance(item.get("tags"), dict) else item
    title = get_first_value(fields, "title", "TITLE", "name", "headline", "text")
    if isinstance(title, dict | list):
        raise ValueError("`title` must be a string")
    entry = _build_entry(
        parse_seconds(get_first_value(item, *_START_KEYS), units_per_second),
        parse_optional_seconds(get_first_value(item, "end_time", "endTime", "end"), units_per_second),
        "" if title is None else normalize_text(str(title)).strip(),
        fields,
    )
    if "startTime" not in item and (children := item.get("children")):
        child_entries = (
            _parse_json_entry(child, units_per_second) for child in require_object_list(children, "children")
        )
        entry = replace(entry, children=tuple(child_entries))
    extra = item.get("extra")
    if "startTime" in item:
        extra = {key: value for key, value in item.items() if key not in _PODCASTING_KEYS}
    return replace(entry, extra=extra) if extra and isinstance(extra, dict) else entry


def _parse_xml_entries(root: Element) -> Iterable[_Entry]:
    if root.tag == "xmeml":
        return _convert_markers(markers.parse_premiere(root))
    if root.tag == "fcpxml":
        return _convert_markers(markers.parse_finalcut(root))
    if editions := root.findall("EditionEntry"):
        edition = max(editions, key=lambda edition: edition.findtext("EditionFlagDefault") == "1")
        return _parse_matroska_atoms(edition)
    if (episode_count := len(list(root.iter("chapters")))) > 1:
        raise ValueError(f"holds the chapters of {episode_count} episodes; give one")
    return [
        _build_entry(parse_seconds(element.get("start")), None, element.get("title", ""), element.attrib)
        for element in root.iter("chapter")
    ]


def _parse_matroska_atoms(parent: Element) -> tuple[_Entry, ...]:
    return tuple(
        _Entry(
            parse_seconds(atom.findtext("ChapterTimeStart")),
            parse_optional_seconds(atom.findtext("ChapterTimeEnd")),
            atom.findtext("ChapterDisplay/ChapterString", "").strip(),
            children=_parse_matroska_atoms(atom),
            toc=atom.findtext("ChapterFlagHidden", "").strip() != "1",
        )
        for atom in parent.findall("ChapterAtom")
    )


def _parse_ffmetadata_entries(text: str) -> Iterator[_Entry]:
    sections: list[dict[str, str]] = [{}]
    for line in _FFMETADATA_LINE.findall(text):
        if line.lstrip().startswith("["):
            sections.append({"[": line.strip().upper()})
        elif not line.startswith((";", "#")):
            key, _, value = line.partition("=")
            sections[-1][key.strip().lower()] = re.sub(r"(?s)\\(.)", r"\1", value).strip()
    for number, fields in enumerate((section for section in sections if section.get("[") == "[CHAPTER]"), 1):
        with add_error_context(f"chapter {number}"):
            if not (
                timebase := re.fullmatch(r"([1-9]\d*)/([1-9]\d*)", fields.get("timebase", "1/1000000000"))
            ):
                raise ValueError("TIMEBASE must be a fraction, such as 1/1000")
            if not all(fields.get(key, "0").isdigit() for key in ("start", "end")):
                raise ValueError("START and END must be whole numbers")
            start, end = (
                int(fields[key]) * int(timebase[1]) if key in fields else None for key in ("start", "end")
            )
            yield _build_entry(
                parse_seconds(start, int(timebase[2])),
                parse_optional_seconds(end, int(timebase[2])),
                fields.get("title", ""),
                fields,
            )
