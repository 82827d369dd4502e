"""The benchmarks of `mode`."""

from random import Random

from thops._bench.cases import Case, Draw
from thops._bench.inputs import log_uniform
from thops._bench.reductions import along_rows, draw_reduction, rows_of


def named_cases() -> list[Case]:
    return [along_rows(row, row.name == "mode") for row in rows_of("mode")]


def draw(random: Random, budget: int, index: int) -> Draw:
    """Most real calls are votes among a few labels."""
    labels = log_uniform(random, 2, 32) if random.random() < 0.75 else 0
    return draw_reduction(random, budget, "mode", rows_of("mode"), labels)
