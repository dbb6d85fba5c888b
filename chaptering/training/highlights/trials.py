"""Runs one benchmark trial: a model and its baselines, on one fold with one seed."""

import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from chaptering.core.settings import Settings
from chaptering.models.highlights.summarizer import Summarizer
from chaptering.training.highlights.dataset import Fold, Video
from chaptering.training.highlights.metrics import (
    F1Reduction,
    build_summary,
    compute_human_scores,
    compute_model_scores,
)
from chaptering.training.highlights.recipes import Recipe
from chaptering.training.highlights.synthetic import (
    STRESS_SETS,
    compute_boundary_recall,
    concatenate_random_clips,
    generate_stress_set,
)
from chaptering.training.highlights.trainer import train_summarizer

Scores = dict[str, float]
Trial = dict[str, dict[str, Scores]]  # By table, then by row.

MODEL_NAME = "HiSum"

_LEVEL_ABLATIONS = {"frames alone": (1, 0, 0), "frames and shots": (1, 1, 0), "frames and events": (1, 0, 1)}
_RIDGE_PENALTY = 0.01
_CONCATENATION_COUNT = 10
_STEPS_PER_HOUR = 7200


def run_trial(
    fold: Fold,
    seed: int,
    recipe: Recipe,
    reduction: F1Reduction,
    ablate_levels: bool = False,
    device: str = "cpu",
) -> Trial:
    """Train and score `recipe` on `fold`. Deterministic baselines are scored only if `seed` is 0.

    With `ablate_levels`, models with fewer levels are trained too.
    """
    rng = np.random.default_rng(seed)
    rows = {}

    def score_predictor(name: str, predict: Callable[[Video], np.ndarray]) -> None:
        rows[name] = _average_rows(
            compute_model_scores(video, predict(video), reduction) for video in fold.test
        )

    def score_model(name: str, model: Summarizer) -> None:
        score_predictor(name, lambda video: model.predict_scores(video.features, video.shots))

    score_predictor("random", lambda video: rng.random(len(video.sampled_frame_indices)))
    if seed == 0:
        rows["people"] = _average_rows(
            compute_human_scores(video, reduction) for video in fold.test if len(video.summaries) > 1
        )
        ridge = _fit_ridge(fold.train)
        score_predictor("ridge", ridge)
        if smoothing := recipe.design.smoothing:
            score_predictor("ridge, smoothed", lambda video: gaussian_filter1d(ridge(video), smoothing))
    for name, level_mask in _LEVEL_ABLATIONS.items() if ablate_levels else ():
        weights = tuple(
            is_enabled * (weight or 1)
            for is_enabled, weight in zip(level_mask, recipe.design.levels, strict=True)
        )
        design = recipe.design.model_copy(update={"levels": weights})
        score_model(
            name, train_summarizer(fold.train, recipe.model_copy(update={"design": design}), seed, device)
        )
    model = train_summarizer(fold.train, recipe, seed, device)
    score_model(MODEL_NAME, model)
    captions_per_hour = Settings().highlighter.captions_per_hour
    score_predictor(
        f"{MODEL_NAME}, {captions_per_hour} captions an hour",
        lambda video: model.predict_scores(
            _subsample_features(video.features, captions_per_hour), video.shots
        ),
    )
    return {
        "scores": rows,
        "joins": _score_clip_boundaries(model, fold.test, rng),
        "shares": _score_stress_sets(model, fold.test, rng),
    }


def _fit_ridge(videos: Sequence[Video]) -> Callable[[Video], np.ndarray]:
    features = np.concatenate([video.features for video in videos], dtype=float)
    scores = np.concatenate([video.scores for video in videos])
    feature_mean = features.mean(0)
    features -= feature_mean
    penalty = _RIDGE_PENALTY * np.square(features).sum() * np.eye(len(feature_mean))
    weights = np.linalg.solve(features.T @ features + penalty, features.T @ scores)
    return lambda video: (video.features - feature_mean) @ weights + scores.mean()


def _subsample_features(features: np.ndarray, captions_per_hour: int) -> np.ndarray:
    """Keep `captions_per_hour` uniformly spaced rows of `features`, each repeated over its neighbors."""
    step_count = len(features)
    sample_count = math.ceil(captions_per_hour * step_count / _STEPS_PER_HOUR)
    return features[
        ((np.arange(step_count) * sample_count // step_count + 0.5) * step_count / sample_count).astype(int)
    ]


def _score_clip_boundaries(
    model: Summarizer, videos: Sequence[Video], rng: np.random.Generator
) -> dict[str, Scores]:
    """Compare UBoCo's recall of clip boundaries with that of a uniform split into as many parts."""
    scores_by_method: dict[str, list[Scores]] = {"UBoCo": [], "even cuts": []}
    for sample in (
        concatenate_random_clips(videos, rng) for _ in range(_CONCATENATION_COUNT if len(videos) > 1 else 0)
    ):
        starts = model.detect_boundaries(sample.video.features)
        uniform_starts = np.arange(len(starts)) * len(sample.video.sampled_frame_indices) // len(starts)
        for name, cuts in zip(scores_by_method, (starts, uniform_starts), strict=True):
            scores_by_method[name].append(
                {"found": compute_boundary_recall(sample, cuts), "cuts": len(cuts) - 1}
            )
    return {name: _average_rows(scores) for name, scores in scores_by_method.items()}


def _score_stress_sets(
    model: Summarizer, videos: Sequence[Video], rng: np.random.Generator
) -> dict[str, Scores]:
    """Return, for each stress set, the percentage of the summary that comes from the full video."""
    rows: dict[str, Scores] = {}
    for set_name in STRESS_SETS:
        percentages = []
        for sample in generate_stress_set(videos, set_name, rng):
            video = sample.video
            frame_weights = {
                "summary": build_summary(video, model.predict_scores(video.features, video.shots)),
                "people": video.summaries.sum(0),
                "length": np.ones(video.frame_count),
            }
            percentages.append(
                {
                    name: 100 * sample.compute_clip_fractions(weights)[sample.full_video_index]
                    for name, weights in frame_weights.items()
                }
            )
        rows[set_name] = _average_rows(percentages)
    return rows


def _average_rows(rows: Iterable[Scores]) -> Scores:
    rows = list(rows)
    return {key: float(np.mean([row[key] for row in rows])) for key in (rows[0] if rows else ())}
