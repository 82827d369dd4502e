"""The benchmarks of regions. A drawn mask is noise, which has the most regions."""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

import thops
from thops._bench import image_peers
from thops._bench.cases import Case, Draw
from thops._bench.inputs import count_to_fill, draw_image


def _on_mask(function: Callable[[Tensor], Any], x: Tensor) -> Any:
    return function(x > 128)


def named_cases() -> list[Case]:
    """The pixels above 128 are the mask. Making it takes part of the time of thops alone."""
    return [
        Case(
            name,
            partial(_on_mask, getattr(thops, name)),
            {key: partial(_on_mask, peer) for key, peer in peers.items()},
            2,
        )
        for name, peers in [
            ("label", image_peers.of_label(2)),
            ("distance_transform", image_peers.of_distances(2)),
        ]
    ]


def draw(random: Random, budget: int, index: int) -> Draw:
    ndim = random.choice([1, 2, 2, 3])
    pixel_bytes = 1 + 4
    sides = draw_image(random, ndim, budget // pixel_bytes)
    shape = (count_to_fill(random, budget, pixel_bytes * torch.Size(sides).numel()), *sides)
    if index % 2 == 0:
        connectivity = random.randint(1, ndim)
        group, call = "label", f"label(ndim={ndim}, connectivity={connectivity})"
        ours: Callable[[Tensor], object] = partial(
            thops.label, ndim=ndim, connectivity=connectivity
        )
        peers = image_peers.of_label(ndim, connectivity)
    else:
        group, call = "distance_transform", f"distance_transform(ndim={ndim})"
        ours = partial(thops.distance_transform, ndim=ndim)
        peers = image_peers.of_distances(ndim)
    return Draw(group, call, ours, peers, shape, torch.bool, (1, *sides), labels=2)
