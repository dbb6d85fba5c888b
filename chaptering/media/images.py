"""Chapter images as `data:` URIs (RFC 2397). An image at any other URL is never fetched."""

import base64
import re
from urllib.parse import unquote_to_bytes

_DATA_URI = re.compile(r"(?is)data:([\w.+-]+/[\w.+-]+)?([^,]*),(.*)", re.ASCII)
_SIGNATURES = {b"\xff\xd8\xff": "image/jpeg", b"\x89PNG\r\n\x1a\n": "image/png"}


def detect_media_type(content: bytes) -> str | None:
    """Return the media type of JPEG or PNG `content`, and None for any other."""
    return next((name for signature, name in _SIGNATURES.items() if content.startswith(signature)), None)


def encode_data_uri(content: bytes, declared_type: str = "") -> str:
    if not re.fullmatch(r"[\w.+-]+/[\w.+-]+", declared_type, re.ASCII):
        declared_type = "application/octet-stream"
    return f"data:{detect_media_type(content) or declared_type};base64,{base64.b64encode(content).decode()}"


def decode_data_uri(uri: str) -> tuple[bytes, str] | None:
    """Return the content and media type, or None for another scheme. Invalid base64 raises ValueError."""
    if not (match := _DATA_URI.fullmatch(uri)):
        return None
    content = unquote_to_bytes(match[3])
    if match[2].lower().endswith(";base64"):
        content = base64.b64decode(b"".join(content.split()), validate=True)
    return content, match[1] or ""
