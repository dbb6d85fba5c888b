"""Detects media that browsers cannot play, and encodes a small copy that they can."""

import math
from collections.abc import Callable
from contextlib import closing
from fractions import Fraction

import av

from chaptering import storage
from chaptering.media.audio import read_stereo
from chaptering.media.container import open_media, select_default_stream
from chaptering.media.encoders import SAMPLE_RATE, AudioEncoder, VideoEncoder
from chaptering.media.frames import FrameReader
from chaptering.media.probe import probe_media

_BROWSER_FORMATS = ("mov", "matroska", "mp3", "ogg", "wav", "flac", "aac")
_BROWSER_VIDEO_CODECS = ("h264", "vp8", "vp9", "av1")
_BROWSER_PIXEL_FORMATS = ("yuv420p", "yuvj420p")
_BROWSER_AUDIO_CODECS = ("aac", "mp3", "opus", "vorbis", "flac", "pcm_u8", "pcm_s16le", "pcm_s24le")

_FRAME_RATE = 12
_MAX_SIDE_PIXELS = 640
_VIDEO_OPTIONS = {"preset": "superfast", "crf": "30", "g": str(5 * _FRAME_RATE)}
_AUDIO_OPTIONS = {"aac_coder": "fast", "b": "64k"}


def is_browser_playable(location: str) -> bool:
    """Check the container and the default streams. A browser silently omits a stream it cannot decode."""
    with open_media(location) as media:
        video, audio = media.video, select_default_stream(list(media.container.streams.audio))
        if media.format not in _BROWSER_FORMATS:
            return False
        if audio and not (
            audio.codec_context and audio.codec_context.codec.canonical_name in _BROWSER_AUDIO_CODECS
        ):
            return False
        return not video or (
            video.codec_context is not None
            and video.codec_context.codec.canonical_name in _BROWSER_VIDEO_CODECS
            and video.codec_context.pix_fmt in _BROWSER_PIXEL_FORMATS
        )


def write_preview(
    location: str, output: str, track: int | None, on_progress: Callable[[float], None]
) -> None:
    """Encode the media at `location` as an H.264 and AAC MP4 with the same presentation times."""
    info = probe_media(location)
    second_count = math.ceil(info.duration)
    sample_range = range(round(info.duration * SAMPLE_RATE))
    with (
        open_media(location) as media,
        closing(read_stereo(location, track, SAMPLE_RATE)) as blocks,
        storage.atomic_write(output) as path,
        av.open(str(path), "w", container_options={"movflags": "faststart"}) as container,
    ):
        video_encoder = None
        if info.has_video:
            reader = FrameReader(media)
            reader.stream.codec_context.thread_type = "AUTO"
            video_encoder = VideoEncoder(
                container,
                "libx264",
                _VIDEO_OPTIONS,
                Fraction(_FRAME_RATE),
                reader.stream,
                reader.read_frame(0),
                _MAX_SIDE_PIXELS,
            )
        audio_encoder = AudioEncoder(container, "aac", _AUDIO_OPTIONS, blocks) if info.has_audio else None
        for second in range(second_count):
            end = min(second + 1, info.duration)
            while video_encoder and video_encoder.frame_count < end * _FRAME_RATE:
                video_encoder.encode_next(reader.read_frame((video_encoder.frame_count + 0.5) / _FRAME_RATE))
            if audio_encoder and (samples := sample_range[second * SAMPLE_RATE :][:SAMPLE_RATE]):
                audio_encoder.encode_next(samples.start, samples.stop, sample_range)
            on_progress((second + 1) / second_count)
        if video_encoder:
            video_encoder.flush()
        if audio_encoder:
            audio_encoder.flush()
