"""Solves the 0/1 knapsack problem by dynamic programming."""

from collections.abc import Sequence

import numpy as np


def solve_knapsack(
    values: Sequence[float] | np.ndarray, sizes: Sequence[int] | np.ndarray, capacity: int
) -> list[int]:
    """Return the ascending indices of the items with the maximum total value within `capacity`.

    Ties favor earlier items.
    """
    max_values = np.zeros(capacity + 1)
    improved = np.zeros((len(values), capacity + 1), bool)
    for index, (value, size) in enumerate(zip(values, sizes, strict=True)):
        if size <= capacity:
            values_with_item = max_values[: capacity + 1 - size] + value
            improved[index, size:] = values_with_item > max_values[size:]
            np.maximum(max_values[size:], values_with_item, out=max_values[size:])
    selected_indices = []
    for index in reversed(range(len(values))):
        if improved[index, capacity]:
            selected_indices.append(index)
            capacity -= sizes[index]
    return selected_indices[::-1]
