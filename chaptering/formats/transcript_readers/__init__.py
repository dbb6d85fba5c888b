"""The table of transcript readers. A format is identified by its content, never by its file name."""

import re
from collections.abc import Callable

from chaptering.formats import parsing, subtitles
from chaptering.formats.cue_sheet import is_cue_sheet
from chaptering.formats.delimited import parse_table
from chaptering.formats.transcript_readers import html_cues, lrc, meetings, scc, spoken_times, xml_cues
from chaptering.formats.transcript_readers.base import ParsedCues
from chaptering.formats.transcript_readers.timed_lines import read_timed_lines

# Formats whose lines start with times, and that would otherwise be read as speech.
_UNSUPPORTED_FORMATS: list[tuple[Callable[[str], object], str]] = [
    (is_cue_sheet, "a CUE sheet holds chapters, not a transcript"),
    (re.compile(r"(?m)\A\s*;FFMETADATA|^CHAPTER\d+NAME=").search, "holds chapters, not a transcript"),
    (re.compile(r"(?m)^\d{3,6} +\S+ +[AVB]\S* +[CDW]\S* +\d\d:").search, "an EDL is not a transcript"),
    (re.compile(r"\s*File Format=MacCaption").match, "MacCaption is not read; export it as SCC or SRT"),
    (re.compile(r"\s*\{\\rtf").match, "RTF is not read; save it as plain text"),
    (re.compile(r"\s*\{\d+\}\{\d*\}").match, "MicroDVD counts frames, not seconds; convert it to SRT"),
    (
        re.compile(r"\s*[\d:-]{8,10}[\s\d:]+From .{1,99} [Tt]o .{1,99}:").match,
        "a chat log is not a transcript",
    ),
]
_SIGNATURE_CHARACTERS = 5000


def read_text_cues(text: str) -> ParsedCues:
    """Parse `text` with the first reader that accepts it."""
    for matches_format, cause in _UNSUPPORTED_FORMATS:
        if matches_format(text[:_SIGNATURE_CHARACTERS]):
            raise ValueError(cause)
    parsed = next(filter(None, (read(text) for read in _READERS)), None)
    if not parsed or not parsed.cues:
        raise ValueError("no times found; a transcript needs them, as in SRT or `[00:01:02] text` lines")
    return parsed


def _read_ass(text: str) -> ParsedCues | None:
    if not subtitles.is_ass(text):
        return None
    return ParsedCues(subtitles.parse_ass_cues(text), timeline_hour_seconds=3600)


def _read_cue_list(text: str) -> ParsedCues | None:
    if not subtitles.is_cue_list(text):
        return None
    header = re.search(r"^Language: ?(\S+)", text[:200].partition("-->")[0], re.MULTILINE)
    return ParsedCues(subtitles.parse_cues(text), None, header and header[1], timeline_hour_seconds=3600)


def _read_table(text: str) -> ParsedCues | None:
    if not (rows := parse_table(text, is_transcript=True)):
        return None
    return ParsedCues(parsing.collect_cues(cue for cue, _ in rows), timeline_hour_seconds=3600)


# A reader returns None for another format, and raises ValueError for a damaged file of its own.
_READERS: list[Callable[[str], ParsedCues | None]] = [
    html_cues.read_sami,
    html_cues.read_html,
    xml_cues.read_xml,
    scc.read_scc,
    _read_ass,
    _read_cue_list,
    lrc.read_lrc,
    meetings.read_zoom,
    meetings.read_meet,
    spoken_times.read_teams,
    spoken_times.read_youtube_panel,
    _read_table,
    read_timed_lines,
]
