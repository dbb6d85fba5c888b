import io
import random

import pytest

from chaptering.storage import block_cache
from chaptering.storage.range_reader import RangeReader

CONTENT = random.Random(0).randbytes(3_000_000)


def open_reader(cache_key, fetched_sizes):
    def fetch_range(first, last):
        fetched_sizes.append(last - first + 1)
        return CONTENT[first : last + 1]

    return io.BufferedReader(RangeReader("video", len(CONTENT), fetch_range, cache_key))


@pytest.mark.parametrize("max_bytes", [len(CONTENT), 500_000])
def test_readers_return_content_and_fetch_cached_bytes_once(monkeypatch, max_bytes):
    monkeypatch.setattr(block_cache, "_MAX_BYTES_PER_FILE", max_bytes)
    cache_key, fetched_sizes, rng = object(), [], random.Random(1)
    for _ in range(2):
        with open_reader(cache_key, fetched_sizes) as file:
            for _ in range(30):
                offset, size = rng.randrange(len(CONTENT)), rng.randrange(100_000)
                file.seek(offset)
                assert file.read(size) == CONTENT[offset : offset + size]
            file.seek(0)
            assert file.read() == CONTENT
    assert block_cache.get_block_cache(cache_key).byte_count <= max_bytes
    assert (sum(fetched_sizes) == len(CONTENT)) == (max_bytes == len(CONTENT))


def test_cache_evicts_oldest_file_beyond_total_size(monkeypatch):
    monkeypatch.setattr(block_cache, "_MAX_TOTAL_BYTES", 150)
    keys = [object() for _ in range(3)]
    for key in keys:
        block_cache.get_block_cache(key).add_block(0, bytes(100))
    assert block_cache.get_block_cache(keys[2]).read_block(90, 20) == bytes(10)
    assert block_cache.get_block_cache(keys[0]).read_block(0, 20) == b""
