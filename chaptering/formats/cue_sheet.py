"""A parser for CUE sheets, whose times are minutes, seconds and frames at 75 per second."""

import re

from chaptering.core.recording import ChapterMarker
from chaptering.formats.parsing import add_error_context, parse_seconds

_TRACK = re.compile(r"(?mi)^[ \t]*+TRACK[ \t]+(\d+)[ \t]+(?:AUDIO|CDG|MODE\S+|CDI\S+)[ \t]*$")
_FILE = re.compile(r"(?mi)^[ \t]*+FILE[ \t]")
_TITLE = re.compile(r"(?mi)^[ \t]*+TITLE[ \t]+(.*)")
_START = re.compile(r"(?mi)^[ \t]*+INDEX[ \t]+0?1[ \t]+(\S+)")
_TIME = re.compile(r"(\d{1,5}):([0-5]?\d):([0-6]?\d|7[0-4])")
_FRAMES_PER_SECOND = 75


def is_cue_sheet(text: str) -> bool:
    return bool(_TRACK.search(text) and re.search(r"(?mi)^[ \t]*+(?:INDEX|FILE)[ \t]", text))


def parse_cue_sheet(text: str) -> list[ChapterMarker]:
    """Return a marker at each track's `INDEX 01`. Its pregap, `INDEX 00`, belongs to the track before."""
    if (file_count := len(_FILE.findall(text))) > 1:
        raise ValueError(
            f"this CUE sheet covers {file_count} files, each timed from 0; give a sheet for one file"
        )
    markers = []
    parts = _TRACK.split(text)
    for number, commands in zip(parts[1::2], parts[2::2], strict=True):
        with add_error_context(f"track {number}"):
            if not (start := _START.search(commands)):
                raise ValueError("INDEX 01 is missing")
            if not (time := _TIME.fullmatch(start[1])):
                raise ValueError(f"{start[1][:40]!r} is not minutes:seconds:frames, at 75 frames per second")
            minutes, seconds, frames = map(int, time.groups())
            title = title_line[1].strip() if (title_line := _TITLE.search(commands)) else ""
            markers.append(
                ChapterMarker(
                    parse_seconds(round(minutes * 60 + seconds + frames / _FRAMES_PER_SECOND, 3)),
                    title[1:-1] if re.fullmatch(r'["“].*["”]', title) else title,
                )
            )
    return markers
