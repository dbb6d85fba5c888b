"""A parser for chapter lists in description text and Markdown."""

import re
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise

from chaptering.core.recording import ChapterMarker
from chaptering.formats.markdown import extract_links, unescape_text
from chaptering.formats.parsing import add_error_context, parse_seconds
from chaptering.formats.timestamps import TIMESTAMP_PATTERN

_TIME = rf"(?>{TIMESTAMP_PATTERN}|(?:\d+h ?)?\d+m ?\d+s\b|\d+h ?\d+m\b)(?!:?\d| ?[ap]\.m\.|(?i:[ap]m)\b)"
_END_TIME = rf" ?(?:[-–—~→]|to) ?{TIMESTAMP_PATTERN}(?![\w:])"
_TIMESTAMP = rf"[\[(（【`]?(?P<time>{_TIME})(?:{_END_TIME})?[\])）】`]?"
_DASH = r"[-–—:|•·→➜➡►▶»：]\ufe0f?"
# `1.`, or `Chapter 1:` where a title follows the time.
_NUMBER = r"\d{1,3}[.)]\s+|\d\ufe0f?\u20e3|(?:[^\W\d]+ )?\d{1,3}:?\s+(?=[\W\d]+\s\W*[^\W\d])"
_HEADING = r"\D{1,30}: +(?=[\[(]?0?0:00(?::00)?\W+[^\W\d])"  # `Chapters:` on the first one's line.

_LEADING_TIME = re.compile(
    rf"(?:[-*•|#]+ )?(?:{_NUMBER}|{_HEADING})?[\W_]{{0,12}}?{_TIMESTAMP}"
    rf"(?:{_DASH}|[.,](?!\S)|\s+(?:{_DASH}|--?>|--|=>)(?!\S))?(?P<title>.*)"
)
_TRAILING_TIME = re.compile(rf"(?:[-*•]\s+|\d{{1,3}}[.)]\s+)?(?P<title>.+?)(?<!\d)(?<!\d:){_TIMESTAMP}")
_MISTYPED_TIME = re.compile(r"\W{0,3}(\d{1,2}[.;]\d\d(?:[.;:]\d\d)?|[\dOol]{1,2}(?: ?: ?[\dOol]{2})+)\b")
_INLINE_TIME = re.compile(rf"(?<!\S)[\[(]?({TIMESTAMP_PATTERN})")
_BIDI_CONTROL = "[\u200e\u200f\u202a-\u202e\u2066-\u2069]"  # Bidirectional controls around numbers.
_BIDI_TIMESTAMP = re.compile(rf"{_BIDI_CONTROL}?({TIMESTAMP_PATTERN}){_BIDI_CONTROL}?")
_MAX_LINE_CHARACTERS = 1000  # A longer line is treated as prose.

# A line is Markdown only if its first time is bold or a link. Elsewhere, stars and brackets are text.
_MARKDOWN = re.compile(
    rf"(?:(?!\d:\d).)*?(?:\*\*[\[(]?{TIMESTAMP_PATTERN}|\[{TIMESTAMP_PATTERN}[^\]]*\]\(\S*\))"
)
_LIST_ITEM = re.compile(r"((?:  |\t)*+) ?[-*] (?:\*\*|\[)")
_MARKUP = re.compile(r"\\([!-/:-@\[-`{-~])|\*\*")
_SUMMARY = re.compile(r" {2,}\*(?![*\s])((?:\\.|[^\\*])++)\*\s*")  # Indented and italic, below its chapter.


@dataclass(frozen=True)
class _TimedLine:
    index: int
    match: re.Match[str]

    @property
    def start(self) -> float:
        with add_error_context(f"line {self.index + 1}"):
            return parse_seconds(self.match["time"])

    @property
    def has_leading_time(self) -> bool:
        return self.match.re is _LEADING_TIME

    @property
    def title(self) -> str:
        title = self.match["title"]
        if not self.has_leading_time:
            return re.sub(r"\.{4,}$", "", title.rstrip(" \t-–—:|@")).strip()
        return (title.removesuffix("|") if self.match.string.startswith("|") else title).strip()


def parse_description(text: str) -> list[ChapterMarker]:
    """Parse each line of `text` that has a timestamp before or after its title, and skip other lines."""
    return [marker for marker, _ in parse_outline(text)]


def parse_outline(text: str) -> list[tuple[ChapterMarker, int]]:
    """Return the markers of `parse_description`, each with its indent if it is an item of a Markdown list."""
    entries = _parse_markdown(text.split("\n"))
    indents = [len(item[1]) if (item := _LIST_ITEM.match(line)) else 0 for line in text.split("\n")]
    lines = [entry.title for entry in entries]
    timed_lines = _find_timed_lines(lines)
    if sum(line.has_leading_time for line in timed_lines) <= 1:
        entries = [
            replace(entry, title=part) for entry in entries for part in _split_flattened_line(entry.title)
        ]
        lines, indents = [entry.title for entry in entries], [0] * len(entries)
        timed_lines = _find_timed_lines(lines)
    timed_lines = _drop_prose_lines(timed_lines, lines)
    timed_indices = {line.index for line in timed_lines}
    for index in range(
        max(0, min(timed_indices, default=0) - 1), max(timed_indices, default=len(lines) - 2) + 2
    ):
        if index not in timed_indices and (typo := _MISTYPED_TIME.match(lines[index])):
            raise ValueError(f"line {index + 1}: {typo[1]!r} is not a time; write it as 1:02 or 1:02:03")

    chapter_markers: list[ChapterMarker] = []
    for line, title in zip(timed_lines, _extract_titles(timed_lines, lines), strict=True):
        if chapter_markers and line.start < chapter_markers[-1].start:
            raise ValueError(f"line {line.index + 1}: {line.match['time']} is earlier than the chapter above")
        chapter_markers.append(replace(entries[line.index], start=line.start, title=title))
    return [(marker, indents[line.index]) for marker, line in zip(chapter_markers, timed_lines, strict=True)]


def _parse_markdown(lines: list[str]) -> list[ChapterMarker]:
    """Return an untimed marker for each line, whose `title` is the line without Markdown syntax."""
    entries: list[ChapterMarker] = []
    follows_markdown = False
    for line in lines:
        if follows_markdown and (summary := _SUMMARY.fullmatch(line)):
            entries[-1] = replace(entries[-1], summary=unescape_text(summary[1]))
            line = ""
        line, url, image = _BIDI_TIMESTAMP.sub(r"\1", line.strip()), None, None
        if follows_markdown := bool(_MARKDOWN.match(line[:_MAX_LINE_CHARACTERS])):
            line, url, image = extract_links(line, TIMESTAMP_PATTERN)
            line = _MARKUP.sub(lambda markup: markup[1] or "", line)
        entries.append(ChapterMarker(0, line, url=url, image=image))
    return entries


def _split_flattened_line(line: str) -> list[str]:
    """Split a `line` such as `0:00 Intro 1:30 News 9:00 Mail`, whose line breaks a podcast app removed."""
    timestamps = list(dropwhile(lambda timestamp: not _is_zero(timestamp[1]), _INLINE_TIME.finditer(line)))
    parts = [
        line[start:end].strip()
        for start, end in pairwise([0, *(timestamp.start() for timestamp in timestamps), len(line)])
    ]
    has_titles = len(timestamps) >= 3 and all(re.search(r"[^\W\d]", part) for part in parts[1:])
    return [part.rstrip(" ,;|•") for part in parts if part] if has_titles else [line]


def _is_zero(time: str) -> bool:
    return not time.strip("0０:：.,")


def _find_timed_lines(lines: list[str]) -> list[_TimedLine]:
    matches = (
        _LEADING_TIME.fullmatch(line) or (len(line) < _MAX_LINE_CHARACTERS and _TRAILING_TIME.fullmatch(line))
        for line in lines
    )
    return [_TimedLine(index, match) for index, match in enumerate(matches) if match]


def _drop_prose_lines(timed_lines: list[_TimedLine], lines: list[str]) -> list[_TimedLine]:
    """Drop prose such as `Live on Fridays at 18:30`, which is separate from the list or out of order."""

    def is_separated(above: _TimedLine, below: _TimedLine) -> bool:
        return any(lines[above.index + 1 : below.index])

    zero_index = next((index for index, line in enumerate(timed_lines) if _is_zero(line.match["time"])), 0)
    if zero_index and (
        is_separated(timed_lines[zero_index - 1], timed_lines[zero_index])
        or not timed_lines[zero_index - 1].has_leading_time
    ):
        timed_lines = timed_lines[zero_index:]

    is_time_first = 2 * sum(line.has_leading_time for line in timed_lines) >= len(timed_lines)
    selected: list[_TimedLine] = []
    for index, line in enumerate(timed_lines):
        before, after = selected[-1:], timed_lines[index + 1 : index + 2]
        if is_time_first and not line.has_leading_time:
            is_adjacent = (before and after) or any(
                abs(line.index - neighbor.index) == 1 for neighbor in before + after
            )
            is_ordered = all(earlier.start < line.start for earlier in before) and all(
                line.start < later.start for later in after
            )
            if not (is_adjacent and is_ordered):
                continue
        selected.append(line)

    is_contiguous = len(selected) > 2 and not any(
        is_separated(above, below) for above, below in pairwise(selected[:-1])
    )
    if (
        is_contiguous
        and is_separated(*selected[-2:])
        and (not is_time_first or selected[-1].start < selected[-2].start)
    ):
        selected.pop()
    return selected


def _extract_titles(timed_lines: list[_TimedLine], lines: list[str]) -> list[str]:
    titles = [line.title for line in timed_lines]
    if any(titles) or not timed_lines:
        return titles
    # Each timestamp has its own line. Titles follow them, or precede them if a timestamp comes last.
    text_indices = [index for index, line in enumerate(lines) if line]
    if text_indices[-1] == timed_lines[-1].index:
        text_indices.reverse()
    timed_indices = {line.index for line in timed_lines}
    adjacent_indices = dict(pairwise(text_indices))
    return [
        lines[adjacent_indices[index]] if adjacent_indices.get(index, index) not in timed_indices else ""
        for index in sorted(timed_indices)
    ]
