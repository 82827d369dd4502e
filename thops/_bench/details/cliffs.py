"""Looks for cliffs: lengths n where the time per element jumps from n to n + 1.

The tensor keeps about the same number of elements, so the number of slices falls as they grow.
"""

import argparse
import functools
from collections.abc import Callable
from itertools import pairwise

import torch

import thops
from thops._bench.timing import microseconds
from thops._strategies import watching

OPERATIONS: dict[str, Callable[[torch.Tensor, int], object]] = {
    "mode": thops.mode,
    "median": thops.median,
    "topk": lambda x, dim: thops.topk(x, min(x.size(dim), 8), dim),
    "sum": thops.sum,
}


def changes_of_strategy(strategies_at: Callable[[int], list[str]], low: int, high: int) -> set[int]:
    """The last length before each change that bisection finds between the two."""
    if strategies_at(low) == strategies_at(high):
        return set()
    if high == low + 1:
        return {low}
    middle = (low + high) // 2
    return changes_of_strategy(strategies_at, low, middle) | changes_of_strategy(
        strategies_at, middle, high
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", choices=OPERATIONS, default="mode")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--dtype", choices=["uint8", "float16", "float32", "float64"], default="float32"
    )
    parser.add_argument("--data", choices=["normal", "few"], default="normal")
    parser.add_argument("--dim", type=int, choices=[0, 1], default=1)
    parser.add_argument("--log2-elements", type=int, choices=range(10, 31), default=24, metavar="E")
    options = parser.parse_args()

    elements = 2**options.log2_elements
    pool = (
        torch.randn(elements) * 16 if options.data == "normal" else torch.randint(16, (elements,))
    )
    pool = pool.to(options.device, getattr(torch, options.dtype))

    def input_of(length: int) -> torch.Tensor:
        slices = elements // length
        return pool[: slices * length].view((slices, length) if options.dim else (length, slices))

    def nanoseconds_per_element(length: int) -> float:
        x = input_of(length)
        total = microseconds(lambda: OPERATIONS[options.op](x, options.dim), options.device)
        return 1000 * total / x.numel()

    @functools.cache
    def strategies_at(length: int) -> list[str]:
        with watching() as taken:
            OPERATIONS[options.op](input_of(length), options.dim)
        return taken

    # Within a strategy, the shape of the work changes at powers of two.
    powers = [2**e for e in range(1, options.log2_elements - 1)]
    lengths = {9, 24, *powers, *(power - 1 for power in powers)}
    for low, high in pairwise(powers):
        lengths |= changes_of_strategy(strategies_at, low, high)
    cost = {n: nanoseconds_per_element(n) for n in sorted(lengths | {n + 1 for n in lengths})}
    print("length ns/element growth")
    for n in sorted(lengths):
        print(f"{n:8d} {cost[n]:9.4f} {cost[n + 1] / cost[n]:5.2f}")
    worst = max(lengths, key=lambda n: cost[n + 1] / cost[n])
    print(f"worst: {cost[worst + 1] / cost[worst]:.2f}x from {worst} to {worst + 1}")


if __name__ == "__main__":
    main()
