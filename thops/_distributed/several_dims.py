"""median and quantile of a DTensor through several dims, which DTensor cannot always flatten."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from thops._distributed import rules, selection, shards
from thops._ops.support.dims import Dims, checked_dims


def _wants_gradient(*values: object) -> bool:
    return torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in values)


def with_whole_slices(op: str, input: Tensor, dim: Dims | None) -> Tensor:
    """For the usual path, which differentiates."""
    dims = checked_dims(op, input, dim)
    whole = shards.with_plain_shards(cast(DTensor, input), set(range(input.dim())) - set(dims))
    # Gathering uneven shards leaves gaps in the local tensor, which DTensor's strides do not show.
    return whole if whole is input else whole.clone(memory_format=torch.contiguous_format)


def median(op: str, input: Tensor, dim: Dims | None, keepdim: bool) -> tuple[Tensor, Tensor] | None:
    """None if the usual path has to do it."""
    slices = (
        None
        if _wants_gradient(input)
        else rules.spread_slices(input.detach(), checked_dims(op, input, dim))
    )
    return None if slices is None else selection.select(slices, None, op == "nanmedian", keepdim)


def quantile(
    op: str,
    input: Tensor,
    q: float | Sequence[float] | Tensor,
    dim: Dims | None,
    keepdim: bool,
    interpolation: str,
) -> Tensor | None:
    slices = (
        None
        if _wants_gradient(input, q)
        else rules.spread_slices(input.detach(), checked_dims(op, input, dim))
    )
    if slices is None:
        return None
    listed = q if isinstance(q, (Tensor, Sequence)) else [q]
    fractions = rules.checked_fractions(
        cast(DTensor, input), listed, interpolation, op == "nanquantile"
    )
    values = selection.quantiles(slices, fractions, interpolation, op == "nanquantile", False)[0]
    is_scalar = q.dim() == 0 if isinstance(q, Tensor) else not isinstance(q, Sequence)
    return slices.result(values[0] if is_scalar else values, keepdim)
