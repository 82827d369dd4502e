"""The tables of what replaces torch's operators.

A name is an operator of ATen, or one overload of it, such as ``max.dim``. Its in-place and ``out=``
forms follow from the plain one. A rule gets every argument of the schema, defaults included.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch._ops import OpOverload

Function = Callable[..., Any]
_F = TypeVar("_F", bound=Function)


@dataclass(frozen=True)
class Rule:
    run: Function  # it may return NotImplemented, and the call then counts as unknown
    is_routed: bool = False  # whether the operators that `run` calls get their rules in turn
    is_exact: Callable[..., bool] | None = None  # whether torch's own kernel will do for a call


RULES: dict[str, Rule] = {}
# These replace an operator before autograd sees it, and so need no rule for its backward pass. One
# that returns NotImplemented leaves the call to torch, whose parts then meet the rules.
LAYERS: dict[str, Function] = {}


def rule(
    *names: str, is_routed: bool = False, is_exact: Callable[..., bool] | None = None
) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        RULES.update(dict.fromkeys(names, Rule(function, is_routed, is_exact)))
        return function

    return register


def layer(*names: str) -> Callable[[_F], _F]:
    def register(function: _F) -> _F:
        LAYERS.update(dict.fromkeys(names, function))
        return function

    return register


def at_least_float32(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def overloads_of(name: str) -> Iterator[OpOverload]:
    packet_name, _, overload = name.partition(".")
    packet = getattr(torch.ops.aten, packet_name)
    for each in [overload] if overload else packet.overloads():
        op = getattr(packet, each)
        # TorchScript has overloads of its own, for Python's numbers and lists.
        if torch._C._dispatch_has_kernel(op.name()):
            yield op


def has_kernel(op: OpOverload, key: torch._C.DispatchKey) -> bool:
    """The operator's own method also counts the kernels that only torch's compiler uses."""
    return torch._C._dispatch_has_kernel(op.name()) and (
        torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), key)
    )


def has_out(op: OpOverload) -> bool:
    return any(argument.is_out for argument in op._schema.arguments)


def with_defaults(op: OpOverload, function: Function) -> Function:
    """The dispatcher leaves out the arguments that have their default values."""
    arguments = [each for each in op._schema.arguments if not each.is_out]
    positional = tuple(each.default_value for each in arguments if not each.kwarg_only)
    keywords = {each.name: each.default_value for each in arguments if each.kwarg_only}
    # The schema has these as plain numbers.
    keywords |= {name: None for name in ("dtype", "layout", "memory_format") if name in keywords}

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, *positional[len(args) :], **(keywords | kwargs))

    return call
