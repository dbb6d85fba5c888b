"""Train the ensemble of taggers, with a checkpoint after each."""

from collections.abc import Iterable
from pathlib import Path

import torch

from chaptering.core.errors import ChapteringError
from chaptering.datasets.example import Example
from chaptering.models.light.tagger import Ensemble, Tagger
from chaptering.training.data_order import compute_digest
from chaptering.training.light.corpus import iter_labeled_transcripts
from chaptering.training.light.tagger_examples import (
    build_ngram_vocabulary,
    build_tagger_examples,
    generate_synthetic_transcripts,
)
from chaptering.training.light.tagger_trainer import train_tagger


def train_boundaries(
    examples: Iterable[Example],
    tagger_count: int,
    epochs: int,
    checkpoint_directory: Path,
    base: Ensemble | None,
) -> Ensemble:
    """Return an ensemble of the taggers of `base` and `tagger_count` new ones."""
    transcripts = list(iter_labeled_transcripts(examples))
    if not any(transcript.starts for transcript in transcripts):
        raise ChapteringError("there is nothing to train on: no transcript has two chapters")
    synthetic_transcripts = generate_synthetic_transcripts(transcripts)
    vocabulary = base.vocabulary if base else build_ngram_vocabulary(transcripts + synthetic_transcripts)
    tagger_examples = build_tagger_examples(transcripts, synthetic_transcripts, vocabulary)
    labels = [(transcript.duration, transcript.starts) for transcript in transcripts]
    run_id = compute_digest(epochs, vocabulary.tolist(), labels)
    taggers = list(base.taggers) if base else []
    for number in range(1, tagger_count + 1):
        seed = len(taggers)
        path = checkpoint_directory / f"{run_id}-{seed}.safetensors"
        if not path.exists():
            print(f"training tagger {number} of {tagger_count}", flush=True)
            torch.manual_seed(seed)
            tagger = Tagger(len(vocabulary), tagger_examples[0].inputs.embeddings.shape[1])
            Ensemble(vocabulary, [train_tagger(tagger, tagger_examples, epochs, seed)]).save(str(path))
        taggers += Ensemble.load(path).taggers
    return Ensemble(vocabulary, taggers)
