"""Turns a Python function into a fused program, by calling it with stand-ins for its arguments."""

import functools
import inspect
import math
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import torch

from thops._dtypes import dtype_name
from thops._tracing.record import Record, refuse
from thops._tracing.slices import slice_rules

_RESERVED = {"and", "or", "not", "true", "false", "inf", "nan"}
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


class _DTypeOf:
    """``x.dtype``, which is not known until a call. Only a cast may use it."""

    COMPARED = "compares a dtype, but is traced once for all dtypes"

    def __init__(self, value: "Traced") -> None:
        self.value = value
        self.question = object()
        value.record.questions[self.question] = self.COMPARED

    def __eq__(self, other: object) -> NoReturn:
        self.value.record.refuse(self.COMPARED)


class _Memory:
    """What the names of one tensor share, and an in-place operator changes."""

    def __init__(self, name: str, *, is_argument: bool = False) -> None:
        self.name = name
        self.is_argument = is_argument
        self.version = 0
        # Casts copy only if the dtype changes, so these may or may not be the same memory.
        self.relatives = [self]
        self.changed_relatives: list[str] = []


class Traced:
    """A value of the program. Each operation on it adds a statement."""

    __array_ufunc__ = None  # so that a NumPy scalar on the left of an operator leaves it to us

    def __init__(self, record: Record, memory: _Memory) -> None:
        self.record = record
        self.memory = memory
        self.version = memory.version

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """isinstance asks for this when the type itself does not match."""
        self.record.note_type_test()
        return Traced

    @property
    def dtype(self) -> _DTypeOf:
        return _DTypeOf(self)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> "Traced":
        if any(isinstance(value, torch.Tensor) for value in (*args, *(kwargs or {}).values())):
            refuse("the function uses a tensor that is not one of its arguments: pass it as one")
        return _apply(function.__name__.removeprefix("special_"), *args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Callable[..., "Traced"]:
        if name == "where":
            return lambda condition, other: _call("where", condition, self, other)
        if name.endswith("_") and name[:-1] in _RULES:
            return lambda *args, **kwargs: _assign(self, _apply(name[:-1], self, *args, **kwargs))
        if name not in _RULES:
            if not name.startswith("_") and hasattr(torch.Tensor, name):  # hasattr would hide it
                self.record.questions[name] = f"asks for Tensor.{name}, which cannot be traced"
            raise AttributeError(
                f"thops::fuse(): Tensor.{name} is not an elementwise operation or a reduction "
                "that can be fused"
            )
        return functools.partial(_apply, name, self)

    def __bool__(self) -> NoReturn:
        self.record.refuse("branches on an argument, which has no value yet: use torch.where")

    def __float__(self) -> NoReturn:
        refuse("the function needs an argument's value, which it has not yet: use torch, not math")

    __int__ = __index__ = __float__

    def __pos__(self) -> "Traced":
        return self

    def read(self) -> str:
        """Its name in the program. What was assumed of other names is checked at each call."""
        memory = self.memory
        if self.version != memory.version:
            self.record.add(f"require_tensor({memory.name})")
            self.version = memory.version
        while memory.changed_relatives:
            self.record.add(f"require_other_dtype({memory.name}, {memory.changed_relatives.pop()})")
        return memory.name


def as_number(value: Any) -> float | None:
    """The Python number, if `value` is a real one of any library."""
    if getattr(value, "shape", None) == () and not isinstance(value, torch.Tensor):
        value = value.item()  # NumPy's bool and its 0-dim arrays are not Real
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return None


def _text_of(value: object, record: Record) -> str:
    if isinstance(value, Traced):
        if value.record is not record:
            refuse("the function uses a value that was left over from tracing another")
        return value.read()
    if (number := as_number(value)) is None:
        refuse(
            f"the function uses a {type(value).__name__}, but may use only its arguments and real "
            "numbers: pass tensors as arguments"
        )
    text = repr(number).lower()
    return f"({text})" if text.startswith("-") else text


def _record_of(values: Sequence[object]) -> Record:
    return next(value for value in values if isinstance(value, Traced)).record


def _emit(template: str, *operands: object) -> Traced:
    record = _record_of(operands)
    expression = template.format(*(_text_of(value, record) for value in operands))
    return Traced(record, _Memory(record.add(expression)))


def _assign(target: Traced, result: Traced) -> Traced:
    """Does what an in-place operator does after it has computed `result`."""
    memory, record = target.memory, target.record
    if memory.is_argument:
        record.add(f"require_number({memory.name})")
    for other in memory.relatives:
        if other is not memory and other.is_argument:
            record.add(f"require_other_dtype({memory.name}, {other.name})")
        elif other is not memory:
            other.changed_relatives.append(memory.name)
    memory.name = _call("assign", target, result).read()
    memory.version += 1
    return Traced(record, memory)


def _sharing(input: Traced, result: Traced) -> Traced:
    """For a result that eager torch may give without a copy."""
    result.memory.relatives = input.memory.relatives
    input.memory.relatives.append(result.memory)
    return result


def _call(function: str, *operands: object) -> Traced:
    return _emit(f"{function}({', '.join(['{}'] * len(operands))})", *operands)


def _with_factor(combine: Callable[[Any], Any], other: Any, factor: Any) -> Any:
    if isinstance(factor, int) and factor == 1:
        return combine(other)
    # Eager torch multiplies in the dtype of the result.
    plain = combine(other)
    widened: Any = _call("widen", other, plain)
    return combine(widened * _call("widen", factor, plain))


def _add_product(input: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
    first = _call("widen", tensor1, input + tensor1 * tensor2)
    return _with_factor(lambda term: input + term * tensor2, first, value)


def _nan_to_num(input: Any, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Traced:
    result = _call("nan_to_num", input)
    for replacement, test in ((nan, "isnan({})"), (posinf, "{} == inf"), (neginf, "{} == -inf")):
        if replacement is not None:
            is_replaced = _emit(test, _call("type_as", input, input))
            result = _call("where", is_replaced, _call("type_as", replacement, input), result)
    return result


def _divide(input: Any, other: Any, *, rounding_mode: str | None = None) -> Traced:
    functions = {None: "div", "floor": "floor_divide", "trunc": "trunc_divide"}
    if rounding_mode not in functions:
        refuse(f"rounding_mode is {rounding_mode!r}, but must be None, 'floor' or 'trunc'")
    return _call(functions[rounding_mode], input, other)


def _clamp(input: Any, min: Any = None, max: Any = None) -> Traced:
    if min is None or max is None:
        return _call("clamp_min", input, min) if max is None else _call("clamp_max", input, max)
    return _call("clamp", input, min, max)


def _extremum(name: str, input: Any, other: Any) -> Traced:
    if not isinstance(other, Traced):
        refuse(
            f"{name} along a dim cannot be fused: use a{name}, or clamp to compare with a number"
        )
    return _call(name, input, other)


def _cast(input: Any, dtype: Any) -> Traced:
    if isinstance(dtype, torch.dtype):
        return _call(dtype_name(dtype), input)
    if isinstance(dtype, _DTypeOf):
        dtype.value.record.questions.pop(dtype.question, None)
        dtype = dtype.value
    if not isinstance(dtype, Traced):
        refuse(f"to() got a {type(dtype).__name__}, but takes only a dtype")
    return _call("type_as", input, dtype)


def _to(input: Any, dtype: Any) -> Traced:
    return _sharing(input, _cast(input, dtype))


def _full_like(input: Any, fill_value: Any, *, dtype: Any = None) -> Traced:
    return _call("full_like", input if dtype is None else _cast(input, dtype), fill_value)


def _gelu(input: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return 0.5 * input * (1 + (input * math.sqrt(0.5)).erf())
    if approximate != "tanh":
        refuse(f"approximate is {approximate!r}, but must be 'none' or 'tanh'")
    return 0.5 * input * (1 + (math.sqrt(2 / math.pi) * (input + 0.044715 * input**3)).tanh())


def _softplus(input: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Traced:
    return _call("where", input * beta > threshold, input, (input * beta).exp().log1p() / beta)


def _unary(name: str) -> Callable[..., Traced]:
    return lambda input: _call(name, input)


def _activation(name: str) -> Callable[..., Traced]:
    return lambda input, inplace=False: _call(name, input)


def _binary(name: str) -> Callable[..., Traced]:
    return lambda input, other: _call(name, input, other)


_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil cos cosh erf erfc exp exp2
    expm1 floor frac isfinite isinf isnan log log10 log1p log2 logical_not neg reciprocal round
    rsqrt sigmoid sign signbit sin sinh sqrt square tan tanh trunc"""
_BINARY = """atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
    copysign eq floor_divide fmod ge gt hypot le logical_and logical_or logical_xor lt maximum
    minimum mul ne remainder"""
_ACTIVATIONS = "hardswish logsigmoid mish relu relu6"
_ALIASES = """absolute=abs arccos=acos arccosh=acosh arcsin=asin arcsinh=asinh arctan=atan
    arctan2=atan2 arctanh=atanh clip=clamp divide=div expit=sigmoid fix=trunc greater=gt
    greater_equal=ge less=lt less_equal=le log_sigmoid=logsigmoid multiply=mul negative=neg
    not_equal=ne sgn=sign subtract=sub true_divide=div type=to"""
_CASTS = {
    "bool": "bool", "byte": "uint8", "char": "int8", "short": "int16", "int": "int32",
    "long": "int64", "half": "float16", "bfloat16": "bfloat16", "float": "float32",
    "double": "float64",
}  # fmt: skip

# torch's functions and tensor methods, with torch's parameters.
_RULES: dict[str, Callable[..., Any]] = {
    **{name: _unary(name) for name in _UNARY.split()},
    **{name: _binary(name) for name in _BINARY.split()},
    **{name: _activation(name) for name in _ACTIVATIONS.split()},
    **{
        method: functools.partial(_to, dtype=getattr(torch, name))
        for method, name in _CASTS.items()
    },
    "type_as": lambda input, other: _to(input, other),
    "detach": lambda input: _sharing(input, _call("detach", input)),
    "add": lambda input, other, *, alpha=1: _with_factor(lambda term: input + term, other, alpha),
    "sub": lambda input, other, *, alpha=1: _with_factor(lambda term: input - term, other, alpha),
    "div": _divide,
    "pow": lambda input, exponent: input**exponent,
    "addcmul": _add_product,
    "addcdiv": lambda input, tensor1, tensor2, *, value=1: _with_factor(
        lambda term: input + term / tensor2, tensor1, value
    ),
    "lerp": lambda input, end, weight: _call("lerp", input, end, weight),
    "nan_to_num": _nan_to_num,
    "min": functools.partial(_extremum, "min"),
    "max": functools.partial(_extremum, "max"),
    "clamp": _clamp,
    "clamp_min": lambda input, min: _clamp(input, min),
    "clamp_max": lambda input, max: _clamp(input, None, max),
    "where": lambda condition, input, other: _call("where", condition, input, other),
    "masked_fill": lambda input, mask, value: _call("where", mask, _full_like(input, value), input),
    "to": _to,
    "clone": lambda input: _emit("{}", input),
    "full_like": _full_like,
    "zeros_like": functools.partial(_full_like, fill_value=0),
    "ones_like": functools.partial(_full_like, fill_value=1),
    "silu": lambda input, inplace=False: input * input.sigmoid(),
    "leaky_relu": lambda input, negative_slope=0.01, inplace=False: _call(
        "where", input > 0, input, input * negative_slope
    ),
    "elu": lambda input, alpha=1.0, inplace=False: _call(
        "where", input > 0, input, alpha * input.expm1()
    ),
    "gelu": _gelu,
    "softplus": _softplus,
    **slice_rules(_call, _cast),
}
_RULES |= {alias: _RULES[name] for alias, name in (pair.split("=") for pair in _ALIASES.split())}

_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "and": "&", "or": "|", "xor": "^", "lshift": "<<", "rshift": ">>",
}  # fmt: skip


def _apply(name: str, /, *args: Any, **kwargs: Any) -> Traced:
    if name not in _RULES:
        refuse(f"{name} is not an elementwise operation or a reduction that can be fused")
    kwargs = {_NUMPY_NAMES.get(key, key): value for key, value in kwargs.items()}
    try:
        inspect.signature(_RULES[name]).bind(*args, **kwargs)
    except TypeError as error:
        refuse(f"{name} cannot be fused with these arguments: {error}")
    result: Traced = _RULES[name](*args, **kwargs)
    return _assign(args[0], result) if kwargs.get("inplace") else result


def _define_operators() -> None:
    def define(method: str, template: str) -> None:
        setattr(Traced, f"__{method}__", lambda *operands: _emit(template, *operands))

    def define_in_place(method: str, template: str) -> None:
        def in_place(self: Traced, other: object) -> Traced:
            return _assign(self, _emit(template, self, other))

        setattr(Traced, f"__i{method}__", in_place)

    for method, symbol in _OPERATORS.items():
        define_in_place(method, f"{{0}} {symbol} {{1}}")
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


def inline(program: str, arguments: Sequence[object], dim: object) -> list[Traced]:
    """Adds a valid program's statements to the trace of its arguments, under names of the trace.

    `dim` is None for an elementwise program.
    """
    record = _record_of(arguments)
    if dim is not None:
        record.choose_dim(dim)
    head, _, body = re.sub(r"#.*", "", program).partition("->")
    values = (record.add(_text_of(argument, record)) for argument in arguments)
    names = dict(zip(re.findall(r"\w+", head), values, strict=True))

    def renamed(expression: str) -> str:
        # A word is a number, a function before its parenthesis, or else may be a variable.
        words = r"[\d.][\w.]*|\w+\s*\(|\w+"
        return re.sub(words, lambda word: names.get(word[0], word[0]), " ".join(expression.split()))

    *assignments, results = body.strip().removesuffix(";").split(";")
    for assignment in assignments:
        target, _, expression = assignment.partition("=")
        name, symbol = target.strip(" \t\r\n+-*/"), target.strip()[-1]
        is_update = symbol in "+-*/"
        names[name] = record.add(
            renamed(f"{name} {symbol} ({expression})" if is_update else expression)
        )
    expressions, depth = [""], 0
    for character in results:
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            expressions.append("")
        else:
            expressions[-1] += character
    return [Traced(record, _Memory(record.add(renamed(e)))) for e in expressions if e.strip()]


class Trace(NamedTuple):
    program: str
    returns_tuple: bool
    dim: tuple[int, ...] | None  # that its reductions have fixed
    dim_position: int | None  # of the parameter that they take it from instead


def trace(function: Callable[..., Any], parameters: Mapping[str, inspect.Parameter]) -> Trace:
    record = Record(function)
    names, positional, keywords = [], [], {}
    for position, (name, parameter) in enumerate(parameters.items()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            refuse(f"the function takes {parameter}, but must name each of its parameters")
        is_usable = name.isascii() and name[0] != "_" and name not in _RESERVED
        names.append(name if is_usable else f"_p{position}")
        argument = Traced(record, _Memory(names[-1], is_argument=True))
        if parameter.kind is parameter.KEYWORD_ONLY:
            keywords[name] = argument
        else:
            positional.append(argument)
    returned = function(*positional, **keywords)
    is_tuple = isinstance(returned, (tuple, list))
    results = [_text_of(value, record) for value in (returned if is_tuple else [returned])]
    record.check_answered()
    program = "\n".join([f"{', '.join(names)} ->", *record.statements, ", ".join(results)])
    if isinstance(record.dim, str):
        return Trace(program, is_tuple, None, names.index(record.dim))
    return Trace(program, is_tuple, record.dim, None)
