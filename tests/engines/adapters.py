"""Random LoRA adapters, in the file layout of Chapter-Llama's released adapters."""

import json

import torch
from safetensors.torch import save_file
from transformers import AutoConfig

SMALL_LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


def write_adapter(directory, seed, base=SMALL_LLM):
    base_config, generator = AutoConfig.from_pretrained(base), torch.Generator().manual_seed(seed)
    widths = {
        "q_proj": base_config.hidden_size,
        "v_proj": base_config.num_key_value_heads * base_config.head_dim,
    }
    weights = {
        f"base_model.model.model.layers.{layer}.self_attn.{name}.lora_{matrix}.weight": 0.15
        * torch.randn(size, generator=generator)
        for layer in range(base_config.num_hidden_layers)
        for name, width in widths.items()
        for matrix, size in (("A", (8, base_config.hidden_size)), ("B", (width, 8)))
    }
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": "./checkpoints/Meta-Llama-3.1-8B-Instruct",
        "r": 8,
        "lora_alpha": 32,
        "lora_dropout": 0.04,
        "target_modules": list(widths),
    }
    directory.mkdir(parents=True)
    save_file(weights, directory / "adapter_model.safetensors")
    (directory / "adapter_config.json").write_text(json.dumps(config))
    return directory
