from typing import Annotated

from typer import Option

from chaptering.cli import arguments
from chaptering.core.console import console
from chaptering.serving.config import API_KEY_VARIABLE, WEBHOOK_SECRET_VARIABLE, ServiceConfig

_DEFAULTS = {name: field.default for name, field in ServiceConfig.model_fields.items()}


def serve(
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help=f"Any but loopback needs a key in {API_KEY_VARIABLE}.")
    ] = "127.0.0.1",
    port: Annotated[
        int, Option("--port", metavar="N", min=0, max=65535, help="0 selects a free port.")
    ] = 8000,
    store: Annotated[
        str, Option("--store", metavar="PATH", help="A directory or s3:// prefix for jobs and uploads.")
    ] = _DEFAULTS["store"],
    model: arguments.Model = None,
    config: arguments.Config = None,
    llm: arguments.Llm = None,
    llm_url: arguments.LlmUrl = None,
    allow_source: Annotated[
        list[str] | None, Option(metavar="PREFIX", help="An s3:// or https:// prefix that requests may read.")
    ] = None,
    allow_callback: Annotated[
        list[str] | None,
        Option(
            metavar="URL_PREFIX", help=f"A prefix that webhooks may call. Needs {WEBHOOK_SECRET_VARIABLE}."
        ),
    ] = None,
    max_upload_mb: Annotated[float, Option(metavar="N", help="Maximum upload size.")] = _DEFAULTS[
        "max_upload_mb"
    ],
    max_presigned_upload_mb: Annotated[
        float | None, Option(metavar="N", help="Maximum size of a direct upload to S3, if it differs.")
    ] = None,
    max_hours: Annotated[float, Option(metavar="N", help="Maximum duration.")] = _DEFAULTS["max_hours"],
    max_queue: Annotated[int, Option(metavar="N", help="Maximum unfinished jobs.")] = _DEFAULTS["max_queue"],
    max_running: Annotated[int, Option(metavar="N", help="Maximum concurrent jobs.")] = _DEFAULTS[
        "max_running"
    ],
    max_direct: Annotated[int, Option(metavar="N", help="Maximum concurrent direct requests.")] = _DEFAULTS[
        "max_direct"
    ],
    keep_days: Annotated[
        float | None, Option(metavar="N", help="Delete uploads after N days. Chapters are kept.")
    ] = None,
) -> None:
    """Start the HTTP service and its page for reviewing chapters."""
    from chaptering.serving.local import serve_locally

    limits = {
        "max_upload_mb": max_upload_mb,
        "max_presigned_upload_mb": max_presigned_upload_mb,
        "max_hours": max_hours,
        "max_queue": max_queue,
        "max_running": max_running,
        "max_direct": max_direct,
    }
    prefixes = {"allow_sources": allow_source or (), "allow_callbacks": allow_callback or ()}
    serve_locally(
        ServiceConfig.parse({"store": store, "keep_days": keep_days} | prefixes | limits),
        arguments.build_settings(model, config, llm, llm_url),
        host,
        port,
        on_ready=lambda url: console.print(f"Serving on {url} (Ctrl-C stops it)"),
    )
