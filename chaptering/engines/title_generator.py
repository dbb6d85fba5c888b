"""Generates title candidates with Flan-T5 and a LoRA adapter.

This beam search shares each prompt's cross-attention keys and values between its beams. transformers'
`generate` computes them per beam and copies them at each step, which on a CPU costs more than the search.
"""

import json
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from chaptering.core.settings import RuntimeSettings
from chaptering.engines.batching import Batcher
from chaptering.engines.kernels.cpu_parallel import map_parallel
from chaptering.engines.kernels.quantization import quantize_model
from chaptering.engines.loading import load_from_hub, load_pretrained_model
from chaptering.engines.registry import cache_per_process

INT8_LAYERS = ("Attention", "wi_", "lm_head")  # The other layers' inputs have outliers too large for int8.

_MAX_PROMPT_TOKENS = 512
_MAX_TITLE_TOKENS = 16
_BATCH_SIZE = 16
_MAX_BATCHES_PER_CALL = 8
_CPU_ENCODER_BATCH_SIZE = 4  # Its hidden states fit in the CPU cache.
_BEAM_COUNT = 5
_MAX_CANDIDATES = 16
_MIN_EOS_LOG_PROB = -3.0  # A less probable end of sequence truncates a phrase.


class TitleCandidate(NamedTuple):
    text: str
    log_prob: float
    token_count: int

    @property
    def score(self) -> float:
        return self.log_prob + _compute_length_bonus(self.token_count)


class TitleGenerator:
    def __init__(self, model_name: str, adapter_directory: Path | None, runtime: RuntimeSettings) -> None:
        self._tokenizer = load_from_hub(AutoTokenizer.from_pretrained, model_name)
        self._model = load_pretrained_model(AutoModelForSeq2SeqLM, model_name, runtime)
        if adapter_directory:
            _merge_adapter(self._model, adapter_directory)
        quantize_model(self._model, runtime, INT8_LAYERS, half=["decoder"])
        # Each batch holds one caller's prompts, because rounding depends on a batch's composition.
        self._batcher: Batcher[Sequence[str], list[list[TitleCandidate]]] = Batcher(
            lambda batches: map_parallel(self._search_batch, batches, self._model.device),
            _MAX_BATCHES_PER_CALL,
            device_type=self._model.device.type,
        )

    def generate_candidates(self, prompts: Sequence[str]) -> list[list[TitleCandidate]]:
        """Return the candidates for each of `prompts`, in descending order of score."""
        batches = (prompts[start : start + _BATCH_SIZE] for start in range(0, len(prompts), _BATCH_SIZE))
        return [candidates for batch in self._batcher.map(batches) for candidates in batch]

    def _search_batch(self, prompts: Sequence[str]) -> list[list[TitleCandidate]]:
        eos_id, device = self._tokenizer.eos_token_id, self._model.device
        # The tokenizer's own truncation mutates its settings, which is unsafe between worker threads.
        prompt_ids = [
            torch.tensor([*token_ids[: _MAX_PROMPT_TOKENS - 1], eos_id], device=device)
            for token_ids in self._tokenizer(list(prompts), add_special_tokens=False).input_ids
        ]
        decoder = _Decoder(self._model, prompt_ids)
        generated_ids = torch.full((len(prompts), 1, 1), self._tokenizer.pad_token_id, device=device)
        scores = torch.zeros(len(prompts), 1, device=device)
        results: list[list[TitleCandidate]] = [[] for _ in prompts]
        active_results = results
        for length in range(_MAX_TITLE_TOKENS + 1):
            log_probs = decoder.decode_step(generated_ids[..., -1])
            totals = scores[..., None] + log_probs
            for row, beam in (
                (log_probs[..., eos_id] > _MIN_EOS_LOG_PROB).nonzero().tolist() if length else ()
            ):
                text = self._tokenizer.decode(generated_ids[row, beam], skip_special_tokens=True)
                active_results[row].append(TitleCandidate(text, totals[row, beam, eos_id].item(), length))
                active_results[row].sort(key=lambda candidate: -candidate.score)
            totals[..., self._tokenizer.all_special_ids] = -torch.inf
            scores, top_indices = totals.flatten(1).topk(_BEAM_COUNT)
            parents, next_ids = top_indices // totals.shape[-1], top_indices % totals.shape[-1]
            parent_ids = generated_ids.take_along_dim(parents[..., None], 1)
            generated_ids = torch.cat([parent_ids, next_ids[..., None]], 2)

            is_active = [
                len(candidates) < _BEAM_COUNT
                or best_score + _compute_length_bonus(length + 3) > candidates[_BEAM_COUNT - 1].score
                for candidates, best_score in zip(active_results, scores[:, 0].tolist(), strict=True)
            ]
            if not any(is_active):
                break
            active_results = list(compress(active_results, is_active))
            generated_ids, scores = generated_ids[is_active], scores[is_active]
            decoder.reorder_cache(is_active, parents)
        return [candidates[:_MAX_CANDIDATES] for candidates in results]


class _Decoder:
    """Runs T5's decoder one token at a time, on hidden states of shape (prompt_count, beam_count, width)."""

    def __init__(self, model: Any, prompt_ids: list[Tensor]) -> None:
        self._model = model
        token_ids = pad_sequence(prompt_ids, batch_first=True)
        mask = pad_sequence([torch.ones_like(ids) for ids in prompt_ids], batch_first=True)
        batch_size = _CPU_ENCODER_BATCH_SIZE if token_ids.is_cpu else len(prompt_ids)
        batches = zip(token_ids.split(batch_size), mask.split(batch_size), strict=True)
        states = torch.cat([model.encoder(*batch).last_hidden_state for batch in batches])
        attentions = [block.layer[1].EncDecAttention for block in model.decoder.block]
        self._cross_cache = [
            [self._split_heads(attention.k(states)), self._split_heads(attention.v(states))]
            for attention in attentions
        ]
        self._mask = mask.bool()[:, None, None]
        empty = states.new_zeros(len(prompt_ids), 1, model.config.num_heads, 0, model.config.d_kv)
        self._self_cache = [[empty, empty] for _ in attentions]

    def decode_step(self, token_ids: Tensor) -> Tensor:
        """Append `token_ids`, of shape (prompt_count, beam_count); return the next token's log probs."""
        decoder, length = self._model.decoder, self._self_cache[0][0].shape[3] + 1
        states = decoder.embed_tokens(token_ids)
        bias = decoder.block[0].layer[0].SelfAttention.compute_bias(length, length)[:, :, -1:]
        for block, cache, cross_cache in zip(decoder.block, self._self_cache, self._cross_cache, strict=True):
            self_layer, cross_layer, feed_forward = block.layer
            normalized, attention = self_layer.layer_norm(states), self_layer.SelfAttention
            query, *key_value = (
                self._split_heads(projection(normalized)[:, :, None])
                for projection in (attention.q, attention.k, attention.v)
            )
            keys, values = cache[:] = [torch.cat(pair, 3) for pair in zip(cache, key_value, strict=True)]
            states = states + attention.o(((query @ keys.mT + bias).softmax(-1) @ values).flatten(2))

            attention, (keys, values) = cross_layer.EncDecAttention, cross_cache
            query = self._split_heads(attention.q(cross_layer.layer_norm(states)))
            attended = scaled_dot_product_attention(query, keys, values, self._mask, scale=1)
            states = feed_forward(states + attention.o(attended.transpose(1, 2).flatten(2)))
        return self._model.lm_head(decoder.final_layer_norm(states)).float().log_softmax(-1)

    def reorder_cache(self, is_active: list[bool], parents: Tensor) -> None:
        """Drop the prompts that are not `is_active`, and continue each beam from its index in `parents`."""
        rows = torch.tensor(is_active, device=parents.device).nonzero()
        self._self_cache = [
            [tensor[rows, parents[is_active]] for tensor in pair] for pair in self._self_cache
        ]
        if not all(is_active):
            self._cross_cache = [[tensor[is_active] for tensor in pair] for pair in self._cross_cache]
            self._mask = self._mask[is_active]

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self._model.config.num_heads, -1)).transpose(-2, -3)


def _compute_length_bonus(token_count: int) -> float:
    """Offset the bias of log probability toward short titles, with a cap that excludes copied sentences."""
    return 0.8 * min(token_count, 10)


def _merge_adapter(model: Any, adapter_directory: Path) -> None:
    """Add the LoRA update in `adapter_directory` to `model`'s weights, in place."""
    # peft's merge is identical in fp32, but rounds differently in bf16 and fp16, which could change titles.
    config = json.loads((adapter_directory / "adapter_config.json").read_bytes())
    weights = load_file(adapter_directory / "adapter_model.safetensors")
    for name, lora_a in weights.items():
        if name.endswith(".lora_A.weight"):
            update = weights[name.replace("lora_A", "lora_B")].float() @ lora_a.float()
            weight = model.get_parameter(name.removeprefix("base_model.model.").replace(".lora_A", ""))
            weight.add_(update.to(weight), alpha=config["lora_alpha"] / config["r"])


@cache_per_process
def load_title_generator(
    model_name: str, adapter_directory: Path | None, runtime: RuntimeSettings
) -> TitleGenerator:
    return TitleGenerator(model_name, adapter_directory, runtime)
