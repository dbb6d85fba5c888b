"""The service's storage, access and limit configuration."""

import ipaddress
import os
import re
from typing import TYPE_CHECKING

from pydantic import Field, field_validator

from chaptering import storage
from chaptering.core.errors import UsageError
from chaptering.core.options import StrictModel
from chaptering.core.recording import MAX_MEDIA_SECONDS
from chaptering.storage.urls import is_under_prefix, is_url

if TYPE_CHECKING:
    from standardwebhooks import Webhook

API_KEY_VARIABLE = "CHAPTERING_API_KEY"
WEBHOOK_SECRET_VARIABLE = "CHAPTERING_WEBHOOK_SECRET"
_WEBHOOK_SECRET_PATTERN = re.compile(r"whsec_(?:[A-Za-z0-9+/]{4}){8,}(?:[A-Za-z0-9+/]{2,3}={0,2})?")
_URL_PREFIX_PATTERN = re.compile(r"https?://[^/?#@*\s]+(?:/[^?#\s]*)?", re.IGNORECASE)


class ServiceConfig(StrictModel):
    store: str = Field("~/.chaptering/store", min_length=1, validate_default=True)
    allow_sources: tuple[str, ...] = ()  # The s3:// and URL prefixes that a `source` may be under.
    allow_callbacks: tuple[str, ...] = ()  # The URL prefixes that a `callback_url` may be under.
    max_upload_mb: float = Field(10_000, gt=0)
    max_presigned_upload_mb: float | None = Field(None, gt=0, le=5e6)  # By default, `max_upload_mb`.
    max_hours: float = Field(12, gt=0, le=MAX_MEDIA_SECONDS / 3600)
    max_queue: int = Field(100, ge=1)  # Unfinished jobs in the store.
    max_running: int = Field(32, ge=1)  # Concurrent jobs per ingress.
    max_direct: int = Field(64, ge=1)  # Concurrent direct requests per ingress.
    keep_days: float | None = Field(None, gt=0)  # Uploads otherwise stay until their job is deleted.

    @field_validator("store")
    @classmethod
    def _resolve_store_path(cls, store: str) -> str:
        """Make `store` absolute, because replicas have a different working directory."""
        if is_url(store):
            raise ValueError("expected a directory or an s3:// prefix, got a URL")
        return storage.resolve_path(store)

    @field_validator("allow_sources")
    @classmethod
    def _normalize_prefixes(cls, prefixes: tuple[str, ...]) -> tuple[str, ...]:
        """Append a slash, so that `s3://talks` does not allow `s3://talks-private`."""
        normalized = tuple(prefix.rstrip("/") + "/" for prefix in prefixes)
        if not all(prefix.startswith("s3://") or _is_url_prefix(prefix) for prefix in normalized):
            raise ValueError(
                f"each must be s3://BUCKET[/PREFIX] or https://HOST[/PATH], got {list(prefixes)}"
            )
        return normalized

    @field_validator("allow_callbacks")
    @classmethod
    def _validate_callback_prefixes(cls, prefixes: tuple[str, ...]) -> tuple[str, ...]:
        if not all(map(_is_url_prefix, prefixes)):
            raise ValueError(f"each must be https://HOST[/PATH], got {list(prefixes)}")
        return prefixes

    @property
    def source_url_prefixes(self) -> list[str]:
        return list(filter(is_url, self.allow_sources))

    @property
    def presigned_upload_limit_mb(self) -> float:
        return self.max_presigned_upload_mb or self.max_upload_mb

    def is_callback_allowed(self, url: str) -> bool:
        return any(is_under_prefix(url, prefix) for prefix in self.allow_callbacks)

    def is_source_allowed(self, source: str) -> bool:
        if is_url(source):
            return any(is_under_prefix(source, prefix) for prefix in self.source_url_prefixes)
        # Some S3 servers resolve these parts of a key as a file system would.
        traversal_parts = {"", ".", ".."} & set(storage.strip_scheme(source).replace("\\", "/").split("/"))
        in_store = source.startswith(storage.join(self.store, ""))
        return source.startswith(self.allow_sources) and not traversal_parts and not in_store


def _is_url_prefix(prefix: str) -> bool:
    return bool(_URL_PREFIX_PATTERN.fullmatch(prefix)) and is_under_prefix(prefix, prefix)


def create_webhook_signer() -> "Webhook":
    """Return a signer with the secret in the environment, or raise `UsageError`."""
    from standardwebhooks import Webhook

    if not _WEBHOOK_SECRET_PATTERN.fullmatch(secret := os.environ.get(WEBHOOK_SECRET_VARIABLE, "").strip()):
        raise UsageError(
            f"callbacks need a secret; set {WEBHOOK_SECRET_VARIABLE} to whsec_ and at least 24 random bytes "
            "in base64, such as whsec_$(openssl rand -base64 32)"
        )
    return Webhook(secret)


def get_api_key(required_for: str | None = None) -> str | None:
    """Read the API key from the environment, which keeps it out of process lists and Serve configs.

    Raises `UsageError` if it is unset and `required_for` names an operation that requires it.
    """
    api_key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if required_for and not api_key:
        raise UsageError(f"{required_for} needs an API key; set {API_KEY_VARIABLE}")
    return api_key or None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host.lower() == "localhost"
