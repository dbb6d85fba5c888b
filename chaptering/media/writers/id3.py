"""MP3: CHAP and CTOC frames in the ID3v2 tag. A new tag is v2.3, which most players read."""

import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import BinaryIO
from urllib.parse import quote

from chaptering.core.recording import Chapter
from chaptering.media.binary import read_at
from chaptering.media.binary.id3 import IMAGE_LINK_TYPE, encode_frame, encode_size, iter_tag_frames, read_tag
from chaptering.media.images import decode_data_uri
from chaptering.media.writers import Splice, to_milliseconds

_MAX_TABLE_ENTRIES = 255
_PADDING_OWNER = b"padding"


def select_storable(chapters: list[Chapter]) -> list[Chapter]:
    """ID3 stores URLs as Latin-1, so other characters are percent-encoded."""

    def encode_url(url: str | None) -> str | None:
        return url and re.sub(r"[^\0-\xff]+", lambda match: quote(match[0]), url)

    return [
        replace(chapter, url=encode_url(chapter.url), image=encode_url(chapter.image)) for chapter in chapters
    ]


def build_splices(file: BinaryIO, size: int, chapters: list[Chapter]) -> Iterator[Splice]:
    tag = read_tag(file)
    version = max(tag[3], 3) if tag else 3
    existing_frames = iter_tag_frames(tag) if tag else _upgrade_v1_tag(read_at(file, max(size - 128, 0), 128))
    frames = [frame for frame in existing_frames if frame[:4] not in (b"CHAP", b"CTOC")]
    element_ids = [b"ch%d" % number for number in range(len(chapters))]
    frames += _build_toc_frames(
        [element_id for element_id, chapter in zip(element_ids, chapters, strict=True) if chapter.toc],
        version,
    )
    frames += [
        _build_chapter_frame(element_id, chapter, version)
        for element_id, chapter in zip(element_ids, chapters, strict=True)
    ]
    body = b"".join(frames)
    yield Splice(0, len(tag), b"ID3" + bytes([version, 0, 0]) + encode_size(len(body), 4) + body)


def _upgrade_v1_tag(tag: bytes) -> Iterator[bytes]:
    """Convert the ID3v1 `tag` to v2.3 frames, because players ignore it once there is an ID3v2 tag."""
    if len(tag) < 128 or not tag.startswith(b"TAG"):
        return
    fields = {b"TIT2": tag[3:33], b"TPE1": tag[33:63], b"TALB": tag[63:93], b"TYER": tag[93:97]}
    fields[b"COMM"] = tag[97:127]
    fields[b"TRCK"] = b"%d" % tag[126] if tag[126] and not tag[125] else b""
    fields[b"TCON"] = b"(%d)" % tag[127] if tag[127] < 255 else b""
    for name, field in fields.items():
        if text := field.partition(b"\0")[0].rstrip(b" "):
            yield encode_frame(name, (b"\0XXX\0" if name == b"COMM" else b"\0") + text, 3)


def _build_toc_frames(element_ids: list[bytes], version: int) -> Iterator[bytes]:
    """Yield the CTOC frames for `element_ids`. The entry count is one byte, so long lists are nested."""

    def build_table(name: bytes, entries: list[bytes], is_top_level: bool) -> bytes:
        entry_list = b"".join(entry + b"\0" for entry in entries)
        return encode_frame(
            b"CTOC", name + bytes([0, 3 if is_top_level else 1, len(entries)]) + entry_list, version
        )

    parts = {
        b"toc%d" % index: element_ids[index : index + _MAX_TABLE_ENTRIES]
        for index in range(0, len(element_ids), _MAX_TABLE_ENTRIES)
    }
    yield build_table(b"toc", list(parts) if len(parts) > 1 else element_ids, is_top_level=True)
    if len(parts) > 1:
        yield from (build_table(name, entries, is_top_level=False) for name, entries in parts.items())


def _build_chapter_frame(name: bytes, chapter: Chapter, version: int) -> bytes:
    title = chapter.title or " "  # FFmpeg would show the frame's name in place of an empty title.
    text = _encode_text(title, version)
    times = struct.pack(">IIii", to_milliseconds(chapter.start), to_milliseconds(chapter.end), -1, -1)
    # FFmpeg reads a v2.4 title's size as a plain number, and drops a title that then overruns its chapter.
    title_frame = encode_frame(b"TIT2", text, version) + bytes(_get_overrun(len(text), version))
    subframes = list(_build_subframes(chapter, version))
    if any(
        _get_overrun(len(frame) - 10, version) for frame in (encode_frame(b"TIT2", text, version), *subframes)
    ):
        body = _wrap_for_ffmpeg(b"".join(subframes)) + title_frame
    else:
        body = title_frame + b"".join(subframes)
    return encode_frame(b"CHAP", name + b"\0" + times + body, version)


def _build_subframes(chapter: Chapter, version: int) -> Iterator[bytes]:
    if chapter.summary:
        yield encode_frame(b"TIT3", _encode_text(chapter.summary, version), version)
    if chapter.url:
        yield encode_frame(b"WXXX", b"\0chapter url\0" + chapter.url.encode("latin-1"), version)
    if chapter.image:
        if decoded := decode_data_uri(chapter.image):
            content, media_type = decoded[0], decoded[1].encode()
        else:
            content, media_type = chapter.image.encode("latin-1"), IMAGE_LINK_TYPE
        # Latin-1, the media type, picture type 0 (other), and an empty description.
        yield encode_frame(b"APIC", b"\0" + media_type + b"\0\0\0" + content, version)


def _wrap_for_ffmpeg(subframes: bytes) -> bytes:
    """Enclose v2.4 `subframes` in two PRIV frames, sized so that FFmpeg skips all of them exactly.

    FFmpeg misreads the size of a subframe of 128 bytes or more, loses its position, and drops the chapter.
    """
    if not subframes:
        return b""
    min_overrun = len(subframes) + 10 + len(_PADDING_OWNER) + 1
    size = next(size for size in count(128, 128) if _get_overrun(size, 4) >= min_overrun)
    remainder = _get_overrun(size, 4) - len(subframes) - 10
    first, last = (
        encode_frame(b"PRIV", _PADDING_OWNER.ljust(length, b"\0"), 4) for length in (size, remainder)
    )
    return first + subframes + last


def _get_overrun(size: int, version: int) -> int:
    """Return by how many bytes a reader overshoots a frame of `size` if it ignores syncsafe encoding."""
    return int.from_bytes(encode_size(size, version)) - size


def _encode_text(text: str, version: int) -> bytes:
    return b"\3" + text.encode() + b"\0" if version == 4 else b"\1" + text.encode("utf-16") + b"\0\0"
