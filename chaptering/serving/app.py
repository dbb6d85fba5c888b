"""The service as a Ray Serve application, for a cluster. cluster/serve.yaml names `build`."""

from typing import Any

from fastapi import FastAPI
from pydantic import Field
from ray import serve

from chaptering import storage
from chaptering.core.errors import UsageError
from chaptering.core.settings import Settings
from chaptering.presets import load_settings
from chaptering.serving.api import create_app
from chaptering.serving.config import ServiceConfig, get_api_key
from chaptering.serving.deployments import (
    HEALTH_CHECK_PERIOD_SECONDS,
    LOGGING_CONFIG,
    Hardware,
    RayWorkers,
    build_deployments,
)
from chaptering.serving.error_responses import RETRY_AFTER_SECONDS
from chaptering.serving.service import Service

_MAX_CONNECTIONS = 1000  # Per ingress. Each event stream holds one.


class Arguments(ServiceConfig):
    model: str | None = None  # The preset.
    config: str | None = None  # A settings file that overrides the preset.
    settings: dict[str, Any] = Field(default_factory=dict)  # Overrides of both.
    hardware: Hardware = Hardware()


class Ingress:
    def __init__(self, config: ServiceConfig, settings: Settings, handles: dict[str, Any]) -> None:
        api_key = get_api_key(required_for="serving on a cluster")
        self._service = Service(config, settings, RayWorkers(handles), api_key)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return create_app(self._service)


def build(args: dict[str, Any]) -> Any:
    arguments = Arguments.parse(args)
    if not storage.is_remote(arguments.store):
        raise UsageError(f"store={arguments.store!r} must be an s3:// prefix, which all nodes can access")
    settings = load_settings(arguments.model, arguments.config).with_overrides(**arguments.settings)
    ingress = serve.deployment(
        serve.ingress()(Ingress),
        name="ingress",
        ray_actor_options={"num_cpus": min(arguments.hardware.cpus, 1)},
        max_ongoing_requests=_MAX_CONNECTIONS,
        max_queued_requests=_MAX_CONNECTIONS // 10,
        backpressure_config={"retry_after_s": RETRY_AFTER_SECONDS},
        health_check_period_s=HEALTH_CHECK_PERIOD_SECONDS,
        logging_config=LOGGING_CONFIG,
    )
    pools = {
        pool: deployment.bind()
        for pool, deployment in build_deployments(settings, arguments.hardware).items()
    }
    return ingress.bind(
        ServiceConfig.parse(arguments.model_dump(include=set(ServiceConfig.model_fields))), settings, pools
    )
