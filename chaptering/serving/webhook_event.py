"""The event that reports the end of a job, and its stored delivery state."""

import hashlib
from datetime import UTC, datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from chaptering.serving.job import Job, JobView


class JobEvent(BaseModel):
    type: str = Field(json_schema_extra={"enum": ["job.done", "job.failed", "job.cancelled"]})
    timestamp: datetime = Field(description="When the job ended.")
    data: JobView


class Delivery(BaseModel):
    schema_version: Literal[1] = 1
    id: str  # The `webhook-id` header. It is the same for every attempt, and differs for each rerun.
    url: str
    body: str
    attempt_count: int = 0
    next_attempt_time: float = 0  # Unix time.

    @classmethod
    def from_job(cls, job: Job) -> Self:
        assert job.callback_url
        event = JobEvent(type=f"job.{job.status}", timestamp=job.finished or datetime.now(UTC), data=job)
        message_id = "msg_" + hashlib.sha256(job.ticket.encode()).hexdigest()[:32]
        return cls(id=message_id, url=job.callback_url, body=event.model_dump_json())
