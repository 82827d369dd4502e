"""Masks for the operators on regions, from friendly ones to those that slow simple methods."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

import thops

PATTERNS = ["noise", "blobs", "specks", "two holes", "checkerboard", "spiral", "comb"]


def _spiral(height: int, width: int, device: torch.device) -> Tensor:
    y = torch.arange(height, device=device)[:, None]
    x = torch.arange(width, device=device)
    ring = torch.minimum(torch.minimum(y, height - 1 - y), torch.minimum(x, width - 1 - x))
    # Each ring is cut below its first corner, and bridged to the next.
    return (ring % 2 == 0) ^ ((x == ring) & (y == ring + 1))


def make_mask(pattern: str, shape: Sequence[int], device: torch.device, dims: int = 0) -> Tensor:
    """`dims` are those of an image, by default all."""
    sides = shape[-dims:]
    noise = torch.rand(*shape, device=device, generator=torch.Generator(device).manual_seed(0))
    if pattern == "noise":
        return noise > 0.5
    if pattern == "blobs":
        return thops.gaussian_filter(noise, None, [16 / len(sides)] * len(sides)) > 0.5
    if pattern == "specks":
        return noise > 1e-4
    steps = torch.meshgrid(*(torch.arange(side, device=device) for side in sides), indexing="ij")
    if pattern == "two holes":
        total = sum(steps, start=steps[0] * 0)
        mask = (total != 0) & (total != sum(sides) - len(sides))
    elif pattern == "checkerboard":
        mask = sum(steps[1:], start=steps[0]) % 2 == 0
    elif pattern == "spiral":
        mask = _spiral(math.prod(sides[-2:-1]), sides[-1], device).view(*sides[-2:])
    else:
        mask = (steps[-1] % 2 == 0) | (steps[0] == sides[0] - 1)
    return mask.expand(*shape).contiguous()
