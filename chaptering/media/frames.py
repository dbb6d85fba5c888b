"""Random access to video frames by presentation time."""

from collections.abc import Generator, Iterator, Sequence

import av
from PIL.Image import Image

from chaptering.core.errors import InputError
from chaptering.media.container import Media, open_media

_MAX_DECODE_SECONDS = 2.0  # Without an index, decoding this far is cheaper than seeking.


def read_frames(
    location: str, times: Sequence[float], max_side: int | None = None
) -> Generator[tuple[float, Image], None, None]:
    """Yield (time, image) for each of `times`, in order.

    A time past the end gives the last frame. Images are downscaled so that no side exceeds `max_side` pixels.
    """
    with open_media(location) as media:
        reader = FrameReader(media)
        for time in times:
            yield time, to_display_image(reader.read_frame(time), reader.stream, max_side)


def to_display_image(frame: av.VideoFrame, stream: av.VideoStream, max_side: int | None = None) -> Image:
    """Convert `frame` to an image with square pixels, and apply its rotation flag."""
    width, height = frame.width * float(stream.sample_aspect_ratio or 1), frame.height
    scale = min(1, max_side / max(width, height)) if max_side else 1
    width, height = max(round(width * scale), 1), max(round(height * scale), 1)
    # PyAV keeps this scaler for the thread's life. If it had threads, any later fork would hang on them.
    image = frame.to_image(width=width, height=height, interpolation="AREA", threads=1)
    return image.rotate(frame.rotation, expand=True) if frame.rotation else image


class FrameReader:
    """Reads video frames by time, by seeking or by decoding forward, whichever is cheaper."""

    def __init__(self, media: Media) -> None:
        if media.video is None:
            raise InputError(media.location, "has no video")
        media.validate_decodable(media.video)
        self.stream = media.video
        self._media = media
        self._frames: Iterator[av.VideoFrame] = iter(())
        self._current_frame: av.VideoFrame | None = None
        self._next_frame: av.VideoFrame | None = None
        self._time = 0.0
        self._target_pts = 0

    def read_frame(self, time: float) -> av.VideoFrame:
        self._target_pts = self._media.to_pts(time, self.stream)
        if self._current_frame is None or not self._should_decode_forward(time):
            self._seek_before(time)
        self._time = time
        while self._next_frame is not None and (
            self._current_frame is None or _get_pts(self._next_frame) <= self._target_pts
        ):
            self._current_frame, self._next_frame = self._next_frame, next(self._frames, None)
        self._media.source.raise_read_error()
        if self._current_frame is None:
            raise InputError(self._media.location, "damaged: none of its video can be decoded")
        return self._current_frame

    def iter_frames(self, time: float) -> Iterator[tuple[float, av.VideoFrame]]:
        """Yield (time, frame) for the frame displayed at `time` and for every later frame."""
        frame: av.VideoFrame | None = self.read_frame(time)
        time_base, start_time = float(self.stream.time_base or 0), self._media.start_time
        while frame is not None:
            yield _get_pts(frame) * time_base - start_time, frame
            frame, self._next_frame = self._next_frame, next(self._frames, None)

    def _should_decode_forward(self, time: float) -> bool:
        if time < self._time:
            return False
        if time - self._time <= _MAX_DECODE_SECONDS:
            return True
        # Only an index that reaches past the target shows that no keyframe lies between.
        index, current_pts = self.stream.index_entries, self._media.to_pts(self._time, self.stream)
        return (
            self._media.format in ("mov", "matroska", "avi")
            and index.search_timestamp(self._target_pts, backward=False, any_frame=True) >= 0
            and index.search_timestamp(self._target_pts) == index.search_timestamp(current_pts)
        )

    def _seek_before(self, time: float) -> None:
        """Seek to a frame at or before `time`, backing off because some formats overshoot the target."""
        backoff_seconds = 0.0
        while True:
            self._frames = self._decode_from(
                max(time - backoff_seconds, -_MAX_DECODE_SECONDS), can_retry=backoff_seconds <= time
            )
            self._current_frame, self._next_frame = None, next(self._frames, None)
            if backoff_seconds > time or (
                self._next_frame is not None and _get_pts(self._next_frame) <= self._target_pts
            ):
                return
            backoff_seconds = 3 * backoff_seconds + _MAX_DECODE_SECONDS

    def _decode_from(self, start: float, can_retry: bool) -> Iterator[av.VideoFrame]:
        try:
            self._media.seek(start, self.stream)
        except av.FFmpegError:  # FLV rejects a time before its first keyframe, or far past its last.
            if can_retry:
                return
            self._media.container.seek(0, backward=False)
        codec, max_pts = self.stream.codec_context, None
        for packet in self._media.iter_packets(self.stream):
            if max_pts is None and not packet.is_keyframe:
                if can_retry and (packet.dts or 0) > self._target_pts:
                    return
                continue
            pts = packet.pts or 0
            max_pts = pts if max_pts is None else max(max_pts, pts)
            # A frame that a later one replaces before the target is needed only if others refer to it.
            codec.skip_frame = "NONREF" if pts < max_pts <= self._target_pts else "DEFAULT"
            try:
                yield from codec.decode(packet)
            except av.FFmpegError:
                continue


def _get_pts(frame: av.VideoFrame) -> int:
    return frame.pts if frame.pts is not None else frame.dts or 0
