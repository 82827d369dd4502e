"""Folds. Each gives a slice the same bits on every device."""

from typing import Any, overload

import torch
from torch import Tensor, return_types

from thops._ops.support.arguments import public_operator
from thops._ops.support.dims import Dims, choose_form, keep_all_dims
from thops._ops.support.out import Out, OutPair, deliver, deliver_pair, result_dtype

_ops = torch.ops.thops


@public_operator
def sum(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The sum, added in an order that depends only on positions within the slice."""
    return deliver(
        "sum", _ops.sum.default(input, dim, keepdim, dtype=result_dtype(dtype, out)), out
    )


@public_operator
def mean(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The sum, in the same order of additions, over the length of the slice."""
    return deliver(
        "mean", _ops.mean.default(input, dim, keepdim, dtype=result_dtype(dtype, out)), out
    )


def _spread(
    op: str,
    operator: Any,
    input: Tensor,
    dim: Dims | None,
    unbiased: bool | None,
    keepdim: bool,
    correction: float | None,
) -> Tensor:
    if isinstance(dim, bool):  # torch's older form, var(input, unbiased)
        dim, unbiased = None, dim
    if unbiased is not None:
        if correction is not None:
            raise TypeError(f"thops::{op}(): got both unbiased and correction, but takes one")
        correction = int(unbiased)
    result: Tensor = operator(input, dim, correction=correction, keepdim=keepdim)
    return result


@public_operator
def var(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The squared distances from the mean, over the length less `correction` (by default 1)."""
    return deliver(
        "var", _spread("var", _ops.var.default, input, dim, unbiased, keepdim, correction), out
    )


@public_operator
def std(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The square root of `var`, finite even where that would overflow."""
    return deliver(
        "std", _spread("std", _ops.std.default, input, dim, unbiased, keepdim, correction), out
    )


@public_operator
def nansum(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """`sum`, with 0 in place of each NaN."""
    return deliver(
        "nansum", _ops.nansum.default(input, dim, keepdim, dtype=result_dtype(dtype, out)), out
    )


@public_operator
def nanmean(
    input: Tensor,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """The mean of the elements that are not NaN, or NaN if there are none."""
    return deliver(
        "nanmean", _ops.nanmean.default(input, dim, keepdim, dtype=result_dtype(dtype, out)), out
    )


@public_operator
def nanvar(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """`var` of the elements that are not NaN. As there, `correction` is 1 by default."""
    result = _spread("nanvar", _ops.nanvar.default, input, dim, unbiased, keepdim, correction)
    return deliver("nanvar", result, out)


@public_operator
def nanstd(
    input: Tensor,
    dim: Dims | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: Out = None,
) -> Tensor:
    """The square root of `nanvar`, finite even where that would overflow."""
    result = _spread("nanstd", _ops.nanstd.default, input, dim, unbiased, keepdim, correction)
    return deliver("nanstd", result, out)


@public_operator
def vector_norm(
    input: Tensor,
    ord: float = 2,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
    out: Out = None,
) -> Tensor:
    """As ``torch.linalg.vector_norm``, but finite even where the powers would overflow."""
    result = _ops.vector_norm.default(input, ord, dim, keepdim, dtype=dtype)
    return deliver("vector_norm", result, out)


@public_operator
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False, *, out: Out = None) -> Tensor:
    """``log(sum(exp(input)))`` in one pass, without overflow. A slice of -inf has zero gradient."""
    return deliver("logsumexp", _ops.logsumexp.default(input, dim, keepdim), out)


@overload
def min(input: Tensor, *, out: Out = None) -> Tensor: ...
@overload
def min(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: OutPair = None
) -> return_types.min: ...
@public_operator
def min(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Any = None
) -> Tensor | return_types.min:
    """The first smallest element, or the first NaN if there is one; with a `dim`, its index too."""
    if dim is None:
        return deliver("min", keep_all_dims(_ops.min.default(input), input, keepdim), out)
    operator, input = choose_form("min", _ops.min.dim, _ops.min.dims, input, dim)
    return return_types.min(deliver_pair("min", operator(input, dim, keepdim), out))


@public_operator
def amin(input: Tensor, dim: Dims | None = (), keepdim: bool = False, *, out: Out = None) -> Tensor:
    """The values of `min` alone. As in torch, elements that tie share the gradient."""
    return deliver("amin", _ops.amin.default(input, () if dim is None else dim, keepdim), out)


@public_operator
def argmin(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """The index of `min`; without a `dim`, in the flattened tensor."""
    operator, input = choose_form("argmin", _ops.argmin.default, _ops.argmin.dims, input, dim)
    return deliver("argmin", operator(input, dim, keepdim), out)


@overload
def max(input: Tensor, *, out: Out = None) -> Tensor: ...
@overload
def max(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: OutPair = None
) -> return_types.max: ...
@public_operator
def max(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Any = None
) -> Tensor | return_types.max:
    """The first largest element, or the first NaN if there is one; with a `dim`, its index too."""
    if dim is None:
        return deliver("max", keep_all_dims(_ops.max.default(input), input, keepdim), out)
    operator, input = choose_form("max", _ops.max.dim, _ops.max.dims, input, dim)
    return return_types.max(deliver_pair("max", operator(input, dim, keepdim), out))


@public_operator
def amax(input: Tensor, dim: Dims | None = (), keepdim: bool = False, *, out: Out = None) -> Tensor:
    """The values of `max` alone. As in torch, elements that tie share the gradient."""
    return deliver("amax", _ops.amax.default(input, () if dim is None else dim, keepdim), out)


@public_operator
def argmax(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """The index of `max`; without a `dim`, in the flattened tensor."""
    operator, input = choose_form("argmax", _ops.argmax.default, _ops.argmax.dims, input, dim)
    return deliver("argmax", operator(input, dim, keepdim), out)
