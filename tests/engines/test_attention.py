import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AutoModel, AutoModelForCausalLM, Qwen2Config, SiglipVisionConfig

from chaptering.core.settings import RuntimeSettings
from chaptering.engines.kernels import attention, generation

SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}


@pytest.fixture
def force_blocked_attention(monkeypatch):
    """Select the code path of a CPU with bf16 and no AMX, on any host."""
    torch.manual_seed(0)
    for module in (attention, generation):
        monkeypatch.setattr(module, "is_sdpa_slow", lambda states: True)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize(("length", "key_heads"), [(1, 2), (170, 2), (171, 2), (600, 1), (600, 6)])
def test_blocked_attention_matches_sdpa(length, key_heads, causal):
    torch.manual_seed(0)
    states = [torch.randn(2, heads, length, 8) for heads in (6, key_heads, key_heads)]
    expected = scaled_dot_product_attention(*states, is_causal=causal, enable_gqa=True)
    assert torch.allclose(
        attention.compute_blocked_attention(*states, None, causal), expected.transpose(1, 2), atol=1e-5
    )


@torch.no_grad()
def test_blocked_attention_preserves_encoder_states(force_blocked_attention):
    model = AutoModel.from_config(SiglipVisionConfig(image_size=48, patch_size=2, **SIZES)).eval()
    images = torch.randn(2, 3, 48, 48)
    expected = model(images).last_hidden_state
    attention.enable_blocked_attention(model, RuntimeSettings())
    assert model.config._attn_implementation != "sdpa"
    assert torch.allclose(model(images).last_hidden_state, expected, atol=1e-4)


@pytest.mark.parametrize(
    "window", [{}, {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}]
)
def test_generate_matches_transformers_with_blocked_attention(force_blocked_attention, window):
    config = Qwen2Config(vocab_size=400, num_key_value_heads=2, initializer_range=0.3, **SIZES, **window)
    model = AutoModelForCausalLM.from_config(config).eval()
    prompts, token_limits = [list(range(300)), list(range(50, 59)), list(range(40))], [3, 9, 6]
    expected = [
        model.generate(torch.tensor([prompt]), max_new_tokens=limit, do_sample=False)[0, -limit:].tolist()
        for prompt, limit in zip(prompts, token_limits, strict=True)
    ]
    model.set_attn_implementation(generation.ATTENTION_IMPLEMENTATION)
    assert generation.generate(model, prompts, token_limits, set()) == expected
