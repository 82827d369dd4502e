"""Correlations, and the filters that SciPy makes of them."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

import thops
from thops.ndimage._arguments import (
    Array,
    Axes,
    Mode,
    Output,
    PerAxis,
    Window,
    as_tensor,
    border_of,
    cast,
    checked_axes,
    deliver,
    dtype_of,
    has_fractions,
    mirrored,
    per_axis,
    takes_arrays,
)

Cval = Any  # complex too, for a complex input
_NEGLIGIBLE_SIGMA = 1e-15


def _result_dtype(input: Tensor, output: Output, is_complex: bool = False) -> torch.dtype:
    dtype = dtype_of(output, input.dtype)
    if dtype.is_complex or not (is_complex or input.is_complex()):
        return dtype
    if isinstance(output, Tensor):
        raise RuntimeError(f"output has dtype {dtype}, but must be complex")
    if output is not None:
        warnings.warn("promoting specified output dtype to complex", stacklevel=5)
    return torch.complex128 if dtype.itemsize > 2 and dtype != torch.float32 else torch.complex64


def _check_cval(input: Tensor, cval: Cval) -> None:
    if isinstance(cval, complex) and not input.is_complex():
        raise ValueError(f"cval is {cval}, but must be real for a real input")


def _filtered(run: Callable[..., Tensor], input: Tensor, cval: Cval, dtype: torch.dtype) -> Tensor:
    """run(image, value=, dtype=) is a filter with real weights."""
    if input.is_complex():
        parts = [(input.real, cval.real), (input.imag, cval.imag)]
        return torch.complex(*(_filtered(run, *part, dtype.to_real()) for part in parts))
    _check_cval(input, cval)
    work = dtype.to_real() if has_fractions(dtype) else torch.float64
    return cast(
        run(input.byte() if input.dtype == torch.bool else input, value=cval, dtype=work), dtype
    )


def _correlated(
    input: Tensor, weights: Tensor, window: Window, mode: Mode, cval: Cval, dtype: torch.dtype
) -> Tensor:
    if weights.is_complex():
        parts = (
            _correlated(input, w, window, mode, cval, dtype) for w in (weights.real, weights.imag)
        )
        return next(parts) - 1j * next(parts)
    weights, border = weights.reshape(window.size), border_of(mode)
    return _filtered(
        lambda image, **options: window.apply(
            thops.correlate, image, weights, border=border, **options
        ),
        input,
        cval,
        dtype,
    )


def _correlation(
    input: Tensor,
    weights: Array,
    output: Output,
    mode: Mode,
    cval: Cval,
    origin: PerAxis,
    axes: Axes,
    flips: bool,
) -> Tensor:
    weights = as_tensor(weights, input.device)
    weights = weights if weights.is_complex() else weights.double()
    _check_cval(input, cval)
    if weights.numel() == 0:
        raise RuntimeError("no filter weights given")
    window = Window.of(input, weights.shape, origin, axes, "weights")
    if flips:
        weights = weights.flatten().flip(0).conj()
        window.origin = list(map(mirrored, window.origin, window.size))
    dtype = _result_dtype(input, output, weights.is_complex())
    result = _correlated(input, weights, window, mode, cval, dtype)
    return deliver(result, output if isinstance(output, Tensor) else dtype)


@takes_arrays
def correlate(
    input: Array,
    weights: Array,
    output: Output = None,
    mode: str = "reflect",
    cval: Cval = 0.0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    return _correlation(input, weights, output, mode, cval, origin, axes, flips=False)


@takes_arrays
def convolve(
    input: Array,
    weights: Array,
    output: Output = None,
    mode: str = "reflect",
    cval: Cval = 0.0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    return _correlation(input, weights, output, mode, cval, origin, axes, flips=True)


@takes_arrays
def correlate1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: Cval = 0.0,
    origin: int = 0,
) -> Array:
    return _correlation(input, weights, output, mode, cval, origin, axis, flips=False)


@takes_arrays
def convolve1d(
    input: Array,
    weights: Array,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: Cval = 0.0,
    origin: int = 0,
) -> Array:
    return _correlation(input, weights, output, mode, cval, origin, axis, flips=True)


def _axis_by_axis(
    function: Callable[..., Tensor],
    input: Tensor,
    output: Output,
    cval: Cval,
    steps: Sequence[dict[str, Any]],
    may_join: bool = True,
) -> Tensor:
    """A step has the keywords of one axis. They share a call where that gives SciPy's result."""
    dtype = _result_dtype(input, output)
    # SciPy stores each step in the result's dtype, and gives each the constant anew.
    is_one_call = may_join and has_fractions(dtype) and len({step["border"] for step in steps}) == 1
    count = 3 if is_one_call else 1
    result = input if steps else input.clone()
    for first in range(0, len(steps), count):
        joined = {name: [step[name] for step in steps[first : first + count]] for name in steps[0]}
        run = partial(function, **joined | {"border": steps[first]["border"]})
        result = _filtered(run, result, cval, dtype)
    return deliver(result, output if isinstance(output, Tensor) else dtype)


@takes_arrays
def gaussian_filter(
    input: Array,
    sigma: float | Sequence[float],
    order: PerAxis = 0,
    output: Output = None,
    mode: Mode = "reflect",
    cval: Cval = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | Sequence[int | None] | None = None,
    axes: Axes = None,
) -> Array:
    dims = checked_axes(axes, input.dim())
    steps = []
    for dim, spread, degree, reach, each_mode in zip(
        dims, *(per_axis(given, len(dims)) for given in (sigma, order, radius, mode)), strict=True
    ):
        if not (reach is None or (isinstance(reach, int) and reach >= 0)):
            raise ValueError(f"radius is {reach}, but must be an integer of 0 or more")
        size = 2 * (int(truncate * spread + 0.5) if reach is None else reach) + 1
        if spread > _NEGLIGIBLE_SIGMA:
            steps.append(
                {
                    "dims": dim,
                    "size": size,
                    "sigma": spread,
                    "order": degree,
                    "border": border_of(each_mode),
                }
            )
    may_join = cval == 0 or all(step["order"] == 0 for step in steps)
    return _axis_by_axis(thops.gaussian_filter, input, output, cval, steps, may_join)


def gaussian_filter1d(
    input: Array,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Output = None,
    mode: str = "reflect",
    cval: Cval = 0.0,
    truncate: float = 4.0,
    *,
    radius: int | None = None,
) -> Array:
    return gaussian_filter(
        input, sigma, order, output, mode, cval, truncate, radius=radius, axes=axis
    )


@takes_arrays
def uniform_filter(
    input: Array,
    size: PerAxis = 3,
    output: Output = None,
    mode: Mode = "reflect",
    cval: Cval = 0.0,
    origin: PerAxis = 0,
    *,
    axes: Axes = None,
) -> Array:
    dims = checked_axes(axes, input.dim())
    steps = [
        {"dims": dim, "size": int(side), "origin": shift, "border": border_of(each_mode)}
        for dim, side, shift, each_mode in zip(
            dims, *(per_axis(given, len(dims)) for given in (size, origin, mode)), strict=True
        )
        if side > 1
    ]
    return _axis_by_axis(thops.box_filter, input, output, cval, steps)


def uniform_filter1d(
    input: Array,
    size: int,
    axis: int = -1,
    output: Output = None,
    mode: str = "reflect",
    cval: Cval = 0.0,
    origin: int = 0,
) -> Array:
    if size < 1:
        raise RuntimeError(f"size is {size}, but must be 1 or more")
    return uniform_filter(input, size, output, mode, cval, origin, axes=axis)


def _edge_filter(
    input: Tensor, axis: int, output: Output, mode: Mode, cval: Cval, smoothing: list[float]
) -> Tensor:
    (along,) = checked_axes(axis, input.dim())
    modes = per_axis(mode, input.dim())
    weights = torch.tensor([[-1, 0, 1], smoothing], device=input.device)
    steps = [
        {"dims": dim, "weights": weights[int(dim != along)], "border": border_of(modes[dim])}
        for dim in sorted(range(input.dim()), key=lambda dim: dim != along)
    ]
    return _axis_by_axis(thops.separable_filter, input, output, cval, steps, may_join=cval == 0)


@takes_arrays
def sobel(
    input: Array, axis: int = -1, output: Output = None, mode: Mode = "reflect", cval: Cval = 0.0
) -> Array:
    return _edge_filter(input, axis, output, mode, cval, [1, 2, 1])


@takes_arrays
def prewitt(
    input: Array, axis: int = -1, output: Output = None, mode: Mode = "reflect", cval: Cval = 0.0
) -> Array:
    return _edge_filter(input, axis, output, mode, cval, [1, 1, 1])


def _summed_over_axes(
    input: Tensor,
    output: Output,
    mode: Mode,
    axes: Axes,
    term: Callable[[int, str, torch.dtype], Tensor],
    squares: bool = False,
) -> Tensor:
    dtype = _result_dtype(input, output)
    dims = checked_axes(axes, input.dim())
    if not dims:
        return deliver(input.clone(), output)
    terms = (
        term(dim, each, dtype) for dim, each in zip(dims, per_axis(mode, len(dims)), strict=True)
    )
    # torch cannot add the wider unsigned integers.
    work = dtype if has_fractions(dtype) else torch.int64
    parts = (each.to(work) * each.to(work) if squares else each.to(work) for each in terms)
    total = sum(parts, start=next(parts))
    if squares:
        total = total.sqrt() if work == dtype else total.to(dtype).double().sqrt()
    return deliver(total, output if isinstance(output, Tensor) else dtype)


@takes_arrays
def laplace(
    input: Array,
    output: Output = None,
    mode: Mode = "reflect",
    cval: Cval = 0.0,
    *,
    axes: Axes = None,
) -> Array:
    return _summed_over_axes(
        input,
        output,
        mode,
        axes,
        lambda dim, each, dtype: correlate1d(
            input, torch.tensor([1, -2, 1]), dim, dtype, each, cval
        ),
    )


def _gaussian_derivatives(
    input: Tensor, sigma: Any, order: int, cval: Cval, axes: Axes, options: dict[str, Any]
) -> Callable[[int, str, torch.dtype], Tensor]:
    dims = checked_axes(axes, input.dim())
    return lambda along, mode, dtype: gaussian_filter(
        input,
        sigma,
        [order * (dim == along) for dim in dims],
        dtype,
        mode,
        cval,
        axes=dims,
        **options,
    )


@takes_arrays
def gaussian_laplace(
    input: Array,
    sigma: float | Sequence[float],
    output: Output = None,
    mode: Mode = "reflect",
    cval: Cval = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Array:
    return _summed_over_axes(
        input, output, mode, axes, _gaussian_derivatives(input, sigma, 2, cval, axes, kwargs)
    )


@takes_arrays
def gaussian_gradient_magnitude(
    input: Array,
    sigma: float | Sequence[float],
    output: Output = None,
    mode: Mode = "reflect",
    cval: Cval = 0.0,
    *,
    axes: Axes = None,
    **kwargs: Any,
) -> Array:
    return _summed_over_axes(
        input,
        output,
        mode,
        axes,
        _gaussian_derivatives(input, sigma, 1, cval, axes, kwargs),
        squares=True,
    )
