"""Tests that fine-tuning improves a real model. It takes about an hour on two cores."""

import json
import shutil

import pytest

from tests.evaluation.cases import requires_java
from tests.training.tiny_models import read_losses_file

MAX_DURATION_SECONDS = {"train": 360, "evaluate": 180}
ZERO_SHOT_CONFIG = "{extends: small, writer: {prompt: {inputs: speech}, batch_size: 32}}"
# A few hundred steps are too few for the paper's rate and its two projections.
TRAINING_OPTIONS = "--modules all-linear --dropout 0 --learning-rate 5e-4 --schedule linear --warmup-steps 5"


@requires_java
@pytest.mark.acceptance
def test_fine_tuned_smollm_outperforms_zero_shot(cli, shared_data_directory, cache):
    directory = cache.mkdir("fine-tuning")  # Cached until the end, so an interrupted test resumes.
    configs = {"zero-shot": directory / "zero-shot.yaml", "fine-tuned": directory / "run/settings.yaml"}
    configs["zero-shot"].write_text(ZERO_SHOT_CONFIG)

    def run_command(command, *arguments):
        process = cli(command, *arguments, "--max-duration", MAX_DURATION_SECONDS[command])
        assert process.returncode == 0, process.stderr
        return process.stdout

    if not configs["fine-tuned"].exists():
        options = ["--config", configs["zero-shot"], "--minutes", 45, *TRAINING_OPTIONS.split()]
        run_command(
            "train", shared_data_directory / "chapters/train", "--output", directory / "run", *options
        )
    validation, scores = shared_data_directory / "chapters/validation", {}
    for name, config in configs.items():
        if not (predictions_path := directory / f"{name}.jsonl").exists():
            run_command(
                "evaluate",
                validation,
                "--config",
                config,
                "--raw",
                "--boundaries-only",
                "--save",
                predictions_path,
            )
        scores[name] = json.loads(
            run_command("evaluate", validation, "--predictions", predictions_path, "--json")
        )
    print(json.dumps(scores | {"training": read_losses_file(directory / "run")}))
    shutil.rmtree(directory)

    for metric in ("f1", "cider"):
        assert scores["fine-tuned"][metric] > scores["zero-shot"][metric], metric
