"""torch's ``out=`` argument for reductions, whose results are small enough to copy."""

from collections.abc import Sequence

import torch
from torch import Tensor

Out = Tensor | None
OutPair = Sequence[Tensor] | None


def deliver(op: str, result: Tensor, out: Out) -> Tensor:
    """`result`, or `out` holding a copy of it."""
    return result if out is None else _copy_out(op, (result,), (out,))[0]


def deliver_pair(op: str, results: tuple[Tensor, Tensor], out: OutPair) -> tuple[Tensor, Tensor]:
    if out is None:
        return results
    values, indices = _copy_out(op, results, (out,) if isinstance(out, Tensor) else out)
    return values, indices


def _copy_out(op: str, results: Sequence[Tensor], out: Sequence[Tensor]) -> Sequence[Tensor]:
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
    return out
