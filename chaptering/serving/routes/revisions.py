"""Routes that list, undo, redo and restore the revisions of a job's chapters."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from chaptering.core.options import StrictModel
from chaptering.serving import history
from chaptering.serving.job import Job, JobView, RevisionView
from chaptering.serving.routes import JOB_PATH, JobDependency, ServiceDependency, begin_edit
from chaptering.serving.service import Service
from chaptering.serving.workers import run_in_thread

router = APIRouter(tags=["chapters"])


class Precondition(StrictModel):
    revision: int | None = Field(None, description="Return 409 if the chapters have changed since this one.")


class RevisionList(BaseModel):
    revisions: list[RevisionView]
    next_before: int | None = Field(description="The `before` of the next page, if there is one.")


@router.get(JOB_PATH + "/revisions")
async def list_revisions(
    job: JobDependency,
    service: ServiceDependency,
    limit: Annotated[int, Query(ge=1, le=100)] = 20,
    before: int | None = None,
) -> RevisionList:
    """List the versions of the chapters, newest first, beginning with the current one."""
    numbers = await run_in_thread(service.store.list_revision_numbers, job)
    numbers = [number for number in numbers if before is None or number < before]
    revisions = await asyncio.gather(
        *(run_in_thread(service.store.load_revision, job, number) for number in numbers[:limit])
    )
    return RevisionList(revisions=[*revisions], next_before=numbers[limit - 1] if numbers[limit:] else None)


@router.post(JOB_PATH + "/revisions/{number}/restore")
async def restore_revision(
    job: JobDependency, service: ServiceDependency, number: int, precondition: Precondition | None = None
) -> JobView:
    """Make a copy of an earlier version current. This can be undone."""
    if number not in await run_in_thread(service.store.list_revision_numbers, job):
        raise HTTPException(404, f"the chapters have no revision {number}")
    revision = await run_in_thread(service.store.load_revision, job, number)

    def restore(job: Job) -> None:
        begin_edit(job, precondition.revision if precondition else None)
        history.restore_revision(job, revision)

    return await service.jobs.update(job.id, restore)


@router.post(JOB_PATH + "/undo")
async def undo_change(
    job: JobDependency, service: ServiceDependency, precondition: Precondition | None = None
) -> JobView:
    """Undo the last edit, rerun or restore."""
    return await _step_history(job, service, "undo", precondition)


@router.post(JOB_PATH + "/redo")
async def redo_change(
    job: JobDependency, service: ServiceDependency, precondition: Precondition | None = None
) -> JobView:
    """Repeat the last change that was undone."""
    return await _step_history(job, service, "redo", precondition)


async def _step_history(
    job: Job, service: Service, kind: Literal["undo", "redo"], precondition: Precondition | None
) -> Job:
    def step(job: Job) -> None:
        begin_edit(job, precondition.revision if precondition else None)
        if not (stack := job.undo_stack if kind == "undo" else job.redo_stack):
            raise HTTPException(409, f"there is no change to {kind}")
        history.restore_revision(job, service.store.load_revision(job, stack[-1]), kind)

    return await service.jobs.update(job.id, step)
