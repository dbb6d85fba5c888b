"""A reader for LRC lyrics, with repeated lines, word times and the `offset` tag."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter

from chaptering.core.recording import Segment
from chaptering.formats.parsing import collect_cues, parse_seconds
from chaptering.formats.transcript_readers.base import ParsedCues, iter_sections

_TIME = r"\d{1,4}:\d\d?(?::\d\d)?(?:[.,]\d{1,3})?"
_TAG = re.compile(r"(?mi)^ ?\[(ti|ar|al|au|lr|by|re|ve|la|id|tool|offset|length|#):([^\n]*)\][ \t]*$")
_LINE_TIMES = re.compile(rf"(?m)^[ \t]*+(?:\[{_TIME}\](?:[ \t]*+(?=\[\d))?)++")
_WORD_TIME = re.compile(rf"[<\[]({_TIME})[>\]]")
_SIGNATURE = re.compile(rf"(?m)^ ?\[\d+:\d\d[.,]\d+\]|^ ?\[{_TIME}\] ?<{_TIME}>|^ ?(?:\[\d+:\d\d\]){{2}}")
_MAX_LINE_REPEATS = 100


def read_lrc(text: str) -> ParsedCues | None:
    header = text[:2000]
    tags = {name.lower(): value.strip() for name, value in _TAG.findall(header)}
    first_line = _LINE_TIMES.search(header)
    if (
        not first_line
        or not (tags or _SIGNATURE.search(header))
        or _WORD_TIME.search(header, 0, first_line.start())
    ):
        return None
    if not re.fullmatch(r"[-+]?\d{1,9}", offset_ms := tags.get("offset") or "0"):
        raise ValueError(f"offset {offset_ms[:40]!r} is not a number of milliseconds")

    def parse_time(time: str) -> float:
        if tags and re.fullmatch(r"\d+:\d+:\d\d", time):  # Some editors write `mm:ss:xx`.
            time = ".".join(time.rsplit(":", 1))
        return parse_seconds(time) - int(offset_ms) / 1000

    def iter_cues() -> Iterator[Segment]:
        for line_times, line in iter_sections(_LINE_TIMES.finditer(_TAG.sub("", text))):
            if line_times[0].count("[") > _MAX_LINE_REPEATS:
                raise ValueError(f"a line has more than {_MAX_LINE_REPEATS} times")
            starts = [parse_time(time) for time in _WORD_TIME.findall(line_times[0])]
            words = collect_cues(
                Segment(parse_time(time) if time else starts[0], None, word)
                for time, word in _iter_words(line)
            )
            for start in starts:
                for word in words:
                    yield replace(
                        word, start=parse_seconds(max(0, round(word.start + (start - starts[0]), 3)))
                    )

    # A time with no text ends the cue before it.
    cues = sorted(collect_cues(iter_cues()), key=attrgetter("start"))
    ended_cues = [
        replace(cue, end=following.start) if following and not following.text else cue
        for cue, following in pairwise([*cues, None])
        if cue and cue.text
    ]
    return ParsedCues(ended_cues, language=tags.get("la"))


def _iter_words(line: str) -> Iterator[tuple[str | None, str]]:
    """Yield each word of `line` with its time, or the whole `line` if it has no word times."""
    if not (first := _WORD_TIME.search(line)):
        yield None, line.rstrip()
        return
    time, parts = None, [line[: first.start()]]
    is_line_start = not parts[0].strip()
    for word_time, part in iter_sections(_WORD_TIME.finditer(line)):
        if is_line_start:
            time, is_line_start = word_time[1], False
        elif not part.strip() or part[0].isspace() or not parts[-1][-1:].strip():  # Otherwise a syllable.
            if word := "".join(parts).strip():
                yield time, word
            time, parts = word_time[1], []
        parts.append(part)
    yield time, "".join(parts).strip()
