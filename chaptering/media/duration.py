"""Duration measurement. The header's value is used only after it is verified against packets."""

import math
from contextlib import suppress
from itertools import islice, pairwise

import av

from chaptering.core.errors import InputError
from chaptering.core.recording import MAX_MEDIA_SECONDS
from chaptering.media.container import Media, open_media
from chaptering.media.timestamps import ELEMENTARY_STREAM_FORMATS, TimestampTracker
from chaptering.media.truncation import create_truncation_error, get_declared_size, validate_file_size

_TOLERANCE_SECONDS = 0.5  # Within this, the header's duration is preferred: it excludes codec padding.
# In these formats, ending this many seconds before the header's duration means truncation.
_MAX_SHORTFALL_SECONDS = {"flac": _TOLERANCE_SECONDS, "caf": _TOLERANCE_SECONDS, "mxf": 2, "flv": 2, "asf": 5}
_SMALL_FILE_BYTES = 512 * 1024  # Sampling a file of this size would read all of it anyway.


def measure_duration(media: Media) -> float:
    """Return the duration of `media` in seconds, rejecting truncated or overlong media.

    This changes the demuxer's position.
    """
    validate_file_size(media)
    header_duration = (media.container.duration or 0) / av.time_base
    measured_duration = None
    with suppress(av.FFmpegError):  # Some files cannot seek.
        measured_duration = _estimate_duration(media, header_duration) if header_duration > 0 else None
    if measured_duration is None:
        with open_media(media.location, sequential=True) as reopened_media:
            measured_duration = _scan_end_time(reopened_media)
    if measured_duration < header_duration - media.start_time - _MAX_SHORTFALL_SECONDS.get(
        media.format, math.inf
    ):
        raise create_truncation_error(media.location)
    if measured_duration <= 0:
        raise InputError(media.location, "holds no audio or video")
    validate_duration(media.location, measured_duration)
    return (
        header_duration
        if abs(header_duration - measured_duration) <= _TOLERANCE_SECONDS and header_duration > 0
        else round(measured_duration, 6)
    )


def validate_duration(location: str, seconds: float) -> None:
    if seconds > MAX_MEDIA_SECONDS + _TOLERANCE_SECONDS:
        raise InputError(location, f"longer than the limit of {MAX_MEDIA_SECONDS // 3600} hours")


def _estimate_duration(media: Media, header_duration: float) -> float | None:
    """Estimate the duration in seconds from a few packets, or return None if a full scan is required."""
    if media.format in ELEMENTARY_STREAM_FORMATS:
        return (
            _estimate_from_bit_rate(media, header_duration) if media.source.size > _SMALL_FILE_BYTES else None
        )
    if media.format == "ogg" and _is_chained(media):
        return None
    if media.format in ("mpegts", "mpeg") and (
        media.source.size <= _SMALL_FILE_BYTES or _has_timestamp_reset(media)
    ):
        return None
    media.seek(max(header_duration - 1, 0), media.av_streams[-1], any_frame=True)
    return _scan_end_time(media) or None


def _scan_end_time(media: Media) -> float:
    trackers = {stream.index: TimestampTracker(media, stream) for stream in media.av_streams}
    for packet in media.iter_packets(*media.av_streams):
        if packet.size and not packet.is_discard:
            start = trackers[packet.stream_index].get_start_time(packet)
            if start > MAX_MEDIA_SECONDS + _TOLERANCE_SECONDS:
                break
    return max(tracker.end for tracker in trackers.values())


def _sample_packets(media: Media, packets_per_run: int) -> list[list[av.Packet]]:
    """Return runs of `packets_per_run` packets from evenly spaced file offsets."""
    run_count = min(max(media.source.size // _SMALL_FILE_BYTES, 6), 24)
    tag_size = media.source.read_id3_size()
    runs = []
    for index in range(run_count):
        position = tag_size + (media.source.size - tag_size) * (2 * index + 1) // (2 * run_count)
        media.container.seek(position, unsupported_byte_offset=True)
        run = islice(
            media.iter_packets(media.av_streams[0]), 2, 2 + packets_per_run
        )  # The first may begin mid-frame.
        runs.append([packet for packet in run if packet.size])
    return runs


def _estimate_from_bit_rate(media: Media, header_duration: float) -> float | None:
    packets = [packet for run in _sample_packets(media, 24) for packet in run]
    seconds = sum(map(TimestampTracker(media, media.av_streams[0]).get_duration, packets))
    if not seconds:
        return None
    sizes = [packet.size for packet in packets]
    audio_bytes = media.source.size - media.source.read_id3_size()
    estimate = audio_bytes * seconds / sum(sizes)
    if max(sizes) - min(sizes) <= 2:  # A constant rate.
        return (
            header_duration
            if abs(estimate - header_duration) <= _TOLERANCE_SECONDS + header_duration / 1000
            else None
        )
    header_matches_size = abs(get_declared_size(media) - audio_bytes) <= audio_bytes / 1000
    if estimate > 2 * MAX_MEDIA_SECONDS:
        return estimate
    return (
        header_duration
        if header_matches_size and abs(estimate - header_duration) <= 0.15 * header_duration
        else None
    )


def _has_timestamp_reset(media: Media) -> bool:
    times = [packet.pts for run in _sample_packets(media, 1) for packet in run if packet.pts is not None]
    end = media.to_pts(
        (media.container.duration or 0) / av.time_base + _TOLERANCE_SECONDS, media.av_streams[0]
    )
    return any(later < earlier for earlier, later in pairwise([*times, end]))


def _is_chained(media: Media) -> bool:
    """Return whether `media` is a chained Ogg file, whose last page has a serial that the first lack."""
    tail = media.source.peek(media.source.size - 65536, 65536)
    page_offset = tail.rfind(b"OggS\0")
    return tail[page_offset + 14 : page_offset + 18] not in media.source.peek(0, 4096)
