"""Defines the hyperparameters of adapter training. The defaults are Chapter-Llama's."""

import math
from typing import Literal

from pydantic import Field

from chaptering.core.options import StrictModel
from chaptering.core.settings import RuntimeSettings


class TrainingSettings(StrictModel):
    model: str
    runtime: RuntimeSettings = RuntimeSettings()

    rank: int = Field(8, ge=1)
    alpha: int = Field(32, ge=1)
    dropout: float = Field(0.04, ge=0, lt=1)
    modules: tuple[str, ...] | Literal["all-linear"] | None = None  # None: the query and value projections.
    start_from: str | None = None  # An adapter of the same rank and alpha, as initial weights.

    learning_rate: float = Field(1e-4, gt=0)
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    warmup_steps: int = Field(0, ge=0)
    weight_decay: float = Field(0, ge=0)
    clip_norm: float | None = Field(None, gt=0)
    batch_size: int = Field(1, ge=1)  # Examples per step on each worker.
    epochs: int = Field(1, ge=1)
    seed: int = 0

    checkpoint_steps: int = Field(100, ge=1)  # Also the validation interval.

    def get_rate_factor(self, step: int, step_count: int) -> float:
        """Return the multiplier of `learning_rate` at the zero-based `step` of `step_count`."""
        if step < self.warmup_steps:
            return (step + 1) / self.warmup_steps
        progress = (step - self.warmup_steps) / max(step_count - self.warmup_steps, 1)
        factors = {"constant": 1, "linear": 1 - progress, "cosine": (1 + math.cos(math.pi * progress)) / 2}
        return factors[self.schedule]
