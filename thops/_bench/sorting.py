"""The benchmarks of sort and unique."""

from functools import partial
from random import Random

import torch

import thops
from thops._bench.cases import Case, Draw, always
from thops._bench.inputs import DTYPES, count_to_fill, log_uniform
from thops._bench.reductions import draw_along, with_results_along_rows


def named_cases() -> list[Case]:
    return [with_results_along_rows("sort", 4), with_results_along_rows("argsort", 3)]


def draw(random: Random, budget: int, index: int) -> Draw:
    if index % 3 < 2:
        return draw_along(
            random, budget, "sort", random.choice(["sort", "sort", "argsort"]), DTYPES
        )
    dtype = random.choice([torch.int64, torch.int32, torch.float32])
    count = count_to_fill(random, budget, dtype.itemsize + torch.int64.itemsize)
    labels = log_uniform(random, 2, count // 8)
    ours, theirs = (
        partial(library.unique, return_inverse=True, return_counts=True)
        for library in (thops, torch)
    )
    call = "unique(return_inverse=True, return_counts=True)"
    return Draw("unique", call, ours, {"ATen": always(theirs)}, (count,), dtype, (1,), labels)
