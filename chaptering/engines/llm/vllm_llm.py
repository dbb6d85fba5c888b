"""An LLM on vLLM: one resident base model, with the selector's and the writer's adapters."""

from transformers import AutoTokenizer

from chaptering.core.settings import RuntimeSettings
from chaptering.engines.llm.base import GenerationRequest, GenerationResult, LocalModel
from chaptering.engines.llm.vllm_engine import VllmEngine
from chaptering.engines.loading import load_from_hub
from chaptering.engines.registry import cache_per_process


@cache_per_process
def load_engine(name: str, gpu_memory_gb: float, runtime: RuntimeSettings) -> "VllmModel":
    return VllmModel(name, gpu_memory_gb, runtime)


class VllmModel(LocalModel):
    def __init__(self, name: str, gpu_memory_gb: float, runtime: RuntimeSettings) -> None:
        tokenizer = load_from_hub(AutoTokenizer.from_pretrained, name)
        self._engine = VllmEngine(
            name, gpu_memory_gb, runtime, enable_lora=True, max_loras=2, max_lora_rank=64
        )
        super().__init__(tokenizer, self._engine.max_context_tokens)

    def generate_from_tokens(self, token_ids: list[int], request: GenerationRequest) -> GenerationResult:
        return self._engine.generate_from_tokens(
            token_ids, request.max_new_tokens, request.adapter, request.pattern
        ).result()
