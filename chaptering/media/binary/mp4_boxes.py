"""The nested boxes that MP4 and QuickTime files are made of."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from chaptering.media.binary import ContainerError, read_at

_CONTAINER_TYPES = {b"moov", b"trak", b"tref", b"mdia", b"minf", b"stbl", b"mvex", b"moof", b"traf", b"mfra"}


@dataclass(eq=False)
class Box:
    """An MP4 box, whose payload is `data` followed by `children`."""

    box_type: bytes
    data: bytes = b""
    children: list["Box"] = field(default_factory=list)

    @classmethod
    def parse(cls, box_type: bytes, content: bytes) -> "Box":
        return (
            cls(box_type, children=parse_boxes(content))
            if box_type in _CONTAINER_TYPES
            else cls(box_type, content)
        )

    def find(self, *path: bytes) -> list["Box"]:
        """Return every descendant at `path`, a sequence of box types."""
        if not path:
            return [self]
        return [
            match for child in self.children if child.box_type == path[0] for match in child.find(*path[1:])
        ]

    def ensure_child(self, box_type: bytes) -> "Box":
        """Return the first child of type `box_type`, appending an empty one if there is none."""
        if not self.find(box_type):
            self.children.append(Box(box_type))
        return self.find(box_type)[0]

    def get_field_after_dates(self) -> int:
        """Return the track ID of a `tkhd`, or the time scale of an `mvhd` or `mdhd`."""
        return struct.unpack_from(">I", self.data, 20 if self.data[0] else 12)[0]

    def to_bytes(self) -> bytes:
        content = self.data + b"".join(child.to_bytes() for child in self.children)
        return struct.pack(">I4s", 8 + len(content), self.box_type) + content


def pack_box(box_type: bytes, layout: str, *values: int | bytes) -> Box:
    return Box(box_type, struct.pack(">" + layout, *values))


def parse_boxes(content: bytes) -> list[Box]:
    extents = iter_box_extents(io.BytesIO(content), len(content))
    return [Box.parse(box_type, content[body:end]) for box_type, _, body, end in extents]


def iter_box_extents(file: BinaryIO, size: int) -> Iterator[tuple[bytes, int, int, int]]:
    """Yield the type, start offset, payload offset and end offset of each top-level box."""
    start = 0
    while start + 8 <= size:
        length, box_type = struct.unpack(">I4s", read_at(file, start, 8))
        body = start + 8
        if length == 1:
            length, body = int.from_bytes(file.read(8)), body + 8
        end = start + length if length else size
        if end < body:
            raise ContainerError(f"its MP4 box {box_type!r} is damaged: its size is {length}")
        yield box_type, start, body, end
        start = end
