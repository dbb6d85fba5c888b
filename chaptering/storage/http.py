"""The read-only backend for `http://` and `https://` URLs."""

import io
import os
import re
import tempfile
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, BinaryIO, NoReturn
from urllib.parse import unquote

from chaptering.core.errors import ErrorCode, InputError, TransientError
from chaptering.core.recording import MAX_TRANSCRIPT_BYTES
from chaptering.core.redaction import strip_secrets
from chaptering.storage.base import Entry
from chaptering.storage.range_reader import RangeReader
from chaptering.storage.urls import validate_request

if TYPE_CHECKING:
    from httpx2 import Client, Request, Response

MAX_REDIRECTS = 10  # Podcast enclosures pass through a chain of analytics services.
MAX_DOWNLOAD_BYTES = 20_000_000_000  # Of a file whose server ignores `Range`.
_TIMEOUT_SECONDS = 30
_LISTING_THREAD_COUNT = 16
_CACHED_DOWNLOAD_COUNT = 8
_CONTENT_RANGE_PATTERN = re.compile(r"bytes[ =](\d+)-\d+/(\d+)")
_STATUS_ERROR_CODES = {
    **dict.fromkeys((401, 403), ErrorCode.ACCESS_DENIED),
    **dict.fromkeys((404, 410), ErrorCode.NOT_FOUND),
}


@cache
def _get_client() -> "Client":
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    from httpx2 import Client, Limits

    return Client(
        headers={"User-Agent": f"chaptering/{version('chaptering')}", "Accept-Encoding": "identity"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),  # Unrelated inputs share the client.
        limits=Limits(max_connections=None, max_keepalive_connections=32),
        timeout=_TIMEOUT_SECONDS,
    )


@contextmanager
def _translate_http_errors(location: str) -> Iterator[None]:
    import httpx2

    try:
        yield
    except (httpx2.InvalidURL, httpx2.UnsupportedProtocol, httpx2.LocalProtocolError, UnicodeError):
        raise InputError(strip_secrets(location), "not a valid URL") from None
    except httpx2.HTTPError as error:
        if isinstance(error, httpx2.DecodingError) or "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise InputError(strip_secrets(location), str(error), ErrorCode.IO_ERROR) from None
        raise TransientError(f"{strip_secrets(location)}: {type(error).__name__}: {error}") from None


@contextmanager
def _get(location: str, byte_range: str = "", target: "Request | None" = None) -> Iterator["Response"]:
    """Yield the unread response for `location`. `target` is a request that its redirects led to."""
    with _translate_http_errors(location):
        client, url = _get_client(), target.url if target else location.partition("#")[0]
        request = client.build_request("GET", url, headers=target.headers if target else None)
        if byte_range:
            request.headers["Range"] = f"bytes={byte_range}"
        for _ in range(MAX_REDIRECTS + 1):
            validate_request(location, request.url)
            with closing(client.send(request, stream=True)) as response:
                if not response.next_request:
                    _validate_status(location, response)
                    yield response
                    return
                request = response.next_request  # It has no `Authorization` if the origin changes.
    raise InputError(strip_secrets(location), f"more than {MAX_REDIRECTS} redirects", ErrorCode.IO_ERROR)


def _validate_status(location: str, response: "Response") -> None:
    status_code = response.status_code
    cause = f"the server responded with HTTP {status_code}"
    if status_code >= 500 or status_code in (408, 429):
        raise TransientError(f"{strip_secrets(location)}: {cause}")
    if status_code not in (200, 206, 416):  # 416 is the response to any range of an empty file.
        error_code = _STATUS_ERROR_CODES.get(status_code, ErrorCode.IO_ERROR)
        raise InputError(strip_secrets(location), cause, error_code)


def _iter_body(location: str, response: "Response", max_bytes: int) -> Iterator[bytes]:
    byte_count, declared_size = 0, int(response.headers.get("Content-Length", 0))
    for chunk in response.iter_bytes() if response.is_success else ():
        byte_count += len(chunk)
        if max(byte_count, declared_size) > max_bytes:
            cause = f"the response exceeds the limit of {max_bytes:,} bytes"
            raise InputError(strip_secrets(location), cause, ErrorCode.TOO_LARGE)
        yield chunk


@dataclass(frozen=True)
class _Metadata:
    size: int  # 0 if the server does not state it.
    validators: tuple[str, ...]  # The ETag and Last-Modified headers that are present.
    range_start: int | None  # None if the body is not a range of the file's bytes.

    @classmethod
    def from_response(cls, response: "Response") -> "_Metadata":
        headers = response.headers
        validators = tuple(headers[name] for name in ("ETag", "Last-Modified") if name in headers)
        if match := _CONTENT_RANGE_PATTERN.fullmatch(headers.get("Content-Range", "")):
            is_encoded = headers.get("Content-Encoding", "identity") != "identity"
            return cls(int(match[2]), validators, None if is_encoded else int(match[1]))
        size = int(headers.get("Content-Length", 0)) if response.status_code == 200 else 0
        return cls(size, validators, None)

    @property
    def version(self) -> str:
        return self.validators[0].removeprefix("W/") if self.validators else ""

    def is_same_version(self, other: "_Metadata") -> bool:
        """One equal validator suffices, because the servers behind a CDN may differ in the other."""
        shares_validator = not self.validators or not set(self.validators).isdisjoint(other.validators)
        return self.size == other.size and shares_validator


def _probe(location: str) -> tuple[_Metadata, "Request"]:
    """Request the first byte of `location`. A presigned URL is not valid for HEAD."""
    with _get(location, "0-0") as response:
        if response.status_code == 206:
            next(response.iter_raw(2), None)  # Reading to the end keeps the connection open.
        return _Metadata.from_response(response), response.request


class _Download:
    """A whole file in an unnamed temporary file, which is freed with this object."""

    def __init__(self, location: str) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        with _get(location) as response:
            self._file.writelines(_iter_body(location, response, MAX_DOWNLOAD_BYTES))
        self._file.flush()
        self.size = self._file.tell()

    def read_range(self, first: int, last: int) -> bytes:
        return os.pread(self._file.fileno(), last - first + 1, first)


@lru_cache(_CACHED_DOWNLOAD_COUNT)
def _get_cached_download(location: str, metadata: _Metadata) -> _Download:
    return _Download(location)


def stat(location: str) -> Entry | None:
    try:
        metadata, _ = _probe(location)
    except InputError as error:
        if error.code == ErrorCode.NOT_FOUND:
            return None
        raise
    name = PurePosixPath(unquote(strip_secrets(location))).name
    return Entry(location, name, metadata.size, metadata.version)


def list_by_prefixes(prefixes: list[str]) -> Iterator[Entry]:
    """HTTP has no listing, so each of `prefixes` is a whole URL. Those that cannot be read are omitted."""

    def stat_if_readable(location: str) -> Entry | None:
        with suppress(InputError, TransientError):
            return stat(location)
        return None

    with ThreadPoolExecutor(_LISTING_THREAD_COUNT) as executor:
        yield from filter(None, executor.map(stat_if_readable, prefixes))


def open_read(location: str) -> BinaryIO:
    metadata, target = _probe(location)
    if metadata.range_start != 0:
        download = _get_cached_download(location, metadata) if metadata.version else _Download(location)
        return io.BufferedReader(RangeReader(strip_secrets(location), download.size, download.read_range))

    def fetch_range(first: int, last: int) -> bytes:
        with _get(location, f"{first}-{last}", target) as response:
            current = _Metadata.from_response(response)
            if not metadata.is_same_version(current):
                raise TransientError(f"{strip_secrets(location)}: the file changed while it was being read")
            if current.range_start == first:
                return b"".join(_iter_body(location, response, last - first + 1))
        return _get_cached_download(location, metadata).read_range(first, last)

    def fetch_range_renewing_target(first: int, last: int) -> bytes:
        nonlocal target
        with suppress(InputError):  # A redirect's signed URL may have expired.
            return fetch_range(first, last)
        target = _probe(location)[1]
        return fetch_range(first, last)

    cache_key = (location, metadata) if metadata.version else None
    return io.BufferedReader(
        RangeReader(strip_secrets(location), metadata.size, fetch_range_renewing_target, cache_key)
    )


def read_bytes(location: str) -> bytes:
    with _get(location) as response:
        return b"".join(_iter_body(location, response, MAX_TRANSCRIPT_BYTES))


def read_range(location: str, first: int, last: int) -> bytes:
    with open_read(location) as file:
        file.seek(first)
        return file.read(last - first + 1)


def create_download_url(location: str, headers: Mapping[str, str], seconds: int) -> None:
    return None


def _reject_listing(directory: str) -> NoReturn:
    raise InputError(strip_secrets(directory), "a URL cannot be listed; name its files in a manifest")


def _reject_write(location: str, *arguments: Any) -> NoReturn:
    raise InputError(strip_secrets(location), "a URL is read-only; write to a path or an s3:// location")


def list_files(directory: str) -> Iterator[Entry]:
    _reject_listing(directory)


def list_names(directory: str) -> list[str]:
    _reject_listing(directory)


write_bytes = write_if_unchanged = atomic_write = check_writable = delete = _reject_write
