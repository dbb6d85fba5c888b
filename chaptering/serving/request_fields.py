"""Validates the fields of a submission that name a location, and its metadata."""

import json
from typing import Any

from starlette.exceptions import HTTPException

from chaptering.core.errors import UsageError
from chaptering.core.redaction import redact_credentials
from chaptering.serving.config import ServiceConfig
from chaptering.storage.urls import is_url, restrict_url

MAX_METADATA_BYTES = 16_000
_MAX_METADATA_DEPTH = 16
_MAX_LOCATION_LENGTH = 8000


def resolve_source(field_name: str, source: Any, config: ServiceConfig) -> str:
    """Return the location to read for `source`. That of a URL also restricts its redirects."""
    if not (_is_location(source) and (source.startswith("s3://") or is_url(source))):
        raise UsageError(f"{field_name}: only s3:// locations and URLs are read; upload any other file")
    if not is_url(source) and redact_credentials(source) != source:  # It would be served as the job's source.
        raise UsageError(f"{field_name}: it contains credentials; expected s3://BUCKET/KEY")
    if not config.is_source_allowed(source):
        raise HTTPException(403, f"{field_name}: not under a prefix that the service's operator allows")
    return restrict_url(source, config.source_url_prefixes) if is_url(source) else source


def validate_callback_url(url: Any, config: ServiceConfig) -> str | None:
    if url is None:
        return None
    if not (_is_location(url) and is_url(url)):
        raise UsageError(f"callback_url: expected a URL of at most {_MAX_LOCATION_LENGTH} characters")
    if not config.is_callback_allowed(url):
        raise HTTPException(403, "callback_url: not under a prefix that the service's operator allows")
    return url


def validate_metadata(metadata: Any) -> dict[str, Any] | None:
    if metadata is None:
        return None
    if not isinstance(metadata, dict):
        raise UsageError(f"metadata: expected an object, got {type(metadata).__name__}")
    if _exceeds_depth(metadata, _MAX_METADATA_DEPTH):
        raise UsageError(f"metadata: it is nested deeper than {_MAX_METADATA_DEPTH} levels")
    try:
        byte_count = len(json.dumps(metadata, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        raise UsageError("metadata: it holds NaN, Infinity or an unpaired surrogate") from None
    if byte_count > MAX_METADATA_BYTES:
        raise HTTPException(413, f"metadata: {byte_count} bytes exceed the limit of {MAX_METADATA_BYTES}")
    return metadata or None


def _is_location(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable() and len(value) <= _MAX_LOCATION_LENGTH


def _exceeds_depth(value: Any, max_depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return max_depth == 0 or any(_exceeds_depth(child, max_depth - 1) for child in children)
