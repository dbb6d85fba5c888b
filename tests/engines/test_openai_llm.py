"""Every server response results in valid chapters or a clear error."""

import json
import threading

import pytest

from chaptering import Options, Pipeline, load_settings
from chaptering.engines.llm import openai_llm
from chaptering.execution.pipeline import create_recording
from tests.assertions import assert_valid_chapters
from tests.chat_server import ErrorResponse, TruncatedResponse, respond_with_thirds
from tests.media.synthetic import DEMO_TRANSCRIPT


def create_pipeline(server, **writer):
    return Pipeline(load_settings().with_overrides(writer=server.writer(**writer)))


def run_pipeline(server, **options):
    result = create_pipeline(server).chapter(DEMO_TRANSCRIPT, **options)
    assert_valid_chapters(result.chapters, result.duration, options.get("min_length", 10))
    return result


def create_response_sequence(*responses):
    """Return a handler that sends `responses` in order, and then valid completions."""
    remaining = list(responses)
    return lambda prompt: remaining.pop(0) if remaining else respond_with_thirds(prompt)


def test_writer_uses_configured_server_and_environment_key(chat_server, cli, monkeypatch):
    monkeypatch.setenv("CHAPTERING_LLM_API_KEY", "secret-key")
    server = chat_server(lambda prompt: "0:00 - Bread\n0:44 - Stars\n1:40 - Tires")
    process = cli("run", DEMO_TRANSCRIPT, *server.flags)
    assert (process.returncode, process.stdout, process.stderr) == (
        0,
        "0:00 Bread\n0:44 Stars\n1:40 Tires\n",
        "",
    )
    assert server.keys == {"Bearer secret-key"}
    assert [request["model"] for request in server.requests] == ["scripted"]


def test_llm_url_overrides_preset_writer(chat_server, cli):
    process = cli("run", DEMO_TRANSCRIPT, "--model", "small", "--format", "json", *chat_server().flags)
    assert json.loads(process.stdout)["made_by"]["writer"] == "scripted"


def test_server_model_retries_on_overload(chat_server):
    result = run_pipeline(
        chat_server(create_response_sequence(ErrorResponse(429), ErrorResponse(503), ErrorResponse(500)))
    )
    assert (len(result.chapters), result.fallbacks) == (3, [])


@pytest.mark.parametrize(
    ("error_response", "cause"),
    [
        (ErrorResponse(429, "slow down"), "slow down"),
        (ErrorResponse(401), "Set CHAPTERING_LLM_API_KEY"),
        (ErrorResponse(404), "has no model scripted"),
        (ErrorResponse(400, "against policy"), "against policy"),
    ],
)
def test_cli_reports_persistent_server_error_in_one_line(chat_server, cli, error_response, cause):
    process = cli("run", DEMO_TRANSCRIPT, *chat_server(lambda prompt: error_response).flags)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (1, "", 1)
    assert cause in process.stderr


def test_server_model_raises_transient_error_on_timeout(chat_server, monkeypatch):
    monkeypatch.setattr(openai_llm, "_MAX_RETRIES", 1)
    server = chat_server(lambda prompt: server.closing.wait() and "")
    [recording] = create_pipeline(server, timeout=0.1).run([create_recording(DEMO_TRANSCRIPT, Options())])
    assert recording.failure.transient
    assert "no response from" in recording.failure.cause


def test_writer_drops_last_entry_and_resumes_after_truncation(chat_server):
    truncated_json = """{"chapters": [{"start": "00:00:00", "title": "Bread"},
        {"start": "00:01:40", "title": "Tires"}, {"start": "00:02:05", "title": "Hon"""
    result = run_pipeline(chat_server(create_response_sequence(TruncatedResponse(truncated_json))))
    assert [chapter.title[:5] for chapter in result.chapters] == ["Bread", "Tires", "Part ", "Part "]
    assert result.chapters[-1].start > 200


def test_writer_shrinks_window_when_prompt_is_too_long(chat_server):
    too_long = ErrorResponse(400, "This model's maximum context length is 512 tokens.")
    server = chat_server(lambda prompt: too_long if len(prompt) > 2000 else respond_with_thirds(prompt))
    result = run_pipeline(server)
    assert result.chapters[-1].start > 200
    assert result.fallbacks == []


def test_server_model_omits_parameters_rejected_by_reasoning_model(chat_server):
    server = chat_server(create_response_sequence(ErrorResponse(400, "Unsupported value", "temperature")))
    assert run_pipeline(server).fallbacks == []
    assert ["temperature" in request for request in server.requests] == [True, False]


def test_writer_drops_out_of_range_timestamps(chat_server):
    result = run_pipeline(
        chat_server(lambda prompt: "0:05 - Bread\n1:40 - Tires\n1:41 - Pump\n7:00:00 - Never")
    )
    assert [chapter.start for chapter in result.chapters] == [0, 100.26]  # The nearest sentence.


@pytest.mark.parametrize(
    "completion", ["", "I cannot help.", "0:00 - Same\n1:00 - Same\n2:00 - Same\n3:00 - Same"]
)
def test_cli_fails_when_response_is_unusable_after_retry(chat_server, cli, completion):
    server = chat_server(lambda prompt: completion)
    process = cli("run", DEMO_TRANSCRIPT, "--format", "json", *server.flags)
    assert (process.returncode, process.stdout, len(server.requests)) == (1, "", 2)
    assert "scripted returned no usable response for 257 of 257 seconds" in process.stderr


@pytest.mark.parametrize("options", [{"chapters": 2}, {"chapters": 7}, {"chapters": 2, "min_length": 120}])
def test_writer_enforces_count_when_model_ignores_it(chat_server, options):
    assert len(run_pipeline(chat_server(), **options).chapters) == options["chapters"]


def test_server_model_limits_concurrency_to_batch_size(chat_server):
    barrier, slots, overflowed = threading.Barrier(2, timeout=30), threading.Semaphore(2), []

    def respond(prompt):
        overflowed.append(not slots.acquire(blocking=False))
        barrier.wait()
        slots.release()
        return respond_with_thirds(prompt)

    recordings = [create_recording(DEMO_TRANSCRIPT, Options()) for _ in range(8)]
    assert all(
        recording.chapters
        for recording in create_pipeline(chat_server(respond), batch_size=2).run(recordings)
    )
    assert overflowed == [False] * 8
