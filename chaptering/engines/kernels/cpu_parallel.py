"""Runs two jobs concurrently on a CPU, each on half of its cores.

Threads that share one small operation spend much of their time on synchronization and on Python.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import torch

from chaptering.engines.registry import REGISTRY, cache_per_process

Job = TypeVar("Job")
Result = TypeVar("Result")


def split_batch(items: list[Job], device: torch.device) -> list[list[Job]]:
    """Split `items`, in order, into one list for each worker thread on `device`."""
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle and _can_split_threads(device) else [items]


def map_parallel(
    operation: Callable[[Job], Result], jobs: Sequence[Job], device: torch.device
) -> list[Result]:
    """Return `operation(job)` for each job, in inference mode. `operation` must not call this function."""
    operation = torch.inference_mode()(operation)
    if len(jobs) < 2 or not _can_split_threads(device):
        return list(map(operation, jobs))
    futures = [_get_pool(torch.get_num_threads()).submit(operation, job) for job in jobs]
    wait(futures)  # Even after a failure, so that no job outlives the inference lock.
    return [future.result() for future in futures]


def _can_split_threads(device: torch.device) -> bool:
    """Return whether `device` is a CPU whose threads can be halved; with three, one would be idle."""
    return device.type == "cpu" and torch.get_num_threads() not in (1, 3)


@cache_per_process
def _get_pool(thread_count: int) -> ThreadPoolExecutor:
    barrier = threading.Barrier(2)

    def halve_thread_count(_: int) -> None:
        torch.get_num_threads()  # A thread's first call resets its thread count.
        torch.set_num_threads(thread_count // 2)
        barrier.wait()

    pool = ThreadPoolExecutor(2, "cpu-parallel")
    REGISTRY.add_close_callback(pool.shutdown)
    list(pool.map(halve_thread_count, range(2)))
    torch.set_num_threads(thread_count)  # The count is per thread, but new threads inherit the last value.
    return pool
