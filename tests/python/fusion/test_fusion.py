"""The values that fused programs compute."""

import random
from fractions import Fraction

import pytest
import torch
from support import (
    DTYPES,
    FLOATS,
    INF,
    INTEGERS,
    NAN,
    assert_same,
    assert_same_numbers,
    each,
    layouts,
    make,
    to_device,
)
from support.programs import (
    EXACT_BINARY,
    EXACT_UNARY,
    SYMBOLS,
    eager,
    name_of,
    random_program,
)

import thops

WIDE = [dtype for dtype in DTYPES if dtype not in (torch.float16, torch.bfloat16)]


def run(program, *arguments, device="cpu", contract=False):
    """Always a tuple."""
    moved = [to_device(a, device) if isinstance(a, torch.Tensor) else a for a in arguments]
    results = thops.fuse(program, contract=contract)(*moved)
    return results if isinstance(results, tuple) else (results,)


def assert_eagers_bits(program, *arguments, device):
    for result, expected in zip(
        run(program, *arguments, device=device), eager(program, *arguments), strict=True
    ):
        assert result.device.type == device
        assert_same_numbers(result, expected, program)


def small(shape, dtype, seed=0):
    """Numbers that no dtype overflows on when it is cast, and none of them zero."""
    x = make(shape, torch.float64, seed=seed) * 9
    x = x + x.sign()
    return (
        x > 0 if dtype == torch.bool else x.abs().to(dtype) if dtype == torch.uint8 else x.to(dtype)
    )


def test_reported_cases(device):
    (cast,) = run("x -> float32(bfloat16(x))", torch.tensor([1.0009765625]), device=device)
    assert cast.item() == 1
    x = torch.tensor([1 + 2**-12])
    assert run("x -> x*x - 1.00048828125", x, device=device)[0].item() == 0
    assert run("x -> x*x - 1.00048828125", x, device=device, contract=True)[0].item() == 2**-24


def accepted_by_eager(expressions, *arguments):
    kept = []
    for expression in expressions:
        try:
            eager(f"a, b -> {expression}", *arguments)
        except (RuntimeError, TypeError):
            continue
        kept.append(expression)
    return kept


@each("dtype", WIDE)
def test_exact_functions_have_eagers_values(dtype, device):
    a = torch.cat(
        [make((200,), dtype, kind) for kind in ("random", "special")] + [small((200,), dtype)]
    )
    b = torch.cat([small((300,), dtype, 1), a[300:].flip(0)])
    if not dtype.is_floating_point:
        b = b.masked_fill((b == 0) | (b == -1), 1)  # where torch raises or traps
    expressions = [f"{name}(a)" for name in EXACT_UNARY] + [
        f"{name}(a, b)" for name in EXACT_BINARY
    ]
    expressions += [f"a {symbol} b" for symbol in SYMBOLS] + [
        "clamp(a, -b, b)",
        "where(a < b, a, b)",
        "a ** 2",
        "a ** 3",
    ]
    program = "a, b -> " + ", ".join(kept := accepted_by_eager(expressions, a, b))
    assert len(kept) > 30
    results = run(program, a, b, device=device)
    for expression, result, on_cpu, expected in zip(
        kept, results, run(program, a, b), eager(program, a, b), strict=True
    ):
        assert_same_numbers(result, on_cpu, expression)
        # torch's vector fmod gives up on quotients that overflow.
        valid = (
            (a / b).isfinite()
            if "%" in expression or "fmod" in expression or "//" in expression
            else a == a
        )
        torch.testing.assert_close(
            on_cpu[valid], expected[valid], rtol=0, atol=0, equal_nan=True, msg=expression
        )
        assert on_cpu[a != a].isnan().tolist() == expected[a != a].isnan().tolist(), expression


@each("dtype", [torch.float32, torch.float64])
def test_arithmetic_has_eagers_bits(dtype, device):
    a, b = (
        torch.cat([make((999,), dtype, kind, seed) for kind in ("random", "special", "pairs")])
        for seed in (0, 1)
    )
    program = "a, b, k -> a + b, a - b, a * b, a / b, sqrt(a), a * b + a, a / 3,"
    program += " 3 / a, k / a, div(k, a), 0.1 - a * k, a * -0.0, a + 0"
    assert_eagers_bits(program, a, b, 0.7, device=device)


@each("dtype", DTYPES)
def test_casts_have_eagers_bits(dtype, device):
    x = small((300,), dtype)
    assert_eagers_bits("x -> " + ", ".join(f"{name_of(to)}(x)" for to in DTYPES), x, device=device)
    x = torch.cat([make((3000,), dtype, kind) for kind in ("pairs", "special")])
    targets = [torch.bool, *FLOATS] if dtype.is_floating_point else DTYPES
    casts = [f"{name_of(to)}(x), float64({name_of(to)}(x))" for to in targets]
    assert_eagers_bits("x -> " + ", ".join(casts), x, device=device)


@each("dtype", [torch.float32, torch.float64])
def test_casts_to_integers_saturate(dtype, device):
    x = torch.tensor([NAN, INF, -INF, 2.0**31, -(2.0**31), 2.0**63, -1e30, -2.9], dtype=dtype)
    narrow, wide = run("x -> int32(x), int64(x)", x, device=device)
    assert narrow.tolist() == [0, 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), 2**31 - 1, -(2**31), -2]
    assert wide.tolist() == [0, 2**63 - 1, -(2**63), 2**31, -(2**31), 2**63 - 1, -(2**63), -2]


@each("dtype", INTEGERS)
def test_integer_division_never_traps(dtype, device):
    least = torch.iinfo(dtype).min
    a = torch.tensor([7, 0, least, least], dtype=dtype)
    b = torch.tensor([0, 0, 0, -1]).to(dtype)
    results = run(
        "a, b -> a // b, trunc_divide(a, b), a % b, fmod(a, b), a // 0", a, b, device=device
    )
    assert [r.tolist() for r in results] == [[0, 0, 0, least]] * 2 + [[0] * 4] * 3


def test_integer_powers(device):
    a, b = torch.cartesian_prod(torch.arange(-3, 4), torch.tensor([-3, -2, 0, 1, 5, 70])).t()
    for dtype in (torch.int8, torch.int64):
        assert_eagers_bits("a, b -> a ** b", a.to(dtype), b.to(dtype), device=device)


def test_promotion_is_eagers():
    # Whole numbers, which every float dtype holds exactly
    operands = [
        small(shape, torch.int8).abs().to(dtype) for dtype in DTYPES for shape in [(), (2,)]
    ] + [True, 3, 2.5]
    condition = torch.tensor([True, False])
    for a in operands:
        for b in operands:
            if not (isinstance(a, torch.Tensor) or isinstance(b, torch.Tensor)):
                continue
            program = "a, b, c -> a * b, a / b, a < b, where(c, a, b), a * b + float16(c)"
            for result, expected in zip(
                run(program, a, b, condition), eager(program, a, b, condition), strict=True
            ):
                torch.testing.assert_close(
                    result, expected, atol=0.02, rtol=0.02, equal_nan=True, msg=f"{a} {b}"
                )


def test_the_default_dtype_counts(device):
    x = torch.arange(5)
    torch.set_default_dtype(torch.float64)
    try:
        assert_eagers_bits("x -> x / 3, x * 0.1", x, device=device)
    finally:
        torch.set_default_dtype(torch.float32)
    assert_eagers_bits("x -> x / 3, x * 0.1", x, device=device)


@each("dtype", [torch.float16, torch.bfloat16])
def test_half_types_round_at_casts_and_outputs_only(dtype, device):
    a, b = make((1003,), dtype), make((1003,), dtype, seed=1)
    plain, cast = run("a, b -> a * b / 3 + a, type_as(a * b, a) / 3 + a", a, b, device=device)
    assert_same(plain, (a.float() * b.float() / 3 + a.float()).to(dtype))
    assert_same(cast, ((a * b).float() / 3 + a.float()).to(dtype))
    assert not torch.equal(plain, cast)


def test_contraction_rounds_once_on_both_devices(device):
    a, b, c = (make((300,), torch.float64, seed=seed) for seed in range(3))
    results = run(
        "a, b, c -> a * b + c, c - a * b, a * b - c", a, b, c, device=device, contract=True
    )
    exact = [
        (Fraction(x) * Fraction(y), Fraction(z))
        for x, y, z in zip(a.tolist(), b.tolist(), c.tolist(), strict=True)
    ]
    assert results[0].tolist() == [float(p + z) for p, z in exact]
    assert results[1].tolist() == [float(z - p) for p, z in exact]
    assert results[2].tolist() == [float(p - z) for p, z in exact]


def test_numbers_compute_as_in_python(device):
    program = "x, j, k -> x * (j / k + 0.1), x + (j // k - 7 % k),"
    program += " x * 2 ** k, x * (j > k), x * (True + True) - -2 ** 2"
    for j, k in [(7, -2), (7.5, 3), (True, 2.0)]:
        assert_eagers_bits(program, make((9,), torch.float32), j, k, device=device)
    assert_eagers_bits(
        "x, k -> x + k, x + -9223372036854775808", torch.tensor([1]), 2**62 + 1, device=device
    )


def test_sizes_around_packs_blocks_and_threads(device, set_threads):
    set_threads(3)
    program = "a, b -> t = a * b + 1; where(t > 0, sqrt(t), 0), t > 1"
    for size in [0, 1, 2, 3, 4, 5, 63, 64, 65, 511, 512, 513, 1023, 1024, 1025, 9001, 100_003]:
        a = make((size + 1,), torch.float32)
        assert_eagers_bits(program, a[:-1], a[1:], device=device)


@each("dtype", [torch.uint8, torch.int16, torch.float32, torch.float64])
def test_broadcasting_and_strides(dtype, device):
    for width in (5, 32, 1200):
        a = make((3, 4, width), dtype)
        others = [
            make(shape, dtype, seed=1)
            for shape in [(), (width,), (4, 1), (3, 1, width), (2, 1, 1, 1)]
        ]
        for laid_out in [a, *layouts(a), a[:, :1].expand_as(a)]:
            assert_eagers_bits(
                "a, b, c, d, e, f -> a * b + c - d * e + f", laid_out, *others, device=device
            )
    many = make((2,) * 14, dtype)
    assert_eagers_bits("a, b -> a - b", many, many.permute(*range(13, -1, -1)), device=device)


@each("dtype", [torch.uint8, torch.float32])
def test_transposed_inputs_around_the_tiles(dtype, device):
    for shape in [(31, 68), (32, 64), (32, 68), (70, 17), (131, 272), (70, 3, 272), (3, 70, 272)]:
        a = make(shape, dtype)
        for dim in range(len(shape) - 1):
            b = make(shape, dtype, seed=1).transpose(dim, -1).contiguous().transpose(dim, -1)
            assert_eagers_bits("a, b, c -> a - b * c", a, b, a[..., :1], device=device)


def test_each_output_has_its_own_shape(device):
    a, b = make((3,), torch.float32), make((2, 1), torch.float32)
    program = "a, b, unused -> a + 1, a * b, b, a * b, full_like(b, 2), type_as(a, unused), a - b"
    assert_eagers_bits(program, a, b, torch.ones(7, dtype=torch.float64), device=device)
    assert_eagers_bits("a, b -> a * b, b", torch.ones(0), b, device=device)
    assert_same(run("a -> 1.5, 2", a, device=device), (torch.tensor(1.5), torch.tensor(2)))


def test_outputs_are_new_and_lie_like_the_input(device):
    x = make((2, 3, 4, 5), torch.float32).to(device).contiguous(memory_format=torch.channels_last)
    bias = torch.ones(3, 1, 1, device=device)
    fused = thops.fuse("bias, x -> x, x, x + bias")
    for given in (x, x.contiguous(), x[..., ::2], x.permute(3, 1, 0, 2)):
        results = fused(bias, given)
        assert_same(results, (given, given, given + bias))
        assert len({t.data_ptr() for t in (given, *results)}) == 4
        meta = torch.empty_strided(given.shape, given.stride(), device="meta")
        assert results[2].stride() == fused(bias.to("meta"), meta)[2].stride()
    assert fused(bias, x)[2].stride() == x.stride()


def test_zero_dim_cpu_tensors_and_negated_views(device):
    x = make((6,), torch.float32).to(device)
    scale = torch.tensor(1.5, dtype=torch.bfloat16)
    assert_same(
        thops.fuse("s, x -> s * x, s + 1")(scale, torch._neg_view(x)), (scale * -x, scale + 1)
    )


FORMS = [
    "{} + {}",
    "{} - {} * {}",
    "{} * k",
    "{} / {}",
    "1.5 / {}",
    "-{}",
    "sqrt(abs({}))",
    "{} * 0.3 - 2",
    "floor({})",
    "where({} < {}, {}, {})",
    "where(isnan({0}), k, {0})",
    "float64({})",
    "float32({})",
    "{} * ({} >= {})",
]


@each("seed", range(30))
def test_random_programs_have_eagers_bits(seed, device):
    generator = random.Random(seed)
    shapes = [(5, 67), (5, 67), (67,), (5, 1), ()]
    inputs = [
        small(generator.choice(shapes), generator.choice(WIDE[-3:]), 3 * seed + i) for i in range(3)
    ]
    assert_eagers_bits(
        random_program(generator, generator.randint(1, 60), FORMS), *inputs, 1.7, device=device
    )


def test_programs_of_4096_operators(device):
    x = make((1000,), torch.float32)
    assert_eagers_bits(
        "x -> " + "".join(f"x = x * 0.999 + {i}e-4; " for i in range(2048)) + "x", x, device=device
    )
    assert_same(run("x -> x" + " + 1" * 4096, x.int(), device=device)[0], x.int() + 4096)
    program = "x -> " + "x = cos(x) / 3 + tanh(x); " * 1024 + "x"
    torch.testing.assert_close(run(program, x, device=device)[0].cpu(), eager(program, x)[0])


def test_the_most_inputs_and_outputs(device):
    names = [f"x{i}" for i in range(128)]
    program = f"{', '.join(names)} -> " + ", ".join(f"{name} * x0" for name in names)
    assert_eagers_bits(program, *make((3, 128, 50), torch.float32).unbind(1), device=device)


@pytest.mark.gpu
def test_wide_indices_give_the_same_results():
    a, b = (
        make((7, 33, 12), torch.float32).cuda(),
        make((12, 1, 7), torch.float32).cuda().permute(2, 1, 0),
    )
    assert_same(
        torch.ops.thops._fused_with_wide_index("a, b -> a * b, a + 1", [a, b]), (a * b, a + 1)
    )


@pytest.mark.huge
def test_offsets_past_two_to_the_31(device):
    x = torch.zeros(2**23 + 1, 256, dtype=torch.uint8, device=device)
    row = torch.arange(256, device=device).to(torch.uint8)
    x[-1] = row
    fused = thops.fuse("x, row -> x + row")
    assert_same(fused(x, row)[-2:], torch.stack([row, 2 * row]))
    assert_same(fused(x, x)[-1], 2 * row)
    assert fused(x[:: 2**23, 5], 1).tolist() == [1, 6]
