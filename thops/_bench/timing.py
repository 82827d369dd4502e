"""The timer of `thops bench` and the scripts in details/."""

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


def taking_turns(calls: Sequence[Call], device: str, runs: int = 5) -> list[float]:
    """Each call's median of some runs, after a warm-up. A busy moment touches all calls alike.

    A run lasts about 2 ms, or one call. A call that takes over 0.2 s gets a single run.
    """
    for call in calls:
        _mean_microseconds(call, device, 1)
    once = [_mean_microseconds(call, device, 1) for call in calls]
    times: list[list[float]] = [[] if first < 200_000 else [first] for first in once]
    for _ in range(runs):
        for call, first, own in zip(calls, once, times, strict=True):
            if first < 200_000:
                own.append(_mean_microseconds(call, device, max(1, round(2000 / first))))
    return [statistics.median(own) for own in times]


def microseconds(call: Call, device: str, runs: int = 5) -> float:
    return taking_turns([call], device, runs)[0]


def brief_microseconds(call: Call, device: str, is_warm: bool = False) -> float:
    """For hundreds of calls: the median of three runs of 1 ms, or fewer calls if it is slow."""
    if not is_warm:
        call()
    if device == "cuda":
        torch.cuda.synchronize()
    first = _mean_microseconds(call, device, 1)
    if first > 10_000:
        return first if first > 100_000 else min(first, _mean_microseconds(call, device, 1))
    loops = max(1, round(1000 / first))
    return statistics.median(_mean_microseconds(call, device, loops) for _ in range(3))
