"""The nested EBML elements that Matroska and WebM files are made of."""

import io
from collections.abc import Iterator
from enum import IntEnum
from typing import BinaryIO, NamedTuple

from chaptering.media.binary import ContainerError, read_at


class Id(IntEnum):
    SEGMENT = 0x18538067
    CLUSTER = 0x1F43B675
    CHECKSUM = 0xBF
    SEEK_HEAD = 0x114D9B74
    SEEK = 0x4DBB
    SEEK_ID = 0x53AB
    SEEK_POSITION = 0x53AC
    CUES = 0x1C53BB6B
    CUE_POINT = 0xBB
    CUE_TRACK = 0xB7
    CUE_POSITION = 0xF1
    CHAPTERS = 0x1043A770
    EDITION = 0x45B9
    ATOM = 0xB6
    UID = 0x73C4
    START = 0x91
    END = 0x92
    DISPLAY = 0x80
    TITLE = 0x85
    LANGUAGE = 0x437C
    EDITION_DEFAULT = 0x45DB
    HIDDEN = 0x98
    TAGS = 0x1254C367
    TAG = 0x7373
    TARGETS = 0x63C0
    TARGET_TYPE = 0x68CA
    TAG_CHAPTER_UID = 0x63C4
    SIMPLE_TAG = 0x67C8
    TAG_NAME = 0x45A3
    TAG_STRING = 0x4487


class Element(NamedTuple):
    id: int
    start: int
    body: int
    end: int | None  # Live recorders leave it unknown.


def iter_elements(file: BinaryIO, start: int, end: int) -> Iterator[Element]:
    """Yield the elements between offsets `start` and `end`. Children follow one of unknown size."""
    while start < end:
        header = read_at(file, start, 12).ljust(12, b"\0")
        id_width = 9 - header[0].bit_length()
        size_width = 9 - header[id_width].bit_length()
        if id_width > 4 or size_width > 8:
            raise ContainerError("one of its Matroska elements is damaged: its ID or size is invalid")
        unknown_size = (1 << 7 * size_width) - 1
        length, body = (
            int.from_bytes(header[id_width : id_width + size_width]) & unknown_size,
            start + id_width + size_width,
        )
        element = Element(
            int.from_bytes(header[:id_width]), start, body, None if length == unknown_size else body + length
        )
        yield element
        start = element.end or body


def find_segment(file: BinaryIO, size: int) -> Element:
    return next(element for element in iter_elements(file, 0, size) if element.id == Id.SEGMENT)


def get_children(content: bytes, element_id: int) -> list[bytes]:
    """Return the content of each element in `content` that has this `element_id`."""
    elements = iter_elements(io.BytesIO(content), 0, len(content))
    return [content[element.body : element.end] for element in elements if element.id == element_id]


def get_child(content: bytes, element_id: int) -> bytes:
    return next(iter(get_children(content, element_id)), b"")


def get_integer(content: bytes, element_id: int) -> int:
    return int.from_bytes(get_child(content, element_id))


def get_text(content: bytes, element_id: int) -> str:
    return get_child(content, element_id).partition(b"\0")[0].decode(errors="replace").strip()


def encode_integer(element_id: int, value: int) -> bytes:
    return encode_element(element_id, value.to_bytes(8))


def encode_element(element_id: int, content: bytes) -> bytes:
    width = (len(content) + 1).bit_length() // 7 + 1
    return element_id.to_bytes(4).lstrip(b"\0") + (1 << 7 * width | len(content)).to_bytes(width) + content
