"""Windows and layouts for which a filter changes its method, against methods that never do."""

import math
from functools import partial

import numpy as np
import torch
from scipy import ndimage
from support import assert_same, each, make
from support.windows import BORDERS, SCIPY_MODES, correlate, first_at_rank, padded

import thops
from thops._strategies import watching

LONG_WINDOWS = [
    ((3, 2500), [301]),
    ((2, 70, 300), [33, 48]),
    ((5000, 40), [101, 1]),
    ((30, 9), [75, 20]),
    ((21, 30, 70), [7, 4, 19]),
    ((6, 700, 520), [3, 5, 3]),
]


def exact_means(x, size, border, value):
    """From cumulative sums in int64, with ties going to the even number."""
    sums = padded(x.long(), size, border, value)
    for dim, k in enumerate(size, x.dim() - len(size)):
        through = sums.cumsum(dim)
        count = sums.size(dim) - k + 1
        sums = through.narrow(dim, k - 1, count) - (through - sums).narrow(dim, 0, count)
    count = math.prod(size)
    below, rest = sums // count, sums % count
    return (below + (2 * rest + below % 2 > count)).to(x.dtype)


@each("border", BORDERS)
@each("dtype", [torch.uint8, torch.int8, torch.uint16, torch.int16, torch.uint32, torch.int32])
def test_means_of_integers_are_exact(dtype, border, device):
    for shape, size in [
        *LONG_WINDOWS,
        ((9, 200), [1, 2]),
        ((9, 200), [2, 2]),
        ((40, 56), [9, 9]),
        ((20, 28), [5, 4]),
    ]:
        for kind in ("random", "special"):
            x = make(shape, dtype, kind)
            result = thops.box_filter(x.to(device), size, border=border, value=100)
            assert_same(result, exact_means(x, size, border, 100), f"{shape} {size} {kind}")


@each("border", BORDERS)
@each("dtype", [torch.uint8, torch.int16, torch.float32, torch.float64])
def test_extrema_are_scipys(dtype, border, device):
    for shape, size in LONG_WINDOWS:
        x = make(shape, dtype)
        options = {"mode": SCIPY_MODES[border], "cval": 1, "axes": range(-len(size), 0)}
        for ours, theirs in [
            (thops.min_filter, ndimage.minimum_filter),
            (thops.max_filter, ndimage.maximum_filter),
        ]:
            result = ours(x.to(device), size, border=border, value=1)
            np.testing.assert_array_equal(result.cpu(), theirs(x.numpy(), size, **options))


@each("border", BORDERS)
@each("dtype", [torch.uint8, torch.int8, torch.bool])
def test_ranks_of_bytes(dtype, border, device):
    for shape, size in [
        ((2, 900), [257]),
        ((24, 610), [9, 7]),
        ((20, 30), [16, 41]),
        ((5, 12, 40), [3, 4, 5]),
        ((3, 4), [181, 181]),
        ((3, 4), [182, 181]),
    ]:
        for kind, rank in [("random", 1), ("few", math.prod(size) // 2), ("special", -2)]:
            x = make(shape, dtype, kind)
            expected = first_at_rank(x, size, rank, border, 1)
            for forced in ([], ["cpu/rank_filter/histograms"]):
                with watching(*forced):
                    result = thops.rank_filter(x.to(device), size, rank, border=border, value=1)
                assert_same(result, expected, f"{shape} {size} {kind} {forced}")


def with_distinct_nans_and_zeros(shape, dtype, share):
    """Positive numbers, of which a share each are NaNs of many payloads and zeros of both signs."""
    generator = torch.Generator().manual_seed(0)
    integers = {2: torch.int16, 4: torch.int32, 8: torch.int64}[dtype.itemsize]
    signs = torch.randint(2, shape, generator=generator, dtype=integers) * torch.iinfo(integers).min
    payloads = torch.randint(1, 128, shape, generator=generator, dtype=integers)
    nans = torch.tensor(math.inf, dtype=dtype).view(integers) | payloads | signs
    chance = torch.rand(shape, generator=generator)
    numbers = (1 + chance).to(dtype).view(integers)
    return nans.where(chance < share, signs.where(chance < 2 * share, numbers)).view(dtype)


@each("border", BORDERS)
@each("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_a_window_gives_its_first_nan_or_zero(dtype, border, device):
    for shape, size in [
        ((2, 700), [90]),
        ((30, 70), [3, 2]),
        ((30, 70), [7, 19]),
        ((60, 20), [23, 4]),
        ((5, 7), [23, 32]),
        ((9, 10, 20), [4, 3, 5]),
        ((30, 12, 3), [6, 5, 1]),
        ((30, 2, 20), [22, 1, 1]),
        ((3, 2, 4), [9, 7, 11]),
    ]:
        share = 1.5 / math.prod(map(min, size, shape[-len(size) :]))
        x = with_distinct_nans_and_zeros(shape, dtype, share)
        for rank, ignore_nan in [(0, False), (-1, False), (1, True)]:
            options = {"border": border, "value": -0.0, "ignore_nan": ignore_nan}
            result = thops.rank_filter(x.to(device), size, rank, **options)
            assert_same(result, first_at_rank(x, size, rank, **options), f"{shape} {size} {rank}")


@each("border", BORDERS)
@each("dtype", [torch.uint8, torch.float16, torch.float32])
@each("channels", [1, 3, 4, 17])
def test_channels_inside_a_row_give_the_bits_of_planes(channels, dtype, border, device):
    planes = make((2, channels, 37, 150), dtype)
    interleaved = planes.permute(0, 2, 3, 1).contiguous().to(device)
    channels_last = interleaved.permute(0, 3, 1, 2)
    for height, width in [(5, 5), (1, 4), (6, 1), (35, 60)]:
        for function in (
            partial(thops.gaussian_filter, sigma=2.0, border=border, value=1),
            partial(thops.box_filter, border=border, value=1),
            partial(thops.max_filter, border=border, value=1),
        ):
            note = f"{function} {height} {width}"
            expected = function(planes, [height, width])
            assert_same(function(channels_last, [height, width]), expected, note)
            # The height is now the window's depth, which is summed first, as a plane's width is.
            expected = function(planes.mT.contiguous(), [width, height]).permute(0, 3, 2, 1)
            assert_same(function(interleaved, [height, width, 1]), expected, note)


@each("border", BORDERS)
@each("channels", [1, 3, 17])
def test_whole_windows_over_channels_inside_a_row(channels, border, device):
    x, grad = (make((2, 21, 90, channels), torch.int8, seed=seed).float() for seed in (0, 1))
    outside = {"border": border, "value": 1}
    for size in ([3, 3, 1], [5, 4, 1], [1, 7, 1], [6, 1, 1], [9, 9, 1]):
        leaves = [x.clone().requires_grad_(), x.to(device, copy=True).requires_grad_()]
        results = (
            first_at_rank(leaves[0], size, **outside),
            thops.median_filter(leaves[1], size, **outside),
        )
        for result in results:
            result.backward(grad.to(result.device))
        assert_same((results[1], leaves[1].grad), (results[0], leaves[0].grad), str(size))
        pixels = x.to(torch.int8)
        result = thops.median_filter(pixels.to(device), size, **outside)
        assert_same(result, first_at_rank(pixels, size, **outside), str(size))

        weight = make(size, torch.int8, "half_zero").float()
        result = thops.correlate(x.to(device), weight.to(device), **outside)
        assert torch.equal(result.cpu(), correlate(x, weight, **outside).float()), size


@each("border", BORDERS)
@each("dtype", [torch.int16, torch.float32, torch.float64])
def test_ranks_of_several_tiles(dtype, border, device):
    for shape, size in [
        ((2, 5000), [51]),
        ((900,), [1500]),
        ((2, 50, 90), [9, 8]),
        ((140, 30), [40, 3]),
        ((20, 300), [2, 70]),
        ((2100, 2), [60, 1]),
        ((19, 20, 21), [4, 5, 3]),
        ((50, 2, 45), [7, 1, 9]),
    ]:
        for kind, rank in [("random", math.prod(size) // 2), ("few", 1), ("special", -2)]:
            x = make(shape, dtype, kind)
            options = {"border": border, "value": 1, "ignore_nan": kind == "special"}
            result = thops.rank_filter(x.to(device), size, rank, **options)
            assert_same(result, first_at_rank(x, size, rank, **options), f"{shape} {size} {kind}")


@each("size", [[32_767], [32_768], [127, 129], [181, 181], [182, 181], [31, 32, 33]])
def test_the_largest_tiles_give_the_medians_of_sampled_windows(size, device):
    shape = {1: (70_000,), 2: (210, 270), 3: (20, 25, 30)}[len(size)]
    x = make(shape, torch.float32)
    x.view(-1)[::1000] = math.nan
    result = thops.median_filter(x.to(device), size, ignore_nan=True).cpu()
    around = padded(x, size, "reflect")
    for flat in [*range(0, x.numel(), x.numel() // 37), x.numel() - 1]:
        at = np.unravel_index(flat, shape)
        window = around[tuple(slice(i, i + k) for i, k in zip(at, size, strict=True))]
        assert result[at] == window.nanmedian()


@each("kind", ["random", "few", "constant"])
@each("size", [[40_001], [182, 181], [301, 255], [33, 32, 35]])
def test_byte_windows_past_16_bit_counts(size, kind):
    x = make({1: (50_000,), 2: (310, 270), 3: (35, 34, 40)}[len(size)], torch.uint8, kind)
    with watching() as taken:
        result = thops.median_filter(x, size)
    assert taken == ["cpu/rank_filter/histograms"]
    around = padded(x, size, "reflect")
    for flat in range(0, x.numel(), x.numel() // 37):
        at = np.unravel_index(flat, x.shape)
        window = around[tuple(slice(i, i + k) for i, k in zip(at, size, strict=True))]
        assert result[at] == window.median()


@each("dtype", [torch.uint8, torch.float16, torch.float32])
@each("width", [5, 70, 300, 1100])
def test_small_medians_down_many_rows(width, dtype, device):
    x = make((4, 71, width), dtype)
    if dtype.is_floating_point:
        x[1, ::23, 2], x[2, 5::31, 1] = math.nan, -0.0
    for size in ([3, 3], [5, 5], [7, 7], [5, 2], [3], [3, 3, 3]):
        assert_same(thops.median_filter(x.to(device), size), first_at_rank(x, size), str(size))
