"""The FastAPI application."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.responses import FileResponse

from chaptering.serving.config import API_KEY_VARIABLE
from chaptering.serving.error_responses import HANDLED_EXCEPTIONS, Refusal, build_error_response
from chaptering.serving.middleware import SecurityMiddleware
from chaptering.serving.routes import (
    chapters,
    jobs,
    media,
    revisions,
    status,
    suggestions,
    transcript,
    uploads,
)
from chaptering.serving.service import Service

_PAGE_DIRECTORY = Path(__file__).parent / "page"
_API_KEY_DESCRIPTION = f"The value of {API_KEY_VARIABLE}. A service without one ignores this header."


def create_app(service: Service) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with service.run():
            yield

    app = FastAPIOffline(
        title="chaptering",
        summary="Timed, titled chapters for long videos and podcasts.",
        version=version("chaptering"),
        lifespan=lifespan,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
        swagger_ui_parameters={"validatorUrl": None},
        separate_input_output_schemas=False,
        responses={
            code: {"model": Refusal, "description": "The cause in one line, and its code."}
            for code in ("4XX", "5XX")
        },
        exception_handlers=dict.fromkeys(HANDLED_EXCEPTIONS, build_error_response),
    )
    app.state.service = service
    app.add_middleware(
        SecurityMiddleware,
        api_key=service.api_key,
        metrics=service.metrics,
        upload_origin=service.uploads.get_origin(),
    )
    # This only documents the scheme in OpenAPI; `SecurityMiddleware` checks the key.
    auth_dependencies = [Depends(HTTPBearer(auto_error=False, description=_API_KEY_DESCRIPTION))]
    for module in (jobs, uploads, chapters, revisions, suggestions, transcript, media, status):
        app.include_router(module.router, dependencies=auth_dependencies)
    app.include_router(status.probes)
    app.webhooks.include_router(jobs.webhooks)
    app.mount("/page", StaticFiles(directory=_PAGE_DIRECTORY))
    app.get("/", include_in_schema=False)(lambda: FileResponse(_PAGE_DIRECTORY / "index.html"))
    return app
