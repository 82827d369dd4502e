"""origin, dims, dtype and elements that are left out, in the linear filters above all."""

import math
import random

import numpy as np
import pytest
import torch
from support import FLOATS, INTEGERS, assert_same, each, make
from support import footprints as oracle
from support.families import FILTERS
from support.footprints import draw_window
from support.windows import BORDERS, SCIPY_MODES, outer

import thops

NAN, INF = math.nan, math.inf
ndimage = pytest.importorskip("scipy.ndimage")


def draw_linear(draw, window):
    """A function of the input and its weights, and those. With one, it gives their dense form."""
    keywords = {name: given for name, given in window.keywords.items() if name != "footprint"}
    kind = draw.choice(["box", "dense", "separable"]) if window.footprint is None else "box"
    if kind == "box":
        dense = torch.full([window.count], 1 / window.count, dtype=torch.float64)
        return (lambda x: thops.box_filter(x, window.size, **window.keywords)), [], lambda: dense
    shapes = [window.size] if kind == "dense" else [[k] for k in window.size]
    weights = [make(shape, torch.float64, seed=i).abs() + 0.1 for i, shape in enumerate(shapes)]
    if kind == "dense":
        return (lambda x, w: thops.correlate(x, w, **keywords)), weights, lambda w: w
    return (lambda x, *w: thops.separable_filter(x, w, **keywords)), weights, lambda *w: outer(w)


@each("seed", range(6))
def test_random_linear_filters_and_their_gradients(seed, device):
    draw = random.Random(seed)
    for _ in range(25):
        dims = draw.randint(1, 3)
        window = draw_window(
            draw,
            dims,
            [(1, 2, 5, 33, 70), (1, 2, 3, 6, 35), (1, 2, 3, 4)][dims - 1],
            footprints=0.25,
        )
        function, weights, as_dense = draw_linear(draw, window)
        x = make([2, *(draw.choice([1, 3, 11, 40]) for _ in range(dims))], torch.float64, seed=seed)
        if window.ignore_nan:
            x[x > 1] = NAN
        known = [t.clone().requires_grad_() for t in (x, *weights)]
        given = [t.to(device, copy=True).requires_grad_() for t in (x, *weights)]
        expected, result = oracle.weighted(known[0], window, as_dense(*known[1:])), function(*given)
        note = lambda text, window=window, shape=x.shape: f"{text} {window} {shape}"  # noqa: E731
        torch.testing.assert_close(result.cpu(), expected, equal_nan=True, msg=note)
        grad = make(x.shape, torch.float64, seed=9).masked_fill(expected.isnan(), 0)
        gradients = [each.cpu() for each in torch.autograd.grad(result, given, grad.to(device))]
        torch.testing.assert_close(
            gradients, list(torch.autograd.grad(expected, known, grad)), msg=note
        )


@each("border", BORDERS)
@each("dtype", [torch.uint8, torch.int32, torch.float32])
def test_shifted_boxes_and_extrema_of_larger_images(border, dtype, device):
    draw = random.Random(f"{border} {dtype}")
    for size, shape in [
        ([40, 9], (70, 300)),
        ([3, 77], (33, 50)),
        ([5, 4, 3], (20, 30, 70)),
        ([301], (3, 900)),
    ]:
        x = make(shape, torch.uint8).to(dtype)
        origin = [draw.choice([-(k // 2), (k - 1) // 2]) for k in size]
        options = {"mode": SCIPY_MODES[border], "origin": origin, "axes": range(-len(size), 0)}
        box = thops.box_filter(
            x.to(device), size, border=border, origin=origin, dtype=torch.float64
        )
        np.testing.assert_allclose(
            box.cpu(), ndimage.uniform_filter(x.double().numpy(), size, **options)
        )
        mean = thops.box_filter(x.to(device), size, border=border, origin=origin)
        torch.testing.assert_close(
            mean, box.to(dtype) if dtype == torch.float32 else box.round().to(dtype)
        )
        maximum = thops.max_filter(x.to(device), size, border=border, origin=origin)
        np.testing.assert_array_equal(
            maximum.cpu(), ndimage.maximum_filter(x.numpy(), size, **options)
        )


@each("window", [2, 7, 50])
def test_rolling_windows_are_those_of_pandas(window, device):
    pandas = pytest.importorskip("pandas")
    x = make((400, 3), torch.float64)
    x[x > 0.5], x[100:170, 1] = NAN, NAN
    rolling = pandas.DataFrame(x.numpy()).rolling(window, min_periods=1)
    trailing = {"origin": (window - 1) // 2, "border": "ignore", "ignore_nan": True, "dims": 0}
    x = x.to(device)
    for result, expected in [
        (thops.box_filter(x, window, **trailing), rolling.mean()),
        (thops.quantile_filter(x, window, 0.5, **trailing), rolling.median()),
        (thops.quantile_filter(x, window, 0.3, **trailing), rolling.quantile(0.3)),
        (thops.min_filter(x, window, **trailing), rolling.min()),
        (thops.max_filter(x, window, **trailing), rolling.max()),
    ]:
        np.testing.assert_allclose(result.cpu().numpy(), expected.to_numpy(), atol=1e-14)


@each("dtype", [torch.uint8, torch.int32, *FLOATS])
def test_whole_windows_keep_their_bits_beside_gaps(dtype, device):
    x = make((30, 80), dtype).to(device)
    weight = make((3, 5), torch.float32).to(device)
    for function in (
        lambda **k: thops.box_filter(x, 5, **k),
        lambda **k: thops.correlate(x, weight, **k),
    ):
        assert_same(function(border="ignore", ignore_nan=True)[2:-2, 2:-2], function()[2:-2, 2:-2])


def test_means_beside_gaps_keep_their_range(device):
    x = torch.full((9, 40), 1e38, device=device)
    x[3, 4] = NAN
    for result in (
        thops.box_filter(x, 5, ignore_nan=True),
        thops.gaussian_filter(x, sigma=2, border="ignore", ignore_nan=True),
    ):
        torch.testing.assert_close(result, torch.full_like(x, 1e38))


@each("dims", [(0, 1), (1, 2), (2, 0), (3, 1), (-2, -1), (1,), (0,), (0, 1, 3)])
@each("f", FILTERS)
def test_dims_are_as_good_as_moving_them(f, dims, device):
    x = make((5, 6, 7, 3), torch.float32).to(device)
    last, size = tuple(range(-len(dims), 0)), [4, 3, 2][: len(dims)]
    if f.name == "sobel":
        result, moved = (
            thops.sobel(x, dims[0], dims=dims),
            thops.sobel(x.movedim(dims, last), last[0], len(dims)),
        )
    elif f.name == "laplacian":
        result, moved = (
            thops.laplacian(x, dims=dims),
            thops.laplacian(x.movedim(dims, last), len(dims)),
        )
    else:
        result, moved = f(x, size, dims=dims), f(x.movedim(dims, last), size)
    assert result.is_contiguous()
    assert_same(result, moved.movedim(last, dims))
    if f.name == "median_filter":
        assert f(x, size, dims=dims, memory_format=torch.channels_last).is_contiguous(
            memory_format=torch.channels_last
        )


@each("given", [torch.uint8, torch.int32, torch.float16, torch.float32, torch.float64])
@each("dtype", [*INTEGERS, torch.uint16, *FLOATS])
def test_a_result_is_rounded_once_to_its_dtype(given, dtype, device):
    x = make((2, 21, 70), torch.uint8).to(given)
    weights = [torch.tensor([-0.5, 0.25, 1]), torch.tensor([1.0, 2, -1, 0.5])]
    exact = thops.separable_filter(x.double(), weights)

    def rounded(numbers):
        if dtype.is_floating_point:
            return numbers.to(dtype)
        return (
            numbers.round()
            .clamp(max(torch.iinfo(dtype).min, -9999), min(torch.iinfo(dtype).max, 9999))
            .to(dtype)
        )

    x, weights = x.to(device), [each.to(device) for each in weights]
    assert_same(thops.separable_filter(x, weights, dtype=dtype), rounded(exact))
    assert_same(thops.correlate(x, outer(weights), dtype=dtype), rounded(exact))
    assert_same(
        thops.median_filter(x, 3, dtype=dtype), rounded(thops.median_filter(x, 3).double().cpu())
    )


@each("order", [1, 2, [0, 1], [2, 1], [5, 0]])
def test_derivatives_of_gaussians_are_scipys(order, device):
    x = make((2, 30, 50), torch.float64)
    expected = ndimage.gaussian_filter(x.numpy(), [1.5, 2.2], order, mode="mirror", axes=(1, 2))
    result = thops.gaussian_filter(x.to(device), None, [1.5, 2.2], order=order)
    np.testing.assert_allclose(result.cpu(), expected, atol=1e-13)
    sigma = torch.tensor([1.5, 2.2], dtype=torch.float64, device=device, requires_grad=True)
    for dtype in (torch.float32, torch.float64):
        image = x.to(device, dtype)
        assert_same(
            thops.gaussian_filter(image, 9, sigma, order=order).detach(),
            thops.gaussian_filter(image, 9, [1.5, 2.2], order=order),
        )
    assert torch.autograd.gradcheck(
        lambda s: thops.gaussian_filter(x[0, :6, :7].to(device), 5, s, order=order), sigma
    )
    assert thops.gaussian_filter(x.byte().to(device), 5, 1, order=order).dtype == torch.float32


@each("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.float64])
@each("size", [[5, 5], [23, 4], [1, 9], [63, 63], [70, 3], [300], [3, 4, 5]])
def test_each_sample_gets_the_bits_of_its_own_sigma(size, dtype, device):
    draw = random.Random(f"{size} {dtype}")
    x = make((5, 3, 37, 150), dtype).to(device)
    x[1, 0, 3, 3] = INF if x.is_floating_point() else 0
    sigmas = torch.tensor([[draw.uniform(0.1, 4) for _ in size] for _ in x], dtype=torch.float64)
    sigmas[1] = 0
    for image, border in [(x, "reflect"), (x.mT, "constant"), (x[:, :, :3, :9], "circular")]:
        result = thops.gaussian_filter(image, size, sigmas.to(device), border=border, value=2)
        each_alone = [
            thops.gaussian_filter(t, size, s.tolist(), border=border, value=2)
            for t, s in zip(image, sigmas, strict=True)
        ]
        assert_same(result, torch.stack(each_alone))


@each("border", ["reflect", "constant", "ignore"])
def test_gradcheck_of_sigmas_for_each_sample(border, device):
    x = make((3, 2, 4, 5), torch.float64).to(device).requires_grad_()
    sigmas = (make((3, 2), torch.float64).abs() + 0.5).to(device).requires_grad_()

    def blurred(t, s):
        return thops.gaussian_filter(t, [3, 4], s, border=border, value=2)

    assert torch.autograd.gradcheck(blurred, (x, sigmas), check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(blurred, (x, sigmas), fast_mode=True)


def test_sigmas_for_each_sample_are_kornias(device):
    kornia = pytest.importorskip("kornia")
    x, sigmas = make((4, 3, 20, 30), torch.float32), make((4, 2), torch.float32).abs() + 0.3
    expected = kornia.filters.gaussian_blur2d(x, (5, 7), sigmas)
    torch.testing.assert_close(
        thops.gaussian_filter(x.to(device), (5, 7), sigmas.to(device)).cpu(), expected
    )
    assert_same(thops.gaussian_filter(x, 5, sigmas[:1]), thops.gaussian_filter(x, 5, sigmas[0]))


@pytest.mark.parametrize(
    ("error", "match", "call"),
    [
        (ValueError, "needs every element", lambda x: thops.sobel(x, -1, border="ignore")),
        (
            ValueError,
            "needs every element",
            lambda x: thops.bilateral_filter(x, 3, 1, 1, border="ignore"),
        ),
        (
            ValueError,
            "needs every element",
            lambda x: thops.gaussian_filter(x, 3, 1, order=1, ignore_nan=True),
        ),
        (ValueError, "order is .-1.", lambda x: thops.gaussian_filter(x, 3, 1, order=-1)),
        (
            RuntimeError,
            "order is .1, 1, 1.",
            lambda x: thops.gaussian_filter(x, 3, 1, order=[1, 1, 1]),
        ),
        (
            ValueError,
            "must be above 0 for order 2",
            lambda x: thops.gaussian_filter(x, 3, 0, order=2),
        ),
        (TypeError, "got no size", lambda x: thops.gaussian_filter(x, None, x.new_ones(4, 2))),
        (
            RuntimeError,
            "a row for each of the 4",
            lambda x: thops.gaussian_filter(x, 3, x.new_ones(3, 2)),
        ),
        (
            RuntimeError,
            "must count the samples",
            lambda x: thops.gaussian_filter(x, 3, x.new_ones(4, 2), dims=[0, 1]),
        ),
        (NotImplementedError, "dtype is Bool", lambda x: thops.box_filter(x, 3, dtype=torch.bool)),
        (
            NotImplementedError,
            "dtype is Complex",
            lambda x: thops.min_filter(x, 3, dtype=torch.complex64),
        ),
        (ValueError, "takes none", lambda x: torch.ops.thops.sobel(x, -1, footprint=thops.disk(1))),
    ],
)
def test_bad_arguments(error, match, call, device):
    with pytest.raises(error, match=match):
        call(torch.ones(4, 6, 7, device=device))
