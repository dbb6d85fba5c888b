"""Keeps the fetched ranges of remote files on disk, since several stages read the same bytes."""

import os
import tempfile
import threading
from bisect import bisect_right, insort
from collections import OrderedDict
from collections.abc import Hashable
from contextlib import suppress
from typing import IO

_MAX_BYTES_PER_FILE = 128 * 1024 * 1024  # In a larger video, the sampled frames are a small fraction.
_MAX_TOTAL_BYTES = 2 * 1024 * 1024 * 1024
_MAX_FILE_COUNT = 64


class BlockCache:
    """The first blocks fetched of one file, in an unlinked temporary file. It is thread-safe."""

    def __init__(self) -> None:
        self.byte_count = 0
        self._file: IO[bytes] | None = None
        self._blocks: list[tuple[int, int, int]] = []  # Start and end in the remote file, and local offset.
        self._lock = threading.Lock()

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def read_block(self, offset: int, max_bytes: int) -> bytes:
        """Return up to `max_bytes` cached bytes from `offset`, or b"" if that offset is not cached."""
        with self._lock:
            index = bisect_right(self._blocks, offset, key=lambda block: block[0])
            if not (self._file and index and offset < self._blocks[index - 1][1]):
                return b""
            start, end, local_offset = self._blocks[index - 1]
            return os.pread(self._file.fileno(), min(max_bytes, end - offset), local_offset + offset - start)

    def find_next_start(self, offset: int, default: int) -> int:
        """Return the start of the first block after `offset`, or `default` if there is none."""
        with self._lock:
            index = bisect_right(self._blocks, offset, key=lambda block: block[0])
            return self._blocks[index][0] if index < len(self._blocks) else default

    def add_block(self, offset: int, content: bytes) -> None:
        """Cache `content`, unless the cache or the disk is full."""
        with self._lock, suppress(OSError):
            if self.byte_count + len(content) <= _MAX_BYTES_PER_FILE:
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                written_bytes = os.pwrite(self._file.fileno(), content, self.byte_count)
                insort(self._blocks, (offset, offset + written_bytes, self.byte_count))
                self.byte_count += written_bytes


_CACHES: OrderedDict[Hashable, BlockCache] = OrderedDict()
_CACHES_LOCK = threading.Lock()


def get_block_cache(cache_key: Hashable) -> BlockCache:
    """Return the cache of one version of a file, and evict the least recently opened others."""
    with _CACHES_LOCK:
        cache = _CACHES.pop(cache_key, None) or BlockCache()
        while (
            len(_CACHES) >= _MAX_FILE_COUNT or sum(c.byte_count for c in _CACHES.values()) > _MAX_TOTAL_BYTES
        ):
            _CACHES.popitem(last=False)
        _CACHES[cache_key] = cache
        return cache


def _reset_after_fork() -> None:
    """A child must not append to its parent's temporary files."""
    global _CACHES_LOCK
    _CACHES_LOCK = threading.Lock()
    _CACHES.clear()


os.register_at_fork(after_in_child=_reset_after_fork)
