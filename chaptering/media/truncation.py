"""Distinguishes a truncated file from one whose header has the wrong duration.

FFmpeg reads both without an error, so the declared size is compared with the actual size.
"""

import re

from chaptering.core.errors import InputError
from chaptering.media.container import Media, Source

_MAX_OGG_PAGE_BYTES = 65307


def create_truncation_error(location: str) -> InputError:
    return InputError(location, "truncated: the file ends before its recording does")


def validate_file_size(media: Media) -> None:
    if get_declared_size(media) > media.source.size:
        raise create_truncation_error(media.location)


def get_declared_size(media: Media) -> int:
    """Return the minimum file size in bytes that the headers of `media` declare, or 0."""
    match media.format:
        case "mov":
            last_entries = [
                stream.index_entries[-1] for stream in media.av_streams if len(stream.index_entries)
            ]
            return max((entry.pos + entry.size for entry in last_entries), default=0)
        case "matroska":
            return _parse_matroska_size(media.source.peek(0, 256))
        case "wav" | "avi" | "aiff":
            return _parse_riff_size(media.source.peek(0, 8))
        case "ogg":
            return _read_ogg_size(media.source)
        case "mp3":
            return _read_mp3_size(media.source)
    return 0


def _parse_matroska_size(header: bytes) -> int:
    _, segment, remainder = header.partition(b"\x18\x53\x80\x67")
    if not remainder:
        return 0
    width = 9 - remainder[0].bit_length()
    unknown_size = (1 << 7 * width) - 1  # As live recorders write it.
    size = int.from_bytes(remainder[:width]) & unknown_size
    return 0 if size == unknown_size else header.index(segment) + len(segment) + width + size


def _parse_riff_size(header: bytes) -> int:
    size = int.from_bytes(header[4:], "big" if header.startswith(b"FORM") else "little")
    # Writers to a pipe put a number near 2 or 4 GiB, and some count the first eight bytes.
    return 0 if size % 2**31 > 0x7E000000 or size % 2**31 < 64 else size - 1


def _read_ogg_size(source: Source) -> int:
    start = max(source.size - _MAX_OGG_PAGE_BYTES, 0)
    tail = source.peek(start, _MAX_OGG_PAGE_BYTES)
    page_offset = tail.rfind(b"OggS\0")
    if page_offset < 0:
        return 0
    segment_count = int.from_bytes(tail[page_offset + 26 : page_offset + 27])
    end = page_offset + 27 + segment_count + sum(tail[page_offset + 27 : page_offset + 27 + segment_count])
    return start + end + (27 if tail[end : end + 1] == b"O" else 0)  # The next page has only just begun.


def _read_mp3_size(source: Source) -> int:
    start = source.read_id3_size()
    header = re.search(rb"(?s)(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", source.peek(start, 64))
    return int.from_bytes(header[1]) if header else 0  # Some encoders count the tags in it, and some do not.
