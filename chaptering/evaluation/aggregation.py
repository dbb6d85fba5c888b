"""Scores each recording, and aggregates the scores with confidence intervals, overall and by group."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from chaptering.core.recording import get_uniform_starts
from chaptering.datasets.example import DURATION_CLASSES, get_duration_class
from chaptering.evaluation.boundary_metrics import build_untitled_chapters, compute_boundary_scores
from chaptering.evaluation.predictions import PredictionPair
from chaptering.evaluation.title_metrics import TITLE_METRICS, compute_title_scores

SCHEMA_VERSION = 1
_RESAMPLE_COUNT = 1000
_INTERVAL_PERCENTILES = (2.5, 97.5)


@dataclass(frozen=True)
class RecordingScores:
    pair: PredictionPair
    scores: dict[str, float]
    baseline: dict[str, float]  # The boundary scores of a uniform split.


def score_predictions(pairs: Sequence[PredictionPair], include_titles: bool) -> list[RecordingScores]:
    """Score each of `pairs`. Title metrics are included if `include_titles` is set."""
    all_title_scores = (
        compute_title_scores((pair.reference, pair.predicted) for pair in pairs)
        if include_titles
        else [{} for _ in pairs]
    )
    return [
        RecordingScores(
            pair,
            compute_boundary_scores(pair.reference, pair.predicted) | recording_title_scores,
            compute_boundary_scores(
                pair.reference, build_untitled_chapters(get_uniform_starts(pair.duration), pair.duration)
            ),
        )
        for pair, recording_title_scores in zip(pairs, all_title_scores, strict=True)
    ]


def summarize_scores(results: Sequence[RecordingScores]) -> dict[str, Any]:
    """Build the summary that `--json` prints. Each group has the same keys as the top level."""
    by_duration, by_source = defaultdict(list), defaultdict(list)
    for result in results:
        by_duration[get_duration_class(result.pair.duration)].append(result)
        by_source[result.pair.source or "unknown"].append(result)
    return {
        "schema_version": SCHEMA_VERSION,
        **_summarize_group(results),
        "by_duration": {
            name: _summarize_group(by_duration[name]) for name in DURATION_CLASSES if name in by_duration
        },
        "by_source": {name: _summarize_group(by_source[name]) for name in sorted(by_source)},
    }


def _summarize_group(results: Sequence[RecordingScores]) -> dict[str, Any]:
    gains = [
        {name: result.scores[name] - result.baseline[name] for name in ("f1", "tiou")} for result in results
    ]
    return {
        "recordings": len(results),
        "missing": sum(not result.pair.predicted for result in results),
        "fallbacks": sum(len(result.pair.fallbacks) for result in results),
        "recordings_with_fallbacks": sum(bool(result.pair.fallbacks) for result in results),
        **dict.fromkeys(TITLE_METRICS),
        **_aggregate_scores([result.scores for result in results]),
        "baseline": _aggregate_scores([result.baseline for result in results]),
        "gain": _compute_means(gains),
    }


def _aggregate_scores(rows: Sequence[dict[str, float]]) -> dict[str, Any]:
    """Return the means of `rows` and the median count error, which is robust to outliers."""
    means, errors = _compute_means(rows), np.array([row["count_error"] for row in rows])
    resampled = [np.median(errors.repeat(counts)) for counts in _iter_resample_counts(len(rows))]
    means["intervals"]["median_count_error"] = np.percentile(resampled, _INTERVAL_PERCENTILES).tolist()
    return {"median_count_error": float(np.median(errors))} | means


def _compute_means(rows: Sequence[dict[str, float]]) -> dict[str, Any]:
    """Return each metric's mean over the `rows` that have it, with 95% bootstrap intervals."""
    names = list({name: None for row in rows for name in row})
    values = np.array([[row.get(name, np.nan) for name in names] for row in rows])
    is_present, values = np.isfinite(values).astype(float), np.nan_to_num(values)
    with np.errstate(invalid="ignore"):
        resampled = [(counts @ values) / (counts @ is_present) for counts in _iter_resample_counts(len(rows))]
    intervals = np.nanpercentile(resampled, _INTERVAL_PERCENTILES, axis=0).T
    means = dict(zip(names, (values.sum(0) / is_present.sum(0)).tolist(), strict=True))
    return means | {"intervals": dict(zip(names, intervals.tolist(), strict=True))}


def _iter_resample_counts(recording_count: int) -> Iterator[np.ndarray]:
    """Yield each recording's multiplicity in each bootstrap resample, with shape (recording_count,)."""
    rng = np.random.default_rng(0)
    return (
        np.bincount(rng.integers(recording_count, size=recording_count), minlength=recording_count)
        for _ in range(_RESAMPLE_COUNT)
    )
