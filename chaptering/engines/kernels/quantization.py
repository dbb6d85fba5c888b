"""Packs the weights of linear layers for an x86 CPU, and quantizes them if it lacks bf16."""

from collections.abc import Collection

import torch
from torch import nn

from chaptering.core.settings import RuntimeSettings
from chaptering.engines.loading import resolve_device
from chaptering.engines.torch_internals import HalfLinear, Int8Linear


def supports_packed_linear(runtime: RuntimeSettings) -> bool:
    """Return whether `runtime` selects automatic precision on an x86 CPU with AVX2 or AVX-512."""
    is_x86_cpu = (
        torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
        and resolve_device(runtime).type == "cpu"
    )
    return is_x86_cpu and runtime.precision == "auto"


def quantize_model(
    model: nn.Module, runtime: RuntimeSettings, int8: Collection[str] = (), half: Collection[str] = ()
) -> None:
    """Pack each linear layer whose path contains a string in `int8` or `half`. bf16 weights stay bf16."""
    for path, layer in list(model.named_modules()) if supports_packed_linear(runtime) else ():
        if isinstance(layer, nn.Linear) and any(part in path for part in (*int8, *half)):
            uses_int8 = layer.weight.dtype == torch.float32 and any(part in path for part in int8)
            model.set_submodule(
                path, Int8Linear(layer) if uses_int8 else HalfLinear(layer.weight, layer.bias)
            )


def unpack_linear_layers(model: nn.Module) -> None:
    """Replace each `HalfLinear` in `model` with an `nn.Linear`."""
    for path, layer in list(model.named_modules()):
        if isinstance(layer, HalfLinear):
            model.set_submodule(path, layer.unpack())
