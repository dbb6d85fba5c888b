"""Opus and Vorbis: CHAPTER001, CHAPTER001NAME and CHAPTER001URL fields in the comment header."""

import io
import re
import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import BinaryIO

from chaptering.core.recording import Chapter, format_timestamp
from chaptering.media.binary import ContainerError, read_at
from chaptering.media.writers import Splice, to_milliseconds

_HEADER = struct.Struct("<5sBqIIIB")
_MAX_CHAPTERS = 999
_BIT_REVERSAL_TABLE = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))
# By prefix of the first packet: the comment header's prefix, and the number of further header packets.
_CODECS = {b"OpusHea": (b"OpusTags", 1), b"\1vorbis": (b"\3vorbis", 2)}


@dataclass(frozen=True)
class _Page:
    flags: int
    granule: int
    serial: int
    number: int
    lacing: bytes  # The sizes of its segments. One under 255 ends a packet.
    body: bytes

    def to_bytes(self) -> bytes:
        header = _HEADER.pack(
            b"OggS", self.flags, self.granule, self.serial, self.number, 0, len(self.lacing)
        )
        page = header + self.lacing + self.body
        # Ogg's checksum is zlib's CRC-32 with reversed bits and no inversion.
        reversed_crc = zlib.crc32(page.translate(_BIT_REVERSAL_TABLE), 0xFFFFFFFF) ^ 0xFFFFFFFF
        return page[:22] + reversed_crc.to_bytes(4).translate(_BIT_REVERSAL_TABLE) + page[26:]


def build_splices(file: BinaryIO, size: int, chapters: list[Chapter]) -> Iterator[Splice]:
    if len(chapters) > _MAX_CHAPTERS:
        raise ContainerError(f"Ogg holds at most {_MAX_CHAPTERS} chapters, not {len(chapters)}")
    pages = _iter_pages(file, size)
    _, start, first_page = next(pages)
    if first_page.body[:7] not in _CODECS:
        raise ContainerError("in Ogg, only Opus and Vorbis audio take chapters")
    magic, header_count = _CODECS[first_page.body[:7]]

    packets = [bytearray()]
    for _, end, page in pages:  # noqa: B007 (the last header page is used below)
        if page.serial != first_page.serial:
            raise ContainerError("in Ogg, only a single audio stream takes chapters")
        body = io.BytesIO(page.body)
        for length in page.lacing:
            packets[-1] += body.read(length)
            packets += [bytearray()] if length < 255 else []
        if len(packets) > header_count:
            break
    headers = [
        _build_comment_header(bytes(packets[0]), magic, chapters),
        *map(bytes, packets[1:header_count]),
    ]
    new_pages = list(_paginate(headers, first_page))
    yield Splice(start, end, b"".join(page.to_bytes() for page in new_pages))

    if shift := new_pages[-1].number - page.number:
        for start, end, page in pages:
            if page.serial == first_page.serial:
                yield Splice(start, end, replace(page, number=page.number + shift).to_bytes())


def _iter_pages(file: BinaryIO, size: int) -> Iterator[tuple[int, int, _Page]]:
    start = 0
    while start + _HEADER.size <= size:
        magic, flags, granule, serial, number, _, segment_count = _HEADER.unpack(
            read_at(file, start, _HEADER.size)
        )
        if magic != b"OggS\0":
            raise ContainerError("one of its Ogg pages is damaged")
        lacing = file.read(segment_count)
        end = start + _HEADER.size + segment_count + sum(lacing)
        yield start, end, _Page(flags, granule, serial, number, lacing, file.read(sum(lacing)))
        start = end


def _paginate(packets: list[bytes], first_page: _Page) -> Iterator[_Page]:
    lacing = b"".join(b"\xff" * (len(packet) // 255) + bytes([len(packet) % 255]) for packet in packets)
    body = io.BytesIO(b"".join(packets))
    for number, index in enumerate(range(0, len(lacing), 255), first_page.number + 1):
        sizes = lacing[index : index + 255]
        is_continued = index > 0 and lacing[index - 1] == 255
        granule = -1 if min(sizes) == 255 else 0
        yield _Page(int(is_continued), granule, first_page.serial, number, sizes, body.read(sum(sizes)))


def _build_comment_header(packet: bytes, magic: bytes, chapters: list[Chapter]) -> bytes:
    reader = io.BytesIO(packet.removeprefix(magic))

    def read_length() -> int:
        return struct.unpack("<I", reader.read(4))[0]

    def prefix_length(text: bytes) -> bytes:
        return struct.pack("<I", len(text)) + text

    vendor = reader.read(read_length())
    fields = [reader.read(read_length()) for _ in range(read_length())]
    fields = [field for field in fields if not re.match(rb"(?i)CHAPTER\d+[A-Z]*=", field)]
    for index, chapter in enumerate(chapters, 1):
        seconds, milliseconds = divmod(to_milliseconds(chapter.start), 1000)
        fields.append(f"CHAPTER{index:03}={format_timestamp(seconds)}.{milliseconds:03}".encode())
        fields.append(f"CHAPTER{index:03}NAME={chapter.title}".encode())
        # URL is in Xiph's chapter extension; SUMMARY and IMAGE follow its naming.
        values = {"URL": chapter.url, "SUMMARY": chapter.summary, "IMAGE": chapter.image}
        fields += [f"CHAPTER{index:03}{key}={value}".encode() for key, value in values.items() if value]
    return (
        magic
        + prefix_length(vendor)
        + struct.pack("<I", len(fields))
        + b"".join(map(prefix_length, fields))
        + reader.read()
    )
