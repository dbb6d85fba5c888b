"""Reads a server's context length and concurrency, for which OpenAI's protocol has no field."""

from dataclasses import dataclass
from typing import Any

import openai

# Fields of an entry in /v1/models, from vLLM, OpenRouter, Groq and Mistral.
_CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
# These do not report a context. They reject a longer prompt, so an overestimate is corrected.
_HOSTED_API_HOSTS = ("api.openai.com", "api.anthropic.com", "generativelanguage.googleapis.com")
_HOSTED_API_CONTEXT_TOKENS = 128_000
# Ollama runs one request at a time by default, and the time in its queue counts toward the timeout.
_OLLAMA_CONCURRENCY = 2


@dataclass(frozen=True)
class ServerMetadata:
    context_tokens: int | None = None
    max_concurrency: int | None = None
    is_adapter: bool = False  # Whether the model is a LoRA adapter that the server applies to a base model.


def fetch_server_metadata(client: openai.OpenAI, model: str) -> ServerMetadata:
    """Return what the server reports about `model`. Every request goes to the origin of `client`."""
    if f".{client.base_url.host}".endswith(tuple(f".{host}" for host in _HOSTED_API_HOSTS)):
        return ServerMetadata(_HOSTED_API_CONTEXT_TOKENS)
    entries = _index_entries(_request_json(client, "models").get("data"), "id")
    entry = entries.get(model, {})
    base_entry = entries.get(str(entry.get("parent")), entry)
    if context_tokens := _get_positive_integer(base_entry, *_CONTEXT_FIELDS):
        return ServerMetadata(context_tokens, is_adapter=base_entry is not entry)
    root_url = str(client.base_url).rstrip("/").removesuffix("/v1")
    return (
        _fetch_llama_cpp_metadata(client, root_url, model)
        or _fetch_ollama_metadata(client, root_url, model)
        or ServerMetadata()
    )


def _fetch_llama_cpp_metadata(client: openai.OpenAI, root_url: str, model: str) -> ServerMetadata | None:
    properties = _request_json(client, f"{root_url}/props", query={"model": model})
    context_tokens = _get_positive_integer(properties.get("default_generation_settings"), "n_ctx")
    slot_count = _get_positive_integer(properties, "total_slots")
    return ServerMetadata(context_tokens, slot_count) if context_tokens else None


def _fetch_ollama_metadata(client: openai.OpenAI, root_url: str, model: str) -> ServerMetadata | None:
    """Only the list of loaded models has the context in use. /api/show has the model's maximum."""
    if "models" not in _request_json(client, f"{root_url}/api/ps"):
        return None
    _request_json(client, f"{root_url}/api/generate", body={"model": model, "stream": False})  # Loads it.
    entries = _index_entries(_request_json(client, f"{root_url}/api/ps").get("models"), "name")
    entry = entries.get(model) or entries.get(f"{model}:latest")
    return ServerMetadata(_get_positive_integer(entry, "context_length"), _OLLAMA_CONCURRENCY)


def _request_json(
    client: openai.OpenAI, url: str, query: dict[str, str] | None = None, body: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Return the JSON object at `url`, or an empty one if the server has no such route."""
    try:
        if body:
            document = client.post(url, cast_to=object, body=body)
        else:
            document = client.get(url, cast_to=object, options={"params": query or {}})
    except openai.APIStatusError as error:
        if error.status_code == 503:  # The model is still loading.
            raise
        return {}
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _index_entries(entries: Any, key: str) -> dict[str, dict[str, Any]]:
    if not isinstance(entries, list):
        return {}
    return {str(entry[key]): entry for entry in entries if isinstance(entry, dict) and key in entry}


def _get_positive_integer(document: Any, *keys: str) -> int | None:
    values = (document.get(key) for key in keys if isinstance(document, dict))
    return next((value for value in values if isinstance(value, int) and value > 0), None)
