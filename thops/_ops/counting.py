"""Histograms. Counts are int64, and sums of weights are the same in any order."""

from collections.abc import Sequence

import torch
from torch import Tensor, return_types

from thops._ops.support.arguments import public_operator
from thops._ops.support.dims import Dims
from thops._ops.support.out import Out, add_to

_ops = torch.ops.thops


@public_operator
def bincount(
    input: Tensor, weights: Tensor | None = None, minlength: int = 0, *, size: int | None = None
) -> Tensor:
    """How often each whole number occurs, or the sum of its weights.

    With `size`, there are that many bins, elements in none are left out, and the call does not
    synchronise.
    """
    totals: Tensor = _ops.bincount.default(input, weights, minlength, size=size)
    return totals


@public_operator
def histogram(
    input: Tensor,
    bins: int | Sequence[float] | Tensor = 100,
    *,
    range: Sequence[float] | None = None,
    dim: Dims | None = None,
    weight: Tensor | None = None,
    out: Out = None,
) -> return_types.histogram:
    """The totals of even bins, or of those between the given edges, and the edges, as in NumPy.

    With `dim`, each slice has its own totals along a new last dim, and without a `range` its own
    edges too. The totals are added to `out`, if there is one.
    """
    if isinstance(bins, (list, tuple)):
        bins = torch.tensor(bins, dtype=torch.float64, device="cpu")
    if isinstance(bins, Tensor):
        if range is not None:
            raise ValueError("thops::histogram(): got both edges and a range, but takes one")
        totals, edges = _ops.histogram.edges(input, bins, dim=dim, weight=weight)
    else:
        if out is not None and range is None:
            raise ValueError(
                "thops::histogram(): out needs a range or edges, to keep the same bins"
            )
        totals, edges = _ops.histogram.default(input, bins, range=range, dim=dim, weight=weight)
    return return_types.histogram((add_to("histogram", totals, out), edges))
