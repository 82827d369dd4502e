"""Decides what each call that reaches the kernels becomes."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.utils import _python_dispatch as python_dispatch

from thops._reproducible import (  # noqa: F401 (importing them fills the tables)
    attention,
    decompositions,
    elementwise,
    images,
    indexing,
    layers,
    lists,
    random,
    recurrent,
    reductions,
)
from thops._reproducible.exact import is_exact
from thops._reproducible.report import NotReproducibleError, ReproducibilityReport
from thops._reproducible.rules import (
    LAYERS,
    RULES,
    Function,
    Rule,
    has_kernel,
    has_out,
    overloads_of,
    with_defaults,
)

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_DTYPES = frozenset(
    getattr(torch, name)
    for name in (
        *("bool", "float16", "bfloat16", "float32", "float64"),
        *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    )
)


def _signature(op: OpOverload) -> list[str]:
    return [str(each.type) for each in op._schema.arguments if not each.is_out]


def _rule_of_plain_form(op: OpOverload) -> Rule | None:
    name = op.overloadpacket.__name__
    if (found := RULES.get(op.__name__) or RULES.get(name)) is not None:
        return found
    # Where autograd is off, as in inference mode, these arrive whole.
    if (function := LAYERS.get(op.__name__) or LAYERS.get(name)) is not None:

        def run(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if result is NotImplemented and has_kernel(op, _COMPOSITE):
                return op._op_dk(_COMPOSITE, *args, **kwargs)
            return result

        return Rule(run, is_routed=True)
    return None


def _store(op: OpOverload, targets: Sequence[Tensor], result: Any, may_resize: bool) -> Any:
    results = [result] if isinstance(result, Tensor) else result
    for target, value in zip(targets, results, strict=True):
        if not torch.can_cast(value.dtype, target.dtype):
            raise RuntimeError(
                f"{op.name()}: the result has dtype {value.dtype}, "
                f"which cannot be stored as {target.dtype}"
            )
        if target.shape != value.shape and not may_resize:
            raise RuntimeError(
                f"{op.name()}: the result has shape {list(value.shape)}, "
                f"which cannot be stored in {list(target.shape)}"
            )
    for target, value in zip(targets, results, strict=True):
        resized = target if target.shape == value.shape else target.resize_(value.shape)
        resized.copy_(elementwise.storable(value, target.dtype))
    return targets[0] if isinstance(result, Tensor) else tuple(targets)


def _rule_of_writing_form(op: OpOverload) -> Rule | None:
    """An in-place or out= form computes the plain one's result, and copies it."""
    name = op.overloadpacket.__name__
    name = name if has_out(op) else name.removesuffix("_")
    twins = [
        each
        for each in (overloads_of(name) if hasattr(torch.ops.aten, name) else [])
        if not each._schema.is_mutable and _signature(each) == _signature(op)
    ]
    if not twins or (plain := _rule_of_plain_form(twins[0])) is None:
        return None
    outs = [each.name for each in op._schema.arguments if each.is_out]

    def run(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(out) for out in outs] or args[:1]
        result = plain.run(*args, **kwargs)
        return result if result is NotImplemented else _store(op, targets, result, bool(outs))

    return Rule(run, plain.is_routed, None if outs else plain.is_exact)


def _rule_of(op: OpOverload) -> Rule | None:
    if op.namespace != "aten":
        return None
    found = None if has_out(op) else _rule_of_plain_form(op)
    return found or (_rule_of_writing_form(op) if op._schema.is_mutable else None)


def unsupported_operand(args: Sequence[Any]) -> str | None:
    for x in args:
        if isinstance(x, Tensor):
            if x.dtype not in _DTYPES:
                return f"of {x.dtype}"
            if x.layout != torch.strided or x.is_nested:
                return "of a sparse or nested tensor"
            if not (x.is_cuda or x.is_cpu):
                return f"on {x.device.type}"
        elif isinstance(x, complex):
            return "of a complex number"
    return None


class ReproducibleMode(python_dispatch.TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.reports: list[ReproducibilityReport] = []  # of the blocks, from the outermost

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled under a mode anyway, and skipping would import the compiler."""
        return False

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        # A subclass, such as DTensor, goes first, and its plain tensors then come back here.
        if types and any(each is not Tensor for each in types):
            return NotImplemented
        kwargs = kwargs or {}
        handler = _handler_of(func)
        return func(*args, **kwargs) if handler is None else handler(self, args, kwargs)

    def routed(self, function: Function, *args: Any, **kwargs: Any) -> Any:
        """Entering the mode would also set flags of the process, from autograd's threads."""
        python_dispatch._push_mode(self)
        try:
            return function(*args, **kwargs)
        finally:
            python_dispatch._pop_mode()

    def unknown(
        self, op: OpOverload, args: Sequence[Any], kwargs: dict[str, Any], case: str | None = None
    ) -> Any:
        if any(isinstance(x, Tensor) and x.is_meta for x in args):
            return op(*args, **kwargs)
        name = " ".join(filter(None, [op.name(), case]))
        if self.reports[-1].strict:
            raise NotReproducibleError(
                f"thops::reproducible(): {name} is not known to give the same bits on every "
                "device. Call it outside the block, or pass strict=False to run and list such calls"
            )
        for report in self.reports:
            report.unknown[name] += 1
        return op(*args, **kwargs)


@functools.cache
def _handler_of(op: OpOverload) -> Function | None:
    """None if torch's own kernel will do."""
    if (found := _rule_of(op)) is None:
        if op.namespace != "thops" and has_kernel(op, _COMPOSITE):
            # OpOverload.decompose might take it apart in another way than autograd does.
            return lambda mode, args, kwargs: mode.routed(op._op_dk, _COMPOSITE, *args, **kwargs)
        return None if is_exact(op) else lambda mode, args, kwargs: mode.unknown(op, args, kwargs)
    run = with_defaults(op, found.run)
    is_exact_call = found.is_exact and with_defaults(op, found.is_exact)
    moves_any_dtype = found.run in elementwise.CONVERSIONS

    def handle(mode: ReproducibleMode, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if not moves_any_dtype and (case := unsupported_operand(args)) is not None:
            return mode.unknown(op, args, kwargs, case)
        if is_exact_call and is_exact_call(*args, **kwargs):
            return op(*args, **kwargs)
        result = mode.routed(run, *args, **kwargs) if found.is_routed else run(*args, **kwargs)
        if result is NotImplemented:
            return mode.unknown(op, args, kwargs, "with these arguments")
        return result

    return handle


def active_mode() -> ReproducibleMode | None:
    stack = python_dispatch._get_current_dispatch_mode_stack()
    return next((each for each in stack if isinstance(each, ReproducibleMode)), None)
