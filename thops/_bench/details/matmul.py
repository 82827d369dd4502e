"""Times matmul beside torch's, in float32 without TF32 and in bfloat16, and beside a plain read."""

import argparse
import itertools
from collections.abc import Callable
from random import Random
from typing import NamedTuple

import torch
from torch import Tensor

import thops
from thops._bench.inputs import draw_size
from thops._bench.timing import Call, taking_turns

# The calls go round copies of the right matrix that take this much, so that none is in a cache.
_COLD_BYTES = 200_000_000


class Product(NamedTuple):
    batch: int
    rows: int
    inner: int
    columns: int
    layout: str = "nt"  # t for a factor that is transposed, as a linear layer's weight is


CASES = [
    *(Product(1, 4096, 4096, 4096, layout) for layout in ("nn", "nt", "tn")),
    Product(1, 1024, 1024, 1024),
    Product(1, 2048, 768, 50257),
    Product(1, 768, 8192, 768, "tn"),
    Product(96, 1024, 64, 1024),
    Product(96, 1024, 1024, 64, "nn"),
    Product(1, 32, 4096, 4096),
    *(Product(1, rows, 4096, 4096, layout) for rows in (1, 8) for layout in ("nn", "nt")),
    Product(1, 1, 14336, 4096),
    Product(1, 4, 768, 50257),
    Product(1, 1, 2**24, 1),
    Product(2**18, 4, 4, 4),
]


def _drawn(random: Random, has_few_rows: bool) -> Product:
    layout = random.choice(["nn", "nt", "tn"])
    if not has_few_rows:
        rows, inner, columns = (draw_size(random, 1024, 8192) for _ in range(3))
        return Product(1, rows, inner, columns, layout)
    inner = draw_size(random, 256, 32768)
    columns = draw_size(random, 2**24 // inner, 2**26 // inner)
    return Product(1, random.randint(1, 8), inner, columns, layout)


def _factor(shape: tuple[int, int, int], layout: str, dtype: torch.dtype, device: str) -> Tensor:
    batch, rows, columns = shape
    if layout == "t":
        return torch.rand(batch, columns, rows, device=device).to(dtype).mT
    return torch.rand(shape, device=device).to(dtype)


def _times(case: Product, dtype: torch.dtype, device: str) -> list[float]:
    """Of thops, torch and a sum of the right matrix."""
    left = _factor((case.batch, case.rows, case.inner), case.layout[0], dtype, device)
    right = _factor((case.batch, case.inner, case.columns), case.layout[1], dtype, device)
    copies = itertools.cycle([right.clone() for _ in range(1 + _COLD_BYTES // right.nbytes)])

    def cold(function: Callable[[Tensor, Tensor], Tensor]) -> Call:
        return lambda: function(left, next(copies))

    calls = [cold(torch.ops.thops.matmul.default), cold(torch.matmul), lambda: next(copies).sum()]
    return taking_turns(calls, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "float64"])
    parser.add_argument("--random", type=int, help="draw this many shapes instead")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    random = Random(options.seed)
    cases = [_drawn(random, i % 2 == 1) for i in range(options.random or 0)] or CASES
    print(f"thops {thops.__version__}, {options.dtype} on {options.device}, in microseconds\n")
    print("| Batch, rows, inner, columns | thops | torch | torch over thops | thops over a read |")
    print("|---|---|---|---|---|")
    for case in cases:
        ours, theirs, read = _times(case, getattr(torch, options.dtype), options.device)
        over_read = f"{ours / read:.2f}" if case.rows <= 8 else ""
        name = f"{', '.join(map(str, case[:4]))} {case.layout}"
        print(f"| {name} | {ours:,.0f} | {theirs:,.0f} | {theirs / ours:.2f} | {over_read} |")


if __name__ == "__main__":
    main()
