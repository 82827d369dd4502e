"""Selection by rank. -0 equals +0, NaN is the largest value, and an index is the first position
that holds the returned value. Through several dims, it counts through them flattened."""

from collections.abc import Sequence
from typing import Any, overload

import torch
from torch import Tensor, return_types

from thops._distributed import is_dtensor
from thops._ops.support.arguments import public_operator
from thops._ops.support.dims import Dims, choose_form, keep_all_dims
from thops._ops.support.out import Out, OutPair, deliver, deliver_pair

_ops = torch.ops.thops

Fractions = float | Sequence[float] | Tensor


def _median(op: str, operator: Any, input: Tensor, dim: Dims | None, keepdim: bool) -> Any:
    """The values alone if there is no `dim`, else with their indices."""
    if dim is not None and not isinstance(dim, (tuple, list)):
        return operator.dim(input, dim, keepdim)
    if is_dtensor(input):
        from thops._distributed import several_dims

        if found := several_dims.median(op, input, dim, keepdim):
            return found[0] if dim is None else found
        input = several_dims.with_whole_slices(op, input, dim)
    if dim is None:
        return keep_all_dims(operator.default(input), input, keepdim)
    return operator.dims(input, dim, keepdim)


@overload
def median(input: Tensor) -> Tensor: ...
@overload
def median(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: OutPair = None
) -> return_types.median: ...
@public_operator
def median(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Any = None
) -> Tensor | return_types.median:
    """The lower middle value, or the first NaN if there is one.

    With a `dim`, also its index. For several dims, the index counts through them flattened.
    """
    found = _median("median", _ops.median, input, dim, keepdim)
    if dim is None:
        return deliver("median", found, out)
    return return_types.median(deliver_pair("median", found, out))


@overload
def nanmedian(input: Tensor) -> Tensor: ...
@overload
def nanmedian(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: OutPair = None
) -> return_types.nanmedian: ...
@public_operator
def nanmedian(
    input: Tensor, dim: Dims | None = None, keepdim: bool = False, *, out: Any = None
) -> Tensor | return_types.nanmedian:
    """As `median`, but NaN is skipped unless the slice has nothing else."""
    found = _median("nanmedian", _ops.nanmedian, input, dim, keepdim)
    if dim is None:
        return deliver("nanmedian", found, out)
    return return_types.nanmedian(deliver_pair("nanmedian", found, out))


@public_operator
def kthvalue(
    input: Tensor, k: int, dim: Dims = -1, keepdim: bool = False, *, out: OutPair = None
) -> return_types.kthvalue:
    """The `k`-th smallest value along `dim`, counting from 1, and its first index."""
    operator, input = choose_form("kthvalue", _ops.kthvalue.default, _ops.kthvalue.dims, input, dim)
    return return_types.kthvalue(deliver_pair("kthvalue", operator(input, k, dim, keepdim), out))


@public_operator
def topk(
    input: Tensor,
    k: int,
    dim: Dims = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: OutPair = None,
) -> return_types.topk:
    """The first `k` of a stable sort along `dim`, in that order even if `sorted` is false."""
    operator, input = choose_form("topk", _ops.topk.default, _ops.topk.dims, input, dim)
    return return_types.topk(deliver_pair("topk", operator(input, k, dim, largest, sorted), out))


def _quantile(
    op: str,
    operator: Any,
    input: Tensor,
    q: Fractions,
    dim: Dims | None,
    keepdim: bool,
    interpolation: str,
) -> Tensor:
    if (dim is None or isinstance(dim, (tuple, list))) and is_dtensor(input):
        from thops._distributed import several_dims

        found = several_dims.quantile(op, input, q, dim, keepdim, interpolation)
        if found is not None:
            return found
        input = several_dims.with_whole_slices(op, input, dim)
    has_several = isinstance(dim, (tuple, list))
    if isinstance(q, Tensor):
        chosen = operator.dims if has_several else operator.default
    elif isinstance(q, (tuple, list)):
        chosen = operator.list_dims if has_several else operator.list
    else:
        chosen = operator.scalar_dims if has_several else operator.scalar
    result: Tensor = chosen(input, q, dim, keepdim, interpolation=interpolation)
    return result


@public_operator
def quantile(
    input: Tensor,
    q: Fractions,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Out = None,
) -> Tensor:
    """The quantiles `q`, each in [0, 1]; NaN for a slice that holds one. Integers give float64.

    A list or 1-D tensor `q` adds a first dim to the result. `interpolation` is linear, lower,
    higher, midpoint or nearest. A `q` tensor on a GPU is not checked: a bad fraction gives NaN.
    """
    return deliver(
        "quantile", _quantile("quantile", _ops.quantile, input, q, dim, keepdim, interpolation), out
    )


@public_operator
def nanquantile(
    input: Tensor,
    q: Fractions,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Out = None,
) -> Tensor:
    """As `quantile`, but NaN is skipped unless the slice has nothing else."""
    result = _quantile("nanquantile", _ops.nanquantile, input, q, dim, keepdim, interpolation)
    return deliver("nanquantile", result, out)
