"""Routes that submit, follow, cancel, rerun and delete jobs."""

from collections.abc import AsyncIterable
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Query, Request, Response
from fastapi.sse import EventSourceResponse, ServerSentEvent
from pydantic import Field

from chaptering.core.errors import UsageError
from chaptering.core.options import Options
from chaptering.core.result import Result
from chaptering.execution.preflight import check_options
from chaptering.serving.config import API_KEY_VARIABLE
from chaptering.serving.edits import Edits
from chaptering.serving.history import require_current_revision
from chaptering.serving.job import Job, JobView
from chaptering.serving.listing import JobPage, JobQuery, read_job_page
from chaptering.serving.routes import JOB_PATH, JobDependency, ServiceDependency
from chaptering.serving.routes.chapters import build_chapters_response
from chaptering.serving.submission_schema import build_submission_schema
from chaptering.serving.webhook_event import JobEvent
from chaptering.serving.workers import run_in_thread

router = APIRouter(tags=["jobs"])
webhooks = APIRouter(tags=["webhooks"])


class Rerun(Options):
    revision: int | None = Field(None, description="Return 409 if the chapters have changed since this one.")
    keep_edits: bool = Field(True, description="If false, edits remain only in the earlier revisions.")


@router.post("/v1/chapters", response_model=Result, openapi_extra=build_submission_schema(is_job=False))
async def create_chapters(request: Request, service: ServiceDependency) -> Response:
    """Return the chapters in the response, and store nothing."""
    job, result = await service.process_direct_request(request)
    return build_chapters_response(job, result, job.format)


@router.post("/v1/jobs", status_code=202, openapi_extra=build_submission_schema(is_job=True))
async def submit_job(
    request: Request,
    response: Response,
    service: ServiceDependency,
    idempotency_key: Annotated[
        str | None,
        Header(
            alias="Idempotency-Key",
            max_length=255,
            description="A retry with this key returns the first job.",
        ),
    ] = None,
) -> JobView:
    """Accept a job. It finishes even if the service restarts."""
    job = await service.submit(request, idempotency_key)
    response.headers["Location"] = request.scope.get("root_path", "") + JOB_PATH.format(id=job.id)
    return job


@router.get("/v1/jobs")
async def list_jobs(query: Annotated[JobQuery, Query()], service: ServiceDependency) -> JobPage:
    """List jobs, newest first. The service must have an API key, because an id gives access to its job."""
    if not service.api_key:
        raise HTTPException(403, f"listing jobs needs an API key; start the service with {API_KEY_VARIABLE}")
    return await read_job_page(service.jobs, query)


@webhooks.post("job.ended", status_code=204)
def receive_job_event(event: JobEvent) -> None:
    """Sent to a job's `callback_url` at least once, and signed by the Standard Webhooks specification."""


@router.get(JOB_PATH)
async def get_job(job: JobDependency) -> JobView:
    return job


@router.get(JOB_PATH + "/events", response_class=EventSourceResponse)
async def follow_job(job: JobDependency, service: ServiceDependency) -> AsyncIterable[ServerSentEvent]:
    """Stream `progress` and `chapters` events, then `done`, `failed`, `cancelled` or `deleted`."""
    progress: Any = None
    chapters: Any = []
    async for current_job in service.jobs.subscribe(job.id):
        job_fields = current_job.model_dump(mode="json", include=set(JobView.model_fields))
        if not current_job.is_active:
            yield ServerSentEvent(event=current_job.status, data=job_fields)
            return
        partial_chapters = job_fields["progress"].pop("chapters")
        if progress != (progress := {"status": current_job.status} | job_fields["progress"]):
            yield ServerSentEvent(event="progress", data=progress)
        if chapters != (chapters := partial_chapters):
            yield ServerSentEvent(event="chapters", data={"chapters": chapters})
    yield ServerSentEvent(event="deleted", data={})


@router.post(JOB_PATH + "/cancel")
async def cancel_job(job: JobDependency, service: ServiceDependency) -> JobView:
    """Stop the work. The upload, and any chapters from an earlier run, are kept."""

    def mark_cancelled(job: Job) -> None:
        if not job.is_active and job.status != "cancelled":
            raise HTTPException(409, f"the job has ended: its status is {job.status}")
        job.release_lease("cancelled")

    cancelled = await service.jobs.update(job.id, mark_cancelled)
    service.metrics.finished.labels("cancelled").inc(job.is_active)
    service.scheduler.cancel_task(cancelled.ticket)
    await service.scheduler.finish_run(cancelled)
    return cancelled


@router.post(JOB_PATH + "/rerun", status_code=202)
async def rerun_job(job: JobDependency, service: ServiceDependency, changes: Rerun | None = None) -> JobView:
    """Write the chapters again with these options changed. Edits and the transcript are kept."""
    rerun = changes or Rerun.parse({})
    overrides = rerun.model_dump(exclude_unset=True, exclude={"revision", "keep_edits"})
    count_options = dict.fromkeys(("chapters", "starts", "titles"))
    previous_options = job.options.model_dump() | (count_options if overrides.keys() & count_options else {})
    options = Options.parse(previous_options | ({"highlights": None} if job.result else {}) | overrides)
    if (options.language, options.audio_track) != (job.options.language, job.options.audio_track):
        raise UsageError(
            f"changing to language={options.language!r}, audio_track={options.audio_track} needs a new job"
        )
    if options.glossary != job.options.glossary:
        check_options(options, service.settings, uses_asr=False)

    def select_edits(job: Job) -> None:
        require_current_revision(job, rerun.revision)
        edits = job.find_edits() if rerun.keep_edits and not rerun.titles else Edits()
        if rerun.starts:
            edits = Edits(chapters=[chapter for chapter in edits.chapters if chapter.start in rerun.starts])
        job.keeps_chapters, job.kept_edits = False, edits

    return await service.resubmit(job, options, select_edits)


@router.delete(JOB_PATH, status_code=204)
async def delete_job(job: JobDependency, service: ServiceDependency) -> None:
    """Cancel the job, and delete it with its upload and outputs."""
    service.scheduler.cancel_task(job.ticket)
    await run_in_thread(service.store.delete, job)
