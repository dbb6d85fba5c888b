"""Readers for text copied from YouTube and Teams, which includes times in words for screen readers."""

import re
from collections.abc import Iterator
from functools import cache

from chaptering.core.recording import Segment
from chaptering.formats.parsing import collect_cues, parse_seconds
from chaptering.formats.speakers import normalize_speaker
from chaptering.formats.transcript_readers.base import ParsedCues, iter_sections
from chaptering.formats.transcript_readers.timed_lines import MEETING_NOTICE

# Patterns for the hour, minute and second of each interface language. `~` precedes a plural ending.
_UNITS = [
    ("hour~s", "minute~s", "second~s"),
    ("Stunde~n", "Minute~n", "Sekunde~n"),
    ("heure~s", "minute~s", "seconde~s"),
    ("hora~s", "minuto~s", "segundo~s"),
    ("or[ae]", "minut[oi]", "second[oi]"),
    ("uur", "minuu?t~en", "seconde~n"),
    ("час(?:ов|(?<=[2-4] час)а)?", "минут(?:ы|(?<=1 минут)а)?", "секунд(?:ы|(?<=1 секунд)а)?"),
    ("godzin[ay]?", "minut(?:y|(?<=1 minut)a)?", "sekund(?:y|(?<=1 sekund)a)?"),
    ("saat", "dakika", "saniye"),
    ("jam", "menit", "detik"),
    ("(?:時間|小时|小時)", "分[钟鐘]?", "秒[钟鐘]?"),
    ("시간", "분", "초"),
]
_CONJUNCTION = r"(?:[,、]? ?(?:(?:and|und|et|y|e|en|и|i) )?(?=\d))"
_CLOCK = r"(?:\d\d?:)?\d\d?:\d\d"
_PANEL_TIME = re.compile(rf"(?m)^[ \t]*+({_CLOCK})(?![:.,])")
_PANEL_HEADING = re.compile(r"(?m)^Chapter \d+: .*\s*\Z")
_INITIALS = re.compile(r"[^\W\da-z]{1,3}")
_SAMPLE_CHARACTERS = 5000


def read_youtube_panel(text: str) -> ParsedCues | None:
    """Read `1:01`, then `1 minute, 1 second`, then the caption, with or without line breaks between them."""
    samples = [
        (time[1], content) for time, content in iter_sections(_PANEL_TIME.finditer(text[:_SAMPLE_CHARACTERS]))
    ]
    labeled_samples = [(time, content) for time, content in samples if content.lstrip()[:1].isdigit()]
    if 2 * len(labeled_samples) <= len(samples):
        return None
    units = max(_UNITS, key=lambda units: sum(_measure_label(*sample, units) for sample in labeled_samples))
    if 2 * sum(_measure_label(*sample, units) > 0 for sample in labeled_samples) <= len(samples):
        return None

    def iter_cues() -> Iterator[Segment]:
        for time, content in iter_sections(_PANEL_TIME.finditer(text)):
            caption = content[_measure_label(time[1], content, units) :]
            yield Segment(parse_seconds(time[1]), None, _PANEL_HEADING.sub("", caption).strip())

    return ParsedCues(collect_cues(iter_cues()))


def _measure_label(time: str, content: str, units: tuple[str, ...]) -> int:
    """Return the length of the words for `time` at the start of `content`, or 0."""
    counts = [int(part) for part in f"0:{time}".split(":")[-3:]]
    parts = [(count, unit) for count, unit in zip(counts, units, strict=True) if count] or [(0, units[2])]
    offset = len(content) - len(content.lstrip())
    first_line, _, rest = content[offset:].partition("\n")
    # A label on its own line is identified by its numbers, in any language.
    if "\n" in content[:offset] and rest.strip() and len(first_line) <= 20 * len(parts):
        numbers = list(map(int, re.findall(r"\d+", first_line)))
        if numbers == [count for count, _ in parts]:
            return offset + len(first_line)
    for count, unit in parts:
        if not (match := _compile_label_part(count, unit).match(content, offset)):
            return 0
        offset = match.end()
    return offset


@cache
def _compile_label_part(count: int, unit: str) -> re.Pattern[str]:
    # The caption follows with no space, so only `count` shows whether an `s` belongs to the unit.
    stem, _, plural_ending = unit.partition("~")
    ending = "" if count == 1 else plural_ending if count else f"(?:{plural_ending})?"
    return re.compile(rf"{_CONJUNCTION}?{count} ?{stem}{ending}")


def read_teams(text: str) -> ParsedCues | None:
    """Read `Speaker 0 minutes 9 seconds` above each caption."""
    sample = text[:_SAMPLE_CHARACTERS]
    if not re.search(rf"(?m)[^\W\d]{_CLOCK} *$|\S \d+ ?[^\W\d]+ \d+ ?[^\W\d]+ *$", sample):
        return None
    pattern = max(map(_compile_teams_header, _UNITS), key=lambda pattern: len(pattern.findall(sample)))
    headers = list(pattern.finditer(sample))
    clock_count = sum(bool(header["clock"]) for header in headers)
    # Speech can end in a duration too, but such lines are few, and follow times of another form.
    is_headed = headers and not re.search(rf"(?m)^\W*{_CLOCK}", sample[: headers[0].start()])
    if not (clock_count or (is_headed and len(headers) >= max(2, len(re.findall(_CLOCK, sample))))):
        return None
    return ParsedCues(collect_cues(_iter_teams_cues(MEETING_NOTICE.sub("", text), pattern)))


@cache
def _compile_teams_header(units: tuple[str, ...]) -> re.Pattern[str]:
    hour, minute, second = (re.sub(r"~(\w+)", r"(?:\1)?", unit) for unit in units)
    return re.compile(
        rf"(?m)^[ \t]*+(?:(?P<speaker>\S.{{0,99}}?) +)??(?=\d)(?:(?P<hours>\d\d?) ?{hour}{_CONJUNCTION}?)?"
        rf"(?:(?P<minutes>\d\d?) ?{minute}{_CONJUNCTION}?)?(?:(?P<seconds>\d\d?) ?{second})?(?<=[^\W\d])"
        rf"(?:\s?(?P<clock>{_CLOCK}))?[ \t]*$"
    )


def _iter_teams_cues(text: str, pattern: re.Pattern[str]) -> Iterator[Segment]:
    """Yield each caption. A speaker's first one follows their name, their initials and a visible time."""
    start, speaker, lines = None, None, list[str]()
    names = {
        header["speaker"] or ""
        for header in pattern.finditer(text)
        if header["minutes"] and header["seconds"]
    }
    for line in filter(None, map(str.strip, text.split("\n"))):
        header = pattern.fullmatch(line)
        if not header or not (header["clock"] or header["speaker"] in names):
            lines.append(line)
            continue
        name = header["speaker"]
        if not name and lines:
            name = lines.pop()
            if len(lines) > 1 and _INITIALS.fullmatch(name) and name[0] == lines[-1][0]:
                name = lines.pop()
            elif lines and _INITIALS.fullmatch(lines[-1]) and name[0] in lines[-1]:
                lines.pop()
        names.add(name or "")
        if start is not None and lines:
            yield Segment(start, None, "\n".join(lines), speaker)
        hours, minutes, seconds = (int(header[unit] or 0) for unit in ("hours", "minutes", "seconds"))
        start, speaker, lines = (
            parse_seconds(hours * 3600 + minutes * 60 + seconds),
            normalize_speaker(name),
            [],
        )
    if start is not None:
        yield Segment(start, None, "\n".join(lines), speaker)
