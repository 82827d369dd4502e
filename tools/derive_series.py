"""Derives the constants and polynomials of csrc/core/base/math, and writes series.h there.

    python tools/derive_series.py

Each polynomial has nearly the least possible error in the function that uses it. Users rely on the
resulting bits, so a released polynomial is never changed. It needs mpmath, which comes with torch.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp  # type: ignore[import-untyped]
from mpmath import mpf

mp.mp.prec = 400

HEADER = Path(__file__).resolve().parents[1] / "csrc/core/base/math/series.h"
SINGLE, DOUBLE = 24, 53
_NODES = 120
_REWEIGHINGS = 12


@dataclass(frozen=True)
class Series:
    name: str
    meaning: str
    function: Callable[[mpf], mpf]
    weight: Callable[[mpf], mpf]  # turns an error of the polynomial into one of the result
    interval: tuple[float, float]
    terms: tuple[int, int]  # for float32 and float64
    double_interval: tuple[float, float] | None = None


def _odd_tail(function: Callable[[mpf], mpf]) -> Callable[[mpf], mpf]:
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def _odd_series(
    name: str, function: Callable[[mpf], mpf], limit: float, terms: tuple[int, int]
) -> Series:
    tail = _odd_tail(function)
    meaning = f"{name.removesuffix('_near')}(r) = r + r x P(x), where x = r^2"
    return Series(name, meaning, tail, lambda z: z / (1 + z * tail(z)), (0, limit**2), terms)


def _even_series(
    name: str, function: Callable[[mpf], mpf], limit: float, terms: tuple[int, int]
) -> Series:
    return Series(
        name,
        f"{name}(r) = 1 + x P(x), where x = r^2",
        lambda z: (function(mp.sqrt(z)) - 1) / z,
        lambda z: z / function(mp.sqrt(z)),
        (0, limit**2),
        terms,
    )


def _scaled_erfc(x: mpf) -> mpf:
    t = x + 0.5
    return mp.erfc(2 / t - 2) * mp.exp((2 / t - 2) ** 2) / t


SERIES = [
    Series(
        "exp",
        "e^x = 1 + x + x^2 P(x)",
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.expm1(x),
        (-0.3467, 0.3467),
        (5, 10),
    ),
    Series(
        "exp2",
        "2^x = 1 + x P(x)",
        lambda x: (2**x - 1) / x,
        lambda x: x / 2**x,
        (-0.5, 0.5),
        (6, 11),
    ),
    Series(
        "reciprocal",
        "1 / (1 + x) = 1 + x P(x), to half the precision",
        lambda x: -1 / (1 + x),
        lambda x: x * (1 + x),
        (0, 1),
        (5, 11),
    ),
    _odd_series("sinh", mp.sinh, 0.3467, (3, 5)),
    _even_series("cosh", mp.cosh, 0.3467, (3, 5)),
    _odd_series("tanh_near", mp.tanh, 0.625, (5, 11)),
    Series(
        "tanh_far",
        "tanh(r) = 1 + x P(x), where x = e^(-2 r)",
        lambda x: -2 / (1 + x),
        lambda x: x * (1 + x) / (1 - x),
        (0, 0.2866),
        (6, 14),
    ),
    Series(
        "log",
        "ln(1 + x) = x + x^2 P(x)",
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
        (-0.2929, 0.4143),
        (9, 20),
    ),
    Series(
        "atanh",
        "atanh(r) = r + r x / 3 + r x^2 P(x), where x = r^2",
        lambda z: (_odd_tail(mp.atanh)(z) - mpf(1) / 3) / z,
        lambda z: z**2,
        (0, 0.02944),
        (3, 7),
    ),
    _odd_series("sin", mp.sin, 0.83, (3, 6)),
    _even_series("cos", mp.cos, 0.83, (4, 7)),
    _odd_series("asin", mp.asin, 0.5, (5, 12)),
    _odd_series("atan", mp.atan, 1, (9, 20)),
    Series(
        "erf_near",
        "erf(r) = r + r P(x), where x = r^2",
        lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1,
        lambda z: mp.sqrt(z) / mp.erf(mp.sqrt(z)),
        (0, 1),
        (7, 12),
    ),
    Series(
        "erf_far",
        "erf(r) = 1 - P(x)^4, where x = r - 1.5",
        lambda x: mp.root(mp.erfc(x + 1.5), 4),
        lambda x: 4 * mp.root(mp.erfc(x + 1.5), 4) ** 3 / mp.erf(x + 1.5),
        (-0.5, 2.5),
        (9, 21),
        (-0.5, 4.5),
    ),
    Series(
        "erfc",
        "erfc(r) = e^(-r^2) t P(x), where t = 2 / (2 + r) and x = t - 0.5",
        _scaled_erfc,
        lambda x: 1 / _scaled_erfc(x),
        (-0.336, 0.5),
        (11, 25),
        (-0.432, 0.5),
    ),
]

# Each is split into as many numbers as it has names, with the larger first.
CONSTANTS: list[tuple[list[str], mpf]] = [
    (["kLn2", "kLn2Rest"], mp.log(2)),
    (["kLog2OfE", "kLog2OfERest"], 1 / mp.log(2)),
    (["kLog10OfE", "kLog10OfERest"], 1 / mp.log(10)),
    (["kLog10Of2", "kLog10Of2Rest"], mp.log10(2)),
    (["kRootOfHalf"], mp.sqrt(0.5)),
    (["kThird", "kThirdRest"], mpf(1) / 3),
    (["kHalfPi", "kHalfPiRest", "kHalfPiLast"], mp.pi / 2),
    (["kTwoOverPi"], 2 / mp.pi),
]


def rounded(number: mpf, precision: int) -> mpf:
    with mp.workprec(precision):
        return +number


def least_squares(
    nodes: list[mpf], values: list[mpf], weights: list[mpf], known: list[mpf], terms: int
) -> list[mpf]:
    """Completes the `known` first coefficients."""
    rests = [y - mp.polyval(known[::-1], x) for x, y in zip(nodes, values, strict=True)]
    moments, targets = [], []
    for _ in range(2 * terms):
        moments.append(mp.fsum(weights))
        targets.append(mp.fdot(weights, rests))
        weights = [weight * x for weight, x in zip(weights, nodes, strict=True)]
    free = range(len(known), terms)
    matrix = mp.matrix([[moments[i + j] for j in free] for i in free])
    return [*known, *mp.lu_solve(matrix, [targets[i] for i in free])]


def fit(series: Series, precision: int) -> tuple[list[mpf], mpf]:
    """Returns the coefficients, and the largest relative error that they cause."""
    terms = series.terms[precision == DOUBLE]
    low, high = map(mpf, (precision == DOUBLE and series.double_interval) or series.interval)
    shares = (mp.cospi(mpf(2 * i + 1) / (2 * _NODES)) for i in range(_NODES))
    nodes = [(low + high + (high - low) * share) / 2 for share in shares]
    values = [series.function(x) for x in nodes]
    scales = [series.weight(x) for x in nodes]

    def errors(coefficients: list[mpf]) -> list[mpf]:
        points = zip(nodes, values, scales, strict=True)
        return [abs((mp.polyval(coefficients[::-1], x) - y) * scale) for x, y, scale in points]

    # Lawson's method moves weight to the worst nodes, until least squares gives the least maximum.
    weights = [scale**2 for scale in scales]
    for _ in range(_REWEIGHINGS):
        misses = errors(least_squares(nodes, values, weights, [], terms))
        weights = [weight * miss for weight, miss in zip(weights, misses, strict=True)]
    # The coefficients are rounded one by one, so that the later ones make up for the earlier.
    known: list[mpf] = []
    for term in range(terms):
        known.append(rounded(least_squares(nodes, values, weights, known, terms)[term], precision))
    return known, max(errors(known))


def literal(number: mpf, precision: int) -> str:
    return re.sub(r"\.?0*p", "p", float(number).hex()) + "F" * (precision == SINGLE)


def constant_lines(names: list[str], value: mpf) -> list[str]:
    rests = dict.fromkeys((SINGLE, DOUBLE), value)
    lines = []
    for name in names:
        parts = {precision: rounded(rest, precision) for precision, rest in rests.items()}
        rests = {precision: rests[precision] - part for precision, part in parts.items()}
        both = ", ".join(literal(part, precision) for precision, part in parts.items())
        lines += ["template <class V>", f"inline constexpr auto {name} = by_width<V>({both});"]
    return lines


def in_rows(items: list[str], count: int, indent: int) -> str:
    rows = (", ".join(items[first : first + count]) for first in range(0, len(items), count))
    return ",\n".join(" " * indent + row for row in rows)


def series_lines(series: Series) -> list[str]:
    calls, errors = [], []
    for precision, in_row in (SINGLE, 5), (DOUBLE, 3):
        coefficients, error = fit(series, precision)
        literals = [literal(each, precision) for each in coefficients]
        calls.append(f"    return polynomial(x, {{\n{in_rows(literals, in_row, 8)}}});")
        errors.append(f"2^{float(mp.log(error, 2)):.1f}")
    return [
        f"// {series.meaning}.",
        f"// The relative errors are {' and '.join(errors)}.",
        "template <class V>",
        f"THOPS_INLINE V {series.name}_series(V x) {{",
        "  if constexpr (kIsSingle<V>) {",
        calls[0],
        "  } else {",
        calls[1],
        "  }",
        "}",
        "",
    ]


def two_over_pi_lines() -> list[str]:
    words = 20
    with mp.workprec(64 * words + 64):
        bits = int(mp.ldexp(2 / mp.pi, 64 * (words - 1)))
    literals = [f"0x{bits >> 64 * place & 2**64 - 1:016x}" for place in reversed(range(words))]
    return [
        "// The bits of 2 / pi. Word 0 is its integer part.",
        "THOPS_INLINE uint64_t word_of_two_over_pi(int number) {",
        f"  static constexpr uint64_t kWords[] = {{\n{in_rows(literals, 4, 6)}}};",
        "  return kWords[number];",
        "}",
    ]


def header() -> str:
    lines = [
        "// tools/derive_series.py writes this file.",
        "#pragma once",
        "",
        '#include "core/base/math/lanes.h"',
        "",
        "// clang-format off",
        "namespace thops::portable {",
        "",
        *(line for names, value in CONSTANTS for line in constant_lines(names, value)),
        "",
        *(line for series in SERIES for line in series_lines(series)),
        *two_over_pi_lines(),
        "",
        "}  // namespace thops::portable",
        "// clang-format on",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    HEADER.write_text(header(), encoding="utf-8")
    print(f"Wrote {HEADER}")
