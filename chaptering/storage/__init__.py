"""Local paths, `s3://bucket/key` locations and read-only HTTP URLs behind one interface."""

import atexit
import fcntl
import os
import shutil
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from urllib.parse import unquote, urljoin

from chaptering.core.errors import ErrorCode, InputError
from chaptering.core.redaction import strip_secrets
from chaptering.core.text_encoding import decode_text
from chaptering.storage import http, local, s3
from chaptering.storage.base import Backend, Entry
from chaptering.storage.urls import is_url

_REMOTE_BACKENDS: dict[str, Backend] = {"s3://": s3}


def _get_backend(location: str) -> Backend:
    if is_url(location):
        return http
    return _REMOTE_BACKENDS.get(location.partition("://")[0] + "://", local) if "://" in location else local


def is_remote(location: str) -> bool:
    """Return whether `location` is read over the network, and so is the same file on every node."""
    return _get_backend(location) is not local


def is_supported(location: str) -> bool:
    """Return whether `location` is a path, or a URL whose scheme has a backend."""
    return "://" not in location or is_remote(location)


def get_local_path(location: str) -> Path | None:
    """Return `location` as a path on this node, or None if it is remote."""
    return None if is_remote(location) else Path(location)


def strip_scheme(location: str) -> str:
    """Return `bucket/key` for `s3://bucket/key`, and `host/path` for a URL. A path is unchanged."""
    return strip_secrets(location).partition("://")[2] if is_remote(location) else location


def join(directory: str, *names: str) -> str:
    return "/".join([directory.rstrip("/"), *names])


def get_name(location: str) -> str:
    """Return the last segment of the path of `location`. That of a URL is percent-decoded."""
    return PurePosixPath(unquote(strip_secrets(location)) if is_url(location) else location).name


def get_suffix(location: str) -> str:
    """Return the extension of `location` with its dot, in lower case."""
    return PurePosixPath(strip_secrets(location)).suffix.lower()


def make_absolute(location: str) -> str:
    """Return a form of `location` that is valid from any working directory. Symlinks are not resolved."""
    return location if is_remote(location) else os.path.abspath(location)  # noqa: PTH100


def resolve_path(location: str) -> str:
    """Return the absolute form of `location`, with `~` expanded and symlinks resolved."""
    return location if is_remote(location) else str(Path(location).expanduser().resolve())


def resolve_relative(location: str, directory: str) -> str:
    """Join `location` to `directory` if it is a relative path, and otherwise return it unchanged."""
    if is_url(directory) and not is_url(location):  # A remote document must not name local or S3 files.
        if "://" in location:
            raise InputError(strip_secrets(directory), f"a document at a URL cannot refer to {location}")
        return urljoin(join(directory, ""), location)
    is_absolute = is_remote(location) or location.startswith("/")
    return location if is_absolute else join(directory, location.removeprefix("./"))


def get_file_id(location: str) -> Hashable:
    """Return a value that is equal for every name of the file at `location`."""
    with suppress(OSError):
        status = Path(location).stat()
        return status.st_dev, status.st_ino
    return make_absolute(location)


def is_same_file(first: str, second: str) -> bool:
    return get_file_id(first) == get_file_id(second)


def is_stream(location: str) -> bool:
    """Return whether `location` is a FIFO, a device or a file descriptor such as `/dev/stdout`."""
    return not is_remote(location) and local.is_stream(location)


def is_visible(location: str) -> bool:
    """Return whether a file is known to exist. `write_output` never replaces one that it cannot stat."""
    try:
        return stat(location) is not None
    except InputError as error:
        if error.code != ErrorCode.ACCESS_DENIED:
            raise
        return False


def stat(location: str) -> Entry | None:
    """Return the metadata of the file at `location`, or None if it is missing or is a directory."""
    return _get_backend(location).stat(location)


def list_files(directory: str) -> Iterator[Entry]:
    """List `directory` recursively, without a request per file. A missing directory is empty."""
    return _get_backend(directory).list_files(directory)


def list_names(directory: str) -> list[str]:
    """Return the names of the files and subdirectories directly in `directory`, without their metadata."""
    return _get_backend(directory).list_names(directory)


def list_with_sidecars(locations: Iterable[str]) -> Iterator[Entry]:
    """List the files at `locations` and those with the same stem. Other files may be included.

    A URL has no sidecars, and costs one request.
    """
    stems = sorted({_remove_suffix(location) for location in locations})
    for backend, prefixes in groupby(sorted(stems, key=is_remote, reverse=True), _get_backend):
        yield from backend.list_by_prefixes(list(prefixes))


def _remove_suffix(location: str) -> str:
    return location if is_url(location) else location.removesuffix(PurePosixPath(location).suffix)


def open_read(location: str) -> BinaryIO:
    """Open `location` as a seekable file. Of a remote file, only the ranges that are read are fetched."""
    return _get_backend(location).open_read(location)


def read_bytes(location: str) -> bytes:
    return _get_backend(location).read_bytes(location)


def read_range(location: str, first: int, last: int) -> bytes:
    """Read the bytes of `location` from offset `first` to offset `last`, inclusive."""
    return _get_backend(location).read_range(location, first, last)


def read_text(location: str) -> str:
    """Read the text file at `location`, detecting its encoding."""
    return decode_text(read_bytes(location), location)


def fetch_files(directory: str, names: Iterable[str]) -> Path:
    """Return a local directory with the files `names` of `directory`. A copy is deleted at exit."""
    if path := get_local_path(directory):
        for name in names:
            open_read(join(directory, name)).close()
        return path
    path = Path(tempfile.mkdtemp(prefix="chaptering-"))
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    for name in names:
        write_bytes(str(path / name), read_bytes(join(directory, name)))
    return path


def create_download_url(location: str, headers: Mapping[str, str], expiry_seconds: int) -> str | None:
    """Return a presigned URL for `location`, or None if its backend has none.

    The download has the `Content-Disposition` and `Content-Type` of `headers`.
    """
    return _get_backend(location).create_download_url(location, headers, expiry_seconds)


def write_bytes(location: str, content: bytes) -> None:
    """Replace the file at `location` with `content` atomically."""
    _get_backend(location).write_bytes(location, content)


def write_output(location: str, content: bytes) -> None:
    """Write `content` to a `location` that the user chose. A replaced file keeps its attributes."""
    with atomic_write(location, preserve_attributes=True) as path:
        path.write_bytes(content)


def write_if_unchanged(location: str, content: bytes, version: str | None) -> bool:
    """Write `content` and return True if the file still has `version`, or is still missing if that is None.

    Hold `lock` during the call.
    """
    return _get_backend(location).write_if_unchanged(location, content, version)


@contextmanager
def lock(lock_location: str) -> Iterator[None]:
    """Exclude other holders of the file `lock_location`. Remote writes are conditional and need no lock."""
    if not (path := get_local_path(lock_location)):
        yield
        return
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def atomic_write(
    location: str, preserve_attributes: bool = False, extension: str | None = None
) -> AbstractContextManager[Path]:
    """Yield a local path whose content atomically becomes `location` if the block succeeds.

    The path ends in `extension`, by default that of `location`. A stream is written through.
    With `preserve_attributes`, a replaced file keeps its permissions and metadata or is not replaced.
    On S3 that costs extra requests.
    """
    suffix = extension or get_suffix(location)
    return _get_backend(location).atomic_write(location, suffix, preserve_attributes)


def check_writable(location: str) -> None:
    """Raise the error that `write_output` would, without changing `location`."""
    _get_backend(location).check_writable(location)


def create_directory(location: str, mode: int = 0o777) -> None:
    """Create the directory `location` with `mode`, and its parents. A remote prefix needs no creation."""
    if path := get_local_path(location):
        with local.translate_os_errors(location):
            path.mkdir(mode, parents=True, exist_ok=True)


def delete(location: str) -> None:
    """Delete the file at `location` if it exists."""
    _get_backend(location).delete(location)


def delete_directory(directory: str) -> None:
    """Delete `directory` with all of its files, including partial writes, which listings omit."""
    if path := get_local_path(directory):
        shutil.rmtree(path, ignore_errors=True)
    for entry in list(list_files(directory)):
        delete(entry.location)
