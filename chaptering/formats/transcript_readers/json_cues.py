"""Parsers for the JSON of speech recognizers, caption services and `chaptering transcribe`."""

from typing import Any

from chaptering.core.recording import Segment
from chaptering.core.text_encoding import normalize_text
from chaptering.formats.parsing import (
    collect_cues,
    get_first_value,
    parse_optional_seconds,
    parse_seconds,
    require_object_list,
)
from chaptering.formats.speakers import normalize_speaker
from chaptering.formats.transcript_readers.base import ParsedCues
from chaptering.formats.transcript_readers.speech_services import SERVICE_READERS

_CUE_LIST_KEYS = (
    "transcript",
    "segments",
    "chunks",
    "snippets",
    "transcription",
    "utterances",
    "words",
    "word_segments",
)


def read_json_cues(document: Any) -> ParsedCues:
    """Read the decoded JSON `document` of a speech service, or any list of timed text."""
    if parsed := next(filter(None, (read(document) for read in SERVICE_READERS)), None):
        return parsed
    cues, duration = _parse_document(document)
    language = get_first_value(document, "language", "language_code") if isinstance(document, dict) else None
    return ParsedCues(collect_cues(cues), duration, language)


def _parse_document(document: Any) -> tuple[list[Segment], float | None]:
    """Return the cues of `document`, and its duration in seconds if it has one."""
    if not isinstance(document, dict):
        # youtube-transcript-api's command prints a list for each video.
        is_nested = isinstance(document, list) and len(document) == 1 and isinstance(document[0], list)
        return _parse_cues(require_object_list(document[0] if is_nested else document, "a transcript")), None
    if "events" in document:
        return [
            _parse_youtube_cue(event)
            for event in require_object_list(document["events"], "events")
            if "segs" in event
        ], None
    if document.keys() & {"audio_duration", "acoustic_model", "audio_url"} and "segments" not in document:
        # AssemblyAI counts milliseconds, except in the duration.
        cues = _parse_cues(
            require_object_list(
                get_first_value(document, "words", "utterances", "sentences", "paragraphs") or [], "words"
            ),
            1000,
        )
        duration = parse_optional_seconds(document.get("audio_duration"))
        return cues, duration and max([duration, *(cue.end or 0 for cue in cues)])
    for name in _CUE_LIST_KEYS:
        if isinstance(document.get(name), list):
            units_per_second = (
                1000 if name in ("utterances", "words") and _has_integer_times(document[name]) else 1
            )
            return _parse_cues(
                require_object_list(document[name], name), units_per_second
            ), parse_optional_seconds(document.get("duration"))
    if "chapters" in document:
        raise ValueError("holds chapters, not a transcript")
    raise ValueError(
        "no times found: this JSON has no list of timed text, such as `transcript` or `segments`"
    )


def _has_integer_times(items: list[Any]) -> bool:
    return all(isinstance(item, dict) and isinstance(item.get("start"), int) for item in items)


def _parse_cues(items: list[dict[str, Any]], units_per_second: int = 1) -> list[Segment]:
    cues: list[Segment] = []
    for number, item in enumerate(items, 1):
        try:
            cues.append(_parse_cue(item, units_per_second, cues[-1] if cues else None))
        except ValueError as error:
            raise ValueError(f"cue {number}: {error}") from None
    return cues


def _parse_cue(item: dict[str, Any], units_per_second: int, previous: Segment | None) -> Segment:
    start = get_first_value(item, "start", "startTime", "start_time")
    end = get_first_value(item, "end", "endTime", "end_time")
    if isinstance(pair := item.get("timestamp"), list):  # Transformers.
        start, end = pair
    elif isinstance(pair := item.get("offsets"), dict):  # whisper.cpp.
        start, end, units_per_second = pair.get("from"), pair.get("to"), 1000
    elif start is None and previous and "word" in item:  # WhisperX cannot align numerals.
        start = previous.start

    text = get_first_value(item, "text", "body", "word")
    if text is None and not item.keys() & {"text", "body", "word"}:
        raise ValueError("`text` is missing")
    if isinstance(text, dict | list):
        raise ValueError("`text` must be a string")
    start, end = parse_seconds(start, units_per_second), parse_optional_seconds(end, units_per_second)
    if end is None and (duration := get_first_value(item, "duration", "dur")) is not None:
        end = start + parse_seconds(duration, units_per_second)
    speaker = normalize_speaker(get_first_value(item, "speaker", "speaker_name", "speaker_id"))
    return Segment(start, end, "" if text is None else normalize_text(str(text)), speaker)


def _parse_youtube_cue(event: dict[str, Any]) -> Segment:
    start, duration = (
        parse_seconds(event.get("tStartMs"), 1000),
        parse_optional_seconds(event.get("dDurationMs"), 1000),
    )
    text = "".join(str(part.get("utf8", "")) for part in require_object_list(event["segs"], "segs"))
    return Segment(start, None if duration is None else start + duration, normalize_text(text).strip())
