"""The benchmarks of selection by rank."""

from random import Random

from thops._bench.cases import Case, Draw
from thops._bench.reductions import along_rows, draw_reduction, rows_of


def named_cases() -> list[Case]:
    return [along_rows(row, row.name == "median") for row in rows_of("selection")]


def draw(random: Random, budget: int, index: int) -> Draw:
    is_topk = index % 2 == 1
    rows = [row for row in rows_of("selection") if (row.name == "topk") == is_topk]
    return draw_reduction(random, budget, "topk" if is_topk else "median, kthvalue, quantile", rows)
