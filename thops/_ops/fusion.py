"""Programs of elementwise operators and reductions that run in one pass over memory."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

import torch
from torch import Tensor

from thops._ops.support.arguments import explain_mismatch, find_proxy
from thops._tracing import Traced, as_number, inline, trace

_ops = torch.ops.thops


class Fused:
    """What `fuse` returns. Call it with tensors and Python numbers, at least one of them a tensor.

    ``out=`` takes a tensor for each result. A text with reductions also takes ``dim=-1`` and
    ``keepdim=True``. Parameters with those names come first.
    `program` is its text, which C++ and ``torch.ops.thops.fused`` take too, and `dim` is what its
    reductions go along by default, or None if it has none.
    """

    dim: tuple[int, ...] | None = None
    _takes_dim = False
    _dim_position: int | None = None  # of a traced function's own parameter for it

    def __init__(self, source: str | Callable[..., Any], *, contract: bool = False) -> None:
        if not isinstance(source, str) and not callable(source):
            raise TypeError(
                f"thops::fuse(): got a {type(source).__name__}, but takes a program or a function"
            )
        self.contract = contract
        self._defaults: dict[str, Any] = {}
        if isinstance(source, str):
            self.program = source
            self._names, results = _ops._describe_program(source)
            self._returns_tuple = len(results) > 1
            if _ops._has_slices(source):
                self.dim, self._takes_dim = (-1,), True
            return
        try:
            parameters = inspect.signature(source).parameters
        except ValueError:
            raise TypeError(
                f"thops::fuse(): {source} has no signature: wrap it in a lambda"
            ) from None
        self.program, self._returns_tuple, self.dim, self._dim_position = trace(source, parameters)
        if self._dim_position is not None:
            self.dim = (-1,)
        _ops._describe_program(self.program)
        self._names = list(parameters)
        self._defaults = {
            p.name: p.default for p in parameters.values() if p.default is not p.empty
        }
        functools.update_wrapper(self, source, updated=())

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        out, dim, keepdim = None, self.dim, True
        if keywords:
            out = self._option(keywords, "out", None)
            if self._takes_dim:
                dim = _dims(self._option(keywords, "dim", dim))
                keepdim = self._option(keywords, "keepdim", True)
        is_plain = not keywords and len(arguments) == len(self._names)
        bound = arguments if is_plain else self._bind(arguments, keywords)
        if (place := self._dim_position) is not None:
            dim, bound = _dims(bound[place]), (*bound[:place], 0, *bound[place + 1 :])
        return self._run(bound, out, dim, keepdim)

    def _option(self, keywords: dict[str, Any], name: str, default: Any) -> Any:
        return default if name in self._names else keywords.pop(name, default)

    def _run(self, bound: tuple[Any, ...], out: Any, dim: Any, keepdim: bool) -> Any:
        tensors, scalars, positions = [], [], []
        for position, argument in enumerate(bound):
            if isinstance(argument, Tensor):
                tensors.append(argument)
            elif isinstance(argument, Traced):
                return self._inlined(bound, out, dim, keepdim)
            elif (proxy := find_proxy([argument])) is not None:
                settings = (self.program, self.contract, self._returns_tuple)
                node = (
                    (run_again, settings) if dim is None else (run_along, (dim, keepdim, *settings))
                )
                return proxy.tracer.create_proxy(
                    "call_function", node[0], (*node[1], out, *bound), {}
                )
            else:
                scalars.append(self._number(argument, position))
                positions.append(position)
        if not tensors:
            raise TypeError("thops::fused(): got no tensor, but needs at least one")
        try:
            along = () if dim is None else (dim, keepdim)
            if out is not None:
                results = list(out) if isinstance(out, (tuple, list)) else [out]
                (_ops.fused.dim_out if along else _ops.fused.out)(
                    self.program,
                    tensors,
                    scalars,
                    positions,
                    *along,
                    contract=self.contract,
                    out=results,
                )
            elif along:
                results = _ops.fused.dim(
                    self.program, tensors, scalars, positions, *along, contract=self.contract
                )
            elif scalars or self.contract:
                results = _ops.fused.default(
                    self.program, tensors, scalars, positions, contract=self.contract
                )
            else:  # Each argument costs a microsecond to convert.
                results = _ops.fused.default(self.program, tensors)
        except OverflowError:
            raise OverflowError("thops::fused(): an integer argument does not fit int64") from None
        except RuntimeError as error:
            explain_mismatch("fused", error)
            raise
        return tuple(results) if self._returns_tuple else results[0]

    def _inlined(self, arguments: tuple[Any, ...], out: object, dim: Any, keepdim: bool) -> Any:
        """Makes it a part of the function that is being traced."""
        if out is not None or not keepdim:
            raise TypeError(
                "thops::fuse(): a traced function cannot pass out= or keepdim=False to a fused one"
            )
        results = inline(self.program, arguments, dim)
        return tuple(results) if self._returns_tuple else results[0]

    def _number(self, value: Any, position: int) -> Any:
        if isinstance(value, (float, int, torch.SymInt, torch.SymFloat, torch.SymBool)):
            return value
        if (number := as_number(value)) is not None:
            return number
        raise TypeError(
            f"thops::fused(): {self._names[position]} is a {type(value).__name__}, "
            "but must be a tensor or a real number"
        )

    def _bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        rest = self._names[len(arguments) :]
        named = {**self._defaults, **keywords}
        fits = all(name in named for name in rest) and all(name in rest for name in keywords)
        if len(arguments) > len(self._names) or not fits:
            raise TypeError(
                f"thops::fused(): the program takes ({', '.join(self._names)}), but got "
                f"{len(arguments)} arguments" + (f" and {list(keywords)}" if keywords else "")
            )
        return (*arguments, *(named[name] for name in rest))

    def __getstate__(self) -> dict[str, Any]:
        # The decorator has taken the function's name, by which pickle would look for it.
        return {name: value for name, value in vars(self).items() if name != "__wrapped__"}

    def __repr__(self) -> str:
        return f"thops.fuse({self.program!r}{', contract=True' if self.contract else ''})"


def _dims(dim: Any) -> Any:
    """None means all dims, and NumPy's values stand for Python's."""
    if isinstance(dim, Traced | int | tuple | list) or find_proxy([dim]) is not None:
        return dim
    return () if dim is None else dim.tolist() if hasattr(dim, "tolist") else dim


def run_again(program: str, contract: bool, returns_tuple: bool, out: Any, *arguments: Any) -> Any:
    """The node of a fused call in a ``torch.fx`` graph, which holds only plain values."""
    return run_along(None, True, program, contract, returns_tuple, out, *arguments)


def run_along(
    dim: Any,
    keepdim: bool,
    program: str,
    contract: bool,
    returns_tuple: bool,
    out: Any,
    *arguments: Any,
) -> Any:
    """The same for a program with reductions."""
    results = program_of(program, contract)._run(arguments, out, dim, keepdim)
    return (results,) if returns_tuple and isinstance(results, Tensor) else results


@functools.lru_cache(maxsize=1024)
def program_of(program: str, contract: bool = False) -> Fused:
    return Fused(program, contract=contract)


@overload
def fuse(program_or_function: str | Callable[..., Any], *, contract: bool = False) -> Fused: ...
@overload
def fuse(*, contract: bool = False) -> Callable[[Callable[..., Any]], Fused]: ...
def fuse(
    program_or_function: str | Callable[..., Any] | None = None, *, contract: bool = False
) -> Fused | Callable[[Callable[..., Any]], Fused]:
    """Makes one operator of a program such as ``"a, b -> sqrt(a * a + b)"``, or of a function.

    A function is traced once, here. `contract` lets ``a * b + c`` round once instead of twice.
    """
    if program_or_function is None:
        return functools.partial(Fused, contract=contract)
    return Fused(program_or_function, contract=contract)
