"""The benchmarks of folds."""

from random import Random

from thops._bench.cases import Case, Draw
from thops._bench.reductions import along_rows, draw_reduction, rows_of


def named_cases() -> list[Case]:
    return [along_rows(row, row.name == "sum") for row in rows_of("folds")]


def draw(random: Random, budget: int, index: int) -> Draw:
    return draw_reduction(random, budget, "folds", rows_of("folds"))
