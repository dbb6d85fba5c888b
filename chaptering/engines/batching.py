"""Dynamic batching: many threads submit requests, and one worker thread runs the model."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import Generic, TypeVar

from chaptering.engines.registry import INFERENCE_LOCKS, REGISTRY

Request = TypeVar("Request")
Result = TypeVar("Result")
Output = TypeVar("Output")

_MIN_BATCH_WAIT_SECONDS = 0.02


def iter_results_in_order(
    futures: Iterable[Future[Result]], is_full: Callable[[int], bool]
) -> Iterator[Result]:
    """Yield the results of `futures`, consuming no more of them while `is_full(pending_count)` is true."""
    pending: deque[Future[Result]] = deque()
    try:
        for future in futures:
            pending.append(future)
            while pending and (pending[0].done() or is_full(len(pending))):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


class Batcher(Generic[Request, Result]):
    """Runs `process` on up to `max_batch_size` queued requests that have the same `batch_key`.

    `prepare` receives two requests at a time, for work that gains nothing from batching; requests that
    arrive meanwhile join the batch. `batch_wait_seconds` gives the time that a request waits for the
    next one. Both `prepare` and `process` run under the inference lock of `device_type`.
    """

    def __init__(
        self,
        process: Callable[[list[Request]], Sequence[Result]],
        max_batch_size: int,
        batch_key: Callable[[Request], Hashable] = lambda request: None,
        prepare: Callable[[list[Request]], Sequence[Request]] = list,
        batch_wait_seconds: Callable[[Request], float] = lambda request: 0,
        device_type: str = "cpu",
    ) -> None:
        self._process = process
        self._max_batch_size = max_batch_size
        self._batch_key = batch_key
        self._prepare = prepare
        self._batch_wait_seconds = batch_wait_seconds
        self._inference_lock = INFERENCE_LOCKS[device_type]
        self._queue: list[tuple[Request, Future[Result]]] = []
        self._queue_changed = threading.Condition()
        self._is_closed = False
        self._worker = threading.Thread(target=self._run_worker, name="batcher", daemon=True)
        self._worker.start()
        REGISTRY.add_close_callback(self.close)

    def __call__(self, request: Request) -> Result:
        return self._submit(request).result()

    def map(self, requests: Iterable[Request]) -> Iterator[Result]:
        """Yield results in order. Only two batches are read ahead, so that no caller starves another."""
        return iter_results_in_order(
            map(self._submit, requests),
            lambda pending_count: max(pending_count, len(self._queue)) >= 2 * self._max_batch_size,
        )

    def close(self) -> None:
        """Complete the queued requests, and stop the worker thread."""
        with self._queue_changed:
            self._is_closed = True
            self._queue_changed.notify()
        self._worker.join()

    def _submit(self, request: Request) -> Future[Result]:
        future: Future[Result] = Future()
        with self._queue_changed:
            if self._is_closed:
                raise RuntimeError("cannot submit a request to a closed engine")
            self._queue.append((request, future))
            self._queue_changed.notify()
        return future

    def _run_worker(self) -> None:
        while True:
            with self._queue_changed:
                self._queue_changed.wait_for(lambda: self._queue or self._is_closed)
                if not self._queue:
                    return
            queued_count = 0
            while queued_count < len(self._queue) < self._max_batch_size:  # Requests are still arriving.
                queued_count = len(self._queue)
                time.sleep(max(_MIN_BATCH_WAIT_SECONDS, self._batch_wait_seconds(self._queue[0][0])))
            with self._inference_lock:
                self._run_batch(self._batch_key(self._queue[0][0]))

    def _run_batch(self, key: Hashable) -> None:
        batch: list[tuple[Request, Future[Result]]] = []
        while entries := self._dequeue(key, min(2, self._max_batch_size - len(batch))):
            batch += _run_with_bisection(
                self._prepare, [entry for entry in entries if entry[1].set_running_or_notify_cancel()]
            )
        for result, future in _run_with_bisection(self._process, batch):
            future.set_result(result)

    def _dequeue(self, key: Hashable, max_count: int) -> list[tuple[Request, Future[Result]]]:
        with self._queue_changed:
            matches = (index for index, entry in enumerate(self._queue) if self._batch_key(entry[0]) == key)
            indices = list(islice(matches, max_count))
            return [self._queue.pop(index - removed_count) for removed_count, index in enumerate(indices)]


def _run_with_bisection(
    operation: Callable[[list[Request]], Sequence[Output]], batch: list[tuple[Request, Future[Result]]]
) -> Iterator[tuple[Output, Future[Result]]]:
    """Yield each request's output and future. A failed request is omitted, and its future gets the error."""
    if not batch:
        return
    requests, futures = zip(*batch, strict=True)
    try:
        outputs = list(zip(operation(list(requests)), futures, strict=True))
    except Exception as error:
        if len(batch) == 1:
            futures[0].set_exception(error)
            return
    else:
        yield from outputs
        return
    # Bisection isolates the failing request, and also recovers from a batch that exceeds the memory.
    yield from _run_with_bisection(operation, batch[: len(batch) // 2])
    yield from _run_with_bisection(operation, batch[len(batch) // 2 :])
