"""Schedules the jobs in the store's queue.

An ingress claims a job by writing its ID and a lease into it, and renews the lease while it runs.
When a lease expires, any ingress can claim the job and resume after the last finished stage.
Every write checks the owner, so a job finishes once.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from chaptering.core.errors import ChapteringError, TransientError, get_error_code
from chaptering.core.options import Options
from chaptering.core.recording import Chapter
from chaptering.execution.pipeline import build_result
from chaptering.execution.retry import JOB_RETRY_TIMEOUT_SECONDS
from chaptering.execution.stage_loop import iter_required_stages
from chaptering.serving import tasks
from chaptering.serving.async_store import AsyncJobStore
from chaptering.serving.background import LeaseLostError, log_errors
from chaptering.serving.config import ServiceConfig
from chaptering.serving.edits import Edits, merge_edits
from chaptering.serving.history import record_run
from chaptering.serving.job import Job, JobProgress
from chaptering.serving.metrics import Metrics
from chaptering.serving.stage_executor import StageExecutor
from chaptering.serving.store import NoSuchJobError
from chaptering.serving.webhooks import WebhookSender
from chaptering.serving.workers import MEDIA_POOL, AsyncProgressCallback, Value, call_worker, run_in_thread
from chaptering.stages.base import Progress, Stage

log = logging.getLogger(__name__)

LEASE_SECONDS = 20.0
POLL_SECONDS = 2.0
REEL_FILE_NAME = "reel.mp4"
_ORPHAN_KEY_TIMEOUT_SECONDS = 3600  # A queue key is written before its job.


class JobScheduler:
    def __init__(
        self,
        config: ServiceConfig,
        jobs: AsyncJobStore,
        executor: StageExecutor,
        webhooks: WebhookSender,
        metrics: Metrics,
    ) -> None:
        self._config = config
        self._jobs = jobs
        self._store = jobs.store
        self._executor = executor
        self._webhooks = webhooks
        self._metrics = metrics
        self._ingress_id = metrics.ingress_id
        self._tasks: dict[str, asyncio.Task[None]] = {}  # By queue key.
        self._wake_event = asyncio.Event()
        metrics.running.set_function(lambda: len(self._tasks))

    def wake(self) -> None:
        self._wake_event.set()

    def cancel_task(self, queue_key: str) -> None:
        """Cancel the local task for `queue_key`. Other ingresses stop at their next lease renewal."""
        if task := self._tasks.get(queue_key):
            task.cancel()

    async def finish_run(self, job: Job) -> None:
        """Queue the webhook of the ended `job`, and remove the job from the queue."""
        await run_in_thread(self._store.finish_run, job)
        if job.callback_url:
            self._webhooks.wake()

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        dispatch_task = asyncio.create_task(self._dispatch_loop())
        try:
            yield
        finally:
            queue_keys, pending_tasks = list(self._tasks), [dispatch_task, *self._tasks.values()]
            for task in pending_tasks:
                task.cancel()
            await asyncio.wait(pending_tasks)
            requeue_updates = (
                self._update_if_owner(queue_key, lambda job: job.release_lease("queued"))
                for queue_key in queue_keys
            )
            await asyncio.gather(*requeue_updates, return_exceptions=True)

    async def _dispatch_loop(self) -> None:
        while True:
            self._wake_event.clear()
            async with log_errors("reading the queue"):
                queue_keys = await run_in_thread(self._store.list_queue_keys)
                self._metrics.unfinished.set(len(queue_keys))
                for queue_key in queue_keys:
                    if queue_key not in self._tasks and len(self._tasks) < self._config.max_running:
                        self._start_job(queue_key, await self._claim_job(queue_key))
            with suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._wake_event.wait()

    async def _claim_job(self, queue_key: str) -> Job | None:
        enqueue_time_ns, _, job_id = queue_key.partition("-")

        def is_claimable(job: Job) -> bool:
            return (
                job.ticket == queue_key
                and job.is_active
                and (job.owner == self._ingress_id or job.lease < time.time())
            )

        def acquire_lease(job: Job) -> None:
            if not is_claimable(job):
                raise LeaseLostError
            job.status, job.owner, job.lease = "running", self._ingress_id, time.time() + LEASE_SECONDS
            job.started = job.started or datetime.now(UTC)

        async with log_errors("claiming a job"):
            job = await self._jobs.find(job_id)
            if job and is_claimable(job):
                return await self._jobs.update(job_id, acquire_lease)
            if job and job.ticket == queue_key and not job.is_active:
                await self.finish_run(job)
            if job and job.ticket >= queue_key:
                is_stale = job.ticket > queue_key
            else:
                is_stale = time.time() - int(enqueue_time_ns) / 1e9 > _ORPHAN_KEY_TIMEOUT_SECONDS
            if is_stale:
                await run_in_thread(self._store.delete_queue_key, queue_key)
        return None

    def _start_job(self, queue_key: str, job: Job | None) -> None:
        if job:
            task = self._tasks[queue_key] = asyncio.create_task(self._run_with_lease(job))
            task.add_done_callback(lambda _: self._tasks.pop(queue_key))

    async def _run_with_lease(self, job: Job) -> None:
        renewal_task = asyncio.create_task(self._renew_lease(job.ticket))
        try:
            async with log_errors("finishing a job"):
                await self._run_and_finalize(job)
                self.wake()
        finally:
            renewal_task.cancel()

    async def _run_and_finalize(self, job: Job) -> None:
        status: Any = "done"
        try:
            store_outcome = await self._run_stages(job)
        except (LeaseLostError, NoSuchJobError):
            raise
        except Exception as error:
            if not isinstance(error, ChapteringError):
                log.exception("a job failed")
            status = "failed"
            message = self._jobs.format_error(error, job.id, job.name)
            store_outcome = partial(_set_fields, {"error": message, "code": get_error_code(error)})

        def finalize(job: Job) -> None:
            job.release_lease(status)
            store_outcome(job)

        job = await self._update_with_retry(job.ticket, finalize)
        self._metrics.finished.labels(status).inc()
        await self.finish_run(job)

    async def _run_stages(self, job: Job) -> Callable[[Job], object]:
        """Run the remaining stages with checkpoints, and return the update that stores their output."""
        executor, on_progress = self._executor, self._create_progress_callback(job.ticket)
        recording = await self._call_store(self._store.load_recording, job)
        if job.keeps_chapters and job.result:
            recording.chapters = job.result.chapters

        async def write_chapters(stage: Stage, options: Options) -> list[Chapter]:
            variant = replace(recording, options=options, chapters=None)
            await executor.run_stage(stage, variant, on_progress, JOB_RETRY_TIMEOUT_SECONDS)
            assert variant.chapters
            return variant.chapters

        def store_chapters(job: Job) -> None:
            if not (job.keeps_chapters and job.result):  # A retried update may already have been applied.
                record_run(job, build_result(recording, executor.settings), job.kept_edits)
                job.keeps_chapters, job.kept_edits = True, Edits()

        for stage in iter_required_stages(executor.stages, recording):
            await executor.run_stage(stage, recording, on_progress, JOB_RETRY_TIMEOUT_SECONDS)
            if recording.chapters is None:
                await self._call_store(self._store.save_recording, job.id, recording)
            elif "chapters" in stage.output_fields:
                if job.kept_edits:
                    recording.chapters = await merge_edits(
                        job.kept_edits,
                        recording.chapters,
                        job.duration,
                        job.options,
                        partial(write_chapters, stage),
                    )
                if job.options.highlights:
                    await self._update_with_retry(job.ticket, store_chapters)
        if not job.options.highlights:
            return store_chapters
        assert recording.highlights
        reel_task = partial(
            tasks.write_reel, recording, self._store.get_file_location(job.id, REEL_FILE_NAME)
        )
        await executor.call_with_retry(
            lambda: call_worker(executor.workers, MEDIA_POOL, reel_task, on_progress),
            JOB_RETRY_TIMEOUT_SECONDS,
        )
        return partial(_set_fields, {"highlights": recording.highlights.segments})

    async def _update_with_retry(self, queue_key: str, mutate: Callable[[Job], object]) -> Job:
        return await self._executor.call_with_retry(
            lambda: self._update_if_owner(queue_key, mutate), JOB_RETRY_TIMEOUT_SECONDS
        )

    async def _call_store(self, operation: Callable[..., Value], *arguments: Any) -> Value:
        return await self._executor.call_with_retry(
            lambda: run_in_thread(operation, *arguments), JOB_RETRY_TIMEOUT_SECONDS
        )

    def _create_progress_callback(self, queue_key: str) -> AsyncProgressCallback:
        """Return a callback that stores stage and chapter changes at once, and fractions once a second."""
        last_progress, last_write_time = JobProgress(), -math.inf

        async def on_progress(progress: Progress) -> None:
            nonlocal last_progress, last_write_time
            chapters = list(progress.chapters) or last_progress.chapters
            if (progress.stage, chapters) != (
                last_progress.stage,
                last_progress.chapters,
            ) or time.monotonic() > last_write_time + 1:
                last_progress = JobProgress(
                    stage=progress.stage, fraction=progress.fraction, chapters=chapters
                )
                with suppress(TransientError):
                    await self._update_if_owner(
                        queue_key, lambda job: setattr(job, "progress", last_progress)
                    )
                last_write_time = time.monotonic()

        return on_progress

    async def _renew_lease(self, queue_key: str) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            try:
                await self._update_if_owner(
                    queue_key, lambda job: setattr(job, "lease", time.time() + LEASE_SECONDS)
                )
            except (LeaseLostError, NoSuchJobError):
                return self.cancel_task(queue_key)
            except ChapteringError as error:
                log.warning("renewing a lease: %s", error)

    async def _update_if_owner(self, queue_key: str, mutate: Callable[[Job], object]) -> Job:
        def mutate_if_owner(job: Job) -> None:
            if (job.owner, job.ticket) != (self._ingress_id, queue_key):
                raise LeaseLostError
            mutate(job)

        return await self._jobs.update(queue_key.partition("-")[2], mutate_if_owner)


def _set_fields(fields: dict[str, Any], job: Job) -> None:
    for name, value in fields.items():
        setattr(job, name, value)
