"""A microscopy job, from a uint16 picture to a table with a row for each cell.

The columns are the area, the mean brightness, the centre's row and column, and the radius of the
largest disk inside. examples/measure_cells.py has the same steps.
"""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

import thops

_THRESHOLD = 3000
_SPECK, _CELL = thops.disk(2), thops.disk(15)


def make_picture(side: int, device: str) -> Tensor:
    """Bright cells with dark centres on an uneven background, with noise and hot pixels."""
    generator = torch.Generator(device).manual_seed(0)
    noise = torch.rand(3, side, side, device=device, generator=generator)
    distances = thops.distance_transform(noise[0] > 4e-4)
    cells = 9000 * ((distances < 10) & (distances > 2.5))
    background = torch.linspace(2000, 20_000, side, device=device)
    picture = torch.where(noise[1] < 0.01, 65_535, cells + background + 2500 * noise[2])
    return picture.to(torch.uint16)


def measure(picture: Tensor) -> Tensor:
    clean = thops.median_filter(picture, footprint=_SPECK, border="symmetric")
    flat = thops.top_hat(clean, footprint=_CELL, border="symmetric")
    smooth = thops.gaussian_filter(flat, sigma=1, border="symmetric", dtype=torch.float32)
    mask = thops.fill_holes(thops.opening(smooth > _THRESHOLD, footprint=_SPECK, border="constant"))
    labels, count = thops.label(mask)
    places = mask.nonzero()
    inside = tuple(places.T)
    cells = thops.Groups(labels[inside] - 1, int(count))
    means = thops.group_reduce(torch.column_stack([smooth[inside], places]), cells, "mean")
    radii = thops.group_reduce(thops.distance_transform(mask)[inside], cells, "max")
    return torch.column_stack([cells.sizes, means, radii])


def measure_with(ndimage: Any, arrays: ModuleType, picture: Any) -> Any:
    """The same with scipy.ndimage and NumPy, or with CuPy's."""
    speck, cell = arrays.asarray(_SPECK.numpy()), arrays.asarray(_CELL.numpy())
    flat = ndimage.white_tophat(ndimage.median_filter(picture, footprint=speck), footprint=cell)
    smooth = ndimage.gaussian_filter(flat, 1, output=arrays.float32)
    mask = ndimage.binary_fill_holes(ndimage.binary_opening(smooth > _THRESHOLD, speck))
    labels, count = ndimage.label(mask)
    # Sums by bincount are several times faster than ndimage's own statistics.
    inside = arrays.nonzero(mask)
    cells = labels[inside] - 1
    areas = arrays.bincount(cells)
    means = [arrays.bincount(cells, values) / areas for values in (smooth[inside], *inside)]
    radii = arrays.zeros(count)
    arrays.maximum.at(radii, cells, ndimage.distance_transform_edt(mask)[inside])
    return arrays.column_stack([areas, *means, radii])
