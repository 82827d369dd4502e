"""Takes the measurements of a report. All times are microseconds."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TypedDict

import torch
from torch import Tensor

from thops._accelerate import accelerate
from thops._bench import machine
from thops._bench.cases import Case
from thops._bench.families import FAMILIES, ORDER
from thops._bench.jobs import JOBS, SHARES
from thops._bench.survey import Survey, SurveyedCall, survey_family
from thops._bench.timing import Call, microseconds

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


class TimedJob(TypedDict):
    job: str
    device: str
    size: str
    peer: str
    without: float | None  # None if the peer is not installed
    accelerated: float | None  # the same code under accelerate(sums=True)
    thops: float


class Report(TypedDict):
    format: int
    machine: dict[str, str]
    sweeps: list[Sweep]
    comparisons: list[Comparison]
    survey: list[SurveyedCall]
    survey_settings: dict[str, int | str]
    jobs: list[TimedJob]
    warnings: list[str]


def _matrix(case: Case, side: int, device: str) -> Tensor:
    generator = torch.Generator(device).manual_seed(side)
    return torch.rand(side, side, generator=generator, device=device) * case.largest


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
            x = _matrix(case, side, device)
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


def _compare(family: str, case: Case, device: str, side: int) -> Comparison:
    x, sample = _matrix(case, side, device), _matrix(case, max(side // 4, SMALLEST_SIDE), device)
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
        "family": "order" if family in ORDER else family,
        "operator": case.name,
        "device": device,
        "elements": x.numel(),
        "floor": floor,
        "thops": ours,
        "peers": peers,
    }


def _time_job(name: str, device: str) -> TimedJob:
    with ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng([device] if device == "cuda" else []))
        torch.manual_seed(0)
        job = JOBS[name](device, SHARES[device])
        stack.callback(
            torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled()
        )
        torch.use_deterministic_algorithms(job.is_deterministic)
        without = job.without and microseconds(job.without, device)
        accelerated = None
        if job.without and job.can_be_accelerated:
            with accelerate(sums=True):
                accelerated = microseconds(job.without, device)
        ours = microseconds(job.with_thops, device)
    return {
        "job": name,
        "device": device,
        "size": job.size,
        "peer": job.peer,
        "without": without,
        "accelerated": accelerated,
        "thops": ours,
    }


def measure(
    families: Sequence[str],
    devices: Sequence[str],
    side: int | None,
    survey: Survey | None,
    with_jobs: bool,
    progress: Callable[[int, int, str], None],
) -> Report:
    """The named cases if there is a `side`, the survey if there is one, and perhaps the jobs."""
    report: Report = {
        "format": 1,
        "machine": machine.describe(devices),
        "sweeps": [],
        "comparisons": [],
        "survey": [],
        "survey_settings": vars(survey) if survey else {},
        "jobs": [],
        "warnings": [],
    }
    load = machine.LoadWatch()

    def compare(family: str, case: Case, device: str, side: int) -> None:
        row = _compare(family, case, device, side)
        work = "read" if case.moves == 1 else "copy"
        load.note_floor(f"a plain {work} on {device}", row["floor"])
        report["comparisons"].append(row)

    def sweep(case: Case, side: int) -> None:
        report["sweeps"].append(_sweep(case, devices, side))

    def run_survey(family: str, device: str, survey: Survey) -> None:
        machine.keep_freed_memory()
        report["survey"] += survey_family(family, device, survey, load)
        load.probe_cores()

    def run_job(name: str, device: str) -> None:
        report["jobs"].append(_time_job(name, device))

    steps: dict[str, Callable[[], None]] = {}
    if side is not None:
        cases = [(name, case) for name in families for case in FAMILIES[name].named_cases()]
        for device in devices:
            for family, case in cases:
                steps[f"{case.name} on {device}"] = partial(compare, family, case, device, side)
        steps |= {f"{c.name} by size": partial(sweep, c, side) for _, c in cases if c.is_swept}
    if survey is not None:
        for device in devices:
            for family in families:
                steps[f"random {family} on {device}"] = partial(run_survey, family, device, survey)
    for device in devices if with_jobs else []:
        steps |= {f"{name} on {device}": partial(run_job, name, device) for name in JOBS}

    machine.wake_threads()
    load.probe_cores()
    for number, (name, step) in enumerate(steps.items(), 1):
        progress(number, len(steps), name)
        step()
    load.probe_cores()
    report["warnings"] = load.warnings()
    return report
