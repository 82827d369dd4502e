"""Chooses between an operator's forms for one dim and for several."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from thops._distributed import is_dtensor

Dims = int | Sequence[int]


def checked_dims(op: str, input: Tensor, dim: Dims | None) -> list[int]:
    """In ascending order, and all of them if none is given."""
    dims = [dim] if isinstance(dim, int) else dim or []
    rank = max(input.dim(), 1)
    for each in dims:
        if not -rank <= each < rank:
            raise IndexError(
                f"thops::{op}(): dim is {each}, but must be in [{-rank}, {rank - 1}] "
                f"for a {input.dim()}-dim input"
            )
    wrapped = sorted([each % rank for each in dims] or range(rank))
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"thops::{op}(): a dim appears multiple times in {list(dims)}")
    return wrapped[: input.dim()]


def choose_form(op: str, one: Any, several: Any, input: Tensor, dim: object) -> tuple[Any, Tensor]:
    """The overload that takes this `dim`, and the input to call it with."""
    if not isinstance(dim, (tuple, list)):
        return one, input
    if is_dtensor(input):
        from thops._distributed import several_dims

        input = several_dims.with_whole_slices(op, input, dim)
    return several, input


def keep_all_dims(result: Tensor, input: Tensor, keepdim: bool) -> Tensor:
    """Applies `keepdim` to the reduction of a whole tensor."""
    return result.reshape([1] * input.dim()) if keepdim else result
