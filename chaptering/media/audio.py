"""Audio decoding as a stream of blocks in presentation time."""

from bisect import bisect_right
from collections.abc import Generator, Iterable, Iterator, Sequence
from itertools import groupby, islice, takewhile

import av
import numpy as np

from chaptering.core.errors import InputError
from chaptering.media.container import Media, open_media, select_default_stream
from chaptering.media.duration import validate_duration
from chaptering.media.timestamps import TimestampTracker
from chaptering.media.truncation import validate_file_size

SAMPLE_RATE = 16000

_BLOCK_SECONDS = 10
_MAX_DRIFT_SECONDS = 0.2
# In other formats, timestamps may be absent or may restart, so only counting packets gives the correct time.
_SEEKABLE_FORMATS = {"mov", "matroska", "avi", "asf", "mxf", "flac", "wav", "w64", "aiff", "caf"}

_TimedPacket = tuple[float, av.Packet]


def read_audio(location: str, track: int | None = None) -> Iterator[np.ndarray]:
    """Yield mono float32 blocks of shape (sample_count,), at `SAMPLE_RATE` and contiguous from time 0.

    A block is about ten seconds at most, and gaps become silence. `track` defaults to the default audio
    track.
    """
    yield from map(_downmix, _iter_blocks(location, track, SAMPLE_RATE, max_drift_seconds=_MAX_DRIFT_SECONDS))


def read_stereo(location: str, track: int | None, sample_rate: int) -> Generator[np.ndarray, None, None]:
    """Like `read_audio`, but yield shape (2, sample_count) at `sample_rate`, with lip-sync accuracy."""
    for channels in _iter_blocks(location, track, sample_rate, max_drift_seconds=0.04):
        yield np.repeat(channels, 2 // len(channels), axis=0)


def list_audio_tracks(location: str) -> list[int]:
    """Return the index of the default audio track, then those of the other decodable tracks."""
    with open_media(location) as media:
        streams = list(media.container.streams.audio)
        default_index = streams.index(select_default_stream(streams))
        return [
            default_index,
            *(
                index
                for index, stream in enumerate(streams)
                if index != default_index and stream.codec_context
            ),
        ]


def read_audio_windows(
    location: str, track: int | None, starts: Sequence[float], window_seconds: float
) -> Iterator[tuple[float, np.ndarray]]:
    """Decode only the windows at the ascending `starts`. Yields each one's exact start and mono samples."""
    with open_media(location) as media:
        stream = _select_audio_stream(media, track)
        for packets in _iter_window_packets(media, stream, starts, window_seconds):
            if frames := list(_decode_packets(packets)):
                yield frames[0][0], _convert_contiguous_frames(frames)


def _iter_window_packets(
    media: Media, stream: av.AudioStream, starts: Sequence[float], window_seconds: float
) -> Iterator[Iterable[_TimedPacket]]:
    bytes_per_second = _measure_constant_byte_rate(media, stream) if media.format == "mp3" else None
    if media.format not in _SEEKABLE_FORMATS and not bytes_per_second:
        with open_media(media.location, sequential=True) as sequential_media:
            packets = _iter_timed_packets(sequential_media, sequential_media.container.streams[stream.index])
            for window_number, group in groupby(packets, lambda item: bisect_right(starts, item[0])):
                if window_number:
                    yield _slice_packets(group, starts[window_number - 1], window_seconds)
        return
    for start in starts:
        if bytes_per_second:  # FFmpeg would seek in an MP3 by reading up to the target.
            offset = media.source.read_id3_size() + round(start * bytes_per_second)
            media.container.seek(offset, unsupported_byte_offset=True)
            packets = ((start + time, packet) for time, packet in _iter_timed_packets(media, stream))
        else:  # Except in MP4, the index may list only the video's keyframes.
            media.seek(start, stream if media.format == "mov" else media.video or stream)
            packets = _iter_timed_packets(media, stream)
        yield _slice_packets(packets, start, window_seconds)


def _measure_constant_byte_rate(media: Media, stream: av.AudioStream) -> float | None:
    """Return the bytes per second if packets sampled across the file have one size, otherwise None."""
    packets: list[av.Packet] = []
    for fraction in (0.1, 0.3, 0.5, 0.7, 0.9):
        media.container.seek(round(fraction * media.source.size), unsupported_byte_offset=True)
        packets += islice(media.iter_packets(stream), 2, 50)  # The first may begin mid-frame.
    sizes = [packet.size for packet in packets if packet.size]
    if not sizes or max(sizes) - min(sizes) > 1:
        return None
    byte_rate = sum(sizes) / sum(map(TimestampTracker(media, stream).get_duration, packets))
    return round(byte_rate / 1000) * 1000  # MP3's bit rates are multiples of 8 kbit/s.


def _slice_packets(
    packets: Iterable[_TimedPacket], start: float, window_seconds: float
) -> Iterator[_TimedPacket]:
    """Yield the non-empty `packets` of the window at `start`. An empty one would flush the decoder."""
    before_end = takewhile(lambda item: item[0] < start + window_seconds, packets)
    return ((time, packet) for time, packet in before_end if time >= start and packet.size)


def _convert_contiguous_frames(frames: list[tuple[float, av.AudioFrame]]) -> np.ndarray:
    """Return the mono samples of `frames`, up to the first gap or format change."""
    position, first_frame = frames[0]
    buffer = _ResampleBuffer(_get_audio_format(first_frame), first_frame.layout.nb_channels, SAMPLE_RATE)
    for start, frame in frames:
        if abs(start - position) > _MAX_DRIFT_SECONDS or _get_audio_format(frame) != buffer.audio_format:
            break
        position += frame.samples / frame.sample_rate
        buffer.add_frame(frame)
    return np.concatenate([np.zeros(0, np.float32), *map(_downmix, buffer.flush())])


def _get_audio_format(frame: av.AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.format.name, frame.layout.name


def _iter_blocks(
    location: str, track: int | None, sample_rate: int, max_drift_seconds: float
) -> Iterator[np.ndarray]:
    """Yield blocks of shape (1 or 2, sample_count), resynchronized if drift exceeds `max_drift_seconds`."""
    with open_media(location, sequential=True) as media:
        validate_file_size(media)
        stream = _select_audio_stream(media, track)
        buffer: _ResampleBuffer | None = None
        position = 0.0
        for start, frame in _decode_packets(_iter_timed_packets(media, stream)):
            validate_duration(location, start)
            if start < position - max_drift_seconds:
                continue
            gap_seconds = start - position if buffer is None or start > position + max_drift_seconds else 0
            audio_format = _get_audio_format(frame)
            if buffer is None or gap_seconds > 0 or audio_format != buffer.audio_format:
                yield from buffer.flush() if buffer else ()
                yield from _iter_silence(gap_seconds, sample_rate)
                position += max(gap_seconds, 0)
                buffer = _ResampleBuffer(audio_format, frame.layout.nb_channels, sample_rate)
            position += frame.samples / audio_format[0]
            if buffer.add_frame(frame):
                yield from buffer.read_blocks()
        if buffer is None:
            raise InputError(location, "damaged: none of its audio can be decoded")
        yield from buffer.flush()


def _select_audio_stream(media: Media, track: int | None) -> av.AudioStream:
    streams = list(media.container.streams.audio)
    if not streams:
        raise InputError(media.location, "has no audio")
    if track is not None and track >= len(streams):
        raise InputError(media.location, f"has no audio track {track}; its last is {len(streams) - 1}")
    stream = select_default_stream(streams) if track is None else streams[track]
    media.validate_decodable(stream)
    return stream


def _iter_timed_packets(media: Media, stream: av.stream.Stream) -> Iterator[_TimedPacket]:
    tracker = TimestampTracker(media, stream)
    return ((tracker.get_start_time(packet), packet) for packet in media.iter_packets(stream))


def _decode_packets(packets: Iterable[_TimedPacket]) -> Iterator[tuple[float, av.AudioFrame]]:
    """Yield each decoded frame with its start in seconds. A corrupt packet leaves a gap."""
    for start, packet in packets:
        try:
            frames = packet.decode()
        except av.FFmpegError:
            continue
        for frame in frames:
            yield start, frame
            start += frame.samples / frame.sample_rate


class _ResampleBuffer:
    """Buffers contiguous audio of one format, since resampling by block is much faster than by frame."""

    def __init__(self, audio_format: tuple[int, str, str], channel_count: int, sample_rate: int) -> None:
        self.audio_format = audio_format
        self._fifo = av.AudioFifo()
        self._resampler = av.AudioResampler(
            "fltp", "stereo" if channel_count > 1 else "mono", sample_rate, threads=1
        )

    def add_frame(self, frame: av.AudioFrame) -> bool:
        """Buffer `frame`, and return whether a full block is available."""
        frame.pts = None
        self._fifo.write(frame)
        return self._fifo.samples >= _BLOCK_SECONDS * self.audio_format[0]

    def read_blocks(self) -> Iterator[np.ndarray]:
        if frame := self._fifo.read():
            yield from map(_to_array, self._resampler.resample(frame))

    def flush(self) -> Iterator[np.ndarray]:
        yield from self.read_blocks()
        yield from map(_to_array, self._resampler.resample(None))


def _to_array(frame: av.AudioFrame) -> np.ndarray:
    return np.nan_to_num(frame.to_ndarray(), posinf=0, neginf=0)


def _downmix(channels: np.ndarray) -> np.ndarray:
    if len(channels) == 1:
        return channels[0]
    mix, difference = (channels[0] + channels[1]) / 2, (channels[0] - channels[1]) / 2
    # If one channel has inverted polarity, the signal is in the difference.
    return difference if np.square(difference).sum() > 2 * np.square(mix).sum() else mix


def _iter_silence(seconds: float, sample_rate: int) -> Iterator[np.ndarray]:
    block_size = _BLOCK_SECONDS * sample_rate
    for remaining_count in range(round(seconds * sample_rate), 0, -block_size):
        yield np.zeros((1, min(remaining_count, block_size)), np.float32)
