"""Filters on the last one to three dims; the dims before are batch.

``size`` has one entry per filtered dim, and a bare int is a square 2-D window. A window of size k
covers the offsets from ``-(k // 2)`` to ``k - 1 - k // 2``. ``border`` says what lies outside the
image, and ``value`` is that of a constant border.
"""

from collections.abc import Sequence
from numbers import Real
from typing import Literal, cast

import torch
from torch import Tensor

Size = int | Sequence[int]
Sigma = float | Sequence[float]
Border = Literal["reflect", "symmetric", "replicate", "circular", "constant"]

_ops = torch.ops.thops


def _per_dim(given: Size | Sigma, dims: int) -> list[float]:
    is_bare = isinstance(given, int | float | torch.SymInt | torch.SymFloat | Real)
    return [given] * dims if is_bare else list(given)  # type: ignore[arg-type, list-item]


def gaussian_filter(
    input: Tensor, size: Size | None, sigma: Sigma, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """A Gaussian blur. With `size` None, windows reach four sigmas to each side, as in SciPy."""
    window = None if size is None else _per_dim(size, 2)
    sigmas = _per_dim(sigma, 2 if size is None else 1)
    return cast(
        Tensor, _ops.gaussian_filter.default(input, window, sigmas, border=border, value=value)
    )


def box_filter(
    input: Tensor, size: Size, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """The mean of each window."""
    return cast(
        Tensor, _ops.box_filter.default(input, _per_dim(size, 2), border=border, value=value)
    )


def correlate(
    input: Tensor, weight: Tensor, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """The sum of each window times `weight`, which has the window's shape and is not flipped."""
    return cast(Tensor, _ops.correlate.default(input, weight, border=border, value=value))


def separable_filter(
    input: Tensor, weights: Sequence[Tensor], *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """`correlate` with the outer product of `weights`, one 1-D tensor per filtered dim."""
    return cast(Tensor, _ops.separable_filter.default(input, weights, border=border, value=value))


def sobel(
    input: Tensor, dim: int, ndim: int = 2, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """The unnormalised derivative along `dim`, smoothed along the others of the last `ndim`."""
    return cast(Tensor, _ops.sobel.default(input, dim, ndim, border=border, value=value))


def laplacian(
    input: Tensor, ndim: int = 2, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """The sum of the second differences along the last `ndim` dims."""
    return cast(Tensor, _ops.laplacian.default(input, ndim, border=border, value=value))


def median_filter(
    input: Tensor,
    size: Size,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
) -> Tensor:
    """The lower middle element of each window, or its first NaN unless those are ignored."""
    window = _per_dim(size, 2)
    return cast(
        Tensor,
        _ops.median_filter.default(
            input, window, border=border, value=value, ignore_nan=ignore_nan
        ),
    )


def rank_filter(
    input: Tensor,
    size: Size,
    rank: int,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
) -> Tensor:
    """The element of each window at `rank`, which counts from 0, or from the top if negative."""
    window = _per_dim(size, 2)
    return cast(
        Tensor,
        _ops.rank_filter.default(
            input, window, rank, border=border, value=value, ignore_nan=ignore_nan
        ),
    )


def min_filter(
    input: Tensor, size: Size, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """Erosion: the smallest element of each window, or its first NaN."""
    return cast(
        Tensor, _ops.min_filter.default(input, _per_dim(size, 2), border=border, value=value)
    )


def max_filter(
    input: Tensor, size: Size, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """Dilation: the largest element of each window, or its first NaN."""
    return cast(
        Tensor, _ops.max_filter.default(input, _per_dim(size, 2), border=border, value=value)
    )


def bilateral_filter(
    input: Tensor,
    size: Size,
    sigma_color: float,
    sigma_space: Sigma,
    *,
    border: Border = "reflect",
    value: float = 0,
) -> Tensor:
    """A blur that keeps edges. The dim before the filtered ones holds the channels."""
    arguments = (_per_dim(size, 2), sigma_color, _per_dim(sigma_space, 1))
    return cast(
        Tensor, _ops.bilateral_filter.default(input, *arguments, border=border, value=value)
    )
