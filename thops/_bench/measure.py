"""Takes the measurements of a report. All times are microseconds."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypedDict

import torch
from torch import Tensor

from thops._bench.cases import Case, all_cases
from thops._bench.timing import Call, microseconds, taking_turns
from thops._library import show_config

OURS = {"cpu": "TH", "cuda": "THC"}
SMALLEST_SIDE = 16
# A call that would take longer, going by the size before, is left out.
_MAX_MICROSECONDS = 2e6


class Sweep(TypedDict):
    operator: str
    elements: list[int]
    series: dict[str, list[float]]  # a slow one ends early
    crossover: int | None  # the elements from which THC stays ahead of TH


class Comparison(TypedDict):
    family: str
    operator: str
    device: str
    elements: int
    floor: float
    thops: float
    peers: dict[str, float | None]  # None if it was too slow to wait for


class Report(TypedDict):
    format: int
    machine: dict[str, str]
    sweeps: list[Sweep]
    comparisons: list[Comparison]


def _matrix(side: int, device: str) -> Tensor:
    generator = torch.Generator(device).manual_seed(side)
    return torch.rand(side, side, generator=generator, device=device) * 256


def crossover(elements: Sequence[int], cpu: Sequence[float], gpu: Sequence[float]) -> int | None:
    first = None
    for count, on_cpu, on_gpu in zip(elements, cpu, gpu, strict=False):
        first = (first or count) if on_gpu < on_cpu else None
    return first


def _sweep(case: Case, devices: Sequence[str], largest_side: int) -> Sweep:
    sides = [
        1 << power for power in range(SMALLEST_SIDE.bit_length() - 1, largest_side.bit_length())
    ]
    peer_name, peer = next(iter(case.peers.items()))
    series: dict[str, list[float]] = {}
    for device in devices:
        for step, side in enumerate(sides):
            x = _matrix(side, device)
            for name, call in [
                (OURS[device], partial(case.ours, x)),
                (f"{peer_name} {device.upper()}", peer(x)),
            ]:
                times = series.get(name, [])
                if (
                    call is not None
                    and len(times) == step
                    and 4 * max(times, default=0) < _MAX_MICROSECONDS
                ):
                    series[name] = [*times, microseconds(call, device, runs=3)]
    elements = [side * side for side in sides]
    return {
        "operator": case.name,
        "elements": elements,
        "series": series,
        "crossover": crossover(elements, series.get("TH", []), series.get("THC", [])),
    }


def _compare(case: Case, device: str, side: int) -> Comparison:
    x, sample = _matrix(side, device), _matrix(max(side // 4, SMALLEST_SIDE), device)
    calls: dict[str, Call] = {}
    peers: dict[str, float | None] = {}
    for name, peer in case.peers.items():
        if (trial := peer(sample)) is None:
            continue
        peers[name] = None
        expected = microseconds(trial, device, runs=1) * x.numel() / sample.numel()
        if expected < _MAX_MICROSECONDS and (call := peer(x)) is not None:
            calls[name] = call
    plain: Call = x.sum if case.moves == 1 else partial(torch.empty_like(x).copy_, x)
    # One after the other: in turns, a call would find the threads asleep after a slow peer.
    timed: list[Call] = [plain, partial(case.ours, x), *calls.values()]
    floor, ours, *others = (microseconds(call, device) for call in timed)
    peers |= dict(zip(calls, others, strict=True))
    return {
        "family": case.family,
        "operator": case.name,
        "device": device,
        "elements": x.numel(),
        "floor": floor,
        "thops": ours,
        "peers": peers,
    }


def _machine(devices: Sequence[str]) -> dict[str, str]:
    machine = dict(line.split(": ", 1) for line in show_config().splitlines())
    machine["torch"] = str(torch.__version__)
    listing = Path("/proc/cpuinfo")
    if listing.exists() and (model := re.search(r"model name\s*: (.*)", listing.read_text())):
        machine["CPU"] = model[1]
    if "cuda" in devices:
        machine["GPU"] = torch.cuda.get_device_name()
    return machine


def measure(
    families: Sequence[str],
    devices: Sequence[str],
    side: int,
    progress: Callable[[int, int, str], None],
) -> Report:
    cases = [case for case in all_cases() if case.family in families]
    swept = [case for case in cases if case.is_swept]
    compared = [(case, device) for device in devices for case in cases]
    report: Report = {"format": 1, "machine": _machine(devices), "sweeps": [], "comparisons": []}
    total = len(swept) + len(compared)
    # The first parallel calls of a process are slow, until its threads have spread over the cores.
    taking_turns([_matrix(1024, "cpu").exp] * 16, "cpu")
    for step, (case, device) in enumerate(compared, 1):
        progress(step, total, f"{case.name} on {device}")
        report["comparisons"].append(_compare(case, device, side))
    for step, case in enumerate(swept, len(compared) + 1):
        progress(step, total, f"{case.name} by size")
        report["sweeps"].append(_sweep(case, devices, side))
    return report
