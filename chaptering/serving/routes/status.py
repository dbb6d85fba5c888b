"""Routes for the service's description, session, metrics and health probes."""

import asyncio
import logging
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from chaptering.core.errors import ChapteringError
from chaptering.formats.chapters import FORMATS
from chaptering.formats.transcripts import TRANSCRIPT_SUFFIXES
from chaptering.serving import tasks
from chaptering.serving.middleware import COOKIE_NAME, derive_session_cookie
from chaptering.serving.routes import ServiceDependency
from chaptering.serving.submissions import MAX_JSON_MB
from chaptering.serving.workers import run_in_thread
from chaptering.stages.writers import create_writer

log = logging.getLogger(__name__)

router = APIRouter(tags=["service"])
probes = APIRouter(tags=["service"])

_READINESS_TIMEOUT_SECONDS = 10


@router.get("/v1/service")
async def describe_service(service: ServiceDependency) -> dict[str, Any]:
    """Return the preset, limits, unsupported options and export formats."""
    limits = service.config.model_dump(exclude={"store", "allow_sources", "allow_callbacks"})
    limits["max_presigned_upload_mb"] = service.config.presigned_upload_limit_mb
    return {
        "preset": service.settings.name,
        "limits": limits | {"max_json_mb": MAX_JSON_MB},
        "job_listing": bool(service.api_key),
        "direct_uploads": service.uploads.is_supported,
        "unsupported_options": create_writer(service.settings.writer, service.settings).unsupported_options,
        "transcript_suffixes": sorted(TRANSCRIPT_SUFFIXES),
        "formats": {name: format.label for name, format in FORMATS.items()},
    }


@router.post("/v1/session", status_code=204)
async def open_session(request: Request, response: Response, service: ServiceDependency) -> None:
    """Exchange the API key for a cookie, which only the review page can use."""
    if service.api_key:
        secure = request.url.scheme == "https"
        response.set_cookie(
            COOKIE_NAME,
            derive_session_cookie(service.api_key),
            httponly=True,
            samesite="strict",
            secure=secure,
        )


@router.get("/metrics", response_class=Response)
async def get_metrics(service: ServiceDependency) -> Response:
    return Response(generate_latest(service.metrics), media_type=CONTENT_TYPE_LATEST)


@probes.get("/healthz")
async def check_liveness() -> dict[str, str]:
    return {"status": "ok"}


@probes.get("/readyz")
async def check_readiness(service: ServiceDependency) -> dict[str, str]:
    """Check that the store and a replica respond. Models load on first use."""
    try:
        async with asyncio.timeout(_READINESS_TIMEOUT_SECONDS):
            await run_in_thread(service.store.list_queue_keys)
            await service.run_media_task(tasks.ping)
    except (ChapteringError, TimeoutError) as error:
        log.warning("not ready: %r", error)  # The cause may name the bucket, and this route needs no key.
        raise HTTPException(503, "the store or the replicas are unreachable") from error
    return {"status": "ready"}
