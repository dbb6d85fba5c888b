"""Parsers for SRT, WebVTT, SBV and ASS subtitles. A cue's text keeps its line breaks."""

import html
import re
from collections.abc import Iterator
from itertools import islice, pairwise

from chaptering.core.recording import Segment
from chaptering.formats.parsing import MAX_CUE_COUNT, add_error_context, collect_cues, parse_seconds
from chaptering.formats.speakers import normalize_speaker

_TIME = r"\d+:\d+(?:[:.,]\d+){0,2}"
_ARROW = r"(?:[-–—]+ ?>|→)"
# SBV has a comma for the arrow. A line that starts with a time and has an arrow must be a whole timing.
_TIMING = re.compile(
    rf"^[^\S\n]*(?:\d+[^\S\n]+)?(?:(-?\d+:[\w:.,]*)[^\S\n]*{_ARROW}[^\S\n]*(\S*)(.*)"
    rf"|(\d+:\d\d:\d\d\.\d+),({_TIME})[^\S\n]*$)",
    re.MULTILINE,
)
_COMPLETE_TIMING = re.compile(
    rf"^[^\S\n]*(?:\d+[^\S\n]+)?{_TIME}[^\S\n]*(?:{_ARROW}|,(?=\d+:))[^\S\n]*{_TIME}", re.M
)
_SETTINGS = re.compile(r"(?:\s+(?:align|line|position|region|size|vertical|[XY][12]):\S+)*\s*")
_COMMENT = re.compile(r"\n[^\S\n]*\n(?:NOTE(?!\S)|(?:STYLE|REGION)[^\S\n]*$).*(?:\n.*\S.*)*", re.MULTILINE)
_MARKUP = re.compile(
    r"<rt>[^<]*</rt>|</?(?:[biucsv]|font|lang|ruby|rt|span|em|strong)(?:[ .][^<>\n]*)?>"
    r"|<\d[\d:.]+>|\{\\[^{}\n]*\}",
    re.IGNORECASE,
)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?[ \t]([^<>\n]*)>")
_LINE_BREAK = re.compile(r"<br ?/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,12};")
_UNDERLINED = re.compile(r"<u>([^<]*)</u>")
_ASS_FIELDS = "Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text"


def is_cue_list(text: str) -> bool:
    return text.lstrip().startswith("WEBVTT") or bool(_COMPLETE_TIMING.search(text))


def parse_cues(text: str) -> list[Segment]:
    """Parse SRT, WebVTT or SBV `text`. Blank lines and cue numbers may be missing or doubled."""
    lines = text.strip().split("\n")
    if not any(lines[1::2]):
        text = "\n".join(lines[::2])
    is_webvtt = "WEBVTT" in text[:1000]
    timings = list(islice(_TIMING.finditer(text), MAX_CUE_COUNT + 1))
    is_numbered = bool(timings) and text[: timings[0].start()].rstrip().rpartition("\n")[2].strip().isdigit()
    cues = []
    for timing, next_timing in pairwise([*timings, None]):
        assert timing
        body = text[timing.end() : next_timing.start() if next_timing else None]
        if next_timing:
            body = _strip_identifier(body, is_numbered, is_webvtt)
        if is_webvtt:
            body = _COMMENT.sub("", body)
        if timing[3] and not _SETTINGS.fullmatch(timing[3]):
            body = timing[3] + body
        try:
            cues.append(
                Segment(
                    _parse_cue_time(timing[1] or timing[4]), _parse_cue_time(timing[5] or timing[2]), body
                )
            )
        except ValueError as error:
            raise ValueError(f"at {timing[0].strip()[:40]!r}: {error}") from None
    return collect_cues(voice for cue in _extract_highlighted_words(cues) for voice in _split_voices(cue))


def _split_voices(cue: Segment) -> Iterator[Segment]:
    """Yield `cue` without markup, once per WebVTT voice. A leading space, Whisper's word start, is kept."""
    text, *voices = _VOICE.split(cue.text)
    indent = " " if text.lstrip("\n").startswith(" ") else ""
    if (text := strip_markup(text)) or not voices:
        yield Segment(cue.start, cue.end, indent + text)
    for name, text in zip(voices[::2], voices[1::2], strict=True):
        yield Segment(cue.start, cue.end, strip_markup(text), normalize_speaker(html.unescape(name)))


def strip_markup(text: str) -> str:
    """Remove styling tags from caption `text`, and decode its HTML entities."""
    text = _MARKUP.sub("", _LINE_BREAK.sub("\n", text))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).strip()


def _parse_cue_time(text: str) -> float:
    return parse_seconds(",".join(text.rsplit(":", 1)) if text.count(":") == 3 else text)


def _strip_identifier(body: str, is_numbered: bool, is_webvtt: bool) -> str:
    """Remove the next cue's identifier from the end of `body`."""
    preceding_text, _, last_line = body.rstrip().rpartition("\n")
    precedes_timing = body.endswith("\n") and bool(body[:-1].rpartition("\n")[2].strip())
    follows_blank = "\n" in preceding_text and not preceding_text.rpartition("\n")[2].strip()
    if last_line.strip().isdigit():
        is_identifier = (is_numbered and (precedes_timing or bool(preceding_text.strip()))) or (
            precedes_timing and follows_blank
        )
    else:
        is_identifier = is_webvtt and precedes_timing and follows_blank
    return preceding_text if is_identifier else body


def _extract_highlighted_words(cues: list[Segment]) -> list[Segment]:
    """Reduce Whisper's `highlight_words` cues, which repeat a line per word, to the underlined words."""
    underlined = [cue for cue in cues if "<u>" in cue.text]
    repeat_count = sum(
        earlier.text != later.text and strip_markup(earlier.text) == strip_markup(later.text)
        for earlier, later in pairwise(underlined)
    )
    if 3 * repeat_count < len(cues):
        return cues
    return [Segment(cue.start, cue.end, " ".join(_UNDERLINED.findall(cue.text))) for cue in underlined]


def is_ass(text: str) -> bool:
    return bool(re.search(r"^\s?\[Events\]", text, re.MULTILINE | re.IGNORECASE))


def parse_ass_cues(text: str) -> list[Segment]:
    field_names, cues = _ASS_FIELDS, []
    for number, line in enumerate(text.split("\n"), 1):
        line_type, _, values = line.strip().partition(":")
        if line_type == "Format" and "Text" in values:
            field_names = values
        elif line_type == "Dialogue":
            keys = field_names.replace(" ", "").split(",")
            fields = dict(zip(keys, values.split(",", len(keys) - 1), strict=False))
            untagged_text = re.sub(r"\{[^{}]*\\p[1-9][^{}]*\}[^{]*|\{[^{}]*\}", "", fields.get("Text", ""))
            words = re.sub(r"\\[Nn]", "\n", untagged_text).replace("\\h", " ")
            speaker = normalize_speaker(fields.get("Name") or fields.get("Actor"))
            with add_error_context(f"line {number}"):
                cues.append(
                    Segment(
                        parse_seconds(fields.get("Start")),
                        parse_seconds(fields.get("End")),
                        words.strip(),
                        speaker,
                    )
                )
    return collect_cues(dict.fromkeys(cues))  # Outlines and shadows repeat a line on other layers.
