"""Elementwise operators, as fused programs."""

import math
from typing import Any

import torch
from torch import Tensor

from thops._dtypes import dtype_name
from thops._ops.fusion import program_of
from thops._reproducible.rules import Function, rule

aten = torch.ops.aten
_WIDE_FLOATS = (torch.float32, torch.float64)

_FUNCTIONS = """
    exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
    erf erfc sigmoid sqrt rsqrt reciprocal frac mish hardswish
"""
_GELU_ARGUMENT = "u = 0.7978845608028654 * (x + 0.044715 * (x * x * x));"
# The parameters are those of the schemas, and g is the gradient from upstream.
_FORMULAS = {
    **{name: f"x -> {name}(x)" for name in _FUNCTIONS.split()},
    **{name: f"a, b -> {name}(a, b)" for name in ("atan2", "hypot", "copysign")},
    "silu": "x -> x * sigmoid(x)",
    "lerp": "a, b, weight -> lerp(a, b, weight)",
    "addcdiv": "x, a, b, value -> x + value * (a / b)",
    "leaky_relu": "x, slope -> where(x > 0, x, x * slope)",
    "softplus": "x, beta, most -> where(x * beta > most, x, log1p(exp(x * beta)) / beta)",
    "log_sigmoid_backward": "g, x, unused -> g * sigmoid(-x)",
    "sigmoid_backward": "g, y -> g * (1 - y) * y",
    "tanh_backward": "g, y -> g * (1 - y * y)",
    "silu_backward": "g, x -> s = sigmoid(x); g * s * (1 + x * (1 - s))",
    "mish_backward": "g, x -> t = tanh(log1p(exp(x))); g * (t + x * sigmoid(x) * (1 - t * t))",
    "threshold_backward": "g, x, limit -> where(x <= limit, 0, g)",
    "leaky_relu_backward": "g, x, slope, unused -> where(x > 0, g, g * slope)",
    "hardshrink_backward": "g, x, limit -> where(abs(x) <= limit, 0, g)",
    "softshrink_backward": "g, x, limit -> where(abs(x) <= limit, 0, g)",
}
# Integers take torch's kernels for these.
_FORMULAS_FOR_FLOATS = {
    **{name: f"x -> {name}(x)" for name in ("relu", "sign")},
    **{
        name: f"a, b -> {name}(a, b)"
        for name in ("maximum", "minimum", "clamp_min", "clamp_max", "fmod", "remainder")
    },
    "sgn": "x -> sign(x)",
    "floor_divide": "a, b -> a // b",
    "fmax": "a, b -> where(isnan(a), b, where(isnan(b), a, maximum(a, b)))",
    "fmin": "a, b -> where(isnan(a), b, where(isnan(b), a, minimum(a, b)))",
    "addcmul": "x, a, b, value -> x + value * a * b",
    "threshold": "x, limit, value -> where(x <= limit, value, x)",
}
_POWERS = {1: "x * 1", 2: "x * x", 3: "x * x * x", 0.5: "sqrt(x)", -0.5: "rsqrt(x)", -1: "1 / x"}
_POWERS[-2] = "1 / (x * x)"


def has_no_floats(*args: Any, **kwargs: Any) -> bool:
    return not any(
        x.is_floating_point() if isinstance(x, Tensor) else isinstance(x, float)
        for x in (*args, *kwargs.values())
    )


def compute(text: str, *operands: Any) -> Any:
    """torch takes a CPU's 0-dim tensors beside a GPU's tensors, and may even have no tensor."""
    devices = [x.device for x in operands if isinstance(x, Tensor)]
    if not devices:
        return program_of(text)(torch.tensor(operands[0], device="cpu"), *operands[1:])
    return program_of(text)(*operands)


def _formula(text: str) -> Function:
    return lambda *args, **kwargs: compute(text, *args, *kwargs.values())


for _name, _text in _FORMULAS.items():
    rule(_name)(_formula(_text))
for _name, _text in _FORMULAS_FOR_FLOATS.items():
    rule(_name, is_exact=has_no_floats)(_formula(_text))


# These have a rule only so that complex numbers are refused.
for _name in ("abs", "neg", "floor", "ceil", "trunc", "round.default", "nextafter", "heaviside"):
    rule(_name, is_exact=lambda *_: True)(getattr(aten, _name.partition(".")[0]))

# torch's shifts by the width of the dtype or more depend on the instruction set.
rule("bitwise_left_shift", "__lshift__")(_formula("a, b -> a << b"))
rule("bitwise_right_shift", "__rshift__")(_formula("a, b -> a >> b"))
rule("__ilshift__")(lambda x, bits: x.copy_(compute("a, b -> a << b", x, bits)))
rule("__irshift__")(lambda x, bits: x.copy_(compute("a, b -> a >> b", x, bits)))


def _rounds_once(a: Any, b: Any, alpha: Any = 1) -> bool:
    """A GPU keeps a number in float32 beside a half type, and may fuse `alpha` into the sum."""
    if alpha == 1 and isinstance(a, Tensor) and a.dtype in _WIDE_FLOATS:
        return not isinstance(b, Tensor) or b.dtype.itemsize != 2
    return has_no_floats(a, b)


@rule("add", is_exact=_rounds_once)
def _add(a: Any, b: Any, alpha: Any) -> Any:
    if alpha == 1:
        return compute("a, b -> a + b", a, b)
    return compute("a, b, alpha -> a + b * alpha", a, b, alpha)


@rule("sub", is_exact=_rounds_once)
def _sub(a: Any, b: Any, alpha: Any) -> Any:
    return compute("a, b -> a - b", a, b) if alpha == 1 else _add(a, b, -alpha)


rule("rsub", is_exact=_rounds_once)(lambda a, b, alpha: _sub(b, a, alpha))
rule("mul", is_exact=_rounds_once)(_formula("a, b -> a * b"))


def _divides_exactly(a: Any, b: Any, rounding_mode: str | None = None) -> bool:
    """A GPU multiplies by the reciprocal of a number."""
    if rounding_mode is not None:
        return has_no_floats(a, b)
    return isinstance(b, Tensor) and b.dim() > 0 and b.dtype in _WIDE_FLOATS and _rounds_once(a, b)


@rule("div", is_exact=_divides_exactly)
def _div(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    formulas = {None: "div(a, b)", "floor": "a // b", "trunc": "trunc_divide(a, b)"}
    if rounding_mode not in formulas:
        return aten.div(a, b, rounding_mode=rounding_mode)  # for torch's error
    return compute(f"a, b -> {formulas[rounding_mode]}", a, b)


@rule("pow", is_exact=has_no_floats)
def _pow(x: Any, exponent: Any) -> Any:
    if not isinstance(exponent, Tensor) and exponent in _POWERS and x.is_floating_point():
        return compute(f"x -> {_POWERS[exponent]}", x)
    return compute("x, exponent -> pow(x, exponent)", x, exponent)


@rule("clamp", is_exact=has_no_floats)
def _clamp(x: Tensor, low: Any, high: Any) -> Any:
    if low is None and high is None:
        return aten.clamp(x)  # for torch's error
    if low is None or high is None:
        side, bound = ("max", high) if low is None else ("min", low)
        return compute(f"x, bound -> clamp_{side}(x, bound)", x, bound)
    return compute("x, low, high -> clamp(x, low, high)", x, low, high)


rule("hardtanh", is_exact=lambda x, *_: has_no_floats(x))(_clamp)
rule("ldexp")(_formula("x, power -> x * exp2(power)"))


@rule("allclose", is_routed=True)
def _allclose(*args: Any) -> bool:
    return bool(torch.isclose(*args).all())


@rule("round.decimals")
def _round(x: Tensor, decimals: int) -> Any:
    formula = "round(x * scale) / scale" if decimals >= 0 else "round(x / scale) * scale"
    return compute(f"x, scale -> {formula}", x, float(10 ** abs(decimals)))


def _gelu_formula(approximate: str, exact: str, by_tanh: str) -> str:
    if approximate not in ("none", "tanh"):
        raise RuntimeError(f"gelu: approximate is {approximate!r}, but must be 'none' or 'tanh'")
    return exact if approximate == "none" else _GELU_ARGUMENT + by_tanh


@rule("gelu")
def _gelu(x: Tensor, approximate: str) -> Any:
    exact = f"0.5 * x * (1 + erf(x * {math.sqrt(0.5)}))"
    return compute("x -> " + _gelu_formula(approximate, exact, "0.5 * x * (1 + tanh(u))"), x)


@rule("gelu_backward")
def _gelu_backward(grad: Tensor, x: Tensor, approximate: str) -> Any:
    exact = (
        f"g * (0.5 + 0.5 * erf(x * {math.sqrt(0.5)}) + x * exp(-0.5 * x * x) * 0.3989422804014327)"
    )
    by_tanh = (
        "t = tanh(u); slope = 0.7978845608028654 * (1 + 0.134145 * (x * x));"
        "g * 0.5 * (1 + t + x * (1 - t * t) * slope)"
    )
    return compute("g, x -> " + _gelu_formula(approximate, exact, by_tanh), grad, x)


@rule("log_sigmoid_forward")
def _log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    return compute("x -> logsigmoid(x)", x), x.new_empty(())


@rule("erfinv")
def _erfinv(x: Tensor) -> Any:
    """Halley's method, from Winitzki's approximation. Near 1, only erfc shows the error."""
    start = (
        "a = abs(float64(x)); l = log1p(-a) + log1p(a); b = 4.33 + l / 2;"
        "y = where(a < 0.1, a * 0.886, sqrt(sqrt(b * b - l / 0.147) - b));"
    )
    step = (
        "d = where(a < 0.5, erf(y) - a, (1 - a) - erfc(y)) * exp(y * y) * 0.886226925452758;"
        "y -= d / (1 + y * d);"
    )
    dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
    result = f"{dtype_name(dtype)}(copysign(where(a == 1, inf, y), x))"
    return compute(f"x -> {start}{step * 3}{result}", x)


def _is_defined(x: Any, dtype: torch.dtype | None) -> bool:
    """Devices differ in the integer that they make of NaN, or of a float that is out of range.
    Releases of torch differ in whether they round float64 to a half type once or twice."""
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.layout != torch.strided:
        return True
    if dtype in (torch.float16, torch.bfloat16):
        return x.dtype != torch.float64
    return dtype is None or dtype.is_floating_point or dtype.is_complex or dtype == torch.bool


def storable(x: Tensor, dtype: torch.dtype) -> Any:
    """`x`, or its conversion where torch's own to `dtype` would vary."""
    if _is_defined(x, dtype):
        return x
    return compute(f"x -> {dtype_name(dtype)}(x)", x.float() if x.dtype.itemsize == 1 else x)


@rule("_to_copy", is_exact=lambda x, dtype, **_: _is_defined(x, dtype))
def _to_copy(x: Tensor, **options: Any) -> Any:
    return aten._to_copy(storable(x, options["dtype"]), **options)


@rule("copy_", is_exact=lambda target, x, _: _is_defined(x, target.dtype))
def _copy_(target: Tensor, x: Tensor, non_blocking: bool) -> Tensor:
    return target.copy_(storable(x, target.dtype), non_blocking)


rule("copy", is_routed=True)(lambda target, *rest: torch.empty_like(target).copy_(*rest))
CONVERSIONS = (_to_copy, _copy_)


def _counts_exactly(*bounds: Any, dtype: torch.dtype | None, **_: Any) -> bool:
    return has_no_floats(*bounds) and not (dtype and dtype.is_floating_point)


@rule("arange", is_exact=_counts_exactly)
def _arange(*bounds: Any, **options: Any) -> Any:
    """A CPU's vectors start each from a value that is rounded already."""
    result = aten.arange(*bounds, **options)
    start, _, step = {1: (0, *bounds, 1), 2: (*bounds, 1), 3: bounds}[len(bounds)]
    index = torch.arange(len(result), device=result.device)
    text = f"i, start, step -> {dtype_name(result.dtype)}(start + float64(i) * step)"
    return result.copy_(compute(text, index, start, step)) if result.is_floating_point() else result


@rule("linspace")
def _linspace(start: Any, end: Any, steps: int, **options: Any) -> Any:
    """The second half counts from the end, which is then exact too."""
    result = aten.linspace(start, end, steps, **options)
    if result.is_complex():
        return NotImplemented
    start, end = (float(each) if result.is_floating_point() else int(each) for each in (start, end))
    text = (
        "i, start, end, last -> step = float64(end - start) / maximum(last, 1);"
        f"{dtype_name(result.dtype)}(where(2 * i <= last, start + float64(i) * step,"
        "end - float64(last - i) * step))"
    )
    index = torch.arange(steps, device=result.device)
    return result.copy_(compute(text, index, start, end, steps - 1))
