"""The writer at Llama-3.1-8B's size on one GPU, on RANDOM WEIGHTS: it measures speed, and nothing else.

`python -m benchmarks.gpu` needs only torch, transformers and peft. `--tiny` checks it on a CPU.
"""

import random
import sys
import time
from statistics import median
from types import ModuleType

import torch
from peft import LoraConfig, get_peft_model
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, LlamaConfig

from benchmarks import ROOT

# The package's own `__init__` would import the rest of its dependencies.
sys.modules["chaptering"] = ModuleType("chaptering")
sys.modules["chaptering"].__path__ = [str(ROOT / "chaptering")]

from chaptering.engines.kernels.generation import ATTENTION_IMPLEMENTATION, generate  # noqa: E402
from chaptering.training.activation_checkpointing import set_activation_checkpointing  # noqa: E402

IS_TINY = "--tiny" in sys.argv
DEVICE, SIZE_DIVISOR = ("cpu", 32) if IS_TINY else ("cuda", 1)
VIDEO_COUNT, BASELINE_VIDEO_COUNT, BATCH_SIZE = 100, 8, 16  # The batch is the writer's default.
# The paper's rates for videos under 15 minutes: speech, then ten captions, then ten chapters.
TOKENS_PER_MINUTE, CAPTION_TOKENS, COMPLETION_TOKENS = 257, 660, (80, 200)
TRAINING_TOKENS = 15_000


def build_random_llama():
    config = LlamaConfig(
        vocab_size=128_256 // SIZE_DIVISOR,
        hidden_size=4096 // SIZE_DIVISOR,
        intermediate_size=14_336 // SIZE_DIVISOR,
        num_hidden_layers=32 // SIZE_DIVISOR,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=131_072,
    )
    with torch.device(DEVICE):
        base = AutoModelForCausalLM.from_config(config, dtype=torch.float32 if IS_TINY else torch.bfloat16)
    return get_peft_model(base, LoraConfig(r=8, lora_alpha=32, target_modules=["q_proj", "v_proj"]))


def sample_requests(count: int, seed: int) -> list[tuple[list[int], int]]:
    """Return the prompt token ids and the completion length of `count` videos."""
    rng = random.Random(seed)
    lengths = [int(rng.uniform(2, 15) * TOKENS_PER_MINUTE + CAPTION_TOKENS) for _ in range(count)]
    prompts = [rng.choices(range(1000), k=length // SIZE_DIVISOR) for length in lengths]
    return [(prompt, rng.randint(*COMPLETION_TOKENS) // SIZE_DIVISOR) for prompt in prompts]


def measure_seconds(operation, *arguments) -> float:
    """Time `operation`, which must end by reading a result so that the GPU is synchronized."""
    start_time = time.perf_counter()
    operation(*arguments)
    return time.perf_counter() - start_time


def generate_batched(model, requests) -> None:
    model.eval().set_attn_implementation(ATTENTION_IMPLEMENTATION)
    for offset in range(0, len(requests), BATCH_SIZE):
        generate(model, *map(list, zip(*requests[offset : offset + BATCH_SIZE], strict=True)), set())


def generate_sequentially(model, requests) -> None:
    model.eval().set_attn_implementation("sdpa")
    for prompt, completion_length in requests:
        tokens = torch.tensor([prompt], device=DEVICE)
        model.generate(
            tokens, min_new_tokens=completion_length, max_new_tokens=completion_length, pad_token_id=0
        ).tolist()


def measure_seconds_per_video(generate_completions, model, count: int) -> float:
    """Time `count` videos. The warm-up uses other lengths, so per-length compilation is included."""
    generate_completions(model, sample_requests(1, seed=1))
    return measure_seconds(generate_completions, model, sample_requests(VIDEO_COUNT, seed=0)[:count]) / count


def measure_training_step(model) -> float:
    model.train().set_attn_implementation("sdpa")
    set_activation_checkpointing(model, True)
    optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], 1e-4)

    def run_step(length: int) -> float:
        tokens, completion_length = (
            torch.randint(1000, (length // SIZE_DIVISOR,), device=DEVICE),
            max(COMPLETION_TOKENS),
        )
        logits = model(input_ids=tokens[None, :-1], logits_to_keep=completion_length, use_cache=False).logits
        loss = cross_entropy(logits[0].float(), tokens[-completion_length:])
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return median(measure_seconds(run_step, TRAINING_TOKENS - length_offset) for length_offset in range(5))


def print_result(line: str) -> None:
    if not IS_TINY:
        line += f"; peak {torch.cuda.max_memory_allocated() / 1e9:.1f} GB"
        torch.cuda.reset_peak_memory_stats()
    print(line, flush=True)


if __name__ == "__main__":
    model = build_random_llama()
    print("A tiny model on the CPU" if IS_TINY else torch.cuda.get_device_name(), "with random weights")
    writer_seconds = measure_seconds_per_video(generate_batched, model, VIDEO_COUNT)
    print_result(f"writer: {writer_seconds:.3f} s per video, over {VIDEO_COUNT} videos")
    baseline_seconds = measure_seconds_per_video(generate_sequentially, model, BASELINE_VIDEO_COUNT)
    print_result(
        f"sequential generate: {baseline_seconds:.3f} s per video, over the first {BASELINE_VIDEO_COUNT}"
    )
    print_result(
        f"LoRA step at {TRAINING_TOKENS // SIZE_DIVISOR} tokens: {measure_training_step(model):.2f} s"
    )
