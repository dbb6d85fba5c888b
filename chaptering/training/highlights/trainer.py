"""Trains one model: UBoCo without labels, then HiSum on the hierarchy that UBoCo detects."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from chaptering.models.highlights.model import Hierarchy
from chaptering.models.highlights.summarizer import Summarizer
from chaptering.training.highlights.dataset import Video
from chaptering.training.highlights.recipes import Recipe

_BOUNDARY_LEARNING_RATE = 1e-3
_TARGET_STD = 0.15  # Keeps standardized targets near 0.5, where the sigmoid is nearly linear.


def train_summarizer(
    videos: Sequence[Video], recipe: Recipe, seed: int, device: torch.device | str = "cpu"
) -> Summarizer:
    torch.manual_seed(seed)
    features = np.concatenate([video.features for video in videos])
    summarizer = Summarizer(features.shape[1], recipe.design).to(device)
    summarizer.feature_mean.copy_(torch.from_numpy(features.mean(0)))
    summarizer.feature_std.fill_(float(features.var(0).mean()) ** 0.5 or 1)
    _fit_boundaries(summarizer, [video.features for video in videos], recipe, np.random.default_rng(seed))
    _fit_scores(summarizer, videos, recipe, np.random.default_rng(seed))
    return summarizer.eval()


def _fit_boundaries(
    summarizer: Summarizer, videos: list[np.ndarray], recipe: Recipe, rng: np.random.Generator
) -> None:
    optimizer = torch.optim.AdamW(
        summarizer.boundary_detector.parameters(), _BOUNDARY_LEARNING_RATE, fused=True
    )
    for [index] in _iter_batches(len(videos), 1, recipe.boundary_epochs, rng):
        _step_optimizer(
            optimizer, summarizer.boundary_detector.compute_loss(summarizer.standardize(videos[index]), rng)
        )


def _fit_scores(
    summarizer: Summarizer, videos: Sequence[Video], recipe: Recipe, rng: np.random.Generator
) -> None:
    network = summarizer.network
    hierarchies = [summarizer.build_hierarchy(video.features, video.shots) for video in videos]
    frames = [
        summarizer.standardize(hierarchy.pool_mean(0, video.features))
        for video, hierarchy in zip(videos, hierarchies, strict=True)
    ]
    targets = [_standardize_targets(video.scores) if recipe.relative else video.scores for video in videos]
    batches = list(_iter_batches(len(videos), recipe.batch_size, recipe.epochs, rng))
    parameter_groups = [
        {
            "params": [parameter for parameter in network.parameters() if parameter.ndim > 1],
            "weight_decay": recipe.weight_decay,
        },
        {
            "params": [parameter for parameter in network.parameters() if parameter.ndim <= 1],
            "weight_decay": 0,
        },
    ]
    optimizer = torch.optim.AdamW(parameter_groups, recipe.learning_rate, fused=True)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(batches))
    for batch in batches:
        inputs, batch_hierarchies = (
            torch.cat([frames[index] for index in batch]),
            [hierarchies[index] for index in batch],
        )
        scores = network(inputs + recipe.noise * torch.randn_like(inputs), batch_hierarchies)
        _step_optimizer(
            optimizer,
            compute_weighted_loss(
                scores, [targets[index] for index in batch], batch_hierarchies, recipe.design.levels
            ),
        )
        scheduler.step()


def compute_weighted_loss(
    scores: dict[int, Tensor], targets: list[np.ndarray], videos: list[Hierarchy], weights: Sequence[float]
) -> Tensor:
    """Return the sum of the levels' squared errors times `weights`.

    `scores` maps each level to shape (unit_count,), and each of `targets` has shape (step_count,). Units
    are weighted by length, and videos equally.
    """
    losses = []
    for level, predicted in scores.items():
        target = np.concatenate(
            [
                video.pool_mean(level, step_targets)
                for video, step_targets in zip(videos, targets, strict=True)
            ]
        )
        unit_weights = np.concatenate(
            [video.get_lengths(level) / video.step_count for video in videos]
        ) / len(videos)
        errors = (predicted - predicted.new_tensor(target)).square()
        losses.append(weights[level] * errors @ predicted.new_tensor(unit_weights))
    return torch.stack(losses).sum()


def _standardize_targets(scores: np.ndarray) -> np.ndarray:
    return np.clip(0.5 + _TARGET_STD * (scores - scores.mean()) / (scores.std() or 1), 0, 1)


def _iter_batches(
    video_count: int, batch_size: int, epochs: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    for _ in range(epochs):
        yield from np.split(rng.permutation(video_count), range(batch_size, video_count, batch_size))


def _step_optimizer(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(
        [parameter for group in optimizer.param_groups for parameter in group["params"]], 1
    )
    optimizer.step()
