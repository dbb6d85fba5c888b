"""Readers for the JSON of Amazon Transcribe, Google Speech-to-Text, Deepgram, Azure and Rev."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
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

_TICKS_PER_SECOND = 10_000_000


def _read_amazon(document: Any) -> ParsedCues | None:
    results = _get_nested(document, "results")
    if _get_nested(results, "items") is None:
        return None
    # Older jobs name the speakers only in a separate list.
    speakers = {
        str(item.get("start_time")): item.get("speaker_label")
        for segment in _get_objects(results, "speaker_labels", "segments")
        for item in _get_objects(segment, "items")
    }
    cues: list[Segment] = []
    for item in _get_objects(results, "items"):
        text = _get_nested(item, "alternatives", 0, "content")
        if item.get("type") == "punctuation":
            _append_punctuation(cues, text)
        else:
            start = item.get("start_time")
            speaker = item.get("speaker_label") or speakers.get(str(start)) or item.get("channel_label")
            cues.append(_build_cue(start, item.get("end_time"), text, speaker))
    return ParsedCues(collect_cues(cues), language=results.get("language_code"))


def _read_deepgram(document: Any) -> ParsedCues | None:
    if not (channels := _get_nested(document, "results", "channels")):
        return None
    cues = (
        _build_cue(
            word.get("start"),
            word.get("end"),
            get_first_value(word, "punctuated_word", "word"),
            word.get("speaker"),
        )
        for channel in require_object_list(channels, "channels")
        for word in _get_objects(channel, "alternatives", 0, "words")
    )
    duration = parse_optional_seconds(_get_nested(document, "metadata", "duration"))
    return ParsedCues(_merge_channels(cues), duration, channels[0].get("detected_language"))


def _read_google(document: Any) -> ParsedCues | None:
    results = _get_nested(document, "response", "results") or _get_nested(document, "results")
    if isinstance(results, dict) and len(results) == 1:  # A batch of version 2, keyed by the audio's URI.
        (file_result,) = results.values()
        inline_result = _get_nested(file_result, "inlineResult") or file_result
        results = _get_nested(inline_result, "transcript", "results")
    if not isinstance(results, list) or not any(_get_nested(item, "alternatives") for item in results):
        return None
    cues: list[Segment] = []
    previous_ends: dict[str, float] = {}
    for result in require_object_list(results, "results"):
        words = [_parse_google_word(word) for word in _get_objects(result, "alternatives", 0, "words")]
        end = _get_google_time(
            result, "resultEndTime", "resultEndOffset", "result_end_time", "result_end_offset"
        )
        channel = str(get_first_value(result, "channelTag", "channel_tag"))
        if words and words[-1].end is not None:
            # With diarization, version 1's last result repeats every word with its speaker.
            is_repeat = (
                words[0].speaker and cues and words[0].start <= cues[0].start and len(words) >= len(cues)
            )
            if is_repeat:
                cues.clear()
            cues += words
        elif text := _get_nested(result, "alternatives", 0, "transcript"):
            if end is None:
                raise ValueError("no times found; request the transcript with `enableWordTimeOffsets`")
            cues.append(_build_cue(previous_ends.get(channel, 0), end, text))
        previous_ends[channel] = end or 0
    return ParsedCues(
        _merge_channels(cues), language=get_first_value(results[0], "languageCode", "language_code")
    )


def _parse_google_word(word: dict[str, Any]) -> Segment:
    return _build_cue(
        _get_google_time(word, "startTime", "startOffset", "start_time", "start_offset")
        or 0,  # 0 is omitted.
        _get_google_time(word, "endTime", "endOffset", "end_time", "end_offset"),
        str(word.get("word", "")).partition("|")[0],  # A Japanese word is followed by its reading.
        get_first_value(word, "speakerLabel", "speakerTag", "speaker_label", "speaker_tag") or None,
    )


def _get_google_time(fields: dict[str, Any], *names: str) -> float | None:
    """Parse a protobuf duration: `"1.5s"`, or an object with `seconds` and `nanos`."""
    if isinstance(time := get_first_value(fields, *names), dict):
        return parse_seconds(time.get("seconds", 0)) + parse_seconds(time.get("nanos", 0), 1e9)
    return parse_optional_seconds(time)


def _read_azure(document: Any) -> ParsedCues | None:
    """Read a batch transcription, a fast transcription, or the results of the Speech SDK."""
    if _get_nested(document, "recognizedPhrases") is not None:
        phrases = _get_objects(document, "recognizedPhrases")
    elif _get_nested(document, "phrases", 0, "offsetMilliseconds") is not None:
        phrases = _get_objects(document, "phrases")
    else:
        phrases = document if isinstance(document, list) else [document]
        if _get_nested(phrases, 0, "RecognitionStatus") is None:
            return None
        phrases = require_object_list(phrases, "results")
    duration = parse_optional_seconds(_get_nested(document, "durationInTicks"), _TICKS_PER_SECOND)
    duration = duration or parse_optional_seconds(_get_nested(document, "durationMilliseconds"), 1000)
    cues = _merge_channels(cue for phrase in phrases for cue in _iter_azure_cues(phrase))
    return ParsedCues(cues, duration, _get_nested(phrases, 0, "locale"))


def _iter_azure_cues(phrase: dict[str, Any]) -> Iterator[Segment]:
    best = _get_nested(phrase, "nBest", 0) or _get_nested(phrase, "NBest", 0)
    phrase_text = _get_nested(best, "display") or phrase.get("DisplayText") or _get_nested(best, "Display")
    # The `words` of `nBest` lack case and punctuation, so the phrase is preferred to them.
    for item in _get_objects(best, "displayWords") or _get_objects(phrase, "words") or [phrase]:
        if not (text := get_first_value(item, "displayText", "text") or phrase_text):
            continue
        if "offsetMilliseconds" in item:
            start, duration = (
                parse_seconds(item.get(key), 1000) for key in ("offsetMilliseconds", "durationMilliseconds")
            )
        else:
            start = parse_seconds(get_first_value(item, "offsetInTicks", "Offset"), _TICKS_PER_SECOND)
            duration = parse_seconds(get_first_value(item, "durationInTicks", "Duration"), _TICKS_PER_SECOND)
        yield _build_cue(start, start + duration, text, get_first_value(phrase, "speaker", "SpeakerId"))


def _read_rev(document: Any) -> ParsedCues | None:
    if _get_nested(document, "monologues") is None:
        return None
    cues: list[Segment] = []
    for monologue in _get_objects(document, "monologues"):
        speaker = _get_nested(monologue, "speaker_info", "display_name") or get_first_value(
            monologue, "speaker_name", "speaker"
        )
        for element in _get_objects(monologue, "elements"):
            start, text = get_first_value(element, "ts", "timestamp"), element.get("value")
            if element.get("type") == "punct":
                _append_punctuation(cues, text)
            elif element.get("type") == "text":  # The other types mark inaudible speech.
                end = get_first_value(element, "end_ts", "end_timestamp")
                cues.append(
                    _build_cue(cues[-1].start if start is None and cues else start, end, text, speaker)
                )
    return ParsedCues(collect_cues(cues))


def _get_nested(value: Any, *path: str | int) -> Any:
    """Return the value at the keys and indices `path` in the JSON `value`, or None if there is none."""
    for key in path:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and key < len(value) else None
        else:
            value = value.get(key) if isinstance(value, dict) else None
    return value


def _get_objects(value: Any, *path: str | int) -> list[dict[str, Any]]:
    return require_object_list(_get_nested(value, *path) or [], f"`{path[-1]}`")


def _build_cue(start: Any, end: Any, text: Any, speaker: Any = None) -> Segment:
    if not isinstance(text, str):
        raise ValueError(f"the word at {str(start)[:40]} has no text")
    return Segment(
        parse_seconds(start),
        parse_optional_seconds(end),
        normalize_text(text).strip(),
        normalize_speaker(speaker),
    )


def _append_punctuation(cues: list[Segment], text: Any) -> None:
    # The length check keeps a file of only punctuation from taking quadratic time.
    if cues and isinstance(text, str) and len(cues[-1].text) < 1000:
        cues[-1] = replace(cues[-1], text=cues[-1].text + normalize_text(text).strip())


def _merge_channels(cues: Iterable[Segment]) -> list[Segment]:
    """Drop the copy of each cue that a service returns for the second channel of a stereo mix."""
    return list({(cue.start, cue.end, cue.text): cue for cue in collect_cues(cues)}.values())


SERVICE_READERS: list[Callable[[Any], ParsedCues | None]] = [
    _read_amazon,
    _read_deepgram,
    _read_google,
    _read_azure,
    _read_rev,
]
