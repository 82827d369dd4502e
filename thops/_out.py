"""torch's ``out=`` argument for reductions, whose results are small enough to copy."""

from collections.abc import Sequence

import torch
from torch import Tensor


def copy_out(op: str, results: Sequence[Tensor], out: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Resizes and fills `out`, after checking all of it so that an error leaves it untouched."""
    if len(out) != len(results) or not all(isinstance(target, Tensor) for target in out):
        raise TypeError(f"thops::{op}(): out must be {len(results)} tensor(s)")
    for result, target in zip(results, out, strict=True):
        if result.requires_grad or (target.requires_grad and torch.is_grad_enabled()):
            raise RuntimeError(f"thops::{op}(): out= does not support automatic differentiation")
        if (target.dtype, target.device) != (result.dtype, result.device):
            raise RuntimeError(
                f"thops::{op}(): out has dtype {target.dtype} on {target.device}, "
                f"but must have dtype {result.dtype} on {result.device}"
            )
    for result, target in zip(results, out, strict=True):
        if target.shape != result.shape:
            target.resize_(result.shape)
        target.copy_(result)
    return tuple(out)
