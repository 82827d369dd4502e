"""Times torch's order statistics with and without thops.accelerate(), to find inputs that lose."""

import argparse
import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

import thops
from thops._bench.timing import Call, microseconds

Operation = Callable[[Tensor], object]


class Inputs(NamedTuple):
    dtype: torch.dtype
    data: str
    dim: int

    def __str__(self) -> str:
        layout = "columns" if self.dim == 0 else "rows"
        return f"{str(self.dtype).removeprefix('torch.')}/{self.data}/{layout}"

    def make(self, slices: int, length: int, device: str) -> Tensor:
        x = torch.randn(slices, length, device=device)
        if self.data == "few":
            x = x.round()
        elif not self.dtype.is_floating_point:
            x = torch.randint_like(x, min(torch.iinfo(self.dtype).max, 1 << 24))
        if self.data == "sorted":
            x = x.sort().values
        return (x.T if self.dim == 0 else x).contiguous().to(self.dtype)


INPUTS = [
    Inputs(dtype, data, dim)
    for dtype, data in [
        (torch.float32, "random"),
        (torch.float32, "few"),
        (torch.float32, "sorted"),
        (torch.bfloat16, "random"),
        (torch.float64, "random"),
        (torch.int64, "random"),
        (torch.uint8, "random"),
    ]
    for dim in (1, 0)
]


def operations(inputs: Inputs, length: int, device: str) -> Iterator[tuple[str, Operation]]:
    dim = inputs.dim
    yield "mode", partial(torch.mode, dim=dim)
    yield "median", partial(torch.median, dim=dim)
    yield "nanmedian", partial(torch.nanmedian, dim=dim)
    yield "kthvalue 1", partial(torch.kthvalue, k=1, dim=dim)
    counts = {1, 8, 64, 256, 1024, 2048, 4096, length // 16, length // 4, length // 2, length}
    for k in sorted(k for k in counts if 1 <= k <= length):
        yield f"topk {k}", partial(torch.topk, k=k, dim=dim)
        if k >= min(256, length // 16):
            yield f"topk {k} unsorted", partial(torch.topk, k=k, dim=dim, sorted=False)
    if inputs.dtype in (torch.float32, torch.float64):
        for count in (1, 2, 4, 8, 16, 99):
            q = torch.linspace(0.1, 0.9, count, dtype=inputs.dtype, device=device)
            yield f"quantile {count}", partial(torch.quantile, q=q, dim=dim)


def shapes(device: str) -> Iterator[tuple[int, int]]:
    for log_total in (8, 15, 18, 22, 24) if device == "cuda" else (8, 15, 20):
        total = 1 << log_total
        lengths = {4, 32, 256, 1024, 2048, 8192, 1 << 15, 50_000, 1 << 17, total}
        yield from ((total // length, length) for length in sorted(lengths) if length <= total)


def off_and_on(call: Call, device: str) -> tuple[float, float]:
    """The best times of each. A loss is measured again, since a busy moment can fake one."""
    before = after = math.inf
    for _ in range(3):
        before = min(before, microseconds(call, device, runs=3))
        with thops.accelerate():
            after = min(after, microseconds(call, device, runs=3))
        if after < 1.05 * before:
            break
    return before, after


def speed_ups_of(inputs: Inputs, device: str, listed_below: float) -> Iterator[float]:
    for slices, length in shapes(device):
        x = inputs.make(slices, length, device)
        for name, operation in operations(inputs, length, device):
            if name == "mode" and device == "cuda" and length > 2048 and slices > 32:
                continue  # torch takes a slice at a time
            before, after = off_and_on(partial(operation, x), device)
            if before / after < listed_below:
                figures = f"{before:9.1f} {after:9.1f} {before / after:6.2f}"
                print(f"  {slices:8} of {length:<8} {name:24}{figures}", flush=True)
            yield before / after


def summary(speed_ups: list[float]) -> str:
    mean = statistics.geometric_mean(speed_ups)
    return (
        f"{len(speed_ups)} cases; speed-up: geometric mean {mean:.2f}, worst {min(speed_ups):.2f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--below", type=float, default=0.9, help="list speed-ups below this")
    parser.add_argument("--inputs", default="", help="only those whose name has this, as in /rows")
    options = parser.parse_args()
    chosen = [inputs for inputs in INPUTS if options.inputs in str(inputs)]
    if not chosen:
        parser.error(f"--inputs must be part of one of {', '.join(map(str, INPUTS))}")
    everything = []
    for inputs in chosen:
        print(inputs)
        speed_ups = list(speed_ups_of(inputs, options.device, options.below))
        print(f"  {summary(speed_ups)}", flush=True)
        everything += speed_ups
    print(f"In all, {summary(everything)}")

    x = torch.randn(8, 8, device=options.device)
    with thops.accelerate():
        routed = microseconds(partial(torch.median, x, 1), options.device)
    direct = microseconds(partial(torch.ops.thops.median.dim, x, 1), options.device)
    print(f"A small median, usec: {routed:.1f} through torch, {direct:.1f} directly")


if __name__ == "__main__":
    main()
