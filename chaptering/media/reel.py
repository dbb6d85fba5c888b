"""Encoding of video segments into one file."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from fractions import Fraction

import av

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.core.recording import Span
from chaptering.media.audio import read_stereo
from chaptering.media.container import open_media
from chaptering.media.encoders import SAMPLE_RATE, AudioEncoder, VideoEncoder
from chaptering.media.frames import FrameReader
from chaptering.media.probe import probe_media

_MP4 = ("libx264", "aac", {"movflags": "faststart"})
_OUTPUT_FORMATS: dict[str, tuple[str, str, dict[str, str]]] = {  # Video codec, audio codec, muxer options.
    ".mp4": _MP4,
    ".m4v": _MP4,
    ".mov": _MP4,
    ".mkv": ("libx264", "aac", {}),
    ".webm": ("libvpx-vp9", "libopus", {}),
}
_ENCODER_OPTIONS = {
    "libx264": {"preset": "veryfast", "crf": "21"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0", "row-mt": "1"},
    "aac": {"aac_coder": "fast", "b": "160k"},
    "libopus": {"b": "128k"},
}

_FRAME_RATE_RANGE = (20, 61)  # Cuts are frame-aligned, so frames of slower video are repeated.


def check_reel(location: str, output: str) -> None:
    """Raise `UsageError` if `output` has an unsupported extension or is the input `location`."""
    if storage.get_suffix(output) not in _OUTPUT_FORMATS:
        raise UsageError(f"{output}: end a reel's name in one of {', '.join(_OUTPUT_FORMATS)}")
    if storage.is_same_file(location, output):
        raise UsageError(f"the reel would replace the input {output}")


def cut_reel(
    location: str,
    segments: Sequence[Span],
    output: str,
    track: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> None:
    """Encode `segments`, which must ascend, end to end. The file appears only once it is complete.

    Each frame is written together with the audio of its display interval, so the two cannot drift.
    """
    check_reel(location, output)
    info = probe_media(location)
    frame_rate = _select_output_rate(info.frame_rate or Fraction(25))
    # Round inward to whole frames, with a tolerance for times that were rounded to milliseconds.
    frame_ranges = [
        range(math.ceil(segment.start * frame_rate - 0.1), math.floor(segment.end * frame_rate + 0.1))
        for segment in segments
    ]
    frame_count = sum(map(len, frame_ranges))
    if not frame_count:
        raise InputError(location, "no part of it is long enough for a reel")
    video_codec, audio_codec, muxer_options = _OUTPUT_FORMATS[storage.get_suffix(output)]
    with (
        open_media(location) as media,
        closing(read_stereo(location, track, SAMPLE_RATE)) as blocks,
        storage.atomic_write(output) as path,
        av.open(str(path), "w", container_options=muxer_options) as container,
    ):
        reader = FrameReader(media)
        video_encoder = VideoEncoder(
            container,
            video_codec,
            _ENCODER_OPTIONS[video_codec],
            frame_rate,
            reader.stream,
            reader.read_frame(0),
        )
        audio_encoder = (
            AudioEncoder(container, audio_codec, _ENCODER_OPTIONS[audio_codec], blocks)
            if info.has_audio
            else None
        )
        samples_per_frame = SAMPLE_RATE / frame_rate
        for frame_range in frame_ranges:
            sample_range = range(
                round(frame_range.start * samples_per_frame), round(frame_range.stop * samples_per_frame)
            )
            for frame_index in frame_range:
                video_encoder.encode_next(reader.read_frame(float((frame_index + 0.5) / frame_rate)))
                if audio_encoder:
                    audio_encoder.encode_next(
                        round(frame_index * samples_per_frame),
                        round((frame_index + 1) * samples_per_frame),
                        sample_range,
                    )
                if progress:
                    progress(video_encoder.frame_count / frame_count)
        video_encoder.flush()
        if audio_encoder:
            audio_encoder.flush()


def _select_output_rate(frame_rate: Fraction) -> Fraction:
    min_rate, max_rate = _FRAME_RATE_RANGE
    return (
        frame_rate * math.ceil(min_rate / frame_rate) / math.ceil(frame_rate / max_rate)
    ).limit_denominator(1001)
