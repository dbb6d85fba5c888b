"""Trains the salience model, which predicts the words of a chapter's title."""

from collections import Counter
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from chaptering.core.errors import ChapteringError
from chaptering.datasets.example import Example
from chaptering.models.light.salience import Salience
from chaptering.models.light.tokenization import (
    collect_spellings,
    split_chapter_texts,
    split_words,
    stem_word,
)
from chaptering.models.light.word_features import compute_word_features
from chaptering.training.light.corpus import get_show

_NEGATIVES_PER_CHAPTER = 80  # Sampled from the words outside the title, and weighted to represent them all.
_EPOCHS = 4
_MIN_STEPS = 50
_BATCH_SIZE = 1024
_LEARNING_RATE = 6e-3


def train_salience(examples: Sequence[Example]) -> Salience:
    torch.manual_seed(0)
    title_counts = Counter(get_show(example) for example in examples for _ in example.chapters)
    rows = [row for example in examples for row in _build_rows(example, title_counts[get_show(example)])]
    if not rows:
        raise ChapteringError("there is nothing to train on: no title uses a word of its chapter")
    *inputs, targets, weights = map(torch.cat, zip(*rows, strict=True))

    model = Salience(inputs[1].shape[1])
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    epochs = max(_EPOCHS, _MIN_STEPS * _BATCH_SIZE // max(len(targets), _BATCH_SIZE))
    batches = [batch for _ in range(epochs) for batch in torch.randperm(len(targets)).split(_BATCH_SIZE)]
    for step, batch in enumerate(batches):
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / len(batches))
        optimizer.zero_grad()
        logits = model(*(tensor[batch] for tensor in inputs))
        binary_cross_entropy_with_logits(logits, targets[batch], weights[batch]).backward()
        optimizer.step()
    return model


def _build_rows(example: Example, show_title_count: int) -> Iterator[tuple[Tensor, ...]]:
    """Yield each chapter's model inputs, targets and loss weights. The weights favor small shows."""
    sentences = example.recording.transcript or []
    texts = split_chapter_texts(sentences, [chapter.start for chapter in example.chapters])
    word_features = compute_word_features(texts, collect_spellings(sentences))
    for words, chapter in zip(word_features, example.chapters, strict=True):
        title_stems = set(map(stem_word, split_words(chapter.title.lower())))
        in_title = torch.tensor([stem in title_stems for stem in words.stems], dtype=torch.bool)
        if in_title.any():
            sampling_rates = torch.where(in_title, 1, min(1, _NEGATIVES_PER_CHAPTER / len(in_title)))
            is_sampled = torch.rand(len(in_title)) < sampling_rates
            weight = min(1, 150 / show_title_count) ** 0.6 * (16 / len(texts) / in_title.sum()) ** 0.5
            inputs = (words.features, words.embeddings.half(), words.neighbor_classes)
            yield tuple(column[is_sampled] for column in (*inputs, in_title.float(), weight / sampling_rates))
