"""What a worker that runs some stages requests from Ray. Memory is in gigabytes of 10**9 bytes."""

import math
from collections.abc import Iterable

from chaptering.stages.base import Stage

BYTES_PER_GB = 1e9
_LIGHT_MODELS_GB = 1


def get_gpu_memory_gb() -> float:
    """Return the total memory of this host's first CUDA GPU, or 0 if it has none."""
    import torch

    return torch.cuda.get_device_properties(0).total_memory / BYTES_PER_GB if torch.cuda.is_available() else 0


def compute_model_memory_gb(stages: Iterable[Stage]) -> float:
    """Return the GPU memory that `stages` use in one process, counting a shared model once."""
    memory_by_model = {
        stage.model_key: _LIGHT_MODELS_GB if stage.engine == "light" else stage.gpu_gigabytes
        for stage in stages
    }
    return sum(memory_by_model.values())


def compute_gpu_fraction(stages: Iterable[Stage], gpu_memory_gb: float) -> float:
    """Return the fraction of a GPU with `gpu_memory_gb` that `stages` reserve, or 0 if that is 0."""
    return floor_resource(min(compute_model_memory_gb(stages) / gpu_memory_gb, 1)) if gpu_memory_gb else 0


def floor_resource(amount: float) -> float:
    """Round `amount` down, so that the parts still fit the total. Above 1, Ray accepts only integers."""
    return math.floor(amount) if amount >= 1 else math.floor(amount * 1000) / 1000


def get_runtime_env(stages: Iterable[Stage]) -> dict[str, str]:
    """Return Ray's `runtime_env` for a worker that runs `stages`."""
    executables = [stage.python_executable for stage in stages if stage.python_executable]
    return {"py_executable": executables[0]} if executables else {}
