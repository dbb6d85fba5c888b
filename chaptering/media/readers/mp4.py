"""Links from the `href` boxes of MP4's chapter text tracks, and images from its chapter image track."""

import struct
from bisect import bisect_left
from dataclasses import replace
from typing import BinaryIO

from chaptering.core.recording import Chapter
from chaptering.media.binary import read_at
from chaptering.media.binary.mp4_boxes import Box, iter_box_extents, parse_boxes
from chaptering.media.binary.mp4_tracks import TEXT_HANDLERS, get_chapter_tracks, get_handler, iter_samples
from chaptering.media.images import detect_media_type, encode_data_uri

_MAX_OFFSET_SECONDS = 0.05  # Between a sample and its chapter's start; tracks have different time scales.
_MIN_REPEAT_SECONDS = 0.5  # Some encoders pad the image track with a shorter repeat of the last image.


def add_attributes(file: BinaryIO, chapters: list[Chapter]) -> list[Chapter]:
    """Add links and images to `chapters`, sorted by start. An image between starts is a hidden entry."""
    _, _, body, end = next(
        extent for extent in iter_box_extents(file, file.seek(0, 2)) if extent[0] == b"moov"
    )
    moov = Box.parse(b"moov", read_at(file, body, end - body))
    chapters, starts = list(chapters), [chapter.start for chapter in chapters]
    for track in get_chapter_tracks(moov).values():
        previous_content = b""
        for sample in iter_samples(track, moov.ensure_child(b"mvhd").get_field_after_dates()):
            content = read_at(file, sample.offset, sample.size)
            index = _find_chapter_index(starts, sample.start)
            if get_handler(track) in TEXT_HANDLERS:
                if index is not None and (url := _parse_link(content)):
                    chapters[index] = replace(chapters[index], url=url)
            elif not detect_media_type(content):
                break  # A video codec, whose samples are not image files.
            elif index is not None:
                chapters[index] = replace(chapters[index], image=encode_data_uri(content))
            elif content != previous_content or sample.duration >= _MIN_REPEAT_SECONDS:
                chapters.append(
                    Chapter(round(sample.start, 3), 0, "", image=encode_data_uri(content), toc=False)
                )
            previous_content = content
    return chapters


def _find_chapter_index(starts: list[float], time: float) -> int | None:
    """Return the index of the start nearest to `time`, or None if it is over `_MAX_OFFSET_SECONDS` away."""
    next_index = bisect_left(starts, time)
    offsets = {
        index: abs(starts[index] - time) for index in (next_index - 1, next_index) if 0 <= index < len(starts)
    }
    return min(
        (index for index in offsets if offsets[index] <= _MAX_OFFSET_SECONDS),
        key=offsets.__getitem__,
        default=None,
    )


def _parse_link(sample: bytes) -> str | None:
    """A text sample is a 16-bit length, the text, and modifier boxes (3GPP TS 26.245)."""
    for box in parse_boxes(sample[2 + int.from_bytes(sample[:2]) :]):
        if box.box_type == b"href":
            (length,) = struct.unpack_from(">4xB", box.data)
            return box.data[5 : 5 + length].decode(errors="replace").strip("\0 ")
    return None
