"""Checks of what a batch needs. Each returns a one-line result, or raises a `ChapteringError`."""

import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from chaptering import storage
from chaptering.batch.config import BatchConfig
from chaptering.batch.inputs import Input, find_inputs
from chaptering.batch.pools import Capacity, describe_missing_resources, plan_pools
from chaptering.core.errors import ErrorCode, InputError, ModelError, SetupError, TransientError
from chaptering.core.settings import Settings, WriterSettings
from chaptering.engines.llm.base import GenerationRequest, fetch_adapter, load_language_model
from chaptering.engines.model_files import get_model_revision, translate_load_errors
from chaptering.execution.preflight import check_environment
from chaptering.execution.ray_session import open_ray_session
from chaptering.execution.resources import get_gpu_memory_gb
from chaptering.stages.dependencies import uses_selector

_SAMPLE_SIZE = 5
_PLANNED_INPUT_COUNT = 1000  # It affects the sizes of pools, but not whether they fit.


def iter_checks(job: BatchConfig) -> Iterator[tuple[str, Callable[[], str]]]:
    """Yield the name and the function of each check. A `job` without a source has no storage checks."""
    if os.environ.get("RAY_ADDRESS"):
        yield "cluster", partial(_check_cluster, job)
    else:
        yield "host", partial(_check_host, job)
    for name in _list_models(job):
        yield f"model {name}", partial(_check_model, name)
    for role, writer in _get_writers(job.settings).items():
        if writer.engine == "openai":
            yield f"{role} server", partial(_check_llm_server, writer, job.settings)
        elif writer.adapter and writer.engine != "light":
            yield f"{role} adapter", partial(_check_adapter, writer.adapter, writer.adapter_folder)
    if job.source:
        yield "SOURCE", partial(_check_source, job)
        yield "DEST", partial(_check_destination, job.output_location)


def check_llm_servers(settings: Settings) -> None:
    """Raise `SetupError` for a rejected key or an unknown model. Workers retry or record other errors."""
    for writer in _get_writers(settings).values():
        if writer.engine == "openai":
            with suppress(TransientError, ModelError):
                _check_llm_server(writer, settings)


def check_read_access(inputs: Sequence[Input]) -> None:
    """Raise `SetupError` if reading is denied for each of an evenly spaced sample of `inputs`."""
    errors = _read_sample(inputs)
    if errors and all(error and error.code == ErrorCode.ACCESS_DENIED for error in errors):
        raise SetupError(
            f"none of {len(errors)} sampled inputs can be read ({errors[0]}); "
            "on S3 that needs s3:GetObject, and kms:Decrypt for a bucket with its own key"
        )


def _read_sample(inputs: Sequence[Input]) -> list[InputError | None]:
    """Read one byte of a few non-empty `inputs`, and return the error of each, if any."""
    locations = [input.source for input in inputs if input.size] or [input.source for input in inputs]
    errors: list[InputError | None] = []
    for location in locations[:: len(locations) // _SAMPLE_SIZE or 1][:_SAMPLE_SIZE]:
        try:
            storage.read_range(location, 0, 0)
            errors.append(None)
        except InputError as error:
            errors.append(error)
    return errors


def _get_writers(settings: Settings) -> dict[str, WriterSettings]:
    return {"writer": settings.writer} | ({"selector": settings.selector} if uses_selector(settings) else {})


def _list_models(job: BatchConfig) -> list[str]:
    names: list[str] = []
    for stage in job.stages:
        if stage.engine == "light":
            names += stage.list_unpinned_models()
        elif stage.model and stage.engine not in ("none", "openai", "whisperx"):
            names.append(stage.model)
    return list(dict.fromkeys(names))


def _check_host(job: BatchConfig) -> str:
    import torch

    check_environment(job.settings, {stage.engine for stage in job.stages if not stage.python_executable})
    cpus, gpus = os.cpu_count() or 1, torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not gpus:
        return f"{cpus} CPUs, no CUDA GPU"
    gpu_memory_gb = get_gpu_memory_gb()
    plan_pools(job, Capacity(cpus, gpus, cpus, gpu_memory_gb), _PLANNED_INPUT_COUNT)
    return f"{cpus} CPUs, {gpus} GPUs of {gpu_memory_gb:.0f} GB, CUDA {torch.version.cuda}"


def _check_cluster(job: BatchConfig) -> str:
    try:
        with open_ray_session():
            from chaptering.batch import ray_executor

            capacity, nodes = ray_executor.get_capacity(job), ray_executor.list_node_resources()
    except ConnectionError as error:
        raise SetupError(f"cannot connect to RAY_ADDRESS: {error}") from error
    missing_resources = describe_missing_resources(plan_pools(job, capacity, _PLANNED_INPUT_COUNT), nodes)
    size = f"up to {capacity.cpus:g} CPUs and {capacity.gpus:g} GPUs"
    return f"{size}; a job would wait for {missing_resources}" if missing_resources else size


def _check_model(name: str) -> str:
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    if Path(name).is_dir():
        if not Path(name, "config.json").is_file():
            raise SetupError(f"{name} has no config.json")
        return "a local directory"
    if get_model_revision(name) and not os.environ.get("RAY_ADDRESS"):  # New nodes have no cache.
        return "cached"
    with translate_load_errors(name):
        get_hf_file_metadata(hf_hub_url(name, "config.json"))
    return "the hub allows its download"


def _check_adapter(location: str, subdirectory: str | None) -> str:
    fetch_adapter(location, subdirectory)
    return "readable"


def _check_llm_server(writer: WriterSettings, settings: Settings) -> str:
    model = load_language_model(writer, settings.runtime)
    model.generate(GenerationRequest("Reply with OK.", max_new_tokens=16))
    context = f", with a context of {model.max_context_tokens:,} tokens" if model.max_context_tokens else ""
    return f"{writer.model} responds{context}"


def _check_source(job: BatchConfig) -> str:
    errors = _read_sample(find_inputs(replace(job, limit=_SAMPLE_SIZE)))
    if first_error := next(filter(None, errors), None):
        raise first_error
    return f"listed, and read a sample of {len(errors)}"


def _check_destination(output_location: str) -> str:
    directory = storage.join(output_location, "stages", "doctor")
    location = storage.join(directory, secrets.token_hex(8))
    storage.write_bytes(location, b"doctor")
    try:
        storage.read_bytes(location)
        list(storage.list_files(directory))
    finally:
        storage.delete(location)
    return "wrote, read, listed and deleted a file"
