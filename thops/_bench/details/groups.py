"""Times index_add and medians by group beside torch's atomics and its deterministic path."""

import argparse
from functools import partial

import torch

import thops
from thops._bench.groups import index_of
from thops._bench.timing import Call, brief_microseconds

# The shape and dtype of the source, and the number of groups
JOBS = [
    ((2**21, 64), torch.float32, 2**17),
    ((2**21, 64), torch.float32, 64),
    ((65_536, 4096), torch.bfloat16, 8192),
    ((2**24,), torch.float32, 1000),
    ((2**24,), torch.float32, 2**20),
    ((2**20,), torch.float32, 65_536),
]
COLUMNS = ["read", "torch", "determ.", "thops", "planned", "median", "mode"]


def _deterministically(call: Call) -> object:
    torch.use_deterministic_algorithms(True)
    try:
        return call()
    finally:
        torch.use_deterministic_algorithms(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    print(f"{'Microseconds on ' + device:46}", *(f"{column:>8}" for column in COLUMNS))
    for shape, dtype, count in JOBS:
        x = torch.randn(shape, dtype=dtype, device=device)
        totals = x.new_zeros(count, *shape[1:])
        for spread, power in [("even", 1), ("skewed", 8)]:
            index = index_of(len(x), count, power, x.device)
            theirs = partial(torch.index_add, totals, 0, index, x)
            calls: list[Call] = [
                partial(thops.sum, x),
                theirs,
                partial(_deterministically, theirs),
                partial(thops.index_add, totals, 0, index, x),
                partial(thops.index_add, totals, 0, thops.Groups(index, count), x),
                partial(thops.group_reduce, x, index, "median", count=count),
                partial(thops.group_reduce, x, index, "mode", count=count),
            ]
            label = f"{shape} {str(dtype).removeprefix('torch.')}, {count} {spread}"
            times = (brief_microseconds(call, device) for call in calls)
            print(f"{label:46}", *(f"{time:8,.0f}" for time in times), flush=True)


if __name__ == "__main__":
    main()
