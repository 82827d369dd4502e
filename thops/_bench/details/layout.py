"""Times permute beside torch's, both into `out`, as multiples of a plain copy of the same bytes."""

import argparse
import math
import random
import statistics
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import torch

import thops
from thops._bench.timing import Call, taking_turns


class Case(NamedTuple):
    dtype: torch.dtype
    dims: tuple[int, ...]
    cuda_shape: tuple[int, ...]
    cpu_shape: tuple[int, ...]


USUAL = [
    Case(torch.float32, (1, 0), (8192, 8192), (4096, 4096)),
    Case(torch.float16, (1, 0), (16384, 8192), (8192, 4096)),
    Case(torch.uint8, (1, 0), (16384, 16384), (8192, 8192)),
    Case(torch.complex128, (1, 0), (4096, 4096), (2048, 2048)),
    Case(torch.float32, (1, 0), (8191, 8193), (4095, 4097)),
    Case(torch.float32, (0, 2, 3, 1), (64, 256, 56, 56), (16, 256, 56, 56)),
    Case(torch.uint8, (0, 3, 1, 2), (32, 1080, 1920, 3), (8, 1080, 1920, 3)),
    Case(torch.bfloat16, (0, 2, 1, 3), (16, 2048, 32, 128), (4, 2048, 32, 128)),
    Case(torch.float32, (5, 3, 1, 4, 0, 2), (20,) * 6, (16,) * 6),
]
AWKWARD = [
    Case(torch.uint8, (0, 2, 3, 1), (32, 3, 1080, 1920), (8, 3, 1080, 1920)),
    Case(torch.uint8, (1, 0), (10004, 20004), (5004, 10004)),
    Case(torch.uint8, (1, 0), (16383, 16385), (8191, 8193)),
    Case(torch.float16, (1, 0), (16383, 8193), (8191, 4097)),
    Case(torch.uint8, (1, 0, 2), (8192, 8192, 3), (4096, 4096, 3)),
    Case(torch.float32, (0, 2, 1), (1 << 21, 5, 6), (1 << 19, 5, 6)),
    Case(torch.float32, (1, 0), (512, 512), (512, 512)),
    Case(torch.float32, (1, 0), (32, 32), (32, 32)),
]


def random_cases(count: int, dtype: torch.dtype) -> Iterator[Case]:
    generator = random.Random(0)
    for index in range(count):
        rank = 2 + index % 7
        dims = list(range(rank))
        while dims == sorted(dims):
            generator.shuffle(dims)
        weights = [generator.uniform(1, 3) for _ in dims]
        cuda_shape, cpu_shape = (
            tuple(round((size / dtype.itemsize) ** (w / sum(weights))) for w in weights)
            for size in (2**27, 2**25)
        )
        yield Case(dtype, tuple(dims), cuda_shape, cpu_shape)


class Result(NamedTuple):
    label: str
    copy: float
    aten: float
    ours: float


def measure(case: Case, device: str) -> Result:
    shape = case.cuda_shape if device == "cuda" else case.cpu_shape
    count = math.prod(shape) * case.dtype.itemsize
    words = torch.empty(-(-count // 8), dtype=torch.int64, device=device).random_()
    x = words.view(torch.uint8)[:count].view(case.dtype).view(shape)
    shape = tuple(shape[dim] for dim in case.dims)
    # An output each, or one call would find it in the cache, or not, as the call before left it.
    copied, theirs, ours = torch.empty_like(words), x.new_empty(shape), x.new_empty(shape)
    calls: list[Call] = [
        partial(copied.copy_, words),
        lambda: theirs.copy_(x.permute(case.dims)),
        partial(thops.permute, x, case.dims, out=ours),
    ]
    label = f"{tuple(x.shape)} {str(case.dtype).removeprefix('torch.')} {case.dims}"
    return Result(label, *taking_turns(calls, device))


def report(title: str, cases: list[Case], device: str, *, each: bool) -> None:
    print(f"\n{title}: usec of a copy; torch and thops as multiples of it")
    results = [measure(case, device) for case in cases]
    for label, copy, aten, ours in results if each else []:
        print(f"{copy:9.1f} {aten / copy:6.2f} {ours / copy:6.2f}  {label}")
    of_copy = [result.ours / result.copy for result in results]
    speed_ups = [result.aten / result.ours for result in results]
    print(
        f"of a copy: geometric mean {statistics.geometric_mean(of_copy):.2f}, median "
        f"{statistics.median(of_copy):.2f}, worst {max(of_copy):.2f} for "
        f"{results[of_copy.index(max(of_copy))].label}\n"
        f"speed-up over torch: geometric mean {statistics.geometric_mean(speed_ups):.2f}, median "
        f"{statistics.median(speed_ups):.2f}, worst {min(speed_ups):.2f} for "
        f"{results[speed_ups.index(min(speed_ups))].label}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--random", type=int, default=70, help="random permutations per dtype")
    options = parser.parse_args()
    report("Usual cases", USUAL, options.device, each=True)
    report("Awkward cases", AWKWARD, options.device, each=True)
    for dtype in (torch.float32, torch.float16, torch.uint8) if options.random > 0 else ():
        cases = list(random_cases(options.random, dtype))
        report(f"Random permutations of rank 2 to 8, {dtype}", cases, options.device, each=False)


if __name__ == "__main__":
    main()
