"""Toggles activation checkpointing, which trades compute for memory in the backward pass."""

from typing import Any


def set_activation_checkpointing(model: Any, enabled: bool) -> None:
    # transformers renamed these during release 5, and WhisperX's environment has release 4.
    prefix = "activation" if hasattr(model, "is_activation_checkpointing") else "gradient"
    if enabled == getattr(model, f"is_{prefix}_checkpointing"):
        return
    if enabled:
        getattr(model, f"{prefix}_checkpointing_enable")({"use_reentrant": False})
    else:
        getattr(model, f"{prefix}_checkpointing_disable")()
