"""Computes the boundary metrics of one recording. Scores range from 0 to 100."""

from collections.abc import Sequence

import numpy as np

from chaptering.core.recording import Chapter, ChapterMarker, build_chapters

F1_THRESHOLDS = np.arange(0.5, 0.96, 0.05)
REPORTED_THRESHOLDS = (0.5, 0.7)
TOLERANCES_SECONDS = (3, 5)


def build_untitled_chapters(starts: Sequence[float], duration: float) -> list[Chapter]:
    return build_chapters((ChapterMarker(start, "") for start in starts), duration)


def compute_boundary_scores(reference: Sequence[Chapter], predicted: Sequence[Chapter]) -> dict[str, float]:
    """Return every boundary metric by name. An empty `predicted` scores zero."""
    scores = _compute_overlap_scores(_pad_to_zero(reference), _pad_to_zero(predicted))
    scores |= _compute_start_scores(reference, predicted)
    return scores | compute_vidchapters_scores(reference, predicted)


def compute_vidchapters_scores(
    reference: Sequence[Chapter], predicted: Sequence[Chapter]
) -> dict[str, float]:
    """Return VidChapters' variants, which count the start at 0 and add no leading chapter."""
    scores = _score_at_tolerances(reference, predicted) | _score_at_thresholds(
        compute_iou_matrix(reference, predicted)
    )
    return {f"vidchapters_{name}": score for name, score in scores.items()}


def compute_iou_matrix(reference: Sequence[Chapter], predicted: Sequence[Chapter]) -> np.ndarray:
    """Return the IoU of each chapter pair, with shape (reference_count, predicted_count).

    As in the paper, an epsilon in the denominator puts a value that is exactly on a threshold below it.
    """
    start, end = (
        np.array([(chapter.start, chapter.end) for chapter in reference]).reshape(-1, 2).T[:, :, None]
    )
    predicted_start, predicted_end = (
        np.array([(chapter.start, chapter.end) for chapter in predicted]).reshape(-1, 2).T
    )
    intersection = (np.minimum(end, predicted_end) - np.maximum(start, predicted_start)).clip(0)
    return intersection / (np.maximum(end, predicted_end) - np.minimum(start, predicted_start) + 1e-8)


def match_greedily(iou: np.ndarray) -> list[tuple[int, int]]:
    """Match the rows and columns of `iou` one to one, in descending order of positive IoU."""
    rows, columns = np.nonzero(iou > 0)
    matches: dict[int, int] = {}
    matched_columns = set()
    for index in np.argsort(-iou[rows, columns], kind="stable"):
        row, column = int(rows[index]), int(columns[index])
        if row not in matches and column not in matched_columns:
            matches[row] = column
            matched_columns.add(column)
    return list(matches.items())


def compute_f_score(precision: float, recall: float) -> float:
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _compute_overlap_scores(reference: Sequence[Chapter], predicted: Sequence[Chapter]) -> dict[str, float]:
    iou = compute_iou_matrix(reference, predicted)
    precision, recall = _compute_precision_recall(iou >= F1_THRESHOLDS[:, None, None])
    matched_ious = [iou[pair] for pair in match_greedily(iou)]
    return {
        "f1": float(sum(map(compute_f_score, precision, recall)) / len(F1_THRESHOLDS)),
        "tiou": float(100 * sum(matched_ious) / max(len(matched_ious), 1)),
        "precision": float(precision.mean()),
        "recall": float(recall.mean()),
        **_score_at_thresholds(iou),
        "count_error": abs(len(predicted) - len(reference)),
        "count_difference": len(predicted) - len(reference),
    }


def _compute_start_scores(reference: Sequence[Chapter], predicted: Sequence[Chapter]) -> dict[str, float]:
    """Score the starts other than 0, which is trivial. The result is empty if `reference` has none."""
    nonzero_reference = [chapter for chapter in reference if chapter.start]
    return (
        _score_at_tolerances(nonzero_reference, [chapter for chapter in predicted if chapter.start])
        if nonzero_reference
        else {}
    )


def _score_at_tolerances(reference: Sequence[Chapter], predicted: Sequence[Chapter]) -> dict[str, float]:
    distances = abs(
        np.subtract.outer([chapter.start for chapter in reference], [chapter.start for chapter in predicted])
    )
    return _score_hits({f"{seconds}s": distances < seconds for seconds in TOLERANCES_SECONDS})


def _score_at_thresholds(iou: np.ndarray) -> dict[str, float]:
    return _score_hits({str(threshold): iou >= threshold for threshold in REPORTED_THRESHOLDS})


def _score_hits(hits: dict[str, np.ndarray]) -> dict[str, float]:
    return {
        f"{name}@{level}": float(percentage)
        for level, matrix in hits.items()
        for name, percentage in zip(("precision", "recall"), _compute_precision_recall(matrix), strict=True)
    }


def _compute_precision_recall(hits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return precision and recall in percent. `hits` has shape (..., reference_count, predicted_count)."""
    reference_count, predicted_count = hits.shape[-2:]
    return 100 * hits.any(-2).sum(-1) / max(predicted_count, 1), 100 * hits.any(-1).sum(-1) / max(
        reference_count, 1
    )


def _pad_to_zero(chapters: Sequence[Chapter]) -> Sequence[Chapter]:
    """Prepend an untitled chapter if `chapters` start after 0."""
    if chapters and chapters[0].start > 0:
        return [Chapter(0, chapters[0].start, ""), *chapters]
    return chapters
