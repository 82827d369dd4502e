"""Merges rankings into the measurements of a source tree, and derives its built-in database.

Choosing a default needs every configuration's time on every device, so those are kept: one table
per device and kernel, with a row per configuration and a column per element size and size class.
"""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from thops._saving import save_text
from thops._tuning import CSV_COLUMNS

SIZES = ["small", "medium", "large"]
HEADER = """\
thops-tuning 1
# Derived from measurements/ by `thops tune --merge`. Architectures and vendors have an entry only
# where it differs from the one that they would fall back to.
"""

# These become file names, and text in a C++ string.
_PATTERNS = {
    "device": r"(cpu|cuda)(/[a-z0-9][a-z0-9_.-]*){3}",
    "kernel": r"[a-z][a-z0-9_]*",
    "element_bytes": r"1|2|4|8|16",
    "size": "|".join(SIZES),
    "configuration": r"[a-z_]+=\d+( [a-z_]+=\d+)*",
}


class Case(NamedTuple):
    kernel: str
    element_bytes: int
    size: int  # an index of SIZES
    device: str


Times = dict[str, float]
Measurements = dict[Case, Times]


def read_ranking(path: Path) -> Measurements:
    found: Measurements = defaultdict(dict)
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        rows = csv.DictReader(file, restval="")
        if not set(CSV_COLUMNS) <= set(rows.fieldnames or []):
            raise ValueError(f"{path}, line 1: the columns must be {','.join(CSV_COLUMNS)}")
        for row in rows:
            cells = {name: row[name].strip() for name in CSV_COLUMNS}
            if not any(cells.values()):
                continue
            bad = [name for name, form in _PATTERNS.items() if not re.fullmatch(form, cells[name])]
            try:
                microseconds = float(cells["microseconds"])
            except ValueError:
                microseconds = math.nan
            if not 0 < microseconds < math.inf:
                bad.append("microseconds")
            if bad:
                raise ValueError(f"{path}, line {rows.line_num}: bad {bad[0]} {cells[bad[0]]!r}")
            entry = "{kernel} {element_bytes} {size} {device} {configuration}".format(**cells)
            for complaint in torch.ops.thops._tuning_complaints(entry):
                cause = complaint.partition(": ")[2]
                raise ValueError(f"{path}, line {rows.line_num}: {cause}")
            width, size = int(cells["element_bytes"]), SIZES.index(cells["size"])
            case = Case(cells["kernel"], width, size, cells["device"])
            found[case][cells["configuration"]] = _rounded(microseconds)
    return found


def _rounded(microseconds: float) -> float:
    return float(f"{microseconds:.4g}")


def read_measurements(folder: Path) -> Measurements:
    found: Measurements = defaultdict(dict)
    for path in sorted(folder.glob("*/*/*/*/*.csv")):
        device = path.parent.relative_to(folder).as_posix()
        with path.open(newline="", encoding="utf-8") as file:
            rows = list(csv.reader(file))
        # The parameters' columns come first; those of the cases are named like "4 large".
        names = [name for name in rows[0] if " " not in name]
        for row in rows[1:]:
            configuration = " ".join(map("=".join, zip(names, row, strict=False)))
            for column, cell in list(zip(rows[0], row, strict=True))[len(names) :]:
                if cell:
                    width, size = column.split()
                    case = Case(path.stem, int(width), SIZES.index(size), device)
                    found[case][configuration] = float(cell)
    return found


def _values(configuration: str) -> list[int]:
    return [int(value) for value in re.findall(r"=(\d+)", configuration)]


def _table(measurements: Measurements, cases: Sequence[Case]) -> str:
    configurations = sorted({name for case in cases for name in measurements[case]}, key=_values)
    rows = [re.findall(r"(\w+)=", configurations[0])]
    rows[0] += [f"{case.element_bytes} {SIZES[case.size]}" for case in cases]
    for name in configurations:
        times = [measurements[case].get(name) for case in cases]
        rows.append([*map(str, _values(name)), *("" if t is None else f"{t:g}" for t in times)])
    return "".join(",".join(row) + "\n" for row in rows)


def least_total_slowdown(devices: Sequence[Times]) -> str:
    """Where a device has not timed a configuration, that counts as the device's slowest."""
    extremes = [(min(times.values()), max(times.values())) for times in devices]

    def total(configuration: str) -> float:
        pairs = zip(devices, extremes, strict=True)
        return sum(times.get(configuration, worst) / best for times, (best, worst) in pairs)

    return min(sorted({name for times in devices for name in times}, key=_values), key=total)


def derive_database(measurements: Measurements) -> str:
    groups: dict[Case, list[Times]] = defaultdict(list)
    for case, times in sorted(measurements.items()):
        parts = case.device.split("/")
        for depth in range(1, len(parts) + 1):
            groups[case._replace(device="/".join(parts[:depth]))].append(times)
    winners = {case: least_total_slowdown(devices) for case, devices in groups.items()}
    lines = []
    for case in sorted(winners, key=lambda case: (case.device, case)):
        fallback = winners.get(case._replace(device=case.device.rpartition("/")[0]))
        if case in measurements or winners[case] != fallback:
            key = f"{case.kernel} {case.element_bytes} {SIZES[case.size]}"
            lines.append(f"{key} {case.device} {winners[case]}\n")
    return HEADER + "".join(lines)


def merge(rankings: Iterable[Path], source: Path) -> Path:
    """Replaces the measurements of the cases in `rankings`. Returns the database's path."""
    database = source / "tuning" / "builtin.txt"
    if not database.is_file():
        raise ValueError(f"{source} is not a thops source tree: it has no tuning/builtin.txt")
    folder = database.with_name("measurements")
    measurements = read_measurements(folder)
    for path in rankings:
        measurements.update(read_ranking(path))

    tables: dict[Path, list[Case]] = defaultdict(list)
    for case in sorted(measurements):
        tables[folder / case.device / f"{case.kernel}.csv"].append(case)
    texts = {path: _table(measurements, cases) for path, cases in tables.items()}
    texts[database] = derive_database(measurements)
    for link, text in texts.items():
        path = link.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        save_text(path, text)
    return database
