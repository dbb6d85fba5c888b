"""UBoCo detects event boundaries, and is trained without labels.

The similarity of two steps is the dot product of their embeddings, so every sum over a block of the
similarity matrix is a product of two prefix sums. The matrix is never built, and cost is linear in length.
"""

import numpy as np
import torch
from torch import Tensor, nn

from chaptering.models.highlights.config import Boundaries

_TOP_K = 3  # In training, each boundary is sampled from this many top candidates.


class UBoCo(nn.Module):
    def __init__(self, feature_size: int, settings: Boundaries) -> None:
        super().__init__()
        self.settings = settings
        width = settings.width

        def build_convolutions(depth: int) -> list[nn.Module]:
            return [
                layer
                for _ in range(depth)
                for layer in (nn.GELU(), nn.Conv1d(width, width, 3, padding=1, padding_mode="replicate"))
            ]

        self.branches = nn.ModuleList(
            nn.Sequential(nn.Conv1d(feature_size, width, 1), *build_convolutions(depth)) for depth in range(3)
        )
        self.branches.append(nn.Identity())  # The appendix's raw path, in place of the Mixer.

    def forward(self, features: Tensor) -> Tensor:
        """Embed `features`, of shape (step_count, feature_size), into (step_count, embedding_size).

        The dot product of two embeddings is the mean of the branches' cosine similarities.
        """
        centered = (features - features.mean(0)).T
        return torch.cat([nn.functional.normalize(branch(centered), dim=0) for branch in self.branches]).T / 2

    def detect_starts(self, embeddings: Tensor, rng: np.random.Generator | None = None) -> np.ndarray:
        """Return each event's start step, by recursively splitting `embeddings` at the maximum contrast.

        With `rng`, each split is sampled from the top candidates.
        """
        step_count = len(embeddings)
        prefix_sums = _compute_prefix_sums(embeddings.detach().cpu().double())
        radius, min_event_steps = (
            max(round(ratio * step_count), 2) for ratio in (self.settings.reach, self.settings.shortest)
        )
        # Without this floor, noise in a constant span would exceed the span's salience threshold.
        min_contrast = _compute_contrast(prefix_sums, 0, step_count, radius).sum() / step_count + 1e-6
        starts, spans = [0], [(0, step_count)]
        while spans:
            start, end = spans.pop()
            if end - start < 2 * min_event_steps:
                continue
            scores = _compute_contrast(prefix_sums, start, end, radius)
            candidate_scores = scores[min_event_steps - 1 : len(scores) - min_event_steps + 1]
            if candidate_scores.max() > max(self.settings.salience * scores.mean(), min_contrast):
                top_indices = np.argsort(-candidate_scores, kind="stable")[:_TOP_K]
                starts.append(
                    start + min_event_steps + int(rng.choice(top_indices) if rng else top_indices[0])
                )
                spans += [(start, starts[-1]), (starts[-1], end)]
        return np.sort(starts)

    def compute_loss(self, features: Tensor, rng: np.random.Generator) -> Tensor:
        """Return the mean similarity across the detected boundaries minus the mean similarity within
        events.
        """
        embeddings = self(features)
        steps = np.arange(len(features))
        ends = np.append(self.detect_starts(embeddings, rng)[1:], len(steps))
        window_ends = np.minimum(steps + 1 + max(round(self.settings.gap * len(steps)), 2), len(steps))
        boundary = np.minimum(ends[np.searchsorted(ends, steps, "right")], window_ends)
        prefix_sums = _compute_prefix_sums(embeddings)

        def compute_similarity(first: np.ndarray, last: np.ndarray) -> Tensor:
            return (embeddings * (prefix_sums[last] - prefix_sums[first])).sum() / max(
                int((last - first).sum()), 1
            )

        return compute_similarity(boundary, window_ends) - compute_similarity(steps + 1, boundary)


def _compute_prefix_sums(rows: Tensor) -> Tensor:
    return nn.functional.pad(rows.cumsum(0), (0, 0, 1, 0))


def _compute_contrast(prefix_sums: Tensor, start: int, end: int, radius: int) -> np.ndarray:
    """Return the kernel's response before each step in (`start`, `end`), with shape (end - start - 1,).

    The kernel is +1 on its diagonal blocks and -1 elsewhere, so the response is the squared distance
    between the mean embeddings of the `radius` steps on each side. A side that the span truncates is
    noisier, so it is weighted down to avoid a bias toward the span's ends.
    """
    middle = torch.arange(start + 1, end)
    left_count, right_count = (middle - start).clamp(max=radius), (end - middle).clamp(max=radius)
    left = (prefix_sums[middle] - prefix_sums[middle - left_count]) / left_count[:, None]
    right = (prefix_sums[middle + right_count] - prefix_sums[middle]) / right_count[:, None]
    return ((left - right).square().sum(1) * left_count * right_count / (left_count + right_count)).numpy()
