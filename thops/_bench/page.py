"""A report as a page that needs no other file."""

from collections.abc import Sequence
from html import escape

from thops._bench.measure import Report
from thops._bench.plots import floor_plot, sweep_plot
from thops._bench.tables import Table, comparison_table, jobs_table, survey_table, worst_calls_table

_STYLE = """
body { font: 15px/1.5 sans-serif; color: #222; background: white; }
body { max-width: 1100px; margin: 2em auto; }
svg { max-width: 100%; height: auto; }
table { border-collapse: collapse; }
th, td { padding: 2px 12px; border-bottom: 1px solid #e4e4e4; text-align: left; }
"""


def _table(table: Table) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = [line("th", table.head), *(line("td", row) for row in table.rows)]
    return "\n".join(["<table>", *rows, "</table>"])


def _named_cases(report: Report) -> list[str]:
    rows = report["comparisons"]
    devices = dict.fromkeys(row["device"] for row in rows)
    return [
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
        _table(comparison_table(rows)),
    ]


def _survey(report: Report) -> list[str]:
    settings = ", ".join(f"{name} {value}" for name, value in report["survey_settings"].items())
    return [
        "<h2>Random calls</h2>",
        f"<p>With {escape(settings)}. Times are multiples of the floor: the bytes read and written "
        "at a copy's speed, or a weighted filter's multiply-adds at a matmul's speed.</p>",
        _table(survey_table(report["survey"])),
        "<h2>The worst calls</h2>",
        _table(worst_calls_table(report["survey"])),
    ]


def _jobs(report: Report) -> list[str]:
    return [
        "<h2>Whole jobs</h2>",
        "<p>Accelerated is the code without thops, under <code>accelerate(sums=True)</code>.</p>",
        _table(jobs_table(report["jobs"])),
    ]


def page(report: Report) -> str:
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n<title>thops bench</title>',
        f"<style>{_STYLE}</style>\n<h1>thops bench</h1>",
        *(f"<p><strong>{escape(warning)}</strong></p>" for warning in report["warnings"]),
        _table(Table(["Machine", ""], list(report["machine"].items()))),
        *(_jobs(report) if report["jobs"] else []),
        *(_survey(report) if report["survey"] else []),
        *(_named_cases(report) if report["comparisons"] else []),
        "</html>\n",
    ]
    return "\n".join(parts)
