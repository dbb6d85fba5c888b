"""The Ray Serve deployments that run the stages, and the `Workers` implementation that calls them."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import ray
from pydantic import Field
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import DeploymentUnavailableError

from chaptering.core.errors import SetupError
from chaptering.core.options import StrictModel
from chaptering.core.settings import Settings
from chaptering.execution.ray_internals import bind_serve_replica_to_loopback
from chaptering.execution.resources import compute_gpu_fraction, get_runtime_env
from chaptering.serving.config import is_loopback
from chaptering.serving.workers import MEDIA_POOL, Task, TaskEvents, run_task
from chaptering.stages import build_stages
from chaptering.stages.base import Stage

LOGGING_CONFIG = {"log_level": "WARNING", "enable_access_log": False}  # An access log would hold job ids.
HEALTH_CHECK_PERIOD_SECONDS = 2  # A dead replica is replaced only once a check has found it.
_TARGET_ONGOING_REQUESTS = 16  # This many recordings fill a replica's batches.
_MAX_DOWNSCALE_DELAY_SECONDS = 600  # Ray Serve's default, for every replica but the last.
_DRAIN_TIMEOUT_SECONDS = 3600  # A replica finishes its tasks before it is scaled down.


class Hardware(StrictModel):
    cpus: float = Field(default=4, ge=0)  # For each replica that holds a model.
    gpu_gigabytes: float = Field(default=0, ge=0)  # The memory of one GPU; 0 without GPUs.
    max_replicas: int = Field(default=1, ge=1)  # Per deployment.
    idle_seconds: float = Field(default=900, ge=0)  # The delay before scaling to zero.


class Replica:
    """Runs each task on its own thread, so that concurrent tasks share the engines' batches."""

    def __init__(self) -> None:
        if is_loopback(ray.util.get_node_ip_address()):
            bind_serve_replica_to_loopback()

    async def run_task(self, task: Task[Any]) -> TaskEvents:
        async with aclosing(run_task(task)) as events:
            async for event in events:
                yield event


def build_deployments(settings: Settings, hardware: Hardware) -> dict[str, Any]:
    """Return one deployment per pool, keyed by pool name."""
    stages_by_pool: dict[str, list[Stage]] = {}
    for stage in build_stages(settings):
        stages_by_pool.setdefault(stage.deployment, []).append(stage)
    return {pool: _build_deployment(pool, stages, hardware) for pool, stages in stages_by_pool.items()}


def _build_deployment(pool: str, stages: list[Stage], hardware: Hardware) -> Any:
    actor_options: dict[str, Any] = {
        "num_cpus": min(hardware.cpus, 1) if pool == MEDIA_POOL else hardware.cpus,
        "num_gpus": compute_gpu_fraction(stages, hardware.gpu_gigabytes),
    }
    if runtime_env := get_runtime_env(stages):
        actor_options["runtime_env"] = runtime_env
    return serve.deployment(
        Replica,
        name=pool,
        ray_actor_options=actor_options,
        # Queued requests can go to a new replica; with one replica, queueing has no benefit.
        max_ongoing_requests=2 * _TARGET_ONGOING_REQUESTS
        if hardware.max_replicas > 1
        else 16 * _TARGET_ONGOING_REQUESTS,
        autoscaling_config={
            "min_replicas": int(pool == MEDIA_POOL),
            "max_replicas": hardware.max_replicas,
            "target_ongoing_requests": _TARGET_ONGOING_REQUESTS,
            "downscale_delay_s": min(hardware.idle_seconds, _MAX_DOWNSCALE_DELAY_SECONDS),
            "downscale_to_zero_delay_s": hardware.idle_seconds,
        },
        health_check_period_s=HEALTH_CHECK_PERIOD_SECONDS,
        graceful_shutdown_timeout_s=_DRAIN_TIMEOUT_SECONDS,
        logging_config=LOGGING_CONFIG,
    )


@dataclass(frozen=True)
class RayWorkers:
    handles: dict[str, Any]

    async def __call__(self, pool: str, task: Task[Any]) -> TaskEvents:
        response = self.handles[pool].options(stream=True).run_task.remote(task)
        try:
            async for event in response:
                yield event
        except DeploymentUnavailableError as error:
            raise SetupError(f"the {pool} deployment could not start; Ray's logs say why") from error
        except RayError:
            return  # The missing `TaskResult` tells the caller that the replica was lost.
        except (asyncio.CancelledError, GeneratorExit):
            response.cancel()
            raise
