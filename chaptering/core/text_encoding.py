"""Encoding detection and Unicode normalization of text files."""

import re
import unicodedata

import chardet

from chaptering.core.errors import InputError

# Byte order marks, zero-width and control characters, lone surrogates and ANSI color codes.
_INVISIBLE_PATTERN = re.compile(r"[\ufeff\u200b\x00\x1a\ud800-\udfff]|\x1b\[[0-9;]*m")
_NON_ASCII_PATTERN = re.compile(r".?[^\0-\x7f]{1,200}")  # Bounded, as composing accents takes quadratic time.


def decode_text(content: bytes, source: str) -> str:
    """Decode `content` in its detected encoding. `source` identifies it in errors."""
    # All of it is examined, since a file's only accent may be in its last line.
    detection = chardet.detect(
        content, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=len(content) + 1, prefer_superset=True
    )
    try:
        return content.decode(detection["encoding"] or "")
    except (LookupError, UnicodeError):
        raise InputError(source, "not a text file") from None


def normalize_text(text: str) -> str:
    """Return `text` in NFC, without invisible characters and with no-break spaces as spaces."""
    text = _INVISIBLE_PATTERN.sub("", text).replace("\xa0", " ")
    if unicodedata.is_normalized("NFC", text):
        return text
    return _NON_ASCII_PATTERN.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)
