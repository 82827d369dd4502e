"""The benchmarks of scans."""

from random import Random

from thops._bench.cases import Case, Draw
from thops._bench.inputs import DTYPES
from thops._bench.reductions import draw_along, with_results_along_rows


def named_cases() -> list[Case]:
    return [with_results_along_rows("cumsum", 2), with_results_along_rows("cummax", 4)]


def draw(random: Random, budget: int, index: int) -> Draw:
    if index % 3 < 2:
        return draw_along(random, budget, "cumsum", "cumsum", DTYPES)
    name = random.choice(["cumprod", "cummax", "cummin"])
    return draw_along(random, budget, "cumprod, cummax, cummin", name, DTYPES)
