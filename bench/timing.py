"""The timer of the Python benchmarks."""

import statistics
import time
from collections.abc import Callable

import torch


def microseconds(call: Callable[[], object], device: str) -> float:
    """The median of five runs, after a warm-up."""

    def run(loops: int) -> float:
        start = time.perf_counter()
        for _ in range(loops):
            call()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / loops

    run(1)
    return statistics.median(run(10 if device == "cuda" else 1) for _ in range(5))
