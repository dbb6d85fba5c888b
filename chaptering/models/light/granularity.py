"""Estimate a recording's chapter count from its duration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_REFERENCE_SECONDS = 1800
_TYPICAL_SHOW_EXPONENT = 0.55
_EXPONENT_PRIOR_WEIGHT = 0.5  # Episodes of equal duration say nothing about the exponent.


@dataclass(frozen=True)
class Granularity:
    """A power law of the duration. The defaults are those that the shipped taggers were tuned with."""

    reference_count: float = 4.5 * 12**0.35  # The chapters in half an hour; 4.5 in 150 seconds.
    exponent: float = 0.35
    is_show_specific: bool = False  # If so, the tagger relies on the estimate.

    @classmethod
    def fit(cls, durations: Sequence[float], chapter_counts: Sequence[int]) -> Self:
        """Fit one show's episodes, whose `durations` are in seconds, by log-log ridge regression."""
        log_durations, log_counts = np.log(np.divide(durations, _REFERENCE_SECONDS)), np.log(chapter_counts)
        deviations = log_durations - log_durations.mean()
        covariance = deviations @ log_counts + _EXPONENT_PRIOR_WEIGHT * _TYPICAL_SHOW_EXPONENT
        exponent = float(np.clip(covariance / (deviations @ deviations + _EXPONENT_PRIOR_WEIGHT), 0, 1))
        return cls(float(np.exp(np.mean(log_counts - exponent * log_durations))), exponent, True)

    def estimate_count(self, duration: float) -> float:
        """Return the typical chapter count, at least 1, of a recording of `duration` seconds."""
        return max(1, self.reference_count * (duration / _REFERENCE_SECONDS) ** self.exponent)


DEFAULT_GRANULARITY = Granularity()
