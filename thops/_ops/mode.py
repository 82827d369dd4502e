"""The most frequent value. All NaNs are one value, as are -0 and +0, and an index is the first
position that holds the value. Through several dims, it counts through them flattened."""

from typing import NamedTuple

import torch
from torch import Tensor, return_types

from thops._ops.support.arguments import public_operator
from thops._ops.support.dims import Dims, choose_form
from thops._ops.support.out import OutPair, deliver_pair

_ops = torch.ops.thops


class ModeCounts(NamedTuple):
    values: Tensor
    indices: Tensor
    counts: Tensor


@public_operator
def mode(
    input: Tensor, dim: Dims = -1, keepdim: bool = False, *, out: OutPair = None
) -> return_types.mode:
    """The most frequent value along `dim`, the smallest if several tie, and its first index."""
    operator, input = choose_form("mode", _ops.mode.default, _ops.mode.dims, input, dim)
    return return_types.mode(deliver_pair("mode", operator(input, dim, keepdim), out))


@public_operator
def mode_counts(
    input: Tensor, dim: Dims = -1, keepdim: bool = False, *, ignore_nan: bool = False
) -> ModeCounts:
    """As `mode`, with how often the value occurs.

    With `ignore_nan`, NaN is not counted; a slice of nothing else gives NaN at index 0, count 0.
    """
    forms = _ops.mode_counts.default, _ops.mode_counts.dims
    operator, input = choose_form("mode_counts", *forms, input, dim)
    return ModeCounts(*operator(input, dim, keepdim, ignore_nan=ignore_nan))
