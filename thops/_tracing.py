"""Turns a Python function into a fused program, by calling it with stand-ins for its arguments."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch

_RESERVED = {"and", "or", "not", "true", "false", "inf", "nan"}


def _refuse(what: str) -> NoReturn:
    raise TypeError(f"thops::fuse(): {what}")


class _DTypeOf:
    """``x.dtype``, which is not known until a call."""

    def __init__(self, value: "Traced") -> None:
        self.value = value

    def __eq__(self, other: object) -> NoReturn:
        _refuse("the function compares a dtype, but is traced once for all dtypes")


class Traced:
    """A value of the program. Each operation on it adds a statement."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left of an operator leaves it to us

    def __init__(self, statements: list[str], name: str) -> None:
        self.statements = statements
        self.name = name

    @property
    def dtype(self) -> _DTypeOf:
        return _DTypeOf(self)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> "Traced":
        if any(isinstance(value, torch.Tensor) for value in (*args, *(kwargs or {}).values())):
            _refuse("the function uses a tensor that is not one of its arguments: pass it as one")
        return _apply(function.__name__.removeprefix("special_"), *args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Callable[..., "Traced"]:
        if name == "where":
            return lambda condition, other: _call("where", condition, self, other)
        if name not in _RULES:
            raise AttributeError(
                f"thops::fuse(): Tensor.{name} is not an elementwise operation that can be fused"
            )
        return functools.partial(_apply, name, self)

    def __bool__(self) -> NoReturn:
        _refuse("the function branches on an argument, which has no value yet: use torch.where")

    def __float__(self) -> NoReturn:
        _refuse("the function needs an argument's value, which it has not yet: use torch, not math")

    __int__ = __index__ = __float__

    def __pos__(self) -> "Traced":
        return self


def _text_of(value: object, statements: list[str]) -> str:
    if isinstance(value, Traced):
        if value.statements is not statements:
            _refuse("the function uses a value that was left over from tracing another")
        return value.name
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, numbers.Real):
        text = repr(int(value) if isinstance(value, numbers.Integral) else float(value))
        return f"({text})" if text.startswith("-") else text
    _refuse(
        f"the function uses a {type(value).__name__}, but may use only its arguments and real "
        "numbers: pass tensors as arguments"
    )


def _emit(template: str, *operands: object) -> Traced:
    statements = next(value for value in operands if isinstance(value, Traced)).statements
    result = Traced(statements, f"_{len(statements)}")
    expression = template.format(*(_text_of(value, statements) for value in operands))
    statements.append(f"{result.name} = {expression};")
    return result


def _call(function: str, *operands: object) -> Traced:
    return _emit(f"{function}({', '.join(['{}'] * len(operands))})", *operands)


def _scaled(other: Any, alpha: Any) -> Any:
    return other if isinstance(alpha, int) and alpha == 1 else other * alpha


def _divide(input: Any, other: Any, *, rounding_mode: str | None = None) -> Traced:
    functions = {None: "div", "floor": "floor_divide", "trunc": "trunc_divide"}
    if rounding_mode not in functions:
        _refuse(f"rounding_mode is {rounding_mode!r}, but must be None, 'floor' or 'trunc'")
    return _call(functions[rounding_mode], input, other)


def _clamp(input: Any, min: Any = None, max: Any = None) -> Traced:
    if min is None or max is None:
        return _call("clamp_min", input, min) if max is None else _call("clamp_max", input, max)
    return _call("clamp", input, min, max)


def _extremum(name: str, input: Any, other: Any) -> Traced:
    if not isinstance(other, Traced):
        _refuse(f"{name} along a dim is not elementwise: use clamp to compare with a number")
    return _call(name, input, other)


def _to(input: Any, dtype: Any) -> Traced:
    if isinstance(dtype, torch.dtype):
        return _call(str(dtype).removeprefix("torch."), input)
    like = dtype.value if isinstance(dtype, _DTypeOf) else dtype
    if not isinstance(like, Traced):
        _refuse(f"to() got a {type(dtype).__name__}, but takes only a dtype")
    return _call("type_as", input, like)


def _full_like(input: Any, fill_value: Any, *, dtype: Any = None) -> Traced:
    return _call("full_like", input if dtype is None else _to(input, dtype), fill_value)


def _gelu(input: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return 0.5 * input * (1 + (input * math.sqrt(0.5)).erf())
    if approximate != "tanh":
        _refuse(f"approximate is {approximate!r}, but must be 'none' or 'tanh'")
    return 0.5 * input * (1 + (math.sqrt(2 / math.pi) * (input + 0.044715 * input**3)).tanh())


def _softplus(input: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Traced:
    return _call("where", input * beta > threshold, input, (input * beta).exp().log1p() / beta)


def _unary(name: str) -> Callable[..., Traced]:
    return lambda input: _call(name, input)


def _binary(name: str) -> Callable[..., Traced]:
    return lambda input, other: _call(name, input, other)


_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh detach erf erfc exp exp2
    expm1 floor frac isfinite isinf isnan log log10 log1p log2 logical_not neg reciprocal round
    rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc"""
_BINARY = """atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    copysign eq floor_divide fmod ge gt hypot le logical_and logical_or logical_xor lt maximum
    minimum mul ne remainder type_as"""
_ALIASES = """absolute=abs arccos=acos arccosh=acosh arcsin=asin arcsinh=asinh arctan=atan
    arctan2=atan2 arctanh=atanh clip=clamp divide=div expit=sigmoid fix=trunc greater=gt
    greater_equal=ge less=lt less_equal=le multiply=mul negative=neg not_equal=ne sgn=sign
    subtract=sub true_divide=div type=to"""
_CASTS = {
    "bool": "bool", "byte": "uint8", "char": "int8", "short": "int16", "int": "int32",
    "long": "int64", "half": "float16", "bfloat16": "bfloat16", "float": "float32",
    "double": "float64",
}  # fmt: skip

# torch's functions and tensor methods, with torch's parameters.
_RULES: dict[str, Callable[..., Any]] = {
    **{name: _unary(name) for name in _UNARY.split()},
    **{name: _binary(name) for name in _BINARY.split()},
    **{method: _unary(dtype) for method, dtype in _CASTS.items()},
    "add": lambda input, other, *, alpha=1: input + _scaled(other, alpha),
    "sub": lambda input, other, *, alpha=1: input - _scaled(other, alpha),
    "div": _divide,
    "pow": lambda input, exponent: input**exponent,
    "addcmul": lambda input, tensor1, tensor2, *, value=1: (
        input + _scaled(tensor1, value) * tensor2
    ),
    "addcdiv": lambda input, tensor1, tensor2, *, value=1: (
        input + _scaled(tensor1, value) / tensor2
    ),
    "lerp": lambda input, end, weight: input + weight * (end - input),
    "min": functools.partial(_extremum, "min"),
    "max": functools.partial(_extremum, "max"),
    "clamp": _clamp,
    "clamp_min": lambda input, min: _clamp(input, min),
    "clamp_max": lambda input, max: _clamp(input, None, max),
    "where": lambda condition, input, other: _call("where", condition, input, other),
    "masked_fill": lambda input, mask, value: _call("where", mask, _full_like(input, value), input),
    "to": _to,
    "clone": lambda input: input,
    "full_like": _full_like,
    "zeros_like": functools.partial(_full_like, fill_value=0),
    "ones_like": functools.partial(_full_like, fill_value=1),
    "relu": lambda input, inplace=False: _call("relu", input),
    "silu": lambda input, inplace=False: input * input.sigmoid(),
    "leaky_relu": lambda input, negative_slope=0.01, inplace=False: _call(
        "where", input > 0, input, input * negative_slope
    ),
    "elu": lambda input, alpha=1.0, inplace=False: _call(
        "where", input > 0, input, alpha * input.expm1()
    ),
    "gelu": _gelu,
    "softplus": _softplus,
}
_RULES |= {alias: _RULES[name] for alias, name in (pair.split("=") for pair in _ALIASES.split())}

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip


def _apply(name: str, /, *args: Any, **kwargs: Any) -> Traced:
    if name not in _RULES:
        _refuse(f"{name} is not an elementwise operation that can be fused")
    if kwargs.get("inplace"):
        _refuse(f"{name} has inplace=True, but a fused program changes none of its inputs")
    try:
        inspect.signature(_RULES[name]).bind(*args, **kwargs)
    except TypeError as error:
        _refuse(f"{name} cannot be fused with these arguments: {error}")
    result: Traced = _RULES[name](*args, **kwargs)
    return result


def _define_operators() -> None:
    def define(method: str, template: str) -> None:
        setattr(Traced, f"__{method}__", lambda *operands: _emit(template, *operands))

    for method, symbol in _OPERATORS.items():
        define(method, f"{{0}} {symbol} {{1}}")
        define(f"r{method}", f"{{1}} {symbol} {{0}}")
    for method, symbol in {
        "lt": "<",
        "le": "<=",
        "gt": ">",
        "ge": ">=",
        "eq": "==",
        "ne": "!=",
    }.items():
        define(method, f"{{0}} {symbol} {{1}}")
    for method, template in {"neg": "-{}", "invert": "~{}", "abs": "abs({})"}.items():
        define(method, template)


_define_operators()


def trace(
    function: Callable[..., Any], parameters: Mapping[str, inspect.Parameter]
) -> tuple[str, bool]:
    """The function's program, and whether it returns a tuple."""
    statements: list[str] = []
    names, positional, keywords = [], [], {}
    for position, (name, parameter) in enumerate(parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            _refuse(f"the function takes {parameter}, but must name each of its parameters")
        is_usable = name.isascii() and name[0] != "_" and name not in _RESERVED
        names.append(name if is_usable else f"_p{position}")
        if parameter.kind is parameter.KEYWORD_ONLY:
            keywords[name] = Traced(statements, names[-1])
        else:
            positional.append(Traced(statements, names[-1]))
    returned = function(*positional, **keywords)
    is_tuple = isinstance(returned, (tuple, list))
    results = [_text_of(value, statements) for value in (returned if is_tuple else [returned])]
    return "\n".join([f"{', '.join(names)} ->", *statements, ", ".join(results)]), is_tuple
