"""Recognize the chapters that are sponsor reads."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from chaptering.core.recording import Recording, Segment
from chaptering.engines.registry import cache_per_process
from chaptering.models.light import WEIGHTS_DIRECTORY
from chaptering.models.light.text_classifier import TextClassifier

SPONSOR_TITLE = "Sponsor"
SPONSORS_FILE = "sponsors.safetensors"
_CHUNK_WORDS = 80
_MIN_MEAN_PROBABILITY = 0.5
_MIN_PEAK_PROBABILITY = 0.9  # Advice on money or health resembles an advertisement, but makes no offer.
_MIN_RECORDING_SECONDS = 480  # A shorter recording that sounds like an advertisement usually is one.


def find_sponsor_chapters(recording: Recording, starts: Sequence[float]) -> set[int]:
    """Return the indexes of the chapters at `starts` that are mostly a sponsor read.

    The first and last chapters never are: a show's promotion of itself there has the same wording.
    """
    if (recording.duration or 0) < _MIN_RECORDING_SECONDS:
        return set()
    inner_chapters = split_chapter_chunks(recording.transcript or (), starts)[1:-1]
    return {index for index, chunks in enumerate(inner_chapters, 1) if chunks and _is_sponsor_read(chunks)}


def split_chapter_chunks(sentences: Sequence[Segment], starts: Sequence[float]) -> list[list[str]]:
    """Return each chapter's speech in chunks of about `_CHUNK_WORDS` words. A shorter remark has none."""
    chapter_words: list[list[str]] = [[] for _ in starts]
    for sentence in sentences:
        chapter_words[max(0, bisect_right(starts, sentence.start + 1) - 1)] += sentence.text.split()
    chapter_edges = (
        np.linspace(0, len(words), round(len(words) / _CHUNK_WORDS) + 1, dtype=int) for words in chapter_words
    )
    return [
        [" ".join(words[first:last]) for first, last in pairwise(edges)]
        for words, edges in zip(chapter_words, chapter_edges, strict=True)
    ]


def _is_sponsor_read(chunks: Sequence[str]) -> bool:
    probabilities = _load_classifier().predict_probabilities(chunks)
    return bool(probabilities.mean() > _MIN_MEAN_PROBABILITY and probabilities.max() > _MIN_PEAK_PROBABILITY)


@cache_per_process
def _load_classifier() -> TextClassifier:
    return TextClassifier.load(WEIGHTS_DIRECTORY / SPONSORS_FILE)
