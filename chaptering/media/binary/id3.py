"""The tags and frames of ID3v2."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from chaptering.media.binary import ContainerError, read_at

IMAGE_LINK_TYPE = b"-->"  # The media type of an APIC frame that holds a URL.
_UNSYNCHRONIZED, _EXTENDED = 0x80, 0x40
# Version 2.2, which old iTunes writes, has no chapters, so its frames take their later names.
_V23_FRAME_NAMES = dict(
    re.findall(
        rb"(\w+):(\w+)",
        b"TT1:TIT1 TT2:TIT2 TT3:TIT3 TP1:TPE1 TP2:TPE2 TP3:TPE3 TP4:TPE4 TAL:TALB TRK:TRCK TPA:TPOS TYE:TYER "
        b"TDA:TDAT TIM:TIME TCO:TCON TCM:TCOM TEN:TENC TSS:TSSE TCR:TCOP TPB:TPUB TBP:TBPM TLE:TLEN TLA:TLAN "
        b"TXT:TEXT TRC:TSRC TKE:TKEY TXX:TXXX TCP:TCMP TST:TSOT TSP:TSOP TSA:TSOA TS2:TSO2 TSC:TSOC COM:COMM "
        b"ULT:USLT PIC:APIC UFI:UFID WXX:WXXX WAR:WOAR POP:POPM CNT:PCNT GEO:GEOB RVA:RVAD PCS:PCST TDS:TDES "
        b"TID:TGID WFD:WFED TCT:TCAT TKW:TKWD TDR:TDRL",
    )
)


def get_tag_size(header: bytes) -> int:
    """Return the size in bytes of the ID3v2 tag that begins with `header`, or 0."""
    if not header.startswith(b"ID3") or len(header) < 10:
        return 0
    return 10 + _decode_syncsafe(header[6:10]) + (10 if header[5] & 0x10 else 0)


def _decode_syncsafe(encoded: bytes) -> int:
    return sum(byte << 7 * index for index, byte in enumerate(reversed(encoded)))


def read_tag(file: BinaryIO) -> bytes:
    """Return the ID3v2 tag at the start of `file`, which is empty if there is none."""
    return read_at(file, 0, get_tag_size(read_at(file, 0, 10)))


def iter_tag_frames(tag: bytes) -> Iterator[bytes]:
    version, flags, body = tag[3], tag[5], tag[10 : 10 + _decode_syncsafe(tag[6:10])]
    if flags & _UNSYNCHRONIZED and version < 4:  # Version 2.4 marks it on each frame.
        body = body.replace(b"\xff\0", b"\xff")
    decode_size = _decode_syncsafe if version == 4 else int.from_bytes
    offset = decode_size(body[:4]) + (4 if version == 3 else 0) if flags & _EXTENDED else 0
    return split_frames(body[offset:], version)


def split_frames(body: bytes, version: int) -> Iterator[bytes]:
    """Yield each frame of `body` with its header. Those of version 2.2 are converted to 2.3."""
    decode_size, offset = _decode_syncsafe if version == 4 else int.from_bytes, 0
    width, header_size = (3, 6) if version == 2 else (4, 10)
    while offset + header_size <= len(body) and body[offset]:
        name = body[offset : offset + width]
        end = offset + header_size + decode_size(body[offset + width : offset + 2 * width])
        if end > len(body) or not name.rstrip(b" \0").isalnum():
            raise ContainerError(f"its ID3 tag is damaged: frame {name!r} has an invalid name or size")
        yield _upgrade_v22_frame(name, body[offset + header_size : end]) if version == 2 else body[offset:end]
        offset = end


def _upgrade_v22_frame(name: bytes, content: bytes) -> bytes:
    if name not in _V23_FRAME_NAMES:
        raise ContainerError(f"its ID3v2.2 frame {name.decode()} would be lost")
    if name == b"PIC":
        subtype = content[1:4].lower().replace(b"jpg", b"jpeg")
        content = content[:1] + b"image/" + subtype + b"\0" + content[4:]
    return encode_frame(_V23_FRAME_NAMES[name], content, 3)


def encode_frame(name: bytes, content: bytes, version: int) -> bytes:
    return name + encode_size(len(content), version) + b"\0\0" + content


def encode_size(size: int, version: int) -> bytes:
    return bytes(size >> shift & 0x7F for shift in (21, 14, 7, 0)) if version == 4 else size.to_bytes(4)
