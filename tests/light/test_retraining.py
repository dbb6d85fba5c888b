import json
import random

import numpy as np
from safetensors.torch import load_file
from typer.testing import CliRunner

from chaptering.datasets.example import Example
from chaptering.models.light import WEIGHTS_DIRECTORY
from chaptering.models.light.features import hash_ngrams
from chaptering.models.light.passages import split_passages
from chaptering.models.light.tagger import Ensemble
from chaptering.training.light.__main__ import app
from chaptering.training.light.augmentation import LabeledTranscript, concatenate_excerpts, shorten_chapters
from chaptering.training.light.corpus import balance_by_show
from chaptering.training.light.transition_phrases import insert_transition_phrases
from tests.light.speech import ENGLISH, spoken

TITLES = (
    "Topic #1: Why A Volcano Erupts Lava",
    "Playing Chess With Magnus Carlsen",
    "How To Repay A Mortgage (Part 1)",
)


def build_record(name, show="show"):
    recording, starts = spoken(ENGLISH)
    return {
        "id": name,
        "show": show,
        "duration": recording.duration,
        "transcript": [{"start": s.start, "end": s.end, "text": s.text} for s in recording.transcript],
        "chapters": [{"start": start, "title": title} for start, title in zip(starts, TITLES, strict=True)],
    }


def test_balance_by_show_caps_large_show():
    examples = [Example(**build_record(str(index), "large" if index else "small")) for index in range(20)]
    assert sorted(example.show for example in balance_by_show(examples, hours_per_show=0.04)) == [
        "large",
        "large",
        "small",
    ]


def test_augmentations_keep_starts_between_excerpts():
    recording, starts = spoken(ENGLISH)
    passages = split_passages(recording.transcript)
    topics = np.repeat([0, 1, 2], 8)[:, None]
    transcript = LabeledTranscript(
        "show", passages, topics, hash_ngrams(passages), recording.duration, starts[1:], has_cue_times=True
    )
    rng = random.Random(0)
    for synthetic in (
        shorten_chapters(transcript, rng),
        concatenate_excerpts([transcript], rng),
        insert_transition_phrases(transcript, rng),
    ):
        assert len(synthetic.chapters) > 1
        assert all(np.ptp(synthetic.embeddings[chapter]) == 0 for chapter in synthetic.chapters)


def test_retraining_extends_shipped_weights_and_resumes(tmp_path):
    dataset = tmp_path / "data.jsonl"
    dataset.write_text(json.dumps(build_record("a")))
    arguments = [str(dataset), str(tmp_path), "--taggers", "2"]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert "training tagger 2 of 2" in result.output
    old, new = (
        Ensemble.load(directory / "boundaries.safetensors")
        for directory in (WEIGHTS_DIRECTORY, tmp_path / "weights")
    )
    assert len(new.taggers) == len(old.taggers) + 2
    old, new = (
        load_file(directory / "titles/adapter_model.safetensors")
        for directory in (WEIGHTS_DIRECTORY, tmp_path / "weights")
    )
    assert 0 < max((old[name] - new[name]).abs().max() for name in old) < 1e-3

    second_result = CliRunner().invoke(app, [*arguments, "--titles-a-show", "0"], catch_exceptions=False)
    assert "training tagger" not in second_result.output
