"""The benchmarks of reductions by group. The time of sorting the index is included."""

import functools
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

import thops
from thops._bench.cases import Case, Draw, always
from thops._bench.inputs import FLOATS, count_to_fill, draw_size, log_uniform

_IN_TORCH = {"mean": "mean", "max": "amax"}


@functools.lru_cache(maxsize=2)
def index_of(rows: int, groups: int, power: int, device: torch.device) -> Tensor:
    """A higher power crowds the rows into the first groups."""
    generator = None if device.type == "meta" else torch.Generator(device).manual_seed(0)
    shares = torch.rand(rows, generator=generator, device=device, dtype=torch.float64)
    return (groups * shares**power).long()


def _index_add(library: Any, groups: int, power: int, x: Tensor) -> Tensor:
    index = index_of(len(x), groups, power, x.device)
    totals: Tensor = library.index_add(x[:groups], 0, index, x)
    return totals


def _group_reduce(reduce: Any, groups: int, power: int, x: Tensor) -> Tensor:
    return thops.group_reduce(x, index_of(len(x), groups, power, x.device), reduce, count=groups)


def _scatter_reduce(reduce: str, groups: int, power: int, x: Tensor) -> Tensor:
    index = index_of(len(x), groups, power, x.device).view(-1, 1).expand_as(x)
    empty = x.new_full((groups, x.size(1)), torch.nan)
    return empty.scatter_reduce_(0, index, x, reduce, include_self=False)


def _in_sixteens(library: Any, x: Tensor) -> Tensor:
    return _index_add(library, max(len(x) // 16, 1), 1, x)


def named_cases() -> list[Case]:
    ours, theirs = (partial(_in_sixteens, library) for library in (thops, torch))
    return [Case("index_add", ours, {"ATen": always(theirs)})]


def draw(random: Random, budget: int, index: int) -> Draw:
    dtype = random.choice(FLOATS)
    width = draw_size(random, 2, 4096) if random.random() < 0.8 else 1
    rows = max(count_to_fill(random, budget, width * dtype.itemsize + torch.int64.itemsize), 8)
    groups, power = log_uniform(random, 2, rows // 4), random.choice([1, 8])
    into = f"{groups} {'even' if power == 1 else 'skewed'} groups"
    drawn = partial(
        Draw,
        shape=(rows, width),
        dtype=dtype,
        smallest_shape=(groups, width),
        index_bytes=rows * torch.int64.itemsize,
    )
    if index % 3 == 0:
        ours, theirs = (partial(_index_add, library, groups, power) for library in (thops, torch))
        peers = {"ATen": always(theirs)}
        return drawn("index_add", f"index_add({into})", ours, peers)
    names = ["mean", "var", "max", "logsumexp"] if index % 3 == 1 else ["median", "mode"]
    reduce = random.choice(names)
    peers = {}
    if reduce in _IN_TORCH:
        peers["ATen"] = always(partial(_scatter_reduce, _IN_TORCH[reduce], groups, power))
    ours = partial(_group_reduce, reduce, groups, power)
    group = "folds of groups" if index % 3 == 1 else "median, mode of groups"
    return drawn(group, f"group_reduce({reduce}, {into})", ours, peers)
