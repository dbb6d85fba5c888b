"""Runs trials over folds and seeds on Ray Train workers, and summarizes them."""

import hashlib
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from chaptering import storage
from chaptering.core.errors import InputError
from chaptering.core.settings import RuntimeSettings
from chaptering.execution.ray_session import open_ray_session
from chaptering.models import highlights
from chaptering.training.highlights.dataset import (
    Fold,
    build_round_robin_folds,
    build_validation_folds,
    read_folds,
    read_videos,
)
from chaptering.training.highlights.metrics import F1Reduction
from chaptering.training.highlights.recipes import Recipe

SCHEMA_VERSION = 1

_TABLE_TITLES = {"scores": "Scores", "joins": "Clip boundaries, %", "shares": "Full video's fraction, %"}


@dataclass(frozen=True)
class Benchmark:
    dataset: str
    splits: str | None
    output: str
    recipe: Recipe
    against: F1Reduction
    seeds: int = 5
    levels: bool = False
    design: bool = False  # Score validation videos only.

    def load_folds(self) -> list[Fold]:
        videos = read_videos(self.dataset)
        folds = read_folds(self.splits, videos) if self.splits else build_round_robin_folds(videos)
        folds = build_validation_folds(folds) if self.design else folds
        if not folds or not all(fold.train for fold in folds):
            raise InputError(self.dataset, "has too few videos to be split into folds")
        return folds

    def find_missing_trials(self, fold_count: int) -> list[tuple[int, int]]:
        """Return the (fold, seed) pairs that have no stored trial."""
        return [
            trial
            for trial in product(range(fold_count), range(self.seeds))
            if not storage.stat(self._get_trial_location(*trial))
        ]

    def run_trials(self, trials: list[tuple[int, int]], device: str = "cpu") -> None:
        from chaptering.training.highlights.trials import run_trial

        folds = self.load_folds()
        for fold, seed in trials:
            if not storage.stat(self._get_trial_location(fold, seed)):
                trial = run_trial(folds[fold], seed, self.recipe, self.against, self.levels, device)
                storage.write_bytes(self._get_trial_location(fold, seed), json.dumps(trial).encode())

    def summarize_trials(self, fold_count: int) -> dict[str, Any]:
        """Return each metric's mean and standard deviation over the trials, and its mean in each fold."""
        tables: dict[str, Any] = {name: {} for name in _TABLE_TITLES}
        for fold, seed in product(range(fold_count), range(self.seeds)):
            for name, rows in json.loads(storage.read_bytes(self._get_trial_location(fold, seed))).items():
                for row, scores in rows.items():
                    for key, value in scores.items():
                        by_fold = tables[name].setdefault(row, {}).setdefault(key, {})
                        by_fold.setdefault(fold, []).append(value)
        metadata = {
            "schema_version": SCHEMA_VERSION,
            "folds": fold_count,
            "seeds": self.seeds,
            "against": self.against,
        }
        return metadata | {
            name: {
                row: {key: _compute_statistics(values) for key, values in cells.items()}
                for row, cells in rows.items()
            }
            for name, rows in tables.items()
        }

    def _get_trial_location(self, fold: int, seed: int) -> str:
        return storage.join(self.output, "trials", self._fingerprint, f"fold-{fold}-seed-{seed}.json")

    @cached_property
    def _fingerprint(self) -> str:
        files = [storage.stat(location) for location in (self.dataset, self.splits) if location]
        fingerprint_inputs = (highlights.VERSION, files, self.recipe, self.against, self.levels, self.design)
        return hashlib.sha256(repr(fingerprint_inputs).encode()).hexdigest()[:16]


def run_on_workers(
    worker_function: Callable[[int, int, str], None], output: str, worker_count: int | None
) -> None:
    """Call `worker_function` with the rank, world size and device of each of `worker_count` workers."""

    def call_with_context() -> None:
        import ray.train.torch

        context = ray.train.get_context()
        worker_function(context.get_world_rank(), context.get_world_size(), str(ray.train.torch.get_device()))

    with redirect_stdout(sys.stderr), open_ray_session():  # Ray prints its workers' logs.
        from chaptering.training.launch import launch_workers, plan_workers

        launch_workers(call_with_context, output, plan_workers(RuntimeSettings(), worker_count))


def format_benchmark_summary(summary: dict[str, Any]) -> str:
    lines = ["{folds} folds, {seeds} seeds; F1 is the {against} over the annotators.".format(**summary)]
    for name, title in _TABLE_TITLES.items():
        if rows := summary[name]:
            lines += ["", title.ljust(30) + "".join(key.ljust(18) for key in next(iter(rows.values())))]
            for row, cells in rows.items():
                lines.append(row.ljust(30) + "".join(_format_cell(*cell).ljust(18) for cell in cells.items()))
    return "\n".join(line.rstrip() for line in lines)


def _compute_statistics(by_fold: dict[int, list[float]]) -> dict[str, Any]:
    values = np.concatenate([*by_fold.values()])
    fold_means = {str(fold + 1): float(np.mean(fold_values)) for fold, fold_values in by_fold.items()}
    return {"mean": float(values.mean()), "deviation": float(values.std()), "folds": fold_means}


def _format_cell(key: str, statistics: dict[str, Any]) -> str:
    digits = 3 if key in ("tau", "rho") else 1
    return f"{statistics['mean']:.{digits}f} ± {statistics['deviation']:.{digits}f}"
