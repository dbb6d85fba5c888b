"""Encodes playable previews in the background, outside the job's status and revisions."""

import asyncio
import time
from dataclasses import dataclass
from functools import partial

from pydantic import BaseModel, Field

from chaptering import storage
from chaptering.core.errors import ChapteringError
from chaptering.serving import tasks
from chaptering.serving.job import Job
from chaptering.serving.stage_executor import StageExecutor
from chaptering.serving.store import JobStore, NoSuchJobError
from chaptering.serving.workers import MEDIA_POOL, call_worker, run_in_thread
from chaptering.stages.base import Progress

PREVIEW_FILE_NAME = "preview.mp4"
_IDLE_TIMEOUT_SECONDS = 300  # Browsers run the timers of a hidden tab once a minute.
_MAX_CONCURRENT_ENCODINGS = 2


class PreviewStatus(BaseModel):
    is_ready: bool
    fraction: float = Field(description="The encoded fraction of the media.")


@dataclass
class _Encoding:
    task: asyncio.Task[None] | None = None  # The event loop keeps only a weak reference.
    fraction: float = 0
    request_time: float = 0
    error: ChapteringError | None = None


class PreviewEncoder:
    def __init__(self, store: JobStore, executor: StageExecutor) -> None:
        self._store = store
        self._executor = executor
        self._encodings: dict[str, _Encoding] = {}  # By job ID.
        self._semaphore = asyncio.Semaphore(_MAX_CONCURRENT_ENCODINGS)

    async def request(self, job: Job, media: str) -> PreviewStatus:
        """Start the preview of `job` if necessary, and return its status or raise its error.

        Encoding stops when the job is deleted, or `_IDLE_TIMEOUT_SECONDS` after the last request.
        """
        output = self._store.get_file_location(job.id, PREVIEW_FILE_NAME)
        if await run_in_thread(storage.stat, output):
            return PreviewStatus(is_ready=True, fraction=1)
        if not (encoding := self._encodings.get(job.id)):
            encoding = self._encodings[job.id] = _Encoding()
            encoding.task = asyncio.create_task(self._encode(job, media, output, encoding))
        if encoding.error:
            del self._encodings[job.id]
            raise encoding.error
        encoding.request_time = time.monotonic()
        return PreviewStatus(is_ready=False, fraction=encoding.fraction)

    async def _encode(self, job: Job, media: str, output: str, encoding: _Encoding) -> None:
        async def on_progress(progress: Progress) -> None:
            encoding.fraction = progress.fraction
            await run_in_thread(self._store.get, job.id)
            if time.monotonic() > encoding.request_time + _IDLE_TIMEOUT_SECONDS:
                raise TimeoutError

        task = partial(tasks.write_preview, media, output, job.options.audio_track)
        try:
            async with self._semaphore:
                await self._executor.call_with_retry(
                    lambda: call_worker(self._executor.workers, MEDIA_POOL, task, on_progress)
                )
        except (TimeoutError, NoSuchJobError):
            pass
        except ChapteringError as error:
            encoding.error = error
        finally:
            if not encoding.error:
                del self._encodings[job.id]
