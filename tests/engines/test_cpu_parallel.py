import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from chaptering.engines.kernels.cpu_parallel import map_parallel, split_batch

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def set_four_threads():
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(original_thread_count)


def test_map_parallel_splits_threads_between_two_jobs():
    barrier = threading.Barrier(2, timeout=30)

    def operation(number):
        barrier.wait()
        return number, torch.get_num_threads(), torch.is_inference_mode_enabled()

    assert map_parallel(operation, range(4), CPU) == [(number, 2, True) for number in range(4)]
    assert ThreadPoolExecutor().submit(torch.get_num_threads).result() == torch.get_num_threads() == 4


def test_map_parallel_waits_for_all_jobs_after_failure():
    results = []
    with pytest.raises(ZeroDivisionError):
        map_parallel(lambda number: results.append(6 // number), [0, 1, 2, 3], CPU)
    assert sorted(results) == [2, 3, 6]


def test_split_batch_splits_only_on_cpu():
    assert split_batch([1, 2, 3], CPU) == [[1], [2, 3]]
    assert split_batch([1], CPU) == [[1]]
    assert split_batch([1, 2, 3], torch.device("cuda")) == [[1, 2, 3]]
