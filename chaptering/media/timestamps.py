"""Packet timing for files whose timestamps reset, jump or are absent."""

import re

import av

from chaptering.media.binary.id3 import get_tag_size
from chaptering.media.container import Media

ELEMENTARY_STREAM_FORMATS = {"mp3", "aac", "ac3", "eac3", "amr"}  # These have no timestamps.

_ADTS_SAMPLE_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, 7350)
_MAX_REWIND_SECONDS = 2.0  # A larger backward step is a timestamp reset, as in concatenated files.
_MAX_BYTES_PER_CHANNEL = 1000  # No MP3 or AAC frame holds this much for each channel.
_TAG = re.compile(rb"(?s)ID3[\2-\4]\0.{5}|APETAGEX.{4}(.{4})")


class TimestampTracker:
    """Computes the presentation times of one stream's packets, which must arrive in order."""

    def __init__(self, media: Media, stream: av.stream.Stream) -> None:
        self._format = media.format
        self._offset_seconds = -media.start_time
        self._may_restart = media.format in ("mpegts", "mpeg", "ogg", "flv")
        self._corruption_estimator = (
            _CorruptionEstimator(media, stream) if media.format in ("mp3", "aac") else None
        )
        self.end = 0.0

    def get_start_time(self, packet: av.Packet) -> float:
        """Return the start of `packet` in seconds, and advance `end` to the latest end time so far."""
        start = self.end
        if self._corruption_estimator:
            start += self._corruption_estimator.estimate_gap_seconds(packet, self.end)
        elif self._format not in ELEMENTARY_STREAM_FORMATS and (pts := packet.pts) is not None:
            start = pts * float(packet.time_base) + self._offset_seconds
            if self._may_restart and start < self.end - _MAX_REWIND_SECONDS:
                self._offset_seconds += self.end - start
                start = self.end
        self.end = max(self.end, start + self.get_duration(packet))
        return start

    def get_duration(self, packet: av.Packet) -> float:
        if self._format == "aac" and packet.size > 6:  # FFmpeg keeps to the first frame's sample rate.
            header = memoryview(packet)
            if header[0] == 0xFF and (rate_index := header[2] >> 2 & 15) < len(_ADTS_SAMPLE_RATES):
                return 1024 * (1 + (header[6] & 3)) / _ADTS_SAMPLE_RATES[rate_index]
        return duration * float(packet.time_base) if (duration := packet.duration) else 0.0


class _CorruptionEstimator:
    """Estimates the duration of corrupt bytes from the mean byte rate, in streams without timestamps."""

    def __init__(self, media: Media, stream: av.stream.Stream) -> None:
        self._source = media.source
        self._max_frame_bytes = _MAX_BYTES_PER_CHANNEL * max(getattr(stream.codec_context, "channels", 0), 2)
        self._offset = self._audio_bytes = self._tag_end = 0

    def estimate_gap_seconds(self, packet: av.Packet, elapsed_seconds: float) -> float:
        if (position := packet.pos) is None or not packet.size:
            return 0.0
        start, self._offset = self._offset or position, position + packet.size
        if self._offset - start <= self._max_frame_bytes:
            self._audio_bytes += packet.size
            return 0.0
        # Where files were joined, the second one's tag lies between frames and has no duration.
        search_offset = max(start - self._max_frame_bytes, 0)
        if tag := _TAG.search(self._source.peek(search_offset, 2 * self._max_frame_bytes)):
            tag_size = 32 + int.from_bytes(tag[1], "little") if tag[1] else get_tag_size(tag[0])
            self._tag_end = search_offset + tag.start() + tag_size
        corrupt_bytes = self._offset - max(start, self._tag_end)
        if (
            corrupt_bytes <= self._max_frame_bytes
            or not self._audio_bytes
            or self._offset >= self._source.size - 128
        ):
            return 0.0
        self._audio_bytes += corrupt_bytes
        return corrupt_bytes * elapsed_seconds / (self._audio_bytes - corrupt_bytes)
