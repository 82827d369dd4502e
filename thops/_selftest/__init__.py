"""Checks a device against the digests of fixed calls, which ship in digests.txt."""

import ctypes
import hashlib
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from torch import Tensor

from thops._selftest.calls import Case
from thops._selftest.cases import all_cases

DIGESTS_FILE = Path(__file__).with_name("digests.txt")
_COMPILERS = 4
_MOST_FAILURES_SHOWN = 20


def read_digests() -> dict[str, str]:
    """By the name of the case."""
    lines = DIGESTS_FILE.read_text(encoding="utf-8").splitlines()
    return {name: digest for digest, _, name in (line.partition(" ") for line in lines)}


def digest_of(case: Case, device: torch.device) -> str:
    # It does not use thops's own hash, which is under test too.
    digest = hashlib.sha256()
    for result in map(Tensor.cpu, case.run(device)):
        digest.update(f"{result.dtype}{list(result.shape)}".encode())
        if result.is_floating_point():
            # A computed NaN may be any NaN. Widening keeps all other values apart.
            result = result.double().masked_fill(result.isnan(), math.nan)
        result = result.contiguous()
        digest.update(ctypes.string_at(result.data_ptr(), result.nbytes))
    return digest.hexdigest()[:16]


def failures_on(device: torch.device) -> list[str]:
    digests = read_digests()

    def failure_of(case: Case) -> str | None:
        try:
            is_right = digest_of(case, device) == digests[case.name]
        except RuntimeError as error:
            return f"{case.name} failed: {str(error).splitlines()[0]}"
        return None if is_right else f"{case.name} gave another result"

    if device.type == "cpu":
        return list(filter(None, map(failure_of, all_cases())))
    # Most of a GPU's time goes to compiling kernels.
    with ThreadPoolExecutor(_COMPILERS) as pool:
        return list(filter(None, pool.map(failure_of, all_cases())))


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
