"""Predicts the probability that each word of a chapter occurs in the chapter's title."""

from pathlib import Path
from typing import Self

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from chaptering import storage
from chaptering.models.light.word_features import (
    FEATURE_COUNT,
    NEIGHBOR_OFFSETS,
    WORD_CLASS_COUNT,
    WordFeatures,
)

_PROJECTION_SIZE, _CLASS_EMBEDDING_SIZE = 8, 6
_FORMAT_VERSION = "3"
_VERSION_2_KEYS = {
    "meaning.weight": "embedding_projection.weight",
    "meaning.bias": "embedding_projection.bias",
    "kinds.weight": "class_embedding.weight",
}


class Salience(nn.Module):
    def __init__(self, embedding_size: int) -> None:
        super().__init__()
        self.embedding_projection = nn.Linear(embedding_size, _PROJECTION_SIZE)
        self.class_embedding = nn.Embedding(WORD_CLASS_COUNT, _CLASS_EMBEDDING_SIZE, padding_idx=0)
        nn.init.normal_(self.class_embedding.weight[1:], std=0.05)
        input_size = FEATURE_COUNT + _PROJECTION_SIZE + 2 * len(NEIGHBOR_OFFSETS) * _CLASS_EMBEDDING_SIZE
        self.layers = nn.Sequential(
            nn.Linear(input_size, 96), nn.GELU(), nn.Linear(96, 32), nn.GELU(), nn.Linear(32, 1)
        )

    def forward(self, features: Tensor, embeddings: Tensor, neighbor_classes: Tensor) -> Tensor:
        """Return logits of shape (stem_count,). `WordFeatures` gives the shapes of the arguments."""
        contexts = self.class_embedding(neighbor_classes).flatten(2)
        mean_context = contexts.sum(1) / neighbor_classes[:, :, :1].count_nonzero(1)
        inputs = [features, self.embedding_projection(embeddings.float()), contexts[:, 0], mean_context]
        return self.layers(torch.cat(inputs, 1))[:, 0] - 3

    @torch.inference_mode()
    def predict_probabilities(self, words: WordFeatures) -> dict[str, float]:
        logits = self(words.features, words.embeddings, words.neighbor_classes)
        return dict(zip(words.stems, logits.sigmoid().tolist(), strict=True))

    def save(self, path: Path) -> None:
        storage.write_bytes(str(path), save(self.state_dict(), metadata={"version": _FORMAT_VERSION}))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Load the weights at `path`, in the current format or in that of release 0.1.0."""
        state = {_VERSION_2_KEYS.get(key, key): tensor for key, tensor in load_file(path).items()}
        model = cls(state["embedding_projection.weight"].shape[1])
        model.load_state_dict(state)
        return model
