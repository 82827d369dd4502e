"""Runs the benchmarks and writes their report."""

import json
import sys
import tempfile
from collections.abc import Sequence
from html import escape
from pathlib import Path

import torch

from thops._bench.cases import FAMILIES
from thops._bench.measure import SMALLEST_SIDE, Comparison, Report, measure
from thops._bench.plots import best_peer, floor_plot, sweep_plot

_MAX_SIDE = 16384
_STYLE = """
body { font: 15px/1.5 sans-serif; color: #222; background: white; }
body { max-width: 1100px; margin: 2em auto; }
svg { max-width: 100%; height: auto; }
table { border-collapse: collapse; }
th, td { padding: 2px 12px; border-bottom: 1px solid #e4e4e4; text-align: left; }
"""


def _table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return "\n".join(["<table>", line("th", head), *(line("td", row) for row in rows), "</table>"])


def _cells(row: Comparison) -> list[str]:
    best = best_peer(row)
    peers = (
        f"{name} {'over 2 s' if time is None else f'{time:,.0f}'}"
        for name, time in row["peers"].items()
    )
    speed_up = "" if best is None else f"{best[0] / row['thops']:.2f}"
    return [
        row["operator"],
        row["device"],
        f"{row['floor']:,.0f}",
        f"{row['thops']:,.0f}",
        speed_up,
        "; ".join(peers),
    ]


def page(report: Report) -> str:
    rows = report["comparisons"]
    devices = dict.fromkeys(row["device"] for row in rows)
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n<title>thops bench</title>',
        f"<style>{_STYLE}</style>\n<h1>thops bench</h1>",
        _table(["Machine", ""], list(report["machine"].items())),
        "<h2>Time against size</h2>",
        "<p>TH is thops on the CPU, and THC on CUDA. Inputs are square matrices of uniform noise, "
        "reduced along their rows. Times are wall-clock medians, with the GPU synchronised.</p>",
        *map(sweep_plot, report["sweeps"]),
        "<h2>Against the floor</h2>",
        f"<p>For {rows[0]['elements']:,} elements. The floor is a plain read of the input, or a "
        "copy into existing memory if the result is as large. It leaves arithmetic out.</p>",
        *(
            floor_plot(device, [row for row in rows if row["device"] == device])
            for device in devices
        ),
        _table(
            ["Operator", "Device", "Floor, µs", "thops, µs", "Speed-up", "Peers, µs"],
            list(map(_cells, rows)),
        ),
        "</html>\n",
    ]
    return "\n".join(parts)


def _write(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.new")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _progress(step: int, total: int, what: str) -> None:
    print(f"[{step}/{total}] {what}", file=sys.stderr, flush=True)


def run(
    folder: Path, families: Sequence[str] | None, devices: Sequence[str] | None, side: int
) -> None:
    has_gpu = torch.ops.thops.has_cuda() and torch.cuda.is_available()
    if "cuda" in (devices or []) and not has_gpu:
        raise ValueError("--device is cuda, but there is no GPU, or thops was built without CUDA")
    if not SMALLEST_SIDE <= side <= _MAX_SIDE:
        raise ValueError(f"--side is {side}, but must be from {SMALLEST_SIDE} to {_MAX_SIDE}")
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()  # fails now, rather than after the measurements

    chosen = list(dict.fromkeys(devices or ["cpu", "cuda"][: 1 + has_gpu]))
    report = measure(families or FAMILIES, chosen, side, _progress)
    print(f"{'usec':26}{'floor':>10}{'thops':>10}{'speed-up':>10}  peers")
    for operator, device, floor, ours, speed_up, peers in map(_cells, report["comparisons"]):
        print(f"{operator:20}{device:6}{floor:>10}{ours:>10}{speed_up:>10}  {peers}")
    _write(folder / "report.json", json.dumps(report, indent=1) + "\n")
    _write(folder / "report.html", page(report))
    print(f"Wrote {folder / 'report.json'} and {folder / 'report.html'}")
