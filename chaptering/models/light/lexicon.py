"""Static word embeddings and word frequencies, in about fifty languages.

The table holds the sign bits of a multilingual encoder's token embeddings. Summed over a few sentences, they
show a change of topic nearly as well as the encoder does, at a fortieth of its size and with no model to run.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file
from scipy.sparse import csr_array
from tokenizers import Tokenizer

from chaptering.engines.model_files import resolve_model_file
from chaptering.engines.registry import cache_per_process
from chaptering.models.light import ENCODER, WEIGHTS_DIRECTORY
from chaptering.models.light.english_word_lists import STOP_WORDS

_HALF_WEIGHT_FREQUENCY = 1e-4
_STOP_WORD_WEIGHT = 0.25


class Lexicon:
    def __init__(self, path: Path) -> None:
        tensors = load_file(path)
        self._sign_bits, self._log_frequencies = (
            tensors["signs"],
            tensors["log_frequencies"].astype(np.float32),
        )
        self._tokenizer = Tokenizer.from_file(resolve_model_file(ENCODER, "tokenizer.json"))
        self._tokenizer.no_padding()

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """Return a row per text. Its norm grows with the information: about 1 for one rare word."""
        word_indexes: dict[str, int] = {}
        rows = [[word_indexes.setdefault(word, len(word_indexes)) for word in text.split()] for text in texts]
        word_tokens = self._tokenize(list(word_indexes))
        token_ids, token_indexes = np.unique(
            [token for tokens in word_tokens for token in tokens], return_inverse=True
        )
        token_ids = token_ids.astype(int)
        signs = np.unpackbits(self._sign_bits[token_ids], axis=1).astype(np.float32) * 2 - 1
        weights = (
            1
            / (1 + np.exp(self._log_frequencies[token_ids]) / _HALF_WEIGHT_FREQUENCY)
            / signs.shape[1] ** 0.5
        )
        word_embeddings = _build_count_matrix(token_indexes, word_tokens, len(token_ids)) @ (
            signs * weights[:, None]
        )
        word_embeddings *= np.array(
            [
                (_STOP_WORD_WEIGHT if word in STOP_WORDS else 1) / max(len(tokens), 1) ** 0.25
                for word, tokens in zip(word_indexes, word_tokens, strict=True)
            ]
        )[:, None]
        columns = np.array([index for row in rows for index in row], int)
        return _build_count_matrix(columns, rows, len(word_indexes)) @ word_embeddings

    def compute_surprisals(self, words: Sequence[str]) -> list[float]:
        """Return surprisals in nats: about 8 for very common words, 12 for ordinary ones, 15 for names."""
        return [-float(self._log_frequencies[token_ids].sum()) for token_ids in self._tokenize(words)]

    def _tokenize(self, words: Sequence[str]) -> list[list[int]]:
        return [encoding.ids for encoding in self._tokenizer.encode_batch(words, add_special_tokens=False)]


def _build_count_matrix(columns: np.ndarray, rows: Sequence[Sequence[int]], column_count: int) -> csr_array:
    offsets = np.cumsum([0, *map(len, rows)])
    return csr_array((np.ones(len(columns), np.float32), columns, offsets), shape=(len(rows), column_count))


@cache_per_process
def load_lexicon() -> Lexicon:
    return Lexicon(WEIGHTS_DIRECTORY / "lexicon.safetensors")
