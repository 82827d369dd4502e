"""Checks a device against the digests of fixed calls, which ship in digests.txt."""

import ctypes
import hashlib
import math
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from thops._selftest.cases import Case, all_cases

DIGESTS_FILE = Path(__file__).with_name("digests.txt")
_SAMPLES = 6
_MOST_FAILURES_SHOWN = 20


def read_digests() -> dict[str, str]:
    """By the name of the case."""
    lines = DIGESTS_FILE.read_text(encoding="utf-8").splitlines()
    return {name: digest for digest, _, name in (line.partition(" ") for line in lines)}


def _exact_digest(results: Sequence[Tensor]) -> str:
    # It does not use thops's own hash, which is under test too.
    digest = hashlib.sha256()
    for result in results:
        digest.update(f"{result.dtype}{list(result.shape)}".encode())
        if result.is_floating_point():
            # A computed NaN may be any NaN. Widening keeps all other values apart.
            result = result.double().masked_fill(result.isnan(), math.nan)
        result = result.contiguous()
        digest.update(ctypes.string_at(result.data_ptr(), result.nbytes))
    return digest.hexdigest()[:16]


def _samples(results: Sequence[Tensor]) -> Iterator[tuple[float, float]]:
    """Each result's mean magnitude and some of its elements, with how far those may be off."""
    for result in results:
        numbers = result.double().flatten()
        size = numbers.abs().mean().item()
        if not result.is_floating_point():
            slack = 1.0
        else:
            slack = (4 if result.itemsize == 2 else 64) * torch.finfo(result.dtype).eps * size
        for value in [size, *numbers[:: math.ceil(len(numbers) / _SAMPLES)].tolist()]:
            yield value, slack


def digest_of(case: Case, device: torch.device) -> str:
    """A hash of the results, or samples of them if the operator is approximate."""
    results = [result.cpu() for result in case.run(device)]
    if not case.is_approximate:
        return _exact_digest(results)
    return ",".join(repr(value) for value, _ in _samples(results))


def matches(case: Case, device: torch.device, digest: str) -> bool:
    if not case.is_approximate:
        return digest_of(case, device) == digest
    samples = _samples([result.cpu() for result in case.run(device)])
    return all(
        abs(value - float(recorded)) <= slack
        for (value, slack), recorded in zip(samples, digest.split(","), strict=True)
    )


def failures_on(device: torch.device) -> list[str]:
    digests = read_digests()
    failures = []
    for case in all_cases():
        try:
            if not matches(case, device, digests[case.name]):
                failures.append(f"{case.name} gave another result")
        except RuntimeError as error:
            failures.append(f"{case.name} failed: {str(error).splitlines()[0]}")
    return failures


def _devices(wanted: Sequence[str] | None) -> list[torch.device]:
    gpus = torch.cuda.device_count() if torch.ops.thops.has_cuda() else 0
    usable = ["cpu", *(f"cuda:{index}" for index in range(gpus))]
    names = ["cuda:0" if name == "cuda" else name for name in wanted or usable]
    for name in names:
        if name not in usable:
            raise ValueError(f"device is {name}, but must be one of: {', '.join(usable)}")
    return list(map(torch.device, names))


def run(devices: Sequence[str] | None = None) -> bool:
    """Prints a verdict for each device, by default for all. Returns whether all passed."""
    count = len(all_cases())
    has_passed = True
    for device in _devices(devices):
        start = time.monotonic()
        failures = failures_on(device)
        is_cpu = device.type == "cpu"
        model = (
            torch.backends.cpu.get_cpu_capability()
            if is_cpu
            else torch.cuda.get_device_name(device)
        )
        verdict = (
            f"{len(failures)} of {count} cases FAILED" if failures else f"all {count} cases ok"
        )
        print(f"{device} ({model}): {verdict} in {time.monotonic() - start:.1f} s", flush=True)
        for failure in failures[:_MOST_FAILURES_SHOWN]:
            print(f"  {failure}")
        has_passed &= not failures
    return has_passed
