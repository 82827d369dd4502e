"""Times sorts, scans, unique and histograms on shapes from real jobs, beside torch and a copy."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import thops
from thops._bench.timing import brief_microseconds

# A label, the input, and its call by either library
Job = tuple[str, Tensor, Callable[[Any, Tensor], object]]


def _along(name: str, dim: int, library: Any, x: Tensor) -> object:
    return getattr(library, name)(x, dim=dim)


def _unique(dim: int | None, library: Any, x: Tensor) -> object:
    return library.unique(x, return_inverse=True, return_counts=True, dim=dim)


def _histogram(library: Any, x: Tensor) -> object:
    return (
        torch.histc(x, 2048, -4, 4) if library is torch else thops.histogram(x, 2048, range=(-4, 4))
    )


def jobs(device: str) -> Iterator[Job]:
    """The CPU's inputs are an eighth of the GPU's."""
    part = 1 if device == "cuda" else 8

    def noise(first: int, *others: int) -> Tensor:
        return torch.randn(first // part, *others, device=device)

    def labels(count: int, first: int, *others: int) -> Tensor:
        return torch.randint(count, (first // part, *others), device=device)

    yield "sort, dim 0", noise(4096, 4096), partial(_along, "sort", 0)
    for shape in [(4096, 4096), (32768, 256), (2**20, 16), (64, 151_936), (2**24,)]:
        yield "sort", noise(*shape), partial(_along, "sort", -1)
    yield "sort", noise(64, 151_936).bfloat16(), partial(_along, "sort", -1)
    for shape in [(4096, 4096), (2**20, 32)]:
        yield "cumsum, dim 0", noise(*shape), partial(_along, "cumsum", 0)
    for shape in [(4096, 4096), (2**20, 16), (2**24,)]:
        yield "cumsum", noise(*shape), partial(_along, "cumsum", -1)
    for count in (1000, 2**30, 2**62):
        yield f"unique below {count:.0e}", labels(count, 2**24), partial(_unique, None)
    yield "unique rows", labels(200, 2**22, 3).int(), partial(_unique, 0)
    yield "histogram", noise(2**26), _histogram
    yield "histogram of zeros", noise(2**26).zero_(), _histogram


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    print(f"{'Microseconds on ' + device:48}{'copy':>10}{'torch':>12}{'thops':>10}")
    for label, x, call in jobs(device):
        calls = (
            partial(torch.empty_like(x).copy_, x),
            partial(call, torch, x),
            partial(call, thops, x),
        )
        copy, theirs, ours = (brief_microseconds(each, device) for each in calls)
        described = f"{tuple(x.shape)} {str(x.dtype).removeprefix('torch.')}"
        print(f"{label:22}{described:26}{copy:10,.0f}{theirs:12,.0f}{ours:10,.0f}", flush=True)


if __name__ == "__main__":
    main()
