"""ID3v2 CHAP and CTOC frames. A chapter that no CTOC frame lists is hidden."""

import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

from chaptering.core.recording import Chapter
from chaptering.media.binary import ContainerError
from chaptering.media.binary.id3 import IMAGE_LINK_TYPE, iter_tag_frames, read_tag, split_frames
from chaptering.media.images import encode_data_uri

_ENCODINGS = ("latin-1", "utf-16", "utf-16-be", "utf-8")
_UTF16_STRING = re.compile(rb"(?s)((?:(?!\0\0)..)*+)(?:\0\0)?(.*)")
_UNSYNCHRONIZED, _HAS_DATA_LENGTH = 0x02, 0x01  # Frame flags of version 2.4.


def read_chapters(file: BinaryIO) -> list[Chapter]:
    if not (tag := read_tag(file)) or tag[3] == 2:  # Version 2.2 has no chapter frames.
        return []
    frames = list(_unpack_frames(iter_tag_frames(tag), tag[3]))
    # The one-byte entry count overflows in long tables that FFmpeg writes, so it is ignored.
    tables = [content.partition(b"\0")[2][2:].split(b"\0") for name, content in frames if name == b"CTOC"]
    bodies = [content.partition(b"\0") for name, content in frames if name == b"CHAP"]
    element_ids = {element_id for element_id, _, _ in bodies}
    visible_ids = element_ids.intersection(entry for table in tables for entry in table) or element_ids
    return [_parse_chapter(body, tag[3], element_id in visible_ids) for element_id, _, body in bodies]


def _unpack_frames(frames: Iterator[bytes], version: int) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and content of each frame."""
    for frame in frames:
        flags, content = frame[9] if version == 4 else 0, frame[10:]
        if flags & _UNSYNCHRONIZED:
            content = content.replace(b"\xff\0", b"\xff")
        yield frame[:4], content[4:] if flags & _HAS_DATA_LENGTH else content


def _parse_chapter(body: bytes, version: int, toc: bool) -> Chapter:
    start_ms, end_ms = struct.unpack_from(">II", body)
    try:
        subframes = list(_unpack_frames(split_frames(body[16:], version), version))
    except ContainerError:  # Some version 2.4 writers give subframes the plain sizes of version 2.3.
        subframes = list(_unpack_frames(split_frames(body[16:], 3), 3))
    contents = {name: content for name, content in reversed(subframes) if content}
    title, summary = (_split_text(contents.get(name, b"\0"))[0].strip() for name in (b"TIT2", b"TIT3"))
    url = _decode_url(_split_text(contents.get(b"WXXX", b"\0"))[1])
    image = _parse_image(contents[b"APIC"]) if b"APIC" in contents else None
    return Chapter(start_ms / 1000, end_ms / 1000, title, summary or None, url=url, image=image, toc=toc)


def _split_text(content: bytes) -> tuple[str, bytes]:
    """Return the string after the encoding byte of `content`, and the bytes after its terminator."""
    if content[0] in (1, 2) and (match := _UTF16_STRING.fullmatch(content, 1)):
        text, remainder = match.groups()
    else:
        text, _, remainder = content[1:].partition(b"\0")
    return text.decode(_ENCODINGS[content[0]], errors="replace"), remainder


def _decode_url(content: bytes) -> str | None:
    return content.strip(b"\0").decode("latin-1").strip() or None


def _parse_image(content: bytes) -> str | None:
    media_type, _, remainder = content[1:].partition(b"\0")
    _, image = _split_text(content[:1] + remainder[1:])  # Skips the picture type and the description.
    if media_type == IMAGE_LINK_TYPE or not image:
        return _decode_url(image)
    return encode_data_uri(image, media_type.decode("latin-1"))
