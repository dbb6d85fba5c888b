"""The pools as Ray Data actors. Import this inside `open_ray_session`."""

import logging
import math
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import ray
import ray.data
from ray.exceptions import RayError, RayTaskError, WorkerCrashedError

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.output_layout import OutputLayout
from chaptering.batch.plan import Task
from chaptering.batch.pools import Capacity, Pool, describe_missing_resources
from chaptering.batch.report import BatchReport
from chaptering.batch.watchdog import CrashCounter, Watchdog
from chaptering.batch.worker import Worker, WorkItem
from chaptering.core.errors import (
    ChapteringError,
    ErrorCode,
    InputError,
    SetupError,
    TransientError,
    format_error,
)
from chaptering.execution.preflight import check_environment
from chaptering.execution.ray_internals import get_backpressure_options
from chaptering.execution.ray_session import configure_ray_data
from chaptering.execution.resources import BYTES_PER_GB, get_gpu_memory_gb
from chaptering.execution.retry import MAX_CRASHES, call_with_retry

# Each recording is a block of its own, so that a long one delays no other. The driver keeps a few
# kilobytes for each block until its dataset ends, so a large job is several datasets.
_INPUTS_PER_DATASET = 50_000
_DEFAULT_NODE_CPUS = 4
_DECODER_PREFETCH_COUNT = 4
_NODE_POLL_INTERVAL_SECONDS = 15


def list_node_resources() -> list[dict[str, float]]:
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


@contextmanager
def monitor_resources(pools: Sequence[Pool], report: BatchReport) -> Iterator[None]:
    """Keep `report.waiting_for` current, because Ray waits silently for nodes that may never start."""
    stopped = threading.Event()

    def poll_nodes() -> None:
        while not stopped.wait(_NODE_POLL_INTERVAL_SECONDS):
            report.waiting_for = describe_missing_resources(pools, list_node_resources())

    thread = threading.Thread(target=poll_nodes, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        report.waiting_for = None


def get_capacity(job: BatchConfig) -> Capacity:
    """Return the cluster's capacity. The autoscaler does not expose its maximum, so `job` gives that."""
    nodes = list_node_resources()
    cpus, gpus = ([node.get(name, 0) for node in nodes] for name in ("CPU", "GPU"))
    gpu_probe = ray.remote(get_gpu_memory_gb).options(num_cpus=0, num_gpus=0.01)
    gpu_memory_gb = ray.get(gpu_probe.remote()) if any(gpus) and job.gpus != 0 else 0
    return Capacity(
        sum(cpus) if job.cpus is None else job.cpus,
        sum(gpus) if job.gpus is None else job.gpus,
        max(cpus) or _DEFAULT_NODE_CPUS,
        gpu_memory_gb or math.inf,
        nodes[cpus.index(max(cpus))].get("memory", 0) / BYTES_PER_GB if any(cpus) else 0,
    )


def execute_tasks(job: BatchConfig, pools: Sequence[Pool], tasks: Sequence[Task]) -> Iterator[WorkItem]:
    """Run `tasks` through `pools`, and yield each work item when it completes, in any order."""
    _configure_context(job)
    driver_node = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}  # It outlives any worker.
    crash_counter = ray.remote(CrashCounter).options(num_cpus=0, label_selector=driver_node).remote()
    try:
        for offset in range(0, len(tasks), _INPUTS_PER_DATASET):
            rows = [
                {"item": pickle.dumps(WorkItem.from_task(task, job.options))}
                for task in tasks[offset : offset + _INPUTS_PER_DATASET]
            ]
            dataset = ray.data.from_items(rows, override_num_blocks=len(rows))
            for pool in pools:
                dataset = _map_with_pool(dataset, job, pool, crash_counter)
            with closing(iter(dataset.iter_batches(batch_size=None, prefetch_batches=0))) as blocks:
                yield from (pickle.loads(item) for block in blocks for item in block["item"])
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        raise cause if isinstance(cause, ChapteringError) else SetupError(format_error(cause)) from None
    finally:
        ray.kill(crash_counter)


def _configure_context(job: BatchConfig) -> None:
    configure_ray_data()
    context = ray.data.DataContext.get_current()
    # Ray Data would request twice its resources, and the autoscaler drops a request that it cannot fill.
    limits = ray.data.ExecutionResources.for_limits(cpu=job.cpus, gpu=job.gpus)
    context.execution_options.resource_limits = limits
    context.max_consecutive_actor_init_deaths = MAX_CRASHES
    context.raise_original_map_exception = True
    # Recordings queue in the pool, not behind a busy actor, so utilization never passes 1.
    context.autoscaling_config.actor_pool_util_upscaling_threshold = 0.9
    context.autoscaling_config.actor_pool_util_downscaling_threshold = 0.25
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":  # Its log files still get everything.
            handler.setLevel(logging.CRITICAL)


def _map_with_pool(dataset: Any, job: BatchConfig, pool: Pool, crash_counter: Any) -> Any:
    return dataset.map(
        type(pool.name, (_Actor,), {}),  # Ray shows the class's name.
        fn_constructor_args=(job, pool, crash_counter),
        compute=ray.data.ActorPoolStrategy(
            min_size=1,
            max_size=pool.max_actors,
            max_tasks_in_flight_per_actor=pool.max_concurrency,
            max_concurrent_calls_per_actor=pool.max_concurrency,
            enable_true_multi_threading=True,
        ),
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
        runtime_env={"py_executable": pool.python} if pool.python else None,
    )


class _Actor:
    def __init__(self, job: BatchConfig, pool: Pool, crash_counter: Any) -> None:
        stages = [stage for stage in job.stages if stage.name in pool.stages]
        for stage in stages:
            if pool.decoder_cpus and hasattr(stage, "decode"):
                stage.decode = partial(_decode_remotely, pool.decoder_cpus, stage.decode)
        self._job, self._pool, self._stages, self._is_checked = job, pool, stages, False
        self._worker = Worker(
            job,
            stages,
            Watchdog(lambda key, delta: ray.get(crash_counter.add.remote(key, delta)), pool.max_actors),
        )

    def __call__(self, row: dict[str, bytes]) -> dict[str, bytes]:
        if not self._is_checked:  # An error in `__init__` would be retried, not reported.
            self._check_node()
            self._is_checked = True
        return {"item": pickle.dumps(self._worker(pickle.loads(row["item"])))}

    def _check_node(self) -> None:
        job = self._job
        report_location = OutputLayout(job.output_location).report
        if not call_with_retry(lambda: storage.stat(report_location), job.retry_timeout_seconds):
            raise SetupError(
                f"a worker cannot see {job.output_location}; use s3://, or a directory that every node shares"
            )
        if self._pool.gpus or job.settings.runtime.device != "cuda":
            check_environment(job.settings, {stage.engine for stage in self._stages})


def _decode_remotely(
    cpus: float, decode: Callable[..., Iterable[Any]], media: str, *decode_arguments: Any
) -> Iterator[Any]:
    """Run `decode` as a task with `cpus` on a CPU worker, prefetching a few chunks or frames."""
    references = _run_decoder.options(num_cpus=cpus).remote(decode, media, *decode_arguments)
    try:
        for reference in references:
            if isinstance(decoded_value := ray.get(reference), Exception):
                raise decoded_value
            yield decoded_value
    except WorkerCrashedError:
        cause = f"crashed its decoder {MAX_CRASHES} times, and was quarantined"
        raise InputError(media, cause, ErrorCode.WORKER_CRASHED) from None
    except RayError as error:
        raise TransientError(f"its decoder was lost: {type(error).__name__}") from error
    finally:
        ray.cancel(references)


@ray.remote(max_retries=MAX_CRASHES - 1, **get_backpressure_options(_DECODER_PREFETCH_COUNT))
def _run_decoder(decode: Callable[..., Iterable[Any]], *arguments: Any) -> Iterator[Any]:
    try:
        yield from decode(*arguments)
    except Exception as error:  # As a value it keeps its own type and message.
        yield error
