"""Batched greedy decoding, which removes each finished row from the batch."""

from collections.abc import Callable, Collection, Hashable, Sequence

import torch
from torch import Tensor


class DecodeBatch:
    """The state of the rows that are still decoding: tensors whose first axis is the row."""

    def __init__(self, batch_size: int) -> None:
        self.request_indices = list(range(batch_size))  # The request of each row.
        self._tensors: dict[Hashable, Tensor] = {}

    def __len__(self) -> int:
        return len(self.request_indices)

    def __contains__(self, name: Hashable) -> bool:
        return name in self._tensors

    def __getitem__(self, name: Hashable) -> Tensor:
        return self._tensors[name][: len(self)]

    def __setitem__(self, name: Hashable, tensor: Tensor) -> None:
        self._tensors[name] = tensor

    def drop(self, row: int) -> None:
        """Remove `row` by moving the last row to its index, so that only one row is copied."""
        last_request_index = self.request_indices.pop()
        if row < len(self):
            self.request_indices[row] = last_request_index
            for tensor in self._tensors.values():
                tensor[row] = tensor[len(self)]


def decode_greedily(
    batch: DecodeBatch,
    logits: Tensor,
    decode_step: Callable[[Tensor], Tensor],
    max_new_tokens: Sequence[int],
    stop_token_ids: Collection[int],
    on_finish: Callable[[int], None] = lambda row: None,
) -> list[list[int]]:
    """Return each request's token IDs, including the stop token if one was generated.

    `logits`, of shape (batch, vocabulary), predict the first token. `decode_step` maps token IDs of shape
    (batch,) to the next logits. `on_finish` receives a row's index just before it is dropped.
    """
    generated_ids: list[list[int]] = [[] for _ in max_new_tokens]
    while True:
        for row, token_id in reversed(list(enumerate(_select_greedy_tokens(logits)))):
            row_ids = generated_ids[batch.request_indices[row]]
            row_ids.append(token_id)
            if token_id in stop_token_ids or len(row_ids) >= max_new_tokens[batch.request_indices[row]]:
                on_finish(row)
                batch.drop(row)
        if not batch:
            return generated_ids
        logits = decode_step(
            torch.tensor([generated_ids[index][-1] for index in batch.request_indices], device=logits.device)
        )


def _select_greedy_tokens(logits: Tensor) -> list[int]:
    # On a CPU, NumPy's argmax is vectorized and torch's is not.
    return (logits.float().numpy() if logits.is_cpu else logits).argmax(-1).tolist()
