"""Parses chapter markers from a model's completion."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from chaptering.core.recording import ChapterMarker
from chaptering.prompting.prompt import SUMMARY_LABEL, TITLE_LABEL

_TIMESTAMP = r"(?<![\d:])(?:\d{1,2}:[0-5]?\d|\d{1,3}):[0-5]\d(?:[.,]\d{1,3})?(?!:?\d)"
_RANGE_END = rf"\s*(?:[-–—]|to)\s*{_TIMESTAMP}(?=\s*(?:$|[-–—:|\])]))"  # Not a title such as `10:30 meeting`.
_TIME = rf"[\[(]?(?P<time>{_TIMESTAMP})(?:{_RANGE_END})?[\])]?"
_NUMBERING = r"(?:(?:chapter\s*)?\d{1,3}\s*(?:[.):|]|[-–—])\s+)?"
_ENTRY_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_NUMBERING}{_TIME}(?P<title>.*)",
        r"(?P<time>\d{1,6}(?:\.\d+)?)s?\s+[-–—]\s(?P<title>.*)",
        rf"{_NUMBERING}(?P<title>.+?)(?:\s[-–—|]\s*|:\s+|\s(?=[\[(])){_TIME}",
    )
]
_REASONING_START_PATTERN = re.compile(r"<think(?:ing)?>|<thought>|\[THINK\]")
_REASONING_END_PATTERN = re.compile(r"</think(?:ing)?>|</thought>|\[/THINK\]")
_FLAT_OBJECT_PATTERN = re.compile(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}')
_MARKDOWN_PATTERN = re.compile(r"^[\s>#*•+|-]+|[\s|]+$|\*\*|`|(?<!\w)\*(?=\w)|(?<=\S)\*$")
_MAX_LINE_CHARACTERS = 1000


def strip_reasoning(completion: str) -> str:
    """Return `completion` without its reasoning, whose opening tag may be part of the chat template."""
    return _REASONING_START_PATTERN.split(_REASONING_END_PATTERN.split(completion)[-1])[0]


def parse_title(completion: str) -> tuple[str, str | None]:
    """Return the title in `completion`, or an empty string, and its summary."""
    completion = strip_reasoning(completion).strip()
    for fields in _iter_json_objects(completion):
        return _get_text(fields, "title"), _get_text(fields, "summary") or None
    if completion.startswith(TITLE_LABEL):
        completion = f"0:00 - {completion.removeprefix(TITLE_LABEL).lstrip()}"
    markers = parse_completion(completion, float("inf"))
    return (markers[0].title, markers[0].summary) if markers else ("", None)


def parse_completion(completion: str, duration: float, titled: bool = True) -> list[ChapterMarker]:
    """Return the markers that start before `duration` seconds, sorted. The first title for a time is kept."""
    markers: dict[float, ChapterMarker] = {}
    previous_marker = None
    for line in _iter_lines(strip_reasoning(completion)):
        line = _MARKDOWN_PATTERN.sub("", " ".join(line[:_MAX_LINE_CHARACTERS].split())).strip()
        if line.lower().startswith(SUMMARY_LABEL.lower()):
            if previous_marker:
                summary = line[len(SUMMARY_LABEL) :].strip()
                markers[previous_marker.start] = replace(previous_marker, summary=summary)
        elif marker := _parse_entry(line):
            is_valid = (
                marker.start < duration and marker.start not in markers and (marker.title or not titled)
            )
            previous_marker = marker if is_valid else None
            if is_valid:
                markers[marker.start] = marker if titled else ChapterMarker(marker.start, "")
    return [markers[start] for start in sorted(markers)]


def _iter_lines(completion: str) -> Iterator[str]:
    """Yield the lines of `completion`, or its JSON entries in the form of lines."""
    entries = [fields for fields in _iter_json_objects(completion) if "start" in fields]
    if not entries:
        yield from completion.splitlines()
    for fields in entries:
        yield f"{fields['start']} - {_get_text(fields, 'title') or '-'}"
        if summary := _get_text(fields, "summary"):
            yield f"{SUMMARY_LABEL} {summary}"


def _iter_json_objects(completion: str) -> Iterator[dict[str, Any]]:
    """Yield the innermost objects, so that a code fence or a truncated document does not hide them."""
    for match in _FLAT_OBJECT_PATTERN.finditer(completion):
        with suppress(ValueError, RecursionError):
            yield json.loads(match[0], strict=False)


def _get_text(fields: dict[str, Any], key: str) -> str:
    value = fields.get(key)
    return " ".join(value.split()) if isinstance(value, str) else ""


def _parse_entry(line: str) -> ChapterMarker | None:
    for pattern in _ENTRY_PATTERNS:
        if match := pattern.fullmatch(line):
            parts = reversed(match["time"].replace(",", ".").split(":"))
            title = match["title"].lstrip(" -–—:|").strip()
            if len(title) > 2 and title[0] == title[-1] == '"' and title.count('"') == 2:
                title = title[1:-1]
            start = sum(float(part) * 60**exponent for exponent, part in enumerate(parts))
            return ChapterMarker(start, title)
    return None
