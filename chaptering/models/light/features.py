"""The tagger's features at the start of each passage. Only the n-grams depend on the language."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from chaptering.models.light.english_word_lists import STOP_WORDS, detect_english_passages
from chaptering.models.light.passages import Passage

_COHESION_SCALES = (1, 2, 4, 8, 16, 32, 64)  # The passages on each side that are compared.
_NOVELTY_WINDOWS = (10, 40, 160)  # The passages for which a word must be absent to count as new.
_HASH_BUCKET_COUNT = 768
_STEM_CHARACTERS = 6
TIMING_FEATURE_COUNT = 4  # The first features, which need real cue times.
FEATURE_COUNT = TIMING_FEATURE_COUNT + 9 + 2 * 3 * len(_COHESION_SCALES) + 4 * len(_NOVELTY_WINDOWS)


def compute_features(passages: Sequence[Passage], embeddings: np.ndarray, duration: float) -> np.ndarray:
    """Return features of about unit scale, shaped (passage_count, FEATURE_COUNT)."""
    word_counts = np.array([len(passage.words) for passage in passages], np.float32)
    norms = np.linalg.norm(embeddings, axis=1, keepdims=True)
    # The mean marks no change of topic. It is shrunk toward zero when there are few passages.
    mean_embedding = embeddings.sum(0) / (norms.sum() + 20)
    stems = [
        {word[:_STEM_CHARACTERS] for word in passage.words if word not in STOP_WORDS} for passage in passages
    ]
    columns = [
        *_compute_timing_features(passages, duration),
        *_compute_layout_features(passages, word_counts, duration),
        *(4 * column for column in _compute_cohesion(embeddings - mean_embedding * norms)),
        *(4 * np.sqrt(column.clip(min=0)) - 1 for column in _compute_cohesion(_compute_tf_idf(stems))),
        *_compute_novelty(stems),
        *(column[::-1] for column in _compute_novelty(stems[::-1])),
    ]
    return np.stack(columns, axis=1, dtype=np.float32)


def hash_ngrams(passages: Sequence[Passage]) -> list[np.ndarray]:
    """Hash each English passage's n-grams, prefixes and suffixes. Other languages get an empty array."""
    hashes = []
    for passage, is_english in zip(
        passages, detect_english_passages([passage.words for passage in passages]), strict=True
    ):
        words = passage.words
        prefixes = ("^" + " ".join(words[:count]) for count in (1, 2, 3))
        suffixes = (" ".join(words[-count:]) + "$" for count in (1, 2))
        ngrams = map(" ".join, [*pairwise(words), *zip(words, words[1:], words[2:], strict=False)])
        texts = {*words, *ngrams, *prefixes, *suffixes} if is_english else ()
        hashes.append(np.array(sorted(map(_hash_text, texts)), np.int64))
    return hashes


def _hash_text(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))


def _compute_timing_features(passages: Sequence[Passage], duration: float) -> list[np.ndarray]:
    """Infer pauses from start times alone, because most transcripts have no end times."""
    durations = np.diff([passage.start for passage in passages], append=duration).clip(min=0.01)
    byte_counts = np.array([len(passage.text.encode(errors="replace")) + 3 for passage in passages])
    expected_durations = byte_counts * max(np.median(durations / byte_counts), 1e-3)
    pauses = np.append(0, (durations - expected_durations)[:-1])
    log_slowness = np.append(0, np.log(durations / expected_durations)[:-1])
    return [np.arcsinh(pauses), 2 * log_slowness.clip(-1, 1.5), pauses > 2, pauses > 6]


def _compute_layout_features(
    passages: Sequence[Passage], word_counts: np.ndarray, duration: float
) -> list[np.ndarray]:
    starts = np.array([passage.start for passage in passages]).clip(0, duration)
    terminators = np.array([passage.terminator for passage in passages])
    return [
        np.log(word_counts / 14),
        2.0 * (terminators == "?"),
        terminators == "",
        *(2 * np.exp(-starts / scale) for scale in (10, 40, 160)),
        *(2 * np.exp((starts - duration) / scale) for scale in (10, 40, 160)),
    ]


def _compute_cohesion(vectors: np.ndarray) -> list[np.ndarray]:
    """Return three cosine similarities per scale: before with after, and the passage with each of the two."""
    count, margin = len(vectors), _COHESION_SCALES[-1]
    sums = np.pad(vectors, ((margin, 2 * margin), (0, 0)))
    unit_vectors = _normalize_rows(vectors)
    columns = []
    for scale in _COHESION_SCALES:
        if scale > 1:  # Each row becomes the sum of `scale` passages, from that one on.
            sums = sums[: -scale // 2] + sums[scale // 2 :]
        windows = _normalize_rows(sums)
        before, after, following = (windows[margin + shift :][:count] for shift in (-scale, 0, 1))
        columns += [
            np.vecdot(before, after),
            np.vecdot(unit_vectors, before),
            np.vecdot(unit_vectors, following),
        ]
    return columns


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.vecdot(vectors, vectors))[:, None] + 1e-6)


def _compute_tf_idf(stems: Sequence[set[str]]) -> np.ndarray:
    """Return hashed TF-IDF vectors of the `stems` that occur in more than one passage."""
    counts = Counter(stem for passage_stems in stems for stem in passage_stems)
    codes = {
        stem: divmod(_hash_text(stem) % (2 * _HASH_BUCKET_COUNT), 2)
        for stem, count in counts.items()
        if count > 1
    }
    vectors = np.zeros((len(stems), _HASH_BUCKET_COUNT), np.float32)
    for row, passage_stems in zip(vectors, stems, strict=True):
        for stem in sorted(passage_stems & codes.keys()):
            bucket, sign = codes[stem]
            row[bucket] += (2 * sign - 1) * max(np.log((len(stems) + 20) / counts[stem]) - 1.5, 0)
    return vectors


def _compute_novelty(stems: Sequence[set[str]]) -> list[np.ndarray]:
    """Return, per window, how many `stems` are new at each passage and how often these recur soon after."""
    occurrences = defaultdict(list)
    for index, passage_stems in enumerate(stems):
        for stem in passage_stems:
            occurrences[stem].append(index)
    columns = np.zeros((len(_NOVELTY_WINDOWS), 2, len(stems)))
    for indexes in occurrences.values():
        for rank, index in enumerate(indexes):
            gap = index - indexes[rank - 1] if rank else _NOVELTY_WINDOWS[-1]
            for column, window in zip(columns, _NOVELTY_WINDOWS, strict=True):
                if gap >= window:
                    column[0, index] += 1
                    column[1, index] += sum(
                        later - index < window / 2 for later in indexes[rank + 1 : rank + 5]
                    )
    log_counts = np.log1p(columns).reshape(-1, len(stems))
    return list(2 * (log_counts - log_counts.mean(1, keepdims=True)))
