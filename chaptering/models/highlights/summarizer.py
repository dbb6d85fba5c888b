"""Combines UBoCo and HiSum into one model, and reads and writes its weights."""

import json
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor, nn

from chaptering import storage
from chaptering.core.errors import InputError, UsageError
from chaptering.models.highlights.config import Design
from chaptering.models.highlights.event_boundaries import UBoCo
from chaptering.models.highlights.model import Hierarchy, HiSum

DEFAULT_WEIGHTS_PATH = str(Path(__file__).with_name("hisum.safetensors"))

_FORMAT_VERSION = 2
# The components of weight keys that format 2 renamed.
_FORMAT_1_RENAMES = {
    "about": "metadata",
    "centre": "feature_mean",
    "scale": "feature_std",
    "events": "boundary_detector",
    "paths": "branches",
    "ask": "qkv_projection",
    "answer": "output_projection",
}


class Summarizer(nn.Module):
    """Scores a video from `features`, of shape (step_count, feature_size), and the start steps of `shots`."""

    feature_mean: Tensor
    feature_std: Tensor

    def __init__(self, feature_size: int, design: Design) -> None:
        super().__init__()
        self.design = design
        self.register_buffer("feature_mean", torch.zeros(feature_size))
        self.register_buffer("feature_std", torch.ones(()))
        self.boundary_detector = UBoCo(feature_size, design.boundaries)
        self.network = HiSum(feature_size, design)

    def standardize(self, features: np.ndarray) -> Tensor:
        return (self.feature_mean.new_tensor(features) - self.feature_mean) / self.feature_std

    @torch.no_grad()
    def detect_boundaries(self, features: np.ndarray) -> np.ndarray:
        return self.boundary_detector.detect_starts(self.boundary_detector(self.standardize(features)))

    def build_hierarchy(self, features: np.ndarray, shots: np.ndarray) -> Hierarchy:
        return Hierarchy.from_boundaries(
            len(features), shots, self.detect_boundaries(features), self.design.stride
        )

    @torch.no_grad()
    def predict_level_scores(self, features: np.ndarray, hierarchy: Hierarchy) -> dict[int, np.ndarray]:
        """Map each enabled level to its scores from 0 to 1, with shape (step_count,)."""
        levels = self.network(self.standardize(hierarchy.pool_mean(0, features)), [hierarchy])
        return {
            level: np.repeat(unit_scores.cpu().numpy(), hierarchy.get_lengths(level))
            for level, unit_scores in levels.items()
        }

    def combine_levels(self, levels: dict[int, np.ndarray]) -> np.ndarray:
        """Return the smoothed, weighted mean of the scores in `levels`, with shape (step_count,)."""
        mean = np.average([*levels.values()], axis=0, weights=[self.design.levels[level] for level in levels])
        return gaussian_filter1d(mean, self.design.smoothing) if self.design.smoothing else mean

    def predict_scores(self, features: np.ndarray, shots: np.ndarray) -> np.ndarray:
        return self.combine_levels(self.predict_level_scores(features, self.build_hierarchy(features, shots)))

    def to_bytes(self) -> bytes:
        metadata = json.dumps({"format": _FORMAT_VERSION, "design": self.design.model_dump()}).encode()
        tensors = self.state_dict() | {"metadata": torch.tensor(list(metadata), dtype=torch.uint8)}
        return safetensors.torch.save(tensors)


def read_summarizer(location: str) -> Summarizer:
    try:
        tensors = safetensors.torch.load(storage.read_bytes(location))
        if "about" in tensors:
            tensors = {_migrate_format_1_key(key): tensor for key, tensor in tensors.items()}
        metadata = json.loads(tensors.pop("metadata").numpy().tobytes())
        if metadata["format"] not in (1, _FORMAT_VERSION):
            raise InputError(
                location, f"the weights have format {metadata['format']}; expected 1 to {_FORMAT_VERSION}"
            )
        summarizer = Summarizer(len(tensors["feature_mean"]), Design.parse(metadata["design"]))
        summarizer.load_state_dict(tensors)
    except (safetensors.SafetensorError, KeyError, ValueError, RuntimeError, UsageError):
        raise InputError(location, "not the weights of a highlights model") from None
    return summarizer.float().eval()


def _migrate_format_1_key(key: str) -> str:
    return ".".join(_FORMAT_1_RENAMES.get(component, component) for component in key.split("."))
