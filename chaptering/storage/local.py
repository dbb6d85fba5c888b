"""The backend for local files, with atomic replacement, file attributes and streams."""

import errno
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from chaptering.core.errors import ErrorCode, InputError
from chaptering.storage.base import Entry

_PARTIAL_PREFIX = ".partial-"
_STANDARD_DESCRIPTORS = {"/dev/stdout": 1, "/dev/stderr": 2}
_OS_ERROR_CODES = {
    FileNotFoundError: ErrorCode.NOT_FOUND,
    NotADirectoryError: ErrorCode.NOT_FOUND,
    IsADirectoryError: ErrorCode.INVALID_INPUT,
    PermissionError: ErrorCode.ACCESS_DENIED,
}


@contextmanager
def translate_os_errors(location: str) -> Iterator[None]:
    """Raise an `OSError` of the block as an `InputError` for `location`."""
    try:
        yield
    except OSError as error:
        code = _OS_ERROR_CODES.get(type(error), ErrorCode.IO_ERROR)
        raise InputError(location, (error.strerror or str(error)).lower(), code) from error


def stat(location: str) -> Entry | None:
    path = Path(location)
    with translate_os_errors(location):
        return _build_entry(path, path.name) if path.is_file() else None


def list_files(directory: str) -> Iterator[Entry]:
    for parent, subdirectories, names in os.walk(directory, onerror=_raise_unless_missing):
        subdirectories.sort()
        relative_parent = Path(parent).relative_to(directory)
        yield from _iter_entries(
            Path(parent), ((relative_parent / name).as_posix() for name in sorted(names))
        )


def list_names(directory: str) -> list[str]:
    with translate_os_errors(directory):
        return [path.name for path in Path(directory).iterdir()]


def list_by_prefixes(prefixes: list[str]) -> Iterator[Entry]:
    for directory in {Path(prefix).parent for prefix in prefixes}:
        for _, _, names in islice(os.walk(directory), 1):
            yield from _iter_entries(directory, names)


def open_read(location: str) -> BinaryIO:
    with translate_os_errors(location):
        return Path(location).open("rb")


def read_bytes(location: str) -> bytes:
    with open_read(location) as file:
        return file.read()


def read_range(location: str, first: int, last: int) -> bytes:
    with open_read(location) as file:
        file.seek(first)
        return file.read(last - first + 1)


def create_download_url(location: str, headers: Mapping[str, str], seconds: int) -> None:
    return None


def write_bytes(location: str, content: bytes) -> None:
    with atomic_write(location, "", preserve=False) as path:
        path.write_bytes(content)


def write_if_unchanged(location: str, content: bytes, version: str | None) -> bool:
    if (entry.version if (entry := stat(location)) else None) != version:
        return False
    write_bytes(location, content)
    return True


@contextmanager
def atomic_write(location: str, suffix: str, preserve: bool) -> Iterator[Path]:
    writer = (
        _write_through(location, suffix)
        if is_stream(location)
        else _replace_atomically(location, suffix, preserve)
    )
    with translate_os_errors(location), writer as path:
        yield path


def check_writable(location: str) -> None:
    with translate_os_errors(location):
        _probe_write(location)


def delete(location: str) -> None:
    with translate_os_errors(location):
        Path(location).unlink(missing_ok=True)


def is_stream(location: str) -> bool:
    """Return whether `location` is a FIFO, a device or a file descriptor, which a rename would destroy."""
    path = Path(location)
    with suppress(OSError):
        return _parse_descriptor(location) is not None or (
            path.exists() and not path.is_file() and not path.is_dir()
        )
    return False


def _probe_write(location: str) -> None:
    """Raise the `OSError` that writing `location` would. Leaves no file or directory behind."""
    if (descriptor := _parse_descriptor(location)) is not None:
        os.fstat(descriptor)
    elif is_stream(location):  # Opening a FIFO would block, and closing it would end its reader.
        if not os.access(location, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    else:
        target = Path(os.path.realpath(location))
        if target.is_dir() or location.endswith("/"):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
        directory = next(parent for parent in target.parents if parent.exists())
        with tempfile.NamedTemporaryFile(prefix=_PARTIAL_PREFIX, dir=directory) as probe:
            if target.exists():
                _copy_attributes(target, Path(probe.name))


@contextmanager
def _write_through(location: str, suffix: str) -> Iterator[Path]:
    """Yield a temporary path, and copy its content to the stream at `location` if the block succeeds."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "output" + suffix)
        yield path
        descriptor = _parse_descriptor(location)  # Reopening it by name would truncate a redirected file.
        destination = location if descriptor is None else os.dup(descriptor)
        with path.open("rb") as content, open(destination, "wb") as stream:  # noqa: PTH123
            shutil.copyfileobj(content, stream)


@contextmanager
def _replace_atomically(location: str, suffix: str, require_attributes: bool) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `location`, or its symlink's target, if the block succeeds.

    If the old file's attributes cannot be copied, `require_attributes` makes that an error.
    """
    target = Path(os.path.realpath(location))
    path = target.with_name(_PARTIAL_PREFIX + secrets.token_hex(8) + suffix)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        if target.exists():
            path.touch(0o600)  # The old file may be private.
        yield path
        with path.open("rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            try:
                _copy_attributes(target, path)
            except OSError:
                if require_attributes:
                    raise
            shutil.copymode(target, path)
        path.replace(target)
    finally:
        path.unlink(missing_ok=True)


def _iter_entries(directory: Path, names: Iterable[str]) -> Iterator[Entry]:
    for name in names:
        path = directory / name.rpartition("/")[2]
        if not path.name.startswith(_PARTIAL_PREFIX):
            with suppress(OSError):  # Deleted since the listing, or a dangling symlink.
                yield _build_entry(path, name)


def _build_entry(path: Path, name: str) -> Entry:
    status = path.stat()
    return Entry(str(path), name, status.st_size, str(status.st_mtime_ns))


def _raise_unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        with translate_os_errors(error.filename):
            raise error


def _parse_descriptor(location: str) -> int | None:
    match = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", location)
    return int(match[1]) if match else _STANDARD_DESCRIPTORS.get(location)


def _copy_attributes(source: Path, destination: Path) -> None:
    """Copy the owner, the group and the extended attributes, which include POSIX ACLs."""
    try:
        expected, actual = source.stat(), destination.stat()
        if (expected.st_uid, expected.st_gid) != (actual.st_uid, actual.st_gid):
            os.chown(destination, expected.st_uid, expected.st_gid)
        expected_xattrs, actual_xattrs = _read_xattrs(source), _read_xattrs(destination)
        if "system.posix_acl_access" in actual_xattrs.keys() - expected_xattrs.keys():
            os.removexattr(destination, "system.posix_acl_access")  # Inherited from the directory.
        for name, value in expected_xattrs.items() - actual_xattrs.items():
            os.setxattr(destination, name, value)
    except OSError as error:
        cause = f"not replaced: cannot keep its owner, group and extended attributes ({error.strerror})"
        raise OSError(error.errno, cause) from error


def _read_xattrs(path: Path) -> dict[str, bytes]:
    try:
        names = os.listxattr(path) if hasattr(os, "listxattr") else []
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        names = []
    return {name: os.getxattr(path, name) for name in names}
