"""The benchmarks of `transpose` and `permute`."""

import math
from random import Random

import torch
from torch import Tensor

import thops
from thops._bench.cases import Case, Draw, always
from thops._bench.inputs import DTYPES, count_to_fill, draw_size


def named_cases() -> list[Case]:
    peers = {"ATen": always(lambda x: x.t().contiguous())}
    return [Case("transpose", lambda x: thops.transpose(x, 0, 1), peers, 2, is_swept=True)]


def draw(random: Random, budget: int, index: int) -> Draw:
    dtype, rank = random.choice(DTYPES), random.choice([2, 2, 3, 3, 4, 4, 5, 6])
    item_bytes = 2 * dtype.itemsize
    sizes: list[int] = []
    for dims_to_come in range(rank - 1, 0, -1):
        room = budget // item_bytes // math.prod(sizes) >> (dims_to_come + 1)
        twice_a_fair_share = int(room ** (2 / (dims_to_come + 1)))  # of the exponent
        sizes.append(draw_size(random, 2, max(2, twice_a_fair_share)))
    sizes.append(count_to_fill(random, budget, item_bytes * math.prod(sizes)))
    random.shuffle(sizes)
    while (dims := random.sample(range(rank), rank)) == sorted(dims):
        pass

    def in_torch(x: Tensor) -> Tensor:
        return x.permute(dims).clone(memory_format=torch.contiguous_format)

    return Draw(
        "permute",
        f"permute({dims})",
        lambda x: thops.permute(x, dims),
        {"ATen": always(in_torch)},
        tuple(sizes),
        dtype,
        (1,) * rank,
    )
