"""A reader for plain text and Markdown with timestamps, as Otter, Rev, Descript and Premiere write it."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from chaptering.core.recording import Segment
from chaptering.formats.parsing import MAX_CUE_COUNT, collect_cues, parse_seconds
from chaptering.formats.speakers import NAME_PATTERN, are_speaker_names, find_labels, normalize_speaker
from chaptering.formats.timecode import convert_times_of_day
from chaptering.formats.timestamps import TIMESTAMP_PATTERN
from chaptering.formats.transcript_readers.base import ParsedCues, iter_sections

MEETING_NOTICE = re.compile(r"(?m)^.{0,100} (?:started|stopped) transcription[ \t]*$")

_NUMBER = r"\d{1,9}(?:[.,]\d{1,20})? ?s?"
_RANGE_SEPARATOR = r" ?(?:-{1,2}>|[-–—→]|to) ?"
_TIME = rf"(?:\d\d;\d\d;\d\d|{TIMESTAMP_PATTERN})"
_FRAMES = r"(?:[:;]\d\d)"  # Of an editor's timecode. With no frame rate, they are dropped.
_BEFORE_END = rf"(?:{_FRAMES}?{_RANGE_SEPARATOR}|{_FRAMES}[ \t,]{{1,4}})"
_TIME_RANGE = rf"(?P<start>{_TIME})(?:{_BEFORE_END}(?P<end>{_TIME}))?{_FRAMES}?"
_INDENT = r"^[^\S\n]*+(?:[-*•] |#{1,6} )?\*{0,3}"
_SPEAKER = rf"(?P<speaker>{NAME_PATTERN}|\[{NAME_PATTERN}\])(?P<colon>\*{{0,2}}:)?\*{{0,2}}"
_SEPARATOR = r"\*{0,3}(?P<separator>:\*{0,2}(?!\S)|[^\S\n]*+[-–—|,](?!\S))?"

# Only one style is used per file, so a time that is mentioned in speech does not start a cue.
_STYLES = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"(?:{_INDENT}(?:{_SPEAKER} )?(?:\(?\[|\()|\*{{0,2}}\[) ?{_TIME_RANGE} ?[\])]"
        rf"(?:\(http[^\s()]*\)\)?)?{_SEPARATOR}",
        rf"{_INDENT}{_TIME_RANGE}\**[^\S\n]*$",
        rf"{_INDENT}{_TIME_RANGE}(?![\w.]|,\S|[:;]\d){_SEPARATOR}",
        rf"{_INDENT}[\[(](?!\d+[\])]) ?(?P<start>{_NUMBER})"
        rf"(?:{_RANGE_SEPARATOR}(?P<end>{_NUMBER}))? ?[\])]{_SEPARATOR}",
        rf"{_INDENT}{_SPEAKER}(?: [-–—|•·])?[^\S\n]++{_TIME_RANGE}\**:?[^\S\n]*$",
        rf"{_INDENT}{_SPEAKER}(?:(?<=[:*]) |\t| [ |])[^\S\n]*+{_TIME_RANGE}(?![\d.,]|:\d){_SEPARATOR}",
    )
]
# `Ann Lee 0:03 Hello` resembles prose, so it is accepted only if the words before each time are names.
_UNDELIMITED_STYLE = re.compile(rf"{_INDENT}{_SPEAKER} {_TIME_RANGE}(?!\S){_SEPARATOR}", re.MULTILINE)
_MARKDOWN_HEADING = re.compile(r"(?m)^#{1,6} .*|^.*\n(?:---+|===+) *$")
_MARKDOWN_ESCAPE = re.compile(r"\\([-!.#+*_\[\]()<>=&~])")
_MIN_TIME_OF_DAY_SECONDS = 5 * 3600  # No recording's speech starts this late.


def read_timed_lines(text: str) -> ParsedCues | None:
    """Read one cue per timestamp in `text`. Text before the first is a heading, unless it has a speaker."""
    if " transcription" in text:
        text = MEETING_NOTICE.sub("", text)
    counts = [sum(1 for _ in islice(style.finditer(text), MAX_CUE_COUNT + 1)) for style in _STYLES]
    style, count = next(pair for pair in zip(_STYLES, counts, strict=True) if pair[1] >= 0.7 * max(counts))
    names = [match["speaker"] for match in islice(_UNDELIMITED_STYLE.finditer(text[:20_000]), 100)]
    if len(names) > max(1, count) and are_speaker_names(names):
        style, count = _UNDELIMITED_STYLE, len(names)
    if not (first := style.search(text)):
        return None
    preamble = text[: first.start()]
    if count == 1 and preamble.strip() and not find_labels(preamble):
        return None  # Prose that mentions a time.
    cues = _attach_names_above(preamble, _remove_indent(collect_cues(_iter_cues(text, style, count))))
    if not cues:
        return None
    if cues[0].start >= _MIN_TIME_OF_DAY_SECONDS and cues[0].end is None:
        return ParsedCues(convert_times_of_day(cues))
    # Meet and Descript write a time at intervals, so speech can precede the first.
    speakers = {name for cue in cues[:100] for name, _ in find_labels(cue.text)}
    speech_offset = next((offset for name, offset in find_labels(preamble) if name in speakers), None)
    if speech_offset is not None:
        cues.insert(0, Segment(0.0, None, preamble[speech_offset:]))
    return ParsedCues(cues, timeline_hour_seconds=3600)


def _iter_cues(text: str, style: re.Pattern[str], count: int) -> Iterator[Segment]:
    has_names = "speaker" in style.groupindex and (
        sum(bool(match["speaker"]) for match in style.finditer(text)) > 0.7 * count
    )
    speaker, previous_start = None, 0.0
    for timestamp, content in iter_sections(style.finditer(text)):
        fields = timestamp.groupdict()
        try:
            start = parse_seconds(fields["start"].replace(";", ":"))
            end = parse_seconds(fields["end"].replace(";", ":")) if fields["end"] else None
        except ValueError as error:
            line_number = text.count("\n", 0, timestamp.start()) + 1
            raise ValueError(f"line {line_number}: {error}") from None
        if name := fields.get("speaker"):
            is_punctuated = fields["colon"] or fields.get("separator") or content.lstrip(" ").startswith("\n")
            if has_names or (is_punctuated and (fields["colon"] or (name[0].isupper() and name[-1] != "."))):
                speaker = normalize_speaker(name)
            else:  # The first words of a paragraph, before a time inside it.
                yield Segment(previous_start, None, name, speaker)
        if timestamp[0].startswith("#") and (section := content.partition("\n")[2]).strip():
            content = section
        content = _MARKDOWN_ESCAPE.sub(r"\1", _MARKDOWN_HEADING.sub("", content))
        yield Segment(start, end, content.rstrip().lstrip("\n"), speaker)
        previous_start = start


def _remove_indent(cues: list[Segment]) -> list[Segment]:
    """Remove the spaces that follow every timestamp. In Whisper's output, one more starts a word."""
    indent = min((len(cue.text) - len(cue.text.lstrip(" ")) for cue in cues if cue.text), default=0)
    return [Segment(cue.start, cue.end, cue.text[indent:], cue.speaker) for cue in cues] if indent else cues


def _attach_names_above(preamble: str, cues: list[Segment]) -> list[Segment]:
    """Set each cue's speaker from the line above its time, if all such lines are names."""
    texts = [preamble.rstrip(), *(cue.text for cue in cues[:-1])]
    if not all("\n" in text.strip() for text in texts[1:]):
        return cues
    names = [text.rpartition("\n")[2].strip() for text in texts]
    if not are_speaker_names(names):
        return cues
    captions = [text.rpartition("\n")[0] for text in texts[1:]] + [cues[-1].text]
    return [
        replace(cue, text=caption, speaker=normalize_speaker(name))
        for cue, caption, name in zip(cues, captions, names, strict=True)
    ]
