"""A report's figures as tables of text, for the terminal, the page and the docs."""

from collections.abc import Sequence
from dataclasses import dataclass

from thops._bench.measure import Comparison, TimedJob
from thops._bench.survey import SurveyedCall, multiple, summaries

_WORST_SHOWN = 3


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __str__(self) -> str:
        lines = [self.head, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def best_peer(row: Comparison | SurveyedCall) -> tuple[float, str] | None:
    return min(
        ((time, name) for name, time in row["peers"].items() if time is not None), default=None
    )


def ratio(value: float) -> str:
    return f"{value:,.{0 if value >= 20 else 1 if value >= 2 else 2}f}"


def comparison_table(rows: Sequence[Comparison]) -> Table:
    def cells(row: Comparison) -> list[str]:
        best = best_peer(row)
        peers = (
            f"{name} {'over 2 s' if time is None else f'{time:,.0f}'}"
            for name, time in row["peers"].items()
        )
        speed_up = "" if best is None else ratio(best[0] / row["thops"])
        times = [f"{row['floor']:,.0f}", f"{row['thops']:,.0f}"]
        return [row["operator"], row["device"], *times, speed_up, "; ".join(peers)]

    head = ["Operator", "Device", "Floor, µs", "thops, µs", "Speed-up", "Peers, µs"]
    return Table(head, list(map(cells, rows)))


def jobs_table(jobs: Sequence[TimedJob]) -> Table:
    def milliseconds(time: float | None) -> str:
        return "" if time is None else ratio(time / 1000)

    def cells(job: TimedJob) -> list[str]:
        without = job["without"]
        peer = f"{job['peer']} {milliseconds(without) or 'is not installed'}"
        times = [peer, milliseconds(job["accelerated"]), milliseconds(job["thops"])]
        speed_up = "" if without is None else ratio(without / job["thops"])
        return [job["job"], job["device"], job["size"], *times, speed_up]

    head = ["Job", "Device", "Size", "Without, ms", "Accelerated, ms", "With thops, ms", "Speed-up"]
    return Table(head, list(map(cells, jobs)))


def survey_table(calls: Sequence[SurveyedCall]) -> Table:
    rows = [
        [
            each.group,
            each.device,
            str(len(each.calls)),
            *map(ratio, (each.median, each.ninetieth_percentile, each.worst)),
            f"{len(each.losses) / len(each.calls):.0%}",
        ]
        for each in summaries(calls)
    ]
    head = ["Group", "Device", "Calls", "Median", "90th percentile", "Worst", "Lose to a peer"]
    return Table(head, rows)


def calls_table(calls: Sequence[SurveyedCall]) -> Table:
    def cells(call: SurveyedCall) -> list[str]:
        best = best_peer(call)
        peer = f"{best[1]} {best[0]:,.0f}" if best else "slower" if call["peers"] else "none"
        figures = [ratio(multiple(call)), f"{call['thops']:,.0f}", peer]
        return [call["device"], call["call"], call["input"], "+".join(call["strategies"]), *figures]

    head = ["Device", "Call", "Input", "Strategy", "Of the floor", "thops, µs", "Best peer, µs"]
    return Table(head, list(map(cells, calls)))


def worst_calls_table(calls: Sequence[SurveyedCall], count: int = _WORST_SHOWN) -> Table:
    return calls_table([call for each in summaries(calls) for call in each.calls[:count]])
