"""Runs a function on Ray Train workers. Import it inside `open_ray_session`."""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import ray
from ray.data import Dataset, ExecutionOptions
from ray.train import DataConfig, FailureConfig, LoggingConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer

from chaptering import storage
from chaptering.core.errors import ChapteringError, SetupError, UsageError, format_error
from chaptering.core.settings import RuntimeSettings

ReturnValue = TypeVar("ReturnValue")

_MAX_RESTARTS = 3


@dataclass(frozen=True)
class WorkerPlan:
    count: int
    cpus: float  # Per worker.
    gpu: bool


def plan_workers(runtime: RuntimeSettings, count: int | None = None) -> WorkerPlan:
    """Plan `count` workers: by default one per GPU or, without GPUs, one with all of a node's CPUs."""
    resources = ray.cluster_resources()
    gpu_count = int(resources.get("GPU", 0))
    if runtime.device == "cuda" or (runtime.device == "auto" and gpu_count):
        count = count or gpu_count or 1
        if count > gpu_count and not os.environ.get("RAY_ADDRESS"):  # Only a cluster can autoscale.
            raise SetupError(
                f"device={runtime.device} needs {count} GPUs for training; this host has {gpu_count}"
            )
        return WorkerPlan(count, 1, gpu=True)
    count = count or 1
    node_cpus = [node["Resources"].get("CPU", 0) for node in ray.nodes() if node["Alive"]]
    feasible_cpu_counts = (
        cpu_count
        for cpu_count in range(int(max(node_cpus)), 0, -1)
        if sum(capacity // cpu_count for capacity in node_cpus) >= count
    )
    return WorkerPlan(
        count, next(feasible_cpu_counts, min(1, int(100 * sum(node_cpus) / count) / 100) or 1), gpu=False
    )


def launch_workers(
    worker_function: Callable[[], ReturnValue],
    output: str,
    workers: WorkerPlan,
    datasets: dict[str, Dataset] | None = None,
) -> ReturnValue:
    """Call `worker_function` on every worker in one torch process group, and return rank 0's result.

    If a worker crashes, all restart, so the function should resume from its own checkpoint. Each worker
    gets every row of `datasets`, in order, from `ray.train.get_dataset_shard(name)`.
    """

    def run_worker() -> ReturnValue | UsageError:
        logging.getLogger().setLevel(logging.WARNING)  # Ray Train would show every library's INFO lines.
        try:
            return worker_function()
        except UsageError as error:  # It is deterministic, so a restart cannot help.
            return error

    trainer = TorchTrainer(
        run_worker,
        scaling_config=ScalingConfig(
            num_workers=workers.count, use_gpu=workers.gpu, resources_per_worker={"CPU": workers.cpus}
        ),
        run_config=RunConfig(
            name="ray",
            storage_path=storage.make_absolute(output),
            failure_config=FailureConfig(max_failures=_MAX_RESTARTS),
            logging_config=LoggingConfig(log_level="WARNING"),
        ),
        # The workers reserve every CPU, so the datasets are materialized first.
        datasets={name: dataset.materialize() for name, dataset in (datasets or {}).items()},
        dataset_config=DataConfig(
            datasets_to_split=[], execution_options=ExecutionOptions(preserve_order=True)
        ),
    )
    try:
        result = trainer.fit().return_value
    except TrainingFailedError as error:
        causes: list[Any] = [*getattr(error, "worker_failures", {}).values(), error]
        internal_errors = (cause for cause in causes if isinstance(cause, ChapteringError))
        raise next(internal_errors, ChapteringError(f"training failed: {format_error(causes[0])}")) from error
    if isinstance(result, UsageError):
        raise result
    return result
