"""Media properties, read from the header and a few packets."""

from dataclasses import dataclass
from fractions import Fraction

from av.rational import AVRational

from chaptering.media.container import open_media
from chaptering.media.duration import measure_duration

_MAX_TITLE_CHARACTERS = 300


@dataclass(frozen=True, slots=True)
class MediaInfo:
    duration: float
    has_audio: bool = False
    has_video: bool = False
    has_subtitles: bool = False
    frame_rate: Fraction | None = None
    start_timecode: str | None = None  # Such as 01:00:00:00; a `;` before the frames marks drop-frame.
    width: int | None = None
    height: int | None = None
    audio_tracks: int = 0
    title: str | None = None


def probe_media(location: str) -> MediaInfo:
    """Return the properties of the media at `location`, rejecting empty, truncated or overlong files."""
    with open_media(location) as media:
        streams, video = media.container.streams, media.video
        codec_context = video.codec_context if video else None
        tags = [media.container.metadata, *(stream.metadata for stream in streams)]
        timecodes = (value for tag in tags for key, value in tag.items() if key.lower() == "timecode")
        # Ogg stores the recording's tags in its stream. Elsewhere, a stream's title names the track.
        recording_tags = tags if media.container.format.name == "ogg" else tags[:1]
        titles = (value for tag in recording_tags for key, value in tag.items() if key.lower() == "title")
        return MediaInfo(
            duration=measure_duration(media),
            has_audio=bool(streams.audio),
            has_video=video is not None,
            has_subtitles=bool(streams.subtitles),
            frame_rate=_normalize_frame_rate(video.guessed_rate or video.average_rate) if video else None,
            start_timecode=next(timecodes, None),
            width=codec_context.width if codec_context else None,
            height=codec_context.height if codec_context else None,
            audio_tracks=len(streams.audio),
            title=next(titles, "")[:_MAX_TITLE_CHARACTERS].strip() or None,
        )


def _normalize_frame_rate(stream_rate: AVRational | None) -> Fraction | None:
    """Return `stream_rate` as a fraction, with approximations such as 2997/100 corrected to 30000/1001."""
    if not stream_rate:
        return None
    rate = Fraction(stream_rate.numerator, stream_rate.denominator)
    ntsc_rate = Fraction(round(rate) * 1000, 1001)
    return ntsc_rate if abs(rate - ntsc_rate) < rate / 5000 else rate
