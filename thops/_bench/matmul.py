"""The benchmarks of the matrix product. The input is the right matrix, and the left is a part."""

from collections.abc import Callable
from functools import partial
from random import Random

import torch
from torch import Tensor

import thops
from thops._bench.cases import Case, Draw, always
from thops._bench.inputs import FLOATS, count_to_fill, draw_size

_MOST_ROWS = 2048


def _product(
    matmul: Callable[[Tensor, Tensor], Tensor], rows: int, is_transposed: bool, x: Tensor
) -> Tensor:
    right = x.mT if is_transposed else x
    left = x.flatten(-2)[..., : rows * right.size(-2)].view(*x.shape[:-2], rows, -1)
    return matmul(left, right)


def named_cases() -> list[Case]:
    ours, theirs = (partial(_product, library.matmul, 8, True) for library in (thops, torch))
    return [Case("matmul of 8 rows", ours, {"ATen": always(theirs)}, largest=1)]


def draw(random: Random, budget: int, index: int) -> Draw:
    has_few_rows, is_transposed = index % 2 == 1, random.random() < 0.5
    dtype = torch.float32 if random.random() < 0.5 else random.choice(FLOATS)
    while True:
        rows = random.randint(1, 8) if has_few_rows else draw_size(random, 9, _MOST_ROWS)
        inner, columns = (draw_size(random, 32, 2**15) for _ in range(2))
        bytes_each = (inner + rows) * columns * dtype.itemsize
        if rows <= columns and bytes_each < budget / 3:
            break
    matrices = count_to_fill(random, budget, bytes_each)
    if random.random() < 0.5:
        matrices, columns = 1, columns * matrices
    sides, smallest = [inner, columns], [1, columns]
    if is_transposed:
        sides, smallest = [columns, inner], [rows, inner]
    ours, theirs = (partial(_product, each.matmul, rows, is_transposed) for each in (thops, torch))
    return Draw(
        "matmul of 1 to 8 rows" if has_few_rows else "matmul",
        f"{rows} rows times the {'transpose' if is_transposed else 'matrix'}",
        ours,
        {"ATen": always(theirs)},
        (matrices, *sides),
        dtype,
        (1, *smallest),
        multiply_adds=rows,
    )
