"""The registry of chapter formats, and the functions that read and write them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.core.result import Result
from chaptering.formats import markers, parsing, platform_warnings, writers
from chaptering.formats.readers import UNKNOWN_END_FALLBACK, parse_chapter_lists
from chaptering.formats.timestamps import format_short_timestamp
from chaptering.media import MEDIA_SUFFIXES
from chaptering.media.attributes import get_omission_warnings, select_attributes

if TYPE_CHECKING:
    from chaptering.media.probe import MediaInfo


@dataclass(frozen=True)
class Format:
    label: str
    suffix: str
    media_type: str
    write: Callable[..., str]
    has_ends: bool = False
    has_frames: bool = False  # Times are frame counts, so `write` also takes a `MediaInfo`.
    get_warnings: Callable[[Result], list[str]] | None = None
    attributes: tuple[str, ...] = ()  # The fields of `ChapterAttributes` that it stores, and `children`.


DEFAULT_FORMAT = "youtube"
_TEXT, _JSON, _XML = "text/plain", "application/json", "application/xml"
_LINKS = ("url", "image")
_ALL_ATTRIBUTES = (*_LINKS, "toc", "extra")

# An extension that several formats share resolves to the first of them.
FORMATS = {
    "youtube": Format(
        "YouTube description",
        ".txt",
        _TEXT,
        writers.format_youtube,
        get_warnings=platform_warnings.get_youtube_warnings,
    ),
    "spotify": Format(
        "Spotify description",
        ".txt",
        _TEXT,
        writers.format_spotify,
        get_warnings=platform_warnings.get_spotify_warnings,
    ),
    "json": Format("JSON", ".json", _JSON, writers.format_json, has_ends=True, attributes=_ALL_ATTRIBUTES),
    "vtt": Format("WebVTT", ".vtt", "text/vtt", writers.format_webvtt, has_ends=True),
    "ffmetadata": Format(
        "FFmetadata", ".ffmetadata", _TEXT, writers.format_ffmetadata, has_ends=True, attributes=_LINKS
    ),
    "podcasting": Format(
        "Podcasting 2.0",
        ".json",
        "application/json+chapters",
        writers.format_podcasting,
        attributes=_ALL_ATTRIBUTES,
    ),
    "podlove": Format("Podlove Simple Chapters", ".psc", _XML, writers.format_podlove, attributes=_LINKS),
    "matroska": Format(
        "Matroska XML", ".xml", _XML, writers.format_matroska, has_ends=True, attributes=("toc", "children")
    ),
    "markdown": Format(
        "Markdown",
        ".md",
        "text/markdown",
        writers.format_markdown,
        get_warnings=platform_warnings.get_markdown_warnings,
        attributes=(*_LINKS, "children"),
    ),
    "csv": Format("CSV", ".csv", "text/csv", writers.format_csv, has_ends=True, attributes=(*_LINKS, "toc")),
    "resolve": Format("DaVinci Resolve markers", ".edl", _TEXT, markers.format_edl, has_frames=True),
    "premiere": Format("Premiere Pro markers", ".xml", _XML, markers.format_premiere, has_frames=True),
    "finalcut": Format("Final Cut Pro markers", ".fcpxml", _XML, markers.format_finalcut, has_frames=True),
}

# Other names and extensions, without their punctuation.
_ALIASES = {spec.suffix[1:]: name for name, spec in reversed(FORMATS.items())} | {
    **dict.fromkeys(["podcast", "podcasting2", "podcasting20"], "podcasting"),
    **dict.fromkeys(["ffmeta", "ffmpeg"], "ffmetadata"),
    **{
        "text": "youtube",
        "jsonl": "json",
        "webvtt": "vtt",
        "matroskaxml": "matroska",
        "finalcutpro": "finalcut",
    },
}

# Line terminators, and characters that XML or UTF-8 cannot encode.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+")


def resolve_format(name: str | None, output: str | None = None) -> str:
    """Return the key in `FORMATS` for `name` or, without one, for the extension of `output`."""
    suffix = storage.get_suffix(output) if output and not output.endswith("/") else ""
    key = re.sub(r"[\W_]", "", (name or suffix or DEFAULT_FORMAT).lower())
    if (format_name := _ALIASES.get(key, key)) in FORMATS:
        return format_name
    cause = f"no format is named {name!r}" if name else f"no format has the extension {suffix}"
    raise UsageError(f"{cause}; --format takes {', '.join(FORMATS)}")


def format_chapters(result: Result, name: str, media: "MediaInfo | None" = None) -> str:
    """Serialize `result` in the format `name`. `media` supplies the frame rate and start timecode."""
    name = resolve_format(name)
    if name != "json":
        result = _sanitize_chapters(_select_stored_chapters(result, FORMATS[name]))
    with parsing.wrap_input_errors(result.source):
        return FORMATS[name].write(result, media) if FORMATS[name].has_frames else FORMATS[name].write(result)


def get_platform_warnings(result: Result, name: str, media: "MediaInfo | None" = None) -> list[str]:
    """Return the reasons why the target of format `name` might reject or alter the chapters."""
    output_format = FORMATS[resolve_format(name)]
    chapters, result = result.chapters, _select_stored_chapters(result, output_format)
    warnings = get_omission_warnings(output_format.label, chapters, result.chapters)
    warnings += output_format.get_warnings(_sanitize_chapters(result)) if output_format.get_warnings else []
    if past_end := [chapter for chapter in result.chapters if chapter.start >= result.duration > 0]:
        warnings.append(
            f"the chapter at {format_short_timestamp(past_end[0].start)} starts after the recording ends"
        )
    elif output_format.has_ends and (
        zero_length := [chapter for chapter in result.chapters if chapter.end <= chapter.start]
    ):
        warnings.append(
            f"the chapter at {format_short_timestamp(zero_length[0].start)} has no length, "
            "so players may skip it"
        )
    if output_format.has_ends and UNKNOWN_END_FALLBACK in result.fallbacks:
        warnings.append(f"{UNKNOWN_END_FALLBACK}; --media or --duration sets it")
    if output_format.has_frames and not (media and media.frame_rate):
        hint = "`chaptering export` takes --media or --frame-rate"
        warnings.append(
            f"no frame rate is known, so the markers are at {markers.DEFAULT_FRAME_RATE} fps; {hint}"
        )
    return warnings


def read_chapters(location: str, duration: float | None = None, media: "MediaInfo | None" = None) -> Result:
    """Read one recording's chapters from the chapter file or media file at `location`."""
    results = read_results(location, duration, media)
    if len(results) > 1:
        raise InputError(location, f"holds the chapters of {len(results)} recordings; give one")
    return results[0]


def read_results(
    location: str, duration: float | None = None, media: "MediaInfo | None" = None
) -> list[Result]:
    """Read one result per recording from `location`. Only JSON can contain more than one."""
    if storage.get_suffix(location) not in MEDIA_SUFFIXES:
        return parse_results(parsing.read_document(location), location, duration, media)
    from chaptering.media.read_chapters import read_embedded_chapters

    if not (chapters := read_embedded_chapters(location, duration)):
        raise InputError(location, "has no embedded chapters")
    total_seconds = duration or max(chapter.end for chapter in chapters)
    return [Result(storage.get_name(location), location, total_seconds, None, chapters)]


def parse_results(
    text: str, source: str, duration: float | None = None, media: "MediaInfo | None" = None
) -> list[Result]:
    """Parse chapters from `text` in any supported format. `source` identifies it in errors."""
    with parsing.wrap_input_errors(source):
        chapter_lists = parse_chapter_lists(parsing.normalize_document(text), media)
        return [parsed.build_result(storage.get_name(source), source, duration) for parsed in chapter_lists]


def _select_stored_chapters(result: Result, output_format: Format) -> Result:
    return replace(result, chapters=select_attributes(result.chapters, output_format.attributes))


def _sanitize_chapters(result: Result) -> Result:
    """Replace line terminators and control characters in the text fields of `result` with spaces."""

    def sanitize(text: str) -> str:
        return _UNPRINTABLE.sub(" ", text).strip()

    chapters = [
        replace(
            chapter,
            title=sanitize(chapter.title),
            summary=chapter.summary and sanitize(chapter.summary),
            url=chapter.url and sanitize(chapter.url),
            image=chapter.image and sanitize(chapter.image),
            children=tuple(_sanitize_chapters(replace(result, chapters=list(chapter.children))).chapters)
            if chapter.children
            else (),
        )
        for chapter in result.chapters
    ]
    return replace(result, chapters=chapters)
