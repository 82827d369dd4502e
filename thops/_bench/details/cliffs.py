"""Looks for cliffs: lengths n where the time per element jumps from n to n + 1.

The tensor keeps about the same number of elements, so the number of slices falls as they grow.
"""

import argparse
from collections.abc import Callable
from typing import Any

import torch

import thops
from thops._bench.timing import microseconds

OPERATIONS: dict[str, Callable[[torch.Tensor, int], object]] = {
    "mode": thops.mode,
    "median": thops.median,
    "topk": lambda x, dim: thops.topk(x, min(x.size(dim), 8), dim),
    "sum": thops.sum,
}


def team_limit_candidates(element_bytes: int) -> list[int]:
    """Lengths around the longest slice whose hash table fits in this GPU's shared memory."""
    properties: Any = torch.cuda.get_device_properties()
    shared = properties.shared_memory_per_block_optin - 2048
    bytes_per_element = element_bytes + 1.25 * (max(element_bytes, 4) + 4)
    limit = int(shared / bytes_per_element)
    return list(range(limit - 8, limit + 1))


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

    def nanoseconds_per_element(length: int) -> float:
        slices = elements // length
        x = pool[: slices * length].view((slices, length) if options.dim else (length, slices))
        total = microseconds(lambda: OPERATIONS[options.op](x, options.dim), options.device)
        return 1000 * total / x.numel()

    # Strategies change at these lengths.
    lengths = {9, 24} | {2**e - d for e in range(1, options.log2_elements - 1) for d in (0, 1)}
    if options.device == "cuda":
        lengths |= set(team_limit_candidates(pool.element_size()))
    cost = {n: nanoseconds_per_element(n) for n in sorted(lengths | {n + 1 for n in lengths})}
    print("length ns/element growth")
    for n in sorted(lengths):
        print(f"{n:8d} {cost[n]:9.4f} {cost[n + 1] / cost[n]:5.2f}")
    worst = max(lengths, key=lambda n: cost[n + 1] / cost[n])
    print(f"worst: {cost[worst + 1] / cost[worst]:.2f}x from {worst} to {worst + 1}")


if __name__ == "__main__":
    main()
