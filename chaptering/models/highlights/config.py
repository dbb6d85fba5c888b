"""Defines the model's hyperparameters, which are stored with its weights.

The class and field names are hashed into the keys of stored benchmark trials, so they must not change.
"""

from typing import Annotated, Self

from pydantic import Field, model_validator

from chaptering.core.options import StrictModel

Weight = Annotated[float, Field(ge=0)]
Ratio = Annotated[float, Field(gt=0, le=1)]


class Boundaries(StrictModel):
    """UBoCo's hyperparameters. Every length is a ratio of the video's, so one model fits any duration."""

    width: int = Field(default=32, ge=1)
    reach: Ratio = 0.1  # The radius of the contrast kernel.
    gap: Ratio = 0.03  # Training compares steps that are at most this far apart.
    shortest: Ratio = 0.04  # The minimum event length.
    # A span is split if its maximum contrast is this many times its mean contrast.
    salience: float = Field(default=1.7, ge=1)


class Design(StrictModel):
    """HiSum's hyperparameters. A step is one sampled frame."""

    width: int | None = Field(default=32, ge=1)  # The hidden size. None uses the feature size.
    blocks: int = Field(default=1, ge=1)
    heads: int = Field(default=2, ge=1)
    regressor: tuple[Annotated[int, Field(ge=1)], ...] = (32,)
    levels: tuple[Weight, Weight, Weight] = (0.75, 1.5, 0.75)  # Frames, shots, events. 0 disables a level.
    stride: int = Field(default=4, ge=1)  # Up to this many steps of a shot are averaged into one frame.
    smoothing: float = Field(default=3, ge=0)  # The sigma, in steps, of a Gaussian filter on the scores.
    boundaries: Boundaries = Boundaries()

    @model_validator(mode="after")
    def _validate_architecture(self) -> Self:
        if not any(self.levels):
            raise ValueError(f"levels={self.levels} needs at least one positive weight")
        if self.width and self.width % self.heads:
            raise ValueError(f"width={self.width} must be a multiple of heads={self.heads}")
        return self
