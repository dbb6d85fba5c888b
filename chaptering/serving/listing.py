"""Lists jobs, newest first. A job's ID begins with its time, so the store needs no index."""

import asyncio
import json
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, Field

from chaptering.core.errors import ErrorCode
from chaptering.serving.async_store import AsyncJobStore
from chaptering.serving.job import ID_PATTERN, Job, JobStatus, get_timestamp
from chaptering.serving.workers import run_in_thread

MAX_SCANNED_JOBS = 256  # Per request, so that a filter that matches few jobs still responds quickly.
_READ_CONCURRENCY = 32
_MAX_UPLOAD_SECONDS = 24 * 3600  # An ID is generated before the upload, and `created` after it.


class JobQuery(BaseModel, extra="forbid"):
    limit: int = Field(default=20, ge=1, le=100)
    cursor: str = Field(default="", pattern=f"^$|{ID_PATTERN}", description="An earlier `next_cursor`.")
    status: list[JobStatus] = Field(default=[], description="Any of these.")
    created_after: AwareDatetime | None = None
    created_before: AwareDatetime | None = None
    metadata: list[Annotated[str, Field(pattern=":")]] = Field(
        default=[], description="All of these KEY:VALUE pairs. A value that is not a string is given as JSON."
    )

    def can_match_id(self, job_id: str) -> bool:
        timestamp = get_timestamp(job_id)
        return not (
            (self.cursor and job_id >= self.cursor)
            or (self.created_before and timestamp > self.created_before.timestamp())
            or (self.created_after and timestamp + _MAX_UPLOAD_SECONDS < self.created_after.timestamp())
        )

    def matches(self, job: Job) -> bool:
        pairs = {
            f"{key}:{value if isinstance(value, str) else json.dumps(value)}"
            for key, value in (job.metadata or {}).items()
        }
        return (
            (not self.status or job.status in self.status)
            and (not self.created_after or job.created > self.created_after)
            and (not self.created_before or job.created < self.created_before)
            and pairs.issuperset(self.metadata)
        )


class JobSummary(BaseModel):
    id: str
    name: str
    source: str
    status: JobStatus
    created: datetime
    started: datetime | None
    finished: datetime | None
    duration: float
    plays: Literal["video", "audio"] | None
    edited: bool
    metadata: dict[str, Any] | None
    error: str | None
    code: ErrorCode | None
    chapter_count: int


class JobPage(BaseModel):
    jobs: list[JobSummary]
    next_cursor: str | None = Field(
        description="Null on the last page. An earlier page may be short or empty."
    )


async def read_job_page(jobs: AsyncJobStore, query: JobQuery) -> JobPage:
    job_ids = sorted(filter(query.can_match_id, await run_in_thread(jobs.store.list_job_ids)), reverse=True)
    summaries: list[JobSummary] = []
    scanned_count = 0
    while len(summaries) < query.limit and scanned_count < min(len(job_ids), MAX_SCANNED_JOBS):
        batch_size = _READ_CONCURRENCY if scanned_count else min(query.limit, _READ_CONCURRENCY)
        for job in await asyncio.gather(*map(jobs.find, job_ids[scanned_count : scanned_count + batch_size])):
            scanned_count += 1
            if job and query.matches(job):
                summaries.append(
                    JobSummary(**dict(job), chapter_count=len(job.result.chapters if job.result else ()))
                )
            if len(summaries) == query.limit:
                break
    return JobPage(
        jobs=summaries, next_cursor=job_ids[scanned_count - 1] if scanned_count < len(job_ids) else None
    )
