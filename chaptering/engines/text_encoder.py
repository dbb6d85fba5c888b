"""Sentence embeddings, from a transformers encoder."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from chaptering.core.settings import RuntimeSettings
from chaptering.engines.batching import Batcher
from chaptering.engines.loading import load_from_hub, load_pretrained_model
from chaptering.engines.registry import cache_per_process

_MAX_TOKENS = 128
_BATCH_SIZE = 64


class TextEncoder:
    def __init__(self, name: str, runtime: RuntimeSettings) -> None:
        self._tokenizer = load_from_hub(AutoTokenizer.from_pretrained, name)
        self._model = load_pretrained_model(AutoModel, name, runtime)
        # Batches never mix callers, because a batch's composition changes floating-point rounding.
        self._batcher: Batcher[list[str], np.ndarray] = Batcher(
            lambda batches: [self._embed_batch(batch) for batch in batches],
            max_batch_size=1,
            device_type=self._model.device.type,
        )

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return mean-pooled, L2-normalized embeddings of shape (len(texts), hidden_size)."""
        sorted_indices = sorted(range(len(texts)), key=lambda index: len(texts[index]))
        batches = [
            sorted_indices[start : start + _BATCH_SIZE]
            for start in range(0, len(sorted_indices), _BATCH_SIZE)
        ]
        batch_embeddings = self._batcher.map([texts[index] for index in batch] for batch in batches)
        vectors = np.empty((len(texts), self._model.config.hidden_size), np.float32)
        for batch, embeddings in zip(batches, batch_embeddings, strict=True):
            vectors[batch] = embeddings
        return vectors

    @torch.inference_mode()
    def _embed_batch(self, texts: list[str]) -> np.ndarray:
        inputs = self._tokenizer(
            texts, padding=True, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt"
        ).to(self._model.device)
        states = self._model(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
        return torch.nn.functional.normalize(states.sum(1), dim=1).cpu().numpy()


@cache_per_process
def load_text_encoder(name: str, runtime: RuntimeSettings) -> TextEncoder:
    return TextEncoder(name, runtime)
