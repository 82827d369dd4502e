"""Order statistics. -0 equals +0, NaN is the largest value, and an index is the first position
that holds the returned value."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from thops._out import copy_out

_ops = torch.ops.thops


class ModeCounts(NamedTuple):
    values: Tensor
    indices: Tensor
    counts: Tensor


def mode(
    input: Tensor, dim: int = -1, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> torch.return_types.mode:
    """The most frequent value along `dim`, the smallest if several tie, and its first index."""
    results = _ops.mode.default(input, dim, keepdim)
    return torch.return_types.mode(results if out is None else copy_out("mode", results, out))


def mode_counts(
    input: Tensor, dim: int = -1, keepdim: bool = False, *, ignore_nan: bool = False
) -> ModeCounts:
    """As `mode`, with how often the value occurs.

    With `ignore_nan`, NaN is not counted; a slice of nothing else gives NaN at index 0, count 0.
    """
    return ModeCounts(*_ops.mode_counts.default(input, dim, keepdim, ignore_nan=ignore_nan))
