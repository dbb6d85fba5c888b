"""A checkpoint, and an adapter with its settings file, that release 0.1.0 trained on a tiny random model."""

import json
import shutil

import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

import chaptering
from chaptering.training.data_order import PromptCompletion
from chaptering.training.loop import train_adapter
from chaptering.training.settings import TrainingSettings
from tests.compatibility.helpers import FIXTURES, read_fixture_json


@pytest.fixture
def directory(tmp_path, monkeypatch):
    """A copy of the fixture, as the working directory: its files name the base model by a relative path."""
    copy = shutil.copytree(FIXTURES / "training", tmp_path / "training")
    monkeypatch.chdir(copy)
    return copy


def test_checkpoint_resumes_to_release_losses_and_weights(directory):
    inputs = read_fixture_json("training/inputs.json")
    pairs = [PromptCompletion(*pair) for pair in inputs["pairs"]]
    checkpoint_steps = []

    def record_step(progress):
        checkpoint_steps.append(progress.step)

    train_adapter(
        pairs, TrainingSettings(**inputs["arguments"]), "interrupted", pairs, on_checkpoint=record_step
    )

    assert checkpoint_steps == [10, 15, 20, 25, 30, 35, 40]  # The stored checkpoint is of step 5.
    actual = json.loads((directory / "interrupted/losses.json").read_text())
    expected = read_fixture_json("training/adapter/losses.json")  # Of the same run, uninterrupted.
    assert actual.keys() >= expected.keys()
    assert actual["tokens"] == expected["tokens"]
    assert actual["losses"] == pytest.approx(expected["losses"], abs=1e-3)
    assert actual["validation"] == pytest.approx(expected["validation"], abs=1e-3)
    weights = [
        load_file(directory / name / "adapter_model.safetensors") for name in ("interrupted", "adapter")
    ]
    assert_close(*weights, atol=1e-2, rtol=0)


def test_adapter_settings_file_gives_trained_chapters(directory):
    result = chaptering.chapter("transcript.json", config="adapter/settings.yaml")

    assert [(chapter.start, chapter.title) for chapter in result.chapters] == [(0, "Starter"), (24, "Dough")]
    assert result.fallbacks == []
