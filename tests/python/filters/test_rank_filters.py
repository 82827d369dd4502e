import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import DTYPES, FLOATS, KINDS, NAN, ONE_PER_WIDTH, assert_same, each, make
from support.windows import BORDERS, SCIPY_MODES, first_at_rank

import thops


def check(x, size, rank, device, **options):
    on_device = x.to(device)
    if rank is None:
        result = thops.median_filter(on_device, size, **options)
    else:
        result = thops.rank_filter(on_device, size, rank, **options)
    note = f"{tuple(x.shape)} {size} {rank} {options}"
    assert_same(result, first_at_rank(x, size, rank, **options), note)


def with_nans(x, share):
    is_nan = torch.rand(x.shape, generator=torch.Generator().manual_seed(1)) < share
    return x.masked_fill(is_nan, NAN)


@each("kind", ["random", "special"])
@each("dtype", DTYPES)
def test_every_dtype_in_every_strategy(dtype, kind, device):
    x = make((2, 21, 72), dtype, kind)
    for size in ([3, 3], [2, 4], [7, 7], [9, 8], [3, 40]):
        for rank in (None, 0, -1, 2):
            check(x, size, rank, device)
            check(x, size, rank, device, ignore_nan=True, border="constant", value=1)


@each("dtype", [torch.uint8, torch.float32])
def test_every_count_around_the_networks(dtype, device):
    x = make((3, 200), dtype, "pairs")
    for count in range(1, 53):
        for rank in (None, count // 3, -1 - count // 4, 0, -1):
            check(x, [count], rank, device)


@each("dtype", ONE_PER_WIDTH)
def test_rows_around_the_width_of_a_vector(dtype, device):
    for width in (lanes + more for lanes in (2, 4, 8, 16, 32, 64) for more in (-1, 0, 1)):
        for size in ([3, 3], [1, 9], [1, 11]):
            check(make((4, width), dtype, "special"), size, None, device)


@each("kind", KINDS)
def test_every_kind_of_data(kind, device):
    x = make((75, 140), torch.float32, kind)
    for size, rank in [
        ([5, 5], None),
        ([11, 11], None),
        ([11, 11], 110),
        ([7, 7], -1),
        ([35, 3], 0),
    ]:
        check(x, size, rank, device)


SHAPES = [
    ((1,), [4]),
    ((9001,), [5]),
    ((9001,), [101]),
    ((300, 20), [3]),
    ((1, 1), [3, 9]),
    ((2, 130, 70), [3, 5]),
    ((2, 37, 64), [3, 3]),
    ((3, 2, 132), [5, 5]),
    ((50, 260), [7, 7]),
    ((16, 128, 132), [3, 3, 1]),
    ((4, 2300), [2, 9]),
    ((40, 44), [32, 32]),
    ((40, 44), [33, 33]),
    ((5, 4), [30, 70]),
    ((70, 9), [64, 3]),
    ((70, 9), [65, 3]),
    ((9, 20, 36), [3, 3, 3]),
    ((9, 20, 12), [5, 5, 5]),
    ((20, 5, 8), [6, 1, 2]),
    ((20, 5, 8), [7, 2, 1]),
    ((20, 5, 8), [8, 2, 34]),
    ((60, 3, 4), [49, 1, 1]),
    ((5, 6), [127, 127]),
    ((5, 6), [129, 129]),
]


@each("border", BORDERS)
@each("dtype", [torch.int16, torch.float32, torch.float64])
def test_shapes_and_borders(dtype, border, device):
    for shape, size in SHAPES:
        for rank in (None, 0, -1):
            check(make(shape, dtype), size, rank, device, border=border, value=1)


@each("border", BORDERS)
@each("dtype", ONE_PER_WIDTH)
def test_windows_too_large_for_any_tile(dtype, border, device, set_threads):
    set_threads(1)
    check(make((2, 3), dtype, "few"), [601, 700], None, device, border=border, value=1)
    if dtype.is_floating_point:
        x = make((2, 3), dtype, "special", seed=3)
        check(x, [2, 210_001], 150_000, device, border=border, ignore_nan=True)


@each("share", [0.002, 0.3, 0.97])
@each("dtype", FLOATS)
def test_nan_propagates_or_is_skipped(dtype, share, device):
    x = with_nans(make((40, 150), dtype), share)
    for size in ([3, 3], [2, 2], [4, 5], [9, 9]):
        for rank in (None, 1, -2, 0, -1):
            for ignore_nan in (False, True):
                check(x, size, rank, device, ignore_nan=ignore_nan)


@each("value", [NAN, -0.0])
def test_a_constant_that_keys_forget(value, device):
    x = make((9, 12), torch.float32, "half_zero")
    for size in ([3, 3], [9, 9], [1, 40]):
        for rank in (None, 0, -1):
            for ignore_nan in (False, True):
                check(x, size, rank, device, border="constant", value=value, ignore_nan=ignore_nan)


@each("border", BORDERS)
@each("shape", [(50,), (21, 34), (9, 12, 14)])
def test_agrees_with_scipy(shape, border, device):
    x = make(shape, torch.float32)
    ours = {"border": border, "value": 0.5}
    theirs = {"mode": SCIPY_MODES[border], "cval": 0.5}
    odd, even = [5, 3, 7][: len(shape)], [4, 3, 6][: len(shape)]
    on_device, array = x.to(device), x.numpy()
    for result, expected in [
        (thops.median_filter(on_device, odd, **ours), ndimage.median_filter(array, odd, **theirs)),
        (
            thops.rank_filter(on_device, even, -2, **ours),
            ndimage.rank_filter(array, -2, even, **theirs),
        ),
        (thops.min_filter(on_device, even, **ours), ndimage.minimum_filter(array, even, **theirs)),
        (thops.max_filter(on_device, even, **ours), ndimage.maximum_filter(array, even, **theirs)),
    ]:
        np.testing.assert_array_equal(result.cpu().numpy(), expected)


def test_long_extrema_of_a_larger_image(device):
    x = make((500, 2300), torch.float32)
    for size in ([201, 150], [2, 5000], [333, 1]):
        expected = ndimage.maximum_filter(x.numpy(), size, mode="nearest")
        result = thops.max_filter(x.to(device), size, border="replicate")
        np.testing.assert_array_equal(result.cpu().numpy(), expected)


@given(data=st.data())
def test_any_window_rank_and_strides(device, data):
    size = data.draw(st.lists(st.integers(1, 8), min_size=1, max_size=3))
    shape = data.draw(st.lists(st.integers(1, 9), min_size=len(size), max_size=4))
    strides = [data.draw(st.sampled_from([0, 1, 1, 3, 4, 12, 50])) for _ in shape]
    memory = make((2000,), data.draw(st.sampled_from(DTYPES)), data.draw(st.sampled_from(KINDS)))
    count = math.prod(size)
    rank = data.draw(st.integers(-count, count - 1))
    options = {
        "border": data.draw(st.sampled_from(BORDERS)),
        "ignore_nan": data.draw(st.booleans()),
    }
    result = thops.rank_filter(
        memory.to(device).as_strided(shape, strides, 1), size, rank, **options
    )
    assert_same(result, first_at_rank(memory.as_strided(shape, strides, 1), size, rank, **options))


def test_reported_cases(device):
    def tensor(values, dtype=None):
        return torch.tensor(values, dtype=dtype, device=device)

    replicate = {"border": "replicate"}
    assert thops.median_filter(tensor([[6] * 3] * 3), 3).tolist() == [[6] * 3] * 3
    x = tensor([4.0, 9, 1, 7, 3]).requires_grad_()
    result = thops.median_filter(x, [3], **replicate)
    assert result.tolist() == [4, 4, 7, 3, 3]
    assert torch.autograd.grad(result.sum(), x)[0].tolist() == [2, 0, 0, 1, 2]
    assert thops.median_filter(tensor([5, 1, 9]), [7]).tolist() == [1, 5, 1]
    x = tensor([1, 2, NAN, 8, 9])
    assert_same(thops.median_filter(x, [3], **replicate), tensor([1, NAN, NAN, NAN, 9]))
    assert thops.median_filter(x, [3], ignore_nan=True, **replicate).tolist() == [1, 1, 2, 8, 9]
    assert (thops.median_filter(torch.full((64, 64), 2.0, device=device), 301) == 2).all()
    assert (
        thops.max_filter(tensor([-30000, -20000, -25000]), [3], **replicate).tolist()
        == [-20000] * 3
    )
    x = tensor([200, 10, 200, 200, 200], torch.uint8)
    assert thops.min_filter(x, [3]).tolist() == [10, 10, 10, 200, 200]


@each("border", BORDERS)
def test_the_gradient_goes_to_the_first_of_equals(border, device):
    for shape, size in [
        ((7,), [20]),
        ((2, 19, 40), [3, 4]),
        ((6, 5), [9, 14]),
        ((5, 6, 7), [2, 3, 3]),
    ]:
        x = with_nans(make(shape, torch.float32, "few"), 0.02).requires_grad_()
        grad = torch.arange(x.numel()).view(shape) % 7.0
        for rank, ignore_nan in [(0, False), (-1, False), (5, False), (5, True)]:
            options = {"border": border, "value": x.nanmedian().item(), "ignore_nan": ignore_nan}
            (expected,) = torch.autograd.grad(first_at_rank(x, size, rank, **options), x, grad)
            result = thops.rank_filter(x.to(device), size, rank, **options)
            assert torch.equal(torch.autograd.grad(result, x, grad.to(device))[0], expected)


def test_bad_rank_or_value(device):
    x = torch.ones(4, 5, dtype=torch.uint8, device=device)
    for rank in (9, -10):
        with pytest.raises(
            IndexError, match=rf"rank_filter\(\): rank is {rank}, but must be in \[-9, 8\]"
        ):
            thops.rank_filter(x, 3, rank)
    for value in (256, -1, 0.5, NAN):
        with pytest.raises(RuntimeError, match=r"min_filter\(\): value is .* from 0 to 255"):
            thops.min_filter(x, 3, border="constant", value=value)
    with pytest.raises(RuntimeError, match="from 0 to 1 for dtype Bool"):
        thops.max_filter(x.bool(), 3, border="constant", value=2)
    result = thops.max_filter(x.long(), 3, border="constant", value=2**63 - 1)
    assert result[0, 0] == 2**63 - 1
