"""A result that fits its dtype is not lost to an overflow or a cancellation on the way."""

import math
from fractions import Fraction

import pytest
import torch
from support import FLOATS, INF, NAN, assert_same, assert_same_numbers, each, make
from torch.autograd import forward_ad

import thops

WIDE_RANGE = [torch.bfloat16, torch.float32, torch.float64]
# Short and long rows, aligned columns with one and with many warps, and unaligned columns
SLICES = [
    ((300, 6), 1),
    ((9, 512), 1),
    ((3, 5000), 1),
    ((8, 256), 0),
    ((1100, 256), 0),
    ((700, 35), 0),
]


def near_largest(dtype):
    """A power of two that leaves numbers under 2 finite."""
    return 2.0 ** (1023 if dtype == torch.float64 else 127)


def gradient(function, x, upstream=1.0):
    x = x.detach().requires_grad_()
    result = function(x)
    return torch.autograd.grad(result, x, torch.full_like(result, upstream))[0]


def test_small_sums(device):
    assert_same(thops.mean(torch.tensor([2e38, 2e38], device=device)), torch.tensor(2e38))
    assert thops.sum(torch.tensor([3e38, -3e38, 3e38, -3e38], device=device)).item() == 0
    assert thops.sum(torch.tensor([3e38, 3e38], device=device)).item() == INF
    assert thops.mean(torch.tensor([3e38, -INF, 3e38], device=device)).item() == -INF
    assert thops.sum(torch.tensor([INF, -INF], device=device)).isnan()


@each("dtype", WIDE_RANGE)
@each("case", SLICES)
def test_a_sum_that_overflows_is_the_small_one_scaled(case, dtype, device):
    shape, dim = case
    small = (make(shape, torch.float64).clamp(-1.9, 1.9)).to(dtype)
    scales = torch.full((shape[1 - dim],), near_largest(dtype), dtype=dtype)
    scales[::3] = 1  # Their neighbours keep their bits.
    small.select(1 - dim, 1)[2] = NAN
    large = small * scales.unsqueeze(dim)
    for fold in (thops.sum, thops.mean):
        assert_same_numbers(fold(large.to(device), dim), fold(small, dim) * scales)


def test_doubles_that_overflow_only_between_leaves(device):
    x = torch.zeros(2048, dtype=torch.float64)
    x[::512] = torch.tensor([1e308, 1e308, -1e308, -0.5e308], dtype=torch.float64)
    assert thops.sum(x.to(device)).item() == 0.5e308


@each("dtype", [torch.float32, torch.float64])
@each("case", SLICES)
def test_logsumexp_keeps_small_terms(case, dtype, device):
    shape, dim = case
    for gap in (20, 70):
        x = torch.full(shape, -gap, dtype=dtype)
        x.select(dim, shape[dim] - 2).zero_()
        result = thops.logsumexp(x.to(device), dim).cpu()
        expected = torch.full_like(result, math.log1p((shape[dim] - 1) * math.exp(-gap)))
        torch.testing.assert_close(result, expected, atol=0, rtol=gap * 4 * torch.finfo(dtype).eps)


@each("dtype", FLOATS)
def test_the_gradient_of_logsumexp_is_the_softmax_at_any_level(dtype, device):
    for level in (-1e9, 60000) if dtype != torch.float16 else (-60000,):
        x = torch.full((4,), level, dtype=dtype, device=device)
        assert gradient(lambda t: thops.logsumexp(t, 0), x).tolist() == [0.25] * 4
    x = (make((5, 300), torch.float64) * 6 + 200).to(dtype)
    expected = (x.double().softmax(1) * 1024).to(dtype)
    actual = gradient(lambda t: thops.logsumexp(t, 1), x.to(device), 1024).cpu()
    tolerance = (1 if dtype.itemsize == 2 else 32) * torch.finfo(dtype).eps
    torch.testing.assert_close(actual, expected, atol=torch.finfo(dtype).tiny, rtol=tolerance)


def exact_spread_gradient(x, upstream, is_deviation):
    numbers = [Fraction(each) for each in x.tolist()]
    mean = sum(numbers) / len(numbers)
    gaps = [each - mean for each in numbers]
    if is_deviation:
        largest = max(map(abs, gaps))
        gaps = [each / largest for each in gaps]
        factor = 1 / math.sqrt(sum(each * each for each in gaps) / (len(gaps) - 1))
    else:
        factor = 2
    exact = [float(each * Fraction(factor * upstream) / (len(gaps) - 1)) for each in gaps]
    return torch.tensor(exact, dtype=torch.float64).to(x.dtype)


@each("is_deviation", [False, True])
@pytest.mark.parametrize(
    ("numbers", "dtype", "upstream"),
    [
        ([8e6, 8e6 + 1, 8e6 + 4], torch.float32, 1),
        ([8e15, 8e15 + 1, 8e15 + 4], torch.float64, 1),
        ([2000, 2001, 2004], torch.float16, 1),
        ([200, 201, 204], torch.bfloat16, 1),
        ([-100, 100] + [0] * 98, torch.float16, 1024),
        ([-60000, 60000, 60000], torch.float16, 0.25),
        ([0, 6e-8] + [0] * 98, torch.float16, 32768),
        ([-3e38, 3e38, 3e38], torch.float32, 0.25),
        ([-3e38, 3e38, 3e38], torch.bfloat16, 0.25),
        ([0, 1e-44, 3e-44], torch.float32, 2.0**40),
        ([-1.7e308, 1.7e308, 1.7e308], torch.float64, 0.25),
        ([0, 1e-300, 3e-300], torch.float64, 2.0**40),
    ],
)
def test_the_gradients_of_var_and_std(numbers, dtype, upstream, is_deviation, device):
    x = torch.tensor(numbers, dtype=dtype)
    actual = gradient(thops.std if is_deviation else thops.var, x.to(device), upstream).cpu()
    expected = exact_spread_gradient(x, upstream, is_deviation)
    assert expected.isfinite().all()
    tolerance = (1 if dtype.itemsize < 8 else 4) * torch.finfo(dtype).eps
    torch.testing.assert_close(actual, expected, atol=0, rtol=tolerance)


def test_tangents_of_half_types(device):
    x = torch.ones(131_072, dtype=torch.float16, device=device)
    with forward_ad.dual_level():
        mean = thops.mean(forward_ad.make_dual(x, x / 1024))
        assert forward_ad.unpack_dual(mean).tangent.item() == 1 / 1024
    assert gradient(thops.amax, x, 32_768).eq(0.25).all()


@each("dtype", [torch.float32, torch.float64])
def test_gaussians_keep_the_unit_interval(dtype, device):
    ones = torch.ones(3, 64, dtype=dtype, device=device)
    largest = ones * torch.finfo(dtype).max
    nearly = 1 - make((3, 64), dtype).abs().to(device) * torch.finfo(dtype).eps
    sigmas = [2, *(0.21 * 1.07**step for step in range(90))]
    for step, sigma in enumerate(sigmas):
        for size in (None, 2 + step % 13):
            assert_same(thops.gaussian_filter(ones, size, sigma), ones, f"{size} {sigma}")
            assert thops.gaussian_filter(nearly, size, sigma).max() <= 1
            assert thops.gaussian_filter(largest, size, sigma).isfinite().all(), (size, sigma)
    assert_same(thops.gaussian_filter(ones[0, :2], [100_001], 3e4), ones[0, :2])


@each("dtype", FLOATS)
@each("is_tensor", [False, True])
def test_a_sigma_of_0_leaves_a_dim_alone(is_tensor, dtype, device):
    x = make((20, 72), dtype).to(device)
    x[7, 9], x[15, 40] = INF, NAN

    def blur(size, sigma):
        if is_tensor:
            sigma = torch.tensor(sigma, dtype=torch.float64, device=device, requires_grad=True)
        return thops.gaussian_filter(x, size, sigma).detach()

    assert_same_numbers(blur(5, 0), x)
    assert_same_numbers(blur(5, 1e-3), x)
    torch.testing.assert_close(blur(5, [0, 1]), thops.gaussian_filter(x, [5], 1), equal_nan=True)


def linear_calls(device):
    taps = torch.tensor([2.0, -3, 0.5, 1], device=device)
    up_and_down = torch.tensor([1.0, -1], device=device).repeat_interleave(35_000)
    yield (40, 128), lambda x, **k: thops.box_filter(x, 5, **k)
    yield (37, 61), lambda x, **k: thops.box_filter(x, [20, 3], **k)
    yield (2, 1500, 1280), lambda x, **k: thops.box_filter(x, 9, **k)
    yield (14, 9, 11), lambda x, **k: thops.box_filter(x, [12, 3, 2], **k)
    yield (3, 40), lambda x, **k: thops.box_filter(x, [33, 101], **k)
    yield (3, 40), lambda x, **k: thops.separable_filter(x, [up_and_down], **k)
    yield (40, 128), lambda x, **k: thops.sobel(x, -1, **k)
    yield (37, 61), lambda x, **k: thops.laplacian(x, **k)
    yield (37, 61), lambda x, **k: thops.separable_filter(x, [taps, taps / 16], **k)
    yield (37, 61), lambda x, **k: thops.correlate(x, taps.view(2, 2), **k)


@each("dtype", WIDE_RANGE)
def test_filters_that_overflow_are_the_small_ones_scaled(dtype, device):
    scale, tolerance = near_largest(dtype), 8 * torch.finfo(dtype).eps
    for (shape, call), (_, on_cpu) in zip(linear_calls(device), linear_calls("cpu"), strict=True):
        small = (1.5 + make(shape, torch.float64) / 64).to(dtype)
        small.view(-1)[:5] = torch.tensor([1.5, NAN if shape[-1] > 40 else 1.5, 1.5, 1.5, 1.5])
        if len(shape) == 3 and shape[1] > 1000:
            small[:, 50:] = 2.0**-100  # The repair is slow, and is not needed here.
        for border in ({}, {"border": "constant", "value": 1.5}):
            expected = on_cpu(small.double(), **border)
            border = {**border, "value": 1.5 * scale}
            actual = call((small * scale).to(device), **border).cpu()
            fits = ~(expected.abs() > 1.9)
            torch.testing.assert_close(
                (actual.double() / scale)[fits],
                expected[fits],
                atol=8 * tolerance,
                rtol=0,
                equal_nan=True,
            )
            assert actual[expected.abs() > 2.1].isinf().all()
            assert_same_numbers(actual, on_cpu(small * scale, **border))


def test_a_huge_border_or_gradient(device):
    x = torch.zeros(3, 3, device=device)
    assert thops.box_filter(x, 3, border="constant", value=3e38)[0, 0].item() == pytest.approx(
        3e38 / 9 * 5
    )
    assert_same(thops.box_filter(x + 1e38, 3), x + 1e38)
    for border in ("reflect", "replicate"):
        blur = lambda t, border=border: thops.box_filter(t, 5, border=border)  # noqa: E731
        x = torch.zeros(9, 9, device=device)
        torch.testing.assert_close(gradient(blur, x, 2.0**126), gradient(blur, x) * 2.0**126)


@each("value", [1e8, 3e38, INF, NAN])
def test_weight_gradients_beside_any_border(value, device):
    x = torch.tensor([1.0, 2, 3], device=device)
    outside = {"border": "constant", "value": value}
    ones = torch.ones(3, device=device)
    assert gradient(lambda w: thops.correlate(x, w, **outside)[1], ones).tolist() == [1, 2, 3]
    everywhere = gradient(lambda w: thops.correlate(x, w, **outside), ones)
    assert_same_numbers(everywhere, torch.tensor([value + 3, 6, value + 5]))

    image = make((5, 6), torch.float32).to(device)
    for place in (0, 1):

        def inner(w, place=place, **border):
            return thops.separable_filter(image, [[w, x], [x, w]][place], **border)[1:-1, 1:-1]

        assert_same(gradient(lambda w: inner(w, **outside), ones), gradient(inner, ones))


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(torch.float64, 1e-25), (torch.float64, 1e-200), (torch.float64, 1e200)]
    + [(torch.float32, 2.0**power) for power in (-120, -84, 84, 125)],
)
def test_the_bilateral_filter_works_at_any_scale(dtype, scale, device):
    edge = torch.tensor([[1.0, 0, 1]], dtype=dtype, device=device)
    torch.testing.assert_close(
        thops.bilateral_filter(edge * scale, [3], scale / 10, 1000) / scale, edge
    )
    x = make((3, 12, 40), dtype).clamp(-3, 3).to(device)

    def at(scale):
        def blur(t):
            return thops.bilateral_filter(t, 5, 1.5 * scale, 2)

        return blur(x * scale) / scale, gradient(blur, x * scale)

    torch.testing.assert_close(
        at(scale), at(1), atol=2e-5 if dtype == torch.float32 else 1e-12, rtol=0
    )
