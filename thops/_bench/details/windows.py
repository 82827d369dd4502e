"""Times filters with large windows and awkward shapes, and looks for cliffs between medians."""

import argparse
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor

from thops._bench.details.filters import image, row
from thops._bench.filter_peers import Job
from thops._bench.filters import run_filter
from thops._bench.timing import Call, brief_microseconds

SIDES = [*range(3, 35, 2), 45, 47, 61, 63, 89, 91, 121, 123, 127, 129, 253, 255]


def with_backward(job: Job, x: Tensor) -> Call:
    leaf = x.detach().requires_grad_()
    return lambda: torch.autograd.grad(run_filter(job, leaf), leaf, x)


def times_of(jobs: Sequence[Job], x: Tensor) -> list[float]:
    calls = [partial(run_filter, job, x) for job in jobs]
    if x.is_cuda:
        # Their kernels compile side by side.
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda call: call().shape, calls))
    return [brief_microseconds(call, x.device.type) for call in calls]


def by_size(label: str, name: str, sizes: Sequence[int], x: Tensor, ndim: int = 2) -> list[float]:
    times = times_of([Job(name, size, ndim) for size in sizes], x)
    cells = (f"{size}: {time:,.0f}" for size, time in zip(sizes, times, strict=True))
    print(f"  {label:14}", *cells, sep="  ", flush=True)
    return times


def named_calls(device: str, side: int) -> None:
    make = partial(image, dtype=torch.float32, device=device)
    square = make((side, side))
    holed = square.clone()
    holed.view(-1)[::64] = torch.nan
    signals = square.view(side // 16, -1)
    print(f"{side} x {side} float32, or as many pixels")
    by_size("gaussian", "gaussian", [33, 129, 401], square)
    by_size("box", "box", [15, 101, 301, 1001], square)
    by_size("max", "max", [7, 101, 1001], square)
    by_size("max, NaNs", "max", [101], holed)
    by_size("max of 8 x 8", "max", [7], square.view(-1, 8, 8))
    by_size("median, 1-D", "median", [101, 1001, 10_001], signals, ndim=1)
    by_size("median, 3-D", "median", [3, 5], square.view(-1, 256, 256), ndim=3)

    batch = make((side // 64, 3, 512, 512))
    print(*batch.shape, sep=" x ")
    by_size("gaussian", "gaussian", [11], batch)
    by_size("channels last", "gaussian", [11], batch.to(memory_format=torch.channels_last))
    by_size("sides of 511", "gaussian", [11], make((len(batch), 3, 511, 511)))
    jobs = [Job("gaussian", 11), Job("box", 101), Job("median", 5), Job("max", 7)]
    row(
        "with backward",
        {f"{job.name} {job.size}": with_backward(job, batch) for job in jobs},
        device,
    )


def median_ladder(device: str, side: int) -> None:
    for dtype in (torch.float32, torch.uint8):
        print(f"Medians of {side} x {side}, {dtype}")
        for data in ("random", "few"):
            times = by_size(data, "median", SIDES, image((side, side), dtype, device, data))
            steps = [
                (after / before, size)
                for (size, before), (next_size, after) in pairwise(zip(SIDES, times, strict=True))
                if next_size == size + 2
            ]
            excesses = [(time / min(times[i:]), SIDES[i]) for i, time in enumerate(times)]
            print("    One size up costs at most {:.2f}x, from {}.".format(*max(steps)), end=" ")
            print("Against a larger window, at most {:.2f}x, at {}.".format(*max(excesses)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    side = 4096 if device == "cuda" else 1024
    print(f"Microseconds on {device}, by the side of the window")
    named_calls(device, side)
    median_ladder(device, side)


if __name__ == "__main__":
    main()
