"""A causal LLM on transformers: one base model, with a LoRA adapter chosen per request."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import nn
from transformers import AutoModelForCausalLM, AutoTokenizer

from chaptering.core.errors import SetupError
from chaptering.core.settings import RuntimeSettings
from chaptering.engines.batching import Batcher
from chaptering.engines.kernels.generation import ATTENTION_IMPLEMENTATION, generate
from chaptering.engines.kernels.quantization import quantize_model, unpack_linear_layers
from chaptering.engines.llm.base import GenerationRequest, GenerationResult, LocalModel
from chaptering.engines.loading import load_from_hub, load_pretrained_model
from chaptering.engines.registry import (
    CONSTRUCTION_LOCK,
    INFERENCE_LOCKS,
    cache_per_process,
    import_with_lock,
)

_MAX_BATCH_TOKENS = 128_000  # Bounds the KV cache: batch size times the longest sequence.
_CPU_WAIT_SECONDS_PER_TOKEN = 1e-4  # About 5% of a small model's prefill time.
_PROJECTION_SUFFIXES = ("_proj", "lm_head")


@dataclass(frozen=True)
class _TokenizedRequest:
    token_ids: list[int]
    request: GenerationRequest


@cache_per_process
def load_engine(name: str, batch_size: int, runtime: RuntimeSettings) -> "TransformersModel":
    model = load_pretrained_model(AutoModelForCausalLM, name, runtime)
    return TransformersModel(model, load_from_hub(AutoTokenizer.from_pretrained, name), batch_size, runtime)


class TransformersModel(LocalModel):
    def __init__(self, model: Any, tokenizer: Any, batch_size: int, runtime: RuntimeSettings) -> None:
        layer_types = set(getattr(model.config, "layer_types", None) or ())
        if unsupported_types := layer_types - {"full_attention", "sliding_attention"}:
            raise SetupError(
                f"{model.name_or_path} has unsupported layer_types={sorted(unsupported_types)}; "
                "run it on an LLM server and pass --llm-url"
            )
        model.set_attn_implementation(ATTENTION_IMPLEMENTATION)
        super().__init__(tokenizer, model.config.get_text_config().max_position_embeddings)
        self._model, self._runtime = model, runtime
        self._pack_linear_layers()
        eos_token_ids = model.generation_config.eos_token_id
        eos_token_ids = eos_token_ids if isinstance(eos_token_ids, list) else [eos_token_ids]
        self.stop_token_ids = {tokenizer.eos_token_id, *eos_token_ids}
        self._adapters: dict[Path, str] = {}
        self._batcher = Batcher(
            self._generate_batch,
            batch_size,
            lambda entry: entry.request.adapter,
            batch_wait_seconds=self._get_batch_wait_seconds,
            device_type=model.device.type,
        )

    def generate_from_tokens(self, token_ids: list[int], request: GenerationRequest) -> GenerationResult:
        if request.adapter and request.adapter not in self._adapters:
            import_with_lock("peft")
            with CONSTRUCTION_LOCK, INFERENCE_LOCKS[self._model.device.type]:
                if request.adapter not in self._adapters:
                    self._load_adapter(request.adapter, f"adapter{len(self._adapters)}")
        return self._batcher(_TokenizedRequest(token_ids, request))

    def _pack_linear_layers(self) -> None:
        """Pack the projection layers, except those that peft wraps, whose weights it may read."""
        linear_paths = [path for path, layer in self._model.named_modules() if isinstance(layer, nn.Linear)]
        projection_paths = [path for path in linear_paths if path.endswith(_PROJECTION_SUFFIXES)]
        quantize_model(self._model, self._runtime, half=projection_paths)

    def _get_batch_wait_seconds(self, entry: _TokenizedRequest) -> float:
        return len(entry.token_ids) * _CPU_WAIT_SECONDS_PER_TOKEN if self._model.device.type == "cpu" else 0

    def _generate_batch(self, entries: list[_TokenizedRequest]) -> list[GenerationResult]:
        results = {}
        with self._activate_adapter(entries[0].request.adapter):
            for group in _group_by_length(entries):
                prompts = [entry.token_ids for entry in group]
                max_new_tokens = [entry.request.max_new_tokens for entry in group]
                generated_ids = generate(self._model, prompts, max_new_tokens, self.stop_token_ids)
                for entry, token_ids in zip(group, generated_ids, strict=True):
                    text = self.tokenizer.decode(token_ids, skip_special_tokens=True)
                    results[id(entry)] = GenerationResult(text, token_ids[-1] not in self.stop_token_ids)
        return [results[id(entry)] for entry in entries]

    def _activate_adapter(self, adapter: Path | None) -> AbstractContextManager[Any]:
        if adapter is None:
            return self._model.disable_adapter() if self._adapters else nullcontext()
        self._model.set_adapter(self._adapters[adapter])
        return nullcontext()

    def _load_adapter(self, adapter: Path, name: str) -> None:
        from peft import PeftModel

        unpack_linear_layers(self._model)
        try:
            if self._adapters:
                self._model.load_adapter(adapter, name)
            else:
                self._model = PeftModel.from_pretrained(self._model, adapter, name)
        except (RuntimeError, ValueError) as error:
            raise SetupError(f"adapter {adapter} is incompatible with {self._model.name_or_path}") from error
        finally:
            self._pack_linear_layers()
        self._model.eval()
        self._adapters[adapter] = name


def _group_by_length(entries: list[_TokenizedRequest]) -> Iterator[list[_TokenizedRequest]]:
    """Yield groups within `_MAX_BATCH_TOKENS`, longest first, so that parallel prefills end together."""
    group: list[_TokenizedRequest] = []
    for entry in sorted(entries, key=lambda entry: len(entry.token_ids), reverse=True):
        max_length = len((group[0] if group else entry).token_ids) + entry.request.max_new_tokens
        if group and (len(group) + 1) * max_length > _MAX_BATCH_TOKENS:
            yield group
            group = []
        group.append(entry)
    yield group
