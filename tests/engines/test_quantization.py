import pytest
import torch

from chaptering.core.settings import RuntimeSettings
from chaptering.engines.kernels.quantization import quantize_model, unpack_linear_layers
from chaptering.engines.torch_internals import (
    HalfLinear,
    Int8Linear,
    apply_gelu_in_place,
    supports_cpu_bf16,
)

requires_x86 = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="needs an x86 CPU"
)


@requires_x86
@torch.no_grad()
def test_int8_linear_approximates_fp32_at_any_scale():
    torch.manual_seed(0)
    linear = torch.nn.Linear(256, 64)
    linear.weight[0] = 1  # With the constant token below, this gives the largest possible sums.
    states = torch.randn(2, 3, 256) * torch.tensor([0, 1, 1000])[:, None]
    states[0, 1] = 1
    expected = linear(states)
    assert ((Int8Linear(linear)(states) - expected).norm(dim=-1) < 0.02 * expected.norm(dim=-1)).all()


@requires_x86
@torch.no_grad()
@pytest.mark.parametrize("row_count", [1, 5, 10, 35, 80])
def test_half_linear_approximates_fp32_independent_of_thread_count(row_count):
    torch.manual_seed(0)
    linear, states, thread_count = (
        torch.nn.Linear(2048, 768),
        torch.randn(row_count, 2048),
        torch.get_num_threads(),
    )
    half = HalfLinear(linear.weight, linear.bias)
    torch.set_num_threads(1)
    sequential_output = half(states)
    torch.set_num_threads(thread_count)
    assert torch.allclose(sequential_output, linear(states), atol=2e-3)
    assert torch.equal(sequential_output, half(states))


@pytest.mark.skipif(not supports_cpu_bf16(), reason="needs a CPU with bf16")
@torch.no_grad()
@pytest.mark.parametrize("row_count", [1, 16, 700])
def test_bf16_weights_are_packed_and_restored_unchanged(row_count):
    torch.manual_seed(0)
    linear, states = (
        torch.nn.Linear(100, 70).bfloat16(),
        torch.randn(row_count, 2, 100).bfloat16().transpose(0, 1),
    )
    model = torch.nn.Sequential(linear)
    quantize_model(model, RuntimeSettings(device="cpu"), int8=["0"])
    assert type(model[0]) is HalfLinear
    assert torch.allclose(model(states), linear(states), atol=0.02)
    unpack_linear_layers(model)
    assert torch.equal(model[0].weight, linear.weight) and torch.equal(model[0].bias, linear.bias)


def test_quantize_model_preserves_explicit_precision():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4))
    quantize_model(model, RuntimeSettings(precision="fp32"), ["0"])
    assert type(model[0]) is torch.nn.Linear


def test_apply_gelu_in_place_matches_public_gelu():
    states = torch.linspace(-4, 4, 100)
    expected = torch.nn.functional.gelu(states)
    apply_gelu_in_place(states)
    assert torch.equal(states, expected)
