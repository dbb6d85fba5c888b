"""Batched generation with a causal transformers model that uses `ATTENTION_IMPLEMENTATION`."""

import re
import threading
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

from chaptering.engines.kernels.attention import (
    compute_blocked_attention,
    compute_matmul_attention,
    is_sdpa_slow,
)
from chaptering.engines.kernels.cpu_parallel import map_parallel
from chaptering.engines.kernels.greedy_decoding import DecodeBatch, decode_greedily

ATTENTION_IMPLEMENTATION = "chaptering"


@torch.inference_mode()
def generate(
    model: Any, prompts: list[list[int]], max_new_tokens: list[int], stop_token_ids: set[int]
) -> list[list[int]]:
    """Return the generated token IDs for each prompt. Prefill is unpadded, and decoding is batched."""
    batch = DecodeBatch(len(prompts))
    batch["length"] = torch.tensor([len(prompt) for prompt in prompts], device=model.device)
    reads_full_capacity = is_sdpa_slow(model.get_input_embeddings().weight)
    cache = KVCache(batch, max(map(len, prompts)) + max(max_new_tokens), reads_full_capacity)

    def compute_logits(token_ids: Tensor, **position_arguments: Any) -> Tensor:
        output = model(
            input_ids=token_ids, use_cache=False, logits_to_keep=1, kv_cache=cache, **position_arguments
        )
        return output.logits[:, 0]

    def decode_step(token_ids: Tensor) -> Tensor:
        positions = batch["length"].clone()
        batch["length"] += 1
        cache.set_write_positions(positions)
        return compute_logits(token_ids[:, None], position_ids=positions[:, None])

    def prefill(row: int) -> Tensor:
        return compute_logits(torch.tensor([prompts[row]], device=model.device), row=row)

    if _can_prefill_in_parallel(model, prompts):
        first_logits = map_parallel(prefill, batch.request_indices, model.device)
    else:
        first_logits = list(map(prefill, batch.request_indices))
    return decode_greedily(batch, torch.cat(first_logits), decode_step, max_new_tokens, stop_token_ids)


def _can_prefill_in_parallel(model: Any, prompts: list[list[int]]) -> bool:
    """Return whether positions are fixed and no prompt is long enough to leave a worker thread idle."""
    return 4 * max(map(len, prompts)) <= sum(map(len, prompts)) and _has_fixed_positions(model)


def _has_fixed_positions(model: Any) -> bool:
    """Return whether the position embeddings are independent of the sequence length."""
    return not re.search("'(dynamic|longrope)'", str(vars(model.config.get_text_config())))


class KVCache:
    """Preallocated keys and values; transformers' cache copies all of them for every token.

    With `reads_full_capacity`, unused positions are read too, because oneDNN copies a slice and recompiles
    for each length.
    """

    def __init__(self, batch: DecodeBatch, capacity: int, reads_full_capacity: bool) -> None:
        self._batch = batch
        self._capacity = capacity
        self._reads_full_capacity = reads_full_capacity
        self._allocation_lock = threading.Lock()

    def set_write_positions(self, positions: Tensor) -> None:
        self._write_index = (torch.arange(len(positions), device=positions.device), slice(None), positions)
        key_count = self._capacity if self._reads_full_capacity else int(positions.max()) + 1
        self.distances = positions[:, None, None, None] - torch.arange(key_count, device=positions.device)

    def center_keys(self, layer: int, row: int | None, keys: Tensor) -> Tensor:
        """Subtract the prompt's mean key, which preserves attention weights and keeps bf16 scores small."""
        if row is None:
            return keys - self._batch["mean_key", layer]
        mean = keys.mean(2, keepdim=True)
        self._allocate(("mean_key", layer), mean, 1)[row] = mean[0]
        return keys - mean

    def store_prefill(self, name: tuple[str, int], row: int, states: Tensor) -> None:
        self._allocate(name, states, self._capacity)[row, :, : states.shape[2]] = states[0]

    def append_step(self, name: tuple[str, int], states: Tensor) -> Tensor:
        cached_states = self._batch[name]
        cached_states[self._write_index] = states[:, :, 0]
        return cached_states[:, :, : self.distances.shape[-1]]

    def _allocate(self, name: tuple[str, int], states: Tensor, length: int) -> Tensor:
        _, head_count, _, head_dim = states.shape
        with self._allocation_lock:
            if name not in self._batch:
                buffer = states.new_zeros(len(self._batch), head_count, length, head_dim)
                # In these cases, CPU matrix multiplication is faster with position as the last axis.
                is_transposed = _is_cpu_fp32(buffer) or (is_sdpa_slow(buffer) and name[0] == "values")
                self._batch[name] = (
                    buffer.view(-1, head_count, head_dim, length).mT if is_transposed else buffer
                )
        return self._batch[name]


def _compute_attention(
    module: Any,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    _mask: None,
    *,
    kv_cache: KVCache,
    row: int | None = None,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    batch_size, head_count, _length, head_dim = queries.shape
    scale = scaling or head_dim**-0.5
    if is_sdpa_slow(keys):
        keys = kv_cache.center_keys(module.layer_idx, row, keys)
    states_by_name = {("keys", module.layer_idx): keys, ("values", module.layer_idx): values}
    if row is not None:
        for name, states in states_by_name.items():
            kv_cache.store_prefill(name, row, states)
        return _prefill_attention(queries, keys, values, scale, sliding_window), None
    keys, values = (kv_cache.append_step(name, states) for name, states in states_by_name.items())
    mask = kv_cache.distances >= 0
    if sliding_window:
        mask &= kv_cache.distances < sliding_window
    # Query heads that share a key head form one short sequence, so that keys are read once.
    grouped_queries = queries.reshape(batch_size, keys.shape[1], -1, head_dim)
    if _is_cpu_fp32(keys) or is_sdpa_slow(keys):
        attention_output = compute_matmul_attention(
            grouped_queries * scale, keys, values, torch.where(mask, 0, -torch.inf).to(keys)
        )
    else:
        attention_output = scaled_dot_product_attention(grouped_queries, keys, values, mask, scale=scale)
    return attention_output.reshape(batch_size, 1, head_count, -1), None


def _prefill_attention(
    queries: Tensor, keys: Tensor, values: Tensor, scale: float, window: int | None
) -> Tensor:
    length, mask = queries.shape[2], None
    if window and length > window:
        mask = queries.new_ones(length, length, dtype=torch.bool).tril().triu(1 - window)
    elif is_sdpa_slow(queries):
        return compute_blocked_attention(queries, keys, values, scale, is_causal=True)
    attention_output = scaled_dot_product_attention(
        queries, keys, values, mask, is_causal=mask is None, scale=scale, enable_gqa=True
    )
    return attention_output.transpose(1, 2)


def _is_cpu_fp32(states: Tensor) -> bool:
    return states.is_cpu and states.dtype == torch.float32


AttentionInterface.register(ATTENTION_IMPLEMENTATION, _compute_attention)
