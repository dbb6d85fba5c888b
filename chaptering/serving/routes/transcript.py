"""The route that gives an existing job a transcript."""

import secrets
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request

from chaptering import storage
from chaptering.core.errors import UsageError
from chaptering.core.recording import Recording
from chaptering.formats.transcripts import TRANSCRIPT_SUFFIXES
from chaptering.serving.job import Job, JobView
from chaptering.serving.routes import JOB_PATH, JobDependency, ServiceDependency, require_media
from chaptering.serving.routes.jobs import cancel_job
from chaptering.serving.store import translate_store_errors
from chaptering.serving.workers import run_in_thread

router = APIRouter(tags=["jobs"])

_FILE_BODY = {"requestBody": {"required": True, "content": {"application/octet-stream": {}}}}


@router.put(JOB_PATH + "/transcript", status_code=202, openapi_extra=_FILE_BODY)
async def replace_transcript(
    request: Request,
    job: JobDependency,
    service: ServiceDependency,
    name: Annotated[str, Query(description="The file's name, whose extension gives its format.")],
) -> JobView:
    """Use the body as the media's transcript, and write the chapters again. Edits are kept."""
    if (suffix := storage.get_suffix(name)) not in TRANSCRIPT_SUFFIXES:
        raise UsageError(f"name: expected one of the extensions {', '.join(sorted(TRANSCRIPT_SUFFIXES))}")
    options = job.options.model_copy(update={"highlights": None}) if job.result else job.options
    location = service.store.get_file_location(job.id, f"transcript-{secrets.token_hex(4)}{suffix}")
    recording = Recording(job.name, require_media(job, service), options, location)
    await run_in_thread(translate_store_errors()(storage.write_bytes), location, await request.body())
    try:  # The job is unchanged until the transcript has been read and checked against the audio.
        with service.redact_store_paths(job.id, job.name):
            for stage in (service.executor.load_stage, *service.executor.stages):
                if "transcript" in stage.output_fields or stage is service.executor.load_stage:
                    await service.executor.run_stage(stage, recording)
    finally:
        await run_in_thread(storage.delete, location)
    recording.source = job.source
    with suppress(HTTPException):  # The job has already ended.
        await cancel_job(job, service)
    await run_in_thread(service.store.save_recording, job.id, recording)

    def keep_edits(job: Job) -> None:
        job.keeps_chapters, job.kept_edits = False, job.find_edits()

    return await service.resubmit(job, options, keep_edits)
