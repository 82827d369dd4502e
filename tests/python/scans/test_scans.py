"""cumsum, cumprod, cummax and cummin."""

import itertools
import math
from fractions import Fraction
from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from support import (
    FLOATS,
    INF,
    KINDS,
    NAN,
    assert_same,
    assert_same_numbers,
    each,
    layouts,
    make,
    peak_memory,
    strided_tensors,
    to_device,
)
from support.ordering import ALL_DTYPES, draw_shape, gathered, ranks_of

import thops
from thops._strategies import watching

# On both sides of each level's end, for few and many slices that lie either way
SHAPES = [(1, 1), (700, 3), (33, 16), (50, 17), (5, 256), (40, 257), (3, 4096), (13, 4097)]
SHAPES += [(1, 70_001), (3, 66_000), (33, 4400), (600, 300), (1, 1_100_000)]
CPU_STRATEGIES = ["cpu/scan/rows", "cpu/scan/columns", "cpu/scan/lanes"]


def in_groups_of_16(terms):
    """The documented order, along the last axis of a float64 array."""
    length = terms.shape[-1]
    size = 16
    while size < length:
        size *= 16
    sums = np.zeros((*terms.shape[:-1], size))
    sums[..., :length] = terms
    with np.errstate(all="ignore"):
        for level in range(round(math.log(size, 16))):
            parts = sums.reshape(*terms.shape[:-1], -1, 16, 16**level)
            parts[..., 0, :] += 0.0
            for i in range(1, 16):
                parts[..., i, :] += parts[..., i - 1, -1:]
    return sums[..., :length]


def expected_sums(x, dim, dtype=None, reverse=False, exclusive=False):
    dtype = dtype or (x.dtype if x.is_floating_point() else torch.int64)
    rows = x.to(dtype).movedim(dim, -1)
    rows = (rows.double() if dtype.is_floating_point else rows.long()).flip([-1] * reverse)
    scan = in_groups_of_16 if dtype.is_floating_point else lambda terms: terms.cumsum(-1)
    sums = torch.from_numpy(scan(rows.numpy()))
    if exclusive:
        sums = torch.cat([torch.zeros_like(sums[..., :1]), sums[..., :-1]], -1)
    sums = sums.flip([-1] * reverse).movedim(-1, dim)
    return (sums.float() if dtype in FLOATS[:3] else sums).to(dtype)


def expected_extrema(x, dim, is_maximum):
    ranks = torch.from_numpy(ranks_of(x)) * (1 if is_maximum else -1)
    indices = ranks.masked_fill(x.isnan(), 2**40).cummax(dim).indices
    return gathered(x, dim, indices), indices


def check_all(x, dim, device, forced="", **options):
    note = f"{x.shape} {x.stride()} {x.dtype} {dim} {options}"
    placed = to_device(x, device)
    with watching("cpu/scan/rows"):
        products = thops.cumprod(x.movedim(dim, -1).contiguous(), -1, **options).movedim(-1, dim)
    with watching(forced):
        sums = thops.cumsum(placed, dim, **options)
        assert_same_numbers(sums, expected_sums(x, dim, **options), note)
        assert_same(thops.cummax(placed, dim), expected_extrema(x, dim, True), note)
        assert_same(thops.cummin(placed, dim), expected_extrema(x, dim, False), note)
        assert_same_numbers(thops.cumprod(placed, dim, **options), products, note)


def test_small_cases(device):
    x = torch.tensor([3, 1, 3, 2], device=device)
    assert thops.cumsum(x, 0).tolist() == [3, 4, 7, 9]
    assert thops.cumsum(x, 0, exclusive=True).tolist() == [0, 3, 4, 7]
    assert thops.cumsum(x, 0, reverse=True).tolist() == [9, 6, 5, 2]
    assert thops.cumprod(x, axis=0, reverse=True, exclusive=True).tolist() == [6, 6, 2, 1]
    assert thops.cummax(x, 0).indices.tolist() == [0, 0, 2, 2]
    assert thops.cummin(x, 0).values.tolist() == [3, 1, 1, 1]
    assert thops.cumsum(x[0], 0).shape == thops.cummax(x[0], -1).indices.shape == ()
    assert thops.cumprod(x.new_ones(0, 3), 0).shape == (0, 3)


def test_ones_count_past_the_last_odd_float(device):
    assert thops.cumsum(torch.ones(2**25, device=device), 0)[-1] == 2**25


@each("dim", [0, 1])
@each("shape", SHAPES)
def test_each_level_has_the_documented_order(shape, dim, device, set_threads):
    set_threads(5)
    x = make(shape, torch.float64).movedim(1, dim).contiguous()
    check_all(x, dim, device)
    check_all(x.float(), dim, device, reverse=True, exclusive=True)


@each("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.float64])
def test_columns_whose_rows_start_anywhere_in_a_sector(dtype, device):
    for inners in [29, 33, 39, 40, 41, 71, 79, 80, 97, 161, 200]:
        x = make((2, 700 + inners % 2, inners), dtype, seed=inners)
        check_all(x, 1, device, reverse=inners % 3 == 0)
    check_all(make((37, 9001), dtype), 0, device)


@pytest.mark.gpu
@each("shape", [(20_000_003, 1), (1_200_001, 7), (140_000, 70)])
@each("dtype", [torch.uint8, torch.float64])
def test_thousands_of_tiles_that_wait_for_each_other(dtype, shape):
    x = make(shape, dtype)
    assert_same(thops.cumsum(x.cuda(), 0, reverse=True), thops.cumsum(x, 0, reverse=True))
    assert_same(thops.cummax(x.cuda(), 0), thops.cummax(x, 0))


@each("dtype", ALL_DTYPES)
def test_random_calls(dtype, device, set_threads):
    for seed in range(12):
        random = Random(f"{dtype} {seed}")
        shape, dim = draw_shape(random, 200_000)
        x = make(shape, dtype, random.choice(KINDS[:4]), seed)
        set_threads(random.randint(1, 6))
        options = {name: random.random() < 0.4 for name in ("reverse", "exclusive")}
        forced = random.choice(["", *CPU_STRATEGIES])
        check_all(random.choice([x, x, *layouts(x)]), dim, device, forced, **options)


@each("dtype", FLOATS)
def test_many_short_rows_of_every_length(dtype, device, set_threads):
    set_threads(3)
    for length in [*range(1, 36), 63, 64, 65, 255, 256]:
        x = make((70_000 // length + 1, length), dtype, seed=length)
        check_all(x, 1, device, reverse=length % 3 == 0, exclusive=length % 5 < 2)


@given(strided_tensors())
def test_any_strides(device, case):
    check_all(*case, device)


@each("dtype", [torch.uint8, torch.int16, torch.int32, torch.uint64, *FLOATS])
def test_a_dtype_casts_first(dtype, device):
    for own in (torch.bool, torch.int8, torch.int64, *FLOATS):
        x = (make((3, 300), torch.float32).abs() * 20).to(own)
        for dim in (0, 1):
            assert_same(thops.cumsum(x.to(device), dim, dtype=dtype), expected_sums(x, dim, dtype))


@each("dtype", FLOATS)
def test_sums_never_fall_and_are_their_prefixes(dtype, device):
    # Tiny terms beside a large sum are where two orders of addition would disagree.
    x = (make((300_000,), torch.float64) * 12).exp().div(1e22).to(dtype).to(device)
    sums = thops.cumsum(x, 0)
    assert (sums[1:] >= sums[:-1]).all()
    assert sums[-1] > sums[0]
    for length in (1, 17, 4096, 65_537, 299_999):
        assert_same(thops.cumsum(x[:length], 0), sums[:length])


@each("dtype", FLOATS)
def test_sums_are_as_accurate_as_torchs(dtype, device):
    x = make((20_000,), dtype)
    exact = np.array([*map(float, itertools.accumulate(map(Fraction, x.tolist())))])
    ours, theirs = (
        np.abs(y.double().cpu().numpy() - exact)
        for y in (thops.cumsum(x.to(device), 0), x.cumsum(0))
    )
    assert ours.max() <= theirs.max() + torch.finfo(dtype).eps * np.abs(exact).max()
    assert thops.cumsum(torch.tensor([1e8, 1, -1e8], device=device), 0)[-1] == 1


def test_products_are_torchs(device):
    x = 1 + make((3, 5000), torch.float64) / 100
    torch.testing.assert_close(
        thops.cumprod(x.to(device), 1).cpu(), x.cumprod(1), rtol=1e-12, atol=0
    )
    odd = make((3, 5000), torch.int64) | 1
    assert_same(thops.cumprod(odd.to(device), 1), odd.cumprod(1))
    for values in (
        [2, -0.0, 3, INF, 1],
        [-2, INF, -1, NAN],
        [5e-324, 2.0**600, 2.0**474],
        [2.0**-537] * 3,
    ):
        x = torch.tensor(values, dtype=torch.float64)
        assert_same_numbers(thops.cumprod(x.to(device), 0), x.cumprod(0))


@each("spread", [0.1, 2.5, 30])
@each("drift", [-1.5, 0, 1.5])
def test_products_that_wander_out_of_range_and_back(drift, spread, device):
    drifts = torch.tensor([drift, -drift], dtype=torch.float64).repeat_interleave(2500)
    x = (make((6, 5000), torch.float64) * spread + drifts).exp2()
    x[1, 4000], x[2, 4000], x[3, 4000], x[4, ::7] = 0, INF, NAN, -1
    with watching("cpu/scan/columns"):
        expected = thops.cumprod(x.T.contiguous(), 0).T
    assert_same_numbers(thops.cumprod(x.to(device), 1), expected)
    if spread < 30:
        torch.testing.assert_close(expected[5, -1].log2(), x[5].log2().sum())


def test_a_product_survives_an_overflow_on_the_way(device):
    x = torch.full((9000,), 1e30, device=device)
    assert thops.cumprod(torch.cat([x[:1] * 0, x]), 0).count_nonzero() == 0
    powers = torch.tensor([2.0**100, 2.0**-100], device=device).repeat_interleave(4500)
    assert thops.cumprod(powers, 0)[[1, -2, -1]].tolist() == [INF, 2.0**100, 1]
    for first in (2.0**400, 2.0**-400):
        rows = torch.ones(40, 6, dtype=torch.float64, device=device)
        rows[37, :3], rows[37, 3:] = first, 1 / first
        assert thops.cumprod(rows, 1)[:, -1].tolist() == [1] * 40


def test_extrema_are_torchs_beside_nans_and_zeros(device):
    x = make((7, 900), torch.float32, "special")
    x[:4] = x[:4].nan_to_num(0)
    for name in ("cummax", "cummin"):
        assert_same(getattr(thops, name)(x.to(device), 1), getattr(x, name)(1))


@each("exclusive", [False, True])
@each("reverse", [False, True])
@each("name", ["cumsum", "cumprod"])
def test_derivatives_beside_zeros(name, reverse, exclusive, device):
    rows = [[2, 3, -1, 0.5, 4], [2, 0, 3, 5, 1], [0, 2, 0, 3, 4], [3, 0, 0, 2, 0]]
    x = torch.tensor(rows, dtype=torch.float64, device=device, requires_grad=True)

    def scan(t):
        return getattr(thops, name)(t, 1, reverse=reverse, exclusive=exclusive)

    assert torch.autograd.gradcheck(scan, x, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(scan, x, check_fwd_over_rev=True)


@each("dtype", FLOATS)
@each("shape, dim", [((3, 70_000), 1), ((900, 20), 0), ((40, 5), 1), ((), 0)])
def test_an_extremums_gradient_sums_its_stretch(shape, dim, dtype, device):
    x = make(shape, dtype).requires_grad_()
    upstream = (make(shape, torch.float32, seed=1) * 2).round().to(dtype)
    values, indices = thops.cummax(x.to(device), dim)
    expected = torch.zeros(shape, dtype=torch.float64).scatter_add(
        dim, indices.cpu(), upstream.double()
    )
    assert torch.equal(torch.autograd.grad(values, x, upstream.to(device))[0], expected.to(dtype))


def test_out_and_bad_arguments(device):
    x = torch.ones(2, 3, device=device)
    out = x.new_empty(0, dtype=torch.float64)
    assert thops.cumsum(x, 1, out=out) is out
    assert out.tolist() == [[1, 2, 3]] * 2
    assert thops.cumsum(x, 0, out=x).tolist() == [[1] * 3, [2] * 3]
    with pytest.raises(IndexError, match=r"cummax.*dim is 2"):
        thops.cummax(x, 2)
    with pytest.raises(NotImplementedError, match=r"cumsum.*Complex"):
        thops.cumsum(x * 1j, 0)
    with pytest.raises(NotImplementedError, match=r"cumprod.*Bool"):
        thops.cumprod(x, 0, dtype=torch.bool)


@pytest.mark.gpu
@each("dim", [0, 1])
def test_scratch_is_next_to_none(dim):
    x = torch.ones(2000, 5000, device="cuda")
    assert peak_memory(thops.cumsum, x, dim) <= 1.02 * x.nbytes


@pytest.mark.huge
def test_a_slice_past_two_to_the_32(device):
    x = torch.ones(1, dtype=torch.uint8, device=device).expand(2**32 + 5)
    assert thops.cumsum(x, 0, dtype=torch.uint8)[-3:].tolist() == [3, 4, 5]
