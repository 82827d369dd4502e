"""Fused programs for the tests, and their oracle: eager torch runs them as Python."""

import numpy as np
import torch

from support import DTYPES, INF, NAN

EXACT_UNARY = [
    "abs",
    "neg",
    "floor",
    "ceil",
    "round",
    "trunc",
    "frac",
    "sign",
    "square",
    "relu",
    "reciprocal",
    "sqrt",
    "rsqrt",
    "isnan",
    "isinf",
    "isfinite",
    "logical_not",
    "bitwise_not",
]
EXACT_BINARY = [
    "minimum",
    "maximum",
    "fmod",
    "copysign",
    "logical_and",
    "logical_or",
    "logical_xor",
    "clamp_min",
    "clamp_max",
    "trunc_divide",
]
SYMBOLS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "<",
    "<=",
    ">",
    ">=",
    "==",
    "!=",
    "&",
    "|",
    "^",
    "<<",
    ">>",
]
LIBRARY_UNARY = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "erf",
    "erfc",
    "sigmoid",
]
LIBRARY_BINARY = ["pow", "atan2", "hypot"]


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def exact_sqrt(x):
    """torch's comes from MKL on the CPU, which does not always round to nearest."""
    approximate = torch.sqrt(x)
    if x.requires_grad or approximate.dtype not in (torch.float32, torch.float64):
        return approximate
    with np.errstate(invalid="ignore"):
        return torch.as_tensor(np.sqrt(x.to(approximate.dtype).numpy()))


NAMESPACE = {
    **{
        name: getattr(torch, name, None)
        for name in [
            *EXACT_UNARY,
            *EXACT_BINARY,
            *LIBRARY_UNARY,
            *LIBRARY_BINARY,
            "where",
            "clamp",
            "full_like",
            "div",
            "detach",
        ]
    },
    **{name_of(dtype): lambda x, dtype=dtype: x.to(dtype) for dtype in DTYPES},
    "sqrt": exact_sqrt,
    "rsqrt": lambda x: exact_sqrt(x).reciprocal(),
    "trunc_divide": lambda a, b: torch.div(a, b, rounding_mode="trunc"),
    "fma": lambda a, b, c: a * b + c,
    "type_as": torch.Tensor.type_as,
    "inf": INF,
    "nan": NAN,
}


def eager(program, *arguments):
    """Always a tuple."""
    parameters, body = program.split("->")
    names = {**NAMESPACE, **dict(zip(parameters.replace(",", " ").split(), arguments, strict=True))}
    *statements, results = body.split(";")
    for statement in statements:
        exec(statement.strip(), names)
    return eval(f"({results},)", names)


def random_program(generator, steps, forms):
    """Of x, y, z and a number k. Each form has {} for tensors, and may use k and literals."""
    values, statements = ["x", "y", "z"], []
    for step in range(steps):
        operands = [
            generator.choice(values[-5:] if generator.random() < 0.7 else values) for _ in range(4)
        ]
        statements.append(f"t{step} = {generator.choice(forms).format(*operands)}; ")
        values.append(f"t{step}")
    results = [values[-1], *generator.sample(values, generator.randrange(3))]
    return f"x, y, z, k -> {''.join(statements)}{', '.join(results)}"
