"""The interface of LLM engines, and the lookup of their adapters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol

from chaptering import storage
from chaptering.core.errors import InputError, PromptTooLongError, SetupError
from chaptering.core.settings import RuntimeSettings, WriterSettings
from chaptering.core.usage import Usage
from chaptering.engines.model_files import resolve_model_file
from chaptering.engines.registry import cache_per_process, import_with_lock

_ADAPTER_FILES = ("adapter_config.json", "adapter_model.safetensors")

SMALL_CONTEXT_TOKENS = 8192  # A shorter context holds under 20 minutes of speech.


@dataclass(frozen=True)
class GenerationRequest:
    message: str
    max_new_tokens: int
    adapter: Path | None = None  # From `fetch_adapter`.
    response_prefix: str = ""  # The text that the completion must start with.
    pattern: str | None = None  # A regular expression for the completion, if the engine supports one.
    json_schema: dict[str, Any] | None = None  # Likewise.


@dataclass(frozen=True)
class GenerationResult:
    text: str  # Includes `response_prefix`.
    is_truncated: bool  # Whether generation reached `max_new_tokens`.
    usage: Usage = field(default=Usage(), compare=False)


class LanguageModel(Protocol):
    max_context_tokens: int | None  # Prompt plus completion; None if only the server knows the limit.
    is_adapter: bool  # Whether a server applies a LoRA adapter to every request.

    def count_tokens(self, texts: list[str]) -> list[int]: ...

    def generate(self, request: GenerationRequest) -> GenerationResult:
        """Decode greedily. Raise `PromptTooLongError` if the prompt and completion exceed the context."""


class LocalModel(ABC):
    """A `LanguageModel` whose tokenizer runs in this process."""

    is_adapter = False

    def __init__(self, tokenizer: Any, max_context_tokens: int) -> None:
        if not tokenizer.chat_template:
            raise SetupError(f"{tokenizer.name_or_path} has no chat template; use an instruction-tuned model")
        self.tokenizer = tokenizer
        self.max_context_tokens: int | None = max_context_tokens

    def count_tokens(self, texts: list[str]) -> list[int]:
        return [len(self.tokenizer.encode(text, add_special_tokens=False)) for text in texts]

    def generate(self, request: GenerationRequest) -> GenerationResult:
        # An adapter was trained with the template's defaults.
        template_arguments = {} if request.adapter else {"enable_thinking": False}
        token_ids = tokenize_chat(
            self.tokenizer, request.message, request.response_prefix, **template_arguments
        )
        if self.max_context_tokens and len(token_ids) + request.max_new_tokens > self.max_context_tokens:
            raise PromptTooLongError(
                f"a prompt of {len(token_ids)} tokens with max_new_tokens={request.max_new_tokens} does not "
                f"fit the model's context of {self.max_context_tokens} tokens"
            )
        result = self.generate_from_tokens(token_ids, request)
        usage = Usage(1, len(token_ids), *self.count_tokens([result.text]))
        return GenerationResult(request.response_prefix + result.text, result.is_truncated, usage)

    @abstractmethod
    def generate_from_tokens(self, token_ids: list[int], request: GenerationRequest) -> GenerationResult: ...


@cache_per_process
def load_language_model(writer: WriterSettings, runtime: RuntimeSettings) -> LanguageModel:
    """Load the engine for `writer`. Writers that differ only in adapter or prompt share one engine."""
    assert writer.model
    if writer.engine == "openai":  # It does not import transformers, so it need not wait for the lock.
        return import_module("chaptering.engines.llm.openai_llm").load_engine(
            writer.model, writer.url, writer.batch_size, writer.timeout
        )
    if writer.engine == "vllm":
        module = import_with_lock("chaptering.engines.llm.vllm_llm")
        return module.load_engine(writer.model, writer.gpu_gigabytes, runtime)
    module = import_with_lock("chaptering.engines.llm.transformers_llm")
    return module.load_engine(writer.model, writer.batch_size, runtime)


def tokenize_chat(
    tokenizer: Any, message: str, response_prefix: str = "", **template_arguments: Any
) -> list[int]:
    """Tokenize a user `message` and `response_prefix` with the chat template, which adds the BOS token."""
    conversation = [{"role": "user", "content": message}]
    prompt = tokenizer.apply_chat_template(
        conversation, add_generation_prompt=True, tokenize=False, **template_arguments
    )
    return tokenizer.encode(prompt + response_prefix, add_special_tokens=False)


def compute_adapter_digest(location: str, subdirectory: str | None) -> str | None:
    """Return the SHA-256 of the stored weights, which training may overwrite, or None if absent."""
    weights_location = storage.join(location, *filter(None, [subdirectory]), _ADAPTER_FILES[1])
    if not storage.stat(weights_location):
        return None
    return sha256(storage.read_bytes(weights_location)).hexdigest()


@cache_per_process
def fetch_adapter(location: str, subdirectory: str | None) -> Path:
    """Return a local directory with the PEFT adapter at `location`: a path, a URI or a hub repository."""
    prefix = f"{subdirectory}/" if subdirectory else ""
    if storage.is_remote(location) or Path(location).exists() or location.startswith((".", "/")):
        directory = storage.join(location, subdirectory) if subdirectory else location
        try:
            for name in _ADAPTER_FILES:
                if not storage.stat(path := storage.join(directory, name)):
                    raise SetupError(f"cannot load the adapter: {path} is missing")
            return storage.fetch_files(directory, _ADAPTER_FILES).resolve()
        except InputError as error:
            raise SetupError(f"cannot load the adapter: {error}") from error
    paths = [resolve_model_file(location, prefix + name) for name in _ADAPTER_FILES]
    return Path(paths[0]).parent
