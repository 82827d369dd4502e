"""Times the CPU's median against NumPy, which the Google Benchmark suite cannot."""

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


if __name__ == "__main__":
    against_numpy()
