"""A reader for Scenarist SCC, which holds CEA-608 byte pairs in hexadecimal. ttconv decodes them."""

import logging
import re

from chaptering.core.recording import Segment
from chaptering.formats.parsing import collect_cues, parse_optional_seconds, parse_seconds
from chaptering.formats.transcript_readers.base import ParsedCues

_SIGNATURE = re.compile(r"(?mi)^ ?Scenarist_SCC|^ ?\d\d:\d\d:\d\d[:;.,]\d\d(?:[ \t]+[19][4c]\w\w){2}\b")
_TIMED_LINE = re.compile(r"(?m)^[ \t]*+(\d\d?:\d\d[:;]\d\d)([:;.,])(\d\d)[ \t]+(.*)")
_BYTE_PAIRS = re.compile(r"(?:[0-9a-fA-F]{4}(?:\s+|$))*+")
_MAX_CHARACTERS = 10_000_000  # About 80 hours of continuous captions.
_MAX_LINE_CHARACTERS = 20_000


def read_scc(text: str) -> ParsedCues | None:
    if not _SIGNATURE.search(text[:2000]):
        return None
    if len(text) > _MAX_CHARACTERS:
        raise ValueError(f"larger than the limit of {_MAX_CHARACTERS // 1_000_000} MB for SCC")
    from ttconv.model import Br, P, Text
    from ttconv.scc.reader import to_model

    logging.getLogger("ttconv").setLevel(logging.CRITICAL)  # It logs every unsupported style code.
    lines, is_drop_frame = [], False
    for timestamp, separator, frame, byte_pairs in _TIMED_LINE.findall(text):
        if len(byte_pairs) > _MAX_LINE_CHARACTERS or not _BYTE_PAIRS.fullmatch(byte_pairs):
            raise ValueError(f"at {timestamp}: not valid SCC: expected groups of four hexadecimal digits")
        is_drop_frame = separator != ":"
        timecode = f"{timestamp.replace(';', ':'):0>8}{';' if is_drop_frame else ':'}{frame}"
        lines.append(f"{timecode}\t{' '.join(byte_pairs.split())}")
    try:
        body = to_model("\n".join(lines)).get_body()
    except Exception as error:  # ttconv has no error type for a malformed sequence of codes.
        raise ValueError(f"not valid SCC: {error}") from None
    cues = (
        Segment(
            parse_seconds(float(paragraph.get_begin() or 0)),
            parse_optional_seconds(paragraph.get_end() and float(paragraph.get_end())),
            "".join(
                node.get_text() if isinstance(node, Text) else "\n"
                for node in paragraph.dfs_iterator()
                if isinstance(node, Text | Br)
            ).strip(),
        )
        for paragraph in body.dfs_iterator()
        if isinstance(paragraph, P)
    )
    return ParsedCues(collect_cues(cues), timeline_hour_seconds=3600 if is_drop_frame else 3603.6)
