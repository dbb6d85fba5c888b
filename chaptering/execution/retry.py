"""The retry policy: how long a transient error is retried, and how many worker crashes are tolerated."""

import random
from collections.abc import Callable, Iterator
from time import sleep
from typing import TypeVar

from chaptering.core.errors import TransientError

Value = TypeVar("Value")

BATCH_RETRY_TIMEOUT_SECONDS = 300  # The next run retries an input that still fails.
JOB_RETRY_TIMEOUT_SECONDS = 900  # A service job has no next run.
CRASHES_BEFORE_ISOLATION = 2  # The first crash is usually a preempted spot instance.
MAX_CRASHES = CRASHES_BEFORE_ISOLATION + 2
_MAX_DELAY_SECONDS = 15


def iter_retry_delays(timeout_seconds: float) -> Iterator[float]:
    """Yield exponential backoff delays in seconds, which total `timeout_seconds` before jitter."""
    delay_seconds = 1.0
    while timeout_seconds > 0:
        yield min(delay_seconds, timeout_seconds) * random.uniform(0.8, 1.2)
        timeout_seconds -= delay_seconds
        delay_seconds = min(2 * delay_seconds, _MAX_DELAY_SECONDS)


def iter_attempts(timeout_seconds: float) -> Iterator[bool]:
    """Yield whether each attempt is the last, and sleep for the backoff delay between attempts."""
    for delay_seconds in iter_retry_delays(timeout_seconds):
        yield False
        sleep(delay_seconds)
    yield True


def call_with_retry(operation: Callable[[], Value], timeout_seconds: float) -> Value:
    """Call `operation`, retrying on `TransientError` until the backoff delays total `timeout_seconds`."""
    attempts = iter_attempts(timeout_seconds)
    while True:
        is_last_attempt = next(attempts)
        try:
            return operation()
        except TransientError:
            if is_last_attempt:
                raise
