"""Program text, tracing, errors, and what is generated and cached for the GPU."""

import math
import os
import pickle
import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import DTYPES, assert_same, each, make
from support.programs import (
    EXACT_BINARY,
    EXACT_UNARY,
    LIBRARY_BINARY,
    LIBRARY_UNARY,
    SYMBOLS,
    eager,
    name_of,
)

import thops
from thops import fuse

X, Y = make((9,), torch.float64), make((9,), torch.float64, seed=1)
needs_cuda_build = pytest.mark.skipif(
    not torch.ops.thops.has_cuda(), reason="thops was built without CUDA"
)


@each(
    "expression",
    [
        "a - b - 1",
        "a / b / 2",
        "-a ** 2",
        "2 ** -a ** 2",
        "a + b * a % 2",
        "- - a",
        "+a * -b",
        "a // .5 - 1.e1 + 2E-1",
        "(a < b) | (a > 0) & ~(b > 0) ^ True",
        "int64(a * 9) << 1 + 1 & 12 | 1",
        "a + 1 > b * 2",
    ],
)
def test_precedence_is_pythons(expression):
    torch.testing.assert_close(
        fuse(f"a, b -> {expression}")(X, Y), eager(f"a, b -> {expression}", X, Y)[0]
    )


def test_statements_comments_and_words():
    fused = fuse("""a, exp ->   # a name may be a function's too, ünd a comment any text
        t = a; a += exp; a *= 2; a -= 1; a /= pi;
        a, t, not t > 0 and exp > 0 or false;""")
    assert_same(fused(X, exp=Y), (((X + Y) * 2 - 1) / math.pi, X, ~(X > 0) & (Y > 0)))


@each(
    "case",
    [
        ("", 1, "expected a parameter's name"),
        ("a + b", 3, "expected ',' or '->'"),
        ("a, a -> a", 4, "already a parameter 'a'"),
        ("a ->", 5, "but found the end"),
        ("a -> a + b", 10, "'b' is not defined"),
        ("a -> foo(a)", 6, "there is no function 'foo'"),
        ("a -> exp(a, a)", 6, "'exp' takes 1 argument, but got 2"),
        ("a -> (a + 1", 12, "expected an operator or ')'"),
        ("a -> a a", 8, "but found 'a'"),
        ("a -> t = a", 11, "';' and then the results"),
        ("a -> a > 0 & a < 1", 16, "comparisons do not chain"),
        ("a -> 1.2.3", 6, "'1.2.3' is not a number"),
        ("a -> 9223372036854775808", 6, "outside the range of int64"),
        ("a -> 1e999", 6, "outside the range of float64"),
        ("a -> a * é", 10, "but found '?'"),
        ("a -> a\0", 7, "but found '?'"),
        ('a -> a"; asm("trap', 7, "but found '\"'"),
    ],
)
def test_errors_point_at_the_column(case):
    program, column, cause = case
    with pytest.raises(
        ValueError, match=f"line 1, column {column}: .*{re.escape(cause)}"
    ) as caught:
        fuse(program)
    assert str(caught.value).splitlines()[2] == " " * (3 + column) + "^"


def test_type_errors_point_at_the_operator():
    for program, message in [
        ("a ->\n a + (a & 1)", "line 2, column 9: bitwise_and has an operand of float64"),
        ("a -> where(a, 1, 2)", "column 6: where has a condition of float64"),
        ("a -> (a > 0) - (a < 0)", "column 14: sub takes no bool tensors"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            fuse(program)(X)


@each("case", range(8))
def test_limits(case):
    program, message = [
        ("a -> " + "(" * 10**6, "200 levels"),
        ("a -> " + "-" * 10**6, "200 levels"),
        ("a -> " + "exp(" * 10**5, "200 levels"),
        ("a -> a" + "**a" * 10**5, "200 levels"),
        ("a -> a" + "+a" * (2**16 + 1), "65536 operators"),
        ("a -> a" + " " * 2**22, "4194304 bytes"),
        (",".join(f"a{i}" for i in range(129)) + " -> a0", "128 parameters"),
        ("a -> a" + ",a" * 128, "128 results"),
    ][case]
    with pytest.raises(ValueError, match=f"at most {message}") as caught:
        fuse(program)
    assert len(str(caught.value)) < 400


def test_programs_at_the_limits():
    assert fuse("a -> " + "(" * 199 + "a" + ")" * 199)(X).equal(X)
    assert fuse("a -> a" + "+1" * 2**16)(torch.tensor([1])).item() == 2**16 + 1


def test_bad_arguments(device):
    add, x = fuse("a, b -> a + b"), X.to(device)
    for arguments, error, message in [
        ((x,), TypeError, r"takes \(a, b\), but got 1 arguments"),
        ((1, 2), TypeError, "no tensor"),
        ((x, "1"), TypeError, "b is a str"),
        ((x, 1j), TypeError, "b is a complex"),
        ((x, x[:2]), RuntimeError, r"b has shape \[2\], but must broadcast with \[9\]"),
        ((x, x.to("meta")), RuntimeError, "is on .*, but must be on"),
        ((x, x.to(torch.complex64)), NotImplementedError, "an input has dtype"),
        ((x, x.to_sparse()), NotImplementedError, "Sparse"),
    ]:
        with pytest.raises(error, match=message):
            add(*arguments)
    with pytest.raises(TypeError, match=r"got 2 arguments and \['a'\]"):
        add(x, x, a=x)
    with pytest.raises(TypeError, match="takes 2 arguments, but got 3"):
        torch.ops.thops.fused(add.program, [x], [1, 2])
    with pytest.raises(ValueError, match="number_positions"):
        torch.ops.thops.fused(add.program, [x], [1], [2])
    assert_same(torch.ops.thops.fused("a, k -> a - k", [x], [2]), [x - 2])
    assert_same(torch.ops.thops.fused("k, a -> k - a", [x], [2], [0]), [2 - x])


TRACED = [
    lambda a, b: (
        a + b,
        1 - a,
        a * -2,
        2 / a,
        a // b,
        3 % a,
        (-2) ** a.round(),
        abs(-a),
        +a,
        np.float32(2) * a,
    ),
    lambda a, b: [
        a < b,
        a >= 0.5,
        (a == b) | ~(a != 0),
        (a > 0) ^ True,
        1 << a.abs().long(),
        a < math.inf,
    ],
    lambda a, b: (
        torch.add(a, b, alpha=2),
        a.sub(3, alpha=2),
        torch.div(a, b, rounding_mode="floor"),
        a.div(b, rounding_mode="trunc"),
        torch.pow(2, a),
        torch.max(a, b),
    ),
    lambda a, b: (
        a.clamp(min=0),
        torch.clip(a, max=b),
        a.clamp(-1, 1),
        a.where(b > 0, b),
        torch.where(a > b, a, 0.0),
        a.masked_fill(b < 0, 7),
    ),
    lambda a, b: (
        a.half(),
        a.float().to(b.dtype),
        a.int().type_as(b),
        a.to(dtype=torch.bool),
        torch.zeros_like(a),
        torch.ones_like(a, dtype=torch.int8),
    ),
    lambda a, b: (
        F.relu(a),
        F.silu(a),
        F.gelu(a),
        F.gelu(a, approximate="tanh"),
        F.softplus(a * 30),
        F.leaky_relu(a, 0.2),
        F.elu(a),
        F.tanh(a),
    ),
    lambda a, b: (
        torch.special.erf(a),
        torch.arctan2(a, b),
        torch.lerp(a, b, 0.3),
        torch.addcmul(a, b, b, value=2),
        a.addcdiv(a, b),
    ),
    lambda a, b: (a,),
    lambda a, b: (scaled(a, inf=b) * 2,),
]


@each("index", range(len(TRACED)))
def test_traced_functions_are_eagers(index):
    function = TRACED[index]
    torch.testing.assert_close(fuse(function)(X, Y), tuple(function(X, Y)))


@fuse(contract=True)
def scaled(x, β=2, *, inf=0.5, _0=1):
    """A docstring."""
    return torch.clamp(x * β + inf, max=math.inf) * _0


def test_the_decorator_keeps_the_signature():
    assert (scaled.__name__, scaled.__doc__, scaled.contract) == ("scaled", "A docstring.", True)
    for function in (scaled, pickle.loads(pickle.dumps(scaled))):
        assert_same(function(X), X * 2 + 0.5)
        assert_same(function(inf=Y, x=X, β=np.int64(4)), X * 4 + Y)
    assert_same(eval(repr(scaled), {"thops": thops})(X, 2, 0.5, 1), scaled(X))


@each("case", range(10))
def test_what_cannot_be_traced(case):
    function, message = [
        (lambda a: a if a > 0 else -a, "branches on an argument"),
        (lambda a: math.exp(a), "use torch, not math"),
        (lambda a: a + X, "pass tensors as arguments"),
        (lambda a: torch.mul(X, a), "not one of its arguments"),
        (lambda a: a.prod(), "Tensor.prod is not an elementwise"),
        (lambda a: torch.cumsum(a, 0), "cumsum is not an elementwise"),
        (lambda a: torch.max(a, 1), "along a dim"),
        (lambda a: torch.round(a, decimals=2), "round cannot be fused with these arguments"),
        (lambda a: a if a.dtype == torch.half else -a, "compares a dtype"),
        (lambda *a: a[0], "must name each"),
    ][case]
    with pytest.raises((TypeError, AttributeError), match=message):
        fuse(function)


def compile_for_gpu(program, *inputs, architecture=90):
    (source,), from_disk = torch.ops.thops._compile_for_gpu(program, inputs, architecture)
    return source, bool(from_disk)


@needs_cuda_build
@each("dtype", [torch.int8, torch.int64, torch.bfloat16, torch.float64])
def test_every_function_compiles_for_the_gpu(dtype):
    symbols = SYMBOLS[:-5] if dtype.is_floating_point else SYMBOLS
    expressions = [
        f"{name}(a)" for name in [*EXACT_UNARY[:-1], *LIBRARY_UNARY, *map(name_of, DTYPES)]
    ]
    expressions += [f"{name}(a, b)" for name in EXACT_BINARY + LIBRARY_BINARY] + [
        f"a {s} b" for s in symbols
    ]
    a = torch.ones(4, 8, dtype=dtype)
    source, _ = compile_for_gpu(
        "a, b -> " + ", ".join(f"{e} * (b > 0)" if "(a)" in e else e for e in expressions),
        a,
        a[0],
        architecture=75 if dtype == torch.bfloat16 else 255,
    )
    assert "math::hypot(" in source or "call_hypot(" in source


@needs_cuda_build
def test_tiles_compile_for_the_gpu():
    square = torch.ones(100, 100)
    assert "threadIdx.x) % " in compile_for_gpu("a, b -> a + b", square, square.t())[0]


@needs_cuda_build
def test_source_holds_no_text_of_the_users_and_nothing_twice():
    source, _ = compile_for_gpu(
        "secret, __global__ -> unused = log(secret); "
        "exp(secret + __global__) / exp(__global__ + secret) # remark",
        X,
        Y,
    )
    assert source == compile_for_gpu("a, b -> t = exp(a + b); t / t", X, Y)[0]
    assert not re.search("secret|remark|math::log", source)
    assert source.count("math::exp(") == 1


@pytest.fixture
def kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "thops" / "kernels"


@needs_cuda_build
def test_the_disk_cache_is_keyed_by_what_shapes_the_code(kernels):
    assert [compile_for_gpu("a -> a + 1", X)[1] for _ in range(2)] == [False, True]
    assert compile_for_gpu("b -> b + 1", torch.ones(40, 3).double())[1]
    assert not compile_for_gpu("a -> a + 2", X)[1]
    assert not compile_for_gpu("a -> a + 1", X.float())[1]
    assert not compile_for_gpu("a -> a + 1", X[::2])[1]
    assert not compile_for_gpu("a -> a + 1", X, architecture=80)[1]
    assert len(list(kernels.iterdir())) == 5


@needs_cuda_build
def test_a_damaged_entry_costs_a_recompile(kernels):
    compile_for_gpu("a -> a + 2", X)
    (other,) = kernels.iterdir()
    compile_for_gpu("a -> a + 1", X)
    (entry,) = set(kernels.iterdir()) - {other}
    whole = entry.read_bytes()
    for damaged in (
        b"",
        whole[:-1],
        whole[:-99] + bytes([whole[-99] ^ 1]) + whole[-98:],
        other.read_bytes(),
    ):
        entry.write_bytes(damaged)
        assert [compile_for_gpu("a -> a + 1", X)[1] for _ in range(2)] == [False, True]


@needs_cuda_build
def test_a_folder_that_cannot_be_written_costs_a_recompile(kernels):
    kernels.parent.write_text("a file, which stops root too")
    assert [compile_for_gpu("a -> a + 1", X)[1] for _ in range(2)] == [False, False]


@needs_cuda_build
def test_the_disk_cache_is_bounded(kernels, monkeypatch):
    monkeypatch.setenv("THOPS_KERNEL_CACHE_MB", "1")
    kernels.mkdir(parents=True)
    for age, name in enumerate(["entry-newer", "entry-older", "not ours"]):
        (kernels / name).write_bytes(bytes(600_000))
        os.utime(kernels / name, (0, 1000 - age))
    compile_for_gpu("a -> a + 1", X)
    names = {path.name for path in kernels.iterdir()}
    assert len(names) == 3
    assert names > {"entry-newer", "not ours"}
    monkeypatch.setenv("THOPS_KERNEL_CACHE_MB", "0")
    assert not compile_for_gpu("a -> a + 1", X)[1]
    monkeypatch.setenv("THOPS_KERNEL_CACHE_MB", "1G")
    with pytest.raises(RuntimeError, match="must be a whole number"):
        compile_for_gpu("a -> a + 1", X)
