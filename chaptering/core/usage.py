"""The requests and tokens that an LLM spent on a recording."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts are as the engine reports them, and 0 if a server reports none."""

    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0  # Includes reasoning.

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.requests + other.requests,
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        return self + Usage(-other.requests, -other.prompt_tokens, -other.completion_tokens)
