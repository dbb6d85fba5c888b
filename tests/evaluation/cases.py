"""Synthetic cases that the evaluators of Chapter-Llama and VidChapters scored."""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from chaptering.core.recording import ChapterMarker, build_chapters

_CASE_FILE = json.loads(Path(__file__).with_name("metric_cases.json").read_text())
CASES = {case["name"]: case for case in _CASE_FILE["cases"]}
CORPORA = {corpus["name"]: corpus for corpus in _CASE_FILE["corpora"]}

requires_java = pytest.mark.skipif(
    not (shutil.which("java") and find_spec("pycocoevalcap")),
    reason="title metrics need Java and pycocoevalcap",
)


def build_case_chapters(case):
    return [
        build_chapters([ChapterMarker(**marker) for marker in case[side]], case["duration"])
        for side in ("truth", "pred")
    ]


def get_expected_boundary_scores(expected):
    """Return the reference evaluator's scores under this package's metric names."""
    scores = dict(expected["overlap"])
    scores["count_error"] = scores.pop("count_mae")
    for level, values in (expected["overlap_at"] | expected["distance"]).items():
        scores |= {f"{name}@{level}": values[name] for name in ("precision", "recall") if name in values}
    return scores | {f"vidchapters_{name.lower()}": value for name, value in expected["vidchapters"].items()}


def get_expected_title_scores(expected):
    soda = expected["soda_c"]
    scores = {"soda": soda["f1"], "soda_precision": soda["precision"], "soda_recall": soda["recall"]}
    return scores | {name.lower().replace("-", "_"): value for name, value in expected["captions"].items()}


def assert_scores_match(scores, expected):
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-3)
