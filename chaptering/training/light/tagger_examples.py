"""Build the taggers' inputs, targets and loss weights from labeled transcripts."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from chaptering.models.light.features import TIMING_FEATURE_COUNT
from chaptering.models.light.tagger import TaggerInputs
from chaptering.training.light.augmentation import LabeledTranscript, concatenate_excerpts, shorten_chapters
from chaptering.training.light.transition_phrases import TRANSITION_SHOW, insert_transition_phrases

_VOCABULARY_SIZE = 24_000
_SYNTHETIC_WEIGHT = 0.3
_AUXILIARY_DECAY_SCALES = (2, 8)  # In passages from the previous and to the next start.


@dataclass(frozen=True)
class TaggerExample:
    inputs: TaggerInputs
    targets: Tensor
    chapter_count: int
    weight: float


def build_ngram_vocabulary(transcripts: Sequence[LabeledTranscript]) -> Tensor:
    """Return the sorted hashes of the n-grams that are frequent in many shows."""
    hashes_by_show: dict[str, list[np.ndarray]] = defaultdict(list)
    for transcript in transcripts:
        if transcript.show == TRANSITION_SHOW:  # Each counts as a show, so that its phrases are included.
            hashes_by_show[str(len(hashes_by_show))] += [
                transcript.ngram_hashes[chapter[0]] for chapter in transcript.chapters
            ]
        else:
            hashes_by_show[transcript.show] += transcript.ngram_hashes
    histograms = [np.unique(np.concatenate(arrays), return_counts=True) for arrays in hashes_by_show.values()]
    hashes, indexes = np.unique(np.concatenate([values for values, _ in histograms]), return_inverse=True)
    scores = np.bincount(indexes, np.concatenate([counts for _, counts in histograms]) ** 0.25)
    return torch.tensor(sorted(hashes[np.argsort(-scores, kind="stable")[:_VOCABULARY_SIZE]].tolist()) or [0])


def generate_synthetic_transcripts(transcripts: Sequence[LabeledTranscript]) -> list[LabeledTranscript]:
    """Return short recordings, to which all shows contribute about equally."""
    rng, start_counts = random.Random(0), _count_starts_by_show(transcripts)
    weights = [
        len(transcript.starts) / (start_counts[transcript.show] + 50) + 1e-6 for transcript in transcripts
    ]
    sources = rng.choices(transcripts, weights, k=len(transcripts) // 3 + 1)
    return [
        *(shorten_chapters(source, rng) for source in sources),
        *(concatenate_excerpts(sources, rng) for _ in sources),
        *(insert_transition_phrases(concatenate_excerpts([source], rng), rng) for source in sources),
    ]


def build_tagger_examples(
    transcripts: Sequence[LabeledTranscript],
    synthetic_transcripts: Sequence[LabeledTranscript],
    vocabulary: Tensor,
) -> list[TaggerExample]:
    """Return an example per transcript. The real `transcripts` are weighted to balance their shows."""
    start_counts = _count_starts_by_show(transcripts)
    return [
        *(
            build_tagger_example(t, min(1, 150 / (start_counts[t.show] + 1)) ** 0.3, vocabulary)
            for t in transcripts
        ),
        *(build_tagger_example(t, _SYNTHETIC_WEIGHT, vocabulary) for t in synthetic_transcripts),
    ]


def build_tagger_example(transcript: LabeledTranscript, weight: float, vocabulary: Tensor) -> TaggerExample:
    inputs = TaggerInputs.from_passages(
        transcript.passages, transcript.embeddings, transcript.ngram_hashes, transcript.duration, vocabulary
    )
    if not transcript.has_cue_times:
        inputs.features[:, :TIMING_FEATURE_COUNT] = 0
    chapter_count = len(transcript.starts) + 1
    # Creators' times are a few seconds off, so neighboring passages share each start.
    times = torch.tensor([passage.start for passage in transcript.passages])
    tolerance_seconds = float(np.clip(transcript.duration / chapter_count / 100, 0.7, 3))
    distances = (times - torch.tensor(transcript.starts)[:, None]).abs()
    start_targets = (-distances / tolerance_seconds).softmax(1).sum(0).clamp(max=1)
    since_start = torch.cat([torch.arange(len(chapter)) for chapter in transcript.chapters])
    until_end = torch.cat([torch.arange(len(chapter)).flip(0) for chapter in transcript.chapters])
    proximities = [(-d / scale).exp() for d in (since_start, until_end) for scale in _AUXILIARY_DECAY_SCALES]
    targets = torch.stack([start_targets, *proximities], 1)
    return TaggerExample(inputs, targets, chapter_count, weight * (8 / chapter_count) ** 0.3)


def _count_starts_by_show(transcripts: Sequence[LabeledTranscript]) -> Counter[str]:
    return Counter(transcript.show for transcript in transcripts for _ in transcript.starts)
