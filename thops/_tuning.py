"""Drives the C++ tuner, one case at a time."""

import csv
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import torch

CSV_COLUMNS = ["device", "kernel", "element_bytes", "size", "rank", "microseconds", "configuration"]

_SECONDS_BETWEEN_TRIES = 0.02

_ops = torch.ops.thops
Device = str | torch.device


class Timing(NamedTuple):
    configuration: str
    microseconds: float


@dataclass(frozen=True)
class Ranking:
    """The configurations of one case, from the fastest. Time may have run out before the last."""

    device: str
    kernel: str
    element_bytes: int
    size: str
    valid_configurations: int
    timings: list[Timing]

    @property
    def title(self) -> str:
        return f"{self.kernel} {self.element_bytes} {self.size} {self.device}"

    def summary(self) -> str:
        best, median, worst = (self.timings[i] for i in (0, len(self.timings) // 2, -1))
        return (
            f"{self.title}: {best.microseconds:.1f} us with {best.configuration}; "
            f"median {median.microseconds / best.microseconds:.2f}x, "
            f"worst {worst.microseconds / best.microseconds:.2f}x "
            f"({len(self.timings)} of {self.valid_configurations} timed)"
        )

    def csv_rows(self) -> Iterator[list[object]]:
        case = [self.device, self.kernel, self.element_bytes, self.size]
        for rank, timing in enumerate(self.timings, 1):
            yield [*case, rank, f"{timing.microseconds:.3f}", timing.configuration]


def _listed(choice: object) -> list[object]:
    if isinstance(choice, Iterable) and not isinstance(choice, str):
        return list(choice)
    return [] if choice is None else [choice]


def tune(
    kernel: str | Sequence[str] | None = None,
    *,
    device: Device | Sequence[Device] | None = None,
    element_bytes: int | Sequence[int] | None = None,
    size: str | Sequence[str] | None = None,
    seconds: float = 120,
    save: bool = True,
    csv_path: str | os.PathLike[str] | None = None,
    progress: bool = True,
) -> list[Ranking]:
    """Times the kernels' configurations, and makes the fastest the ones that run.

    The first four arguments narrow the cases, which share `seconds`. Each winner is saved to the
    tuning file, and each ranking to `csv_path`, as it is found. Results never depend on tuning.
    """
    if not seconds > 0:
        raise ValueError(f"thops::tune(): seconds is {seconds}, but must be positive")
    devices = [str(each) for each in _listed(device)]
    cases = _ops._tuning_cases(devices, _listed(kernel), _listed(element_bytes), _listed(size))
    if save:
        _save("")  # fails before the search, not after
    end = time.monotonic() + seconds
    rankings: list[Ranking] = []
    with ExitStack() as files:
        table = None
        if csv_path is not None:
            # Appending tries the path at once, and keeps an old ranking until there is a new one.
            table = files.enter_context(open(csv_path, "a", newline="", encoding="utf-8"))
        for done, case in enumerate(cases):
            share = (end - time.monotonic()) / (len(cases) - done)
            if share <= 0:
                if progress:
                    print(f"Out of time: {len(cases) - done} cases stay untuned", file=sys.stderr)
                break
            ranking = _tune_case(case, share, save)
            rankings.append(ranking)
            if table is not None:
                if done == 0:
                    if os.path.isfile(table.name):
                        table.truncate(0)
                    csv.writer(table).writerow(CSV_COLUMNS)
                csv.writer(table).writerows(ranking.csv_rows())
                table.flush()
            if progress:
                print(f"[{done + 1}/{len(cases)}] {ranking.summary()}", file=sys.stderr, flush=True)
    return rankings


def _tune_case(case: str, seconds: float, save: bool) -> Ranking:
    device, kernel, width, size = case.split()
    name, valid, *columns = _ops._tune_case(device, kernel, int(width), size, seconds, False)
    ranking = Ranking(name, kernel, int(width), size, valid, list(map(Timing, *columns)))
    if save:
        _save(f"{ranking.title} {ranking.timings[0].configuration}")
    return ranking


def _save(lines: str) -> None:
    """It waits for another tuner here and not in C++, where Ctrl-C would go unseen."""
    while not _ops._try_to_save_tuning(lines):
        time.sleep(_SECONDS_BETWEEN_TRIES)


def reload_tuning() -> None:
    """Reads the tuning file again, after an edit or a change of ``THOPS_TUNING_FILE``."""
    _ops.reload_tuning()


def show_tuning() -> str:
    """The tuning file, the devices, and the entry that each kernel uses on each."""
    return str(_ops.show_tuning())
