"""The layers of neural networks that reduce along a dim. Half types are computed in float32."""

from collections.abc import Sequence

import torch
from torch import Tensor

from thops._ops.support.arguments import public_operator
from thops._ops.support.dims import Dims
from thops._ops.support.out import Out, deliver

_ops = torch.ops.thops


@public_operator
def matmul(input: Tensor, other: Tensor, *, out: Out = None) -> Tensor:
    """As ``torch.matmul``, for floats. A result's bits depend only on its row and its column."""
    return deliver("matmul", _ops.matmul.default(input, other), out)


@public_operator
def softmax(
    input: Tensor, dim: Dims = -1, dtype: torch.dtype | None = None, *, out: Out = None
) -> Tensor:
    """``exp(input)`` over its sum along `dim`. The input is cast to `dtype` first, with no copy."""
    return deliver("softmax", _ops.softmax.default(input, dim, dtype), out)


@public_operator
def log_softmax(
    input: Tensor, dim: Dims = -1, dtype: torch.dtype | None = None, *, out: Out = None
) -> Tensor:
    """The logarithm of `softmax`, accurate even where that is very near 0 or 1."""
    return deliver("log_softmax", _ops.log_softmax.default(input, dim, dtype), out)


def _sizes(normalized_shape: int | Sequence[int]) -> Sequence[int]:
    return [normalized_shape] if isinstance(normalized_shape, int) else normalized_shape


@public_operator
def layer_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """``(input - mean) / sqrt(var + eps) * weight + bias``, through the last dims."""
    result: Tensor = _ops.layer_norm.default(input, _sizes(normalized_shape), weight, bias, eps)
    return result


@public_operator
def rms_norm(
    input: Tensor,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """``input / sqrt(mean(input ** 2) + eps) * weight``, through the last dims.

    By default `eps` is the machine epsilon of float32, or of float64 for that dtype.
    """
    result: Tensor = _ops.rms_norm.default(input, _sizes(normalized_shape), weight, eps)
    return result


@public_operator
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits along dim 1, against classes or probabilities. It copies no logit.

    `size_average` and `reduce` are torch's older way to choose the `reduction`.
    """
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    result: Tensor = _ops.cross_entropy.default(
        input, target, weight, reduction, ignore_index, label_smoothing
    )
    return result
