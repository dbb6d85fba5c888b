"""Runs the service on one host: deployments on a private Ray instance, the ingress in this process.

Ray Serve's proxy buffers request and response bodies without backpressure, so a slow disk or
client costs memory. The proxy is therefore disabled.
"""

import logging
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress

from chaptering.core.errors import SetupError
from chaptering.core.settings import Settings
from chaptering.execution.preflight import check_environment
from chaptering.execution.ray_session import open_ray_session
from chaptering.execution.resources import get_gpu_memory_gb
from chaptering.serving.config import ServiceConfig, create_webhook_signer, get_api_key, is_loopback
from chaptering.serving.reaper import reap_descendants
from chaptering.serving.workers import Workers
from chaptering.stages import build_stages

_OBJECT_STORE_BYTES = 256 * 2**20  # Only transcripts and thumbnails pass through it.
_SHUTDOWN_TIMEOUT_SECONDS = 5  # For in-flight requests. Running jobs are requeued.


def serve_locally(
    config: ServiceConfig, settings: Settings, host: str, port: int, on_ready: Callable[[str], None]
) -> None:
    """Serve until interrupted, calling `on_ready` with the service's URL after startup."""
    api_key = get_api_key(required_for=None if is_loopback(host) else f"listening on {host}")
    if config.allow_callbacks:
        create_webhook_signer()  # Fail on a missing secret before Ray starts.
    stages = build_stages(settings)
    check_environment(settings, {stage.engine for stage in stages if not stage.python_executable})

    import psutil
    import uvicorn

    from chaptering.serving.api import create_app
    from chaptering.serving.service import Service
    from chaptering.serving.store import JobStore

    JobStore(config.store).list_queue_keys()  # Fail on an unreachable store before Ray starts.
    os.environ.pop("RAY_ADDRESS", None)  # Another cluster's nodes would not see this machine's store.
    os.environ.setdefault("OMP_NUM_THREADS", str(psutil.cpu_count(logical=False) or 1))  # Ray's default is 1.
    os.environ.setdefault("PYTHONWARNINGS", "ignore::DeprecationWarning")  # Serve warns about itself.
    with (
        suppress(KeyboardInterrupt),
        _create_listener(host, port) as listener,
        reap_descendants(),
        open_ray_session(num_cpus=0, object_store_memory=_OBJECT_STORE_BYTES),
    ):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        app = create_app(Service(config, settings, _deploy_pools(settings), api_key))
        on_ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server_config = uvicorn.Config(
            app, log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS
        )
        uvicorn.Server(server_config).run([listener])


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise SetupError(f"cannot listen on {host}, port {port}: {error.strerror}") from error


def _deploy_pools(settings: Settings) -> Workers:
    import ray
    from ray import serve

    from chaptering.serving.deployments import LOGGING_CONFIG, Hardware, RayWorkers, build_deployments

    gpu_count = int(ray.cluster_resources().get("GPU", 0)) if settings.runtime.device != "cpu" else 0
    pools = build_deployments(
        settings, Hardware(cpus=0, gpu_gigabytes=get_gpu_memory_gb() if gpu_count else 0)
    )
    if (required_gpus := sum(pool.ray_actor_options["num_gpus"] for pool in pools.values())) > gpu_count:
        raise SetupError(f"the models require {required_gpus:.1f} GPUs, but this host has {gpu_count}")
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    serve.start(proxy_location="Disabled", logging_config=LOGGING_CONFIG)
    targets = [serve.RunTarget(pool.bind(), name, route_prefix=None) for name, pool in pools.items()]
    return RayWorkers(dict(zip(pools, serve.run_many(targets), strict=True)))
