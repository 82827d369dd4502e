"""Linear layers, norms and the loss. torch chooses among several kernels for each."""

import math
from typing import Any

import torch
from torch import Tensor

import thops
from thops._ops.fusion import program_of
from thops._reproducible.rules import at_least_float32, layer

_ops = torch.ops.thops
_REDUCTIONS = ("none", "mean", "sum")


@layer("matmul.default")
def _matmul(left: Tensor, right: Tensor) -> Any:
    return _ops.matmul.default(left, right) if left.is_floating_point() else NotImplemented


@layer("linear.default")
def linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    product = _ops.matmul.default(x, weight.t())
    return product if bias is None else product + bias


@layer("layer_norm")
def _layer_norm(
    x: Tensor, shape: list[int], weight: Tensor | None, bias: Tensor | None, eps: float, _: bool
) -> Any:
    return _ops.layer_norm.default(x, shape, weight, bias, eps)


layer("rms_norm")(_ops.rms_norm.default)


@layer("cross_entropy_loss")
def _cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float
) -> Any:
    return _ops.cross_entropy.default(x, target, weight, _REDUCTIONS[reduction], ignored, smoothing)


def _by_channel(values: Tensor, like: Tensor) -> Tensor:
    return values.view(-1, *[1] * (like.dim() - 2))


def _scaled_and_shifted(
    formula: str, x: Tensor, weight: Tensor | None, bias: Tensor | None, **operands: Any
) -> Any:
    for name, sign, values in (("weight", "*", weight), ("bias", "+", bias)):
        if values is not None:
            formula += f" {sign} {name}"
            operands[name] = _by_channel(values, x)
    return program_of(f"{', '.join(['x', *operands])} -> type_as({formula}, x)")(
        x, *operands.values()
    )


@layer("batch_norm")
def _batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_variance: Tensor | None,
    is_training: bool,
    momentum: float,
    eps: float,
    _: bool,
) -> Any:
    if x.dim() < 2:
        return NotImplemented
    mean, variance = running_mean, running_variance
    if is_training and x.numel() > 0:
        wide, dims = x.to(at_least_float32(x.dtype)), [0, *range(2, x.dim())]
        mean, variance = thops.mean(wide, dims), thops.var(wide, dims, correction=0)
        count = x.numel() // x.size(1)
        unbiased = variance.detach() * (count / (count - 1) if count > 1 else math.nan)
        for running, now in ((running_mean, mean.detach()), (running_variance, unbiased)):
            if running is not None:
                # As in torch, this does not count as a change to a tensor that autograd has saved.
                running.data.lerp_(now.to(running.dtype), momentum)
    if mean is None or variance is None:
        return NotImplemented
    scale = _by_channel((variance.to(at_least_float32(variance.dtype)) + eps).rsqrt(), x)
    center = _by_channel(mean, x)
    return _scaled_and_shifted("(x - center) * scale", x, weight, bias, center=center, scale=scale)


@layer("group_norm")
def _group_norm(
    x: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float, _: bool
) -> Any:
    if x.dim() < 2 or groups < 1 or x.size(1) % groups != 0:
        return NotImplemented
    length = math.prod(x.shape[1:]) // groups
    rows = x.to(at_least_float32(x.dtype)).reshape(len(x), groups, length)
    normal = thops.layer_norm(rows, [length], eps=eps).view(x.shape)
    return _scaled_and_shifted("x", normal, weight, bias).to(x.dtype)


@layer("_weight_norm")
def _weight_norm(direction: Tensor, length: Tensor, dim: int) -> Any:
    return direction * (length / torch.norm_except_dim(direction, 2, dim))
