"""Whisper's decoder on transformers' weights, which retains the queries needed for token timestamps.

Encoder states are never projected to keys and values. Each head's query is projected into the encoder's space
instead, so all layers read one tensor; two per layer would make a step memory-bound.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from chaptering.engines.kernels.greedy_decoding import DecodeBatch
from chaptering.engines.torch_internals import HalfLinear

# These layers may be packed. The decoder reads the weights of the others directly.
STEP_LAYERS = ("self_attn", "q_proj", "out_proj", "fc1", "fc2", "proj_out")
STEP_SECONDS = 0.02  # Audio duration of one encoder position.


class WhisperDecoder:
    """Decodes a batch in lockstep, from `encoder_states` of shape (batch, positions, width)."""

    def __init__(self, model: Any, encoder_states: Tensor, capacity: int, packed: bool = False) -> None:
        self._model, self._output_projection = model.model.decoder, model.proj_out
        self._head_count = model.config.decoder_attention_heads
        self._alignment_heads = _get_alignment_heads(model)
        self._position = 0
        batch_size, _, width = encoder_states.shape
        self._scale = (width // self._head_count) ** -0.5
        self.batch = DecodeBatch(batch_size)
        self.batch["encoder_states"] = encoder_states
        self._packed = (
            [(HalfLinear(states), HalfLinear(states.T)) for states in encoder_states] if packed else None
        )
        shape = (batch_size, self._head_count, capacity, width // self._head_count)
        for index in range(len(self._model.layers)):
            self.batch["cross_queries", index] = encoder_states.new_empty(shape)
            for name in ("keys", "values"):
                self.batch[name, index] = encoder_states.new_empty(
                    shape, dtype=torch.float32 if packed else None
                )

    def decode_step(self, token_ids: Tensor) -> Tensor:
        """Append `token_ids`, of shape (batch,) or (batch, length); return logits (batch, vocabulary)."""
        token_ids = token_ids.reshape(len(self.batch), -1)
        positions = slice(self._position, self._position + token_ids.shape[1])
        self._position = positions.stop
        mask = None
        if token_ids.shape[1] > 1:
            mask = token_ids.new_ones(positions.stop, positions.stop, dtype=torch.bool).tril()[positions]
        states = self._model.embed_tokens(token_ids) + self._model.embed_positions.weight[positions]
        for index, layer in enumerate(self._model.layers):
            self_attention, normed = layer.self_attn, layer.self_attn_layer_norm(states)
            keys, values = self.batch["keys", index], self.batch["values", index]
            keys[:, :, positions] = self._split_heads(self_attention.k_proj(normed))
            values[:, :, positions] = self._split_heads(self_attention.v_proj(normed))
            queries = self._split_heads(self_attention.q_proj(normed)).to(keys.dtype)
            cached_states = keys[:, :, : positions.stop], values[:, :, : positions.stop]
            attention_output = scaled_dot_product_attention(queries, *cached_states, mask).to(states.dtype)
            states = states + self_attention.out_proj(attention_output.transpose(1, 2).flatten(2))

            cross_attention = layer.encoder_attn
            queries = self._split_heads(cross_attention.q_proj(layer.encoder_attn_layer_norm(states)))
            self.batch["cross_queries", index][:, :, positions] = queries
            states = states + cross_attention.out_proj(self._cross_attend(cross_attention, queries))
            states = states + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(states))))
        return self._output_projection(self._model.layer_norm(states[:, -1]))

    def compute_token_times(self, row: int, start_position: int, duration_seconds: float) -> np.ndarray:
        """Return the start, in seconds, of each token that `row` predicted from `start_position` on."""
        position_count = max(1, int(duration_seconds / STEP_SECONDS))
        queries = torch.stack(
            [
                self.batch["cross_queries", layer][row, head, start_position : self._position]
                @ self._get_head_weights(self._model.layers[layer].encoder_attn.k_proj)[head]
                for layer, head in self._alignment_heads
            ]
        )
        weights = (
            (queries @ self.batch["encoder_states"][row, :position_count].T * self._scale).float().softmax(-1)
        )
        weights = weights - weights.mean(1, keepdim=True)
        weights = weights / (weights.square().mean(1, keepdim=True).sqrt() + 1e-9)
        return find_monotonic_alignment(weights.mean(0).cpu().numpy()) * STEP_SECONDS

    def _cross_attend(self, attention: Any, queries: Tensor) -> Tensor:
        projected_queries = torch.einsum("rhtk,hkw->rhtw", queries, self._get_head_weights(attention.k_proj))
        attention_output = self._attend(projected_queries.flatten(1, 2))
        values = torch.einsum(
            "rhtw,hkw->rthk",
            attention_output.reshape(projected_queries.shape),
            self._get_head_weights(attention.v_proj),
        )
        return values.flatten(2) + attention.v_proj.bias

    def _attend(self, queries: Tensor) -> Tensor:
        if self._packed is None:
            encoder_states = self.batch["encoder_states"][:, None]
            return scaled_dot_product_attention(
                queries[:, None], encoder_states, encoder_states, scale=self._scale
            )
        packed = (self._packed[request_index] for request_index in self.batch.request_indices)
        pairs = zip(queries * self._scale, packed, strict=True)
        return torch.stack(
            [project_values(score_keys(states).softmax(-1)) for states, (score_keys, project_values) in pairs]
        )

    def _get_head_weights(self, projection: Any) -> Tensor:
        return projection.weight.unflatten(0, (self._head_count, -1))

    def _split_heads(self, states: Tensor) -> Tensor:
        return states.unflatten(-1, (self._head_count, -1)).transpose(1, 2)


def find_monotonic_alignment(scores: np.ndarray) -> np.ndarray:
    """Assign the frames of `scores` (tokens, frames) to tokens in order; return each token's first frame."""
    cumulative_scores = np.pad(scores.cumsum(1), ((0, 0), (1, 0)))
    gains = np.zeros_like(cumulative_scores)  # The score of starting a token at each frame.
    best_scores = cumulative_scores[0]
    for row in range(1, len(scores)):
        gains[row] = best_scores - cumulative_scores[row]
        best_scores = cumulative_scores[row] + np.maximum.accumulate(gains[row])
    starts = np.zeros(len(scores), int)
    end = scores.shape[1]
    for row in range(len(scores) - 1, 0, -1):
        starts[row] = end = int(gains[row, : end + 1].argmax())
    return starts


def _get_alignment_heads(model: Any) -> list[tuple[int, int]]:
    """Return the checkpoint's (layer, head) pairs, or else all heads of the upper half of the layers."""
    layer_count, head_count = model.config.decoder_layers, model.config.decoder_attention_heads
    configured_heads = getattr(model.generation_config, "alignment_heads", None)
    return configured_heads or [
        (layer, head) for layer in range(layer_count // 2, layer_count) for head in range(head_count)
    ]
