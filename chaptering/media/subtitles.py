"""Extraction of cues from embedded text subtitle tracks."""

from collections.abc import Iterator

import av
from av.stream import Disposition
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import AssSubtitle
from langcodes import Language, LanguageTagError

from chaptering.core.recording import Segment
from chaptering.media.container import Media, open_media, select_default_stream
from chaptering.media.duration import measure_duration

_TEXT_CODECS = {"subrip", "srt", "ass", "ssa", "mov_text", "webvtt", "text"}
_NON_SPEECH_FLAGS = Disposition.forced | Disposition.comment | Disposition.descriptions | Disposition.metadata
_PARTIAL_TITLES = ("forced", "signs", "commentary")
_MIN_COVERAGE_FRACTION = 0.1  # A track displayed for less of the recording holds signs or credits.
_MIN_SPAN_FRACTION = 0.5  # So does one whose cues span less of the recording.


def read_subtitle_tracks(location: str, language: str | None = None) -> list[list[Segment]]:
    """Return the cues of each complete track, best first. `language` defaults to that of the audio."""
    with open_media(location, sequential=True) as media:
        streams = _select_streams(media, language)
        if not streams:
            return []
        tracks: dict[int, list[Segment]] = {stream.index: [] for stream in streams}
        for packet in media.iter_packets(*streams):
            tracks[packet.stream_index].extend(_decode_cues(packet, media.start_time))
        duration = measure_duration(media)
    return [cues for cues in tracks.values() if _is_complete(cues, duration)]


def _select_streams(media: Media, language: str | None) -> list[SubtitleStream]:
    """Return the text streams, best first. One in another language is a translation, and is excluded."""
    audio = select_default_stream(list(media.container.streams.audio))
    requested_language = _normalize_language(language) or _normalize_language(
        audio.language if audio else None
    )
    streams = [
        stream
        for stream in media.container.streams.subtitles
        if stream.codec_context
        and stream.codec_context.name in _TEXT_CODECS
        and not stream.disposition & _NON_SPEECH_FLAGS
        and not any(word in stream.metadata.get("title", "").lower() for word in _PARTIAL_TITLES)
        and (requested_language is None or _normalize_language(stream.language) in (requested_language, None))
    ]
    return sorted(
        streams,
        key=lambda s: (
            bool(requested_language) and _normalize_language(s.language) != requested_language,
            not s.disposition & Disposition.default,
        ),
    )


def _normalize_language(tag: str | None) -> str | None:
    """Return the language code of `tag`, such as `de` for `ger`, `deu` or `de-AT`."""
    try:
        return Language.get(tag).language if tag else None
    except LanguageTagError:
        return None


def _decode_cues(packet: av.Packet, start_time: float) -> Iterator[Segment]:
    if not packet.size or packet.pts is None:
        return
    try:
        parts = [part.dialogue for part in packet.decode() if isinstance(part, AssSubtitle)]
    except av.FFmpegError:
        return
    if text := b"\n".join(parts).decode(errors="replace").strip():
        start = max(float(packet.pts * packet.time_base) - start_time, 0)
        end = start + float(packet.duration * packet.time_base) if packet.duration else None
        yield Segment(start, end, text)


def _is_complete(cues: list[Segment], duration: float) -> bool:
    if not cues:
        return False
    displayed_seconds = sum((cue.end or cue.start + 2) - cue.start for cue in cues)
    span_seconds = (cues[-1].end or cues[-1].start) - cues[0].start
    return (
        displayed_seconds >= _MIN_COVERAGE_FRACTION * duration
        and span_seconds >= _MIN_SPAN_FRACTION * duration
    )
