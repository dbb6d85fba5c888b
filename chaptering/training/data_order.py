"""Orders training examples by their content and the seed alone, so that a run can resume."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from chaptering.training.settings import TrainingSettings


class PromptCompletion(NamedTuple):
    prompt: str
    completion: str


@dataclass(frozen=True)
class OrderedExamples:
    pairs: Iterable[PromptCompletion]  # All epochs, concatenated.
    count: int
    version: str  # A digest of the pairs and their order.


def compute_digest(*values: Any) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]


def compute_sort_keys(pair: PromptCompletion, training: TrainingSettings) -> list[str]:
    """Return the sort key of `pair` in each epoch."""
    return [f"{epoch:06}-{compute_digest(training.seed, epoch, *pair)}" for epoch in range(training.epochs)]


def expand_row_to_epochs(training: TrainingSettings, row: dict[str, Any]) -> list[dict[str, str]]:
    """Repeat the Ray Data `row` once per epoch, adding the column `sort_key`."""
    pair = PromptCompletion(row["prompt"], row["completion"])
    return [{"sort_key": sort_key, **pair._asdict()} for sort_key in compute_sort_keys(pair, training)]


def shuffle_pairs(pairs: Sequence[PromptCompletion], training: TrainingSettings) -> OrderedExamples:
    keyed_pairs = sorted(
        (sort_key, PromptCompletion(*pair))
        for pair in pairs
        for sort_key in compute_sort_keys(pair, training)
    )
    return OrderedExamples(
        [pair for _, pair in keyed_pairs],
        len(keyed_pairs),
        compute_digest([sort_key for sort_key, _ in keyed_pairs]),
    )
