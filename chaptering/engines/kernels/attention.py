"""Attention by matrix multiplication, for CPUs on which torch's fused kernel is slower."""

from itertools import product
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from chaptering.engines.torch_internals import supports_cpu_amx, supports_cpu_bf16

if TYPE_CHECKING:  # The GPU benchmark imports this where pydantic is missing.
    from chaptering.core.settings import RuntimeSettings

_BLOCKED_IMPLEMENTATION = "chaptering_blocked"
_QUERIES_PER_BLOCK = 512  # Queries whose scores fit in a core's cache.


def is_sdpa_slow(states: Tensor) -> bool:
    """Return whether `states` are bf16 on a CPU without AMX, where SDPA does not use bf16 instructions."""
    is_native_bf16 = states.is_cpu and states.dtype == torch.bfloat16 and supports_cpu_bf16()
    return is_native_bf16 and not supports_cpu_amx()


def compute_matmul_attention(
    queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None = None
) -> Tensor:
    """Attend with pre-scaled `queries`. `bias` is added to the scores of the last keys."""
    scores = queries @ keys.mT
    if bias is not None:
        scores[..., -bias.shape[-1] :].add_(bias)
    return scores.softmax(-1) @ values


def compute_blocked_attention(
    queries: Tensor, keys: Tensor, values: Tensor, scale: float | None, is_causal: bool
) -> Tensor:
    """Attend over inputs (batch, heads, length, head_dim); return (batch, length, heads, head_dim)."""
    batch_size, head_count, length, head_dim = queries.shape
    queries_per_kv_head = head_count // keys.shape[1]
    scaled_queries = queries * (scale or head_dim**-0.5)
    grouped_queries = scaled_queries.unflatten(1, (-1, queries_per_kv_head)).transpose(2, 3)
    attention_output = queries.new_empty(
        batch_size, length, keys.shape[1], queries_per_kv_head * values.shape[-1]
    )
    block_size = _QUERIES_PER_BLOCK // queries_per_kv_head
    if is_causal:
        causal_bias = queries.new_full((block_size, block_size), -torch.inf).triu(1)
        causal_bias = causal_bias.repeat_interleave(queries_per_kv_head, 0)
    for row, head in product(range(batch_size), range(keys.shape[1])):
        head_queries, head_keys, head_values = (
            states[row, head].contiguous() for states in (grouped_queries, keys, values)
        )
        for start in range(0, length, block_size):
            block = head_queries[start : start + block_size]
            key_count = start + len(block) if is_causal else None
            bias = causal_bias[: len(block) * queries_per_kv_head, : len(block)] if is_causal else None
            block_output = compute_matmul_attention(
                block.flatten(0, 1), head_keys[:key_count], head_values[:key_count], bias
            )
            attention_output[row, start : start + block_size, head] = block_output.view(len(block), -1)
    return attention_output.view(batch_size, length, head_count, -1)


def enable_blocked_attention(model: Any, runtime: "RuntimeSettings") -> None:
    """Use `compute_blocked_attention` for a transformers model's long inputs, where that is faster."""
    uses_sdpa = model.config._attn_implementation == "sdpa"
    if uses_sdpa and runtime.precision == "auto" and is_sdpa_slow(next(model.parameters())):
        model.set_attn_implementation(_BLOCKED_IMPLEMENTATION)


def _compute_attention(
    module: Any, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    is_causal = options.get("is_causal") or getattr(module, "is_causal", True)
    if is_causal or mask is not None or "position_bias" in options or queries.shape[2] < _QUERIES_PER_BLOCK:
        return AttentionInterface()["sdpa"](module, queries, keys, values, mask, **options)
    return compute_blocked_attention(queries, keys, values, options.get("scaling"), is_causal=False), None


AttentionInterface.register(_BLOCKED_IMPLEMENTATION, _compute_attention)
AttentionMaskInterface.register(_BLOCKED_IMPLEMENTATION, AttentionMaskInterface()["sdpa"])
