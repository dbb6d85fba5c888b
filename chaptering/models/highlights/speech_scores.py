"""Scores sentences by their resemblance to the passages that creators choose for opening teasers."""

from collections.abc import Sequence

import numpy as np

from chaptering.core.recording import Segment
from chaptering.engines.registry import cache_per_process
from chaptering.models.highlights.segment_selection import TimeSeries
from chaptering.models.light import WEIGHTS_DIRECTORY
from chaptering.models.light.text_classifier import TextClassifier

TEASERS_FILE = "teasers.safetensors"
_MIN_FRAME_STD = 0.02  # A static picture has constant scores, and speech must still rank its parts.
_MIN_SPEECH_STD = 0.15  # Sentences that score alike must not be amplified until they override the picture.


def score_sentences(sentences: Sequence[Segment]) -> np.ndarray:
    """Return a score from 0 to 1 for each of `sentences`."""
    return _load_classifier().predict_probabilities([sentence.text for sentence in sentences])


def combine_with_speech(frame_scores: TimeSeries, sentences: Sequence[Segment]) -> TimeSeries:
    """Mix the scores of `sentences` into `frame_scores`, weighted by the fraction that is speech."""
    values, duration = frame_scores.values, frame_scores.duration
    times = (np.arange(len(values)) + 0.5) * duration / len(values)
    indexes = np.searchsorted([sentence.start for sentence in sentences], times, side="right") - 1
    ends = np.array([*(duration if sentence.end is None else sentence.end for sentence in sentences), 0])
    is_speech = times < ends[indexes]
    if not is_speech.any():
        return frame_scores
    spoken_scores = score_sentences(sentences)[indexes[is_speech]]
    deviations = np.zeros(len(values))
    deviations[is_speech] = (spoken_scores - spoken_scores.mean()) / max(spoken_scores.std(), _MIN_SPEECH_STD)
    speech_scores = values.mean() + deviations * max(values.std(), _MIN_FRAME_STD)
    return TimeSeries((values + is_speech.mean() * (speech_scores - values)).clip(0, 1), duration)


@cache_per_process
def _load_classifier() -> TextClassifier:
    return TextClassifier.load(WEIGHTS_DIRECTORY / TEASERS_FILE)
