"""The benchmarks of `blake3`."""

from random import Random

import torch
from torch import Tensor

import thops
from thops._bench.cases import Case, Draw
from thops._bench.inputs import count_to_fill, draw_size
from thops._bench.optional import optional_module
from thops._bench.timing import Call
from thops._ops.hashing import DIGEST_BYTES


def blake3_package(x: Tensor) -> Call | None:
    """A GPU's tensor is copied to the host first."""
    module = optional_module("blake3")
    if module is None or optional_module("numpy") is None:
        return None
    # One hasher, so that its threads are not started in the timed part.
    hasher = module.blake3(max_threads=torch.get_num_threads())

    def call() -> object:
        hasher.reset()
        return hasher.update(x.cpu().view(-1).view(torch.uint8).numpy().data).digest()

    return call


def _package_by_rows(x: Tensor) -> Call | None:
    module = optional_module("blake3")
    if module is None or optional_module("numpy") is None:
        return None
    # The package's threads pay off from about this many bytes.
    hasher = module.blake3(max_threads=torch.get_num_threads() if x.size(1) >= 2**17 else 1)

    def digest(row: memoryview) -> object:
        hasher.reset()
        return hasher.update(row).digest()

    return lambda: [digest(row.data) for row in x.cpu().numpy()]


def named_cases() -> list[Case]:
    return [Case("blake3", thops.blake3, {"blake3 package": blake3_package}, is_swept=True)]


def draw(random: Random, budget: int, index: int) -> Draw:
    length = draw_size(random, 16, budget)
    return Draw(
        "blake3",
        "blake3(dim=1)",
        lambda x: thops.blake3(x, 1),
        {"blake3 package": _package_by_rows},
        (count_to_fill(random, budget, length + DIGEST_BYTES), length),
        torch.uint8,
        (1, length),
    )
