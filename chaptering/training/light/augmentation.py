"""Labeled transcripts for the tagger, and short synthetic ones made from their excerpts."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from chaptering.models.light.passages import Passage


@dataclass(frozen=True)
class LabeledTranscript:
    show: str
    passages: list[Passage]
    embeddings: np.ndarray
    ngram_hashes: list[np.ndarray]
    duration: float
    starts: list[float]  # The reference chapter starts, without the first.
    has_cue_times: bool  # Times interpolated within paragraphs reveal their breaks, and so the labels.

    @cached_property
    def chapters(self) -> list[range]:
        """The passage indexes of each chapter."""
        times = np.array([passage.start for passage in self.passages])
        edges = sorted({0, len(times), *(int(abs(times - start).argmin()) for start in self.starts)})
        return [range(first, last) for first, last in pairwise(edges)]


Excerpt = tuple[LabeledTranscript, Sequence[int]]


def shorten_chapters(transcript: LabeledTranscript, rng: random.Random) -> LabeledTranscript:
    """Make a short recording with real transitions, from consecutive chapters without their middles."""
    chapters = transcript.chapters
    chapter_count = rng.randint(3, 8)
    first = 0 if rng.random() < 0.4 else rng.randint(0, max(0, len(chapters) - chapter_count))
    typical_length = rng.choice([3, 5, 8, 14])
    excerpts = []
    for chapter in chapters[first : first + chapter_count]:
        length = _sample_length(typical_length, rng)
        tail_length = length // 3
        indexes = {*chapter[: length - tail_length], *chapter[max(0, len(chapter) - tail_length) :]}
        excerpts.append((transcript, sorted(indexes)))
    return _join_excerpts(excerpts, "condensed")


def concatenate_excerpts(transcripts: Sequence[LabeledTranscript], rng: random.Random) -> LabeledTranscript:
    """Join excerpts of unrelated chapters, which often begin with no cue but the change of topic."""
    typical_length = rng.choice([4, 7, 12, 25])
    excerpts = []
    for transcript in rng.choices(transcripts, k=rng.randint(2, 8)):
        chapter, length = rng.choice(transcript.chapters), _sample_length(typical_length, rng)
        first = rng.choice([0, rng.randint(0, max(0, len(chapter) - length))])
        excerpts.append((transcript, chapter[first : first + length]))
    return _join_excerpts(excerpts, "spliced")


def _sample_length(typical_length: int, rng: random.Random) -> int:
    return max(2, round(typical_length * rng.lognormvariate(0, 0.5)))


def _join_excerpts(excerpts: Sequence[Excerpt], show: str) -> LabeledTranscript:
    passages, starts, time = [], [], 0.0
    for source, indexes in excerpts:
        starts.append(time)
        for index in indexes:
            passage = source.passages[index]
            passages.append(replace(passage, start=time))
            end = source.passages[index + 1].start if index + 1 < len(source.passages) else source.duration
            time += min(max(end - passage.start, 0.5), 30)
    embeddings = np.concatenate([source.embeddings[list(indexes)] for source, indexes in excerpts])
    ngram_hashes = [source.ngram_hashes[index] for source, indexes in excerpts for index in indexes]
    has_cue_times = all(source.has_cue_times for source, _ in excerpts)
    return LabeledTranscript(show, passages, embeddings, ngram_hashes, time, starts[1:], has_cue_times)
