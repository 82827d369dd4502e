from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import FLOATS, INF, NAN, assert_same, assert_same_numbers, each, make, windows
from support.windows import BORDERS, SCIPY_MODES

import thops

SMALL_INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32]

# Shapes and windows on both sides of each tile, band, fold and change of passes
CASES = [
    ((1,), [1]),
    ((2,), [9]),
    ((5003,), [6]),
    ((3, 9000), [33]),
    ((300, 20), [4]),
    ((40,), [40_001]),
    ((1, 1), [3, 4]),
    ((2, 37, 45), [3, 3]),
    ((2, 37, 64), [3, 3]),
    ((3, 2, 132), [5, 5]),
    ((70, 260), [7, 7]),
    ((70, 260), [5, 8]),
    ((70, 260), [9, 2]),
    ((2, 2, 33, 132), [15, 15]),
    ((9, 2300), [1, 7]),
    ((2300, 9), [7, 1]),
    ((20, 24), [70, 61]),
    ((12, 16), [301, 200]),
    ((6, 5), [9001, 3]),
    ((9, 20, 36), [3, 3, 3]),
    ((2, 7, 10, 33), [5, 2, 3]),
    ((7, 10, 12), [6, 3, 1]),
    ((12, 6, 8), [9, 1, 4]),
    ((12, 6, 8), [10, 3, 4]),
    ((3, 4, 5), [400, 310, 2]),
    ((16, 128, 132), [3, 3, 3]),
]


def whole_numbers(shape, seed=0, most=4):
    """Their sums and products are exact, so any order of additions must give the oracle's."""
    return torch.randint(-most, most + 1, shape, generator=torch.Generator().manual_seed(seed))


def by_dims(x, weights, border, value):
    x = windows.padded(x.double(), [len(w) for w in weights], border, value)
    for dim, weight in enumerate(weights, x.dim() - len(weights)):
        x = x.unfold(dim, len(weight), 1) @ weight.double()
    return x


@each("border", BORDERS)
@each("dtype", [torch.float32, torch.float64])
def test_separable_is_exact_on_whole_numbers(dtype, border, device):
    for shape, size in CASES:
        x = whole_numbers(shape).to(dtype)
        weights = [whole_numbers((k,), k, 2).to(dtype) for k in size]
        result = thops.separable_filter(
            x.to(device), [w.to(device) for w in weights], border=border, value=3
        )
        assert torch.equal(result.cpu(), by_dims(x, weights, border, 3).to(dtype)), (shape, size)


@each("border", BORDERS)
@each("dtype", [torch.float32, torch.float64])
def test_correlate_is_exact_on_whole_numbers(dtype, border, device):
    for shape, size in CASES:
        x, weight = whole_numbers(shape).to(dtype), whole_numbers(size, 1).to(dtype)
        result = thops.correlate(x.to(device), weight.to(device), border=border, value=3)
        expected = windows.correlate(x, weight, border, 3).to(dtype)
        assert torch.equal(result.cpu(), expected), (shape, size)


def all_filters(x, size, **outside):
    weights = [(make((k,), torch.float32, seed=k) / k).to(x.device) for k in size]
    return [
        thops.gaussian_filter(x, size, max(size) / 5, **outside),
        thops.box_filter(x, size, **outside),
        thops.separable_filter(x, weights, **outside),
        thops.correlate(x, windows.outer([w.cpu() for w in weights]).to(x.device), **outside),
        thops.sobel(x, -1, len(size), **outside),
        thops.laplacian(x, len(size), **outside),
    ]


@pytest.mark.gpu
@each("border", ["reflect", "constant"])
@each("dtype", FLOATS + SMALL_INTEGERS)
def test_the_gpu_gives_the_cpus_bits(dtype, border):
    for shape, size in CASES:
        x = make(shape, dtype)
        expected = all_filters(x, size, border=border, value=0.7)
        assert_same(
            all_filters(x.cuda(), size, border=border, value=0.7), expected, f"{shape} {size}"
        )


@pytest.mark.gpu
@each("border", BORDERS)
@each("dtype", [torch.uint8, torch.float16, torch.bfloat16, torch.float32])
def test_the_gpu_gives_the_cpus_bits_on_large_images(dtype, border):
    """Each call compiles a kernel, so the sides are sampled."""
    random = Random(f"{dtype} {border}")
    for shape in [(3, 5001, 132), (4500, 3, 260), (1100, 40, 96), (800, 40, 92), (2, 3000, 256)]:
        x = make(shape, dtype)
        for side in random.sample(range(3, 21), 2):
            for function, extra in [(thops.gaussian_filter, [side / 5]), (thops.box_filter, [])]:
                expected = function(x, side, *extra, border=border, value=3)
                result = function(x.cuda(), side, *extra, border=border, value=3)
                assert_same(result, expected, f"{shape} {side}")


def test_bits_do_not_depend_on_threads_or_batch(set_threads):
    x = make((3, 150, 700), torch.float32)
    set_threads(1)
    expected = all_filters(x, [5, 6])
    set_threads(5)
    assert_same(all_filters(x, [5, 6]), expected)
    assert_same(all_filters(x[1], [5, 6]), [result[1] for result in expected])


def test_sums_are_the_documented_chains(device):
    """float64 holds a float32 product exactly; these sums do not round twice, as it happens."""
    x = make((4, 5, 6), torch.float32)
    weights = [make((3,), torch.float32, seed=seed) for seed in (1, 2, 3)]
    expected = windows.padded(x, [3, 3, 3], "reflect")
    for dim in (0, 2, 1):
        total = torch.tensor(-0.0)
        for weight, taken in zip(weights[dim], expected.unfold(dim, 3, 1).unbind(-1), strict=True):
            total = (weight.double() * taken.double() + total.double()).float()
        expected = total
    assert_same(thops.separable_filter(x.to(device), [w.to(device) for w in weights]), expected)


@each("border", BORDERS)
@each("shape", [(50,), (21, 34), (9, 12, 14)])
def test_agrees_with_scipy(shape, border, device):
    x = make(shape, torch.float64)
    ndim, on_device, array = len(shape), x.to(device), x.numpy()
    mode = {"mode": SCIPY_MODES[border]}
    sigmas, size = [1.3, 0, 0.6][:ndim], [4, 3, 6][:ndim]
    weight = make(size, torch.float64, seed=1)
    pairs = [
        (
            thops.gaussian_filter(on_device, None, sigmas, border=border, value=2),
            ndimage.gaussian_filter(array, sigmas, cval=2, **mode),
        ),
        (
            thops.gaussian_filter(on_device, [5] * ndim, 2.0, border=border),
            ndimage.gaussian_filter(array, 2.0, radius=2, **mode),
        ),
        (
            thops.box_filter(on_device, size, border=border, value=2),
            ndimage.uniform_filter(array, size, cval=2, **mode),
        ),
        (
            thops.correlate(on_device, weight.to(device), border=border, value=2),
            ndimage.correlate(array, weight.numpy(), cval=2, **mode),
        ),
        (
            thops.laplacian(on_device, ndim, border=border, value=2),
            ndimage.laplace(array, cval=2, **mode),
        ),
        *(
            (thops.sobel(on_device, dim, ndim, border=border), ndimage.sobel(array, dim, **mode))
            for dim in range(-ndim, ndim)
        ),
    ]
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours.cpu().numpy(), theirs, rtol=0, atol=1e-12)


def test_a_bare_number_is_two_dims(device):
    x = make((3, 12, 13), torch.float32).to(device)
    expected = thops.gaussian_filter(x, [9, 9], [1.0, 1.0])
    assert_same(thops.gaussian_filter(x, None, 1), expected)
    assert_same(thops.gaussian_filter(x, np.int64(9), np.float32(1)), expected)
    assert_same(torch.ops.thops.gaussian_filter(x, 9, 1.0), expected)
    assert_same(torch.ops.thops.box_filter(x, 3), thops.box_filter(x, (3, 3)))


@each("dtype", FLOATS)
def test_floats_round_once(dtype, device):
    x = make((40, 72), dtype)
    weight = make((5, 5), torch.float32, seed=1)
    work = torch.float64 if dtype == torch.float64 else torch.float32
    result = thops.correlate(x.to(device), weight.to(device))
    assert_same(result, thops.correlate(x.to(work), weight).to(dtype))
    torch.testing.assert_close(result.cpu(), windows.correlate(x, weight).to(dtype))


@each("dtype", SMALL_INTEGERS)
def test_integers_round_to_even_and_saturate(dtype, device):
    x = torch.cat([make((20, 72), dtype, kind) for kind in ("random", "special")])
    limits = torch.iinfo(dtype)
    for weight in ([[0.5, 0.25], [0, 0.25]], [[1.5, -2.5, 0.5]]):
        weight = torch.tensor(weight)
        expected = windows.correlate(x, weight).round().clamp(limits.min, limits.max)
        assert_same(thops.correlate(x.to(device), weight.to(device)), expected.to(dtype))
    assert not thops.correlate(x.to(device), torch.tensor([NAN], device=device)).any()
    for size in ([2, 3], [1, 10], [16, 18], [190, 180]):
        sums = by_dims(x, [torch.ones(k) for k in size], "reflect", 0)
        assert_same(thops.box_filter(x.to(device), size), (sums / np.prod(size)).round().to(dtype))
    assert_same(
        thops.sobel(x.to(device), 0) + 0,
        torch.from_numpy(ndimage.sobel(x.double().numpy(), 0, mode="mirror")).float() + 0,
    )
    assert thops.laplacian(x.to(device)).dtype == torch.float32


@each("border", BORDERS)
def test_means_of_bytes_around_the_limit_of_16_bit_sums(border, device):
    x = torch.cat([make((20, 2700), torch.uint8, kind) for kind in ("random", "special")])
    x[:, :40] = 255
    for size in ([1], [2], [5, 5], [3, 4], [15, 17], [16, 16], [256], [257], [128, 2]):
        for value in (255, 0.5, 300) if border == "constant" else (0,):
            sums = by_dims(x, [torch.ones(k) for k in size], border, value)
            expected = (sums / np.prod(size)).round().clamp(max=255).byte()
            result = thops.box_filter(x.to(device), size, border=border, value=value)
            assert_same(result, expected, f"{size} {value}")


def test_every_sum_of_bytes_rounds_to_its_mean(device):
    for size in range(1, 259):
        x = torch.arange(256).repeat_interleave(size)  # each window's sum is one more than the last
        means = (torch.arange(255 * size + 1, dtype=torch.float64) / size).round().byte()
        result = thops.box_filter(x.byte().to(device), [size])
        assert_same(result[size // 2 :][: len(means)], means, size)


@each("width", [1, 15, 16, 17, 63, 64, 65, 127, 128, 129, 191])
def test_bytes_saturate_at_every_place_in_a_row(width, device):
    x = make((5, width), torch.uint8)
    weights = [torch.tensor([0.5, 1, -0.5]), torch.tensor([-1, 2, 0.5])]
    expected = by_dims(x, weights, "reflect", 0).round().clamp(0, 255).byte()
    assert_same(thops.separable_filter(x.to(device), [w.to(device) for w in weights]), expected)
    spoilt = thops.correlate(x.to(device), torch.tensor([NAN], device=device))
    assert_same(spoilt, torch.zeros_like(x))


def test_reported_cases(device):
    assert thops.box_filter(torch.tensor([0.0, 7], device=device), [7]).tolist() == [4, 3]
    ones = torch.ones(10, dtype=torch.int32, device=device)
    assert_same(thops.box_filter(ones, [7]), ones)


@each("bad", [NAN, INF])
def test_a_nan_spoils_only_its_windows(bad, device):
    x = torch.ones(90, 200, device=device)
    x[40, 100] = bad
    for size in ([3, 5], [41, 64]):
        holds_it = windows.windows(x.cpu(), size, "reflect").isfinite().all(-1).logical_not()
        for result in all_filters(x, size)[:4]:
            assert torch.equal(~result.isfinite().cpu(), holds_it)
    assert (~thops.laplacian(x).isfinite()).sum() == 5


@given(data=st.data())
def test_any_window_and_strides(device, data):
    size = data.draw(st.lists(st.integers(1, 12), min_size=1, max_size=3))
    shape = data.draw(st.lists(st.integers(1, 9), min_size=len(size), max_size=4))
    strides = [data.draw(st.sampled_from([0, 1, 1, 3, 4, 12, 50])) for _ in shape]
    border = data.draw(st.sampled_from(BORDERS))
    x = whole_numbers((2000,)).float()
    weights = [whole_numbers((k,), k).float() for k in size]
    offset = data.draw(st.integers(0, 4))
    expected = by_dims(x.as_strided(shape, strides, offset), weights, border, -2).float()
    x = x.to(device).as_strided(shape, strides, offset)
    weights = [w.to(device) for w in weights]
    assert_same_numbers(
        thops.separable_filter(x, weights, border=border, value=-2) + 0, expected + 0
    )
    dense = windows.outer(weights)
    assert_same_numbers(thops.correlate(x, dense, border=border, value=-2) + 0, expected + 0)


@each("border", BORDERS)
def test_gradients_are_the_oracles(border, device):
    """Exactly, on whole numbers, with windows that fold the border back many times."""
    for shape, size in [*CASES[:5], *CASES[6:17], *CASES[19:24], ((2, 4200), [1, 3])]:
        x, grad = whole_numbers(shape).double(), whole_numbers(shape, 1).double()
        weights = [whole_numbers((k,), k, 2).double() for k in size]
        leaves = [t.requires_grad_() for t in (x, *weights)]
        expected = torch.autograd.grad(by_dims(x, weights, border, 3), leaves, grad)
        for is_dense in (False, True):
            leaves = [t.detach().to(device).requires_grad_() for t in leaves]
            if is_dense:
                result = thops.correlate(
                    leaves[0], windows.outer(leaves[1:]), border=border, value=3
                )
            else:
                result = thops.separable_filter(leaves[0], leaves[1:], border=border, value=3)
            for ours, theirs in zip(
                torch.autograd.grad(result, leaves, grad.to(device)), expected, strict=True
            ):
                assert torch.equal(ours.cpu(), theirs), (shape, size, is_dense)


@each("size", [[3, 4], [40, 33]])
def test_gradient_of_fixed_weights(size, device):
    x = make((30, 50), torch.float64).requires_grad_()
    grad = make((30, 50), torch.float64, seed=1)
    means = [torch.full((k,), 1 / k, dtype=torch.float64) for k in size]
    (expected,) = torch.autograd.grad(by_dims(x, means, "reflect", 0), x, grad)
    (ours,) = torch.autograd.grad(thops.box_filter(x.to(device), size), x, grad.to(device))
    torch.testing.assert_close(ours, expected)


@pytest.mark.gpu
@each("dtype", FLOATS)
def test_gradients_have_the_cpus_bits(dtype):
    def gradients(device):
        leaves = [
            make(s, dtype).to(device).requires_grad_() for s in [(3, 90, 204), (4, 11), (5,), (6,)]
        ]
        blurred = thops.separable_filter(thops.correlate(leaves[0], leaves[1]), leaves[2:])
        return torch.autograd.grad(blurred, leaves, make((3, 90, 204), dtype, seed=1).to(device))

    assert_same(gradients("cuda"), gradients("cpu"))


@each("border", ["symmetric", "constant"])
def test_derivatives_of_the_weights_to_second_order(border, device):
    x, dense, *weights = (
        make(shape, torch.float64, seed=len(shape)).to(device).requires_grad_()
        for shape in [(2, 3, 4), (2, 3), (4,), (3,)]
    )
    for f, inputs in [
        (lambda x, w: thops.correlate(x, w, border=border, value=2), (x, dense)),
        (lambda x, *w: thops.separable_filter(x, w, border=border, value=2), (x, *weights)),
    ]:
        assert torch.autograd.gradcheck(f, inputs, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(f, inputs, check_fwd_over_rev=True, fast_mode=True)


def test_vmap_over_weights(device):
    x, weights = (
        make((3, 6, 7), torch.float32).to(device),
        make((3, 2, 3), torch.float32).to(device),
    )
    expected = torch.stack([thops.correlate(*pair) for pair in zip(x, weights, strict=True)])
    assert_same(torch.vmap(thops.correlate)(x, weights), expected)
    of_weight = torch.func.grad(lambda image, w: thops.correlate(image, w).square().sum(), 1)
    expected = torch.stack([of_weight(image, weights[0]) for image in x])
    assert_same(torch.vmap(of_weight, (0, None))(x, weights[0]), expected)


def test_bad_arguments(device):
    x = torch.ones(2, 4, 5, device=device)
    row = torch.ones(3, device=device)
    for call, error, message in [
        (lambda: thops.gaussian_filter(x, 3, -1), RuntimeError, r"sigma is \[-1\], but must"),
        (lambda: thops.gaussian_filter(x, 3, NAN), RuntimeError, "sigma is"),
        (lambda: thops.gaussian_filter(x, 3, [1, 1, 1]), RuntimeError, "the window's 2 dims"),
        (lambda: thops.gaussian_filter(x, None, 1e30), RuntimeError, "each of 1 to 1048576"),
        (lambda: thops.gaussian_filter(x, None, []), RuntimeError, "1 to 3 dims"),
        (lambda: thops.box_filter(x.bool(), 3), NotImplementedError, "dtype Bool"),
        (lambda: thops.correlate(x, row[0]), RuntimeError, "1 to 3 dims"),
        (lambda: thops.correlate(x, row[:0]), RuntimeError, r"size \[0\]"),
        (lambda: thops.correlate(x, row.cfloat()), NotImplementedError, "a weight has dtype"),
        (lambda: thops.correlate(x, row.to("meta")), RuntimeError, "a weight is on meta"),
        (lambda: thops.separable_filter(x, []), RuntimeError, "there are 0 weights"),
        (lambda: thops.separable_filter(x, [x[0]]), RuntimeError, "must have one dim"),
        (lambda: thops.sobel(x, 0), IndexError, "one of the input's last 2 dims"),
        (lambda: thops.sobel(x, 3), IndexError, "dim is 3"),
        (lambda: thops.laplacian(x, 4), RuntimeError, "ndim is 4"),
    ]:
        with pytest.raises(error, match=rf"thops::\w+\(\): .*{message}"):
            call()
