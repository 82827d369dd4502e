"""Lets an operator that takes one dim reduce through several."""

from collections.abc import Sequence

from torch import Tensor

Dims = int | Sequence[int]


class MergedDims:
    """The input with `dims` flattened, in ascending order, into its last dim."""

    def __init__(self, op: str, input: Tensor, dims: Sequence[int]) -> None:
        rank = max(input.dim(), 1)
        for dim in dims:
            if not -rank <= dim < rank:
                raise IndexError(
                    f"thops::{op}(): dim is {dim}, but must be in [{-rank}, {rank - 1}] "
                    f"for a {input.dim()}-dim input"
                )
        wrapped = sorted([dim % rank for dim in dims] or range(rank))
        if len(set(wrapped)) < len(wrapped):
            raise RuntimeError(f"thops::{op}(): a dim appears multiple times in {list(dims)}")
        self._dims = wrapped[: input.dim()]
        kept = [dim for dim in range(input.dim()) if dim not in wrapped]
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
