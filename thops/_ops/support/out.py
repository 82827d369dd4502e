"""torch's ``out=`` argument for operators whose results are copied into it."""

from collections.abc import Sequence

import torch
from torch import Tensor

Out = Tensor | None
OutPair = Sequence[Tensor] | None


def result_dtype(dtype: torch.dtype | None, out: Out) -> torch.dtype | None:
    return out.dtype if dtype is None and isinstance(out, Tensor) else dtype


def add_to(op: str, result: Tensor, out: Out) -> Tensor:
    """`result`, or `out` with that added to what it held."""
    if out is None:
        return result
    _check_out(op, (result,), (out,))
    if out.shape != result.shape:
        raise RuntimeError(
            f"thops::{op}(): out has shape {list(out.shape)}, but must have {list(result.shape)}"
        )
    return out.add_(result)


def deliver(op: str, result: Tensor, out: Out) -> Tensor:
    """`result`, or `out` holding a copy of it."""
    return result if out is None else _copy_out(op, (result,), (out,))[0]


def deliver_pair(op: str, results: tuple[Tensor, Tensor], out: OutPair) -> tuple[Tensor, Tensor]:
    if out is None:
        return results
    values, indices = _copy_out(op, results, (out,) if isinstance(out, Tensor) else out)
    return values, indices


def _check_out(op: str, results: Sequence[Tensor], out: Sequence[Tensor]) -> None:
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


def _copy_out(op: str, results: Sequence[Tensor], out: Sequence[Tensor]) -> Sequence[Tensor]:
    """Resizes and fills `out`, after checking all of it so that an error leaves it untouched."""
    _check_out(op, results, out)
    for result, target in zip(results, out, strict=True):
        if target.shape != result.shape:
            target.resize_(result.shape)
        target.copy_(result)
    return out
