"""The benchmarks of histograms."""

from functools import partial
from random import Random

import torch
from torch import Tensor

import thops
from thops._bench.cases import Case, Draw, always
from thops._bench.inputs import count_to_fill, log_uniform


def _histogram(bins: int, x: Tensor) -> Tensor:
    counts: Tensor = thops.histogram(x, bins, range=(-4, 4))[0]
    return counts


def _histc(bins: int, x: Tensor) -> Tensor:
    return torch.histc(x, bins, -4, 4).long()


def named_cases() -> list[Case]:
    return [Case("histogram", partial(_histogram, 2048), {"ATen": always(partial(_histc, 2048))})]


def draw(random: Random, budget: int, index: int) -> Draw:
    counts_indices = index % 2 == 1
    dtype = random.choice(
        [torch.int32, torch.int64] if counts_indices else [torch.float32, torch.float64]
    )
    count = count_to_fill(random, budget, dtype.itemsize)
    bins = log_uniform(random, 2, min(count // 16, 2**17))
    if counts_indices:
        peers = {"ATen": always(torch.bincount)}
        ours = partial(thops.bincount, size=bins)
        return Draw(
            "histograms", f"bincount(size={bins})", ours, peers, (count,), dtype, (1,), bins
        )
    peers = {"ATen": always(partial(_histc, bins))}
    return Draw(
        "histograms", f"histogram({bins})", partial(_histogram, bins), peers, (count,), dtype, (1,)
    )
