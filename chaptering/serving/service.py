"""The components of one ingress, and its admission control."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request

from chaptering import storage
from chaptering.core.errors import ChapteringError, UsageError
from chaptering.core.options import Options
from chaptering.core.postprocessing import validate_chapter_count
from chaptering.core.recording import Recording, format_timestamp
from chaptering.core.result import Result
from chaptering.core.settings import Settings
from chaptering.execution.pipeline import build_result
from chaptering.execution.preflight import check_options
from chaptering.execution.stage_loop import iter_required_stages
from chaptering.serving import tasks
from chaptering.serving.async_store import AsyncJobStore
from chaptering.serving.background import log_errors
from chaptering.serving.config import ServiceConfig
from chaptering.serving.error_responses import HttpError, get_status_code
from chaptering.serving.idempotency import IdempotencyKeys, hash_key
from chaptering.serving.job import Job, generate_job_id
from chaptering.serving.metrics import Metrics
from chaptering.serving.previews import PreviewEncoder
from chaptering.serving.scheduler import JobScheduler
from chaptering.serving.stage_executor import StageExecutor
from chaptering.serving.store import JobStore
from chaptering.serving.submissions import Submission, receive_submission
from chaptering.serving.uploads import UploadStore
from chaptering.serving.webhooks import WebhookSender
from chaptering.serving.workers import MEDIA_POOL, Task, Value, Workers, call_worker, run_in_thread
from chaptering.stages.highlight import require_video

_CLEANUP_INTERVAL_SECONDS = 3600


class Service:
    def __init__(
        self, config: ServiceConfig, settings: Settings, workers: Workers, api_key: str | None
    ) -> None:
        self.config = config
        self.settings = settings
        self.api_key = api_key
        self.metrics = Metrics()
        self.store = JobStore(config.store)
        self.jobs = AsyncJobStore(self.store)
        self.executor = StageExecutor(settings, workers, self.metrics)
        self.keys = IdempotencyKeys(self.store)
        self.uploads = UploadStore(self.store, self.keys)
        self.webhooks = WebhookSender(config, self.store, self.metrics)
        self.scheduler = JobScheduler(config, self.jobs, self.executor, self.webhooks, self.metrics)
        self.previews = PreviewEncoder(self.store, self.executor)
        self._in_flight_counts: Counter[str] = Counter()

    @asynccontextmanager
    async def run(self) -> AsyncIterator[None]:
        """Run jobs, deliver webhooks and delete expired files in the background."""
        loops = [asyncio.create_task(self.webhooks.run()), asyncio.create_task(self._cleanup_loop())]
        try:
            async with self.scheduler.run():
                yield
        finally:
            for task in loops:
                task.cancel()
            await asyncio.wait(loops)

    async def submit(self, request: Request, idempotency_key: str | None = None) -> Job:
        """Store `request` as a queued job, which then survives restarts. A retry returns its first job."""
        job_id = generate_job_id()
        keys = [hash_key("header", idempotency_key)] if idempotency_key else []
        is_retry = bool(keys and await run_in_thread(self.keys.find_job, keys[0]))
        async with nullcontext() if is_retry else self._reserve_queue_slot(), AsyncExitStack() as cleanup:
            cleanup.push_async_callback(
                lambda: asyncio.shield(run_in_thread(self.store.delete_files, job_id))
            )
            submission = await receive_submission(request, job_id, self.store, self.config)
            if submission.upload_id is not None:
                keys.insert(0, hash_key("upload", submission.upload_id))
            if original := await run_in_thread(self.keys.find_original, keys, submission.request_hash):
                self.scheduler.wake()
                return original
            job, recording = await self._ingest_submission(submission, job_id)
            job.idempotency_keys, job.request_hash = keys, submission.request_hash
            cleanup.pop_all()  # A write that fails from here on may still have created the job.
            if keys:
                job = await run_in_thread(self.keys.create_job, job, recording)
            else:
                await run_in_thread(self.store.create, job, recording)
        self.scheduler.wake()
        return job

    async def resubmit(self, job: Job, options: Options, prepare: Callable[[Job], None]) -> Job:
        """Requeue an ended `job` with `options`, reusing its checkpointed stage outputs.

        `prepare` runs in the same atomic update, and sets what the run keeps.
        """
        recording = await run_in_thread(self.store.load_recording, job)
        if job.media_info and not job.plays and (options.highlights or recording.transcript is None):
            raise HTTPException(410, f"{job.name} is no longer kept")
        self._validate_options(recording, options)

        def requeue(job: Job) -> None:
            require_ended(job)
            if job.callback_url:
                self.store.finish_run(job)  # The previous run's event may not be in the outbox yet.
            prepare(job)
            job.options = options
            job.enqueue()
            self.store.add_queue_key(job.ticket)

        async with self._reserve_queue_slot():
            job = await self.jobs.update(job.id, requeue)
        self.scheduler.wake()
        return job

    async def process_direct_request(self, request: Request) -> tuple[Job, Result]:
        """Chapter the input of `request` without queueing or storing it."""
        job_id = generate_job_id()
        with self._track_in_flight("direct") as in_flight_count:
            if in_flight_count >= self.config.max_direct:
                raise HTTPException(
                    429, f"{in_flight_count} requests are in progress (max_direct); retry or submit a job"
                )
            try:
                submission = await receive_submission(request, job_id, self.store, self.config)
                if submission.upload_id is not None or submission.callback_url:
                    raise UsageError("an `upload` or a `callback_url` needs a job; use POST /v1/jobs")
                job, recording = await self._ingest_submission(submission, job_id)
                if job.options.highlights:
                    raise UsageError("highlights: a reel must be stored, so request it in a job")
                with self.redact_store_paths(job_id, job.name):
                    async with _cancel_on_disconnect(request):
                        for stage in iter_required_stages(self.executor.stages, recording):
                            await self.executor.run_stage(stage, recording)
                return job, build_result(recording, self.settings)
            finally:
                await asyncio.shield(run_in_thread(self.store.delete_files, job_id))

    async def run_media_task(self, task: Task[Value]) -> Value:
        """Run `task` on a media replica, so that an FFmpeg crash cannot stop the ingress."""
        return await self.executor.call_with_retry(
            lambda: call_worker(self.executor.workers, MEDIA_POOL, task)
        )

    def _validate_options(self, recording: Recording, options: Options) -> None:
        uses_asr = recording.transcript is None or recording.speech_model is not None
        check_options(options, self.settings, uses_asr)
        requested = replace(recording, options=options)
        validate_chapter_count(requested)
        require_video(requested)

    @asynccontextmanager
    async def _reserve_queue_slot(self) -> AsyncIterator[None]:
        """Reserve a queue slot during an upload, so that a full queue is rejected before the body is sent."""
        with self._track_in_flight("job") as in_flight_count:
            if (
                in_flight_count + len(await run_in_thread(self.store.list_queue_keys))
                >= self.config.max_queue
            ):
                raise HTTPException(429, f"the queue is full: it holds {self.config.max_queue} jobs")
            yield

    @contextmanager
    def redact_store_paths(self, job_id: str, name: str) -> Iterator[None]:
        """Replace store paths in raised errors with the client's file `name`."""
        try:
            yield
        except ChapteringError as error:
            raise HttpError(
                get_status_code(error), self.jobs.format_error(error, job_id, name), error.code
            ) from error

    async def _cleanup_loop(self) -> None:
        keep_days = self.config.keep_days
        while True:
            async with log_errors("deleting old files"):
                await run_in_thread(self.store.delete_expired_files, keep_days)
            async with log_errors("deleting unused direct uploads"):
                await run_in_thread(self.uploads.delete_expired)
            await asyncio.sleep(
                min(_CLEANUP_INTERVAL_SECONDS, (keep_days or 1) * _CLEANUP_INTERVAL_SECONDS + 1)
            )

    async def _ingest_submission(self, submission: Submission, job_id: str) -> tuple[Job, Recording]:
        """Load and validate the input, so that an invalid one is rejected before it is queued."""
        if submission.upload_id is not None:
            upload = await run_in_thread(self.uploads.complete, submission.upload_id)
            location = self.store.get_direct_upload_location(upload.file_name)
            submission = replace(submission, name=upload.name, source=upload.name, location=location)
        with self.redact_store_paths(job_id, submission.name):
            recording = Recording(
                submission.name, submission.location, submission.options, submission.transcript
            )
            await self.executor.run_stage(self.executor.load_stage, recording)
            recording.source, recording.metadata = submission.source, submission.metadata
            assert recording.duration is not None
            if recording.duration > self.config.max_hours * 3600:
                limit = f"the limit of {self.config.max_hours:g} hours"
                raise HTTPException(
                    413, f"{submission.name}: it lasts {format_timestamp(recording.duration)}, past {limit}"
                )
            self._validate_options(recording, submission.options)
            job = Job(
                id=job_id,
                name=submission.name,
                source=submission.source,
                options=submission.options,
                format=submission.format,
                duration=recording.duration,
                metadata=submission.metadata,
                callback_url=submission.callback_url,
            )
            if submission.upload_id is not None:
                job.direct_upload = storage.get_name(submission.location)
            elif submission.is_stored:
                job.upload = storage.get_name(submission.location)
            elif submission.location != submission.source:
                job.source_location = submission.location
            if recording.media:
                job.plays = "video" if recording.has_video else "audio"
                job.media_info = await self.run_media_task(partial(tasks.probe, recording.media))
        return job, recording

    @contextmanager
    def _track_in_flight(self, kind: str) -> Iterator[int]:
        """Count a request of `kind` as in flight, and yield the number of other such requests."""
        self._in_flight_counts[kind] += 1
        try:
            yield self._in_flight_counts[kind] - 1
        finally:
            self._in_flight_counts[kind] -= 1


def require_ended(job: Job) -> None:
    if job.is_active:
        raise HTTPException(409, f"the job has not ended: its status is {job.status}")


@asynccontextmanager
async def _cancel_on_disconnect(request: Request) -> AsyncIterator[None]:
    """Cancel the block if the client disconnects. The body of `request` must have been read."""
    try:
        async with asyncio.timeout(None) as deadline:

            async def wait_for_disconnect() -> None:
                while (await request.receive())["type"] != "http.disconnect":
                    pass
                deadline.reschedule(0)

            disconnect_task = asyncio.create_task(wait_for_disconnect())
            try:
                yield
            finally:
                disconnect_task.cancel()
    except TimeoutError:
        raise HTTPException(499, "the client disconnected") from None
