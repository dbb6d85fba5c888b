import numpy as np
import pytest

from chaptering.core.errors import SetupError
from chaptering.core.recording import ChapterMarker, build_chapters
from chaptering.evaluation.boundary_metrics import compute_iou_matrix
from chaptering.evaluation.title_metrics import (
    TITLE_METRICS,
    compute_max_ordered_sum,
    compute_title_scores,
    tokenize_comparisons,
)
from tests.evaluation.cases import (
    CASES,
    CORPORA,
    assert_scores_match,
    build_case_chapters,
    get_expected_title_scores,
    requires_java,
)

TITLE_CASE_NAMES = [name for name, case in CASES.items() if case["expected"]["captions"]]


def build_titled_chapters(*titles):
    return build_chapters(
        [ChapterMarker(60 * index, title) for index, title in enumerate(titles)], 60 * len(titles)
    )


RUSSIAN = build_titled_chapters("Введение", "Обзор новой камеры", "Итоги")
SPECIAL_CHARACTERS = build_titled_chapters(
    "a ||| b", "", "line\nbreak\r\x0b", "<b", 'class="x">', "...", "🎉", "Plan B.", "The U.S."
)
EXTRA_COMPARISONS = {
    "missing": (build_titled_chapters("Intro", "Outro"), []),
    "russian": (RUSSIAN, RUSSIAN),
    "russian, wrong": (RUSSIAN, build_titled_chapters("Прощание", "Тесты старой машины", "Планы")),
    "chinese": (build_titled_chapters("今天天气", "再见"), build_titled_chapters("明天天气", "再见")),
    "awkward": (SPECIAL_CHARACTERS, SPECIAL_CHARACTERS),
}


@pytest.fixture(scope="module")
def scores():
    comparisons = {name: build_case_chapters(case) for name, case in CASES.items()} | EXTRA_COMPARISONS
    return dict(zip(comparisons, compute_title_scores(comparisons.values()), strict=True))


@requires_java
@pytest.mark.parametrize("name", TITLE_CASE_NAMES)
def test_title_scores_match_reference_evaluator(scores, name):
    assert_scores_match(scores[name], get_expected_title_scores(CASES[name]["expected"]))


@requires_java
@pytest.mark.parametrize("corpus", CORPORA.values(), ids=CORPORA)
def test_title_score_means_match_reference_corpora(scores, corpus):
    included_scores = [scores[name] for name in corpus["cases"] if name in TITLE_CASE_NAMES]
    means = {metric: np.mean([row[metric] for row in included_scores]) for metric in TITLE_METRICS}
    assert_scores_match(means, get_expected_title_scores(corpus["expected"]))


@requires_java
def test_tokenizer_matches_reference_tokens():
    for name, pair in zip(
        TITLE_CASE_NAMES,
        tokenize_comparisons(build_case_chapters(CASES[name]) for name in TITLE_CASE_NAMES),
        strict=True,
    ):
        words = [[chapter.title for chapter in side] for side in pair]
        assert words == list(CASES[name]["expected"]["tokenized"].values())


@requires_java
def test_title_scores_are_zero_for_missing_prediction(scores):
    assert scores["missing"] == dict.fromkeys(scores["identical"], 0)


@requires_java
def test_title_scores_support_non_latin_scripts(scores):
    assert scores["russian"]["rouge_l"] == pytest.approx(100)
    assert scores["russian, wrong"]["meteor"] == 0
    assert scores["chinese"]["rouge_l"] == pytest.approx((75 + 100) / 2)
    assert scores["title_empty_after_tokenizing"]["soda"] == pytest.approx(200 / 3)


@requires_java
def test_title_scores_isolate_titles_without_words(scores):
    assert scores["awkward"]["rouge_l"] == pytest.approx(100 * 6 / 9)


@requires_java
def test_unique_titles_counts_repeated_titles(scores):
    assert scores["repeated_predicted_titles"]["unique_titles"] == 20


@pytest.mark.parametrize("name", TITLE_CASE_NAMES)
def test_soda_finds_optimal_ordered_matching(name):
    reference, predicted = build_case_chapters(CASES[name])
    expected = CASES[name]["expected"]
    total = compute_max_ordered_sum(compute_iou_matrix(reference, predicted) * expected["soda_meteor_matrix"])
    assert 100 * total / len(reference) == pytest.approx(expected["soda_c"]["recall"], abs=1e-3)


def test_title_scores_raise_setup_error_without_java(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(SetupError, match="install default-jre-headless"):
        compute_title_scores([EXTRA_COMPARISONS["missing"]])
