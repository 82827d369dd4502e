"""The filters that choose an element, and grey morphology."""

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import thops
from thops._ops.fusion import fuse
from thops.ndimage._arguments import (
    Array,
    Axes,
    Mode,
    Output,
    PerAxis,
    Window,
    as_mask,
    as_tensor,
    border_of,
    checked_axes,
    deliver,
    dtype_of,
    per_axis,
    takes_arrays,
)


def _element(cval: float, input: Tensor) -> float:
    """The nearest that the dtype has."""
    if input.is_floating_point():
        return float(cval)
    if input.dtype == torch.bool:
        return cval != 0
    return int(min(max(cval, torch.iinfo(input.dtype).min), torch.iinfo(input.dtype).max))


def _footprint(size: PerAxis | None, footprint: Array) -> Tensor | None:
    if footprint is None:
        return None
    if size is not None:
        warnings.warn("ignoring size because footprint is set", stacklevel=5)
    return as_mask(footprint)


def _ranked(
    input: Tensor,
    rank_of: Callable[[int], int],
    size: PerAxis | None,
    footprint: Array,
    output: Output,
    mode: Mode,
    cval: float,
    origin: PerAxis,
    axes: Axes,
) -> Tensor:
    mask = _footprint(size, footprint)
    if mask is None and size is None:
        raise RuntimeError("no footprint or filter size provided")
    shape = per_axis(size, len(checked_axes(axes, input.dim()))) if mask is None else mask.shape
    window = Window.of(input, shape, origin, axes)
    count = math.prod(shape) if mask is None else int(mask.sum())
    rank = rank_of(count)
    if not -count <= rank < count:
        raise RuntimeError(f"rank is {rank}, but the footprint has {count} elements")
    options = {
        "border": border_of(mode),
        "value": _element(cval, input),
        "footprint": None if mask is None else mask.reshape(window.size),
    }
    return deliver(window.apply(thops.rank_filter, input, window.size, rank, **options), output)


@takes_arrays
def rank_filter(
    input: Array,
    rank: int,
    size: PerAxis | None = None,
    footprint: Array = None,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    return _ranked(
        input, lambda _: operator.index(rank), size, footprint, output, mode, cval, origin, axes
    )


@takes_arrays
def median_filter(
    input: Array,
    size: PerAxis | None = None,
    footprint: Array = None,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    return _ranked(
        input, lambda count: count // 2, size, footprint, output, mode, cval, origin, axes
    )


@takes_arrays
def percentile_filter(
    input: Array,
    percentile: float,
    size: PerAxis | None = None,
    footprint: Array = None,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    if not -100 <= percentile <= 100:
        raise RuntimeError(f"percentile is {percentile}, but must be from -100 to 100")
    share = percentile + 100 * (percentile < 0)
    return _ranked(
        input,
        lambda count: min(int(count * share / 100), count - 1),
        size,
        footprint,
        output,
        mode,
        cval,
        origin,
        axes,
    )


def _box_extremum(
    function: Callable[..., Tensor],
    input: Tensor,
    size: PerAxis,
    mode: Mode,
    cval: float,
    origin: PerAxis,
    axes: Axes,
) -> Tensor:
    dims = checked_axes(axes, input.dim())
    steps = [
        step
        for step in zip(
            dims, *(per_axis(given, len(dims)) for given in (size, origin, mode)), strict=True
        )
        if step[1] > 1
    ]
    count = 3 if len({step[3] for step in steps}) == 1 else 1
    result = input if steps else input.clone()
    for first in range(0, len(steps), count):
        along, sizes, origins, modes = zip(*sorted(steps[first : first + count]), strict=True)
        result = function(
            result,
            list(map(int, sizes)),
            dims=along,
            origin=origins,
            border=border_of(modes[0]),
            value=_element(cval, input),
        )
    return result


def _extremum(
    function: Callable[..., Tensor],
    input: Tensor,
    size: PerAxis | None,
    footprint: Array,
    structure: Array,
    output: Output,
    mode: Mode,
    cval: float,
    origin: PerAxis,
    axes: Axes,
) -> Tensor:
    """`function` is a minimum, a maximum, an erosion or a dilation of thops."""
    mask = _footprint(size, footprint)
    if structure is None and (mask is None or mask.all()):
        if mask is None and size is None:
            raise RuntimeError("no footprint provided")
        sides = size if mask is None else mask.shape
        assert sides is not None
        return deliver(_box_extremum(function, input, sides, mode, cval, origin, axes), output)
    heights = None if structure is None else as_tensor(structure, input.device)
    shaped = heights if mask is None else mask
    assert shaped is not None
    window = Window.of(input, shaped.shape, origin, axes)
    options: dict[str, Any] = {"border": border_of(mode), "value": _element(cval, input)}
    if mask is not None:
        options["footprint"] = mask.reshape(window.size)
    if heights is None:
        return deliver(window.apply(function, input, **options), output)
    if heights.shape != shaped.shape:
        raise RuntimeError(
            f"structure has shape {tuple(heights.shape)}, but must have the footprint's"
        )
    dtype = dtype_of(output, input.dtype)
    options |= {
        "structure": heights.reshape(window.size),
        "value": cval,
        "dtype": dtype if dtype.is_floating_point else torch.float64,
    }
    return deliver(
        window.apply(function, input.byte() if input.dtype == torch.bool else input, **options),
        output,
        dtype,
    )


@takes_arrays
def minimum_filter(
    input: Array,
    size: PerAxis | None = None,
    footprint: Array = None,
    output: Output = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    return _extremum(
        thops.min_filter, input, size, footprint, None, output, mode, cval, origin, axes
    )


@takes_arrays
def maximum_filter(
    input: Array,
    size: PerAxis | None = None,
    footprint: Array = None,
    output: Output = None,
    mode: Mode = "reflect",
    cval: float = 0.0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    return _extremum(
        thops.max_filter, input, size, footprint, None, output, mode, cval, origin, axes
    )


def minimum_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Array:
    return rank_filter(input, 0, size, None, output, mode, cval, origin, axes=axis)


def maximum_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Array:
    return rank_filter(input, -1, size, None, output, mode, cval, origin, axes=axis)


Step = Callable[[Tensor], Tensor]


def _grey_morphology(
    name: str, combine: Callable[[Tensor, Step, Step], Tensor]
) -> Callable[..., Array]:
    """These functions have one signature. combine(image, erode, dilate) gives the result."""

    def function(
        input: Array,
        size: PerAxis | None = None,
        footprint: Array = None,
        structure: Array = None,
        output: Output = None,
        mode: Mode = "reflect",
        cval: float = 0.0,
        origin: PerAxis = 0,
        *,
        axes: Axes = None,
    ) -> Array:
        if size is None and footprint is None and structure is None:
            raise ValueError("size, footprint, or structure must be specified")
        dtype = dtype_of(output, input.dtype)

        def step(operation: Callable[..., Tensor]) -> Step:
            return lambda image: _extremum(
                operation, image, size, footprint, structure, dtype, mode, cval, origin, axes
            )

        return deliver(combine(input, step(thops.erosion), step(thops.dilation)), output, dtype)

    function.__name__ = function.__qualname__ = name
    return takes_arrays(function)


_DIFFERENCE = fuse("a, b -> a - b")


def _minus(a: Tensor, b: Tensor) -> Tensor:
    """torch cannot subtract bools or the wider unsigned integers."""
    if a.dtype == b.dtype == torch.bool:
        return a ^ b
    common = a.dtype if a.dtype == b.dtype else torch.float64
    difference: Tensor = _DIFFERENCE(a.to(common), b.to(common))
    return difference


grey_erosion = _grey_morphology("grey_erosion", lambda x, erode, dilate: erode(x))
grey_dilation = _grey_morphology("grey_dilation", lambda x, erode, dilate: dilate(x))
grey_opening = _grey_morphology("grey_opening", lambda x, erode, dilate: dilate(erode(x)))
grey_closing = _grey_morphology("grey_closing", lambda x, erode, dilate: erode(dilate(x)))
white_tophat = _grey_morphology(
    "white_tophat", lambda x, erode, dilate: _minus(x, dilate(erode(x)))
)
black_tophat = _grey_morphology(
    "black_tophat", lambda x, erode, dilate: _minus(erode(dilate(x)), x)
)
morphological_gradient = _grey_morphology(
    "morphological_gradient", lambda x, erode, dilate: _minus(dilate(x), erode(x))
)
morphological_laplace = _grey_morphology(
    "morphological_laplace",
    lambda x, erode, dilate: _minus(_minus(dilate(x), x), _minus(x, erode(x))),
)
