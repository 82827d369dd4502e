"""Filters on the last one to three dims; the dims before are batch.

``size`` has one entry per filtered dim, and a bare int is a square 2-D window. A window of size k
covers the offsets from ``-(k // 2)`` to ``k - 1 - k // 2``. ``border`` says what lies outside the
image, and ``value`` is that of a constant border. ``memory_format`` is that of the result.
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


def _filtered(
    packet: Any,
    memory_format: torch.memory_format,
    *arguments: Any,
    takes_tensors: bool = False,
    **options: Any,
) -> Tensor:
    """Calls the overload for these arguments, which torch would take longer to find."""
    if memory_format is torch.contiguous_format:
        operator = packet.tensor if takes_tensors else packet.default
    else:
        operator = packet.tensor_memory_format if takes_tensors else packet.memory_format
        options["memory_format"] = memory_format
    return cast(Tensor, operator(*arguments, **options))


@public_operator
def gaussian_filter(
    input: Tensor,
    size: Size | None = None,
    sigma: Sigma | None = None,
    *,
    border: Border = "reflect",
    value: float = 0,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """A Gaussian blur. With no `size`, windows reach four sigmas to each side, as in SciPy.

    A tensor `sigma` gets a gradient.
    """
    if sigma is None:
        raise TypeError("thops::gaussian_filter(): got no sigma, but needs one")
    window = None if size is None else _per_dim(size, 2)
    is_tensor = isinstance(sigma, Tensor)
    sigmas = sigma if is_tensor else _per_dim(sigma, 2 if size is None else 1)
    return _filtered(
        _ops.gaussian_filter,
        memory_format,
        input,
        window,
        sigmas,
        takes_tensors=is_tensor,
        border=border,
        value=value,
    )


@public_operator
def box_filter(
    input: Tensor,
    size: Size,
    *,
    border: Border = "reflect",
    value: float = 0,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The mean of each window."""
    return _filtered(
        _ops.box_filter, memory_format, input, _per_dim(size, 2), border=border, value=value
    )


@public_operator
def correlate(
    input: Tensor,
    weight: Tensor,
    *,
    border: Border = "reflect",
    value: float = 0,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The sum of each window times `weight`, which has the window's shape and is not flipped."""
    return _filtered(_ops.correlate, memory_format, input, weight, border=border, value=value)


@public_operator
def separable_filter(
    input: Tensor,
    weights: Sequence[Tensor],
    *,
    border: Border = "reflect",
    value: float = 0,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """`correlate` with the outer product of `weights`, one 1-D tensor per filtered dim."""
    return _filtered(
        _ops.separable_filter, memory_format, input, weights, border=border, value=value
    )


@public_operator
def sobel(
    input: Tensor,
    dim: int,
    ndim: int = 2,
    *,
    border: Border = "reflect",
    value: float = 0,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The unnormalised derivative along `dim`, smoothed along the others of the last `ndim`."""
    return _filtered(_ops.sobel, memory_format, input, dim, ndim, border=border, value=value)


@public_operator
def laplacian(
    input: Tensor,
    ndim: int = 2,
    *,
    border: Border = "reflect",
    value: float = 0,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The sum of the second differences along the last `ndim` dims."""
    return _filtered(_ops.laplacian, memory_format, input, ndim, border=border, value=value)


@public_operator
def median_filter(
    input: Tensor,
    size: Size,
    *,
    border: Border = "reflect",
    value: float = 0,
    ignore_nan: bool = False,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The lower middle element of each window, or its first NaN unless those are ignored."""
    window = _per_dim(size, 2)
    return _filtered(
        _ops.median_filter,
        memory_format,
        input,
        window,
        border=border,
        value=value,
        ignore_nan=ignore_nan,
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
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The element of each window at `rank`, which counts from 0, or from the top if negative."""
    window = _per_dim(size, 2)
    return _filtered(
        _ops.rank_filter,
        memory_format,
        input,
        window,
        rank,
        border=border,
        value=value,
        ignore_nan=ignore_nan,
    )


@public_operator
def min_filter(
    input: Tensor,
    size: Size,
    *,
    border: Border = "reflect",
    value: float = 0,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """Erosion: the smallest element of each window, or its first NaN."""
    return _filtered(
        _ops.min_filter, memory_format, input, _per_dim(size, 2), border=border, value=value
    )


@public_operator
def max_filter(
    input: Tensor,
    size: Size,
    *,
    border: Border = "reflect",
    value: float = 0,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """Dilation: the largest element of each window, or its first NaN."""
    return _filtered(
        _ops.max_filter, memory_format, input, _per_dim(size, 2), border=border, value=value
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
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """A blur that keeps edges. The dim before the filtered ones holds the channels.

    Tensor sigmas get gradients.
    """
    sigmas: list[Any] = [sigma_color, sigma_space]
    if tensors := [each for each in sigmas if isinstance(each, Tensor)]:
        sigmas = [s if isinstance(s, Tensor) else as_tensor(s, tensors[0]) for s in sigmas]
    else:
        sigmas[1] = _per_dim(sigma_space, 1)
    return _filtered(
        _ops.bilateral_filter,
        memory_format,
        input,
        _per_dim(size, 2),
        *sigmas,
        takes_tensors=len(tensors) > 0,
        border=border,
        value=value,
    )
