"""Statistics of the pixels that have each label."""

from typing import Any

import torch
from torch import Tensor

import thops
from thops._ops.fusion import fuse
from thops.ndimage._arguments import Array, as_tensor, takes_arrays

# torch.where does not take the wider unsigned integers.
_ZERO_WHERE = fuse("is_empty, x -> where(is_empty, full_like(x, 0), x)")


def _taken(values: Tensor, places: Tensor) -> Tensor:
    """A GPU cannot index the wider unsigned integers."""
    signed = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
    return (
        values.view(signed[values.dtype])[places].view(values.dtype)
        if values.dtype in signed
        else values[places]
    )


class _Labelled:
    """The pixels that `labels` and `index` ask for, in one group for each label."""

    def __init__(self, input: Tensor, labels: Array, index: Array) -> None:
        labels = None if labels is None else as_tensor(labels, input.device)
        if labels is None or index is None:
            labels = input.new_ones((), dtype=torch.bool) if labels is None else labels.double() > 0
            index = torch.tensor(True)
        input, labels = torch.broadcast_tensors(input, labels)
        asked = as_tensor(index, input.device)
        common = (
            torch.float64
            if labels.is_floating_point() or asked.is_floating_point()
            else torch.int64
        )
        labels = labels.flatten().to(common)
        wanted, self.asked = thops.unique(asked.to(common), return_inverse=True)
        groups = torch.searchsorted(wanted, labels).clamp(max=max(len(wanted) - 1, 0))
        is_wanted = wanted[groups] == labels if len(wanted) > 0 else labels != labels
        self.shape = input.shape
        self.places = is_wanted.nonzero()[:, 0]
        self.values = _taken(input.flatten(), self.places)
        self.index = groups[self.places]
        self.groups = thops.Groups(self.index, len(wanted))
        self.is_empty = (self.groups.sizes == 0)[self.asked]

    def reduce(self, reduce: Any, values: Tensor | None = None) -> Tensor:
        given = self.values if values is None else values
        return _taken(thops.group_reduce(given, self.groups, reduce, correction=0), self.asked)

    def extremum(self, reduce: str) -> Tensor:
        extrema: Tensor = _ZERO_WHERE(self.is_empty, self.reduce(reduce))
        return extrema

    def coordinates(self, places: Tensor) -> Tensor:
        return torch.stack(torch.unravel_index(places, self.shape), -1)

    def position(self, reduce: str) -> Any:
        first = self.reduce("arg" + reduce).clamp(min=0)
        places = torch.cat([self.places, self.places.new_zeros(1)])[first]
        return self.as_tuples(self.coordinates(places.masked_fill(self.is_empty, 0)))

    def as_tuples(self, rows: Tensor) -> Any:
        if self.asked.dim() == 0:
            return tuple(rows.tolist())
        return list(map(tuple, rows.flatten(0, -2).tolist()))


def _in_float64(name: str, reduce: str) -> Any:
    def function(input: Array, labels: Array = None, index: Array = None) -> Array:
        labelled = _Labelled(input, labels, index)
        return labelled.reduce(reduce, labelled.values.double())

    function.__name__ = function.__qualname__ = name
    return takes_arrays(function)


sum_labels = _in_float64("sum_labels", "sum")
mean = _in_float64("mean", "mean")
variance = _in_float64("variance", "var")
standard_deviation = _in_float64("standard_deviation", "std")


@takes_arrays
def minimum(input: Array, labels: Array = None, index: Array = None) -> Array:
    return _Labelled(input, labels, index).extremum("min")


@takes_arrays
def maximum(input: Array, labels: Array = None, index: Array = None) -> Array:
    return _Labelled(input, labels, index).extremum("max")


@takes_arrays
def median(input: Array, labels: Array = None, index: Array = None) -> Array:
    labelled = _Labelled(input, labels, index)
    return thops.group_quantile(labelled.values, labelled.groups, 0.5)[labelled.asked]


@takes_arrays
def minimum_position(input: Array, labels: Array = None, index: Array = None) -> Any:
    return _Labelled(input, labels, index).position("min")


@takes_arrays
def maximum_position(input: Array, labels: Array = None, index: Array = None) -> Any:
    return _Labelled(input, labels, index).position("max")


@takes_arrays
def extrema(input: Array, labels: Array = None, index: Array = None) -> tuple[Any, ...]:
    labelled = _Labelled(input, labels, index)
    ends = ("min", "max")
    return *map(labelled.extremum, ends), *map(labelled.position, ends)


@takes_arrays
def center_of_mass(input: Array, labels: Array = None, index: Array = None) -> Any:
    labelled = _Labelled(input, labels, index)
    masses = labelled.values.double()[:, None]
    moments = labelled.reduce("sum", masses * labelled.coordinates(labelled.places))
    return labelled.as_tuples(moments / labelled.reduce("sum", masses))


@takes_arrays
def histogram(
    input: Array, min: float, max: float, bins: int, labels: Array = None, index: Array = None
) -> Any:
    labelled = _Labelled(input, labels, index)
    values = labelled.values.double()
    edges = torch.linspace(min, max, bins + 1, dtype=torch.float64, device="cpu").to(values.device)
    places = (torch.bucketize(values, edges, right=True) - 1).clamp(max=bins - 1)
    cells = (labelled.index * bins + places)[(values >= min) & (values <= max)]
    counts = thops.bincount(cells, minlength=labelled.groups.count * bins).view(-1, bins)[
        labelled.asked
    ]
    if labelled.asked.dim() == 0:
        return counts
    rows = zip(counts.view(-1, bins), labelled.is_empty.flatten().tolist(), strict=True)
    return [None if is_empty else row for row, is_empty in rows]
