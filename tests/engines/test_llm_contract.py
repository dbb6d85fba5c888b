"""The contract of every LLM engine, on a real model. `make acceptance` runs vLLM's in its own environment."""

import re
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from chaptering import Options, Pipeline, load_settings
from chaptering.core.errors import PromptTooLongError
from chaptering.core.settings import PromptSettings, RuntimeSettings, WriterSettings
from chaptering.engines.llm.base import GenerationRequest, load_language_model
from chaptering.prompting.prompt import build_completion_pattern
from tests.assertions import assert_valid_chapters
from tests.engines.adapters import SMALL_LLM, write_adapter

RUNTIME = RuntimeSettings(precision="fp32")
CAPITALS = {"France": "Paris", "Italy": "Rome", "the island nation of Japan": "Tokyo"}


@contextmanager
def start_vllm_server():
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    module = "vllm.entrypoints.openai.api_server"  # The CPU build's `vllm` command does not start.
    command = [sys.executable, "-m", module, "--model", SMALL_LLM, "--enforce-eager", "--dtype=float32"]
    with subprocess.Popen([*command, "--host=127.0.0.1", f"--port={port}"]) as server:
        try:
            while not is_port_open(port):
                assert server.poll() is None, "the server did not start"
                time.sleep(1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def is_port_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(
    scope="module",
    params=["transformers", *(pytest.param(name, marks=pytest.mark.vllm) for name in ("openai", "vllm"))],
)
def writer(request):
    if request.param == "openai":
        with start_vllm_server() as url:
            yield WriterSettings(engine="openai", model=SMALL_LLM, url=url)
    else:
        yield WriterSettings(engine=request.param, model=SMALL_LLM)


@pytest.fixture
def model(writer):
    return load_language_model(writer, RUNTIME)


def test_generate_matches_sequential_results_when_concurrent(model):
    requests = [GenerationRequest(f"What is the capital of {country}?", 14) for country in CAPITALS]
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(model.generate, requests))
    assert all(city in completion.text for city, completion in zip(CAPITALS.values(), results, strict=True))
    assert model.generate(requests[0]) == results[0]


def test_generate_sets_is_truncated_only_at_token_limit(model):
    assert model.generate(GenerationRequest("Tell a long story.", 4)).is_truncated
    assert not model.generate(GenerationRequest("What is the capital of France?", 100)).is_truncated


def test_generate_rejects_prompt_exceeding_context(model):
    with pytest.raises(PromptTooLongError):
        model.generate(GenerationRequest("word " * 9000, 10))


def test_writer_enforces_chapter_count_and_min_length(writer, tmp_path):
    (tmp_path / "talk.txt").write_text("[0:00] We bake bread.\n[0:40] Stars collapse.\n[1:50] Bees dance.\n")
    settings = load_settings().with_overrides(
        writer=writer.model_dump() | {"max_new_tokens": 24}, runtime=RUNTIME.model_dump()
    )
    result = Pipeline(settings).chapter(tmp_path / "talk.txt", chapters=2, min_length=45)
    assert len(result.chapters) == 2
    assert_valid_chapters(result.chapters, result.duration, 45)


def test_adapters_share_base_model_and_differ_in_output(writer, model, tmp_path):
    if writer.engine == "openai":
        pytest.skip("the openai engine does not load adapters")
    first, second = (write_adapter(tmp_path / str(seed), seed) for seed in (1, 2))
    assert load_language_model(writer.model_copy(update={"adapter": str(first)}), RUNTIME) is model
    completions = [
        model.generate(GenerationRequest("Tell a story.", 10, adapter)).text
        for adapter in (None, first, second, first, None)
    ]
    assert len(set(completions)) == 3
    assert completions == completions[::-1]


def test_vllm_output_matches_completion_pattern(writer, model):
    if writer.engine != "vllm":
        pytest.skip("only vLLM constrains its output")
    pattern = build_completion_pattern(PromptSettings(), Options())
    assert re.match(pattern, model.generate(GenerationRequest("Tell a story.", 20, pattern=pattern)).text)
