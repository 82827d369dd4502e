"""Times reductions on the GPU, on shapes from sampling, routing, calibration and segmentation."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import thops
from thops._bench.timing import brief_microseconds, microseconds

# Inputs take turns until they have this many bytes, so that none stays in L2.
_ROTATED_BYTES = 200_000_000
_MOST_INPUTS = 12


@dataclass(frozen=True)
class Job:
    name: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    call: Callable[[Any, Tensor], object]  # takes torch or thops

    def make_input(self) -> Tensor:
        if self.dtype.is_floating_point:
            return torch.randn(self.shape, dtype=self.dtype, device="cuda")
        return torch.randint(14, self.shape, dtype=self.dtype, device="cuda")


def topk(k: int, shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> Job:
    return Job(f"topk {k}", shape, dtype, lambda library, x: library.topk(x, k))


def quantiles(count: int) -> Job:
    q = torch.arange(1, count + 1, device="cuda") / (count + 1)
    return Job(
        f"{count} quantiles", (2**24,), torch.float32, lambda library, x: library.quantile(x, q)
    )


def jobs() -> list[Job]:
    single, half, features = torch.float32, torch.bfloat16, (64, 256, 56, 56)
    return [
        topk(50, (1, 128256)),
        topk(50, (64, 151936), half),
        topk(20, (1024, 128256), half),
        topk(2048, (256, 131072)),
        topk(10, (4096, 100000)),
        topk(8, (16384, 256), half),
        topk(2**22, (2**26,)),
        Job("median", (2**24,), single, lambda library, x: library.median(x)),
        Job("median", (2**28,), half, lambda library, x: library.median(x)),
        Job("median, dim 0", (131072, 512), single, lambda library, x: library.median(x, 0)),
        *map(quantiles, (5, 99, 1001)),
        Job("mode", (4096, 4096), single, lambda library, x: library.mode(x)),
        Job("mode, dim 0", (7, 256, 256, 256), torch.uint8, lambda library, x: library.mode(x, 0)),
        Job("mean, dims 2, 3", features, half, lambda library, x: library.mean(x, (2, 3))),
        Job("var, dims 0, 2, 3", features, half, lambda library, x: library.var(x, (0, 2, 3))),
    ]


def replayed_microseconds(call: Callable[[Tensor], object], inputs: Sequence[Tensor]) -> float:
    call(inputs[0])
    graph: Any = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for x in inputs:
            call(x)
    return microseconds(graph.replay, "cuda") / len(inputs)


def time_job(job: Job) -> tuple[float, float]:
    """Some of torch's operators synchronise, so it is called directly."""
    count = math.ceil(_ROTATED_BYTES / (math.prod(job.shape) * job.dtype.itemsize))
    inputs = [job.make_input() for _ in range(min(count, _MOST_INPUTS))]
    return (
        brief_microseconds(lambda: job.call(torch, inputs[0]), "cuda"),
        replayed_microseconds(lambda x: job.call(thops, x), inputs),
    )


def time_pruning() -> tuple[float, float]:
    """The weights and biases are those of GPT-2's twelve blocks."""
    layers = [(768, 2304), (768, 768), (768, 3072), (3072, 768)] * 12
    weights = [
        torch.randn(shape, device="cuda") for layer in layers for shape in (layer, layer[1:])
    ]
    k = sum(map(torch.numel, weights)) // 2

    def after_copies() -> object:
        return thops.kthvalue(torch.cat([each.abs().view(-1) for each in weights]), k)

    return (
        microseconds(after_copies, "cuda"),
        microseconds(lambda: thops.kthvalue(weights, k, magnitude=True), "cuda"),
    )


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    print("usec: torch, thops")
    for job in jobs():
        print(
            job.name, job.shape, job.dtype, *(f"{time:,.0f}" for time in time_job(job)), flush=True
        )
    print("pruning threshold, usec: after abs and cat, in place", *map(round, time_pruning()))


if __name__ == "__main__":
    main()
