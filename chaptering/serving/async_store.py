"""An asynchronous interface to `JobStore` that publishes job updates to subscribers."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable

from chaptering.core.errors import format_error
from chaptering.serving.job import Job
from chaptering.serving.store import JobStore, NoSuchJobError
from chaptering.serving.workers import run_in_thread

_POLL_SECONDS = 1  # Polling detects updates by other ingresses.
_URL_RESTRICTION_PATTERN = re.compile(r"#allowed_prefix=[\w%&=+.~-]*")


class AsyncJobStore:
    def __init__(self, store: JobStore) -> None:
        self.store = store
        self._subscribers: dict[asyncio.Queue[Job], str] = {}

    async def find(self, job_id: str) -> Job | None:
        try:
            return await run_in_thread(self.store.get, job_id)
        except NoSuchJobError:
            return None

    async def update(self, job_id: str, mutate: Callable[[Job], object]) -> Job:
        job = await run_in_thread(self.store.update, job_id, mutate)
        for updates, subscribed_id in self._subscribers.items():
            if subscribed_id == job_id:
                updates.put_nowait(job)
        return job

    async def subscribe(self, job_id: str) -> AsyncIterator[Job]:
        """Yield the job's current state and each later revision, until it ends or is deleted."""
        updates: asyncio.Queue[Job] = asyncio.Queue()
        self._subscribers[updates] = job_id
        try:
            job, last_revision = await self.find(job_id), -1
            while job:
                if job.revision > last_revision:
                    last_revision = job.revision
                    yield job
                    if not job.is_active:
                        return
                try:
                    job = await asyncio.wait_for(updates.get(), _POLL_SECONDS)
                except TimeoutError:
                    job = await self.find(job_id)
        finally:
            del self._subscribers[updates]

    def format_error(self, error: Exception, job_id: str, file_name: str) -> str:
        """Format `error` as one line, replacing paths in the store with the client's `file_name`."""
        directory_pattern = re.escape(" ".join(self.store.get_file_location(job_id).split()))
        message = re.sub(
            directory_pattern + r"(transcript)?[\w.-]*",
            lambda match: match[1] or file_name,
            format_error(error),
        )
        upload_pattern = re.escape(" ".join(self.store.get_direct_upload_location("").split())) + r"[\w.]+"
        message = re.sub(upload_pattern, lambda _: file_name, message)
        message = _URL_RESTRICTION_PATTERN.sub("", message)
        return message.replace(self.store.root, "the store")
