"""HiSum weights and benchmark trials that release 0.1.0 stored."""

import json
import runpy

import numpy as np
import pytest

from chaptering.models.highlights.summarizer import DEFAULT_WEIGHTS_PATH, read_summarizer
from tests.compatibility.helpers import FIXTURES, assert_contains, read_fixture_json, upload_fixture

EXPECTED = read_fixture_json("highlights/expected.json")
WEIGHTS = {"trained": str(FIXTURES / "highlights/hisum.safetensors"), "shipped": DEFAULT_WEIGHTS_PATH}


@pytest.mark.parametrize("name", WEIGHTS)
def test_weights_give_release_scores(name):
    """The `shipped` case holds until those weights are retrained; converting the file must not change it."""
    features = np.repeat(np.random.RandomState(0).normal(0, 0.05, (6, 384)), 10, 0).astype(np.float32)
    scores = read_summarizer(WEIGHTS[name]).predict_scores(features, np.arange(0, 60, 5))
    assert scores == pytest.approx(EXPECTED["scores"][name], abs=1e-4)


@pytest.mark.usefixtures("release_model_versions", "forbid_ray")
def test_evaluate_reuses_stored_trials(release_bucket, monkeypatch, capsys):
    upload_fixture("highlights")
    arguments = ["evaluate", f"{release_bucket}/scenes.h5", "--splits", f"{release_bucket}/folds.json"]
    arguments += ["--recipe", f"{release_bucket}/recipe.yaml", "--output", f"{release_bucket}/runs"]
    monkeypatch.setattr("sys.argv", ["highlights", *arguments, "--seeds", "1", "--json"])

    with pytest.raises(SystemExit) as system_exit:
        runpy.run_module("chaptering.training.highlights", run_name="__main__")

    output = capsys.readouterr()
    assert not system_exit.value.code, output.err
    assert_contains(json.loads(output.out), EXPECTED["summary"])
