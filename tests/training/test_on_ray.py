"""Tests the train command on real Ray Train workers."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import pytest
from transformers import AutoTokenizer

from chaptering import storage
from chaptering.core.settings import PromptSettings
from chaptering.datasets.chapter_dataset import read_dataset
from chaptering.presets import load_settings
from chaptering.training.loop import train_adapter
from chaptering.training.settings import TrainingSettings
from chaptering.training.windows import build_training_pairs
from tests.conftest import ROOT
from tests.datasets.records import build_record, write_json_lines
from tests.training.tiny_models import read_losses_file


def build_speech_pairs(dataset, llama_directory):
    tokenizer = AutoTokenizer.from_pretrained(llama_directory)

    def count_tokens(texts):
        return [len(tokenizer.encode(text)) for text in texts]

    examples = read_dataset(dataset, on_error=lambda error: None)
    return [
        pair
        for example in examples
        for pair in build_training_pairs(example, PromptSettings(inputs="speech"), 15_000, count_tokens)
    ]


def kill_after_checkpoint(arguments, output):
    job = subprocess.Popen([sys.executable, ROOT / "jobs/finetune.py", *arguments], start_new_session=True)
    try:
        while not storage.stat(f"{output}/checkpoint.pt"):
            assert job.poll() is None, "the run ended before its first checkpoint"
            time.sleep(0.05)
    finally:
        if job.poll() is None:
            os.killpg(job.pid, signal.SIGKILL)
        job.wait()


@pytest.mark.system
@pytest.mark.usefixtures("allow_fallbacks")
def test_two_workers_resumed_from_s3_match_uninterrupted_run(cli, llama_directory, bucket, tmp_path):
    records = [build_record(f"talk-{index}") for index in range(23)]
    dataset = write_json_lines(f"{bucket}/train.jsonl", [*records, {"id": "bad"}])
    validation = write_json_lines(tmp_path / "validation.jsonl", map(build_record, "abc"))
    config, output = tmp_path / "config.yaml", f"{bucket}/run"
    config.write_text("{runtime: {device: cpu, precision: fp32}, writer: {max_new_tokens: 8}}")
    arguments = [
        dataset,
        "--output",
        output,
        "--llm",
        llama_directory,
        "--config",
        str(config),
        "--workers",
        "2",
    ]
    arguments += ["--validation", validation, "--learning-rate", "0.01", "--checkpoint-steps", "3"]

    kill_after_checkpoint(arguments, output)
    first_event_file = f"{output}/tensorboard/events.out.tfevents.000000000"
    interrupted, event_file_version = read_losses_file(output), storage.stat(first_event_file).version
    assert 0 < len(interrupted["losses"]) < interrupted["steps"] == 12
    process = cli("train", *arguments)
    assert (process.returncode, process.stdout) == (1, f"{output}/settings.yaml\n")
    assert f"{dataset}:24: duration" in process.stderr
    steps = re.findall(r"(?<!Finished: )step \d+ of", process.stderr)
    assert len(steps) == len(set(steps)) > 0 and "Reporting training result" not in process.stderr
    assert storage.stat(first_event_file).version == event_file_version, "training restarted from step 0"

    settings = load_settings(config=process.stdout.strip())
    single_process_settings = TrainingSettings(
        model=llama_directory, runtime=settings.runtime, learning_rate=0.01, batch_size=2, checkpoint_steps=3
    )
    uninterrupted = train_adapter(
        build_speech_pairs(dataset, llama_directory),
        single_process_settings,
        str(tmp_path),
        build_speech_pairs(validation, llama_directory),
    )
    resumed = read_losses_file(output)
    assert resumed["losses"] == pytest.approx(uninterrupted.losses, abs=1e-4)
    assert list(resumed["validation"].values()) == pytest.approx(
        [*uninterrupted.validation.values()], abs=1e-4
    )

    assert (settings.writer.adapter, settings.writer.prompt.inputs) == (output, "speech")
    evaluation = cli(
        "evaluate", validation, "--config", process.stdout.strip(), "--boundaries-only", "--json"
    )
    assert (evaluation.returncode, json.loads(evaluation.stdout)["missing"]) == (0, 0)


@pytest.mark.acceptance
@pytest.mark.usefixtures("allow_fallbacks")
def test_train_recipe_trains_selector_and_writer_on_disjoint_halves(cli, llama_directory, tmp_path):
    from chaptering.execution.pipeline import Pipeline
    from tests.media.synthetic import write_demo_clip

    videos = {
        f"talk-{index}": write_demo_clip(tmp_path / f"{index}.mp4", 40 * index, 40 * index + 40)
        for index in range(4)
    }
    records = [build_record(id, 40, (0, 20), media=video.name) for id, video in videos.items()]
    dataset, output = write_json_lines(tmp_path / "train.jsonl", records), tmp_path / "run"
    config = tmp_path / "config.yaml"
    config.write_text("{frames: {limit: 2}, captioner: {max_new_tokens: 8}, writer: {max_new_tokens: 8}}")
    process = cli(
        "train", dataset, "--recipe", "--llm", llama_directory, "--config", config, "--output", output
    )
    assert process.returncode == 0, process.stderr

    id_lists = [
        (directory / "recordings.txt").read_text().split() for directory in (output / "selector", output)
    ]
    assert list(map(len, id_lists)) == [2, 2] and sorted(id_lists[0] + id_lists[1]) == list(videos)
    prepared = [json.loads(file.read_text()) for file in (output / "prepared").iterdir()]
    assert sorted(example["id"] for example in prepared) == id_lists[1]
    assert read_losses_file(output)["tokens"] > read_losses_file(output / "selector")["tokens"]

    moved = output.rename(tmp_path / "moved")
    settings = load_settings(config=str(moved / "settings.yaml"))
    assert (settings.selector.adapter, settings.writer.adapter) == (str(moved / "selector"), str(moved))
    recordings = (example.recording for example in read_dataset(dataset))
    frame_times_by_id = {
        example.id: example.frame_times for example in Pipeline(settings, "select").run(recordings)
    }
    for example in prepared:
        assert (
            [caption["time"] for caption in example["captions"]]
            == frame_times_by_id[example["id"]]
            != [1, 20]
        )
        assert all(caption["text"] for caption in example["captions"])
