"""Readers for Zoom's saved captions and Google Meet's transcript document."""

import re
from dataclasses import replace

from chaptering.core.recording import Segment
from chaptering.formats.parsing import collect_cues, parse_seconds
from chaptering.formats.speakers import normalize_speaker
from chaptering.formats.timecode import convert_times_of_day
from chaptering.formats.transcript_readers.base import ParsedCues, iter_sections
from chaptering.formats.transcript_readers.timed_lines import read_timed_lines

_ZOOM_HEADER = re.compile(
    r"(?m)^[ \t]*+\[(?![\d:.,]+[\] ])(.{1,100})\][ \t]++(\d\d?:\d\d:\d\d)(?: ?[AaPp][Mm])?(?=\s)"
)
_MAX_ELAPSED_START_SECONDS = 600  # An earlier first time is elapsed time, not a time of day.

_MEET_HEADING = re.compile(r"(?m)^ ?#{1,6} +\**(\d\d?:\d\d(?::\d\d)?)\**(?: +\{#[^{}\n]*\})?[ \t]*$")
# The last heading of the Markdown, in any language, or its English text in a plain download.
_MEET_FOOTER = re.compile(
    r"(?m)^ ?(?:#{1,6} +[^\d\n]{5,60}|(?:Transcription|Meeting) ended after )"
    r"(\d\d:\d\d:\d\d)[^\d\n]{0,30}(?:\{#.*)?$"
)
_PLAIN_TIME_LINE = re.compile(r"(?m)^ ?(\d\d:\d\d:\d\d)[ \t]*$")
_NOTES_LINK = re.compile(r"\(?\[\d\d:\d\d:\d\d\]\([^()\s]*\)\)?")


def read_zoom(text: str) -> ParsedCues | None:
    """Read `[Speaker] 14:02:12` above each caption."""
    if not _ZOOM_HEADER.search(text[:1000]):
        return None
    cues = collect_cues(
        Segment(parse_seconds(header[2]), None, caption.strip(), normalize_speaker(header[1]))
        for header, caption in iter_sections(_ZOOM_HEADER.finditer(text))
    )
    if not cues:
        return None
    return ParsedCues(cues if cues[0].start < _MAX_ELAPSED_START_SECONDS else convert_times_of_day(cues))


def read_meet(text: str) -> ParsedCues | None:
    """Read times that are headings. The notes above them and the footer below are not speech."""
    footer = _MEET_FOOTER.search(text, max(0, len(text) - 600))
    if not (_MEET_HEADING.search(text) or (footer and _PLAIN_TIME_LINE.search(text))):
        return None
    body = _NOTES_LINK.sub("", text[: footer.start()] if footer else text)
    parsed = read_timed_lines(_PLAIN_TIME_LINE.sub(r"[\1]", _MEET_HEADING.sub(r"[\1]", body)))
    return parsed and replace(
        parsed, duration=footer and parse_seconds(footer[1]), timeline_hour_seconds=None
    )
