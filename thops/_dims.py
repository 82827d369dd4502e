"""Lets an operator that takes one dim reduce through several."""

from collections.abc import Sequence

from torch import Tensor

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


class MergedDims:
    """The input with `dims` flattened, in ascending order, into its last dim."""

    def __init__(self, op: str, input: Tensor, dims: Sequence[int]) -> None:
        self._dims = checked_dims(op, input, dims)
        kept = [dim for dim in range(input.dim()) if dim not in self._dims]
        self.input = input.permute([*kept, *self._dims]).unsqueeze(-1).flatten(len(kept))
        self._rank = input.dim()

    def restore(self, result: Tensor, keepdim: bool) -> Tensor:
        """Counts from the end, so that a leading dim of quantiles does not matter."""
        for dim in reversed(self._dims if keepdim else []):
            result = result.unsqueeze(dim - self._rank)
        return result


def keep_all_dims(result: Tensor, input: Tensor, keepdim: bool) -> Tensor:
    """Applies `keepdim` to the reduction of a whole tensor."""
    return result.reshape([1] * input.dim()) if keepdim else result
