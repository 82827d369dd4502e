"""Sorts and distinct values. -0 equals +0, and all NaNs are equal and largest."""

from typing import Any

import torch
from torch import Tensor, return_types

from thops._distributed import is_dtensor
from thops._ops.support.arguments import public_operator
from thops._ops.support.out import OutPair, deliver_pair

_ops = torch.ops.thops


@public_operator
def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    stable: bool | None = True,
    *,
    out: OutPair = None,
) -> return_types.sort:
    """The elements in order along `dim`, and their indices. It is stable whatever `stable` says."""
    return return_types.sort(deliver_pair("sort", _ops.sort.default(input, dim, descending), out))


@public_operator
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """The indices of `sort`."""
    indices: Tensor = _ops.argsort.default(input, dim, descending)
    return indices


@public_operator
def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
    *,
    return_index: bool = False,
    size: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, in ascending order whatever `sorted` says.

    Those that are asked for follow in a tuple: each element's place among the values, their counts,
    and their first positions. With `size`, there are that many values and the call does not
    synchronise: the last one repeats with a count of 0, or the largest are left out.
    """
    if is_dtensor(input):
        from thops._distributed import several_dims

        input = several_dims.with_whole_slices("unique", input, ())
    values, *others = _ops.unique.default(
        input, sorted, return_inverse, return_counts, dim, return_index=return_index, size=size
    )
    asked = return_inverse, return_counts, return_index
    wanted = [each for each, is_asked in zip(others, asked, strict=True) if is_asked]
    return (values, *wanted) if wanted else values
