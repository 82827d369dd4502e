import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DTYPES,
    FLOATS,
    INF,
    KINDS,
    NAN,
    assert_same,
    assert_same_numbers,
    each,
    make,
    oracles,
    strided_tensors,
    to_device,
)

import thops

INTERPOLATIONS = ["linear", "lower", "higher", "midpoint", "nearest"]


def check(x, fractions, dim, device, interpolation="linear"):
    for function in (thops.quantile, thops.nanquantile)[: 2 if x.isnan().any() else 1]:
        actual = function(to_device(x, device), fractions, dim, interpolation=interpolation)
        if device != "cpu":
            assert_same_numbers(actual, function(x, fractions, dim, interpolation=interpolation))
        ignore_nan = function is thops.nanquantile
        expected, size = oracles.quantile(x, fractions, dim, interpolation, ignore_nan)
        assert actual.dtype == (x.dtype if x.is_floating_point() else torch.float64)
        info, actual = torch.finfo(actual.dtype), actual.cpu().double()
        near = (actual - expected).abs() <= 2 * info.eps * (size + info.smallest_normal)
        same = torch.isclose(actual, expected, 0, 0, equal_nan=True)
        assert (same | (near & expected.isfinite())).all(), (actual, expected)


def test_beside_infinities(device):
    x = torch.tensor([2, 5, INF], device=device)
    assert thops.quantile(x, [0.5, 0.9, 1]).tolist() == [5, INF, INF]
    assert thops.quantile(-x, [0, 0.1, 0.5]).tolist() == [-INF, -INF, -5]
    assert thops.quantile(torch.tensor([-INF, INF], device=device), 0.5).isnan()


def test_a_gap_that_overflows(device):
    x = torch.tensor([-1.6e308, 1.6e308], dtype=torch.float64, device=device)
    assert thops.quantile(x, [0.5, 0.75]).tolist() == pytest.approx([0, 0.8e308])


def test_half_input(device):
    x = torch.tensor([1, 2, 4, 8], dtype=torch.float16, device=device)
    assert_same(thops.quantile(x, 0.5), torch.tensor(3, dtype=torch.float16))


def test_integers_past_float32_ranks(device):
    result = thops.quantile(torch.arange(2**24 + 3, device=device), 0.5)
    assert_same(result, torch.tensor(8388609, dtype=torch.float64))


@each("interpolation", INTERPOLATIONS)
def test_decimal_fractions_land_where_numpy_puts_them(device, interpolation):
    fractions = [n / 20 for n in range(21)]
    for length in (11, 101, 1001):
        x = torch.arange(length, dtype=torch.float64)
        actual = thops.quantile(x.to(device), fractions, interpolation=interpolation)
        expected = np.quantile(x.numpy(), fractions, method=interpolation)
        assert actual.tolist() == pytest.approx(expected.tolist(), rel=1e-15)


@each("q", [1.5, -0.1, NAN, [0.5, 1.5]])
def test_fraction_out_of_range(device, q):
    with pytest.raises(RuntimeError, match=r"quantile\(\): q is .*must be in the range \[0, 1\]"):
        thops.quantile(torch.tensor([1, 2], device=device), q)


def test_tensor_fraction_out_of_range(device):
    x, q = torch.tensor([1.0, 2], device=device), torch.tensor([0.5, 1.5, NAN], device=device)
    if device == "cpu":
        with pytest.raises(RuntimeError, match=r"q is 1\.5"):
            thops.quantile(x, q)
        return
    for row in (x, x.repeat(100), x.repeat(40_000)):
        assert_same_numbers(thops.quantile(row, q), torch.tensor([1.5, NAN, NAN]))
    with pytest.raises(RuntimeError, match="q is on cpu, but must be on the input's device"):
        thops.quantile(x, torch.tensor([0.5]))


def test_other_bad_arguments(device):
    x = torch.ones(3, device=device)
    with pytest.raises(RuntimeError, match="interpolation is 'cubic', but must be one of"):
        thops.quantile(x, 0.5, interpolation="cubic")
    with pytest.raises(RuntimeError, match="q is a 2-dim"):
        thops.quantile(x, x[None])
    with pytest.raises(NotImplementedError, match="vmap over q"):
        torch.vmap(lambda q: thops.quantile(x, q))(x)


@each("dim", [None, 1, -1, (0, 2)])
@each("keepdim", [False, True])
def test_shapes_for_every_form_of_q(device, dim, keepdim):
    x = make((3, 4, 5), torch.float64)
    for q in (0.25, [0.25], (0.75, 0.5), [], torch.tensor(0.25), torch.tensor([0.75, 0.5])):
        expected = np.quantile(x.numpy(), np.asarray(q, float), dim, keepdims=keepdim)
        q = q.to(device) if isinstance(q, torch.Tensor) else q
        actual = thops.quantile(x.to(device), q, dim, keepdim)
        torch.testing.assert_close(actual.cpu(), torch.as_tensor(expected))


@each("dtype", DTYPES)
@each("kind", KINDS)
def test_every_dtype_and_distribution(device, dtype, kind):
    for shape in [(70, 7), (35, 100), (3, 5000), (2, 40_000)]:
        check(make(shape, dtype, kind), [0.9, 0, 0.31, 0.5, 1], 1, device)


@each("count", [7, 8, 15, 16, 300])
@each("shape", [(40, 20), (40, 300), (1, 3000), (1, 30_000), (2, 140_000)])
def test_many_fractions(device, count, shape):
    x = make(shape, torch.float32)
    x[0, ::3] = NAN
    check(x, torch.rand(count, generator=torch.Generator().manual_seed(0)).tolist(), 1, device)


@given(
    strided_tensors(),
    st.lists(st.floats(0, 1), min_size=1, max_size=3),
    st.sampled_from(INTERPOLATIONS),
)
def test_any_strides_match_the_oracle(device, case, fractions, interpolation):
    check(case[0], fractions, case[1], device, interpolation)


@each("interpolation", INTERPOLATIONS)
def test_derivatives_by_input_and_fractions(device, interpolation):
    x = make((3, 6), torch.float64).to(device).requires_grad_()
    q = torch.tensor([0.13, 0.15, 0.77], dtype=torch.float64, device=device, requires_grad=True)

    def function(t, fractions):
        return thops.quantile(t, fractions, 1, interpolation=interpolation)

    assert torch.autograd.gradcheck(function, (x, q), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, (x, q), check_fwd_over_rev=True)
    torch.library.opcheck(torch.ops.thops.quantile.default, (x, q, 1))


@each("length", [6, 202, 80_002])
def test_gradient_goes_to_the_first_positions(device, length):
    x = torch.tensor([7.0, 1], device=device).repeat(length // 2).requires_grad_()
    thops.quantile(x, [0.5, 0.1]).sum().backward()
    assert x.grad[:2].tolist() == [0.5, 1.5]
    assert not x.grad[2:].any()


@pytest.mark.gpu
def test_a_list_of_fractions_survives_in_a_cuda_graph():
    x = torch.zeros(101, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = thops.quantile(x, [0.25, 0.75])
    x.copy_(torch.arange(101))
    graph.replay()
    assert result.tolist() == [25, 75]


@each("dtype", FLOATS)
@each(
    ("shape", "count"),
    [((40, 7), 300), ((9, 3), 5), ((1, 2000), 1001), ((3, 900), 2500), ((40_000, 4), 12)],
)
def test_gradients_that_meet_are_added_in_the_order_of_q(shape, count, dtype, device):
    x = make(shape, dtype, "few").T.contiguous().to(device).requires_grad_()
    q = torch.rand(count, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    upstream = make((count, shape[0]), dtype)
    (actual,) = torch.autograd.grad(thops.quantile(x, q.to(device), 0), x, upstream.to(device))

    arguments = (x.detach().cpu(), q, [], 0, "linear", False, True)
    _, lower, upper, weights, _ = torch.ops.thops._quantile(*arguments)
    expected, columns = torch.zeros(x.shape, dtype=dtype), torch.arange(shape[0])
    for positions, shares in [(lower, 1 - weights), (upper, weights)]:
        for rows, amounts in zip(positions, (upstream * shares).to(dtype), strict=True):
            expected[rows, columns] += amounts
    assert_same(actual, expected)
