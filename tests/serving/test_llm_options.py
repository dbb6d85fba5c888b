"""Nested chapters and token usage reach the service's results and metrics."""

from tests.chat_server import respond_with_thirds
from tests.server_simulators import build_completion
from tests.serving.harness import build_long_transcript


def test_result_has_children_and_metrics_count_its_tokens(llm, start_service, monkeypatch):
    monkeypatch.setattr(
        llm,
        "respond_to_prompt",
        lambda prompt: build_completion(respond_with_thirds(prompt), "stop", 5000, 30),
    )
    client = start_service()
    result = client.wait_for_success(client.submit(**build_long_transcript(hours=0.3), depth=2))["result"]
    assert all(len(chapter["children"]) == 3 for chapter in result["chapters"])
    assert result["usage"] == {"requests": 4, "prompt_tokens": 20_000, "completion_tokens": 120}
    assert client.get_metric("llm_tokens_total") == 20_120
