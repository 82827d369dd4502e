"""The foreach and fused operators of optimizers, one tensor at a time."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from thops._reproducible.rules import Function, rule

Tensors = list[Tensor]

_METHODS = """
    abs acos add asin atan ceil clamp_max clamp_min cos cosh div erf erfc exp expm1 floor frac lerp
    log log10 log1p log2 mul neg pow reciprocal round rsqrt sigmoid sign sin sinh sqrt sub tan tanh
    trunc
"""


def _for_each(name: str, function: Function) -> None:
    def run(*args: Any, **kwargs: Any) -> Any:
        lengths = {len(each) for each in args if isinstance(each, list)}
        if len(lengths) != 1:
            raise RuntimeError(f"_foreach_{name}: the lists must have one length, not {lengths}")
        (count,) = lengths
        columns = (each if isinstance(each, list) else [each] * count for each in args)
        results = [function(*row, **kwargs) for row in zip(*columns, strict=True)]
        if not name.endswith("_"):
            return results
        torch.autograd.graph.increment_version(args[0])
        return None

    def with_numbers_listed(*args: Any) -> Any:
        return run(*args[:-1], args[-1].tolist() if isinstance(args[-1], Tensor) else args[-1])

    rule(f"_foreach_{name}", is_routed=True)(with_numbers_listed if "addc" in name else run)


def _with_value(method: Function) -> Function:
    return lambda x, a, b, value: method(x, a, b, value=value)


for _suffix in ("", "_"):
    for _name in _METHODS.split():
        _for_each(_name + _suffix, getattr(Tensor, _name + _suffix))
    for _name in ("addcmul", "addcdiv"):
        _for_each(_name + _suffix, _with_value(getattr(Tensor, _name + _suffix)))
    _for_each(f"maximum{_suffix}", getattr(Tensor, f"clamp_min{_suffix}"))
    _for_each(f"minimum{_suffix}", getattr(Tensor, f"clamp_max{_suffix}"))
_for_each("pow", torch.pow)  # its base may be a number
_for_each("max", torch.max)
_for_each("zero_", Tensor.zero_)
_for_each("copy_", Tensor.copy_)
_for_each("norm", lambda x, order, dtype: torch.linalg.vector_norm(x, order, dtype=dtype))


def _unscale(grads: Sequence[Tensor], scale: Tensor | None, found_inf: Tensor | None) -> bool:
    """Returns whether a GradScaler lets the step go ahead."""
    if found_inf is not None and found_inf.item():
        return False
    for grad in grads if scale is not None else []:
        grad.div_(scale)  # type: ignore[arg-type]
    return True


def _fused_adam(name: str, decouples_decay: bool) -> None:
    @rule(name, is_routed=True)
    def step(*lists: Any, lr: Any, grad_scale: Any, found_inf: Any, **options: Any) -> None:
        if _unscale(lists[1], grad_scale, found_inf):
            # The steps have been counted already, and the plain form counts them again.
            steps = list(torch.stack(lists[5]).cpu().sub(1))
            options |= {"foreach": False, "fused": False, "decoupled_weight_decay": decouples_decay}
            adam(*lists[:5], steps, lr=float(lr), **options)  # type: ignore[call-arg, arg-type]


_fused_adam("_fused_adam_", False)
_fused_adam("_fused_adamw_", True)


@rule("_fused_sgd_", is_routed=True)
def _fused_sgd(
    parameters: Tensors,
    grads: Tensors,
    buffers: Tensors,
    *,
    lr: Any,
    is_first_step: bool,
    grad_scale: Any,
    found_inf: Any,
    **options: Any,
) -> None:
    if not _unscale(grads, grad_scale, found_inf):
        return
    own: list[Tensor | None] = [None] * len(grads) if is_first_step or not buffers else [*buffers]
    sgd(parameters, grads, own, foreach=False, fused=False, lr=float(lr), **options)
    for buffer, first in zip(buffers if is_first_step else [], own, strict=False):
        buffer.copy_(first)  # type: ignore[arg-type]
