"""The accuracy of the portable functions, their special cases, and their bits on a GPU."""

import mpmath
import numpy as np
import pytest
import torch
from scipy import special
from support import INF, NAN, assert_same_numbers, each
from support.programs import LIBRARY_BINARY, LIBRARY_UNARY

import thops

WIDTHS = [torch.float32, torch.float64]
NAMES = [*LIBRARY_UNARY, *LIBRARY_BINARY]
IN_MPMATH = {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "pow": mpmath.power,
}
IN_C = {"erf": special.erf, "erfc": special.erfc, "sigmoid": special.expit, "pow": np.power}


def arguments_of(name, dtype, count):
    """Any bits, several scales, and numbers near 1. Powers span the whole range."""
    random = np.random.default_rng(0)
    info = torch.finfo(dtype)
    reach = -np.log(info.tiny * info.eps)

    def draw():
        words = torch.from_numpy(random.integers(0, 256, count * dtype.itemsize, dtype=np.uint8))
        shares = random.uniform(-1, 1, (6, count))
        scales = 2.0 ** random.integers(-45, 45, count)
        parts = [shares[0], 3 * shares[1], 30 * shares[2], reach * shares[3], scales * shares[4]]
        parts.append(1 + shares[5] * 2.0 ** random.integers(-25, 0, count))
        return torch.cat([words.view(dtype), torch.from_numpy(np.concatenate(parts)).to(dtype)])

    x, y = draw(), draw()
    if name == "pow":
        logarithms = torch.from_numpy(random.uniform(-reach, reach, len(x))).to(dtype)
        return x.abs(), logarithms / x.abs().log()
    return (x, y.roll(count // 2)) if name in LIBRARY_BINARY else (x,)


def ours(name, arguments, device="cpu"):
    parameters = ", ".join("ab"[: len(arguments)])
    return thops.fuse(f"{parameters} -> {name}({parameters})")(*(x.to(device) for x in arguments))


def in_c(name, arguments):
    with np.errstate(all="ignore"):
        function = IN_C.get(name) or getattr(np, name.replace("a", "arc", name[0] == "a"))
        return torch.from_numpy(function(*(x.double().numpy() for x in arguments)))


def unit_at(exact, dtype):
    info = torch.finfo(dtype)
    return mpmath.ldexp(info.eps, mpmath.frexp(max(abs(exact), info.tiny))[1] - 1)


@each("name", NAMES)
@each("dtype", WIDTHS)
def test_errors_are_within_the_documented_bound(name, dtype):
    arguments = arguments_of(name, dtype, 150)
    results, rough = ours(name, arguments), in_c(name, arguments).to(dtype)
    assert torch.equal(results.isnan(), rough.isnan())
    assert torch.equal(results.isinf(), rough.isinf())
    is_usual = rough.isfinite() & (rough != 0) & torch.stack(arguments).isfinite().all(0)
    assert (results[rough == 0].abs() < torch.finfo(dtype).tiny).all()
    function = IN_MPMATH.get(name) or getattr(mpmath, name)
    bound = 4 if name in ("pow", "erfc", "tan") else 2
    for result, *numbers in torch.stack([results, *arguments], 1)[is_usual].tolist():
        if name == "erfc" and numbers[0] < -30:
            assert result == 2
            continue
        with mpmath.workprec(120):
            exact = function(*map(mpmath.mpf, numbers))
            assert abs(result - exact) <= bound * unit_at(exact, dtype), numbers


@each("name", NAMES)
@each("dtype", WIDTHS)
def test_special_cases_are_those_of_c(name, dtype, device):
    info = torch.finfo(dtype)
    sizes = [0, info.tiny * info.eps, info.tiny, 0.5, 1, 2, 3, 1 / info.eps + 1, 1e30, INF, NAN]
    x = torch.tensor([*sizes, *(-float(size) for size in sizes)], dtype=dtype)
    arguments = torch.cartesian_prod(x, x).unbind(1) if name in LIBRARY_BINARY else (x,)
    results, expected = ours(name, arguments, device).cpu(), in_c(name, arguments).to(dtype)
    torch.testing.assert_close(
        results, expected, rtol=4 * info.eps, atol=info.tiny * info.eps, equal_nan=True
    )
    is_number = ~expected.isnan()
    assert torch.equal(results.signbit()[is_number], expected.signbit()[is_number])
    is_fixed = torch.stack(arguments).abs().clamp(max=1).eq(0).any(0) | expected.isinf()
    assert_same_numbers(results[is_fixed], expected[is_fixed])


@each("dtype", WIDTHS)
def test_whole_results_are_exact(dtype, device):
    bases, exponents = torch.cartesian_prod(torch.arange(-40, 41), torch.arange(11)).unbind(1)
    powers = bases**exponents
    fits = powers.abs() < 1 / torch.finfo(dtype).eps
    results = ours("pow", (bases.to(dtype), exponents.to(dtype)), device).cpu()
    assert results[fits].tolist() == powers[fits].tolist()
    steps = torch.arange(-149, 128, dtype=dtype)
    twos = ours("exp2", (steps,), device)
    assert twos.tolist() == [2.0**step for step in steps.tolist()]
    assert ours("log2", (twos,), device).tolist() == steps.tolist()
    tens = torch.tensor([10**step for step in range(11)], dtype=dtype)
    assert ours("log10", (tens,), device).tolist() == list(range(11))


def test_angles_that_are_nearest_to_a_quarter_turn(device):
    for angle, dtype in [(6381956970095103 * 2.0**797, torch.float64), (16367173 * 2.0**72, None)]:
        x = torch.tensor([angle, 0.5], dtype=dtype)
        for name in ("sin", "cos"):
            result = ours(name, (x,), device)[0].item()
            with mpmath.workprec(120):
                exact = getattr(mpmath, name)(angle)
                assert abs(result - exact) <= 2 * unit_at(exact, x.dtype)


@each("dtype", WIDTHS)
def test_flushing_changes_only_subnormal_arguments_and_results(dtype, set_threads):
    set_threads(1)
    x = torch.linspace(0.01, 9, 5000, dtype=dtype)
    calls = [(name, (x, x.flip(0))[: 1 + (name in LIBRARY_BINARY)]) for name in NAMES]
    expected = [ours(*call) for call in calls]
    assert torch.set_flush_denormal(True)
    try:
        results = [ours(*call) for call in calls]
        flushed = ours("exp", (torch.tensor([np.log(torch.finfo(dtype).tiny) - 2], dtype=dtype),))
    finally:
        torch.set_flush_denormal(False)
    assert flushed.item() == 0
    for result, usual in zip(results, expected, strict=True):
        assert_same_numbers(result, usual)


@pytest.mark.gpu
@each("name", NAMES)
@each("dtype", WIDTHS)
def test_both_devices_give_the_same_bits(name, dtype):
    arguments = arguments_of(name, dtype, 100_000)
    assert_same_numbers(ours(name, arguments, "cuda"), ours(name, arguments))
