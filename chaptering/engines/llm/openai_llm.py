"""An LLM on any OpenAI-compatible server, through chat completions."""

import re
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import openai

from chaptering.core.errors import ModelError, PromptTooLongError, SetupError, TransientError
from chaptering.core.redaction import REDACTED, redact_credentials
from chaptering.core.usage import Usage
from chaptering.engines.llm.base import SMALL_CONTEXT_TOKENS, GenerationRequest, GenerationResult
from chaptering.engines.llm.chat_completion import ChatCompletion, parse_chat_completion
from chaptering.engines.llm.openai_client import (
    OPENAI_KEY_VARIABLE,
    SERVER_KEY_VARIABLE,
    create_client,
    get_api_key,
    get_key_variable,
)
from chaptering.engines.llm.server_metadata import fetch_server_metadata
from chaptering.engines.llm.token_estimates import estimate_token_count, may_be_truncated
from chaptering.engines.registry import cache_per_process

_MAX_RETRIES = 4  # For a 429, a 5xx, a connection error or a timeout, with backoff.
_REASONING_TOKENS = 16_384  # Added to `max_tokens` for a model that reasons.
_PROBE_PADDING = "Padding. " * 16
_CONTEXT_PATTERN = re.compile(r"context.(length|size|window|limit)", re.I)
_TOO_LONG_PATTERN = re.compile(r"too (long|large|many tokens)|maximum.*(length|tokens)", re.I)
# The optional parameters, and how an error message without a `param` refers to each.
_PARAMETER_PATTERNS = {
    "temperature": re.compile(r"temperature", re.I),
    "max_tokens": re.compile(r"max_tokens", re.I),
    "response_format": re.compile(r"response.?format|schema|structured.output|grammar", re.I),
    "reasoning_effort": re.compile(r"reasoning|think", re.I),
}


@cache_per_process
def load_engine(model: str, url: str, max_concurrency: int, timeout_seconds: float) -> "ServerModel":
    engine = ServerModel(model, url, max_concurrency, timeout_seconds)
    engine.load_metadata()
    return engine


class ServerModel:
    """Adapts to its server: it omits the parameters that are rejected, and budgets for reasoning."""

    max_context_tokens: int | None = None
    is_adapter = False

    def __init__(self, model: str, url: str, max_concurrency: int, timeout_seconds: float) -> None:
        url = url.strip()
        self._client = create_client(url, timeout_seconds, _MAX_RETRIES)
        self._api_key = get_api_key(url)
        self._key_variable = get_key_variable(url)
        self._model = model
        self._url = redact_credentials(url)
        self._max_concurrency = max_concurrency
        self._request_semaphore = threading.Semaphore(max_concurrency)
        self._kv_cache_lock: AbstractContextManager[Any] = nullcontext()
        self._shared_kv_cache_lock = threading.Lock()
        self._rejected_parameters: set[str] = set()
        self._is_reasoning_model = False

    def load_metadata(self) -> None:
        """Apply the limits that the server reports. Call this before `generate`."""
        with self._translate_errors():
            metadata = fetch_server_metadata(self._client, self._model)
        self.max_context_tokens, self.is_adapter = metadata.context_tokens, metadata.is_adapter
        if metadata.max_concurrency:
            self._request_semaphore = threading.Semaphore(
                min(self._max_concurrency, metadata.max_concurrency)
            )

    def count_tokens(self, texts: list[str]) -> list[int]:
        return [estimate_token_count(text) for text in texts]

    def generate(self, request: GenerationRequest) -> GenerationResult:
        prompt = request.message
        if request.response_prefix:  # Few servers support a response prefix, so the prompt requests it.
            prompt += f"\n\nAnswer with the entries alone. Begin with: {request.response_prefix}"
        usage = Usage()
        with self._request_semaphore, self._translate_errors():
            for parameters in self._iter_attempt_parameters(request, prompt):
                completion = self._create_completion(prompt, parameters)
                usage += completion.usage + self._check_prompt_truncation(prompt, completion)
                if not completion.is_truncated_by_reasoning(expects_json=bool(request.json_schema)):
                    return GenerationResult(completion.text, completion.is_truncated, usage)
                self._is_reasoning_model = True
        if not completion.has_reasoning and completion.text:  # It may be a long reply in another format.
            return GenerationResult("", True, usage)
        raise ModelError(
            f"{self._model} reached its token limit while reasoning, even with reasoning_effort=none; "
            "increase the server's context or writer.max_new_tokens, or use a model that does not reason"
        )

    def _iter_attempt_parameters(self, request: GenerationRequest, prompt: str) -> Iterator[dict[str, Any]]:
        """Yield the parameters of each attempt. One follows only if reasoning exhausted the previous one."""
        parameters: dict[str, Any] = {"temperature": 0, "max_tokens": request.max_new_tokens}
        if request.json_schema:
            json_schema = {"name": "response", "strict": True, "schema": request.json_schema}
            parameters["response_format"] = {"type": "json_schema", "json_schema": json_schema}
        if not self._is_reasoning_model:
            yield parameters
        max_tokens = request.max_new_tokens + _REASONING_TOKENS
        if self.max_context_tokens:
            free_tokens = self.max_context_tokens - estimate_token_count(prompt)
            max_tokens = max(min(max_tokens, free_tokens), request.max_new_tokens)
        parameters |= {"max_tokens": max_tokens}
        if (self.max_context_tokens or SMALL_CONTEXT_TOKENS) >= SMALL_CONTEXT_TOKENS:
            yield parameters
        yield parameters | {"reasoning_effort": "none"}

    def _create_completion(self, prompt: str, parameters: dict[str, Any]) -> ChatCompletion:
        while True:
            body = {
                name: value for name, value in parameters.items() if name not in self._rejected_parameters
            }
            lock = self._kv_cache_lock
            try:
                with lock:
                    response = self._client.post(
                        "chat/completions",
                        cast_to=object,
                        body={
                            "model": self._model,
                            "messages": [{"role": "user", "content": prompt}],
                            **body,
                        },
                    )
            except openai.APIStatusError as error:
                if _is_kv_cache_full(error) and lock is not self._shared_kv_cache_lock:
                    self._kv_cache_lock = self._shared_kv_cache_lock
                elif parameter := _find_rejected_parameter(error, body):
                    self._rejected_parameters.add(parameter)
                else:
                    raise
            else:
                return parse_chat_completion(response, self._url)

    def _check_prompt_truncation(self, prompt: str, completion: ChatCompletion) -> Usage:
        """Raise `PromptTooLongError` if the server silently dropped part of `prompt`.

        A low count may also be due to a cached prefix. A padded prompt tells the two apart, because only a
        truncated prompt's count does not grow. Returns the usage of that probe.
        """
        prompt_tokens = completion.usage.prompt_tokens
        if not (prompt_tokens and may_be_truncated(prompt, prompt_tokens, self.max_context_tokens)):
            return Usage()
        probe_usage = self._create_completion(_PROBE_PADDING + prompt, {"max_tokens": 1}).usage
        if probe_usage.prompt_tokens != prompt_tokens:
            return probe_usage
        self.max_context_tokens = self.max_context_tokens or prompt_tokens
        raise PromptTooLongError(
            f"{self._url} truncated the prompt to {prompt_tokens} tokens; increase the server's context"
        )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except openai.APIConnectionError as error:
            raise TransientError(f"no response from {self._url}: {error}") from error
        except openai.APIStatusError as error:
            raise self._translate_error(error) from None  # The response body may repeat the key.

    def _translate_error(self, error: openai.APIStatusError) -> Exception:
        message = error.message.replace(self._api_key, REDACTED) if self._api_key else error.message
        status, detail = error.status_code, redact_credentials(" ".join(message.split()))[:300]
        if _is_prompt_too_long(error):
            return PromptTooLongError(f"{self._url}: {detail}")
        if status in (401, 403):
            return SetupError(self._describe_authentication_failure(status))
        if status == 404:
            return SetupError(f"{self._url} has no model {self._model}: {detail}")
        error_type = TransientError if status in (408, 409, 429) or status >= 500 else ModelError
        return error_type(f"{self._url}: {detail}")

    def _describe_authentication_failure(self, status: int) -> str:
        state = "holds a key that the server rejects" if self._api_key else "is not set"
        message = f"{self._url} responded with status {status}, and {self._key_variable} {state}"
        if self._key_variable == OPENAI_KEY_VARIABLE:
            return message
        return (
            f"{message}. Set {SERVER_KEY_VARIABLE} to this server's key, on every node of a cluster: "
            f"{OPENAI_KEY_VARIABLE} is sent only to https://api.openai.com and to OPENAI_BASE_URL"
        )


def _is_prompt_too_long(error: openai.APIStatusError) -> bool:
    if error.status_code == 429:  # OpenAI's status for one request above the limit of tokens per minute.
        return "request too large" in error.message.lower()
    is_mentioned = _CONTEXT_PATTERN.search(error.message) or _TOO_LONG_PATTERN.search(error.message)
    return error.status_code == 413 or (error.status_code in (400, 422, 500) and bool(is_mentioned))


def _is_kv_cache_full(error: openai.APIStatusError) -> bool:
    """By default llama.cpp's slots share one context, which requests that fit alone can exceed together."""
    return error.status_code == 500 and bool(_CONTEXT_PATTERN.search(error.message))


def _find_rejected_parameter(error: openai.APIStatusError, parameters: dict[str, Any]) -> str | None:
    if error.status_code not in (400, 422) or _CONTEXT_PATTERN.search(error.message):
        return None
    if error.param in parameters:
        return error.param
    return next((name for name in parameters if _PARAMETER_PATTERNS[name].search(error.message)), None)
