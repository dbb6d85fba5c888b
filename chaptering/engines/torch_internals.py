"""Every use of torch's private APIs: CPU feature checks, and linear layers with packed weights."""

import torch
from torch import Tensor, nn

_ZERO_POINT = 128  # Inputs are unsigned.
_ELEMENTS_PER_BLOCK = 2**18  # Per core; more would exceed its cache and cause page faults.
_TYPICAL_ROW_COUNT = 16  # oneDNN lays weights out for a number of rows.
_MAX_QUANTIZED_WEIGHT = 64  # AVX2 adds pairs of products in 16 bits, which larger weights would overflow.


def supports_cpu_bf16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


def supports_cpu_amx() -> bool:
    return torch.cpu._is_amx_tile_supported()


def apply_gelu_in_place(states: Tensor) -> Tensor:
    return torch.ops.aten.gelu_(states)


class Int8Linear(nn.Module):
    """An int8 linear layer, nearly twice as fast as fp32 on many rows.

    Each token has its own scale, so its output is independent of the other tokens in the batch.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.bias = linear.bias
        scales = _compute_abs_max(linear.weight) / _MAX_QUANTIZED_WEIGHT
        packed = torch.ops.onednn.qlinear_prepack((linear.weight / scales).round().to(torch.int8), None)
        self._weights = (packed, scales.flatten(), torch.zeros(1, dtype=torch.long))

    def forward(self, states: Tensor) -> Tensor:
        scale = _compute_abs_max(states) / (_ZERO_POINT - 1)
        quantized_states = states.new_empty(states.shape, dtype=torch.uint8)
        rows_per_block = _ELEMENTS_PER_BLOCK * torch.get_num_threads() // states.shape[-1]
        blocks = (
            tensor.flatten(0, -2).split(rows_per_block) for tensor in (states, 1 / scale, quantized_states)
        )
        for rows, inverse_scales, quantized_rows in zip(*blocks, strict=True):
            # Cast through int16, because torch vectorizes only these two casts.
            quantized_rows.copy_((rows * inverse_scales).add_(_ZERO_POINT + 0.5).to(torch.int16))
        products = torch.ops.onednn.qlinear_pointwise(
            quantized_states, 1.0, _ZERO_POINT, *self._weights, None, 1.0, 0, torch.float32, "none", [], ""
        ).mul_(scale)
        return products if self.bias is None else products.add_(self.bias)


class HalfLinear(nn.Module):
    """A linear layer with 16-bit weights and fp32 sums, up to twice as fast when memory-bound.

    Unlike `nn.Linear`, its rounding is independent of the thread count; int8 layers amplify any difference.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None) -> None:
        super().__init__()
        self.weight = weight.new_empty(0)  # T5 reads its dtype.
        self._is_bf16, self._bias = weight.dtype == torch.bfloat16, bias
        if self._is_bf16:
            self._packed = torch.ops.mkldnn._reorder_linear_weight(
                weight.detach().contiguous(), _TYPICAL_ROW_COUNT
            )
        else:
            self._packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)

    def forward(self, states: Tensor) -> Tensor:
        if self._is_bf16:
            return torch.ops.mkldnn._linear_pointwise(states, self._packed, self._bias, "none", [], "")
        return torch.ops.quantized.linear_dynamic_fp16(states, self._packed)

    def unpack(self) -> nn.Linear:
        weight = (
            self._packed.to_dense()
            if self._is_bf16
            else torch.ops.quantized.linear_unpack_fp16(self._packed)[0]
        )
        linear = nn.Linear(weight.shape[1], weight.shape[0], bias=False, device="meta")
        linear.weight = nn.Parameter(weight, requires_grad=False)
        linear.register_parameter("bias", None if self._bias is None else nn.Parameter(self._bias, False))
        return linear


def _compute_abs_max(rows: Tensor) -> Tensor:
    return torch.maximum(rows.amax(-1, keepdim=True), -rows.amin(-1, keepdim=True)).clamp_(min=1e-12)
