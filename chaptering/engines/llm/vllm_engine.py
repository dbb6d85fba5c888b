"""vLLM's continuous batching, for synchronous callers. Only this module imports vLLM."""

import asyncio
import atexit
import os
import threading
import uuid
from collections.abc import Coroutine
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from chaptering.core.errors import SetupError, format_error
from chaptering.core.settings import RuntimeSettings
from chaptering.engines.llm.base import GenerationResult
from chaptering.engines.registry import REGISTRY

# vLLM reads these when it is imported. It would log to standard output, where results go.
os.environ.setdefault("VLLM_NO_USAGE_STATS", "1")
os.environ.setdefault("VLLM_LOGGING_STREAM", "ext://sys.stderr")
os.environ.setdefault("VLLM_LOGGING_LEVEL", "WARNING")
os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")  # This process has threads, and may hold CUDA.

import torch
from vllm import AsyncEngineArgs, SamplingParams
from vllm.lora.request import LoRARequest
from vllm.renderers import ChatParams
from vllm.sampling_params import RequestOutputKind, StructuredOutputsParams
from vllm.v1.engine.async_llm import AsyncLLM
from vllm.v1.engine.exceptions import EngineDeadError

_DTYPES = {"auto": "auto", "fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}
_MAX_GPU_FRACTION = 0.92


class VllmEngine:
    def __init__(self, model: str, gpu_memory_gb: float, runtime: RuntimeSettings, **arguments: Any) -> None:
        if torch.cuda.is_available():
            total_bytes = torch.cuda.get_device_properties(0).total_memory
            arguments["gpu_memory_utilization"] = min(gpu_memory_gb * 1e9 / total_bytes, _MAX_GPU_FRACTION)
        else:
            arguments["enforce_eager"] = True  # Compiling for a CPU takes minutes and requires a compiler.
        # A length of -1 is the longest context that both the model and its memory allow.
        engine_arguments = AsyncEngineArgs(
            model=model, dtype=_DTYPES[runtime.precision], max_model_len=-1, **arguments
        )
        try:
            self._engine = AsyncLLM.from_engine_args(engine_arguments)
        except Exception as error:
            raise SetupError(f"vLLM cannot start {model}: {format_error(error)}") from error
        atexit.register(self._engine.shutdown)
        self.max_context_tokens: int = self._engine.model_config.max_model_len
        self._adapters: dict[Path, LoRARequest] = {}
        self._loop = asyncio.new_event_loop()
        self._worker = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._worker.start()
        REGISTRY.add_close_callback(self.close)

    def close(self) -> None:
        """Stop vLLM's processes and the event loop's thread."""
        atexit.unregister(self._engine.shutdown)
        self._engine.shutdown()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._worker.join()

    def generate_from_tokens(
        self, token_ids: list[int], max_new_tokens: int, adapter: Path | None, pattern: str | None
    ) -> Future[GenerationResult]:
        async def render_and_generate() -> GenerationResult:
            [prompt] = await self._engine.renderer.render_cmpl_async([{"prompt_token_ids": token_ids}])
            return await self._generate(prompt, max_new_tokens, adapter, pattern)

        return self._submit(render_and_generate())

    def chat(self, content: list[dict[str, Any]], max_new_tokens: int) -> Future[GenerationResult]:
        async def render_and_generate() -> GenerationResult:
            template = ChatParams(
                chat_template_kwargs={"add_generation_prompt": True, "enable_thinking": False}
            )
            conversation = [{"role": "user", "content": content}]
            _, [prompt] = await self._engine.renderer.render_chat_async([conversation], template)
            return await self._generate(prompt, max_new_tokens)

        return self._submit(render_and_generate())

    def _submit(self, coroutine: Coroutine[Any, Any, GenerationResult]) -> Future[GenerationResult]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def _generate(
        self, prompt: Any, max_new_tokens: int, adapter: Path | None = None, pattern: str | None = None
    ) -> GenerationResult:
        sampling_params = SamplingParams(
            temperature=0,
            max_tokens=max_new_tokens,
            structured_outputs=StructuredOutputsParams(regex=pattern) if pattern else None,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        outputs = self._engine.generate(
            prompt, sampling_params, uuid.uuid4().hex, lora_request=self._get_lora_request(adapter)
        )
        try:
            completion = [output async for output in outputs][-1].outputs[0]
        except EngineDeadError as error:
            raise SetupError(f"vLLM has stopped: {format_error(error)}") from error
        return GenerationResult(completion.text, completion.finish_reason == "length")

    def _get_lora_request(self, adapter: Path | None) -> LoRARequest | None:
        if adapter is None:
            return None
        return self._adapters.setdefault(
            adapter, LoRARequest(str(adapter), len(self._adapters) + 1, str(adapter))
        )
