"""Builds tiny models with random weights, real architectures and real tokenizers."""

import json

from chaptering import storage

SMOLLM_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def save_tiny_llama(directory):
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(SMOLLM_MODEL)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.3,
        eos_token_id=tokenizer.eos_token_id,
    )
    return _save_model(LlamaForCausalLM, config, tokenizer, directory)


def save_tiny_t5(directory):
    from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

    config = T5Config(d_model=16, d_kv=4, d_ff=32, num_layers=1, num_heads=2, decoder_start_token_id=0)
    tokenizer = AutoTokenizer.from_pretrained("google/flan-t5-base")
    return _save_model(T5ForConditionalGeneration, config, tokenizer, directory)


def read_losses_file(directory):
    return json.loads(storage.read_bytes(storage.join(str(directory), "losses.json")))


def _save_model(architecture, config, tokenizer, directory):
    import torch

    torch.manual_seed(0)
    architecture(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)
