"""Binary morphology."""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import thops
from thops.ndimage._arguments import (
    Array,
    Axes,
    Output,
    PerAxis,
    Window,
    as_mask,
    as_tensor,
    checked_axes,
    deliver,
    per_axis,
    takes_arrays,
)
from thops.ndimage._regions import connects_neighbours, regions_of


def generate_binary_structure(rank: int, connectivity: int) -> Tensor:
    steps = [sum(map(abs, offset)) for offset in itertools.product([-1, 0, 1], repeat=max(rank, 0))]
    return (torch.tensor(steps, device="cpu") <= max(connectivity, 1)).view([3] * rank)


def iterate_structure(structure: Array, iterations: int, origin: PerAxis | None = None) -> Any:
    grown = mask = as_tensor(structure) != 0
    if iterations >= 2:
        margins = [(iterations - 1) * (side - 1) for side in mask.shape]
        grown = mask.new_zeros(
            [side + more for side, more in zip(mask.shape, margins, strict=True)]
        )
        starts = [(iterations - 1) * (side // 2) for side in mask.shape]
        grown[tuple(slice(at, at + side) for at, side in zip(starts, mask.shape, strict=True))] = (
            mask
        )
        grown = binary_dilation(grown, mask, iterations - 1)
    result = grown if isinstance(structure, Tensor) else grown.numpy()
    if origin is None or iterations < 2:
        return result
    return result, [iterations * each for each in per_axis(origin, mask.dim())]


class _Structure:
    def __init__(self, input: Tensor, structure: Array, origin: PerAxis, axes: Axes) -> None:
        if structure is None:
            structure = generate_binary_structure(len(checked_axes(axes, input.dim())), 1)
        mask = as_mask(structure)
        if mask.numel() == 0:
            raise RuntimeError("structure must not be empty")
        self.window = Window.of(input, mask.shape, origin, axes, "structure")
        self.footprint = mask.reshape(self.window.size)

    def step(self, operation: Callable[..., Tensor], image: Tensor, border_value: int) -> Tensor:
        if not self.footprint.any():
            return torch.full_like(image, operation is thops.erosion)
        return self.window.apply(
            operation, image, footprint=self.footprint, border="constant", value=border_value != 0
        )

    @property
    def spreads_through_regions(self) -> bool:
        """Whether dilating until nothing changes is a matter of connected regions."""
        is_centred = not any(self.window.origin) and connects_neighbours(self.footprint)
        return is_centred and bool(self.footprint.flatten()[self.footprint.numel() // 2])

    def regions(self, mask: Tensor, fills: bool = False) -> Tensor:
        dims, last = self.window.dims, list(range(-self.footprint.dim(), 0))
        result, counts = regions_of(mask.movedim(dims, last), self.footprint, fills)
        if not fills:  # each image goes on from the last label of the one before
            firsts = (counts.flatten().cumsum(0) - counts.flatten()).view(
                *counts.shape, *[1] * len(dims)
            )
            result = torch.where(result > 0, result + firsts, 0)
        return result.movedim(last, dims)


def _repeated(
    operation: Callable[..., Tensor],
    input: Tensor,
    structure: _Structure,
    iterations: int,
    mask: Array,
    border_value: int,
) -> Tensor:
    iterations = operator.index(iterations)
    image = input.bool()
    if mask is not None:
        mask = as_mask(mask, input.device)
        if mask.shape != input.shape:
            raise RuntimeError(f"mask has shape {tuple(mask.shape)}, but must have the input's")
    if (
        iterations < 1
        and mask is not None
        and operation is thops.dilation
        and structure.spreads_through_regions
    ):
        labels = structure.regions(mask)
        is_reached = mask.new_zeros(mask.numel() + 1)
        is_reached[labels * structure.step(operation, image, border_value)] = True
        return torch.logical_or(image, is_reached[labels] & mask)
    for _ in range(iterations) if iterations >= 1 else itertools.count():
        stepped = structure.step(operation, image, border_value)
        earlier, image = image, stepped if mask is None else torch.where(mask, stepped, image)
        if iterations < 1 and torch.equal(image, earlier):
            break
    return image


@takes_arrays
def binary_erosion(
    input: Array,
    structure: Array = None,
    iterations: int = 1,
    mask: Array = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    shape = _Structure(input, structure, origin, axes)
    return deliver(_repeated(thops.erosion, input, shape, iterations, mask, border_value), output)


@takes_arrays
def binary_dilation(
    input: Array,
    structure: Array = None,
    iterations: int = 1,
    mask: Array = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    shape = _Structure(input, structure, origin, axes)
    return deliver(_repeated(thops.dilation, input, shape, iterations, mask, border_value), output)


@takes_arrays
def binary_opening(
    input: Array,
    structure: Array = None,
    iterations: int = 1,
    output: Output = None,
    origin: PerAxis = 0,
    mask: Array = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    eroded = binary_erosion(
        input, structure, iterations, mask, None, border_value, origin, axes=axes
    )
    return binary_dilation(
        eroded, structure, iterations, mask, output, border_value, origin, axes=axes
    )


@takes_arrays
def binary_closing(
    input: Array,
    structure: Array = None,
    iterations: int = 1,
    output: Output = None,
    origin: PerAxis = 0,
    mask: Array = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Axes = None,
) -> Array:
    dilated = binary_dilation(
        input, structure, iterations, mask, None, border_value, origin, axes=axes
    )
    return binary_erosion(
        dilated, structure, iterations, mask, output, border_value, origin, axes=axes
    )


def binary_propagation(
    input: Array,
    structure: Array = None,
    mask: Array = None,
    output: Output = None,
    border_value: int = 0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    return binary_dilation(input, structure, -1, mask, output, border_value, origin, axes=axes)


@takes_arrays
def binary_fill_holes(
    input: Array,
    structure: Array = None,
    output: Output = None,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    shape = _Structure(input, structure, origin, axes)
    faces = generate_binary_structure(shape.footprint.dim(), 1)
    if shape.spreads_through_regions and shape.footprint[faces].all():
        return deliver(shape.regions(input, fills=True), output)
    background = ~input.bool()
    return deliver(
        ~_repeated(thops.dilation, torch.zeros_like(background), shape, -1, background, 1), output
    )


@takes_arrays
def binary_hit_or_miss(
    input: Array,
    structure1: Array = None,
    structure2: Array = None,
    output: Output = None,
    origin1: PerAxis = 0,
    origin2: PerAxis | None = None,
    *,
    axes: Axes = None,
) -> Array:
    if structure1 is None:
        structure1 = generate_binary_structure(len(checked_axes(axes, input.dim())), 1)
    if structure2 is None:
        structure2 = ~as_mask(structure1)
    hits = binary_erosion(input, structure1, origin=origin1, axes=axes)
    misses = binary_erosion(
        ~input.bool(),
        structure2,
        border_value=1,
        origin=origin1 if origin2 is None else origin2,
        axes=axes,
    )
    return deliver(hits & misses, output)
