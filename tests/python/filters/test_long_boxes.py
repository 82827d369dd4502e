"""Box filters of more than 31 a side, which add in an order of their own."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import INF, NAN, assert_same, assert_same_numbers, each, layouts, make, to_device
from support.windows import BORDERS, padded

import thops
from thops._strategies import watching

CASES = [
    ((3, 700), [32]),
    ((37, 90), [47]),
    ((2, 9000), [527]),
    ((2, 9000), [528]),
    ((40_000,), [8600]),
    ((3, 20), [200_000]),
    ((2, 70, 300), [33, 48]),
    ((1300, 41), [600, 1]),
    ((4500, 70), [3000, 3]),
    ((90, 1300), [4, 63]),
    ((30, 9), [75, 40]),
    ((40, 9, 70), [35, 4, 33]),
    ((7, 50, 21), [3, 34, 2]),
    ((45, 700, 3), [33, 40, 1]),
    ((3, 900, 2), [1, 555, 1]),
]


def chain(terms):
    total = terms[0]
    for term in terms[1:]:
        total = total + term
    return total


def window_sums(cells, size):
    """Along the last dim, in the order that docs/numerics.md gives."""
    count = cells.size(-1) - size + 1
    if size <= 31:
        return chain([cells[..., tap : tap + count] for tap in range(size)])
    groups, blocks, lead = -(-count // 16), size // 16 - 1, 16 + size % 16
    cells = torch.cat([cells, cells.new_full((*cells.shape[:-1], 16), NAN)], -1)

    def every_16th(first, length=groups):
        return cells[..., first::16][..., :length]

    totals = chain([every_16th(lead + i, groups + blocks - 1) for i in range(16)])
    core = window_sums(totals, blocks)
    results = []
    for place in range(16):
        head = chain([core, *(every_16th(i) for i in range(lead - 1, place - 1, -1))])
        tail = [every_16th(size + i) for i in range(place)]
        results.append(head + chain(tail) if tail else head)
    return torch.stack(results, -1).flatten(-2)[..., :count]


def documented_means(x, size, border, value):
    sums = x if x.dtype == torch.float64 else x.float()
    level = torch.tensor(value, dtype=sums.dtype)
    for dim in [dim for dim in (-3, -1, -2) if -dim <= len(size)]:
        cells = padded(sums.movedim(dim, -1), [size[dim]], border, level.item())
        sums = window_sums(cells, size[dim]).movedim(-1, dim)
        level = level * size[dim] if size[dim] > 31 else chain([level] * size[dim])
    return (sums / torch.full_like(sums, math.prod(size))).to(x.dtype)


@each("border", BORDERS)
@each("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_sums_have_the_documented_order(dtype, border, device):
    for shape, size in CASES:
        x = make(shape, dtype)
        expected = documented_means(x, size, border, 0.1)
        for forced in ([], [f"{device}/linear_filter/long_box"]):
            with watching(*forced):
                result = thops.box_filter(x.to(device), size, border=border, value=0.1)
            assert_same(result, expected, f"{shape} {size} {forced}")


@given(st.data())
def test_any_shape_has_the_documented_order(device, data):
    dims = data.draw(st.integers(1, 3))
    sides = st.integers(1, 20) | st.integers(1, {1: 3000, 2: 200, 3: 40}[dims])
    shape = [data.draw(st.integers(1, 18)), *(data.draw(sides) for _ in range(dims))]
    size = [data.draw(st.integers(1, 70) | st.sampled_from([1, 1, 540])) for _ in range(dims)]
    border = data.draw(st.sampled_from(BORDERS))
    x = make(shape, torch.float32)
    result = thops.box_filter(x.to(device), size, border=border, value=0.3)
    assert_same(result, documented_means(x, size, border, 0.3))


@each("threads", [1, 3, 7])
def test_bits_do_not_depend_on_threads_or_strides(threads, set_threads, device):
    set_threads(threads)
    for shape, size in [*CASES, ((70, 610, 130), [3, 33, 1]), ((9000, 50), [560, 33])]:
        x = make(shape, torch.float32)
        expected = documented_means(x, size, "reflect", 0)
        for view in (x, *layouts(x)):
            result = thops.box_filter(to_device(view, device), size)
            assert_same(result, expected, f"{shape} {size} {view.stride()}")


@each("size", [[33, 50], [600, 1], [1, 600]])
@each("spoiler", [NAN, INF, 1e30])
def test_one_pixel_spoils_only_the_windows_that_hold_it(spoiler, size, device):
    x = make((1400, 1400), torch.float32).to(device)
    expected = thops.box_filter(x, size)
    x[701, 699] = spoiler
    result = thops.box_filter(x, size)
    holds_it = torch.zeros_like(x, dtype=torch.bool)
    around = zip((701, 699), size, strict=True)
    holds_it[tuple(slice(at - (k - 1) // 2, at + k // 2 + 1) for at, k in around)] = True
    assert_same(result[~holds_it], expected[~holds_it])
    spoilt = result[holds_it]
    torch.testing.assert_close(
        spoilt, torch.full_like(spoilt, spoiler / math.prod(size)), equal_nan=True
    )


def test_negative_zeros_and_special_values(device):
    zeros = torch.full((40, 700), -0.0)
    assert_same(thops.box_filter(zeros.to(device), [35, 600]), zeros)
    x = make((20, 700), torch.float16, "half_zero")
    x[3, 100], x[3, 130], x[9, 400] = INF, -INF, NAN
    assert_same_numbers(
        thops.box_filter(x.to(device), [2, 50]), documented_means(x, [2, 50], "reflect", 0)
    )


def test_a_rolling_mean_is_accurate_at_any_length(device):
    x = 1 + make((300_000,), torch.float32).abs()
    for size in (101, 10_001, 250_001):
        through = padded(x.double(), [size], "reflect").cumsum(0)
        exact = (through[size - 1 :] - torch.cat([through.new_zeros(1), through[:-size]])) / size
        result = thops.box_filter(x.to(device), [size]).cpu()
        assert (result / exact - 1).abs().max() < 10 * torch.finfo(torch.float32).eps


@each("border", BORDERS)
@each("dtype", [torch.float32, torch.float64])
def test_gradients_are_those_of_the_definition(dtype, border, device):
    for shape, size in CASES:
        x, grad = make(shape, torch.float64).requires_grad_(), make(shape, dtype, seed=1)
        (expected,) = torch.autograd.grad(documented_means(x, size, border, 1), x, grad.double())
        leaf = x.detach().to(device, dtype).requires_grad_()
        result = thops.box_filter(leaf, size, border=border, value=1)
        (ours,) = torch.autograd.grad(result, leaf, grad.to(device))
        # A pixel's copies in the border are added one by one.
        roundings = 20 + max(size) // min(shape[-len(size) :])
        bound = roundings * torch.finfo(dtype).eps * expected.abs().max().clamp(min=1)
        assert (ours.cpu() - expected).abs().max() < bound, (shape, size)


@pytest.mark.gpu
@each("border", BORDERS)
def test_gradients_have_the_cpus_bits(border):
    for shape, size in CASES:
        leaves = [make(shape, torch.float32).to(on).requires_grad_() for on in ("cuda", "cpu")]
        for leaf in leaves:
            thops.box_filter(leaf, size, border=border).backward(leaf.detach())
        assert_same(leaves[0].grad, leaves[1].grad, f"{shape} {size}")
