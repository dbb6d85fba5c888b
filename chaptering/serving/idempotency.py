"""Creates at most one job for a key, across ingresses and restarts.

A request stages its job, claims each of its keys with a conditional write, and then publishes the job.
Any request that finds a claim publishes the staged job too, so a crash between the steps loses nothing.
"""

import hashlib
from typing import Literal

from pydantic import BaseModel

from chaptering import storage
from chaptering.core.errors import ErrorCode, TransientError
from chaptering.core.recording import Recording
from chaptering.serving.error_responses import HttpError
from chaptering.serving.job import Job
from chaptering.serving.store import JobStore, NoSuchJobError, translate_store_errors

_STAGED_FILE_NAME = "staged.json"
_MAX_CLAIM_ATTEMPTS = 20


class _Claim(BaseModel):
    schema_version: Literal[1] = 1
    job_id: str


def hash_key(kind: Literal["header", "upload"], value: str) -> str:
    """Return the stored form of an `Idempotency-Key` header or of a direct upload's ID."""
    return hashlib.sha256(f"{kind}:{value}".encode(errors="replace")).hexdigest()


class IdempotencyKeys:
    def __init__(self, store: JobStore) -> None:
        self._store = store

    @translate_store_errors()
    def find_job(self, key: str) -> Job | None:
        """Return the job that claimed `key`, or None if there is none or it was deleted."""
        if not (content := self._store.read_if_exists(self._store.get_key_location(key))):
            return None
        return self._publish(_Claim.model_validate_json(content).job_id)

    def find_original(self, keys: list[str], request_hash: str) -> Job | None:
        """Return the job of an earlier request with the last of `keys`, which must have `request_hash`."""
        job = self.find_job(keys[-1]) if keys else None
        return job and _require_same_request(job, request_hash)

    @translate_store_errors()
    def create_job(self, job: Job, recording: Recording) -> Job:
        """Create `job` and return it, or return the job that first claimed one of its keys."""
        self._store.save_recording(job.id, recording)
        job.enqueue()
        storage.write_bytes(self._get_staged_location(job.id), job.model_dump_json().encode())
        winner = job
        try:
            for key in job.idempotency_keys:
                winner = _require_same_request(self._claim_key(key, winner), job.request_hash)
        except HttpError:
            self._store.delete_files(job.id)
            raise
        if winner.id != job.id:
            self._store.delete_files(job.id)
        if not (published := self._publish(winner.id)):
            raise NoSuchJobError
        return published

    def _claim_key(self, key: str, job: Job) -> Job:
        """Claim `key` for `job` unless another job has it, and return the job that has it."""
        location, content = (
            self._store.get_key_location(key),
            _Claim(job_id=job.id).model_dump_json().encode(),
        )
        for _ in range(_MAX_CLAIM_ATTEMPTS):
            entry = storage.stat(location)
            if entry and (owner := self.find_job(key)):
                return owner
            with self._store.lock(key):
                if storage.write_if_unchanged(location, content, entry.version if entry else None):
                    return job
        raise TransientError(f"the idempotency key's write conflicted {_MAX_CLAIM_ATTEMPTS} times")

    def _publish(self, job_id: str) -> Job | None:
        """Publish the staged job `job_id` if there is one, and return the stored job."""
        if content := self._store.read_if_exists(self._get_staged_location(job_id)):
            self._store.publish(Job.model_validate_json(content))
            storage.delete(self._get_staged_location(job_id))
        try:
            return self._store.get(job_id)
        except NoSuchJobError:
            return None

    def _get_staged_location(self, job_id: str) -> str:
        return self._store.get_file_location(job_id, _STAGED_FILE_NAME)


def _require_same_request(job: Job, request_hash: str) -> Job:
    if job.request_hash != request_hash:
        detail = "the Idempotency-Key or the upload was already used in a different request"
        raise HttpError(422, detail, ErrorCode.IDEMPOTENCY_CONFLICT)
    return job
