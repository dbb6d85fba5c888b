"""Tests the sampling of recordings and their conversion to prompts and completions."""

from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.core.settings import PromptSettings
from chaptering.datasets.example import Example
from chaptering.prompting.prompt import Line, Window, build_lines, build_prompt
from chaptering.training.sampling import (
    ExampleMetadata,
    balance_by_show,
    select_validation_set,
    split_in_halves,
)
from chaptering.training.windows import build_training_pairs, split_at_chapters
from tests.datasets.records import build_record, write_json_lines

SPEECH_PROMPT = PromptSettings(inputs="speech")


def build_pairs(fields, max_window_tokens):
    return build_training_pairs(
        Example.model_validate(fields), SPEECH_PROMPT, max_window_tokens, lambda texts: [1] * len(texts)
    )


def build_chapter_fields(*starts):
    return {"chapters": [{"start": start, "title": f"From\n{start}"} for start in starts]}


def test_training_pair_matches_inference_prompt_for_one_window():
    fields = build_record("a") | build_chapter_fields(5, 61.9)
    lines = build_lines(Example.model_validate(fields).recording, SPEECH_PROMPT)
    answer = "00:00:05 - From 5\n00:01:01 - From 61.9"
    assert build_pairs(fields, 100) == [(build_prompt(Window(0, 90, lines), SPEECH_PROMPT), answer)]


def test_training_pairs_split_at_chapters_with_relative_times():
    first, second = build_pairs(build_record("a", 120) | build_chapter_fields(0, 30, 60, 100), 8)
    assert first.completion == "00:00:00 - From 0\n00:00:30 - From 30"
    assert second.completion == "00:00:00 - From 60\n00:00:40 - From 100"
    assert "duration 00:01:00" in second.prompt and "at second 60." in second.prompt.split("00:00:00: ")[1]


def test_training_pairs_continue_long_chapter_in_next_window():
    completions = [
        pair.completion for pair in build_pairs(build_record("a") | build_chapter_fields(0, 70), 5)
    ]
    assert completions == ["00:00:00 - From 0", "00:00:00 - From 0\n00:00:20 - From 70"]


@given(
    st.lists(st.tuples(st.integers(0, 99), st.integers(1, 9)), min_size=1).map(sorted),
    st.sets(st.integers(0, 99)).map(sorted),
    st.integers(9, 60),
)
def test_windows_fit_token_limit_and_keep_every_line(line_sizes, starts, max_window_tokens):
    lines = [Line(time, "ASR", "x" * size) for time, size in line_sizes]
    windows = list(split_at_chapters(lines, [size for _, size in line_sizes], max_window_tokens, starts, 100))
    assert [line for window in windows for line in window.lines] == lines
    assert all(0 < sum(len(line.text) for line in window.lines) <= max_window_tokens for window in windows)
    assert all(window.end == next_window.start for window, next_window in pairwise(windows))


def test_sampled_splits_are_balanced_and_disjoint():
    sizes = {("short", "daily"): 300, ("short", "rare"): 30, ("long", "weekly"): 60}
    items = [
        ExampleMetadata(f"{show}-{index}", duration_class, show, False, False, False)
        for (duration_class, show), count in sizes.items()
        for index in range(count)
    ]
    ordered = balance_by_show(items, seed=0)
    assert ordered == balance_by_show(items[::-1], seed=0) != balance_by_show(items, seed=1)
    assert sorted(ordered) == sorted(items)
    assert Counter(item.show for item in ordered[:80]) == {"daily": 20, "rare": 20, "weekly": 40}
    assert Counter(item.duration_class for item in select_validation_set(ordered[:80])) == {
        "short": 2,
        "long": 2,
    }
    first_half, second_half = split_in_halves(ordered[:80])
    assert sorted(first_half + second_half) == sorted(ordered[:80])
    assert Counter(item.duration_class for item in first_half) == {"short": 20, "long": 20}


@pytest.mark.parametrize(
    ("records", "options", "status", "cause"),
    [
        ([], [], 1, "no usable recording"),
        ([{"id": "a"}], [], 1, "set.jsonl:1: duration"),
        ([build_record("a")], ["--max-duration", "60"], 1, "no recording of that duration"),
        ([build_record("a")], ["--validation", "set.jsonl"], 1, "in the validation set too"),
        ([build_record("a"), build_record("b")], ["--recipe"], 2, "`media` to take frames from"),
        ([build_record("a")], ["--model", "light", "--rank", "4"], 2, "--rank: only for an LLM"),
        ([build_record("a")], ["--model", "light"], 1, "at least 5 episodes"),
        ([build_record("a")], ["--learning-rate", "0"], 2, "learning_rate"),
    ],
)
def test_train_rejects_invalid_input_before_writing_output(
    cli, tmp_path, monkeypatch, records, options, status, cause
):
    monkeypatch.chdir(tmp_path)
    process = cli("train", write_json_lines("set.jsonl", records), "--output", "run", *options)
    assert process.returncode == status and cause in process.stderr
    assert not (tmp_path / "run").exists()
