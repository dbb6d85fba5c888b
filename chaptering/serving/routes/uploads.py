"""Routes for direct uploads to an S3 store."""

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from chaptering.core.errors import UsageError
from chaptering.serving.routes import ServiceDependency
from chaptering.serving.submissions import get_display_name
from chaptering.serving.uploads import UploadView
from chaptering.serving.workers import run_in_thread

router = APIRouter(tags=["uploads"])


class UploadRequest(BaseModel, extra="forbid"):
    name: str = Field(min_length=1, max_length=1000, description="The file's name, with its extension.")
    size: int = Field(gt=0, description="The file's size in bytes.")


@router.post("/v1/uploads", status_code=201)
async def create_upload(file: UploadRequest, service: ServiceDependency) -> UploadView:
    """Start an upload that goes straight to the S3 store."""
    if not service.uploads.is_supported:
        raise UsageError("direct uploads need an s3:// store; send the `file` to POST /v1/jobs")
    if file.size > (max_megabytes := service.config.presigned_upload_limit_mb) * 1e6:
        raise HTTPException(413, f"size={file.size} is larger than the limit of {max_megabytes:g} MB")
    return await run_in_thread(service.uploads.create, get_display_name(file.name), file.size)


@router.delete("/v1/uploads/{id}", status_code=204)
async def abort_upload(id: str, service: ServiceDependency) -> None:
    """Delete an upload that no job uses."""
    await run_in_thread(service.uploads.abort, id)
