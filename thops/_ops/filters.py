"""Filters on the last one to three dims, or on `dims`; the others are batch.

``size`` has one entry per filtered dim, and a bare int is a square 2-D window. A window of size k
covers the offsets from ``-(k // 2)`` to ``k - 1 - k // 2``, less ``origin``. ``footprint`` says
which of them it takes. ``border`` says what lies outside the image, and ``value`` is that of a
constant border. ``dtype`` and ``memory_format`` are those of the result.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from thops._ops.support.arguments import as_tensor, public_operator
from thops._ops.support.windows import Border, PerDim, Size, WindowOptions, per_dim

Sigma = float | Sequence[float] | Tensor

_ops = torch.ops.thops


def _needed(op: str, name: str, value: object) -> None:
    if value is None:
        raise TypeError(f"thops::{op}(): got no {name}, but needs one")


@public_operator
def gaussian_filter(
    input: Tensor,
    size: Size | None = None,
    sigma: Sigma | None = None,
    *,
    order: PerDim = 0,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """A Gaussian blur, or its derivative of some `order` along each dim.

    With no `size`, windows reach four sigmas to each side, as in SciPy. A tensor `sigma` gets a
    gradient, and a 2-D one has a row for each entry of the input's first dim.
    """
    options = WindowOptions(
        border=border,
        value=value,
        ignore_nan=ignore_nan,
        origin=origin,
        dims=dims,
        dtype=dtype,
        memory_format=memory_format,
    )
    _needed("gaussian_filter", "sigma", sigma)
    orders = [] if order == 0 else per_dim(order, 1)
    window = options.window(size)
    packet = _ops.gaussian_filter
    if isinstance(sigma, Tensor):
        return options.call(packet.tensor_options, input, window, sigma, orders)
    sigmas = per_dim(sigma, 1 if size is not None or dims is not None or len(orders) > 1 else 2)
    return options.call(packet.options, input, window, sigmas, orders)


@public_operator
def box_filter(
    input: Tensor,
    size: Size | None = None,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The mean of each window."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.box_filter.options, input, options.window(size))


@public_operator
def correlate(
    input: Tensor,
    weight: Tensor,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The sum of each window times `weight`, which has the window's shape and is not flipped."""
    options = WindowOptions(
        border=border,
        value=value,
        ignore_nan=ignore_nan,
        origin=origin,
        dims=dims,
        dtype=dtype,
        memory_format=memory_format,
    )
    return options.call(_ops.correlate.options, input, weight)


@public_operator
def separable_filter(
    input: Tensor,
    weights: Sequence[Tensor],
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """`correlate` with the outer product of `weights`, one 1-D tensor per filtered dim."""
    options = WindowOptions(
        border=border,
        value=value,
        ignore_nan=ignore_nan,
        origin=origin,
        dims=dims,
        dtype=dtype,
        memory_format=memory_format,
    )
    return options.call(_ops.separable_filter.options, input, weights)


@public_operator
def sobel(
    input: Tensor,
    dim: int,
    ndim: int = 2,
    *,
    border: Border = "reflect",
    value: float = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The unnormalised derivative along `dim`, smoothed along the others of the last `ndim`."""
    options = WindowOptions(
        border=border, value=value, dims=dims, dtype=dtype, memory_format=memory_format
    )
    return options.call(_ops.sobel.options, input, dim, ndim)


@public_operator
def laplacian(
    input: Tensor,
    ndim: int = 2,
    *,
    border: Border = "reflect",
    value: float = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The sum of the second differences along the last `ndim` dims."""
    options = WindowOptions(
        border=border, value=value, dims=dims, dtype=dtype, memory_format=memory_format
    )
    return options.call(_ops.laplacian.options, input, ndim)


@public_operator
def median_filter(
    input: Tensor,
    size: Size | None = None,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The lower middle element of each window, or its first NaN unless those are ignored."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.median_filter.options, input, options.window(size))


@public_operator
def rank_filter(
    input: Tensor,
    size: Size | None = None,
    rank: int | None = None,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The element of each window at `rank`, which counts from 0, or from the top if negative."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    _needed("rank_filter", "rank", rank)
    return options.call(_ops.rank_filter.options, input, options.window(size), rank)


@public_operator
def min_filter(
    input: Tensor,
    size: Size | None = None,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The smallest element of each window, or its first NaN unless those are ignored."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.min_filter.options, input, options.window(size))


@public_operator
def max_filter(
    input: Tensor,
    size: Size | None = None,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The largest element of each window, or its first NaN unless those are ignored."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.max_filter.options, input, options.window(size))


@public_operator
def quantile_filter(
    input: Tensor,
    size: Size | None = None,
    q: float | None = None,
    *,
    interpolation: str = "linear",
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The `quantile` of each window, among the elements that are not ignored."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    _needed("quantile_filter", "q", q)
    window = options.window(size)
    return options.call(_ops.quantile_filter.default, input, window, q, interpolation)


@public_operator
def mode_filter(
    input: Tensor,
    size: Size | None = None,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The most frequent element of each window, and the smallest of equally frequent ones."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.mode_filter.default, input, options.window(size))


@public_operator
def bilateral_filter(
    input: Tensor,
    size: Size,
    sigma_color: float | Tensor,
    sigma_space: Sigma,
    *,
    border: Border = "reflect",
    value: float = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """A blur that keeps edges. The last dim that is not filtered holds the channels.

    Tensor sigmas get gradients.
    """
    options = WindowOptions(
        border=border, value=value, dims=dims, dtype=dtype, memory_format=memory_format
    )
    window = options.window(size)
    sigmas: list[Any] = [sigma_color, sigma_space]
    if tensors := [each for each in sigmas if isinstance(each, Tensor)]:
        sigmas = [s if isinstance(s, Tensor) else as_tensor(s, tensors[0]) for s in sigmas]
        return options.call(_ops.bilateral_filter.tensor_options, input, window, *sigmas)
    return options.call(
        _ops.bilateral_filter.options, input, window, sigma_color, per_dim(sigma_space, 1)
    )
