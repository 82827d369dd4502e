"""A report's plots, as SVG. They are drawn here so that the report needs nothing installed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from thops._bench.measure import Comparison, Sweep
from thops._bench.tables import best_peer

# Told apart with any colour vision
_CPU, _GPU, _GREY = "#0072b2", "#d55e00", "#666"


@dataclass
class _LogAxis:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = math.log(value / self.low) / (math.log(self.high / self.low) or 1)
        return round(self.start + share * (self.end - self.start), 1)


def _decades(values: Sequence[float]) -> list[float]:
    first = math.floor(math.log10(min(values)))
    return [
        10.0**power
        for power in range(first, max(math.ceil(math.log10(max(values))), first + 1) + 1)
    ]


def _duration(microseconds: float) -> str:
    scale, unit = (
        (1e6, "s") if microseconds >= 1e6 else (1e3, "ms") if microseconds >= 1e3 else (1, "µs")
    )
    return f"{microseconds / scale:.3g} {unit}"


def _count(elements: int) -> str:
    scale, unit = (
        (1 << 20, "Mi")
        if elements >= 1 << 20
        else (1 << 10, "Ki")
        if elements >= 1 << 10
        else (1, "")
    )
    return f"{elements // scale}{unit}"


def _text(x: float, y: float, words: str, anchor: str = "start", color: str = "#222") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{color}">{escape(words)}</text>'


def _line(
    points: Sequence[tuple[float, float]], color: str, width: float = 1, dashes: str = "none"
) -> str:
    listed = " ".join(f"{x},{y}" for x, y in points)
    stroke = f'stroke="{color}" stroke-width="{width}" stroke-dasharray="{dashes}"'
    return f'<polyline points="{listed}" fill="none" {stroke}/>'


def _figure(title: str, width: int, height: int, parts: Sequence[str]) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12">'
    )
    heading = f'<g font-size="14" font-weight="bold">{_text(10, 20, title)}</g>'
    backdrop = f'<rect width="{width}" height="{height}" fill="white"/>'
    return "\n".join(
        [opening, f"<title>{escape(title)}</title>", backdrop, heading, *parts, "</svg>"]
    )


def sweep_plot(sweep: Sweep) -> str:
    elements = sweep["elements"]
    ticks = _decades([time for times in sweep["series"].values() for time in times])
    x, y = _LogAxis(elements[0], elements[-1], 60, 400), _LogAxis(ticks[0], ticks[-1], 270, 45)
    parts = [_text(230, 308, "float32 elements", "middle", _GREY)]
    for tick in ticks:
        parts += [
            _line([(x.start, y(tick)), (x.end, y(tick))], "#e4e4e4"),
            _text(54, y(tick) + 4, _duration(tick), "end"),
        ]
    parts += [_text(x(count), 288, _count(count), "middle") for count in elements[::2]]
    if first := sweep["crossover"]:
        parts.append(_line([(x(first), y.start), (x(first), y.end)], _GREY, dashes="2 3"))
        parts.append(_text(x(first), 39, f"THC ahead from {_count(first)}", "middle", _GREY))
    label_y = -math.inf
    for name, times in sorted(sweep["series"].items(), key=lambda item: -item[1][-1]):
        color = _GPU if name.endswith(("THC", "CUDA")) else _CPU
        points = [(x(count), y(time)) for count, time in zip(elements, times, strict=False)]
        parts.append(
            _line(points, color, 2.5) if name.startswith("TH") else _line(points, color, 1.5, "5 4")
        )
        label_y = max(points[-1][1] + 4, label_y + 14)
        parts.append(_text(points[-1][0] + 6, label_y, name, color=color))
    return _figure(f"{sweep['operator']}: time against size", 540, 320, parts)


def floor_plot(device: str, rows: Sequence[Comparison]) -> str:
    peers = [best_peer(row) for row in rows]
    ratios = [
        time / row["floor"]
        for row, peer in zip(rows, peers, strict=True)
        for time in (row["thops"], (peer or (row["thops"],))[0])
    ]
    ticks = _decades([1, *ratios])
    x, bottom = _LogAxis(ticks[0], ticks[-1], 130, 440), 50 + 20 * len(rows)
    parts = [_text(285, bottom + 36, "● thops   ○ the fastest peer", "middle", _GREY)]
    for tick in ticks:
        parts.append(_line([(x(tick), 36), (x(tick), bottom)], "#222" if tick == 1 else "#e4e4e4"))
        label = f"{tick:g}" if tick < 1000 else f"{tick / 1000:g}k"
        parts.append(_text(x(tick), bottom + 16, label, "middle"))
    color = _GPU if device == "cuda" else _CPU
    for index, (row, peer) in enumerate(zip(rows, peers, strict=True)):
        y, ours = 50 + 20 * index, x(row["thops"] / row["floor"])
        parts.append(_text(120, y + 4, row["operator"], "end"))
        if peer is not None:
            theirs = x(peer[0] / row["floor"])
            parts.append(_line([(ours, y), (theirs, y)], "#bbb"))
            parts.append(f'<circle cx="{theirs}" cy="{y}" r="4" fill="white" stroke="{_GREY}"/>')
            parts.append(_text(max(ours, theirs) + 9, y + 4, peer[1], color=_GREY))
        parts.append(f'<circle cx="{ours}" cy="{y}" r="4" fill="{color}"/>')
    return _figure(f"{device.upper()}: multiples of the floor", 540, bottom + 48, parts)
