"""Runs blocking tasks on threads or replicas. The HTTP layer depends only on `Workers`."""

import asyncio
import logging
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, TypeVar

from chaptering.core.errors import CancelledError, ChapteringError, ErrorCode, TransientError, format_error
from chaptering.stages.base import Progress, ProgressCallback
from chaptering.stages.load import LoadStage

log = logging.getLogger(__name__)

Value = TypeVar("Value")
Task = Callable[[ProgressCallback], Value]  # It must be picklable.
AsyncProgressCallback = Callable[[Progress], Awaitable[None]]

MEDIA_POOL = LoadStage.deployment  # The deployment that runs FFmpeg tasks.

# The threads start on demand, and mostly block on a batch or on the store.
_THREAD_POOL = ThreadPoolExecutor(512)


class WorkerLostError(TransientError):
    """The process that ran the task died, possibly because of another task."""

    code = ErrorCode.WORKER_CRASHED


@dataclass(frozen=True)
class TaskResult:
    value: Any = None
    error: ChapteringError | None = None


TaskEvents = AsyncGenerator[Progress | TaskResult, None]
Workers = Callable[[str, Task[Any]], TaskEvents]  # Runs a task in the named pool.


def run_in_thread(function: Callable[..., Value], *arguments: Any) -> "asyncio.Future[Value]":
    return asyncio.get_running_loop().run_in_executor(_THREAD_POOL, function, *arguments)


async def run_task(task: Task[Any]) -> TaskEvents:
    """Run `task` on a thread, yielding its progress and then its result. Closing cancels the task."""
    loop, cancelled = asyncio.get_running_loop(), threading.Event()
    events: asyncio.Queue[Progress | TaskResult] = asyncio.Queue()

    def on_progress(progress: Progress) -> None:
        if cancelled.is_set():
            raise CancelledError("the caller cancelled the task")
        loop.call_soon_threadsafe(events.put_nowait, progress)

    def run_and_capture() -> TaskResult:
        try:
            return TaskResult(task(on_progress))
        except ChapteringError as error:
            return TaskResult(error=error)
        except Exception as error:
            log.exception("a task failed")
            return TaskResult(error=ChapteringError(format_error(error)))

    run_in_thread(run_and_capture).add_done_callback(lambda future: events.put_nowait(future.result()))
    try:
        while isinstance(event := await events.get(), Progress):
            yield event
        yield event
    finally:
        cancelled.set()


async def call_worker(
    workers: Workers, pool: str, task: Task[Value], on_progress: AsyncProgressCallback | None = None
) -> Value:
    task_result = TaskResult(error=WorkerLostError(f"the {pool} replica stopped"))
    async with aclosing(workers(pool, task)) as events:
        async for event in events:
            if isinstance(event, TaskResult):
                task_result = event
            elif on_progress:
                await on_progress(event)
    if task_result.error:
        raise task_result.error
    return task_result.value
