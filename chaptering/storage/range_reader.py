"""A seekable file over ranged requests."""

import io
from collections.abc import Callable, Hashable
from typing import Any

from chaptering.storage.block_cache import get_block_cache

_MIN_READ_BYTES = 32 * 1024
_MAX_READ_BYTES = 8 * 1024 * 1024


class RangeReader(io.RawIOBase):
    """Reads one version of a remote file as a seekable file.

    Readahead grows with the bytes read since the last seek, so that streaming
    takes few requests and fetching one frame takes few bytes.
    """

    def __init__(
        self, name: str, size: int, fetch_range: Callable[[int, int], bytes], cache_key: Hashable = None
    ) -> None:
        """`fetch_range` takes inclusive offsets. Readers with one `cache_key` share a `BlockCache`."""
        self.name, self._size, self._fetch_range = name, size, fetch_range
        self._position = self._sequential_start = self._block_start = 0
        self._block = b""
        self._cache = get_block_cache(cache_key) if cache_key else None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._block_start < len(self._block):
            self._fetch_block(len(buffer))
        offset = self._position - self._block_start
        content = self._block[offset : offset + len(buffer)]
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)

    def _fetch_block(self, requested_bytes: int) -> None:
        if self._position != self._block_start + len(self._block):
            self._sequential_start = self._position
        readahead_bytes = min((self._position - self._sequential_start) // 2, _MAX_READ_BYTES)
        byte_count = max(requested_bytes, readahead_bytes, _MIN_READ_BYTES)
        self._block = self._read_block(self._position, min(self._position + byte_count, self._size))
        self._block_start = self._position

    def _read_block(self, start: int, end: int) -> bytes:
        """Return bytes from `start` up to at most `end`, fetching none that are cached."""
        if not self._cache:
            return self._fetch_range(start, end - 1)
        if not (block := self._cache.read_block(start, end - start)):
            block = self._fetch_range(start, min(end, self._cache.find_next_start(start, end)) - 1)
            self._cache.add_block(start, block)
        return block
