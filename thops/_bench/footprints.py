"""The benchmarks of filters with a disk as their footprint."""

from functools import partial
from random import Random

import torch

import thops
from thops._bench import image_peers
from thops._bench.cases import Case, Draw
from thops._bench.inputs import count_to_fill, draw_image, log_uniform

_DTYPES = [torch.float32, torch.uint8, torch.uint16, torch.float16]
# The largest radius is by the number of dims.
_GROUPS = [
    ("dilation by a disk", "dilation", {2: 25, 3: 5}),
    ("median in a disk", "median_filter", {2: 10, 3: 3}),
]


def named_cases() -> list[Case]:
    return [
        Case(
            f"{name} disk {radius}",
            partial(getattr(thops, name), footprint=thops.disk(radius)),
            image_peers.of_footprint(name, thops.disk(radius)),
            2,
        )
        for name, radius in [("dilation", 2), ("dilation", 7), ("median_filter", 2)]
    ]


def draw(random: Random, budget: int, index: int) -> Draw:
    group, name, largest = _GROUPS[index % len(_GROUPS)]
    ndim = random.choice([2, 2, 3])
    dtype = random.choice(_DTYPES + [torch.bool] * (name == "dilation"))
    sides = draw_image(random, ndim, budget // (2 * dtype.itemsize))
    radius = log_uniform(random, 1, min(largest[ndim], min(sides) // 2))
    footprint = thops.disk(radius, ndim)
    peers = image_peers.of_footprint(name, footprint)
    # CuPy compiles kernels for each footprint, which takes longer than the rest of the survey.
    del peers["CuPy"]
    return Draw(
        group,
        f"{name}(footprint=disk({radius}, {ndim}))",
        partial(getattr(thops, name), footprint=footprint),
        peers,
        (count_to_fill(random, budget, 2 * dtype.itemsize * torch.Size(sides).numel()), *sides),
        dtype,
        (1, *footprint.shape),
        labels=2 * (dtype == torch.bool),
    )
