"""Asks the routers what they do, so that no test copies their thresholds."""

import re
from itertools import pairwise

import torch

from support import ROOT
from thops._strategies import watching


def all_strategies(device):
    sources = (path for path in (ROOT / "csrc" / device).rglob("*") if path.is_file())
    pattern = rf'\.name = "({device}/\w+/\w+)"'
    return sorted({name for path in sources for name in re.findall(pattern, path.read_text())})


def strategies_of(call, *arguments):
    with watching() as taken:
        call(*arguments)
    return taken


def shape_of(slices, length, dim):
    return (length, slices) if dim == 0 else (slices, length)


def lengths_around_changes(reduce, dtype, device, slices, dim, longest):
    """The last length before each change of strategy of reduce(x, dim), and the first after it."""

    def chosen(length):
        x = torch.zeros(shape_of(slices, length, dim), dtype=dtype, device=device)
        return strategies_of(reduce, x, dim)

    def changes(low, high):
        if low[1] == high[1]:
            return []
        if high[0] == low[0] + 1:
            return [low[0], high[0]]
        length = (low[0] + high[0]) // 2
        middle = length, chosen(length)
        return changes(low, middle) + changes(middle, high)

    grid = [(2**power, chosen(2**power)) for power in range(1, longest.bit_length())]
    return sorted({length for pair in pairwise(grid) for length in changes(*pair)})
