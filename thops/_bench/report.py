"""Runs the benchmarks and writes their report."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

from thops._bench.families import chosen_families
from thops._bench.measure import SMALLEST_SIDE, measure
from thops._bench.page import page
from thops._bench.survey import Survey
from thops._bench.tables import comparison_table, jobs_table, survey_table, worst_calls_table
from thops._saving import save_text

_MAX_SIDE = 16384
_MOST_CASES = 10_000


def _progress(step: int, total: int, what: str) -> None:
    print(f"[{step}/{total}] {what}", file=sys.stderr, flush=True)


def run(
    folder: Path,
    families: Sequence[str] | None,
    devices: Sequence[str] | None,
    side: int | None,
    survey: Survey | None,
    with_jobs: bool,
) -> None:
    has_gpu = torch.ops.thops.has_cuda() and torch.cuda.is_available()
    if "cuda" in (devices or []) and not has_gpu:
        raise ValueError("--device is cuda, but there is no GPU, or thops was built without CUDA")
    if side is not None and not SMALLEST_SIDE <= side <= _MAX_SIDE:
        raise ValueError(f"--side is {side}, but must be from {SMALLEST_SIDE} to {_MAX_SIDE}")
    if survey is not None and not 1 <= survey.cases <= _MOST_CASES:
        raise ValueError(f"--cases is {survey.cases}, but must be from 1 to {_MOST_CASES}")
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # fails now, rather than after the measurements

    chosen = list(dict.fromkeys(devices or ["cpu", "cuda"][: 1 + has_gpu]))
    report = measure(chosen_families(families), chosen, side, survey, with_jobs, _progress)
    if report["comparisons"]:
        print(comparison_table(report["comparisons"]), end="\n\n")
    if report["survey"]:
        print("Multiples of the floor", survey_table(report["survey"]), sep="\n", end="\n\n")
        print("The worst calls", worst_calls_table(report["survey"]), sep="\n", end="\n\n")
    if report["jobs"]:
        print(jobs_table(report["jobs"]), end="\n\n")
    for warning in report["warnings"]:
        print(warning)
    save_text(folder / "report.json", json.dumps(report, indent=1) + "\n")
    save_text(folder / "report.html", page(report))
    print(f"Wrote {folder / 'report.json'} and {folder / 'report.html'}")
