"""Choose the chapter starts that maximize the expected F1, given each sentence's start probability.

Whole segmentations are sampled in proportion to their odds and to a prior on chapter lengths. The result
is the segmentation that agrees best with the samples (minimum Bayes risk decoding).
"""

import numpy as np
from scipy.special import expit, logit

from chaptering.core.options import MAX_CHAPTERS, Options
from chaptering.core.postprocessing import get_max_chapter_count
from chaptering.core.recording import get_uniform_starts
from chaptering.models.light.granularity import DEFAULT_GRANULARITY, Granularity

_CANDIDATES_PER_CHAPTER = 24  # In a chapter of typical length.
_MAX_CHAPTER_CANDIDATES = 6 * _CANDIDATES_PER_CHAPTER
_SAMPLE_COUNT = 200
_LOG_LENGTH_STD = 0.7
_LOGIT_SCALE = 1.15
_PRIOR_COUNT_WEIGHT = 0.3  # The exponent of the prior count, in its geometric mean with the tagger's count.
_COUNT_FACTORS = {40: 0.9, 400: 1.1}  # By passage count: the multiple of that mean which scores best.


def estimate_chapter_count(
    duration: float, options: Options, granularity: Granularity = DEFAULT_GRANULARITY
) -> float:
    """Return the prior chapter count of a recording of `duration` seconds."""
    count = options.chapters or min(granularity.estimate_count(duration), duration / options.min_length / 1.5)
    return max(1, min(count, get_max_chapter_count(duration, options)))


def calibrate_probabilities(probabilities: np.ndarray, prior_count: float) -> np.ndarray:
    """Shift `probabilities` toward `prior_count` chapters, and set the first passage's to 0."""
    logits = _LOGIT_SCALE * logit(probabilities[1:].astype(float).clip(1e-9, 1 - 1e-9))
    factor = np.interp(
        np.log(len(probabilities)), np.log(list(_COUNT_FACTORS)), list(_COUNT_FACTORS.values())
    )
    tagger_count, weight = probabilities[1:].sum() + 0.5, _PRIOR_COUNT_WEIGHT
    start_count = min(
        factor * tagger_count ** (1 - weight) * (prior_count - 0.5) ** weight, len(probabilities) / 2
    )
    shift = min(np.linspace(-3, 3, 121), key=lambda shift: abs(expit(logits + shift).sum() - start_count))
    return np.append(0, expit(logits + shift))


def choose_starts(
    times: np.ndarray,
    probabilities: np.ndarray,
    duration: float,
    options: Options,
    granularity: Granularity = DEFAULT_GRANULARITY,
) -> list[float]:
    """Return 0, followed by the best of the ascending `times`. All values are in seconds."""
    max_count = get_max_chapter_count(duration, options)
    requested_count = options.chapters and min(options.chapters, max_count)
    if requested_count == 1 or max_count == 1:
        return [0.0]
    typical_length = duration / estimate_chapter_count(duration, options, granularity)
    constraints = (duration, typical_length, options.min_length, requested_count)
    starts = _decode_starts(times, probabilities, *constraints)
    if starts is None and requested_count:  # The speech is too short for that count, so silence is split too.
        padded_times = np.append(
            times, get_uniform_starts(duration, requested_count * _CANDIDATES_PER_CHAPTER)
        )
        order = np.argsort(padded_times, kind="stable")
        probabilities = np.pad(probabilities, (0, len(padded_times) - len(times)), constant_values=1e-5)
        starts = _decode_starts(padded_times[order], probabilities[order], *constraints)
    return starts or get_uniform_starts(duration, requested_count or 1)


def _decode_starts(
    times: np.ndarray,
    probabilities: np.ndarray,
    duration: float,
    typical_length: float,
    min_length: float,
    requested_count: int | None,
) -> list[float] | None:
    """Return None if no choice of `times` satisfies `min_length` and `requested_count`."""
    is_allowed = (times >= min_length) & (times <= duration - min_length)
    if not is_allowed.any():
        return None
    bin_seconds = typical_length / _CANDIDATES_PER_CHAPTER
    candidates, odds = _select_candidates(times[is_allowed], probabilities[is_allowed], bin_seconds)
    candidates, odds = np.concatenate([[0], candidates, [duration]]), np.concatenate([[1], odds, [1]])

    # A chapter's row is the candidate where it ends, and its column is how many candidates it spans.
    spans = np.arange(1, min(_MAX_CHAPTER_CANDIDATES, len(candidates) - 1) + 1)
    start_indexes = np.arange(len(candidates))[:, None] - spans
    lengths = np.where(start_indexes >= 0, candidates[:, None] - candidates[start_indexes.clip(min=0)], 0)
    start_indexes = start_indexes.clip(min=0)
    scores = _score_lengths(lengths, typical_length, start_indexes == 0) + np.log(odds)[:, None]
    samples = _sample_segmentations(np.where(lengths >= min_length, scores, -np.inf), start_indexes)
    gains = np.where(
        lengths >= min_length, _compute_expected_matches(candidates, start_indexes, samples), -np.inf
    )
    gains += 1e-3 * np.log(odds)[:, None]  # Ties go to the more probable start.
    path = _find_best_path(gains, start_indexes, samples.sum(1).mean() - 1, requested_count)
    return [float(candidates[index]) for index in path] if path else None


def _select_candidates(
    times: np.ndarray, probabilities: np.ndarray, bin_seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the most probable time in each bin of `bin_seconds`, and the summed odds of the bin."""
    edges = np.flatnonzero(np.diff(times // bin_seconds)) + 1
    bins = np.split(np.arange(len(times)), edges)
    probabilities = probabilities.clip(1e-6, 0.995)
    best_indexes = [indexes[probabilities[indexes].argmax()] for indexes in bins]
    return times[best_indexes], np.add.reduceat(probabilities / (1 - probabilities), np.append(0, edges))


def _score_lengths(lengths: np.ndarray, typical_length: float, is_first_chapter: np.ndarray) -> np.ndarray:
    """Return the log ratio of the length prior to independent starts. The first chapter may be short."""
    ratios = (lengths / typical_length).clip(1e-3, 4)
    log_ratios, std = np.log(ratios), _LOG_LENGTH_STD
    log_density = -((log_ratios + std**2 / 2) ** 2) / (2 * std**2) - log_ratios - np.log(std * 2.507)
    scores = np.log(0.9 * np.exp(log_density + ratios) + 0.1)
    return np.where(is_first_chapter, scores.clip(min=0), scores)


def _sample_segmentations(scores: np.ndarray, start_indexes: np.ndarray) -> np.ndarray:
    """Return masks shaped (sample_count, candidate_count), by forward filtering and backward sampling."""
    candidate_count = len(scores)
    forward_scores = np.zeros(candidate_count)
    for end in range(1, candidate_count):
        forward_scores[end] = np.logaddexp.reduce(scores[end] + forward_scores[start_indexes[end]])
    rng = np.random.default_rng(0)
    samples = np.zeros((_SAMPLE_COUNT, candidate_count), bool)
    samples[:, [0, -1]] = True
    for end in range(candidate_count - 1, 0, -1):
        rows = np.flatnonzero(samples[:, end])
        if len(rows) and np.isfinite(forward_scores[end]):
            weights = np.exp(scores[end] + forward_scores[start_indexes[end]] - forward_scores[end])
            samples[rows, rng.choice(start_indexes[end], len(rows), p=weights / weights.sum())] = True
    return samples


def _compute_expected_matches(
    candidates: np.ndarray, start_indexes: np.ndarray, samples: np.ndarray
) -> np.ndarray:
    """Return the mean fraction of F1's IoU thresholds that each possible chapter passes in `samples`."""
    starts, ends = candidates[start_indexes].astype(np.float32), candidates[:, None].astype(np.float32)
    # Only the sampled chapter that contains its midpoint can reach an IoU of 0.5.
    midpoints = (np.searchsorted(candidates, (starts + ends) / 2, side="right") - 1).clip(
        max=len(candidates) - 2
    )
    total = np.zeros(start_indexes.shape)
    for sample in samples:
        edges = candidates[sample].astype(np.float32)
        chapter_indexes = np.cumsum(sample)[:-1] - 1
        sample_starts, sample_ends = edges[chapter_indexes][midpoints], edges[chapter_indexes + 1][midpoints]
        intersections = np.minimum(ends, sample_ends) - np.maximum(starts, sample_starts)
        unions = np.maximum(ends, sample_ends) - np.minimum(starts, sample_starts)
        total += (2 * (intersections / unions) - 0.9).clip(0, 1)
    return total / len(samples)


def _find_best_path(
    gains: np.ndarray, start_indexes: np.ndarray, expected_count: float, requested_count: int | None
) -> list[int] | None:
    """Return the candidate indexes of `requested_count` starts, or of the count with the best F1."""
    best_gains = np.where(np.arange(len(gains)) == 0, 0, -np.inf)
    backpointers, f1_scores = [], []
    for count in range(1, (requested_count or min(MAX_CHAPTERS, int(2 * expected_count) + 2)) + 1):
        totals = gains + best_gains[start_indexes]
        backpointers.append(start_indexes[np.arange(len(gains)), totals.argmax(1)])
        best_gains = totals.max(1)
        f1_scores.append(2 * best_gains[-1] / (count + expected_count))
    count = requested_count or int(np.argmax(f1_scores)) + 1
    if not np.isfinite(f1_scores[count - 1]):
        return None
    path = [len(gains) - 1]
    for previous_indexes in reversed(backpointers[:count]):
        path.append(previous_indexes[path[-1]])
    return path[:0:-1]
