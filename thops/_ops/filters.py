"""Filters on the last one to three dims; the dims before are batch.

``size`` has one entry per filtered dim, and a bare int is a square 2-D window. A window of size k
covers the offsets from ``-(k // 2)`` to ``k - 1 - k // 2``. ``border`` says what lies outside the
image, and ``value`` is that of a constant border.
"""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, cast

import torch
from torch import Tensor

from thops._ops.support.arguments import as_tensor, public_operator

Size = int | Sequence[int]
Sigma = float | Sequence[float] | Tensor
Border = Literal["reflect", "symmetric", "replicate", "circular", "constant"]

_ops = torch.ops.thops


def _per_dim(given: Any, dims: int) -> list[Any]:
    """Anything but numbers is left for the operator to refuse."""
    is_bare = isinstance(given, str) or not isinstance(given, Iterable)
    return [given] * dims if is_bare else list(given)


@public_operator
def gaussian_filter(
    input: Tensor,
    size: Size | None = None,
    sigma: Sigma | None = None,
    *,
    border: Border = "reflect",
    value: float = 0,
) -> Tensor:
    """A Gaussian blur. With no `size`, windows reach four sigmas to each side, as in SciPy.

    A tensor `sigma` gets a gradient.
    """
    if sigma is None:
        raise TypeError("thops::gaussian_filter(): got no sigma, but needs one")
    window = None if size is None else _per_dim(size, 2)
    if isinstance(sigma, Tensor):
        operator, sigmas = _ops.gaussian_filter.tensor, cast(Any, sigma)
    else:
        operator, sigmas = _ops.gaussian_filter.default, _per_dim(sigma, 2 if size is None else 1)
    return cast(Tensor, operator(input, window, sigmas, border=border, value=value))


@public_operator
def box_filter(
    input: Tensor, size: Size, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """The mean of each window."""
    return cast(
        Tensor, _ops.box_filter.default(input, _per_dim(size, 2), border=border, value=value)
    )


@public_operator
def correlate(
    input: Tensor, weight: Tensor, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """The sum of each window times `weight`, which has the window's shape and is not flipped."""
    return cast(Tensor, _ops.correlate.default(input, weight, border=border, value=value))


@public_operator
def separable_filter(
    input: Tensor, weights: Sequence[Tensor], *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """`correlate` with the outer product of `weights`, one 1-D tensor per filtered dim."""
    return cast(Tensor, _ops.separable_filter.default(input, weights, border=border, value=value))


@public_operator
def sobel(
    input: Tensor, dim: int, ndim: int = 2, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """The unnormalised derivative along `dim`, smoothed along the others of the last `ndim`."""
    return cast(Tensor, _ops.sobel.default(input, dim, ndim, border=border, value=value))


@public_operator
def laplacian(
    input: Tensor, ndim: int = 2, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """The sum of the second differences along the last `ndim` dims."""
    return cast(Tensor, _ops.laplacian.default(input, ndim, border=border, value=value))


@public_operator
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


@public_operator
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


@public_operator
def min_filter(
    input: Tensor, size: Size, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """Erosion: the smallest element of each window, or its first NaN."""
    return cast(
        Tensor, _ops.min_filter.default(input, _per_dim(size, 2), border=border, value=value)
    )


@public_operator
def max_filter(
    input: Tensor, size: Size, *, border: Border = "reflect", value: float = 0
) -> Tensor:
    """Dilation: the largest element of each window, or its first NaN."""
    return cast(
        Tensor, _ops.max_filter.default(input, _per_dim(size, 2), border=border, value=value)
    )


@public_operator
def bilateral_filter(
    input: Tensor,
    size: Size,
    sigma_color: float | Tensor,
    sigma_space: Sigma,
    *,
    border: Border = "reflect",
    value: float = 0,
) -> Tensor:
    """A blur that keeps edges. The dim before the filtered ones holds the channels.

    Tensor sigmas get gradients.
    """
    sigmas: list[Any] = [sigma_color, sigma_space]
    if tensors := [each for each in sigmas if isinstance(each, Tensor)]:
        operator = _ops.bilateral_filter.tensor
        sigmas = [s if isinstance(s, Tensor) else as_tensor(s, tensors[0]) for s in sigmas]
    else:
        operator, sigmas[1] = _ops.bilateral_filter.default, _per_dim(sigma_space, 1)
    return cast(Tensor, operator(input, _per_dim(size, 2), *sigmas, border=border, value=value))
