"""Boundary scores on all held-out recordings, with their original cues and with new ones."""

import json
import re
from collections import defaultdict
from dataclasses import asdict

import pytest

from chaptering.datasets.chapter_dataset import read_dataset

pytestmark = pytest.mark.acceptance


def resegment_cues(example, normalize_text):
    """Return `example` in cues of 3 seconds, with word times interpolated within each original cue."""
    cues, spans = example.transcript, defaultdict(list)
    for cue, next_cue in zip(cues, [*cues[1:], None], strict=True):
        words = cue.text.split()
        ends = [end for end in (cue.end, next_cue and next_cue.start) if end is not None]
        length = max(0, min(ends) - cue.start) if ends else len(words) / 2.5
        for index, word in enumerate(words):
            spans[int((cue.start + length * index / len(words)) // 3)].append(word)
    transcript = [
        {"start": 3 * span, "end": 3 * span + 3, "text": normalize_text(" ".join(words))}
        for span, words in sorted(spans.items())
    ]
    chapters = list(map(asdict, example.chapters))
    return {"id": example.id, "duration": example.duration, "transcript": transcript, "chapters": chapters}


def strip_punctuation(text):
    return re.sub(r"[^\w\s']", "", text.lower())


def evaluate_f1(cli, dataset):
    scores = json.loads(cli("evaluate", dataset, "--boundaries-only", "--json").stdout)
    return scores["f1"], scores["baseline"]["f1"]


def test_validation_f1_is_independent_of_cues(cli, shared_data_directory, tmp_path):
    validation = shared_data_directory / "chapters/validation"
    f1, baseline_f1 = evaluate_f1(cli, validation)
    resegmented_f1s = []
    for normalize_text in (str, strip_punctuation):
        lines = (
            json.dumps(resegment_cues(example, normalize_text)) for example in read_dataset(str(validation))
        )
        (tmp_path / "recut.jsonl").write_text("\n".join(lines))
        resegmented_f1s.append(evaluate_f1(cli, tmp_path / "recut.jsonl")[0])
    print(f"F1 {f1:.1f}, baseline {baseline_f1:.1f}, resegmented and unpunctuated {resegmented_f1s}")
    assert round(f1, 1) >= 31.9  # The README's figure.
    assert abs(resegmented_f1s[0] - f1) < 2
    assert abs(resegmented_f1s[1] - f1) < 5


@pytest.mark.parametrize(
    ("dataset", "min_ratio"),
    [
        ("german", 1.3),
        ("other_languages/septante_minutes_fr.jsonl.gz", 1.4),
        ("other_languages/radio_t_ru.jsonl.gz", 2.4),
    ],
)
def test_f1_exceeds_uniform_baseline_in_other_languages(cli, shared_data_directory, dataset, min_ratio):
    f1, baseline_f1 = evaluate_f1(cli, shared_data_directory / "chapters" / dataset)
    print(f"F1 {f1:.1f}, baseline {baseline_f1:.1f}")
    assert f1 >= min_ratio * baseline_f1
