"""Video and audio encoders for an output container."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain, repeat
from typing import cast

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorRange, VideoReformatter

SAMPLE_RATE = 48000
_FADE_SAMPLES = 480  # Audio that starts or stops abruptly clicks.


class VideoEncoder:
    """Encodes video with the source's rotation and colors, square pixels and even dimensions."""

    def __init__(
        self,
        container: OutputContainer,
        codec: str,
        options: dict[str, str],
        frame_rate: Fraction,
        source: av.VideoStream,
        first_frame: av.VideoFrame,
        max_side: float = math.inf,
    ) -> None:
        dimensions = (first_frame.width * (source.sample_aspect_ratio or 1), first_frame.height)
        scale = min(1, max_side / max(dimensions))
        self._stream = cast(av.VideoStream, container.add_stream(codec, frame_rate, options))
        context = self._stream.codec_context
        context.width, context.height = self._size = [
            max(round(side * scale) // 2 * 2, 2) for side in dimensions
        ]
        context.thread_type = "AUTO"
        context.color_range = ColorRange.MPEG
        context.color_primaries, context.color_trc = first_frame.color_primaries, first_frame.color_trc
        if not first_frame.format.is_rgb:
            context.colorspace = first_frame.colorspace
        if first_frame.rotation:
            self._stream.set_display_rotation(first_frame.rotation)
        self._container = container
        self._time_base = 1 / frame_rate
        self._scaler = VideoReformatter()
        self.frame_count = 0

    def encode_next(self, source: av.VideoFrame) -> None:
        width, height = self._size
        frame = self._scaler.reformat(source, width, height, "yuv420p", dst_color_range=ColorRange.MPEG)
        # A frame that needs no conversion is the reader's instance, so its timestamp is restored.
        original_timing = frame.pts, frame.time_base
        frame.pts, frame.time_base, frame.pict_type = self.frame_count, self._time_base, PictureType.NONE
        self._container.mux(self._stream.encode(frame))
        frame.pts, frame.time_base = original_timing
        self.frame_count += 1

    def flush(self) -> None:
        self._container.mux(self._stream.encode())


class AudioEncoder:
    """Encodes ranges of the stereo `blocks`, each of shape (2, sample_count)."""

    def __init__(
        self, container: OutputContainer, codec: str, options: dict[str, str], blocks: Iterator[np.ndarray]
    ) -> None:
        stream = container.add_stream(codec, SAMPLE_RATE, options, layout="stereo")
        self._stream = cast(av.AudioStream, stream)
        self._container = container
        self._blocks = chain(blocks, repeat(np.zeros((2, SAMPLE_RATE), np.float32)))  # Pads short audio.
        self._buffer = np.zeros((2, 0), np.float32)
        self._read_count = 0
        self._written_count = 0

    def encode_next(self, start: int, end: int, segment: range) -> None:
        """Encode source samples `start` to `end`, with fades at the boundaries of `segment`."""
        while self._read_count < end:
            block = next(self._blocks)
            self._buffer = np.hstack([self._buffer[:, max(start - self._buffer_start, 0) :], block])
            self._read_count += block.shape[1]
        indices = np.arange(start, end)
        gain = (np.minimum(indices - segment.start, segment.stop - indices) / _FADE_SAMPLES).clip(max=1)
        samples = np.ascontiguousarray(self._buffer[:, indices - self._buffer_start] * gain, np.float32)
        frame = av.AudioFrame.from_ndarray(samples, "fltp", "stereo")
        frame.sample_rate, frame.time_base, frame.pts = (
            SAMPLE_RATE,
            Fraction(1, SAMPLE_RATE),
            self._written_count,
        )
        self._container.mux(self._stream.encode(frame))
        self._written_count += len(indices)

    def flush(self) -> None:
        self._container.mux(self._stream.encode())

    @property
    def _buffer_start(self) -> int:
        return self._read_count - self._buffer.shape[1]
