"""Train the classifiers of sponsor reads and of highlights, on labels mined from a dataset."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from chaptering.core.recording import Segment
from chaptering.datasets.example import Example
from chaptering.models.highlights.speech_scores import TEASERS_FILE
from chaptering.models.light.sponsors import SPONSORS_FILE, split_chapter_chunks
from chaptering.models.light.text_classifier import TextClassifier, build_features, split_tokens
from chaptering.training.light.corpus import get_show

_SPONSOR_TITLE = re.compile(r"(?:sponsors?|ads?|ad break)(?: segment| spots?| \d+)?(?:$| ?[:|-] )", re.I)
# Negatives are subsampled. Recordings without sponsor chapters often have unlabeled reads.
_UNLABELED_RECORDING_INTERVAL, _UNLABELED_CHUNK_INTERVAL, _TEASER_NEGATIVE_INTERVAL = 5, 8, 4
_SPONSOR_POSITIVE_WEIGHT, _SPONSOR_L2 = 10, 1
_TEASER_L2 = 5
TEASER_SECONDS = 100
_MIN_REPEAT_SECONDS, _OUTRO_SECONDS = 300, 120
_NGRAM_WORDS = 5
_MIN_TEASER_WORDS = 20  # Fewer repeated words are usually a catchphrase.


class LabeledText(NamedTuple):
    text: str
    is_positive: bool
    show: str


def train_text_classifiers(examples: Sequence[Example], weights_directory: Path) -> None:
    """Replace each classifier in `weights_directory` for which `examples` have both labels."""
    for filename, iter_texts, train_classifier in (
        (SPONSORS_FILE, iter_sponsor_texts, train_sponsor_classifier),
        (TEASERS_FILE, iter_teaser_texts, train_teaser_classifier),
    ):
        texts = list(iter_texts(examples))
        if len({text.is_positive for text in texts}) == 2:
            train_classifier(texts).save(weights_directory / filename)


def iter_sponsor_texts(examples: Iterable[Example]) -> Iterator[LabeledText]:
    """Yield chunks of speech, which are positive in chapters with a title such as "Ad break"."""
    for index, example in enumerate(examples):
        labels = [bool(_SPONSOR_TITLE.match(chapter.title)) for chapter in example.chapters]
        if not any(labels) and index % _UNLABELED_RECORDING_INTERVAL:
            continue
        chapter_chunks = split_chapter_chunks(
            example.recording.transcript or (), [chapter.start for chapter in example.chapters]
        )
        texts = [
            LabeledText(chunk, label, get_show(example))
            for chunks, label in zip(chapter_chunks, labels, strict=True)
            for chunk in chunks
        ]
        yield from texts if any(labels) else texts[::_UNLABELED_CHUNK_INTERVAL]


def iter_teaser_texts(examples: Iterable[Example]) -> Iterator[LabeledText]:
    """Yield the sentences after each opening teaser, which are positive if the teaser repeats them."""
    for example in examples:
        sentences = example.recording.transcript or ()
        if teaser_indexes := find_teaser_sentences(sentences, example.duration):
            for index, sentence in enumerate(sentences):
                if sentence.start > _MIN_REPEAT_SECONDS:
                    yield LabeledText(sentence.text, index in teaser_indexes, get_show(example))


def find_teaser_sentences(sentences: Sequence[Segment], duration: float) -> set[int]:
    """Return the indexes of the later `sentences` of which the opening repeats at least half."""
    opening_text = " ".join(sentence.text for sentence in sentences if sentence.start < TEASER_SECONDS)
    opening_ngrams = set(_iter_ngrams(split_tokens(opening_text)))
    repeated_counts = {}
    for index, sentence in enumerate(sentences):
        if _MIN_REPEAT_SECONDS < sentence.start < duration - _OUTRO_SECONDS:
            words = split_tokens(sentence.text)
            offsets = [offset for offset, ngram in enumerate(_iter_ngrams(words)) if ngram in opening_ngrams]
            repeated_count = len({offset + step for offset in offsets for step in range(_NGRAM_WORDS)})
            if repeated_count > _NGRAM_WORDS and repeated_count >= len(words) / 2:
                repeated_counts[index] = repeated_count
    return set(repeated_counts) if sum(repeated_counts.values()) >= _MIN_TEASER_WORDS else set()


def train_sponsor_classifier(texts: Sequence[LabeledText]) -> TextClassifier:
    return _fit_classifier(texts, _SPONSOR_POSITIVE_WEIGHT, _SPONSOR_L2)


def train_teaser_classifier(texts: Sequence[LabeledText]) -> TextClassifier:
    """The classes weigh the same, so that an average sentence scores about 0.5."""
    texts = [
        text for index, text in enumerate(texts) if text.is_positive or index % _TEASER_NEGATIVE_INTERVAL == 0
    ]
    return _fit_classifier(texts, len(texts) / sum(text.is_positive for text in texts), _TEASER_L2)


def _iter_ngrams(words: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return zip(*(words[offset:] for offset in range(_NGRAM_WORDS)), strict=False)


def _fit_classifier(texts: Sequence[LabeledText], positive_weight: float, l2_weight: float) -> TextClassifier:
    """Fit by L-BFGS. Positives are weighted so that no show's wording dominates."""
    features = build_features([text.text for text in texts])
    labels = np.array([text.is_positive for text in texts])
    positive_counts = Counter(text.show for text in texts if text.is_positive)
    show_weights = np.array([(positive_counts[text.show] + 20) ** -0.5 for text in texts])
    sample_weights = np.where(labels, positive_weight * show_weights / show_weights[labels].mean(), 1)

    def compute_loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, penalized = features @ weights, np.append(0, weights[1:])
        loss = (
            sample_weights @ (np.logaddexp(0, logits) - labels * logits)
            + l2_weight * penalized @ penalized / 2
        )
        return loss, features.T @ (sample_weights * (expit(logits) - labels)) + l2_weight * penalized

    initial_weights = np.zeros(features.shape[1])
    return TextClassifier(
        minimize(
            compute_loss_and_gradient, initial_weights, jac=True, method="L-BFGS-B", options={"maxiter": 100}
        ).x
    )
