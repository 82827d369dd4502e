"""Times selection where the Google Benchmark suite cannot: against NumPy, and for many results."""

from functools import partial

import numpy as np
import torch

import thops
from thops._bench.timing import microseconds

SHAPES = [
    ((128, 256, 256), 2),
    ((256, 256, 128), 0),
    ((4096, 4096), 1),
    ((64, 131072), 1),
    ((2**24,), 0),
    ((9, 2**20), 0),
]


def against_numpy() -> None:
    threads = torch.get_num_threads()
    print(f"median in usec: numpy.partition, thops on 1 thread, thops on {threads}")
    for shape, dim in SHAPES:
        x = torch.randn(shape)
        times = [microseconds(partial(np.partition, x.numpy(), (shape[dim] - 1) // 2, dim), "cpu")]
        for count in (1, threads):
            torch.set_num_threads(count)
            times.append(microseconds(partial(thops.median, x, dim), "cpu"))
        print(shape, dim, *map(round, times))


def many_results() -> None:
    print("CUDA in usec: torch, thops")
    for shape in [(4096, 4096), (2**24,)]:
        x = torch.randn(shape, device="cuda")
        calls: list[tuple[str, str, object]] = [
            (f"{n} quantiles", "quantile", torch.linspace(0.01, 0.99, n, device="cuda"))
            for n in (5, 99)
        ]
        calls += [(f"topk {k}", "topk", k) for k in (shape[-1] // 16, shape[-1] // 2)]
        for label, name, argument in calls:
            functions = [
                partial(getattr(library, name), x, argument, -1) for library in (torch, thops)
            ]
            print(shape, label, *(round(microseconds(f, "cuda")) for f in functions))


if __name__ == "__main__":
    against_numpy()
    if torch.cuda.is_available():
        many_results()
