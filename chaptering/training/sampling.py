"""Samples the training recordings, balanced by duration and by show."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from chaptering.datasets.example import Example, get_duration_class
from chaptering.training.data_order import compute_digest

MAX_VALIDATION_RECORDINGS = 32
_HOLDOUT_STRIDE = 19  # A prime, so that the held-out recordings cover every duration class.


class ExampleMetadata(NamedTuple):
    """The fields of an example that stay in memory while the full dataset is read."""

    id: str
    duration_class: str
    show: str | None
    has_captions: bool
    has_media: bool
    needs_transcript: bool

    @classmethod
    def from_example(cls, example: Example) -> "ExampleMetadata":
        flags = bool(example.captions), bool(example.media), example.transcript is None
        return cls(example.id, get_duration_class(example.duration), example.show, *flags)


def balance_by_show(items: Iterable[ExampleMetadata], seed: int) -> list[ExampleMetadata]:
    """Order `items` round-robin over duration classes and, within each, over shows, so any prefix is
    balanced.
    """
    shuffled = sorted(items, key=lambda item: compute_digest(seed, item.id))
    classes = _group_by(shuffled, lambda item: item.duration_class)
    return _interleave_groups(
        [_interleave_groups(_group_by(items, lambda item: item.show)) for items in classes]
    )


def select_validation_set(items: list[ExampleMetadata]) -> list[ExampleMetadata]:
    return items[_HOLDOUT_STRIDE - 1 :: _HOLDOUT_STRIDE][:MAX_VALIDATION_RECORDINGS]


def split_in_halves(items: list[ExampleMetadata]) -> tuple[list[ExampleMetadata], list[ExampleMetadata]]:
    """Split `items` into two disjoint lists with the same distribution of durations."""
    by_duration = sorted(items, key=lambda item: item.duration_class)
    return by_duration[1::2], by_duration[::2]


def _group_by(
    items: list[ExampleMetadata], key: Callable[[ExampleMetadata], Hashable]
) -> list[list[ExampleMetadata]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def _interleave_groups(groups: list[list[ExampleMetadata]]) -> list[ExampleMetadata]:
    indexed_items = ((index, item) for group in groups for index, item in enumerate(group))
    return [item for _, item in sorted(indexed_items, key=lambda entry: entry[0])]
