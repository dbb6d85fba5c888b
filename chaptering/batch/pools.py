"""Which stages share an actor, and the resources that each actor requests."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from chaptering.batch.config import BatchConfig
from chaptering.core.errors import SetupError, UsageError
from chaptering.execution.pipeline import MAX_CONCURRENT_RECORDINGS
from chaptering.execution.resources import (
    compute_gpu_fraction,
    compute_model_memory_gb,
    floor_resource,
    get_runtime_env,
)
from chaptering.stages.base import Stage

_MAX_CPUS_PER_ACTOR = 4  # Small models scale poorly beyond this.
_MEMORY_GB_PER_ACTOR = 5  # With all the light preset's models loaded.
_AUTOSCALING_HINT = "this cluster has none yet. If it autoscales, give its full size in --cpus and --gpus"
_GPUS_PER_LOAD_ACTOR = 10
_MIN_CONCURRENCY = 4
_MAX_AUDIO_STREAMS = 8  # Each keeps a decoder busy, and one alone fills a speech batch.


@dataclass(frozen=True)
class Capacity:
    """The cluster's maximum size."""

    cpus: float
    gpus: float
    node_cpus: float  # Of its largest node.
    gpu_memory_gb: float = math.inf  # It is known only if a GPU node is running.
    node_memory_gb: float = 0  # Ray's memory resource on that node, if it is running.


@dataclass(frozen=True)
class Pool:
    stages: tuple[str, ...]
    cpus: float  # For each actor.
    gpus: float
    max_actors: int
    max_concurrency: int  # Recordings per actor.
    decoder_cpus: float | None  # For each decoding task; None to decode in the actor.
    python: str | None

    @property
    def name(self) -> str:
        return "+".join(self.stages)


def plan_pools(job: BatchConfig, capacity: Capacity, input_count: int) -> list[Pool]:
    """Return the pools for `input_count` recordings, in order. One actor of each fits `capacity`."""
    device = job.settings.runtime.device
    gpus = capacity.gpus if device in ("auto", "cuda") else 0
    if device == "cuda" and not gpus:
        raise SetupError(f"the {job.settings.name} preset needs a CUDA GPU; {_AUTOSCALING_HINT}")
    if not capacity.cpus:
        raise SetupError(f"the job needs a CPU; {_AUTOSCALING_HINT}")
    has_capacity = gpus > 1 and capacity.cpus > len(job.stages)
    is_separate = job.layout == "separate" or (job.layout == "auto" and has_capacity)
    groups = _group_by_model(job) if is_separate else _group_colocated(job)
    gpu_memory_gb = job.gpu_gigabytes or min(compute_model_memory_gb(job.stages), capacity.gpu_memory_gb) or 1
    for group in groups if gpus else ():
        check_gpu_memory(group, gpu_memory_gb)
    gpu_fractions = [compute_gpu_fraction(group, gpu_memory_gb) if gpus else 0 for group in groups]
    if _count_required_gpus(gpu_fractions) > gpus:
        raise UsageError(
            f"these pools take {_count_required_gpus(gpu_fractions)} GPUs of {gpu_memory_gb:g} GB, "
            f"and this cluster has {gpus:g}; "
            "use --pools one, or give the memory of one GPU in --gpu-memory"
        )

    pools = []
    for group, gpu_fraction in zip(groups, gpu_fractions, strict=True):
        stage_names = tuple(stage.name for stage in group)
        # Decoders need cores too, so separate pools leave them one pool's allocation.
        pool_cpus = capacity.cpus / (len(groups) + is_separate)
        cpus = floor_resource(
            min(pool_cpus, _get_actor_cpus(group, capacity, input_count, is_separate, bool(gpu_fraction)))
        )
        max_actors = int(
            min(pool_cpus / cpus, gpus * (1 // gpu_fraction) if gpu_fraction else math.inf) + 1e-9
        )
        if stage_names == ("load",):  # Its queue is the whole job, yet it has little to do.
            max_actors = min(max_actors, 1 + int(gpus) // _GPUS_PER_LOAD_ACTOR)
        concurrency_limit = (
            _MAX_AUDIO_STREAMS
            if is_separate and stage_names == ("transcribe",)
            else MAX_CONCURRENT_RECORDINGS
        )
        max_concurrency = min(max(math.ceil(input_count / max_actors), _MIN_CONCURRENCY), concurrency_limit)
        python = get_runtime_env(group).get("py_executable")
        pools.append(
            Pool(
                stage_names,
                cpus,
                gpu_fraction,
                max_actors,
                max_concurrency,
                floor_resource(min(pool_cpus, 1)) if is_separate else None,
                python,
            )
        )
    return pools


def check_gpu_memory(stages: Sequence[Stage], gpu_memory_gb: float) -> None:
    """Raise `SetupError` if the models of `stages` cannot load together on one GPU.

    Only vLLM allocates all of its `gpu_gigabytes`, and an engine that is alone shrinks to fit its GPU.
    """
    engines = [engine for engine, _ in {stage.model_key for stage in stages if stage.model_key}]
    required_gb = compute_model_memory_gb(stages)
    if "vllm" in engines and len(engines) > 1 and required_gb > gpu_memory_gb:
        raise SetupError(
            f"{'+'.join(stage.name for stage in stages)} needs {required_gb:g} GB on one GPU, which has "
            f"{gpu_memory_gb:.3g} GB; use larger GPUs, --pools separate with more GPUs, "
            "or smaller models with a lower gpu_gigabytes"
        )


def describe_missing_resources(pools: Sequence[Pool], nodes: Sequence[Mapping[str, float]]) -> str | None:
    """Return what `nodes` lack to run one actor of each of `pools`, with the likely cause, or None."""
    required_gpus = _count_required_gpus([pool.gpus for pool in pools])
    if required_gpus > (gpu_count := sum(node.get("GPU", 0) for node in nodes)):
        return (
            f"GPUs (required {required_gpus}, running {gpu_count:g}); a node takes minutes to start, "
            "and if none does, check the cloud's GPU quota and spot capacity"
        )
    for pool in pools:
        if not any(node.get("CPU", 0) >= pool.cpus and node.get("GPU", 0) >= pool.gpus for node in nodes):
            return (
                f"a node with CPU={pool.cpus:g} and GPU={pool.gpus:g} for {pool.name}; a node takes minutes "
                "to start, and if none does, check the cluster's node types and the cloud's vCPU quota"
            )
    return None


def _group_colocated(job: BatchConfig) -> list[list[Stage]]:
    """Put all stages in one group, split after any stage that requires its own interpreter."""
    groups: list[list[Stage]] = [[]]
    for stage in job.stages:
        groups[-1].append(stage)
        if stage.python_executable:
            groups.append([])
    return [group for group in groups if group]


def _group_by_model(job: BatchConfig) -> list[list[Stage]]:
    """Group the stages that share a model, with those between them, if `job.layout` is `auto`."""
    groups: list[list[Stage]] = []
    for stage in job.stages:
        model = stage.model_key if job.layout == "auto" else None
        sharing_indices = (
            index
            for index, group in enumerate(groups)
            if model and model in {member.model_key for member in group}
        )
        first_index = next(sharing_indices, len(groups))
        groups[first_index:] = [[*(member for group in groups[first_index:] for member in group), stage]]
    return groups


def _get_actor_cpus(
    group: list[Stage], capacity: Capacity, input_count: int, is_separate: bool, has_gpu: bool
) -> float:
    if is_separate or has_gpu:
        return max(stage.cpus for stage in group)
    if any(stage.name == "write" and stage.gpu_gigabytes for stage in group):
        return capacity.node_cpus  # An LLM is too large to load several times on one node.
    # Throughput is highest with one actor per core, if there are enough inputs and memory.
    max_useful_actors = min(
        capacity.node_cpus,
        capacity.node_memory_gb // _MEMORY_GB_PER_ACTOR,
        input_count // MAX_CONCURRENT_RECORDINGS,
    )
    actor_count = max(math.ceil(capacity.node_cpus / _MAX_CPUS_PER_ACTOR), max_useful_actors)
    return capacity.node_cpus // actor_count or capacity.node_cpus


def _count_required_gpus(gpu_fractions: list[float]) -> int:
    """Return the number of GPUs that first-fit packing of `gpu_fractions` uses."""
    gpu_loads: list[float] = []
    for gpu_fraction in filter(None, gpu_fractions):
        index = next(
            (index for index, load in enumerate(gpu_loads) if load + gpu_fraction <= 1 + 1e-9), len(gpu_loads)
        )
        gpu_loads[index : index + 1] = [sum(gpu_loads[index : index + 1]) + gpu_fraction]
    return len(gpu_loads)
