import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.evaluation.boundary_metrics import (
    build_untitled_chapters,
    compute_boundary_scores,
    compute_f_score,
    compute_iou_matrix,
    match_greedily,
)
from tests.evaluation.cases import (
    CASES,
    assert_scores_match,
    build_case_chapters,
    get_expected_boundary_scores,
)

start_lists = st.lists(st.integers(0, 599), min_size=1, max_size=12, unique=True).map(sorted)


@pytest.mark.parametrize("name", CASES)
def test_boundary_scores_match_reference_evaluator(name):
    scores, expected = compute_boundary_scores(*build_case_chapters(CASES[name])), CASES[name]["expected"]
    assert_scores_match(scores, get_expected_boundary_scores(expected))
    for level, values in expected["overlap_at"].items():
        assert compute_f_score(scores[f"precision@{level}"], scores[f"recall@{level}"]) == pytest.approx(
            values["f1"]
        )


@pytest.mark.parametrize("name", CASES)
def test_greedy_matching_matches_reference_order(name):
    case = CASES[name]
    padded_starts = [sorted({0, *(chapter.start for chapter in side)}) for side in build_case_chapters(case)]
    iou = compute_iou_matrix(*(build_untitled_chapters(side, case["duration"]) for side in padded_starts))
    matches = [(*pair, iou[pair]) for pair in match_greedily(iou)]
    np.testing.assert_allclose(matches, case["expected"]["tiou_matches"], atol=1e-5)


def test_boundary_scores_are_zero_for_empty_prediction():
    scores = compute_boundary_scores(build_untitled_chapters([0, 10, 20], 60), [])
    assert (scores.pop("count_error"), scores.pop("count_difference")) == (3, -3)
    assert set(scores.values()) == {0}


def test_start_scores_are_absent_for_single_chapter_reference():
    assert "recall@3s" not in compute_boundary_scores(
        build_untitled_chapters([0], 60), build_untitled_chapters([0, 30], 60)
    )


@given(start_lists, start_lists)
def test_boundary_scores_swap_precision_and_recall_when_inputs_swap(first_starts, second_starts):
    forward_scores = compute_boundary_scores(
        build_untitled_chapters(first_starts, 600), build_untitled_chapters(second_starts, 600)
    )
    swapped_scores = compute_boundary_scores(
        build_untitled_chapters(second_starts, 600), build_untitled_chapters(first_starts, 600)
    )
    assert (forward_scores["precision"], forward_scores["f1"]) == pytest.approx(
        (swapped_scores["recall"], swapped_scores["f1"])
    )
    assert 0 <= forward_scores["f1"] <= 100
