"""The HTTP routes, and the arguments that they share."""

from pathlib import PurePosixPath
from typing import Annotated

from fastapi import Depends, HTTPException, Request

from chaptering.core.result import Result
from chaptering.serving.history import require_current_revision
from chaptering.serving.job import Job
from chaptering.serving.service import Service
from chaptering.serving.workers import run_in_thread

JOB_PATH = "/v1/jobs/{id}"


async def _get_service(request: Request) -> Service:
    return request.app.state.service


ServiceDependency = Annotated[Service, Depends(_get_service)]


async def _get_job(id: str, service: ServiceDependency) -> Job:
    return await run_in_thread(service.store.get, id)


JobDependency = Annotated[Job, Depends(_get_job)]


def require_result(job: Job) -> Result:
    if not job.result:
        raise HTTPException(409, f"the job has no chapters: its status is {job.status}")
    return job.result


def require_media(job: Job, service: Service) -> str:
    if location := service.store.get_media_location(job):
        return location
    if job.media_info:
        raise HTTPException(410, f"{job.name} is no longer kept")
    raise HTTPException(404, "the job was created from a transcript and has no media")


def begin_edit(job: Job, revision: int | None) -> None:
    """Raise a 409 unless the chapters can be changed at `revision`, and clear a failed rerun's error."""
    require_result(job)
    if not job.can_edit:
        raise HTTPException(409, f"the job has not ended: its status is {job.status}")
    require_current_revision(job, revision)
    if not job.is_active:
        job.status, job.error, job.code = "done", None, None


def build_download_name(job: Job, suffix: str) -> str:
    return PurePosixPath(job.name).stem + suffix
