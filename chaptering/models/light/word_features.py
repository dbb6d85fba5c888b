"""Input features of the salience model: how each chapter uses each word, relative to its recording."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from chaptering.models.light.english_word_lists import STOP_WORDS
from chaptering.models.light.lexicon import load_lexicon
from chaptering.models.light.tokenization import ChapterText, stem_word

FEATURE_COUNT = 35
NEIGHBOR_OFFSETS = (-2, -1, 1)
_MAX_OCCURRENCES = 4  # Per word, whose neighbors are recorded.
_PADDING, _CLAUSE_EDGE, _CONTENT_WORD, _FOREIGN_STOP_WORD = range(4)
_STOP_WORD_CLASSES = {word: index for index, word in enumerate(sorted(STOP_WORDS), _FOREIGN_STOP_WORD + 1)}
WORD_CLASS_COUNT = len(_STOP_WORD_CLASSES) + _FOREIGN_STOP_WORD + 1
_OPENING_CONTENT_WORDS, _CLOSING_CONTENT_WORDS = 40, 15


@dataclass(frozen=True)
class WordFeatures:
    """The distinct stems of a chapter. Each tensor has one row per stem."""

    stems: list[str]
    features: Tensor  # Shape (stem_count, FEATURE_COUNT).
    embeddings: Tensor  # Shape (stem_count, embedding_size).
    neighbor_classes: Tensor  # Shape (stem_count, _MAX_OCCURRENCES, len(NEIGHBOR_OFFSETS)).


class _Occurrence(NamedTuple):
    sentence_index: int
    word_index: int  # Among the chapter's content words.
    neighbor_classes: list[int]


def compute_word_features(texts: Sequence[ChapterText], spellings: dict[str, str]) -> Iterator[WordFeatures]:
    """Yield the features of each of a recording's chapters. `spellings` is from `collect_spellings`."""
    word_counts = Counter(word for text in texts for phrase in text.iter_phrases() for word in phrase)
    words_by_stem = {stem_word(word): word for word, _ in reversed(word_counts.most_common())}
    stem_indices = {stem: index for index, stem in enumerate(words_by_stem)}
    occurrences_by_chapter = [_find_occurrences(text) for text in texts]
    # Each table is padded with an empty chapter at either end.
    counts, opening_counts, closing_counts = np.zeros((3, len(texts) + 2, len(stem_indices)), np.float32)
    for index, occurrences in enumerate(occurrences_by_chapter, 1):
        closing_index = sum(map(len, occurrences.values())) - _CLOSING_CONTENT_WORDS
        for stem, stem_occurrences in occurrences.items():
            cell = index, stem_indices[stem]
            word_indices = [occurrence.word_index for occurrence in stem_occurrences]
            counts[cell] = len(word_indices)
            opening_counts[cell] = sum(word_index < _OPENING_CONTENT_WORDS for word_index in word_indices)
            closing_counts[cell] = sum(word_index >= closing_index for word_index in word_indices)
    cumulative_counts = counts.cumsum(0)
    idf = np.log((len(texts) + 1) / (counts > 0).sum(0), dtype=np.float32)

    words = list(words_by_stem.values())
    all_embeddings = _normalize_rows(load_lexicon().embed(words))
    surface_features = _compute_surface_features(words, spellings)
    chapter_centroids, opening_centroids = (
        _normalize_rows((np.sqrt(table) * idf) @ all_embeddings) for table in (counts, opening_counts)
    )
    recording_centroid = _normalize_rows(np.sqrt(cumulative_counts[-1]) @ all_embeddings)
    for index, (text, occurrences) in enumerate(zip(texts, occurrences_by_chapter, strict=True), 1):
        indices = [stem_indices[stem] for stem in occurrences]
        previous_tf, tf, next_tf = counts[index - 1 : index + 2, indices]
        total_tf, embeddings = cumulative_counts[-1, indices], all_embeddings[indices]
        similarities, tf_idf = embeddings @ chapter_centroids[index], tf * idf[indices]
        centroids = [opening_centroids[index], *chapter_centroids[[index - 1, index + 1]], recording_centroid]
        columns = [
            *np.log1p([previous_tf, tf, next_tf, total_tf, counts[1, indices] * (index > 1)]),
            2 * tf / total_tf,
            idf[indices] - 1,
            2 * similarities / (similarities.max(initial=0) + 1e-6),
            np.log1p(opening_counts[index, indices]),
            *np.log1p([cumulative_counts[index - 1, indices], closing_counts[index - 1, indices]]),
            *np.log1p([closing_counts[index, indices], opening_counts[index + 1, indices]]),
            2 * tf_idf / (tf_idf.max(initial=0) + 1e-6),
            np.log1p(len(tf) - np.searchsorted(np.sort(tf_idf), tf_idf, "right")) / 2 - 2,
            *(6 * np.stack(centroids) @ embeddings.T),
        ]
        is_first, is_last = index == 1, index == len(texts)
        chapter_features = [math.log(tf.sum() + 1) - 5, math.log(len(texts)) - 2, is_first, is_last]
        features = [
            np.stack(columns, 1),
            surface_features[indices],
            _compute_position_features(text, occurrences),
            np.tile(chapter_features, (len(tf), 1)),
        ]
        yield WordFeatures(
            list(occurrences),
            torch.from_numpy(np.hstack(features)).float(),
            torch.from_numpy(embeddings),
            _stack_neighbor_classes(occurrences),
        )


def _find_occurrences(text: ChapterText) -> dict[str, list[_Occurrence]]:
    occurrences, word_index = defaultdict(list), 0
    for sentence_index, (clauses, phrases) in enumerate(zip(text.clauses, text.phrases, strict=True)):
        content_words = {word for phrase in phrases for word in phrase}
        for words in clauses:
            classes = [
                _CONTENT_WORD if word in content_words else _STOP_WORD_CLASSES.get(word, _FOREIGN_STOP_WORD)
                for word in words
            ]
            classes += [_CLAUSE_EDGE, _CLAUSE_EDGE]  # Negative indices reach these too.
            for index, word in enumerate(words):
                if word in content_words:
                    neighbors = [classes[index + offset] for offset in NEIGHBOR_OFFSETS]
                    occurrences[stem_word(word)].append(_Occurrence(sentence_index, word_index, neighbors))
                    word_index += 1
    return occurrences


def _stack_neighbor_classes(occurrences: dict[str, list[_Occurrence]]) -> Tensor:
    padding = [[_PADDING] * len(NEIGHBOR_OFFSETS)] * _MAX_OCCURRENCES
    rows = [
        [occurrence.neighbor_classes for occurrence in stem_occurrences[:_MAX_OCCURRENCES]]
        + padding[len(stem_occurrences) :]
        for stem_occurrences in occurrences.values()
    ]
    return torch.tensor(rows, dtype=torch.int).reshape(-1, _MAX_OCCURRENCES, len(NEIGHBOR_OFFSETS))


def _compute_surface_features(words: Sequence[str], spellings: dict[str, str]) -> np.ndarray:
    rows = [
        [
            min(surprisal, 30) / 5 - 3,
            min(len(word), 14) / 4 - 1.5,
            spellings.get(word, word) != word,
            word.isdigit(),
        ]
        for word, surprisal in zip(words, load_lexicon().compute_surprisals(words), strict=True)
    ]
    return np.array(rows).reshape(-1, 4)


def _compute_position_features(text: ChapterText, occurrences: dict[str, list[_Occurrence]]) -> np.ndarray:
    word_count = sum(map(len, occurrences.values()))
    bigrams = Counter(bigram for phrase in text.iter_phrases() for bigram in pairwise(map(stem_word, phrase)))
    max_bigram_counts = {stem: count for bigram, count in reversed(bigrams.most_common()) for stem in bigram}
    question_indices = [index for index, sentence in enumerate(text.sentences[:12]) if sentence.endswith("?")]
    rows = []
    for stem, stem_occurrences in occurrences.items():
        sentence_indices, word_indices, _ = zip(*stem_occurrences, strict=True)
        rows.append(
            [
                math.log(word_indices[0] + 2) - 3,
                2 * word_indices[0] / word_count,
                2 * (word_indices[-1] - word_indices[0]) / word_count,
                math.log(sentence_indices[0] + 1) - 2,
                math.log(len({4 * index // word_count for index in word_indices})),
                math.log1p(max_bigram_counts.get(stem, 0)),
                any(index in question_indices for index in sentence_indices),
                any(index in question_indices[:1] for index in sentence_indices),
            ]
        )
    return np.array(rows).reshape(-1, 8)


def _normalize_rows(embeddings: np.ndarray) -> np.ndarray:
    return embeddings / (np.linalg.norm(embeddings, axis=-1, keepdims=True) + 1e-6)
