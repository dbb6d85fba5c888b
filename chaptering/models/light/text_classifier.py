"""Logistic regression over hashed words and word pairs, which scores sponsor reads and highlights."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
from safetensors.numpy import load_file, save
from scipy.sparse import csr_array
from scipy.special import expit

from chaptering import storage

_BUCKET_COUNT = 2**17
_TOKEN = re.compile(r"\w+|\?")


@dataclass(frozen=True)
class TextClassifier:
    weights: np.ndarray  # Shaped (_BUCKET_COUNT,). The first is the bias.

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(load_file(path)["weights"].astype(np.float32))

    def save(self, path: Path) -> None:
        storage.write_bytes(str(path), save({"weights": self.weights.astype(np.float16)}, {"version": "1"}))

    def predict_probabilities(self, texts: Sequence[str]) -> np.ndarray:
        return expit(build_features(texts) @ self.weights)


def split_tokens(text: str) -> list[str]:
    """Return the lowercase words and question marks of `text`."""
    return _TOKEN.findall(text.lower())


def build_features(texts: Sequence[str]) -> csr_array:
    """Return a row per text: 1 for the bias, and a unit vector of its n-grams and its length."""
    columns, values, offsets = [], [], [0]
    for tokens in map(split_tokens, texts):
        ngrams = [*tokens, *map(" ".join, pairwise(["^", *tokens])), f"#{len(tokens).bit_length()}"]
        buckets = sorted({1 + zlib.crc32(ngram.encode()) % (_BUCKET_COUNT - 1) for ngram in ngrams})
        columns += [0, *buckets]
        values += [1, *[len(buckets) ** -0.5] * len(buckets)]
        offsets.append(len(columns))
    return csr_array((np.array(values, np.float32), columns, offsets), shape=(len(texts), _BUCKET_COUNT))
