import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
import torch
from hypothesis import given
from support import (
    DTYPES,
    FLOATS,
    INF,
    KINDS,
    NAN,
    as_numbers,
    assert_same,
    assert_same_numbers,
    each,
    layouts,
    make,
    oracles,
    peak_memory,
    strided_tensors,
    to_device,
)

import thops

# Each of these and its successor differ in vector count, team size, leaves or tree shape.
EDGES = [1, 8, 16, 32, 64, 128, 256, 511, 512, 1024, 1536, 4096, 2**16]


def check_sum(x, dim, device):
    on_device = to_device(x, device)
    if not x.is_floating_point():
        expected = torch.from_numpy(oracles.as_rows(x, dim).sum(1))
        assert_same(thops.sum(on_device, dim), expected.reshape(oracles.result_shape(x, dim)))
        return
    for function, divisor in [(thops.sum, 1), (thops.mean, x.shape[dim])]:
        exact = oracles.documented_sum(x, dim, divisor)
        rounded = exact if x.dtype == torch.float64 else exact.float().to(x.dtype)
        assert_same_numbers(function(on_device, dim), rounded, x.shape)


def check_spread(x, dim, device):
    rows = oracles.as_rows(x, dim).astype(np.longdouble)
    with np.errstate(all="ignore"):
        shifted = rows - rows[:, :1]
        variance = shifted.var(1).reshape(oracles.result_shape(x, dim))
        cases = [(thops.var, variance.astype(float)), (thops.std, np.sqrt(variance).astype(float))]
    info = torch.finfo(x.dtype)
    for function, exact in cases:
        actual = function(to_device(x, device), dim, correction=0).cpu()
        # One slice at a time, contiguous and on the CPU, is the reference for the bits.
        reference = function(x.movedim(dim, -1).contiguous(), -1, correction=0)
        assert_same_numbers(actual, reference, x.shape)
        bounds = {"rtol": 4 * info.eps, "atol": info.smallest_normal, "equal_nan": True}
        torch.testing.assert_close(actual, torch.as_tensor(exact).to(x.dtype), **bounds)


def check_logsumexp(x, dim, device):
    actual = thops.logsumexp(to_device(x, device), dim).cpu()
    with np.errstate(all="ignore"):
        rows = oracles.as_rows(x.to(actual.dtype), dim).astype(np.longdouble)
        peak = np.nan_to_num(rows.max(1), nan=0, posinf=0, neginf=0)
        exact = (peak + np.log(np.exp(rows - peak[:, None]).sum(1))).astype(float)
    exact = torch.from_numpy(exact).reshape(actual.shape)
    # The bound of docs/numerics.md
    bound = 4 * torch.finfo(actual.dtype).eps * (exact.abs() + math.log(x.shape[dim]) + 1)
    near = ((actual - exact).abs() <= bound) & exact.isfinite()
    assert (near | torch.isclose(actual, exact.to(actual.dtype), 0, 0, equal_nan=True)).all()


def check(x, dim, device):
    check_sum(x, dim, device)
    check_logsumexp(x, dim, device)
    if x.is_floating_point():
        check_spread(x, dim, device)
    on_device = to_device(x, device)
    for name in ("min", "max"):
        expected = oracles.extreme(x, dim, largest=name == "max")
        assert_same(getattr(thops, name)(on_device, dim), expected, x.shape)
        assert_same(getattr(thops, "arg" + name)(on_device, dim), expected[1], x.shape)


@each(
    ("dtype", "size"),
    [
        (torch.float32, 3e19),
        (torch.float32, 3e-30),
        (torch.float64, 3e200),
        (torch.float64, 3e-200),
    ],
)
def test_std_where_squares_overflow_or_vanish(device, dtype, size):
    x = torch.tensor([-size, 0, size], dtype=dtype, device=device)
    assert thops.std(x) == x[2]


def test_std_where_the_sum_overflows(device):
    x = torch.tensor([1.5e308, 1.6e308, 1.7e308], dtype=torch.float64, device=device)
    assert thops.std(x).item() == pytest.approx(1e307)


@each("dtype", [torch.float32, torch.float64])
def test_var_far_from_zero_and_after_an_outlier(device, dtype):
    for x in (make((5000,), dtype) + 1e6, torch.cat([torch.tensor([1e9]), make((5000,), dtype)])):
        numbers = [Fraction(n) for n in x.tolist()]
        center = sum(numbers) / len(numbers)
        exact = sum((n - center) ** 2 for n in numbers) / (len(numbers) - 1)
        assert thops.var(x.to(device)).item() == pytest.approx(
            exact, rel=4 * torch.finfo(dtype).eps
        )


def test_logsumexp_of_nothing_but_minus_infinity(device):
    x = torch.full((3,), -INF, device=device, requires_grad=True)
    result = thops.logsumexp(x, 0)
    result.backward()
    assert result == -INF
    assert x.grad.tolist() == [0, 0, 0]


def test_logsumexp_with_whole_leaves_of_minus_infinity(device):
    x = torch.full((3000,), -INF, device=device)
    x[2000] = -1e4
    assert thops.logsumexp(x, 0) == -1e4


def test_std_of_a_constant_has_zero_gradient(device):
    x = torch.full((4,), 2.0, device=device, requires_grad=True)
    assert torch.autograd.grad(thops.std(x), x)[0].tolist() == [0] * 4


def test_extremes_give_the_first_nan_or_tie(device):
    x = torch.tensor([1, NAN, -INF, NAN], device=device)
    assert [thops.argmin(x), thops.argmax(x)] == [1, 1]
    ties = torch.tensor([[0.0, 5], [5, 0]], device=device, requires_grad=True)
    assert torch.autograd.grad(thops.max(ties), ties)[0].tolist() == [[0, 1], [0, 0]]
    assert as_numbers(thops.min(ties.flatten(), 0)) == [0, 0]


@each("length", [100, 5000, 1_000_000])
@each("offset", [0, 1])
def test_float32_sums_are_as_accurate_as_torchs(device, length, offset):
    x = (make((4_000_000 // length, length), torch.float32) + offset).to(device)
    exact = x.double().sum(1)
    errors = [(f(x, 1) - exact).square().mean().sqrt() for f in (thops.sum, torch.sum)]
    assert errors[0] <= 1.1 * errors[1]


@each("dtype", DTYPES)
@each("kind", KINDS)
def test_every_dtype_and_distribution(device, dtype, kind):
    for shape in [(70, 7), (35, 100), (19, 1100), (2, 20_000)]:
        x = make(shape, dtype, kind)
        check(x, 1, device)
        check(x.T.contiguous(), 0, device)


@each("dtype", [torch.int8, torch.float16, torch.float32, torch.float64])
@each("edge", EDGES)
def test_both_sides_of_each_strategy_change(device, dtype, edge):
    for length, rows in itertools.product((edge, edge + 1), (1, 37) if edge <= 4096 else (3,)):
        x = make((rows, length), dtype, seed=length)
        check(x, 1, device)
        check(x.T.contiguous(), 0, device)


@each("columns", [3, 4, 15, 16, 17, 60, 64, 132, 256, 257, 511, 512, 513, 527, 1030])
def test_column_tiles(device, columns):
    check(make((2, 21, columns), torch.float32), 1, device)


@each("dtype", DTYPES)
def test_wide_aligned_columns(device, dtype):
    for rows in (1, 8, 9, 17, 33, 64, 100, 256, 257, 512, 513, 2100):
        check(make((rows, 132), dtype, "special" if rows == 9 else "random"), 0, device)


@pytest.mark.gpu
@each(("shape", "dim"), [((2**25 + 77,), 0), ((3000, 9000), 1), ((9000, 3000), 0), ((2**23, 3), 0)])
def test_inputs_that_fill_the_gpu(shape, dim):
    x = make(shape, torch.float32)
    for function in (thops.sum, thops.var, thops.argmax):
        assert_same(function(x.cuda(), dim), function(x, dim))


@each("threads", [1, 3, 8])
def test_thread_count_does_not_matter(set_threads, threads):
    set_threads(threads)
    for shape, dim in [((300_001,), 0), ((3, 70_001), 1), ((7001, 40), 0), ((40, 7001), 0)]:
        check(make(shape, torch.float32), dim, "cpu")


@given(strided_tensors())
def test_any_strides_match_the_oracle(device, case):
    check(*case, device)


@each("dims", [None, (0, 2), (3, 0), (1, 2), (0, 2, 3), (0, 1, 2)])
@each("shape", [(3, 4, 5, 6), (5, 3, 41, 37), (2, 2, 3, 1100)])
def test_several_dims_equal_one_flattened_dim(device, shape, dims):
    x = make(shape, torch.float32)
    reduced = sorted(dims or range(4))
    flat = x.movedim(reduced, list(range(len(reduced)))).flatten(0, len(reduced) - 1)
    for other in [x.to(device), *layouts(x.to(device))]:
        for function in (thops.sum, thops.mean, thops.var, thops.std):
            assert_same(function(other, dims), function(flat, 0))
        torch.testing.assert_close(thops.logsumexp(other, reduced).cpu(), flat.logsumexp(0))
        if dims is None:
            assert_same((thops.min(other), thops.argmax(other)), (x.min(), x.argmax()))


def test_more_alternating_dims_than_a_plan_holds(device):
    x = make((2,) * 19, torch.int32).to(device)
    assert_same(thops.sum(x, list(range(0, 19, 2))), x.cpu().sum(list(range(0, 19, 2))))


@each("source", DTYPES)
@each("dtype", DTYPES)
def test_sum_with_a_dtype(device, source, dtype):
    x = (make((3, 20), torch.float32).abs() * 2).round().to(source)
    assert_same(thops.sum(x.to(device), 1, dtype=dtype), x.sum(1, dtype=dtype))


@each("dtype", FLOATS)
def test_empty_slices(device, dtype):
    for x in (
        torch.empty(20, 0, dtype=dtype, device=device).T,
        torch.empty(0, 20, dtype=dtype, device=device),
    ):
        assert thops.sum(x, 0).tolist() == [0] * 20
        assert thops.logsumexp(x, 0).tolist() == [-INF] * 20
        assert all(f(x, 0).isnan().all() for f in (thops.mean, thops.var, thops.std))
    assert thops.sum(torch.empty(0, 3, 0, device=device)) == 0


@each("dtype", DTYPES)
@each("length", [40, 137, 3001, 30_001])
def test_extremes_of_rows_and_columns_that_hold_only_the_worst_value(device, dtype, length):
    special = make((99,), dtype, "special")
    numbers = special[~special.isnan()]
    for worst, largest in [(numbers.min(), True), (numbers.max(), False)]:
        x = worst.repeat(1 + 17 * length)[1:]
        function = thops.max if largest else thops.min
        for view, dim in [(x.view(17, length), 1), (x.view(length, 17), 0)]:
            expected = oracles.extreme(view, dim, largest)
            assert_same(function(to_device(view, device), dim), expected)


@pytest.mark.gpu
@each("dtype", [torch.uint8, torch.bfloat16, torch.int32, torch.float64])
@each(("length", "columns"), [(37, 1), (777, 1), (1_000_003, 1), (2051, 3), (553, 7001)])
def test_extremes_of_inputs_so_large_that_leaves_grow(dtype, length, columns):
    slabs = 160_000_000 // (length * columns * dtype.itemsize)
    generator = torch.Generator("cuda").manual_seed(0)
    x = torch.empty(slabs, length, columns, dtype=dtype, device="cuda")
    x.random_(min(length // 2, 256), generator=generator)
    for ours, theirs in [(thops.max, torch.max), (thops.min, torch.min)]:
        assert all(map(torch.equal, ours(x, 1), theirs(x, 1)))


@each("correction", [0, 1, 0.37, -1e30, 6.999])
def test_a_variance_is_divided_exactly(device, correction):
    x = make((20_000, 7), torch.int8).float()
    shifted = (x - x[:, :1]).double().numpy()
    sums = shifted.sum(1)
    variance = ((shifted**2).sum(1) - sums * (sums / 7)) / (7 - correction)
    actual = thops.var(x.to(device), 1, correction=correction)
    assert_same(actual, torch.from_numpy(variance).float())


def test_corrections(device):
    x = torch.tensor([1.0, 2, 6], device=device)
    assert [thops.var(x), thops.var(x, False), thops.var(x, 0, True)] == [
        7,
        x.new_tensor(14 / 3),
        7,
    ]
    assert [thops.var(x, correction=c) for c in (-4, 2.5, 3, 9)] == [2, 28, INF, INF]
    assert thops.var(x[:1]).isnan()


def test_bad_arguments(device):
    x = torch.ones(2, 2, dtype=torch.int32, device=device)
    for function in (thops.mean, thops.var, thops.std):
        with pytest.raises(RuntimeError, match="floating-point"):
            function(x)
    with pytest.raises(RuntimeError, match="dim 0 appears multiple times"):
        thops.sum(x, (0, -2))
    with pytest.raises(NotImplementedError, match="dtype is ComplexFloat"):
        thops.sum(x, dtype=torch.complex64)
    with pytest.raises(TypeError, match=r"use torch\.maximum"):
        thops.max(x, x)
    with pytest.raises(RuntimeError, match="input is empty"):
        thops.min(x[:0])
    with pytest.raises(TypeError, match="both unbiased and correction"):
        thops.var(x.float(), unbiased=True, correction=1)


@each("name", ["sum", "mean", "var", "std", "min", "max", "argmin", "argmax"])
def test_whole_tensor_under_transforms(device, name):
    function, reference = getattr(thops, name), getattr(torch, name)
    x = make((3, 4, 5), torch.float64).to(device)
    torch.testing.assert_close(torch.vmap(function)(x), torch.vmap(reference)(x))
    torch.library.opcheck(getattr(torch.ops.thops, name).default, (x.clone().requires_grad_(),))
    if not name.startswith("arg"):
        hessians = [
            torch.func.hessian(lambda t, f=f: f(t) ** 2)(x[0]) for f in (function, reference)
        ]
        torch.testing.assert_close(*hessians)


def test_sum_does_not_keep_its_input():
    x = torch.ones(3, requires_grad=True)
    middle = x * 2
    total = thops.sum(middle)
    middle.zero_()
    total.backward()
    assert x.grad.tolist() == [2, 2, 2]


@pytest.mark.gpu
def test_scratch_memory():
    x = make((64, 16, 64, 64), torch.float32).cuda()
    for dims in (None, (0, 2, 3), (2, 3)):
        assert peak_memory(thops.var, x, dims) < 0.01 * x.nbytes
    assert peak_memory(thops.sum, x.transpose(0, 2)) < 0.01 * x.nbytes


@pytest.mark.huge
def test_a_slice_past_two_to_the_32(device):
    x = torch.ones(2**32 + 5, dtype=torch.uint8, device=device)
    x[-2] = 9
    assert [thops.sum(x), thops.argmax(x)] == [2**32 + 13, 2**32 + 3]
