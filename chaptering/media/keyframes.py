"""Grayscale frames for reading on-screen text: keyframes by seeking, and short spans by decoding."""

from collections.abc import Iterator

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from chaptering.media.container import Media
from chaptering.media.frames import FrameReader

TimedImage = tuple[float, np.ndarray]  # Seconds, and 8-bit pixels shaped (height, width).


class KeyframeReader:
    """Returns images with square pixels and their rotation applied, of at most `max_side` pixels a side."""

    def __init__(self, media: Media, max_side: int) -> None:
        self._media = media
        self._stream = FrameReader(media).stream
        self._max_side = max_side
        self._reformatter = VideoReformatter()

    def read_keyframe(self, time: float) -> TimedImage | None:
        """Return a keyframe at or before `time`, or None if there is none that can be decoded."""
        backoff_seconds = 0.0
        while True:  # Without an index, a seek lands between keyframes, and the next one may be too late.
            keyframe = self._decode_keyframe(max(0, time - backoff_seconds), time)
            if keyframe or backoff_seconds >= time:
                return keyframe
            backoff_seconds = 3 * backoff_seconds + 2

    def iter_span(self, start: float, end: float, step_seconds: float) -> Iterator[TimedImage]:
        """Yield the frames displayed after `start` and before `end`, at multiples of `step_seconds`."""
        reader = FrameReader(self._media)
        for index in range(int(start / step_seconds) + 1, int(np.ceil(end / step_seconds))):
            yield index * step_seconds, self._convert_frame(reader.read_frame(index * step_seconds))

    def _decode_keyframe(self, seek_time: float, max_time: float) -> TimedImage | None:
        codec = self._stream.codec_context
        codec.skip_frame = "DEFAULT"
        try:
            self._media.seek(seek_time, self._stream)
            for packet in self._media.iter_packets(self._stream):
                pts = packet.dts if packet.pts is None else packet.pts
                time = float((pts or 0) * (self._stream.time_base or 0)) - self._media.start_time
                if time > max_time + 1e-3 and seek_time:  # The first keyframe may be later than 0.
                    break
                if packet.is_keyframe and (frames := [*codec.decode(packet), *codec.decode(None)]):
                    return (max(time, 0) if time <= max_time + 1e-3 else 0), self._convert_frame(frames[0])
        except av.FFmpegError:
            self._media.source.raise_read_error()
        return None

    def _convert_frame(self, frame: av.VideoFrame) -> np.ndarray:
        width, height = frame.width * float(self._stream.sample_aspect_ratio or 1), frame.height
        scale = min(1, self._max_side / max(width, height))
        width, height = max(round(width * scale), 1), max(round(height * scale), 1)
        scaled = self._reformatter.reformat(frame, width, height, "gray", interpolation="AREA", threads=1)
        return np.rot90(scaled.to_ndarray(), round(frame.rotation / 90)).copy()
