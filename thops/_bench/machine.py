"""Describes the machine, measures its ceilings, and notices when it is busy."""

import ctypes
import hashlib
import os
import re
import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch

from thops._bench.timing import microseconds, taking_turns
from thops._library import show_config

_PROBE_SECONDS = 0.1
# An idle machine gives over 0.95 of its cores, and repeats a copy within a fifth.
_LEAST_SHARE_OF_CORES = 0.8
_WIDEST_SPREAD = 1.5


def describe(devices: Sequence[str]) -> dict[str, str]:
    machine = dict(line.split(": ", 1) for line in show_config().splitlines())
    machine["torch"] = str(torch.__version__)
    listing = Path("/proc/cpuinfo")
    if listing.exists() and (model := re.search(r"model name\s*: (.*)", listing.read_text())):
        machine["CPU"] = model[1]
    if "cuda" in devices:
        machine["GPU"] = torch.cuda.get_device_name()
    return machine


def wake_threads() -> None:
    """The first parallel calls of a process are slow, until its threads spread over the cores."""
    taking_turns([torch.ones(1024, 1024).exp] * 16, "cpu")


def keep_freed_memory() -> None:
    """From now on, a large result reuses the pages of an earlier one, as on a GPU.

    Otherwise the C library takes new pages for some calls and not for others, and clearing those
    takes longer than most operators do.
    """
    most_mappings, trim_threshold = -4, -1  # M_MMAP_MAX and M_TRIM_THRESHOLD of malloc.h
    libc = ctypes.CDLL(None)
    libc.mallopt(most_mappings, 0)
    libc.mallopt(trim_threshold, 1 << 30)


def multiply_adds_per_microsecond(device: str) -> float:
    side = 4096 if device == "cuda" else 1024
    matrix = torch.rand(side, side, device=device)
    return side**3 / microseconds(partial(torch.mm, matrix, matrix), device)


def share_of_cores() -> float:
    """How much of the time this process runs when it keeps all of torch's threads busy."""
    threads = min(torch.get_num_threads(), len(os.sched_getaffinity(0)))
    block = bytes(1 << 20)
    start, used_before = time.perf_counter(), time.process_time()

    def spin(_: int) -> None:
        while time.perf_counter() < start + _PROBE_SECONDS:
            hashlib.sha256(block)  # it releases the interpreter's lock

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(spin, range(threads)))
    return (time.process_time() - used_before) / (time.perf_counter() - start) / threads


class LoadWatch:
    """Collects the signs that other programs are using the machine."""

    def __init__(self) -> None:
        self._shares: list[float] = []
        self._floors: dict[str, list[float]] = {}

    def probe_cores(self) -> None:
        # A low reading is repeated, so that a passing hiccup is not taken for a load.
        share = share_of_cores()
        self._shares.append(share if share >= _LEAST_SHARE_OF_CORES else share_of_cores())

    def note_floor(self, work: str, time: float) -> None:
        """The same `work` should take the same time whenever it is measured."""
        self._floors.setdefault(work, []).append(time)

    def warnings(self) -> list[str]:
        signs = []
        if (share := min(self._shares, default=1)) < _LEAST_SHARE_OF_CORES:
            signs.append(f"this process got only {share:.0%} of the time of its cores")
        for work, times in self._floors.items():
            if len(times) > 1:
                low, *_, high = statistics.quantiles(times, n=10, method="inclusive")
                if high > _WIDEST_SPREAD * low:
                    signs.append(f"{work} took from {min(times):,.0f} to {max(times):,.0f} µs")
        return [f"The machine is busy, so these times are unreliable: {sign}." for sign in signs]
