"""Gives every float32 to each approximate function of one argument, on the CPU and on a GPU.

    python tools/compare_math.py

It prints how many results differ between the two, and their largest error in units in the last
place, by torch's float64. It exits with status 1 if any differ or an error is past its bound. With
16 cores it takes about a minute.
"""

import sys

import torch
from torch import Tensor

import thops

BOUNDS = {
    **dict.fromkeys(["exp", "exp2", "expm1", "sigmoid", "log", "log2", "log10", "log1p"], 2),
    **dict.fromkeys(["sin", "cos", "asin", "acos", "atan", "erf"], 2),
    **dict.fromkeys(["sinh", "cosh", "tanh", "asinh", "acosh", "atanh"], 2),
    **dict.fromkeys(["tan", "erfc"], 4),
}
CHUNK = 1 << 26


def largest_error(results: Tensor, exact: Tensor) -> float:
    """An infinity counts as the first number past the range."""
    if not torch.equal(results.isnan(), exact.isnan()):
        return torch.inf
    ours, theirs = (x.double().nan_to_num().clamp(-(2.0**128), 2.0**128) for x in (results, exact))
    exponents = theirs.abs().clamp(2.0**-126, 2.0**127).frexp().exponent
    return float(torch.ldexp(ours - theirs, 24 - exponents.double()).abs().max())


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This comparison needs a GPU.")
    functions = {name: thops.fuse(f"x -> {name}(x)") for name in BOUNDS}
    differences = dict.fromkeys(BOUNDS, 0)
    errors = dict.fromkeys(BOUNDS, 0.0)
    from_cpu = torch.empty(CHUNK, pin_memory=True)
    for first in range(-(2**31), 2**31, CHUNK):
        x = torch.arange(first, first + CHUNK, device="cuda").int().view(torch.float32)
        on_cpu, wide = x.cpu(), x.double()
        for name, function in functions.items():
            results = function(x)
            function(on_cpu, out=from_cpu)
            others = from_cpu.cuda()
            differs = results.view(torch.int32) != others.view(torch.int32)
            differences[name] += int((differs & ~(results.isnan() & others.isnan())).sum())
            errors[name] = max(errors[name], largest_error(results, getattr(torch, name)(wide)))
    print(f"{'':8}{'differ':>8}{'error':>8}")
    for name in BOUNDS:
        print(f"{name:8}{differences[name]:8}{errors[name]:8.2f}")
    sys.exit(any(differences[name] or errors[name] > bound for name, bound in BOUNDS.items()))


if __name__ == "__main__":
    main()
