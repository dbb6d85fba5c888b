"""Builders for the MP4 tracks that hold chapter titles and images."""

import struct
from itertools import groupby
from typing import NamedTuple

from chaptering.media.binary.mp4_boxes import Box, pack_box

IDENTITY_MATRIX = struct.pack(">9I", 1 << 16, 0, 0, 0, 1 << 16, 0, 0, 0, 1 << 30)
_UNDETERMINED_LANGUAGE = 0x55C4


class Sample(NamedTuple):
    start_ms: int
    end_ms: int
    content: bytes
    description: bytes  # Its serialized entry in the `stsd` box.


class Track(NamedTuple):
    handler: bytes
    media_header: Box
    samples: list[Sample]
    dimensions: tuple[int, int] = (0, 0)


def build_chunk_offsets(offsets: list[int], is_64_bit: bool) -> tuple[bytes, bytes]:
    box_type, code = (b"co64", "Q") if is_64_bit else (b"stco", "I")
    return box_type, struct.pack(f">II{len(offsets)}{code}", 0, len(offsets), *offsets)


def build_track(track_id: int, movie_timescale: int, track: Track, offset: int) -> Box:
    """Build the `trak` box of `track`, whose samples are contiguous from the file position `offset`."""
    end_ms = track.samples[-1].end_ms
    data_reference = Box(b"dref", struct.pack(">II", 0, 1), [pack_box(b"url ", "I", 1)])
    information = [
        track.media_header,
        Box(b"dinf", b"", [data_reference]),
        _build_sample_table(track, offset),
    ]
    media = [
        pack_box(b"mdhd", "12xIIH2x", 1000, end_ms, _UNDETERMINED_LANGUAGE),
        pack_box(b"hdlr", "8x4s13x", track.handler),
        Box(b"minf", b"", information),
    ]
    flags = 2 if track.handler == b"text" else 3  # 2: in the movie. 1: enabled, which would draw the titles.
    duration, dimensions = end_ms * movie_timescale // 1000, (side << 16 for side in track.dimensions)
    header = pack_box(
        b"tkhd", "B2xB16xI4xQ16x36sII", 1, flags, track_id, duration, IDENTITY_MATRIX, *dimensions
    )
    edits = Box(b"edts", b"", [_build_edit_list(track.samples, movie_timescale)])
    return Box(b"trak", b"", [header, edits, Box(b"mdia", b"", media)])


def _build_sample_table(track: Track, offset: int) -> Box:
    samples, sample_count = track.samples, len(track.samples)
    starts = [sample.start_ms for sample in samples]
    # FFmpeg takes the sum of the titles' durations as the last chapter's end.
    end_ms = samples[-1].end_ms + (starts[0] if track.handler == b"text" else 0)
    durations = [end - start for start, end in zip(starts, [*starts[1:], end_ms], strict=True)]
    descriptions = list(dict.fromkeys(sample.description for sample in samples))
    offsets, chunks = [], []
    for description, run in groupby(samples, key=lambda sample: sample.description):
        sizes = [len(sample.content) for sample in run]
        offsets.append(offset)
        chunks.append(struct.pack(">III", len(offsets), len(sizes), descriptions.index(description) + 1))
        offset += sum(sizes)
    tables = [
        Box(b"stsd", struct.pack(">II", 0, len(descriptions)) + b"".join(descriptions)),
        Box(
            b"stts",
            struct.pack(">II", 0, sample_count)
            + b"".join(struct.pack(">II", 1, duration) for duration in durations),
        ),
        Box(b"stsc", struct.pack(">II", 0, len(chunks)) + b"".join(chunks)),
        pack_box(b"stsz", f"8xI{sample_count}I", sample_count, *(len(sample.content) for sample in samples)),
        Box(*build_chunk_offsets(offsets, is_64_bit=offsets[0] >= 2**31)),
    ]
    return Box(b"stbl", b"", tables)


def _build_edit_list(samples: list[Sample], movie_timescale: int) -> Box:
    """Empty edits cover the time before the first sample and the gaps between samples."""
    spans: list[list[int]] = []
    for sample in samples:
        if not spans or spans[-1][1] != sample.start_ms:
            spans.append([sample.start_ms, 0])
        spans[-1][1] = sample.end_ms
    edits, position = [], 0
    for start_ms, end_ms in spans:
        start, end = start_ms * movie_timescale // 1000, end_ms * movie_timescale // 1000
        edits += [(start - position, -1), (end - start, start_ms - samples[0].start_ms)]
        position = end
    rows = [struct.pack(">QqI", duration, media_time, 1 << 16) for duration, media_time in edits if duration]
    return Box(b"elst", struct.pack(">B3xI", 1, len(rows)) + b"".join(rows))
