"""Constructs transformers models from local files, on the configured device."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, cast

from chaptering.core.errors import SetupError
from chaptering.core.settings import RuntimeSettings
from chaptering.engines.model_files import resolve_model_directory, translate_load_errors
from chaptering.engines.registry import CONSTRUCTION_LOCK, pause_inference

if TYPE_CHECKING:
    import torch


def load_from_hub(
    from_pretrained: Callable[..., Any], name: str, with_weights: bool = False, **options: Any
) -> Any:
    """Resolve the model `name` to a local directory, and call `from_pretrained` on it with `options`."""
    directory = resolve_model_directory(
        name, options.pop("revision", None), with_weights, options.get("trust_remote_code", False)
    )
    with CONSTRUCTION_LOCK, translate_load_errors(name), _pause_inference_on_dtype_change():
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        component = from_pretrained(str(directory), **options)
    # peft saves this name with an adapter, where a path into the cache would not be portable.
    for target in (component, getattr(component, "config", None)):
        if hasattr(target, "name_or_path"):
            cast(Any, target).name_or_path = name
    return component


@contextmanager
def _pause_inference_on_dtype_change() -> Iterator[None]:
    """Pause inference only while torch's process-wide default dtype differs from its initial value.

    transformers changes it to create a model's empty modules, and restores it before reading weights.
    """
    import torch

    set_default_dtype, default_dtype = torch.set_default_dtype, torch.get_default_dtype()
    with ExitStack() as pause:

        def set_dtype_with_pause(dtype: torch.dtype, /) -> None:
            if dtype != default_dtype:
                pause.enter_context(pause_inference())
            set_default_dtype(dtype)
            if dtype == default_dtype:
                pause.close()

        torch.set_default_dtype = set_dtype_with_pause
        try:
            yield
        finally:
            torch.set_default_dtype = set_default_dtype
            set_default_dtype(default_dtype)


def resolve_device(runtime: RuntimeSettings) -> "torch.device":
    import torch

    is_available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = next(filter(is_available.get, is_available)) if runtime.device == "auto" else runtime.device
    if not is_available[name]:
        raise SetupError(f"runtime.device={name!r}, but this host has no {name} GPU")
    return torch.device(name)


def resolve_dtype(runtime: RuntimeSettings) -> "torch.dtype":
    """Return the configured dtype. `auto` avoids emulated half precision, which is slower than fp32."""
    import torch

    from chaptering.engines.torch_internals import supports_cpu_bf16

    if runtime.precision != "auto":
        return {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}[runtime.precision]
    match resolve_device(runtime).type:
        case "cuda":
            return torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
        case "cpu" if supports_cpu_bf16():
            return torch.bfloat16
    return torch.float32


def load_pretrained_model(architecture: Any, name: str, runtime: RuntimeSettings, **options: Any) -> Any:
    """Load the model `name` with the transformers class `architecture`, ready for inference."""
    import torch
    from transformers.activations import NewGELUActivation

    model = load_from_hub(
        architecture.from_pretrained, name, with_weights=True, dtype=resolve_dtype(runtime), **options
    )
    for path, module in list(model.named_modules()):
        if isinstance(module, NewGELUActivation):  # It approximates torch's, at 17 times the cost on a CPU.
            model.set_submodule(path, torch.nn.GELU())
    return model.to(resolve_device(runtime)).eval().requires_grad_(False)
