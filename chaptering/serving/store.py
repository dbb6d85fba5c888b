"""Stores jobs in a local directory or on S3. Any number of processes may share one store.

jobs/ID.json    the job; it changes only through `update`
queue/TIME-ID   a queue key per unfinished job, so that one listing finds them all
files/ID/       the upload, the stage checkpoint, earlier revisions of the chapters, and files for download
uploads/ID.json a direct upload's record, for a day; its file is media/ID.EXTENSION
keys/HASH       the job that claimed an idempotency key or a direct upload
webhooks/TIME-ID the outbox: an event per ended run, until it is delivered
"""

import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from chaptering import storage
from chaptering.core.errors import ChapteringError, ErrorCode, InputError, TransientError
from chaptering.core.recording import Recording
from chaptering.serving.job import ID_PATTERN, Job, Revision, get_age_seconds
from chaptering.serving.webhook_event import Delivery
from chaptering.storage.base import Entry

_SECONDS_PER_DAY = 24 * 3600
_CHECKPOINT_FILE_NAME = "recording.json"
_QUEUE_KEY_PATTERN = re.compile(r"\d{20}-[0-9a-f]{40}")
_REVISION_FILE_PATTERN = re.compile(r"revision-(\d+)\.json")
_MAX_UPDATE_ATTEMPTS = 20


class NoSuchJobError(ChapteringError):
    code = ErrorCode.NOT_FOUND

    def __str__(self) -> str:
        return "no job has this id"


class _Checkpoint(BaseModel):
    schema_version: Literal[1] = 1
    recording: Recording


@contextmanager
def translate_store_errors() -> Iterator[None]:
    """Raise storage errors as `TransientError`, because the request did not cause them."""
    try:
        yield
    except (InputError, OSError) as error:
        cause = error.cause if isinstance(error, InputError) else error.strerror
        raise TransientError(f"the store failed: {cause}") from error


def _is_kept_after_expiry(file_name: str) -> bool:
    return file_name == _CHECKPOINT_FILE_NAME or bool(_REVISION_FILE_PATTERN.fullmatch(file_name))


class JobStore:
    def __init__(self, root: str) -> None:
        self.root = root
        with translate_store_errors():
            storage.create_directory(root, 0o700)
            for directory in ("jobs", "queue", "files", "keys", "webhooks", "locks"):
                storage.create_directory(storage.join(root, directory))

    def get_file_location(self, job_id: str, name: str = "") -> str:
        return storage.join(self.root, "files", job_id, name)

    def get_media_location(self, job: Job) -> str | None:
        if not job.plays:
            return None
        if job.direct_upload:
            return self.get_direct_upload_location(job.direct_upload)
        return self.get_file_location(job.id, job.upload) if job.upload else job.source_location or job.source

    def get_direct_upload_location(self, file_name: str) -> str:
        return storage.join(self.root, "media", file_name)

    def get_upload_record_location(self, upload_id: str) -> str:
        return storage.join(self.root, "uploads", f"{upload_id}.json")

    def get_key_location(self, key: str) -> str:
        return storage.join(self.root, "keys", key)

    @translate_store_errors()
    def read_if_exists(self, location: str) -> bytes | None:
        try:
            return storage.read_bytes(location)
        except InputError as error:
            if error.code != ErrorCode.NOT_FOUND:
                raise
            return None

    @translate_store_errors()
    def create(self, job: Job, recording: Recording) -> None:
        self.save_recording(job.id, recording)
        job.enqueue()
        self.publish(job)

    @translate_store_errors()
    def publish(self, job: Job) -> None:
        """Add the enqueued `job` to the queue and write its record, unless it has one."""
        location = self._get_record_location(job.id)
        for _ in range(_MAX_UPDATE_ATTEMPTS):
            if storage.stat(location):
                return
            self.add_queue_key(job.ticket)
            with self.lock(job.id):
                if storage.write_if_unchanged(location, job.model_dump_json().encode(), None):
                    return
        raise TransientError(f"the job's creation conflicted {_MAX_UPDATE_ATTEMPTS} times")

    @translate_store_errors()
    def list_job_ids(self) -> list[str]:
        names = (name.removesuffix(".json") for name in self._list_names("jobs"))
        return [name for name in names if re.fullmatch(ID_PATTERN, name)]

    def get(self, job_id: str) -> Job:
        content = re.fullmatch(ID_PATTERN, job_id) and self.read_if_exists(self._get_record_location(job_id))
        if not content:
            raise NoSuchJobError
        return Job.model_validate_json(content)

    @translate_store_errors()
    def update(self, job_id: str, mutate: Callable[[Job], object]) -> Job:
        """Atomically apply `mutate` to the latest revision. It may run repeatedly, and raises to abort."""
        with self.lock(job_id):
            for _ in range(_MAX_UPDATE_ATTEMPTS):
                job, version = self._read_job(job_id)
                previous = job.get_current_revision()
                mutate(job)
                job.revision += 1
                job.refresh_derived_fields()
                if previous and previous.revision != job.chapters_revision:
                    # It is already committed, so this write is harmless if the next one fails.
                    location = self._get_revision_location(job_id, previous.revision)
                    storage.write_bytes(location, previous.model_dump_json().encode())
                if storage.write_if_unchanged(
                    self._get_record_location(job_id), job.model_dump_json().encode(), version
                ):
                    return job
        raise TransientError(f"the job update conflicted {_MAX_UPDATE_ATTEMPTS} times")

    @translate_store_errors()
    def delete(self, job: Job) -> None:
        """Delete `job` with its files, its idempotency keys and its undelivered events."""
        if job.direct_upload:  # First, because nothing else refers to it.
            self.delete_direct_upload(job.direct_upload)
        for key in job.idempotency_keys:
            storage.delete(self.get_key_location(key))
        with self.lock(job.id):
            storage.delete(self._get_record_location(job.id))
        self.delete_files(job.id)
        self.delete_queue_key(job.ticket)
        for entry in self.list_deliveries() if job.callback_url else ():
            if entry.name.endswith(job.id):
                storage.delete(entry.location)

    def delete_direct_upload(self, file_name: str) -> None:
        storage.delete(self.get_direct_upload_location(file_name))
        storage.delete(self.get_upload_record_location(file_name.partition(".")[0]))

    def delete_files(self, job_id: str, should_keep: Callable[[str], bool] | None = None) -> None:
        """Delete the files of `job_id`, except those whose name `should_keep` accepts."""
        if should_keep is None:
            storage.delete_directory(self.get_file_location(job_id))
            return
        for entry in list(storage.list_files(self.get_file_location(job_id))):
            if not should_keep(entry.name):
                storage.delete(entry.location)

    @translate_store_errors()
    def list_queue_keys(self) -> list[str]:
        """Return the queue keys, oldest first."""
        return sorted(filter(_QUEUE_KEY_PATTERN.fullmatch, self._list_names("queue")))

    @translate_store_errors()
    def add_queue_key(self, queue_key: str) -> None:
        """Add `queue_key`. Call this before writing its job, because only an orphan key is harmless."""
        storage.write_bytes(storage.join(self.root, "queue", queue_key), b"")

    @translate_store_errors()
    def delete_queue_key(self, queue_key: str) -> None:
        storage.delete(storage.join(self.root, "queue", queue_key))

    @translate_store_errors()
    def finish_run(self, job: Job) -> None:
        """Replace the queue key of the ended `job` with its event. After a crash, the key causes a retry."""
        if job.callback_url and storage.stat(storage.join(self.root, "queue", job.ticket)):
            content = Delivery.from_job(job).model_dump_json().encode()
            storage.write_if_unchanged(storage.join(self.root, "webhooks", job.ticket), content, None)
        self.delete_queue_key(job.ticket)

    @translate_store_errors()
    def list_deliveries(self) -> list[Entry]:
        entries = storage.list_files(storage.join(self.root, "webhooks"))
        return [entry for entry in entries if _QUEUE_KEY_PATTERN.fullmatch(entry.name)]

    @translate_store_errors()
    def save_recording(self, job_id: str, recording: Recording) -> None:
        content = _Checkpoint(recording=recording).model_dump_json()
        storage.write_bytes(self.get_file_location(job_id, _CHECKPOINT_FILE_NAME), content.encode())

    @translate_store_errors()
    def load_recording(self, job: Job) -> Recording:
        """Return the checkpointed recording of `job`, which has no chapters."""
        checkpointed = _Checkpoint.model_validate_json(
            storage.read_bytes(self.get_file_location(job.id, _CHECKPOINT_FILE_NAME))
        ).recording
        missing_streams: dict[str, Any] = (
            {} if job.plays else dict.fromkeys(("has_audio", "has_video", "has_subtitles"), False)
        )
        return replace(
            checkpointed,
            options=job.options,
            metadata=job.metadata,
            media=self.get_media_location(job),
            **missing_streams,
        )

    @translate_store_errors()
    def list_revision_numbers(self, job: Job) -> list[int]:
        """Return the numbers of the revisions of `job`'s chapters, newest first."""
        if not job.result:
            return []
        matches = map(_REVISION_FILE_PATTERN.fullmatch, storage.list_names(self.get_file_location(job.id)))
        numbers = {int(match[1]) for match in matches if match} | {job.chapters_revision}
        return sorted((number for number in numbers if number <= job.chapters_revision), reverse=True)

    @translate_store_errors()
    def load_revision(self, job: Job, number: int) -> Revision:
        if number == job.chapters_revision and (current := job.get_current_revision()):
            return current
        return Revision.model_validate_json(storage.read_bytes(self._get_revision_location(job.id, number)))

    def delete_expired_files(self, keep_days: float | None) -> None:
        """Delete orphaned files, and media older than `keep_days`. Chapters and transcripts are kept."""
        ids_with_files = self._list_names("files")
        job_ids = set(self.list_job_ids())
        for job_id in (job_id for job_id in ids_with_files if re.match(ID_PATTERN, job_id)):
            if job_id not in job_ids and get_age_seconds(job_id) > _SECONDS_PER_DAY:
                self.delete_files(job_id)
            elif job_id in job_ids and keep_days and get_age_seconds(job_id) > keep_days * _SECONDS_PER_DAY:
                with suppress(NoSuchJobError):
                    self._expire_files(job_id)

    def _expire_files(self, job_id: str) -> None:
        def clear_upload(job: Job) -> None:
            if not job.is_active:
                job.upload = job.plays = None

        job = self.get(job_id)
        if (job.upload or (job.direct_upload and job.plays)) and not job.is_active:
            job = self.update(job_id, clear_upload)
        if not job.is_active:
            if job.direct_upload:
                self.delete_direct_upload(job.direct_upload)
            self.delete_files(job_id, should_keep=_is_kept_after_expiry)

    def _list_names(self, directory: str) -> list[str]:
        return storage.list_names(storage.join(self.root, directory))

    def _get_revision_location(self, job_id: str, number: int) -> str:
        return self.get_file_location(job_id, f"revision-{number}.json")

    def _get_record_location(self, job_id: str) -> str:
        return storage.join(self.root, "jobs", f"{job_id}.json")

    @translate_store_errors()
    def _read_job(self, job_id: str) -> tuple[Job, str]:
        """Return the job and its version, which is read first so that it is never newer than the job."""
        if not (
            re.fullmatch(ID_PATTERN, job_id) and (entry := storage.stat(self._get_record_location(job_id)))
        ):
            raise NoSuchJobError
        return self.get(job_id), entry.version

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Exclude other writers of the record `name`, which ends in hexadecimal. It is not reentrant."""
        return storage.lock(storage.join(self.root, "locks", name[-2:]))
