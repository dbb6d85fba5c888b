"""Each real server's behavior ends in the true chapters, or in a failure that names the cause."""

import json
import random
import threading
from dataclasses import replace

import pytest

from chaptering import ErrorCode, Options, Pipeline, load_settings
from chaptering.core.recording import Slide
from chaptering.core.usage import Usage
from chaptering.prompting.prompt import Window, build_lines, build_prompt
from tests.assertions import assert_valid_chapters
from tests.chat_server import ErrorResponse, TruncatedResponse, is_title_prompt
from tests.server_simulators import (
    SENTENCE_SECONDS,
    HostedServer,
    LlamaCppServer,
    OllamaServer,
    build_completion,
    build_talk,
    respond_with_true_chapters,
    tokenize,
)

HOUR_STARTS = [0, 406.25, 1243.75, 1950, 2712.5, 3318.75]
SHORT_STARTS = [0, 106.25, 243.75]
EXAMPLES = [
    {"duration": 600, "chapters": [{"start": 0, "title": "🍞 Cold open"}, {"start": 60, "title": "Mail"}]}
]


@pytest.fixture
def start_server():
    servers = []

    def start(server_type, script=respond_with_true_chapters, **fields):
        servers.append(server_type(script, **fields))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


def write_chapters(server, recording=None, **writer):
    settings = load_settings().with_overrides(writer=server.writer(**writer) if server else writer)
    [recording] = Pipeline(settings).run([recording or build_talk(400, SHORT_STARTS, Options())])
    return recording


def get_starts(recording):
    assert (recording.failure, recording.fallbacks) == (None, [])
    return [chapter.start for chapter in recording.chapters]


def build_hour(**options):
    return build_talk(3600, HOUR_STARTS, Options(**options))


def test_windows_fit_the_context_that_ollama_reports(start_server):
    server = start_server(OllamaServer)
    assert get_starts(write_chapters(server, build_hour(), boundaries="llm")) == HOUR_STARTS
    assert server.truncation_count == 0


@pytest.mark.parametrize("truncated_fraction", [0.5, 1])
def test_silent_truncation_is_detected_from_usage(start_server, truncated_fraction):
    server = start_server(OllamaServer, has_native_api=False, truncated_fraction=truncated_fraction)
    assert get_starts(write_chapters(server, build_hour(), boundaries="llm")) == HOUR_STARTS
    server.truncation_count = 0
    assert get_starts(write_chapters(server, build_hour(), boundaries="llm")) == HOUR_STARTS
    assert server.truncation_count == 0


def test_usage_that_omits_a_cached_prefix_is_not_truncation(start_server):
    def omit_cached_tokens(request):
        prompt = request["messages"][0]["content"]
        prompt_tokens = 5 if len(server.requests) == 1 else len(tokenize(prompt))
        return build_completion(respond_with_true_chapters(prompt), prompt_tokens=prompt_tokens)

    server = start_server(HostedServer, handle=omit_cached_tokens)
    assert get_starts(write_chapters(server)) == SHORT_STARTS
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("server_type", "fields"),
    [(OllamaServer, {}), (OllamaServer, {"has_native_api": False}), (LlamaCppServer, {})],
)
def test_small_context_selects_light_boundaries(start_server, server_type, fields):
    server = start_server(server_type, **fields)
    recording = write_chapters(server, build_hour())
    assert get_starts(recording) == get_starts(write_chapters(None, build_hour(), prompt={"titles": False}))
    assert all(chapter.title.startswith("Excerpt") for chapter in recording.chapters)
    assert max(len(tokenize(prompt)) for prompt in server.prompts if is_title_prompt(prompt)) < 400


def test_repeated_title_does_not_remove_a_light_boundary(start_server):
    def repeat_title(prompt):
        return (
            respond_with_true_chapters(prompt) if "must differ from: Same" in prompt else '{"title": "Same"}'
        )

    recording = write_chapters(
        start_server(HostedServer, repeat_title), build_hour(chapters=4), boundaries="light"
    )
    assert [chapter.title[:4] for chapter in recording.chapters] == ["Same", "Exce", "Exce", "Exce"]


def test_requests_are_serialized_when_slots_share_the_context(start_server):
    def wait_for_rejections(prompt):
        while len(server.requests) < 16:  # The other three slots fail five times each.
            server.closing.wait(0.01)
        return respond_with_true_chapters(prompt)

    server = start_server(LlamaCppServer, wait_for_rejections)
    assert (
        get_starts(write_chapters(server, build_hour(), boundaries="llm", max_new_tokens=200)) == HOUR_STARTS
    )


def test_whole_context_is_used(start_server):
    server = start_server(HostedServer, models=[{"id": "scripted", "max_model_len": 131_072}])
    assert get_starts(write_chapters(server, build_talk(4 * 3600, HOUR_STARTS, Options()))) == HOUR_STARTS
    [request] = server.requests
    assert request["max_tokens"] > 4096
    assert request["response_format"]["type"] == "json_schema"


def test_windows_are_sent_concurrently(start_server):
    barrier = threading.Barrier(2, timeout=30)
    server = start_server(HostedServer, handle=lambda request: barrier.wait() and None)
    assert get_starts(write_chapters(server, build_hour())) == HOUR_STARTS
    assert len(server.requests) == 2


@pytest.mark.parametrize(("context_tokens", "efforts"), [(32_768, [None, None]), (4096, [None, "none"])])
def test_reasoning_gets_more_tokens_or_is_disabled(start_server, context_tokens, efforts):
    server = start_server(OllamaServer, context_tokens=context_tokens, thinking_tokens=5000)
    recording = write_chapters(server, boundaries="llm")
    assert get_starts(recording) == SHORT_STARTS
    assert [request.get("reasoning_effort") for request in server.requests] == efforts
    assert recording.usage.requests == 2
    assert recording.usage.completion_tokens > 1024
    write_chapters(server, boundaries="llm")
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    "truncated_response",
    [
        TruncatedResponse(""),
        TruncatedResponse("<think>\n0:00 - maybe intro? not sure\n0:30 - or"),
        TruncatedResponse("The chat template opened the tag.\n0:00 - maybe intro? not sure\n0:30 - or"),
        build_completion('{"chapters": [{"start": "00:00:00", "title": "A"}, {"', "length", 0, 1024),
    ],
)
def test_completion_that_reasoning_truncated_is_repeated(start_server, truncated_response):
    server = start_server(
        HostedServer, handle=lambda request: request["max_tokens"] <= 1024 and truncated_response
    )
    assert get_starts(write_chapters(server)) == SHORT_STARTS


def test_reasoning_before_a_lone_closing_tag_is_ignored(start_server):
    reasoning = '0:50 - maybe intro? not sure\n{"start": "0:20", "title": "draft"}\n</think>\n'
    server = start_server(HostedServer, lambda prompt: reasoning + respond_with_true_chapters(prompt))
    assert get_starts(write_chapters(server)) == SHORT_STARTS


@pytest.mark.parametrize(
    ("parameter", "error"),
    [
        ("temperature", ErrorResponse(400, "`temperature` is deprecated for this model.")),
        (
            "max_tokens",
            ErrorResponse(400, "Unsupported parameter. Use 'max_completion_tokens'.", "max_tokens"),
        ),
        ("max_tokens", ErrorResponse(400, "max_tokens is too large: 1024.")),
        ("response_format", ErrorResponse(400, "This response_format type is unavailable now")),
    ],
)
def test_rejected_parameter_alone_is_omitted(start_server, parameter, error):
    server = start_server(HostedServer, handle=lambda request: parameter in request and error)
    assert get_starts(write_chapters(server)) == SHORT_STARTS
    first_request, second_request = server.requests
    assert first_request.keys() - second_request.keys() == {parameter}


@pytest.mark.parametrize(
    ("response", "code", "cause"),
    [
        (
            build_completion("0:00 - Bread\n1:00 - Sta", "content_filter"),
            ErrorCode.MODEL_ERROR,
            "content filter",
        ),
        (build_completion(None, refusal="I cannot help."), ErrorCode.MODEL_ERROR, "content filter"),
        (build_completion("", "length", reasoning_content="Hmm"), ErrorCode.MODEL_ERROR, "while reasoning"),
        (build_completion("0:00 - Bread", "error"), ErrorCode.UNAVAILABLE, "finish_reason=error"),
    ],
)
def test_incomplete_generation_fails_with_its_cause(start_server, response, code, cause):
    failure = write_chapters(start_server(HostedServer, lambda prompt: response)).failure
    assert failure.code == code
    assert cause in failure.cause


@pytest.mark.parametrize("template", ["instruction", "paper"])
@pytest.mark.parametrize(("hours", "count"), [(1, 2), (3, 5), (3, 40), (10, 3), (10, 12)])
def test_requested_count_returns_true_starts(start_server, hours, count, template):
    candidates = [
        index * 13 * SENTENCE_SECONDS for index in range(1, int(hours * 3600 / 13 / SENTENCE_SECONDS))
    ]
    sample = random.Random(count).sample(candidates, count + 9)
    starts, minor_starts = (
        [0, *sorted(sample[: count - 1])],
        sample[count - 1 :] * (template == "instruction"),
    )
    recording = build_talk(hours * 3600, starts, Options(chapters=count), minor_starts)
    recording = write_chapters(start_server(HostedServer), recording, template=template)
    assert get_starts(recording) == pytest.approx(starts, abs=1 if template == "paper" else 0)


def test_longest_chapter_is_split_by_the_model_when_too_few_are_returned(start_server):
    responses = iter(["0:00 - Topic 1\n1:46 - Topic 2"])
    server = start_server(
        HostedServer, lambda prompt: next(responses, None) or respond_with_true_chapters(prompt)
    )
    assert (
        get_starts(write_chapters(server, build_talk(400, SHORT_STARTS, Options(chapters=3)))) == SHORT_STARTS
    )


def test_granularity_is_decided_over_the_whole_recording(start_server):
    recording = build_talk(3 * 3600, range(0, 10_800, 750), Options(), range(100, 10_800, 200))
    assert get_starts(write_chapters(start_server(HostedServer), recording)) == list(range(0, 10_800, 750))


def test_served_adapter_gets_the_paper_prompt(start_server):
    models = [{"id": "base", "max_model_len": 4096}, {"id": "scripted", "parent": "base"}]
    server = start_server(HostedServer, models=models)
    recording = build_talk(300, SHORT_STARTS, Options(context="Notes"))
    write_chapters(server, replace(recording, slides=[Slide(10, 20, "Heading", "")]))
    prompt_settings = load_settings().writer.prompt
    assert server.prompts == [
        build_prompt(Window(0, 300, build_lines(recording, prompt_settings)), prompt_settings)
    ]
    assert "response_format" not in server.requests[0]


@pytest.mark.parametrize("boundaries", ["llm", "light"])
def test_context_slides_and_examples_reach_the_prompt(start_server, boundaries):
    server = start_server(HostedServer)
    recording = build_talk(400, SHORT_STARTS, Options(context="Episode 12: yeast", examples=EXAMPLES))
    write_chapters(
        server, replace(recording, slides=[Slide(1, 20, "Hydration", "70%")]), boundaries=boundaries
    )
    assert all("Episode 12: yeast" in prompt and "🍞 Cold open" in prompt for prompt in server.prompts)
    assert any("Hydration / 70%" in prompt for prompt in server.prompts)


def test_usage_is_summed_in_the_result(start_server):
    server = start_server(OllamaServer, context_tokens=8192)
    recording = write_chapters(server, build_hour())
    completions = map(respond_with_true_chapters, server.prompts)
    expected = Usage(
        len(server.requests), *(len(tokenize(" ".join(texts))) for texts in (server.prompts, completions))
    )
    assert recording.usage == expected
    assert (
        json.loads(Pipeline().result(recording).to_json())["usage"]["prompt_tokens"] == expected.prompt_tokens
    )


def test_llm_splits_chapters_into_children(start_server):
    def respond(prompt):
        return (
            "0:00 - First\n10:00 - Second"
            if len(server.requests) == 1
            else respond_with_true_chapters(prompt)
        )

    server = start_server(HostedServer, respond)
    recording = write_chapters(server, build_talk(1200, [0, 206.25, 600, 800, 1000], Options(depth=2)))
    assert get_starts(recording) == [0, 600]
    assert [[(child.start, child.end) for child in chapter.children] for chapter in recording.chapters] == [
        [(0, 206.25), (206.25, 600)],
        [(600, 800), (800, 1000), (1000, 1200)],
    ]
    assert recording.usage.requests == 3


def test_light_boundaries_split_chapters_into_children(start_server):
    recording = write_chapters(start_server(LlamaCppServer), build_hour(depth=2, chapters=4))
    children = [child for chapter in recording.chapters for child in chapter.children or [chapter]]
    assert len(get_starts(recording)) == 4 < len(children)
    assert_valid_chapters(children, 3600)
