"""Computes title metrics with pycocoevalcap. Scores are multiplied by 100, as in the paper."""

import re
import shutil
import subprocess
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from chaptering.core.errors import SetupError
from chaptering.core.recording import Chapter
from chaptering.evaluation.boundary_metrics import compute_f_score, compute_iou_matrix

Comparison = tuple[Sequence[Chapter], Sequence[Chapter]]  # One recording's reference and predicted chapters.

IOU_THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
_PAIRED_METRICS = ("cider", "meteor", "rouge_l", "bleu_1", "bleu_2", "bleu_3", "bleu_4")
TITLE_METRICS = ("soda", "soda_precision", "soda_recall", *_PAIRED_METRICS, "unique_titles")

# Placeholders that match no word, because the scorers reject empty text.
_EMPTY_REFERENCE, _EMPTY_PREDICTION = "qzxjvkwqzxjvkw", "wkvjxzqwkvjxzq"


def find_missing_metric_dependencies() -> str | None:
    """Return a message that names the missing dependencies of the title metrics, or None."""
    missing = []
    if not find_spec("pycocoevalcap"):
        missing.append("pycocoevalcap (pip install pycocoevalcap)")
    if not shutil.which("java"):
        missing.append("Java (apt install default-jre-headless, or brew install openjdk)")
    return f"title metrics need {' and '.join(missing)}" if missing else None


def compute_title_scores(comparisons: Iterable[Comparison]) -> list[dict[str, float]]:
    """Return every title metric for each of `comparisons`. Each call spends seconds starting METEOR."""
    comparisons = list(comparisons)
    tokenized_comparisons = tokenize_comparisons(comparisons)
    from pycocoevalcap.meteor.meteor import Meteor

    meteor = Meteor()
    return [
        _compute_soda(*pair, meteor)
        | _compute_paired_scores(*pair, meteor)
        | {"unique_titles": _compute_unique_percentage(predicted)}
        if predicted
        else dict.fromkeys(TITLE_METRICS, 0.0)
        for pair, (_, predicted) in zip(tokenized_comparisons, comparisons, strict=True)
    ]


def tokenize_comparisons(comparisons: Iterable[Comparison]) -> list[Comparison]:
    """Return `comparisons` with each title converted to ASCII and tokenized."""
    ascii_comparisons = [_convert_to_ascii(*comparison) for comparison in comparisons]
    tokens_by_title = _tokenize(
        {chapter.title for comparison in ascii_comparisons for chapters in comparison for chapter in chapters}
    )
    return [
        (
            [
                replace(chapter, title=tokens_by_title[chapter.title] or _EMPTY_REFERENCE)
                for chapter in reference
            ],
            [
                replace(chapter, title=tokens_by_title[chapter.title] or _EMPTY_PREDICTION)
                for chapter in predicted
            ],
        )
        for reference, predicted in ascii_comparisons
    ]


def _convert_to_ascii(reference: Sequence[Chapter], predicted: Sequence[Chapter]) -> Comparison:
    """Drop non-ASCII characters, as the paper does, or escape them if that would erase a reference title."""
    has_non_latin_title = any(
        _has_letters(chapter.title) and not _has_letters(_strip_non_ascii(chapter.title))
        for chapter in reference
    )
    convert = _escape_non_ascii if has_non_latin_title else _strip_non_ascii
    ascii_reference, ascii_predicted = (
        [replace(chapter, title=convert(chapter.title)) for chapter in chapters]
        for chapters in (reference, predicted)
    )
    return ascii_reference, ascii_predicted


def _has_letters(title: str) -> bool:
    return any(map(str.isalpha, title))


def _strip_non_ascii(title: str) -> str:
    return re.sub("[^!-~]+", " ", title).strip()


def _escape_non_ascii(title: str) -> str:
    """Escape the non-ASCII letters of `title` as code points. Each wide character becomes a word."""

    def escape_character(character: str) -> str:
        if character.isascii() or unicodedata.category(character)[0] not in "LM":
            return character
        code = f"u{ord(character):x}"
        return f" {code} " if unicodedata.east_asian_width(character) == "W" else code

    return _strip_non_ascii("".join(map(escape_character, unicodedata.normalize("NFKC", title).casefold())))


def _tokenize(titles: Iterable[str]) -> dict[str, str]:
    """Map `titles` to their PTB tokens, through a pipe: pycocoevalcap's wrapper writes into its package."""
    if missing_message := find_missing_metric_dependencies():
        raise SetupError(missing_message)
    from pycocoevalcap.tokenizer import ptbtokenizer as ptb

    titles = sorted(titles)
    jar = Path(ptb.__file__).with_name(ptb.STANFORD_CORENLP_3_4_1_JAR)
    command = [
        "java",
        "-cp",
        str(jar),
        "edu.stanford.nlp.process.PTBTokenizer",
        "-preserveLines",
        "-lowerCase",
    ]
    # The tokenizer looks past the end of a line, so a line of punctuation separates the titles.
    lines = "".join(f"{title}\n;\n" for title in titles)
    process = subprocess.run(command, input=lines, capture_output=True, encoding="utf-8", check=False)
    if process.returncode:
        raise SetupError(f"title metrics need a working Java: {' '.join(process.stderr.split())}")
    return {
        title: " ".join(word for word in line.split() if word not in ptb.PUNCTUATIONS)
        for title, line in zip(titles, process.stdout.splitlines()[::2], strict=True)
    }


def _pair_titles(
    reference: Sequence[Chapter], predicted: Sequence[Chapter], threshold: float
) -> tuple[Any, Any]:
    """Pair each predicted title with every reference title whose IoU is at least `threshold`."""
    hits = compute_iou_matrix(reference, predicted) >= threshold
    return _build_scorer_inputs(
        (reference_title, chapter.title)
        for chapter, column in zip(predicted, hits.T, strict=True)
        for reference_title in [reference[row].title for row in column.nonzero()[0]] or [_EMPTY_REFERENCE]
    )


def _build_scorer_inputs(pairs: Iterable[tuple[str, str]]) -> tuple[Any, Any]:
    references, candidates = {}, {}
    for index, (reference, candidate) in enumerate(pairs):
        references[index], candidates[index] = [reference], [candidate]
    return references, candidates


def _compute_cider(references: Any, candidates: Any) -> float:
    from pycocoevalcap.cider.cider import Cider

    return Cider().compute_score(references, candidates)[0]


def _compute_paired_scores(
    reference: Sequence[Chapter], predicted: Sequence[Chapter], meteor: Any
) -> dict[str, float]:
    from pycocoevalcap.bleu.bleu import Bleu
    from pycocoevalcap.rouge.rouge import Rouge

    scores = [
        [
            _compute_cider(*pairs),
            meteor.compute_score(*pairs)[0],
            Rouge().compute_score(*pairs)[0],
            *Bleu(4).compute_score(*pairs, verbose=0)[0],
        ]
        for pairs in (_pair_titles(reference, predicted, threshold) for threshold in IOU_THRESHOLDS)
    ]
    return dict(zip(_PAIRED_METRICS, (100 * np.mean(scores, axis=0)).tolist(), strict=True))


def _compute_soda(
    reference: Sequence[Chapter], predicted: Sequence[Chapter], meteor: Any
) -> dict[str, float]:
    gains = compute_iou_matrix(reference, predicted)
    rows, columns = gains.nonzero()
    if rows.size:  # As in the paper, the prediction is METEOR's reference.
        pairs = ((predicted[column].title, reference[row].title) for row, column in np.argwhere(gains))
        gains[rows, columns] *= meteor.compute_score(*_build_scorer_inputs(pairs))[1]
    total = 100 * compute_max_ordered_sum(gains)
    precision, recall = total / len(predicted), total / len(reference)
    return {"soda": compute_f_score(precision, recall), "soda_precision": precision, "soda_recall": recall}


def compute_max_ordered_sum(gains: np.ndarray) -> float:
    """Return the maximum sum over order-preserving, one-to-one matchings of the rows and columns of
    `gains`.
    """
    max_sums = np.zeros(gains.shape[1] + 1)
    for row in gains:
        max_sums[1:] = np.maximum.accumulate(np.maximum(max_sums[1:], max_sums[:-1] + row))
    return float(max_sums[-1])


def _compute_unique_percentage(chapters: Sequence[Chapter]) -> float:
    return 100 * len({chapter.title for chapter in chapters}) / len(chapters)
