"""Connected regions and distances."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import thops
from thops.ndimage._arguments import (
    Array,
    Output,
    as_mask,
    deliver,
    dtype_of,
    per_axis,
    takes_arrays,
)

_EARLIER_NEIGHBOURS = 13  # of a pixel in three dims


def connects_neighbours(structure: Tensor) -> bool:
    return set(structure.shape) <= {3} and torch.equal(
        structure.flatten(), structure.flatten().flip(0)
    )


def regions_of(mask: Tensor, structure: Tensor, fills: bool = False) -> tuple[Tensor, Tensor]:
    """`thops.label` or `thops.fill_holes` for any structure that connects neighbours."""
    earlier = structure.flatten()[: structure.numel() // 2].tolist()
    neighbours = sum(
        bit << at for at, bit in enumerate(earlier, _EARLIER_NEIGHBOURS - len(earlier))
    )
    results: tuple[Tensor, Tensor] = torch.ops.thops._regions(
        mask, structure.dim(), neighbours, fills
    )
    return results


def _check_dims(input: Tensor) -> None:
    if input.dim() > 3:
        raise NotImplementedError(f"input has {input.dim()} dims, but may have at most 3")


@takes_arrays
def label(input: Array, structure: Array = None, output: Output = None) -> Any:
    _check_dims(input)
    mask = input.bool().reshape(input.shape or 1)
    if structure is None or input.dim() == 0:
        labels, count = thops.label(mask, mask.dim())
    else:
        structure = as_mask(structure)
        if structure.dim() != input.dim():
            raise RuntimeError(f"structure has {structure.dim()} dims, but must have {input.dim()}")
        if not connects_neighbours(structure):
            raise ValueError("structure must have size 3 in every dim, and be symmetric")
        labels, count = regions_of(mask, structure)
    if isinstance(output, Tensor) and output.shape != input.shape:
        raise ValueError(f"output has shape {tuple(output.shape)}, but must have the input's")
    if count.to(dtype_of(output, torch.int32)).long() != count:
        raise RuntimeError(f"there are {int(count)} regions, which the output's dtype cannot count")
    result = deliver(labels.view(input.shape), output)
    return int(count) if isinstance(output, Tensor) else (result, int(count))


@takes_arrays
def find_objects(input: Array, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    labels = input.long()
    if max_label < 1:
        max_label = max(int(labels.max()), 0) if labels.numel() > 0 else 0
    is_wanted = (labels > 0) & (labels <= max_label)
    if labels.dim() == 0:
        return [() if number == labels else None for number in range(1, max_label + 1)]
    groups, places = thops.Groups(labels[is_wanted] - 1, max_label), is_wanted.nonzero()
    ends = (thops.group_reduce(places, groups, reduce).tolist() for reduce in ("min", "max"))
    return [
        tuple(slice(a, b + 1) for a, b in zip(first, last, strict=True)) if size > 0 else None
        for size, first, last in zip(groups.sizes.tolist(), *ends, strict=True)
    ]


@takes_arrays
def distance_transform_edt(
    input: Array,
    sampling: float | Sequence[float] | None = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: Array = None,
    indices: Array = None,
) -> Any:
    _check_dims(input)
    if not (return_distances or return_indices):
        raise RuntimeError("at least one of return_distances and return_indices must be True")
    for name, array, is_returned in [
        ("distances", distances, return_distances),
        ("indices", indices, return_indices),
    ]:
        if array is not None and not is_returned:
            raise RuntimeError(f"return_{name} must be True if {name} is supplied")
    image = input.reshape(input.shape or 1)
    spacings = None if sampling is None else per_axis(sampling, image.dim())
    found = thops.distance_transform(
        image, image.dim(), sampling=spacings, return_indices=return_indices, dtype=torch.float64
    )
    results = []
    if return_distances:
        results.append(deliver(found[0] if return_indices else found, distances))
    if return_indices:
        results.append(
            deliver(torch.stack(torch.unravel_index(found[1], image.shape)), indices, torch.int32)
        )
    results = [each for each in results if each is not distances and each is not indices]
    return tuple(results) if len(results) == 2 else next(iter(results), None)
