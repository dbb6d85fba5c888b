"""SmolLM2-1.7B in Q4_0 on a real llama.cpp server with a 4,096-token context.

It needs llama.cpp on PATH and the `gguf` package.
"""

import random
import shutil
import socket
import subprocess
import threading
from dataclasses import replace

import pytest

from chaptering import Pipeline, load_settings
from chaptering.datasets.chapter_dataset import read_dataset
from chaptering.evaluation.aggregation import score_predictions, summarize_scores
from chaptering.evaluation.predictions import PredictionPair
from tests.assertions import assert_valid_chapters

pytestmark = pytest.mark.acceptance

MODEL_NAME = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SAMPLE_SIZE, SAMPLE_SEED, MAX_SAMPLE_SECONDS = 20, 0, 180


@pytest.fixture(scope="module")
def server_url(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama.cpp is not on PATH")
    pytest.importorskip("gguf")
    from tests.engines.gguf_conversion import convert_to_gguf

    directory = tmp_path_factory.mktemp("gguf")
    convert_to_gguf(MODEL_NAME, directory / "f16.gguf")
    subprocess.run(["llama-quantize", "f16.gguf", "q4.gguf", "Q4_0"], cwd=directory, check=True)
    (directory / "f16.gguf").unlink()
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    command = f"llama-server -m q4.gguf -c 4096 --parallel 1 --host 127.0.0.1 --port {port}".split()
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert any("listening on" in line for line in server.stderr), "llama-server did not start"
            threading.Thread(target=server.stderr.read, daemon=True).start()
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture
def validation_examples(shared_data_directory):
    return list(read_dataset(str(shared_data_directory / "chapters/validation")))


def select_hour_example(examples):
    return min(examples, key=lambda example: abs(example.duration - 3600))


def select_short_examples(examples):
    eligible = [example for example in examples if example.duration <= MAX_SAMPLE_SECONDS]
    return random.Random(SAMPLE_SEED).sample(sorted(eligible, key=lambda example: example.id), SAMPLE_SIZE)


def write_chapters(example, url=None, **writer):
    """Chapter `example` with the server at `url`, or with the default model."""
    overrides = {"engine": "openai", "model": "smollm2", "url": url, "timeout": 1800, **writer} if url else {}
    pipeline = Pipeline(load_settings().with_overrides(writer=overrides))
    [recording] = pipeline.run([replace(example.recording, fallbacks=[], seconds={})])
    return recording


def score_chapters(examples, chapter_lists):
    pairs = [
        PredictionPair(example.id, example.source, example.duration, example.chapters, chapters or [])
        for example, chapters in zip(examples, chapter_lists, strict=True)
    ]
    return summarize_scores(score_predictions(pairs, include_titles=True))


def test_hour_is_chaptered_to_its_end_without_fallback(server_url, validation_examples):
    example = select_hour_example(validation_examples)
    recording = write_chapters(example, server_url)
    assert (recording.failure, recording.fallbacks) == (None, [])
    assert_valid_chapters(recording.chapters, example.duration)
    assert recording.chapters[-1].start > 0.75 * example.duration


def test_light_boundaries_keep_default_f1_and_double_cider(server_url, validation_examples):
    examples = select_short_examples(validation_examples)
    default, light, alone = (
        score_chapters(examples, [write_chapters(example, **writer).chapters for example in examples])
        for writer in (
            {},
            {"url": server_url, "boundaries": "light"},
            {"url": server_url, "boundaries": "llm"},
        )
    )
    assert light["f1"] == pytest.approx(default["f1"])
    assert light["cider"] >= 2 * alone["cider"]
