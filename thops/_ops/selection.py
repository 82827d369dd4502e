"""Selection by rank. -0 equals +0, NaN is the largest value, and an index is the first position
that holds the returned value. Through several dims, it counts through them flattened.

With `magnitude`, a function acts as if given ``input.abs()``. With no `dim`, `input` may be several
tensors, which count as if flattened and joined. Neither makes a copy.
"""

from collections.abc import Iterable, Sequence
from typing import Any, overload

import torch
from torch import Tensor, return_types

from thops._distributed import is_dtensor
from thops._ops.support.arguments import public_operator
from thops._ops.support.dims import Dims, choose_form, keep_all_dims
from thops._ops.support.out import Out, OutPair, deliver, deliver_pair

_ops = torch.ops.thops

Fractions = float | Sequence[float] | Tensor
Elements = Tensor | Iterable[Tensor]


def _prepared(op: str, input: Any, has_dim: bool, magnitude: bool) -> tuple[Any, bool]:
    """The input and `magnitude` to go on with. The rules for DTensors need the elements made."""
    if isinstance(input, list):
        if has_dim:
            raise ValueError(f"thops::{op}(): input is several tensors, so there can be no dim")
        if not any(map(is_dtensor, input)):
            return input, magnitude
        input = torch.cat([each.reshape(-1) for each in input])
    if magnitude and is_dtensor(input):
        return input.abs() if input.is_signed() else input, False
    return input, magnitude


def _keep_dim(result: Tensor, keepdim: bool) -> Tensor:
    return result.unsqueeze(-1) if keepdim else result


def _median(
    op: str, operator: Any, input: Any, dim: Dims | None, keepdim: bool, magnitude: bool
) -> Any:
    """The values alone if there is no `dim`, else with their indices."""
    if magnitude or isinstance(input, list):
        input, magnitude = _prepared(op, input, dim is not None, magnitude)
    if isinstance(input, list):
        return _keep_dim(operator.tensors(input, magnitude=magnitude), keepdim)
    if magnitude and dim is None:
        return keep_all_dims(operator.magnitude(input, magnitude=magnitude), input, keepdim)
    if magnitude:
        return operator.dims_magnitude(input, dim, keepdim, magnitude=magnitude)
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
def median(input: Elements, *, magnitude: bool = False) -> Tensor: ...
@overload
def median(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: OutPair = None, magnitude: bool = False
) -> return_types.median: ...
@public_operator
def median(
    input: Elements,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    out: Any = None,
    magnitude: bool = False,
) -> Tensor | return_types.median:
    """The lower middle value, or the first NaN if there is one.

    With a `dim`, also its index. For several dims, the index counts through them flattened.
    """
    found = _median("median", _ops.median, input, dim, keepdim, magnitude)
    if dim is None:
        return deliver("median", found, out)
    return return_types.median(deliver_pair("median", found, out))


@overload
def nanmedian(input: Elements, *, magnitude: bool = False) -> Tensor: ...
@overload
def nanmedian(
    input: Tensor, dim: Dims, keepdim: bool = False, *, out: OutPair = None, magnitude: bool = False
) -> return_types.nanmedian: ...
@public_operator
def nanmedian(
    input: Elements,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    out: Any = None,
    magnitude: bool = False,
) -> Tensor | return_types.nanmedian:
    """As `median`, but NaN is skipped unless the slice has nothing else."""
    found = _median("nanmedian", _ops.nanmedian, input, dim, keepdim, magnitude)
    if dim is None:
        return deliver("nanmedian", found, out)
    return return_types.nanmedian(deliver_pair("nanmedian", found, out))


@public_operator
def kthvalue(
    input: Elements,
    k: int,
    dim: Dims = -1,
    keepdim: bool = False,
    *,
    out: OutPair = None,
    magnitude: bool = False,
) -> return_types.kthvalue:
    """The `k`-th smallest value along `dim`, counting from 1, and its first index."""
    x, magnitude = _prepared("kthvalue", input, dim != -1, magnitude)
    if isinstance(x, list):
        value, index = _ops.kthvalue.tensors(x, k, magnitude=magnitude)
        found = _keep_dim(value, keepdim), _keep_dim(index, keepdim)
    elif magnitude:
        found = _ops.kthvalue.magnitude(x, k, dim, keepdim, magnitude=magnitude)
    else:
        operator, x = choose_form("kthvalue", _ops.kthvalue.default, _ops.kthvalue.dims, x, dim)
        found = operator(x, k, dim, keepdim)
    return return_types.kthvalue(deliver_pair("kthvalue", found, out))


@public_operator
def topk(
    input: Elements,
    k: int,
    dim: Dims = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: OutPair = None,
    magnitude: bool = False,
) -> return_types.topk:
    """The first `k` of a stable sort along `dim`, in that order even if `sorted` is false."""
    x, magnitude = _prepared("topk", input, dim != -1, magnitude)
    if isinstance(x, list):
        found = _ops.topk.tensors(x, k, largest=largest, sorted=sorted, magnitude=magnitude)
    elif magnitude:
        found = _ops.topk.magnitude(x, k, dim, largest, sorted, magnitude=magnitude)
    else:
        operator, x = choose_form("topk", _ops.topk.default, _ops.topk.dims, x, dim)
        found = operator(x, k, dim, largest, sorted)
    return return_types.topk(deliver_pair("topk", found, out))


def _quantile(
    op: str,
    operator: Any,
    input: Any,
    q: Fractions,
    dim: Dims | None,
    keepdim: bool,
    interpolation: str,
    magnitude: bool,
) -> Tensor:
    input, magnitude = _prepared(op, input, dim is not None, magnitude)
    if magnitude or isinstance(input, list):
        kind = (
            "" if isinstance(q, Tensor) else "list_" if isinstance(q, (tuple, list)) else "scalar_"
        )
        keywords = {"interpolation": interpolation, "magnitude": magnitude}
        if isinstance(input, list):
            return _keep_dim(getattr(operator, f"{kind}tensors")(input, q, **keywords), keepdim)
        dims = [] if dim is None else dim
        result: Tensor = getattr(operator, f"{kind}magnitude")(input, q, dims, keepdim, **keywords)
        return result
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
    values: Tensor = chosen(input, q, dim, keepdim, interpolation=interpolation)
    return values


@public_operator
def quantile(
    input: Elements,
    q: Fractions,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Out = None,
    magnitude: bool = False,
) -> Tensor:
    """The quantiles `q`, each in [0, 1]; NaN for a slice that holds one. Integers give float64.

    A list or 1-D tensor `q` adds a first dim to the result. `interpolation` is linear, lower,
    higher, midpoint or nearest. A `q` tensor on a GPU is not checked: a bad fraction gives NaN.
    """
    result = _quantile("quantile", _ops.quantile, input, q, dim, keepdim, interpolation, magnitude)
    return deliver("quantile", result, out)


@public_operator
def nanquantile(
    input: Elements,
    q: Fractions,
    dim: Dims | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Out = None,
    magnitude: bool = False,
) -> Tensor:
    """As `quantile`, but NaN is skipped unless the slice has nothing else."""
    result = _quantile(
        "nanquantile", _ops.nanquantile, input, q, dim, keepdim, interpolation, magnitude
    )
    return deliver("nanquantile", result, out)
