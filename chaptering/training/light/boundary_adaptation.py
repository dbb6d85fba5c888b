"""Adapt the boundary model to one catalog, and measure the gain by cross-validation."""

from collections.abc import Sequence
from copy import deepcopy
from statistics import fmean
from typing import NamedTuple

from chaptering.core.options import Options
from chaptering.datasets.example import Example
from chaptering.evaluation.boundary_metrics import build_untitled_chapters, compute_boundary_scores
from chaptering.models.light.boundary_model import BoundaryModel, EncodedTranscript
from chaptering.models.light.granularity import Granularity
from chaptering.training.light.corpus import label_transcript
from chaptering.training.light.tagger_examples import TaggerExample, build_tagger_example
from chaptering.training.light.tagger_trainer import train_tagger

FOLD_COUNT = 3
_EPOCHS = 12
_LEARNING_RATE = 3e-3


class BoundaryAdaptation(NamedTuple):
    model: BoundaryModel  # Trained on all episodes.
    base_f1: float
    adapted_f1: float  # Each episode is scored by a model that was not trained on it.


class _Episode(NamedTuple):
    example: Example
    transcript: EncodedTranscript
    training_example: TaggerExample


def adapt_boundaries(base: BoundaryModel, examples: Sequence[Example], seed: int) -> BoundaryAdaptation:
    """Adapt a copy of `base` to `examples`: at least `FOLD_COUNT` recordings with speech."""
    episodes = [_encode_episode(base, example) for example in examples]
    adapted_scores = []
    for fold in range(FOLD_COUNT):
        training_episodes = [episode for index, episode in enumerate(episodes) if index % FOLD_COUNT != fold]
        model = _fine_tune(base, training_episodes, seed)
        adapted_scores += [_compute_f1(model, episode) for episode in episodes[fold::FOLD_COUNT]]
    base_f1 = fmean(_compute_f1(base, episode) for episode in episodes)
    return BoundaryAdaptation(_fine_tune(base, episodes, seed), base_f1, fmean(adapted_scores))


def _encode_episode(base: BoundaryModel, example: Example) -> _Episode:
    transcript = base.encode(example.recording.transcript or (), example.duration)
    assert transcript is not None
    training_example = build_tagger_example(
        next(label_transcript(example, True)), 1, base.ensemble.vocabulary
    )
    return _Episode(example, transcript, training_example)


def _fine_tune(base: BoundaryModel, episodes: Sequence[_Episode], seed: int) -> BoundaryModel:
    training_examples = [episode.training_example for episode in episodes]
    ensemble = deepcopy(base.ensemble)
    for index, tagger in enumerate(ensemble.taggers):
        train_tagger(tagger, training_examples, _EPOCHS, seed + index, _LEARNING_RATE)
    durations = [episode.example.duration for episode in episodes]
    return BoundaryModel(ensemble, Granularity.fit(durations, [e.chapter_count for e in training_examples]))


def _compute_f1(model: BoundaryModel, episode: _Episode) -> float:
    starts = model.predict_starts(episode.transcript, Options())
    return compute_boundary_scores(
        episode.example.chapters, build_untitled_chapters(starts, episode.example.duration)
    )["f1"]
