"""The benchmarks of `fuse`."""

from collections.abc import Callable
from functools import partial
from random import Random

import torch
from torch import Tensor

import thops
from thops._bench.cases import Case, Draw, always
from thops._bench.inputs import FLOATS, count_to_fill, draw_size
from thops._bench.optional import optional_module
from thops._bench.timing import Call

Step = Callable[[Tensor, Tensor, Tensor], Tensor]

# Each takes the result so far and two operands, and keeps the numbers in the range of float16.
_STEPS: list[Step] = [
    lambda t, a, b: t * 0.5 + a,
    lambda t, a, b: (t - b) * 0.25,
    lambda t, a, b: (t * a).clamp(-4, 4),
    lambda t, a, b: torch.where(t > b, t, a),
    lambda t, a, b: t / (b.abs() + 1),
    lambda t, a, b: t.relu(),
    lambda t, a, b: t.sigmoid() * a,
    lambda t, a, b: t.tanh(),
]


def _eight_operators(x: Tensor) -> Tensor:
    return ((x * x + 1) * (x - 2) + x * 3) / 5 - x


def _numexpr(x: Tensor) -> Call | None:
    module = None if x.is_cuda else optional_module("numexpr")
    if module is None:
        return None
    module.set_num_threads(torch.get_num_threads())
    return partial(module.evaluate, "((x * x + 1) * (x - 2) + x * 3) / 5 - x", {"x": x.numpy()})


def named_cases() -> list[Case]:
    peers = {"ATen": always(_eight_operators), "numexpr": _numexpr}
    return [Case("8 fused operators", thops.fuse(_eight_operators), peers, 2, is_swept=True)]


def draw(random: Random, budget: int, index: int) -> Draw:
    """The input's first dim holds the operands. If there is one, the other is a row or a column."""
    dtype, second = random.choice(FLOATS), random.choice(["dense", "transposed", "row", "column"])
    steps = random.choices(_STEPS, k=random.randint(1, 8))
    operands = 2 if second in ("dense", "transposed") else 1
    columns = draw_size(random, 3, 2**14)
    rows = count_to_fill(random, budget, (operands + 1) * dtype.itemsize * columns)

    def program(a: Tensor, b: Tensor) -> Tensor:
        result = a + b
        for step in steps:
            result = step(result, a, b)
        return result

    def call(function: Callable[[Tensor, Tensor], Tensor], x: Tensor) -> Tensor:
        if second == "transposed":
            return function(x[0], x[1].view(x.size(2), -1).t())
        if second == "column":
            return function(x[0], x.view(-1, 1)[: x.size(1)])
        return function(x[0], x[0, 0] if second == "row" else x[1])

    return Draw(
        "fuse",
        f"fuse({len(steps) + 1} steps, with a {second} operand)",
        partial(call, thops.fuse(program)),
        {"ATen": always(partial(call, program))},
        (operands, rows, columns),
        dtype,
        (operands, 1, columns),
    )
