"""Defines HiSum's network: an encoder and a regressor for each of three nested levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from chaptering.core.errors import UsageError
from chaptering.models.highlights.config import Design

_POSITION_FREQUENCIES = 4
_EDGE_DECAY_STEPS = 10  # The typical length of an opening or closing, at any video duration.


@dataclass(frozen=True)
class Hierarchy:
    """The start steps of a video's frames, shots and events. Each level's are a subset of the previous's."""

    step_count: int
    starts: tuple[np.ndarray, np.ndarray, np.ndarray]

    @classmethod
    def from_boundaries(
        cls, step_count: int, shots: np.ndarray, boundaries: np.ndarray, stride: int
    ) -> "Hierarchy":
        """Split `shots` into frames of `stride` steps, and snap each of `boundaries` to the nearest cut."""
        frames = [np.arange(start, end, stride) for start, end in pairwise([*shots, step_count])]
        events = np.unique(shots[np.abs(shots[:, None] - boundaries).argmin(0)])
        return cls(step_count, (np.concatenate(frames), shots, events))

    def get_lengths(self, level: int) -> np.ndarray:
        return np.diff(self.starts[level], append=self.step_count)

    def pool_mean(self, level: int, by_step: np.ndarray) -> np.ndarray:
        """Average `by_step`, of shape (step_count, ...), within each unit of `level`."""
        return (np.add.reduceat(by_step, self.starts[level]).T / self.get_lengths(level)).T.astype(np.float32)

    def count_children(self, level: int, child_level: int) -> np.ndarray:
        """Return the number of units of `child_level` in each unit of `level`."""
        return np.diff(
            np.searchsorted(self.starts[child_level], self.starts[level]),
            append=len(self.starts[child_level]),
        )

    @cached_property
    def position_features(self) -> np.ndarray:
        """Each frame's position, proximity to both ends and shot length, with shape (frame_count, 7)."""
        midpoints = self.starts[0] + self.get_lengths(0) / 2
        cosines = np.cos(
            np.pi * np.outer(midpoints / self.step_count, np.arange(1, _POSITION_FREQUENCIES + 1))
        )
        edge_proximities = 3 * np.exp(
            -np.stack([midpoints, self.step_count - midpoints], 1) / _EDGE_DECAY_STEPS
        )
        lengths = np.log(np.repeat(self.get_lengths(1), self.count_children(1, 0)))
        return np.column_stack([cosines, edge_proximities, (lengths - lengths.mean()).clip(-2, 2)])


class HiSum(nn.Module):
    def __init__(self, feature_size: int, design: Design) -> None:
        super().__init__()
        width = design.width or feature_size
        if width % design.heads:
            raise UsageError(f"heads={design.heads} does not divide the feature size {width}; set width")
        self.projection = nn.Linear(feature_size, width) if design.width else nn.Identity()
        self.position = nn.Linear(_POSITION_FREQUENCIES + 3, width, bias=False)
        self.enabled_levels = [level for level, weight in enumerate(design.levels) if weight]
        self.levels = nn.ModuleList(_Level(width, design) for _ in self.enabled_levels)

    def forward(self, frames: Tensor, videos: Sequence[Hierarchy]) -> dict[int, Tensor]:
        """Map each enabled level to its scores, with shape (unit_count,).

        `frames` has shape (frame_count, feature_size). It and the scores concatenate `videos` without
        padding.
        """
        position_features = frames.new_tensor(np.concatenate([video.position_features for video in videos]))
        units = self.projection(frames) + self.position(position_features)
        scores, child_level = {}, 0
        for level, network in zip(self.enabled_levels, self.levels, strict=True):
            if level:
                child_counts = np.concatenate([video.count_children(level, child_level) for video in videos])
                units = _pool_children(units, torch.as_tensor(child_counts, device=units.device))
            units, scores[level] = network(units, [len(video.starts[level]) for video in videos])
            child_level = level
        return scores


def _pool_children(units: Tensor, child_counts: Tensor) -> Tensor:
    sums = units.new_zeros(len(child_counts), units.shape[1]).index_add(
        0, torch.repeat_interleave(child_counts), units
    )
    return sums / child_counts[:, None]


class _Level(nn.Module):
    def __init__(self, width: int, design: Design) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(_Block(width, design.heads) for _ in range(design.blocks))
        widths = [width, *design.regressor]
        hidden = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.GELU())]
        self.regressor = nn.Sequential(*hidden, nn.Linear(widths[-1], 1), nn.Sigmoid())

    def forward(self, units: Tensor, lengths: list[int]) -> tuple[Tensor, Tensor]:
        for block in self.blocks:
            units = block(units, lengths)
        return units, self.regressor(units)[:, 0]


class _Block(nn.Module):
    """A ViT block without dropout. Attention is restricted to the units of the same video."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv_projection = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.output_projection = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        for output_layer in (self.output_projection, self.mlp[-1]):  # Start as the identity: labels are few.
            for parameter in output_layer.parameters():
                nn.init.zeros_(parameter)

    def forward(self, units: Tensor, lengths: list[int]) -> Tensor:
        """Transform `units`, of shape (sum(lengths), width). `lengths` has each video's unit count."""
        qkv = self.qkv_projection(units).view(1, len(units), 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        attention_outputs = [
            nn.functional.scaled_dot_product_attention(*video) for video in qkv.split(lengths, 3)
        ]
        units = units + self.output_projection(torch.cat(attention_outputs, 2)[0].transpose(0, 1).flatten(1))
        return units + self.mlp(units)
