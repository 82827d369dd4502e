"""Copies that reorder dims. Unlike torch's, they return a contiguous tensor and never a view."""

from collections.abc import Sequence

import torch
from torch import Tensor

from thops._ops.support.arguments import public_operator
from thops._ops.support.out import Out

_ops = torch.ops.thops


@public_operator
def transpose(input: Tensor, dim0: int, dim1: int, *, out: Out = None) -> Tensor:
    """``input.transpose(dim0, dim1)`` in new memory, or in `out`, which must not overlap it."""
    if out is None:
        result: Tensor = _ops.transpose.default(input, dim0, dim1)
        return result
    _ops.transpose.out(input, dim0, dim1, out=out)
    return out


@public_operator
def permute(input: Tensor, dims: Sequence[int], *, out: Out = None) -> Tensor:
    """``input.permute(dims)`` in new memory, or in `out`, which must not overlap it."""
    if out is None:
        result: Tensor = _ops.permute.default(input, dims)
        return result
    _ops.permute.out(input, dims, out=out)
    return out
