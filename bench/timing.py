"""The timer of the Python benchmarks."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch

Call = Callable[[], object]


def _mean_microseconds(call: Call, device: str, loops: int) -> float:
    start = time.perf_counter()
    for _ in range(loops):
        call()
    if device == "cuda":
        torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6 / loops


def taking_turns(calls: Sequence[Call], device: str) -> list[float]:
    """Each call's median of five runs, after a warm-up. A busy moment touches all calls alike.

    A run lasts about 2 ms, or one call. A call that takes over 0.2 s gets a single run.
    """
    for call in calls:
        _mean_microseconds(call, device, 1)
    once = [_mean_microseconds(call, device, 1) for call in calls]
    runs: list[list[float]] = [[] if first < 200_000 else [first] for first in once]
    for _ in range(5):
        for call, first, times in zip(calls, once, runs, strict=True):
            if first < 200_000:
                times.append(_mean_microseconds(call, device, max(1, round(2000 / first))))
    return [statistics.median(times) for times in runs]


def microseconds(call: Call, device: str) -> float:
    return taking_turns([call], device)[0]
