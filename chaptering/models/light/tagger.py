"""The boundary model: dilated convolutions predict each passage's probability of starting a chapter."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn

from chaptering import storage
from chaptering.models.light.features import FEATURE_COUNT, compute_features
from chaptering.models.light.passages import Passage

_WIDTH = 48
_NGRAM_EMBEDDING_SIZE = 16
_PROJECTION_SIZE = 8
_DILATIONS = (1, 1, 2, 4, 8, 16, 32, 1)
OUTPUT_COUNT = 5  # The first is the start's logit, and the rest are auxiliary training targets.
_VERSION_1_MODULE_NAMES = {
    "members": "taggers",
    "phrases": "ngram_embeddings",
    "meaning": "embedding_projection",
    "entry": "input_projection",
    "exit": "output_projection",
    "mix": "convolution",
    "out": "output_projection",
}


@dataclass
class TaggerInputs:
    """One recording. Each tensor but `ngram_indexes` has a row per passage."""

    features: Tensor
    embeddings: Tensor
    ngram_indexes: Tensor  # Vocabulary indexes for all passages, concatenated.
    ngram_counts: Tensor
    duration: float

    @classmethod
    def from_passages(
        cls,
        passages: Sequence[Passage],
        embeddings: np.ndarray,
        ngram_hashes: Sequence[np.ndarray],
        duration: float,
        vocabulary: Tensor,
    ) -> Self:
        hashes = torch.from_numpy(np.concatenate(ngram_hashes))
        passage_indexes = torch.repeat_interleave(torch.tensor(list(map(len, ngram_hashes))))
        ngram_indexes = torch.searchsorted(vocabulary, hashes).clamp(max=len(vocabulary) - 1)
        is_known = vocabulary[ngram_indexes] == hashes
        return cls(
            torch.from_numpy(compute_features(passages, embeddings, duration)),
            nn.functional.normalize(torch.from_numpy(embeddings)).half(),
            ngram_indexes[is_known],
            torch.bincount(passage_indexes[is_known], minlength=len(passages)),
            duration,
        )


class DilatedBlock(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.LayerNorm(_WIDTH)
        self.convolution = nn.Linear(3 * _WIDTH, _WIDTH)
        self.output_projection = nn.Linear(_WIDTH, _WIDTH)

    def forward(self, states: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """`before` and `after` count the passages on each side within the same recording."""
        normalized, step = self.norm(states), self.dilation
        taps = [
            normalized.roll(step, 0) * (before >= step),
            normalized,
            normalized.roll(-step, 0) * (after >= step),
        ]
        return states + self.output_projection(self.convolution(torch.cat(taps, dim=1)).relu())


class Tagger(nn.Module):
    def __init__(self, vocabulary_size: int, embedding_size: int) -> None:
        super().__init__()
        self.ngram_embeddings = nn.EmbeddingBag(vocabulary_size, _NGRAM_EMBEDDING_SIZE, mode="sum")
        nn.init.normal_(self.ngram_embeddings.weight, std=0.01)
        self.embedding_projection = nn.Linear(embedding_size, _PROJECTION_SIZE)
        self.input_projection = nn.Linear(
            FEATURE_COUNT + _NGRAM_EMBEDDING_SIZE + _PROJECTION_SIZE + 2, _WIDTH
        )
        self.blocks = nn.ModuleList(DilatedBlock(dilation) for dilation in _DILATIONS)
        self.output_projection = nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, OUTPUT_COUNT))

    def forward(self, batch: Sequence[TaggerInputs], prior_counts: Sequence[float]) -> Tensor:
        """Return logits shaped (total_passage_count, OUTPUT_COUNT), given prior chapter counts."""
        sizes, counts = torch.tensor([len(inputs.features) for inputs in batch]), torch.tensor(prior_counts)
        before = torch.cat([torch.arange(size) for size in sizes.tolist()])[:, None]
        after = sizes.repeat_interleave(sizes)[:, None] - 1 - before
        log_rates = (counts / (sizes + counts)).log().repeat_interleave(sizes)
        log_durations = torch.tensor([inputs.duration for inputs in batch]).clamp(30, 15_000).log()

        ngram_counts = torch.cat([inputs.ngram_counts for inputs in batch])
        ngram_indexes = torch.cat([inputs.ngram_indexes for inputs in batch])
        ngram_weights = nn.functional.dropout(torch.ones(len(ngram_indexes)), 0.3, self.training)
        columns = [
            torch.cat([inputs.features for inputs in batch]),
            self.ngram_embeddings(ngram_indexes, ngram_counts.cumsum(0) - ngram_counts, ngram_weights),
            self.embedding_projection(torch.cat([inputs.embeddings for inputs in batch]).float()),
            torch.stack([log_rates + 3.5, log_durations.repeat_interleave(sizes) / 2 - 3.5], dim=1),
        ]
        states = self.input_projection(torch.cat(columns, dim=1))
        for block in self.blocks:
            states = block(states, before, after)
        return self.output_projection(states) + log_rates[:, None]


class Ensemble(nn.Module):
    """Taggers trained with different seeds, and the sorted hashes of the n-grams that they embed."""

    vocabulary: Tensor

    def __init__(self, vocabulary: Tensor, taggers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.register_buffer("vocabulary", vocabulary)
        self.taggers = nn.ModuleList(taggers)

    @torch.inference_mode()
    def predict_probabilities(self, inputs: TaggerInputs, prior_count: float) -> np.ndarray:
        logits = torch.stack([tagger([inputs], [prior_count])[:, 0] for tagger in self.taggers])
        return logits.mean(0).sigmoid().numpy()

    def save(self, location: str, **metadata: str) -> None:
        state = {
            name: value.half() if value.is_floating_point() else value
            for name, value in self.state_dict().items()
        }
        storage.write_bytes(location, save(state, metadata=metadata | {"version": "2"}))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Load weights of either version, which differ only in their module names."""
        state = {
            ".".join(_VERSION_1_MODULE_NAMES.get(part, part) for part in name.split(".")): value
            for name, value in load_file(path).items()
        }
        sizes = [
            value.shape[1] for name, value in state.items() if name.endswith("embedding_projection.weight")
        ]
        ensemble = cls(state["vocabulary"], [Tagger(len(state["vocabulary"]), size) for size in sizes])
        ensemble.load_state_dict(state)
        return ensemble.eval()
