"""Running totals and extrema. A result's bits depend only on the elements up to it."""

import torch
from torch import Tensor, return_types

from thops._ops.support.arguments import public_operator
from thops._ops.support.out import Out, OutPair, deliver, deliver_pair, result_dtype

_ops = torch.ops.thops


@public_operator
def cumsum(
    input: Tensor,
    dim: int,
    *,
    dtype: torch.dtype | None = None,
    reverse: bool = False,
    exclusive: bool = False,
    out: Out = None,
) -> Tensor:
    """The sum of the elements up to each. It never falls where the input is not negative.

    `reverse` starts from the last element, and `exclusive` leaves each result's own out.
    """
    dtype = result_dtype(dtype, out)
    result = _ops.cumsum.default(input, dim, dtype=dtype, reverse=reverse, exclusive=exclusive)
    return deliver("cumsum", result, out)


@public_operator
def cumprod(
    input: Tensor,
    dim: int,
    *,
    dtype: torch.dtype | None = None,
    reverse: bool = False,
    exclusive: bool = False,
    out: Out = None,
) -> Tensor:
    """As `cumsum`, for products. One that fits its dtype is not lost to an overflow on the way."""
    dtype = result_dtype(dtype, out)
    result = _ops.cumprod.default(input, dim, dtype=dtype, reverse=reverse, exclusive=exclusive)
    return deliver("cumprod", result, out)


@public_operator
def cummax(input: Tensor, dim: int, *, out: OutPair = None) -> return_types.cummax:
    """The largest element so far, and its index. As in torch, that is the last of equal ones."""
    return return_types.cummax(deliver_pair("cummax", _ops.cummax.default(input, dim), out))


@public_operator
def cummin(input: Tensor, dim: int, *, out: OutPair = None) -> return_types.cummin:
    """The smallest element so far, or the latest NaN, and its index."""
    return return_types.cummin(deliver_pair("cummin", _ops.cummin.default(input, dim), out))
