"""Morphology. The keywords are those of the filters, but the border is ignored by default.

``structure`` has the window's shape, and holds heights that erosion subtracts and dilation adds.
"""

from typing import cast

import torch
from torch import Tensor

from thops._ops.support.arguments import public_operator
from thops._ops.support.windows import Border, PerDim, Size, WindowOptions

_ops = torch.ops.thops


def disk(radius: float, ndim: int = 2) -> Tensor:
    """A footprint on the CPU, of the pixels that lie at most `radius` from its centre."""
    return cast(Tensor, _ops.disk.default(radius, ndim))


@public_operator
def erosion(
    input: Tensor,
    size: Size | None = None,
    *,
    structure: Tensor | None = None,
    border: Border = "ignore",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The minimum of each window."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.erosion.default, input, options.window(size, structure), structure)


@public_operator
def dilation(
    input: Tensor,
    size: Size | None = None,
    *,
    structure: Tensor | None = None,
    border: Border = "ignore",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The maximum of each mirrored window, so a bright pixel grows into the footprint."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.dilation.default, input, options.window(size, structure), structure)


@public_operator
def opening(
    input: Tensor,
    size: Size | None = None,
    *,
    structure: Tensor | None = None,
    border: Border = "ignore",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The dilation of the erosion: bright parts that cannot hold the footprint are removed."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.opening.default, input, options.window(size, structure), structure)


@public_operator
def closing(
    input: Tensor,
    size: Size | None = None,
    *,
    structure: Tensor | None = None,
    border: Border = "ignore",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The erosion of the dilation: dark parts that cannot hold the footprint are filled."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.closing.default, input, options.window(size, structure), structure)


@public_operator
def top_hat(
    input: Tensor,
    size: Size | None = None,
    *,
    structure: Tensor | None = None,
    border: Border = "ignore",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The input less its opening: small bright details without their background."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.top_hat.default, input, options.window(size, structure), structure)


@public_operator
def black_hat(
    input: Tensor,
    size: Size | None = None,
    *,
    structure: Tensor | None = None,
    border: Border = "ignore",
    value: float = 0,
    ignore_nan: bool = False,
    footprint: Tensor | None = None,
    origin: PerDim = 0,
    dims: PerDim | None = None,
    dtype: torch.dtype | None = None,
    memory_format: torch.memory_format = torch.contiguous_format,
) -> Tensor:
    """The closing less the input: small dark details."""
    options = WindowOptions(
        border, value, ignore_nan, footprint, origin, dims, dtype, memory_format
    )
    return options.call(_ops.black_hat.default, input, options.window(size, structure), structure)
