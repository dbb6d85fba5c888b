"""Routes for a job's media, thumbnails, embedded copy and highlight reel."""

import hashlib
from functools import partial
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from chaptering import storage
from chaptering.core.errors import UsageError
from chaptering.core.options import Reel
from chaptering.serving import tasks
from chaptering.serving.downloads import send_file
from chaptering.serving.job import Job, JobView
from chaptering.serving.previews import PREVIEW_FILE_NAME, PreviewStatus
from chaptering.serving.routes import (
    JOB_PATH,
    JobDependency,
    ServiceDependency,
    build_download_name,
    require_media,
    require_result,
)
from chaptering.serving.scheduler import REEL_FILE_NAME
from chaptering.serving.workers import run_in_thread

router = APIRouter(tags=["media"], default_response_class=Response)

SecondsQuery = Annotated[float, Query(ge=0, allow_inf_nan=False)]


class MediaCapabilities(BaseModel):
    is_browser_playable: bool = Field(description="If false, request a preview.")
    can_embed: bool = Field(description="Its container can hold chapters.")


@router.get(JOB_PATH + "/media")
async def get_media(request: Request, job: JobDependency, service: ServiceDependency) -> Response:
    """Download the original media. `Range` requests are supported."""
    return await send_file(request, require_media(job, service), job.name)


@router.get(JOB_PATH + "/capabilities", response_class=JSONResponse)
async def get_capabilities(job: JobDependency, service: ServiceDependency) -> MediaCapabilities:
    """Return what the media's container and codecs allow."""
    task = partial(tasks.get_capabilities, require_media(job, service))
    with service.redact_store_paths(job.id, job.name):
        return MediaCapabilities(**await service.run_media_task(task))


@router.post(JOB_PATH + "/preview", response_class=JSONResponse)
async def request_preview(job: JobDependency, service: ServiceDependency) -> PreviewStatus:
    """Start encoding a small copy that browsers play. Repeat the request until `is_ready`."""
    with service.redact_store_paths(job.id, job.name):
        return await service.previews.request(job, require_media(job, service))


@router.get(JOB_PATH + "/preview")
async def get_preview(request: Request, job: JobDependency, service: ServiceDependency) -> Response:
    """Download the preview as an MP4. `Range` requests are supported."""
    require_media(job, service)
    location = service.store.get_file_location(job.id, PREVIEW_FILE_NAME)
    if not await run_in_thread(storage.stat, location):
        raise HTTPException(404, "the job has no preview; POST to this route to encode one")
    return await send_file(request, location, build_download_name(job, ".preview.mp4"))


@router.get(JOB_PATH + "/thumbnail")
async def get_thumbnail(
    job: JobDependency, service: ServiceDependency, start: SecondsQuery, end: SecondsQuery
) -> Response:
    """Return a representative JPEG for the span from `start` to `end`, in seconds."""
    media = require_media(job, service)
    if job.plays != "video":
        raise HTTPException(404, "the media has no video stream")
    if not start < (end := min(end, job.duration)):
        raise UsageError(f"start={start:g} must be less than end={end:g} and within the video")
    with service.redact_store_paths(job.id, job.name):
        jpeg = await service.run_media_task(partial(tasks.create_thumbnail, media, start, end))
    return Response(jpeg, 200, {"Cache-Control": "private, max-age=86400"}, "image/jpeg")


@router.get(JOB_PATH + "/embedded")
async def get_embedded(request: Request, job: JobDependency, service: ServiceDependency) -> Response:
    """Download the media with the chapters embedded, without re-encoding."""
    media, chapters = require_media(job, service), require_result(job).chapters
    suffix = storage.get_suffix(media)
    name = f"embedded-{hashlib.sha256(repr(chapters).encode()).hexdigest()[:16]}{suffix}"
    copy_location = service.store.get_file_location(job.id, name)
    with service.redact_store_paths(job.id, job.name):
        if not await run_in_thread(storage.stat, copy_location):
            # One copy is kept for each job: that of its latest chapters.
            await run_in_thread(
                service.store.delete_files,
                job.id,
                lambda stored_name: stored_name == name or not stored_name.startswith("embedded-"),
            )
            await service.run_media_task(partial(tasks.write_embedded_copy, media, chapters, copy_location))
    return await send_file(request, copy_location, build_download_name(job, f".chapters{suffix}"))


@router.post(JOB_PATH + "/highlights", status_code=202, response_class=JSONResponse)
async def find_highlights(
    job: JobDependency, service: ServiceDependency, reel: Reel | None = None
) -> JobView:
    """Choose the video's highlights and cut their reel. The chapters stay as they are."""
    options = job.options.model_copy(update={"highlights": reel or Reel.parse({})})

    def keep_chapters(job: Job) -> None:
        job.keeps_chapters = job.result is not None

    return await service.resubmit(job, options, keep_chapters)


@router.get(JOB_PATH + "/reel")
async def get_reel(request: Request, job: JobDependency, service: ServiceDependency) -> Response:
    """Download the highlight reel as an MP4."""
    if not job.highlights:
        raise HTTPException(404, "the job has no highlights")
    return await send_file(
        request,
        service.store.get_file_location(job.id, REEL_FILE_NAME),
        build_download_name(job, ".highlights.mp4"),
    )
