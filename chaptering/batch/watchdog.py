"""Identifies the recording that crashes or hangs a worker, among the many that it processes.

Ray restarts a dead worker and resends its recordings. A counter outside the worker records the calls that
started and never ended. After two crashes a call runs in isolation, and after two more it is quarantined.
"""

import faulthandler
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from chaptering.core.errors import ChapteringError, ErrorCode, SetupError
from chaptering.execution.retry import CRASHES_BEFORE_ISOLATION, MAX_CRASHES

log = logging.getLogger(__name__)

_STDERR_DESCRIPTOR = 2


class CrashLimitError(ChapteringError):
    """A call has crashed its worker `MAX_CRASHES` times, and is not retried."""

    code = ErrorCode.WORKER_CRASHED


class CrashCounter:
    """Named counters that outlive the workers."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def add(self, key: str, delta: int) -> int:
        """Add `delta` to the counter `key`, and return its new value."""
        if count := self._counts.pop(key, 0) + delta:
            self._counts[key] = count
        return count


class Watchdog:
    """Monitors one worker process of a pool of `actor_count`. `add_count` is `CrashCounter.add`."""

    def __init__(self, add_count: Callable[[str, int], int], actor_count: int = 1) -> None:
        self._add_count = add_count
        self._max_restarts = MAX_CRASHES * actor_count
        self._admission_lock = threading.Lock()  # An isolated call holds it until it ends.
        self._deadlines_changed = threading.Condition()
        self._deadlines: dict[object, float] = {}  # Of the calls that are running.
        self._succeeded_stages: set[str] = set()

    @contextmanager
    def monitor_call(self, call_id: str, stall_seconds: float) -> Iterator[Callable[[], None]]:
        """Yield a heartbeat function, and exit the process if it is not called for `stall_seconds`."""
        crash_count = self._add_count(call_id, 0)
        if crash_count >= MAX_CRASHES:
            raise CrashLimitError(f"crashed or hung its worker {MAX_CRASHES} times, and was quarantined")
        with self._admit_call(
            stall_seconds, is_isolated=crash_count >= CRASHES_BEFORE_ISOLATION
        ) as heartbeat:
            self._add_count(call_id, 1)
            try:
                yield heartbeat
            finally:
                self._add_count(call_id, -1)

    @contextmanager
    def restart_on_setup_error(self, stage_name: str) -> Iterator[None]:
        """Restart this worker on a `SetupError` from a stage that has already succeeded in this run.

        Once the pool has used up its restarts, the error is raised and stops the job.
        """
        try:
            yield
        except SetupError as error:
            with self._deadlines_changed:  # Other threads get the same error, and must not use up restarts.
                if (
                    self._add_count(f"{stage_name} works", 0)
                    and self._add_count(f"{stage_name} restarts", 1) <= self._max_restarts
                ):
                    log.warning("%s; restarting this worker", error)
                    os._exit(1)
            raise
        if stage_name not in self._succeeded_stages:
            self._succeeded_stages.add(stage_name)
            self._add_count(f"{stage_name} works", 1)

    @contextmanager
    def _admit_call(self, stall_seconds: float, is_isolated: bool) -> Iterator[Callable[[], None]]:
        token = object()

        def heartbeat() -> None:
            with self._deadlines_changed:
                self._deadlines[token] = time.monotonic() + stall_seconds
                self._reset_timer()

        try:
            with self._admission_lock:
                with self._deadlines_changed:
                    self._deadlines_changed.wait_for(lambda: not (is_isolated and self._deadlines))
                heartbeat()
                if is_isolated:
                    yield heartbeat
                    return
            yield heartbeat
        finally:
            with self._deadlines_changed:
                self._deadlines.pop(token, None)
                self._reset_timer()
                self._deadlines_changed.notify()

    def _reset_timer(self) -> None:
        """Schedule a traceback dump and exit, which works even if a hung library holds the GIL."""
        if self._deadlines:
            remaining_seconds = min(self._deadlines.values()) - time.monotonic()
            faulthandler.dump_traceback_later(
                max(remaining_seconds, 0.001), file=_STDERR_DESCRIPTOR, exit=True
            )
        else:
            faulthandler.cancel_dump_traceback_later()
