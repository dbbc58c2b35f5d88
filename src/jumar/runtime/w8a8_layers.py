"""Layers that hold int8 weights and quantize their activations as an NPU does."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import nn

_EXACT_TERMS = 1024  # this many products of int8 values sum to less than 2^24, so float32 loses nothing


def matmul_in_float(tokens: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """The very integers that `torch._int_mm` gives, from the float32 units."""
    parts = zip(tokens.split(_EXACT_TERMS, 1), weight.split(_EXACT_TERMS, 0), strict=True)
    return functools.reduce(torch.add, [(left.float() @ right.float()).int() for left, right in parts])


@functools.cache
def _integer_matmul() -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor]:
    # Without AVX-512 VNNI torch._int_mm is a plain loop, and where oneDNN is told not to use it, it overflows.
    if torch.cpu.get_capabilities().get("avx512_vnni"):
        probe = torch.full((32, 64), 127, dtype=torch.int8)
        if torch.equal(torch._int_mm(probe, probe.T), matmul_in_float(probe, probe.T)):
            return torch._int_mm  # type: ignore[no-any-return]
    return matmul_in_float


class Int8Linear(nn.Module):
    """Each token is rounded on its own scale."""

    def __init__(self, inputs: int, outputs: int, bias: bool) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(outputs, inputs, dtype=torch.int8))
        self.register_buffer("weight_scale", torch.empty(outputs, 1, dtype=torch.float32))
        self.register_buffer("bias", torch.empty(outputs, dtype=torch.float32) if bias else None)

    def forward(self, activations: torch.Tensor) -> torch.Tensor:
        tokens = activations.reshape(-1, activations.shape[-1]).float()
        scale = tokens.abs().amax(1, keepdim=True).div_(127).clamp_min_(torch.finfo(torch.float32).tiny)
        integers = (tokens / scale).round_().to(torch.int8)
        result = _integer_matmul()(integers, self.weight.T).float().mul_(scale).mul_(self.weight_scale.T)
        if self.bias is not None:
            result += self.bias
        return result.to(activations.dtype).view(*activations.shape[:-1], -1)


class StaticInt8Linear(nn.Module):
    """All tokens are rounded on the scale that calibration found. The layer's bias is part of `quant_bias`."""

    def __init__(self, inputs: int, outputs: int, scale_as_bits: bool) -> None:
        super().__init__()
        self.register_buffer("weight", torch.empty(outputs, inputs, dtype=torch.int8))
        self.register_buffer("input_scale", torch.empty(1, dtype=torch.float32))
        self.register_buffer("input_offset", torch.empty(1, dtype=torch.float32))
        self.register_buffer("quant_bias", torch.empty(outputs, dtype=torch.int32))
        self.register_buffer("deq_scale", torch.empty(outputs, dtype=torch.int64 if scale_as_bits else torch.float32))

    def forward(self, activations: torch.Tensor) -> torch.Tensor:
        tokens = activations.reshape(-1, activations.shape[-1]).float()
        integers = (tokens / self.input_scale).round_().add_(self.input_offset).clamp_(-128, 127).to(torch.int8)
        scale = self.deq_scale if self.deq_scale.is_floating_point() else self.deq_scale.int().view(torch.float32)
        result = (_integer_matmul()(integers, self.weight.T) + self.quant_bias).float().mul_(scale)
        return result.to(activations.dtype).view(*activations.shape[:-1], -1)


def add_bias(module: nn.Module) -> None:
    """Smoothing gives norms and float layers a bias that the model's own code does not know."""
    module.bias = nn.Parameter(torch.empty(len(module.weight)))
    if not isinstance(module, nn.Linear):
        module.register_forward_hook(lambda norm, _, output: output + norm.bias.to(output.dtype))


class SeparateExperts(nn.ModuleList):
    """Takes the place of transformers' stacked experts with a module per expert, as the checkpoint names them."""

    def __init__(self, stacked: nn.Module) -> None:
        count, hidden, inner = stacked.down_proj.shape
        super().__init__(_Expert(hidden, inner, stacked.act_fn) for _ in range(count))

    def forward(self, tokens: torch.Tensor, choices: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        result = torch.zeros_like(tokens)
        for expert in choices.unique().tolist():
            rows, ranks = torch.where(choices == expert)
            result.index_add_(0, rows, (self[expert](tokens[rows]) * weights[rows, ranks, None]).to(result.dtype))
        return result


class _Expert(nn.Module):
    def __init__(self, hidden: int, inner: int, activation: nn.Module) -> None:
        super().__init__()
        self.gate_proj = nn.Linear(hidden, inner, bias=False)
        self.up_proj = nn.Linear(hidden, inner, bias=False)
        self.down_proj = nn.Linear(inner, hidden, bias=False)
        self.act_fn = activation

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.down_proj(self.act_fn(self.gate_proj(tokens)) * self.up_proj(tokens))
