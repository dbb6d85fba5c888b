"""Lookup of the chapter tracks of an MP4, and of their samples."""

import struct
from collections.abc import Iterator
from itertools import chain, islice, repeat
from typing import NamedTuple

from chaptering.media.binary.mp4_boxes import Box, parse_boxes

SAMPLE_TABLES = (b"mdia", b"minf", b"stbl")
TEXT_HANDLERS = (b"text", b"sbtl")
_MAX_SAMPLE_COUNT = 100_000  # Bounds the work on a damaged sample table.


class StoredSample(NamedTuple):
    start: float  # Seconds, as is `duration`.
    duration: float
    offset: int
    size: int


def get_handler(track: Box) -> bytes:
    return track.ensure_child(b"mdia").ensure_child(b"hdlr").data[8:12]


def get_tracks(moov: Box) -> dict[int, Box]:
    return {track.ensure_child(b"tkhd").get_field_after_dates(): track for track in moov.find(b"trak")}


def get_chapter_tracks(moov: Box) -> dict[int, Box]:
    """Return the tracks that a `chap` reference names, by track ID."""
    references = moov.find(b"trak", b"tref", b"chap")
    track_ids = {
        track_id for reference in references for (track_id,) in struct.iter_unpack(">I", reference.data)
    }
    return {track_id: track for track_id, track in get_tracks(moov).items() if track_id in track_ids}


def iter_samples(track: Box, movie_timescale: int) -> Iterator[StoredSample]:
    tables = {box.box_type: box.data for table in track.find(*SAMPLE_TABLES) for box in table.children}
    timescale = track.ensure_child(b"mdia").ensure_child(b"mdhd").get_field_after_dates()
    if not (timescale and movie_timescale and b"stsz" in tables):
        return
    fixed_size, sample_count = struct.unpack_from(">4xII", tables[b"stsz"])
    all_sizes = (
        repeat(fixed_size) if fixed_size else (size for (size,) in _unpack_rows(tables[b"stsz"][4:], "I"))
    )
    sizes = islice(all_sizes, min(sample_count, _MAX_SAMPLE_COUNT))
    runs = _unpack_rows(tables.get(b"stts", b""), "II")
    durations = chain.from_iterable(repeat(duration / timescale, count) for count, duration in runs)
    chunk_sizes = {
        first_chunk: count for first_chunk, count, _ in _unpack_rows(tables.get(b"stsc", b""), "III")
    }
    chunks = _unpack_rows(tables.get(b"stco", b""), "I") + _unpack_rows(tables.get(b"co64", b""), "Q")
    start, samples_per_chunk = _get_start_seconds(track, movie_timescale, timescale), 0
    for chunk_number, (offset,) in enumerate(chunks, 1):
        samples_per_chunk = chunk_sizes.get(chunk_number, samples_per_chunk)
        for size, duration in zip(islice(sizes, samples_per_chunk), durations, strict=False):
            yield StoredSample(start, duration, offset, size)
            start, offset = start + duration, offset + size


def _unpack_rows(table: bytes, layout: str) -> list[tuple[int, ...]]:
    """`table` has 4 bytes of version and flags, a row count, and the rows."""
    length = int.from_bytes(table[4:8]) * struct.calcsize(">" + layout)
    return list(struct.iter_unpack(">" + layout, table[8 : 8 + length]))


def _get_start_seconds(track: Box, movie_timescale: int, timescale: int) -> float:
    """Return the presentation time of the first sample, from the edit list."""
    delay = 0
    for edit_list in (box for edits in track.find(b"edts") for box in parse_boxes(edits.data)):
        for duration, media_time, _ in _unpack_rows(edit_list.data, "QqI" if edit_list.data[0] else "IiI"):
            if media_time >= 0:
                return delay / movie_timescale - media_time / timescale
            delay += duration
    return delay / movie_timescale
