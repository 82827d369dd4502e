"""Times torch's order statistics with and without thops.accelerate(), to find inputs that lose."""

import argparse
import statistics
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import thops
from thops._bench.timing import microseconds

Operation = Callable[[Tensor], object]


def operations(length: int, device: str) -> Iterator[tuple[str, Operation]]:
    yield "mode", lambda x: x.mode(-1)
    yield "median", lambda x: x.median(-1)
    yield "nanmedian", lambda x: x.nanmedian(-1)
    yield "kthvalue 1", lambda x: x.kthvalue(1)
    for k in sorted({1, 8, 256, length // 16, length // 2, length} & set(range(1, length + 1))):
        yield f"topk {k}", partial(torch.topk, k=k)
        if k >= length // 16:
            yield f"topk {k} unsorted", partial(torch.topk, k=k, sorted=False)
    for count in (1, 4, 16, 99):
        q = torch.linspace(0.1, 0.9, count, device=device)
        yield f"quantile {count}", partial(torch.quantile, q=q, dim=-1)


def shapes(device: str) -> Iterator[tuple[int, int]]:
    for total in (1 << 8, 1 << 15, 1 << (22 if device == "cuda" else 20)):
        lengths = {4, 32, 256, 2048, 1 << 15, 1 << 17, total}
        yield from ((total // length, length) for length in sorted(lengths) if length <= total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--below", type=float, default=0.9, help="list speed-ups below this")
    options = parser.parse_args()
    speed_ups = []
    for shape in shapes(options.device):
        x = torch.randn(shape, device=options.device)
        for name, operation in operations(shape[1], options.device):
            if name == "mode" and options.device == "cuda" and shape[1] > 2048 and shape[0] > 32:
                continue  # torch takes a slice at a time
            call = partial(operation, x)
            before = microseconds(call, options.device, runs=3)
            with thops.accelerate():
                after = microseconds(call, options.device, runs=3)
            speed_ups.append(before / after)
            if before / after < options.below:
                print(
                    f"{shape!s:16}{name:24}{before:10.1f}{after:10.1f}{before / after:7.2f}",
                    flush=True,
                )
    print(
        f"{len(speed_ups)} cases; speed-up: geometric mean "
        f"{statistics.geometric_mean(speed_ups):.2f},"
        f" worst {min(speed_ups):.2f}"
    )

    x = torch.randn(8, 8, device=options.device)
    with thops.accelerate():
        routed = microseconds(partial(torch.median, x, 1), options.device)
    direct = microseconds(partial(torch.ops.thops.median.dim, x, 1), options.device)
    print(f"A small median, usec: {routed:.1f} through torch, {direct:.1f} directly")


if __name__ == "__main__":
    main()
