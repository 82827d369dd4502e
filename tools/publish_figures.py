"""Writes the figures of the README and docs/benchmarks.md from one report.

    thops bench --full --jobs
    python tools/publish_figures.py thops-bench/report.json

The report is kept as docs/report.json. Without an argument, that one is used. Its warnings of a
busy machine are published with the figures, because a rented machine always has neighbours.
"""

import json
import math
import re
import sys
from pathlib import Path

from thops._bench.measure import Report
from thops._bench.plots import sweep_plot
from thops._bench.survey import SurveyedCall, summaries
from thops._bench.tables import (
    Table,
    best_peer,
    calls_table,
    comparison_table,
    jobs_table,
    ratio,
    survey_table,
    worst_calls_table,
)

ROOT = Path(__file__).resolve().parents[1]
KEPT_REPORT = ROOT / "docs" / "report.json"
_PAGES = [ROOT / "README.md", ROOT / "docs" / "benchmarks.md"]
_REGION = re.compile(r"(<!-- figures: ([\w ]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_DEVICES = {"cuda": "GPU", "cpu": "CPU"}


def _markdown(table: Table) -> str:
    lines = [table.head, ["---"] * len(table.head), *table.rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _machine(report: Report) -> str:
    machine, settings = report["machine"], report["survey_settings"]
    description = (
        f"The figures are from an {machine['GPU']} and {machine['CPU threads']} cores of an "
        f"{machine['CPU']},\nwith torch {machine['torch']}. The survey drew {settings['cases']} "
        f"calls for each family and device, with seed {settings['seed']}."
    )
    return "\n".join([description, *(f'The run warned: "{each}"' for each in report["warnings"])])


def _jobs_in_brief(report: Report) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for job in report["jobs"]:
        times = (ratio((time or math.nan) / 1000) for time in (job["without"], job["thops"]))
        rows.setdefault(job["job"], {})[job["device"]] = f"{job['peer']} {', thops '.join(times)}"
    return _by_device(rows)


def _by_device(rows: dict[str, dict[str, str]]) -> Table:
    cells = [[name, *(own[device] for device in _DEVICES)] for name, own in rows.items()]
    return Table(["", *_DEVICES.values()], cells)


def _survey_in_brief(report: Report) -> Table:
    rows: dict[str, dict[str, str]] = {}
    for each in summaries(report["survey"]):
        figures = map(ratio, (each.median, each.ninetieth_percentile, each.worst))
        rows.setdefault(each.group, {})[each.device] = "; ".join(figures)
    return _by_device(rows)


def _largest_losses(report: Report) -> Table:
    def lead(call: SurveyedCall) -> float:
        best = best_peer(call)
        return call["thops"] / best[0] if best else 0

    groups = summaries(report["survey"])
    return calls_table([max(each.losses, key=lead) for each in groups if each.losses])


def published_files(report: Report) -> dict[Path, str]:
    tables = {
        "jobs in brief": _jobs_in_brief(report),
        "jobs": jobs_table(report["jobs"]),
        "survey in brief": _survey_in_brief(report),
        "survey": survey_table(report["survey"]),
        "worst calls": worst_calls_table(report["survey"], 1),
        "losses": _largest_losses(report),
        "named cases": comparison_table(report["comparisons"]),
    }
    texts = {name: _markdown(table) for name, table in tables.items()}
    texts["machine"] = _machine(report)

    def filled(page: Path) -> str:
        text = page.read_text(encoding="utf-8")
        return _REGION.sub(lambda region: f"{region[1]}{texts[region[2]]}\n{region[3]}", text)

    sweep = next(each for each in report["sweeps"] if each["operator"] == "mode")
    plot = {ROOT / "docs" / "mode.svg": sweep_plot(sweep) + "\n"}
    return {page: filled(page) for page in _PAGES} | plot


def main() -> None:
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else KEPT_REPORT
    # A hundredth of a microsecond is far below the noise, and keeps the file small.
    report: Report = json.loads(source.read_bytes(), parse_float=lambda text: round(float(text), 2))
    if (
        not all(map(report.get, ["survey", "comparisons", "jobs"]))
        or "GPU" not in report["machine"]
    ):
        sys.exit("Nothing was written. It needs `thops bench --full --jobs` with a GPU.")
    # Each call gets a line.
    kept = json.dumps(report, separators=(",", ":")).replace("},{", "},\n{") + "\n"
    for path, text in (published_files(report) | {KEPT_REPORT: kept}).items():
        path.write_text(text, encoding="utf-8")
        print(f"Wrote {path}")


if __name__ == "__main__":
    main()
