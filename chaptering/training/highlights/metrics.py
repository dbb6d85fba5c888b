"""Computes the benchmark metrics of one video."""

from itertools import combinations, pairwise
from typing import Literal

import numpy as np
from scipy.stats import kendalltau, rankdata

from chaptering.models.highlights import SUMMARY_RATIO
from chaptering.models.highlights.knapsack import solve_knapsack
from chaptering.training.highlights.dataset import Video

F1Reduction = Literal["mean", "best"]  # Over annotators: TVSum uses the mean, and SumMe the best.


def build_summary(video: Video, scores: np.ndarray) -> np.ndarray:
    """Return the summary mask, of shape (frame_count,), for `scores` of shape (step_count,).

    A shot's value is its mean score, independent of its length.
    """
    frame_scores, lengths = video.expand_to_frames(scores), np.diff(video.cuts)
    values = [frame_scores[start:end].mean() for start, end in pairwise(video.cuts)]
    selected_shots = solve_knapsack(values, lengths, int(SUMMARY_RATIO * video.frame_count))
    return np.repeat(np.isin(np.arange(len(lengths)), selected_shots), lengths)


def compute_f1(summary: np.ndarray, annotations: np.ndarray, reduction: F1Reduction) -> float:
    """Return the F1 of `summary` in percent. `annotations` has shape (annotator_count, frame_count)."""
    f1_scores = 200 * (annotations & summary).sum(1) / np.maximum(annotations.sum(1) + summary.sum(), 1)
    return float(f1_scores.max() if reduction == "best" else f1_scores.mean())


def compute_rank_correlations(scores: np.ndarray, ratings: np.ndarray) -> dict[str, float]:
    """Return Kendall's tau-b and Spearman's rho, averaged over `ratings`. Constant `scores` give 0."""
    ranks = rankdata(np.vstack([scores, ratings]), axis=1)
    ranks -= ranks.mean(1, keepdims=True)
    ranks /= np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-9)
    taus = [kendalltau(scores, rating, method="asymptotic").statistic for rating in ratings]
    return {"tau": float(np.nan_to_num(taus).mean()), "rho": float((ranks[1:] @ ranks[0]).mean())}


def compute_model_scores(video: Video, scores: np.ndarray, reduction: F1Reduction) -> dict[str, float]:
    summary = build_summary(video, scores)
    return {"f1": compute_f1(summary, video.summaries, reduction)} | compute_rank_correlations(
        scores, video.ratings
    )


def compute_human_scores(video: Video, reduction: F1Reduction) -> dict[str, float]:
    """Return the annotators' leave-one-out F1 and their mean pairwise rank correlations."""
    annotations = video.summaries
    f1_scores = [
        compute_f1(summary, np.delete(annotations, index, 0), reduction)
        for index, summary in enumerate(annotations)
    ]
    pairs = [
        compute_rank_correlations(first, second[None]) for first, second in combinations(video.ratings, 2)
    ]
    return {"f1": float(np.mean(f1_scores))} | {
        key: float(np.mean([pair[key] for pair in pairs])) for key in pairs[0]
    }
