"""Train one tagger of the ensemble."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from chaptering.models.light.tagger import OUTPUT_COUNT, Tagger, TaggerInputs
from chaptering.training.light.tagger_examples import TaggerExample

_BATCH_PASSAGES = 2000
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.1
_NGRAM_ADAM_EPSILON = 2e-3  # At the default, rare n-grams take full steps and are memorized.
_PROJECTION_WEIGHT_DECAY = 10
_AUXILIARY_LOSS_WEIGHT = 0.3
_PRIOR_COUNT_LOG_STD = 0.4  # The error of the prior chapter count at inference.
_NGRAM_DROP_PROBABILITY = 0.1  # A recording without n-grams resembles one in another language.


def train_tagger(
    tagger: Any,
    examples: Sequence[TaggerExample],
    epochs: int,
    seed: int,
    learning_rate: float = _LEARNING_RATE,
) -> Tagger:
    torch.manual_seed(seed)
    rng = random.Random(seed)
    tagger.train()
    batches = [batch for _ in range(epochs) for batch in _iter_batches(examples, rng)]
    lexical_weights = {tagger.ngram_embeddings.weight, tagger.embedding_projection.weight}
    groups: list[dict[str, Any]] = [
        {"params": [weight for weight in tagger.parameters() if weight not in lexical_weights]},
        {"params": [tagger.ngram_embeddings.weight], "eps": _NGRAM_ADAM_EPSILON},
        {"params": [tagger.embedding_projection.weight], "weight_decay": _PROJECTION_WEIGHT_DECAY},
    ]
    optimizer = torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY, fused=True)
    output_weights = torch.tensor([1] + [_AUXILIARY_LOSS_WEIGHT] * (OUTPUT_COUNT - 1)) / 100
    for step, batch in enumerate(batches):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * min((step + 1) / 30, 1 - step / len(batches))
        prior_counts = [
            example.chapter_count * rng.lognormvariate(0, _PRIOR_COUNT_LOG_STD) for example in batch
        ]
        logits = tagger([_drop_ngram_features(example.inputs, rng) for example in batch], prior_counts)
        targets = torch.cat([example.targets for example in batch])
        weights = torch.cat(
            [(example.weight * output_weights).expand_as(example.targets) for example in batch]
        )
        optimizer.zero_grad()
        binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum").backward()
        torch.nn.utils.clip_grad_norm_(tagger.parameters(), 1, foreach=True)
        optimizer.step()
    return tagger.eval()


def _iter_batches(examples: Sequence[TaggerExample], rng: random.Random) -> Iterator[list[TaggerExample]]:
    batch: list[TaggerExample] = []
    for example in rng.sample(examples, len(examples)):
        batch.append(example)
        if sum(len(member.targets) for member in batch) >= _BATCH_PASSAGES:
            yield batch
            batch = []
    if batch:
        yield batch


def _drop_ngram_features(inputs: TaggerInputs, rng: random.Random) -> TaggerInputs:
    if rng.random() > _NGRAM_DROP_PROBABILITY:
        return inputs
    return replace(
        inputs, ngram_indexes=inputs.ngram_indexes[:0], ngram_counts=torch.zeros_like(inputs.ngram_counts)
    )
