from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import pytest

from chaptering.engines.batching import Batcher
from chaptering.engines.registry import INFERENCE_LOCKS, cache_per_process


def create_recording_batcher(max_batch_size, **options):
    batches = []

    def process(numbers):
        batches.append(numbers)
        return [100 // number for number in numbers]

    return Batcher(process, max_batch_size, **options), batches


def test_batcher_groups_requests_by_batch_key():
    batcher, batches = create_recording_batcher(3, batch_key=lambda number: number % 2)
    with INFERENCE_LOCKS["cpu"]:
        futures = [batcher._submit(number) for number in (1, 2, 3, 4, 5, 7)]
    assert [future.result() for future in futures] == [100, 50, 33, 25, 20, 14]
    assert batches == [[1, 3, 5], [2, 4], [7]]


def test_batcher_adds_request_arriving_during_batch_wait():
    late_futures = []

    def get_batch_wait_seconds(number):
        if not late_futures:
            late_futures.append(batcher._submit(2))
        return 0

    batcher, batches = create_recording_batcher(3, batch_wait_seconds=get_batch_wait_seconds)
    assert (batcher(1), late_futures[0].result()) == (100, 50)
    assert batches == [[1, 2]]


def test_batcher_isolates_failed_request():
    batcher, _ = create_recording_batcher(4)
    with INFERENCE_LOCKS["cpu"]:
        futures = [batcher._submit(number) for number in (1, 0, 2, 4)]
    with pytest.raises(ZeroDivisionError):
        futures.pop(1).result()
    assert [future.result() for future in futures] == [100, 50, 25]


def test_batcher_adds_request_arriving_during_prepare():
    late_futures = []

    def prepare(numbers):
        if numbers == [50]:
            late_futures.extend(batcher._submit(number) for number in (0, 25))
        return [100 // number for number in numbers]

    batcher, batches = create_recording_batcher(4, prepare=prepare)
    assert batcher(50) == 50
    assert isinstance(late_futures[0].exception(), ZeroDivisionError)
    assert batches == [[2, 4]]


def test_batcher_map_bounds_read_ahead():
    batcher, _ = create_recording_batcher(4)
    numbers = count(1)
    assert list(islice(batcher.map(numbers), 3)) == [100, 50, 33]
    assert next(numbers) <= 3 + 2 * 4


def test_cache_per_process_loads_once_across_threads():
    load = cache_per_process(lambda name: object())
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(load, ["a", "b"] * 20))) == 2
