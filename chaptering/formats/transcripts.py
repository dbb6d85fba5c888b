"""Reading and writing of transcripts, which are normalized to sentences."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from chaptering.core.errors import UsageError
from chaptering.core.recording import Segment
from chaptering.formats import parsing
from chaptering.formats.captions import format_srt, format_vtt
from chaptering.formats.deduplication import drop_repeated_cues, merge_rolling_captions
from chaptering.formats.sentences import split_sentences
from chaptering.formats.speakers import extract_speakers
from chaptering.formats.timecode import infer_timeline_origin, shift_cues
from chaptering.formats.tokens import join_tokens
from chaptering.formats.transcript_readers import read_text_cues
from chaptering.formats.transcript_readers.base import ParsedCues
from chaptering.formats.transcript_readers.json_cues import read_json_cues

# The extensions that distinguish transcripts from media files.
TRANSCRIPT_SUFFIXES = frozenset(
    {".json", ".vtt", ".srt", ".json3", ".ass", ".ssa", ".ttml", ".dfxp", ".sbv"}
    | {".srv3", ".srv1", ".tsv", ".lrc", ".txt", ".scc", ".smi", ".sami", ".itt"}
)
# The additional extensions mean a transcript when the file is given explicitly, but not in a directory.
EXPLICIT_TRANSCRIPT_SUFFIXES = TRANSCRIPT_SUFFIXES.union(
    {".xml", ".csv", ".md", ".jsonl", ".html", ".htm", ".cue"}
)
TRANSCRIPT_FORMATS = ("json", "srt", "vtt")

_NON_SPEECH = re.compile(r"[¶♪♫]+|^ ?>>+|\[?SPEAKER_\d+\]?:", re.MULTILINE)
_MAX_SPEECH_CHARACTERS = 20_000_000  # About seven times 48 hours of speech.
_MAX_OVERRUN_SECONDS = 60  # A stated duration is wrong if speech starts this long after it.


@dataclass(frozen=True)
class Transcript:
    segments: list[Segment]  # Sentences.
    duration: float
    language: str | None = None


def read_transcript(location: str, media_duration: float | None = None) -> Transcript:
    """Read the transcript file at `location`, in any supported format.

    Times that fit in `media_duration` seconds are never taken for an editor's timeline and shifted.
    """
    return parse_transcript(parsing.read_document(location), location, media_duration)


def parse_transcript(text: str, source: str, media_duration: float | None = None) -> Transcript:
    """Parse a transcript from `text` in any supported format. `source` identifies it in errors."""
    with parsing.wrap_input_errors(source):
        parsing.validate_text_size(len(text))
        text = parsing.normalize_document(text)
        if not parsing.is_json(text):
            parsing.validate_memory_estimate(text, {"\n": 100, ",": 48, ";": 48, "\t": 48})
            return _build_transcript(read_text_cues(text), media_duration)
        values = parsing.parse_json_values(text)
        if len(values) > 1 and isinstance(values[0], dict) and "transcript" in values[0]:
            raise ValueError(f"holds {len(values)} recordings, not one transcript")
        return parse_transcript_json(values[0] if len(values) == 1 else values, source)


def parse_transcript_json(document: Any, source: str) -> Transcript:
    """Build a transcript from the decoded JSON `document`. `source` identifies it in errors."""
    with parsing.wrap_input_errors(source):
        return _build_transcript(read_json_cues(document))


def build_sentences(cues: Iterable[Segment]) -> list[Segment]:
    """Sort and deduplicate `cues`, extract speakers, drop non-speech symbols, and build sentences."""
    sorted_cues = sorted((cue for cue in cues if cue.text.strip()), key=attrgetter("start"))
    speech_cues = [
        Segment(cue.start, cue.end, _NON_SPEECH.sub("", cue.text), cue.speaker)
        for cue in extract_speakers(merge_rolling_captions(join_tokens(sorted_cues)))
    ]
    return split_sentences(drop_repeated_cues(speech_cues))


def format_transcript(transcript: Transcript, name: str) -> str:
    """Serialize `transcript` in the format `name`, one of `TRANSCRIPT_FORMATS`."""
    if name == "json":
        segments = [segment.to_dict() for segment in transcript.segments]
        fields = {"duration": transcript.duration, "language": transcript.language, "transcript": segments}
        return json.dumps({"schema_version": 1} | fields, ensure_ascii=False) + "\n"
    if name not in TRANSCRIPT_FORMATS:
        raise UsageError(
            f"no transcript format is named {name!r}; choose from {', '.join(TRANSCRIPT_FORMATS)}"
        )
    return (format_srt if name == "srt" else format_vtt)(transcript.segments)


def _remove_timeline_origin(parsed: ParsedCues, media_duration: float | None) -> list[Segment]:
    starts = [cue.start for cue in parsed.cues if cue.text.strip()]
    if not (parsed.timeline_hour_seconds and starts) or max(starts) < (media_duration or 0):
        return parsed.cues
    origin = infer_timeline_origin(min(starts), parsed.timeline_hour_seconds)
    return shift_cues(parsed.cues, origin) if 0 < origin <= max(starts) else parsed.cues


def _build_transcript(parsed: ParsedCues, media_duration: float | None = None) -> Transcript:
    cues, duration = _remove_timeline_origin(parsed, media_duration), parsed.duration
    if sum(len(cue.text) for cue in cues) > _MAX_SPEECH_CHARACTERS:
        raise ValueError(f"has more than the limit of {_MAX_SPEECH_CHARACTERS:,} characters of speech")
    sentences = build_sentences(cues)
    if not duration or (sentences and sentences[-1].start > duration + _MAX_OVERRUN_SECONDS):
        if not any(cue.text.strip() for cue in cues):
            raise ValueError("the transcript has no words")
        ends = (cue.end or cue.start for cue in cues + sentences[-1:] if cue.text.strip())
        duration = parsing.parse_seconds(round(max(ends), 3))
    if sentences and (sentences[-1].end or 0) > duration:
        sentences = [
            replace(sentence, start=min(sentence.start, duration), end=min(sentence.end or 0, duration))
            for sentence in sentences
        ]
    return Transcript(sentences, duration, parsing.parse_language_code(parsed.language))
