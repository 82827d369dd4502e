"""Regions of the last `ndim` dims, one to three; the dims before are batch.

Two pixels are neighbours if they differ by 1 along at most `connectivity` dims.
"""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor

from thops._ops.support.arguments import public_operator
from thops._ops.support.windows import per_dim

_ops = torch.ops.thops


@public_operator
def label(mask: Tensor, ndim: int = 2, connectivity: int = 1) -> tuple[Tensor, Tensor]:
    """Numbers the regions of equal non-zero pixels from 1, in the order of their first pixels.

    Returns int32 labels, with 0 for the zeros, and the number of regions in each image.
    """
    return cast(tuple[Tensor, Tensor], _ops.label.default(mask, ndim, connectivity))


@public_operator
def fill_holes(mask: Tensor, ndim: int = 2, connectivity: int = 1) -> Tensor:
    """True but for the zeros that are connected to an edge of the image."""
    return cast(Tensor, _ops.fill_holes.default(mask, ndim, connectivity))


@public_operator
def distance_transform(
    mask: Tensor,
    ndim: int = 2,
    *,
    sampling: float | Sequence[float] | None = None,
    return_indices: bool = False,
    dtype: torch.dtype | None = None,
) -> Any:
    """The Euclidean distance from each pixel to the nearest zero, in float32 or float64.

    `sampling` is the spacing of the pixels. With `return_indices` it also returns the row-major
    position in its image of the first such zero. An image with no zero gives inf and -1.
    """
    operator = (
        _ops.distance_transform.indices if return_indices else _ops.distance_transform.default
    )
    spacings = None if sampling is None else per_dim(sampling, 1)
    return operator(mask, ndim, sampling=spacings, dtype=dtype)
