"""Parses a chat completion, whose fields differ between servers."""

from dataclasses import dataclass
from typing import Any

from chaptering.core.errors import ModelError, TransientError
from chaptering.core.usage import Usage
from chaptering.prompting.parser import strip_reasoning


@dataclass(frozen=True)
class ChatCompletion:
    text: str  # Without reasoning.
    is_truncated: bool
    has_reasoning: bool
    usage: Usage

    def is_truncated_by_reasoning(self, expects_json: bool) -> bool:
        """Where the chat template opens the reasoning tag, truncated reasoning looks like plain text."""
        is_answer = self.text.lstrip().startswith(("{", "[", "```")) if expects_json else self.text.strip()
        return self.is_truncated and (self.has_reasoning or not is_answer)


def parse_chat_completion(response: Any, url: str) -> ChatCompletion:
    """Parse the JSON `response` of the server at `url`. Raise an error if its generation was aborted."""
    if not (isinstance(response, dict) and response.get("choices")):
        raise ModelError(f"{url} returned no chat completion; the base URL usually ends in /v1")
    choice = response["choices"][0]
    message, finish_reason = choice.get("message") or {}, choice.get("finish_reason") or ""
    if finish_reason.startswith(("content_filter", "refusal")) or message.get("refusal"):
        raise ModelError(f"the content filter of {url} blocked the response; use another model or server")
    if finish_reason in ("error", "abort", "insufficient_system_resource"):
        raise TransientError(f"{url} stopped generating with finish_reason={finish_reason}")
    content = message.get("content") or ""
    if isinstance(content, list):  # Mistral's reasoning models return "thinking" and "text" parts.
        content = "".join(part.get("text", "") for part in content if part.get("type") == "text")
    text, usage = strip_reasoning(content), _parse_usage(response.get("usage") or {})
    has_reasoning = bool(
        text != content
        or message.get("reasoning")
        or message.get("reasoning_content")
        or usage.completion_tokens > len(text.encode(errors="replace"))  # Hidden tokens were generated.
    )
    return ChatCompletion(text, finish_reason in ("length", "model_length"), has_reasoning, usage)


def _parse_usage(usage: dict[str, Any]) -> Usage:
    """Gemini counts reasoning tokens only in `total_tokens`."""
    prompt_tokens = usage.get("prompt_tokens") or 0
    completion_tokens = usage.get("completion_tokens") or 0
    return Usage(1, prompt_tokens, max(completion_tokens, (usage.get("total_tokens") or 0) - prompt_tokens))
