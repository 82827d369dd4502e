"""Operators that write by an index, where several elements may meet.

Those that add do so in thops's order. Where the others meet, the last one stays.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import thops
from thops._reproducible.elementwise import has_no_floats
from thops._reproducible.rules import at_least_float32, rule

aten = torch.ops.aten

rule("index_add", is_exact=has_no_floats)(thops.index_add)
rule("scatter_add", is_exact=has_no_floats)(thops.scatter_add)
rule("scatter_reduce")(thops.scatter_reduce)
rule("scatter.value", is_exact=lambda *_: True)(aten.scatter.value)


def _along(values: Tensor, dim: int, like: Tensor) -> Tensor:
    """A list, repeated to the shape of `like`."""
    if like.dim() == 0:
        return values.reshape(())
    return values.view(-1, *[1] * (like.dim() - 1 - dim % like.dim())).expand_as(like)


def _last_writers(index: Tensor, dim: int, size: int) -> Tensor:
    """For each element of `index`, the last position along `dim` that has its value."""
    index = index.long().view(index.shape or (1,))
    positions = _along(torch.arange(index.size(dim), device=index.device), dim, index)
    shape = list(index.shape)
    shape[dim] = size
    return index.new_zeros(shape).scatter_reduce_(dim, index, positions, "amax").gather(dim, index)


def _has_one_writer(x: Tensor, dim: int, index: Tensor, _: Tensor) -> bool:
    return index.numel() <= 1 or x.dim() == 0


# Once all writers of an element have the same value, their order no longer matters.
@rule("scatter_.src", is_exact=_has_one_writer)
def _scatter_(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return x.scatter_(dim, index, source.gather(dim, _last_writers(index, dim, x.size(dim))))


@rule("index_copy_.default", is_exact=_has_one_writer)
def _index_copy_(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return x.index_copy_(dim, index, source.index_select(dim, _last_writers(index, 0, x.size(dim))))


rule("scatter.src", is_exact=_has_one_writer)(lambda x, *rest: _scatter_(x.clone(), *rest))
rule("index_copy.default", is_exact=_has_one_writer)(
    lambda x, *rest: _index_copy_(x.clone(), *rest)
)


@rule("scatter.reduce", "scatter.value_reduce")
def _scatter_and_reduce(x: Tensor, dim: int, index: Tensor, source: Any, reduce: Any) -> Tensor:
    if not isinstance(source, Tensor):
        source = x.new_full((), source).expand_as(index)
    names: dict[str, Any] = {"add": "sum", "multiply": "prod"}
    return thops.scatter_reduce(x, dim, index, source, names.get(reduce, reduce))


@rule("index_reduce")
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: Any, include_self: bool
) -> Tensor:
    index = _along(index, dim, source)
    return thops.scatter_reduce(x, dim, index, source, reduce, include_self=include_self)


def _is_mask(index: Tensor) -> bool:
    return index.dtype in (torch.bool, torch.uint8)


def _never_meet(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool, *_: Any
) -> bool:
    if not x.is_floating_point() if accumulate else values.numel() <= 1:
        return True
    return x.numel() == 0 or all(each is None or _is_mask(each) for each in indices)


@rule("index_put_", "_index_put_impl_", is_exact=_never_meet)
def _index_put_(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool, *_: Any
) -> Tensor:
    """The dims that have an index become one, whose positions are rows."""
    lists: list[Tensor | None] = []
    for each in indices:
        lists += each.nonzero().unbind(1) if each is not None and _is_mask(each) else [each]
    indexed = {dim: each.to(x.device) for dim, each in enumerate(lists) if each is not None}
    dims, sizes = list(indexed), [x.size(dim) for dim in indexed]
    # Indexing their numbers also wraps and checks each index.
    rows = torch.arange(math.prod(sizes), device=x.device).view(sizes)[tuple(indexed.values())]
    moved = x.movedim(dims, list(range(len(dims))))
    others = list(moved.shape[len(dims) :])
    # As in NumPy, the dims of the indices go first unless they are neighbours.
    place = dims[0] if dims[-1] - dims[0] < len(dims) else 0
    shape = [*others[:place], *rows.shape, *others[place:]]
    while values.dim() > len(shape):
        values = values.view(values.shape[1:])
    spanned = list(range(rows.dim()))
    values = values.to(x.device).expand(shape).movedim([place + dim for dim in spanned], spanned)
    values = values.reshape(rows.numel(), *others)
    if accumulate:
        totals = thops.index_add(moved.flatten(0, len(dims) - 1), 0, rows.reshape(-1), values)
        moved.copy_(totals.view(moved.shape))
    else:
        last = values[_last_writers(rows.reshape(-1), 0, math.prod(sizes))]
        moved.index_put_(
            tuple(indexed.values()), last.view(*rows.shape, *others) if rows.dim() else last[0]
        )
    return x


rule("index_put", "_unsafe_index_put", is_exact=_never_meet)(
    lambda x, *rest: _index_put_(x.clone(), *rest)
)


@rule("put", is_routed=True)
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return x.reshape(-1).index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape)


@rule("embedding_dense_backward")
def _embedding_backward(
    grad: Tensor, indices: Tensor, count: int, padding_index: int, scales_by_frequency: bool
) -> Tensor:
    groups = thops.Groups(indices.reshape(-1), count)
    reduce: Any = "mean" if scales_by_frequency else "sum"
    totals = thops.group_reduce(grad.reshape(indices.numel(), grad.size(-1)), groups, reduce)
    if scales_by_frequency:
        totals.masked_fill_(groups.sizes.unsqueeze(1) == 0, 0)
    if padding_index >= 0:
        totals[padding_index].zero_()
    return totals


@rule("unfold_backward")
def _unfold_backward(grad: Tensor, sizes: list[int], dim: int, size: int, step: int) -> Tensor:
    """Positions in the windows that are under a step apart never meet, and are added at once."""
    totals = grad.new_zeros(sizes, dtype=at_least_float32(grad.dtype))
    windows = totals.unfold(dim, size, step)
    for start in range(0, size, step):
        windows[..., start : start + step].add_(grad[..., start : start + step])
    return totals.to(grad.dtype)


def _pooling_backward(ndim: int) -> Any:
    def backward(grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
        grad, indices, zeros = (
            each.flatten(-ndim) for each in (grad, rest[-1], x.new_zeros(x.shape))
        )
        return thops.scatter_add(zeros, -1, indices, grad).view(x.shape)

    return backward


for _ndim in (2, 3):
    rule(f"max_pool{_ndim}d_with_indices_backward", f"adaptive_max_pool{_ndim}d_backward")(
        _pooling_backward(_ndim)
    )
