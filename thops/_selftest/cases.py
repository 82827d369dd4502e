"""The self-test's calls. Their sizes lie on both sides of each change of strategy, on each device.

A case's name is the key of its digest, so a case never changes: a new one is added instead.
"""

from collections.abc import Iterator
from typing import Any

import torch

from thops._catalog import FILTERS, REDUCTIONS
from thops._selftest.calls import Case, Disk, Weights
from thops._selftest.inputs import Kind

_FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
_INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
_WIDE_UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
_DTYPES = [torch.bool, *_INTEGERS, *_WIDE_UNSIGNED, *_FLOATS]
_ONE_PER_WIDTH = [torch.uint8, torch.float16, torch.float32, torch.int64]
_WIDE_KINDS: list[Kind] = ["random", "special"]
_APPROXIMATE_FUNCTIONS = [
    "exp(a * b), exp2(a * 40), expm1(a), sigmoid(a * k), sinh(a * b), cosh(a), tanh(a)",
    "log(a), log2(a), log10(a), log1p(a), asinh(a), acosh(a), atanh(a), pow(abs(a), b)",
    "sin(a * 1e6), cos(a * 1e13), tan(a), asin(a), acos(a), atan(a), atan2(a, b), hypot(a, b)",
    "erf(a), erfc(a * k)",
]


def _case(
    operator: str,
    shape: tuple[int, ...],
    dtype: torch.dtype,
    *arguments: Any,
    kind: Kind = "random",
    is_backward: bool = False,
    **keywords: Any,
) -> Case:
    return Case(operator, shape, dtype, arguments, (*keywords.items(),), kind, is_backward)


def _from_the_catalog() -> Iterator[Case]:
    for row in REDUCTIONS:
        for dtype in _ONE_PER_WIDTH if row.takes_integers else _FLOATS:
            for dim in (0, 1):
                yield _case(row.name, (37, 411), dtype, *row.before_dim, dim=dim)
    for each in FILTERS:
        arguments = each.arguments([3, 4], lambda *shape: Weights(shape))
        for dtype in (torch.uint8, torch.float32):
            yield _case(each.name, (2, 33, 47), dtype, *arguments)


def _mode_and_selection() -> Iterator[Case]:
    rows = [(700, 24), (130, 300), (40, 3000), (3, 20_000), (2, 70_001), (1, 600_000)]
    for shape, dim in [*((each, 1) for each in rows), ((30, 520), 0), ((5000, 36), 0)]:
        for dtype in _ONE_PER_WIDTH:
            yield _case("mode_counts", shape, dtype, dim)
            yield _case("mode", shape, dtype, dim, kind="few")
            yield _case("median", shape, dtype, dim)
            yield _case("nanquantile", shape, dtype, [0.01, 0.3, 0.99], dim, kind="special")
            yield _case("topk", shape, dtype, 3, dim, kind="few")
            yield _case("topk", shape, dtype, shape[dim] // 4, dim, False, kind="special")
        yield _case("quantile", shape, torch.float64, [i / 16 for i in range(17)], dim)
    for dtype in _DTYPES:
        for operator in ("mode", "median", "nanmedian"):
            yield _case(operator, (50, 100), dtype, 1, kind="special")
        yield _case("kthvalue", (50, 100), dtype, 98, kind="special")
        yield _case("quantile", (50, 100), dtype, 0.37, 0)
    for how in ("lower", "higher", "midpoint", "nearest"):
        yield _case("quantile", (50, 100), torch.float32, 0.5, 1, interpolation=how)
    for shape, dim in [((50, 128), 1), ((60, 50), 0)]:
        yield _case("mode_counts", shape, torch.float32, dim, kind="special")
    yield _case("median", (50, 100), torch.float32, 1, kind="few", is_backward=True)
    for operator in ("mean", "var", "std", "logsumexp"):
        for dtype in (torch.float32, torch.float64):
            yield _case(operator, (50, 100), dtype, 1, is_backward=True)
    yield _case("quantile", (50, 100), torch.float32, [0.3, 0.31], 1, is_backward=True)
    hundredths = [i / 100 for i in range(101)]
    for dtype in _FLOATS:
        yield _case("quantile", (50, 30), dtype, hundredths, 1, is_backward=True)
    for dtype in _ONE_PER_WIDTH:
        for shape, dim in [((7, 1200), 0), ((3500, 301), 1), ((17_000, 63), 0)]:
            yield _case("mode_counts", shape, dtype, dim, kind="labels")
        yield _case("quantile", (2, 70_001), dtype, hundredths[::5], 1)
    for dtype in _DTYPES:
        for shape in [(50, 100), (2, 70_001)]:
            yield _case("kthvalue", shape, dtype, 70, kind="special", magnitude=True)
            yield _case("topk of pieces", shape, dtype, 9, kind="special", magnitude=True)


def _folds() -> Iterator[Case]:
    calls = [((900, 7), 1), ((60, 700), 1), ((1, 1_100_000), 1), ((1300, 256), 0), ((1300, 35), 0)]
    calls.append(((130, 203), 1))
    for shape, dim in calls:
        for dtype in _FLOATS:
            for operator in ("sum", "mean", "var", "std", "logsumexp"):
                yield _case(operator, shape, dtype, dim)
        for dtype in _ONE_PER_WIDTH:
            yield _case("max", shape, dtype, dim, kind="special")
            yield _case("argmin", shape, dtype, dim, kind="few")
    for dtype in _DTYPES:
        yield _case("sum", (9, 50, 70), dtype, (0, 2))
        yield _case("min", (50, 100), dtype, 0)
        yield _case("argmax", (50, 100), dtype)
        yield _case("amax", (9, 50, 70), dtype, (0, 2))
        yield _case("amin", (9, 50, 70), dtype, 1, kind="special")


def _sorting() -> Iterator[Case]:
    for dtype in _DTYPES:
        for shape, dim in [((90, 7), 1), ((200, 9), 0), ((3, 3000), 1)]:
            yield _case("sort", shape, dtype, dim, kind="special")
        yield _case("unique", (50, 60), dtype, True, True, True, return_index=True, kind="special")
        yield _case("unique", (700, 5), dtype, True, True, True, 0, kind="labels", size=800)
    for dtype in _ONE_PER_WIDTH:
        yield _case("sort", (2, 70_001), dtype, 1, True, kind="special")
        yield _case("sort", (7, 150), dtype, 0, kind="special")
        yield _case("argsort", (5, 20_000), dtype, kind="few")
        for kind in ("random", "few"):
            yield _case("unique", (140_000,), dtype, True, True, True, kind=kind)
    yield _case("sort", (50, 100), torch.float32, kind="few", is_backward=True)


def _scans() -> Iterator[Case]:
    for shape, dim in [
        ((300, 7), 1),
        ((5, 700), 1),
        ((1, 140_000), 1),
        ((4500, 30), 0),
        ((9000, 3), 0),
    ]:
        for dtype in [*_FLOATS, torch.uint8, torch.int64]:
            yield _case("cumsum", shape, dtype, dim)
        for dtype in _ONE_PER_WIDTH:
            yield _case("cummax", shape, dtype, dim, kind="few")
            yield _case("cummin", shape, dtype, dim, kind="special")
            yield _case("cumprod", shape, dtype, dim)
        yield _case("cumsum", shape, torch.float64, dim, reverse=True, exclusive=True)
    for operator in ("cumsum", "cumprod", "cummax"):
        yield _case(operator, (20, 50), torch.float32, 1, is_backward=True)


def _counting() -> Iterator[Case]:
    for dtype in _DTYPES:
        yield _case("histogram", (30, 400), dtype, 37, kind="special")
        yield _case("histogram", (30, 40), dtype, 11, range=(-3, 17), dim=0, kind="labels")
        yield _case("histogram", (30, 400), dtype, [-2.0, -0.1, 0.0, 0.0, 1.0, 90.0], dim=1)
    yield _case("histogram", (140_000,), torch.float32, 100_000)
    yield _case("weighted histogram", (9000,), torch.float64, 20)
    for dtype in _INTEGERS:
        yield _case("bincount", (5000,), dtype, kind="labels")
        yield _case("bincount", (5000,), dtype, Weights((5000,)), kind="labels", size=9)


def _groups() -> Iterator[Case]:
    for shape in [(70_000,), (3000, 12)]:
        for dtype in [*_FLOATS, torch.uint8, torch.int64]:
            yield _case("index_add", shape, dtype, 300)
        for dtype in _ONE_PER_WIDTH:
            for reduce in ("argmin", "median", "mode"):
                yield _case("group_reduce", shape, dtype, 300, reduce, kind="few")
            yield _case("group_quantile", shape, dtype, 300, [0.1, 0.77])
        for dtype in (torch.float32, torch.float64):
            yield _case("group_reduce", shape, dtype, 300, "std")
            yield _case("group_reduce", shape, dtype, 9, "logsumexp")
    yield _case("group_softmax", (900, 3), torch.float32, 30)
    yield _case("scatter_add", (5, 3000), torch.bfloat16, 4)
    for reduce in ("prod", "mean", "amax"):
        yield _case("scatter_reduce", (200, 5), torch.float32, 40, reduce, is_backward=True)
    for reduce in ("var", "max"):
        yield _case("group_reduce", (900, 3), torch.float32, 9, reduce, is_backward=True)


def _filters() -> Iterator[Case]:
    image, odd_image, large_image = (2, 70, 128), (2, 45, 67), (2, 1500, 1280)
    signal, volume = (2, 5000), (20, 22, 24)
    for dtype in [torch.uint8, torch.int16, torch.int32, *_FLOATS]:
        yield _case("gaussian_filter", odd_image, dtype, 5, 1.1)
        yield _case("box_filter", image, dtype, 7, border="constant", value=3)
        yield _case("correlate", odd_image, dtype, Weights((3, 4)), border="circular")
        yield _case("sobel", image, dtype, -1)
        yield _case("laplacian", volume, dtype, 3, border="symmetric")
        yield _case("bilateral_filter", (3, 30, 41), dtype, 5, 2.0, 1.5)
    for dtype in (torch.int64, *_WIDE_UNSIGNED):
        yield _case("gaussian_filter", odd_image, dtype, 5, 1.1)
        yield _case("box_filter", image, dtype, 7)
    for dtype in (torch.uint8, torch.float32):
        yield _case("gaussian_filter", large_image, dtype, 11, 2.0)
        yield _case("box_filter", large_image, dtype, 9)
        yield _case("gaussian_filter", volume, dtype, None, [1, 2, 3], border="replicate")
        yield _case("box_filter", odd_image, dtype, [301, 40])
        yield _case("box_filter", (1, 300), dtype, [70_001])
        yield _case("box_filter", (2, 300), dtype, [700_001], border="constant", value=3)
        yield _case("separable_filter", (1, 300), dtype, [Weights((70_001,))])
        yield _case("separable_filter", signal, dtype, [Weights((200,))])
        yield _case("separable_filter", volume, dtype, [Weights((n,)) for n in (12, 3, 2)])
        yield _case("correlate", (9, 10), dtype, Weights((260, 250)))
    yield _case("correlate", (3, 4, 5), torch.float64, Weights((130, 130, 2)))
    yield _case("bilateral_filter", (2000, 3, 5), torch.float64, [9, 3], 2000.0, 2.0)
    yield _case("bilateral_filter", (6, 30, 41), torch.float32, 3, 4.0, 1.0)
    yield _case("bilateral_filter", (2, 5, 9, 12), torch.float32, [4, 3, 3], 4.0, 1.0)
    for width in (9, 41):
        yield _case("bilateral_filter", (3, 9, width), torch.float32, 5, 2.0, 1.5, is_backward=True)
    for dtype in _DTYPES:
        yield _case("median_filter", image, dtype, 3, kind="special")
        yield _case("min_filter", image, dtype, 5, border="constant", value=1)
    for dtype in _ONE_PER_WIDTH:
        yield _case("median_filter", odd_image, dtype, 7, kind="special", ignore_nan=True)
        yield _case("rank_filter", odd_image, dtype, [11, 12], 30)
        yield _case("median_filter", (6, 7), dtype, 601)
        yield _case("max_filter", odd_image, dtype, [4, 9], kind="special")
        yield _case("max_filter", (300, 200), dtype, [90, 70])
        yield _case("min_filter", volume, dtype, [9, 3, 3])
    for operator, argument in [
        ("box_filter", [5, 4]),
        ("box_filter", [40, 4]),
        ("box_filter", [101, 4]),
        ("correlate", Weights((3, 4))),
        ("separable_filter", [Weights((40,)), Weights((30,))]),
        ("median_filter", 5),
        ("max_filter", [7, 4]),
    ]:
        yield _case(operator, odd_image, torch.float32, argument, is_backward=True)
    yield _case("median_filter", (3, 4), torch.float16, [190, 180], is_backward=True)
    # A GPU generates its kernels only for inputs of about this size.
    batch = (4, 500, 450)
    for dtype in _ONE_PER_WIDTH:
        yield _case("min_filter", batch, dtype, [6, 37], kind="special")
        yield _case("median_filter", batch, dtype, [4, 3])
        yield _case("rank_filter", (2, 300, 260), dtype, [9, 7], 20, kind="few")
        yield _case("median_filter", (40, 50), dtype, [130, 131])
    for operator in ("max_filter", "median_filter"):
        yield _case(operator, batch, torch.float32, [3, 5], kind="few", is_backward=True)


def _footprints() -> Iterator[Case]:
    image, batch = (2, 45, 67), (4, 700, 650)
    gaps: dict[str, Any] = {"border": "ignore", "ignore_nan": True, "kind": "special"}
    for dtype in [torch.bool, *_ONE_PER_WIDTH]:
        for operator in ("erosion", "dilation", "opening", "closing", "top_hat", "black_hat"):
            yield _case(operator, (2, 70, 67), dtype, footprint=Disk(5))
        yield _case("mode_filter", image, dtype, [4, 5], kind="few", border="ignore")
    for dtype in _ONE_PER_WIDTH:
        yield _case("dilation", batch, dtype, footprint=Disk(2), kind="special")
        yield _case("median_filter", image, dtype, footprint=Disk(2), border="ignore")
        yield _case("median_filter", image, dtype, footprint=Disk(6), kind="special")
        yield _case("median_filter", (2, 200, 180), dtype, footprint=Disk(5))
        yield _case("mode_filter", image, dtype, 11)
        yield _case("quantile_filter", (2, 5000), dtype, [100], 0.3, origin=49, **gaps)
        yield _case("box_filter", image, dtype, footprint=Disk(3), **gaps)
        yield _case("gaussian_filter", image, dtype, 7, 1.5, order=[2, 1])
        yield _case("gaussian_filter by sample", (5, 3, 30, 41), dtype, [9, 5])
    yield _case("median_filter", (3, 4), torch.float32, footprint=Disk(65))
    yield _case("mode_filter", (40, 5), torch.int16, 3, kind="few")
    yield _case("erosion", image, torch.float32, 7, ignore_nan=True, kind="special")
    for is_backward in (False, True):
        yield _case(
            "closing", image, torch.float32, structure=Weights((3, 4)), is_backward=is_backward
        )
    yield _case("opening", image, torch.float32, footprint=Disk(3), kind="few", is_backward=True)


def _regions() -> Iterator[Case]:
    for shape, ndim in [((3, 5000), 1), ((2, 301, 403), 2), ((30, 45, 67), 3)]:
        for connectivity in sorted({1, ndim}):
            yield _case("label", shape, torch.bool, ndim, connectivity)
            yield _case("label", shape, torch.int16, ndim, connectivity, kind="labels")
            yield _case("fill_holes", shape, torch.bool, ndim, connectivity)
        yield _case("distance_transform", shape, torch.uint8, ndim)
        sampling = [0.3, 1.7, 1.1][:ndim]
        yield _case(
            "distance_transform", shape, torch.uint8, ndim, sampling=sampling, return_indices=True
        )


def _layout_and_hashing() -> Iterator[Case]:
    for dtype in _ONE_PER_WIDTH:
        yield _case("transpose", (256, 384), dtype, 0, 1)
        yield _case("transpose", (301, 203), dtype, 0, 1)
        yield _case("permute", (60, 64, 3), dtype, (2, 0, 1))
        yield _case("permute", (9, 10, 256), dtype, (1, 0, 2))
        yield _case("permute", (7, 6, 5, 9, 3), dtype, (3, 1, 0, 2, 4))
    yield _case("transpose", (1, 5000), torch.float32, 0, 1)
    yield _case("blake3", (3_000_001,), torch.uint8)
    yield _case("blake3", (500, 77), torch.float32, 1, length=70)
    yield _case("blake3", (3000, 9), torch.int16, 0, context="selftest")
    for dtype in _DTYPES:
        yield _case("fingerprint", (40, 50), dtype)


def _fusion() -> Iterator[Case]:
    exact = "a, b, k -> t = a * b + k; where(t > 1, sqrt(t), t / k), a // b, a % k, int8(a), a < b"
    for dtype in (torch.uint8, torch.int64, *_WIDE_UNSIGNED, *_FLOATS):
        yield _case("fuse", (70, 301), dtype, exact, kind="special")
    yield _case("fuse", (70, 301), torch.float32, exact, contract=True)
    yield _case("fuse", (70, 301), torch.float32, exact, is_backward=True)
    for functions in _APPROXIMATE_FUNCTIONS:
        for dtype in (torch.float32, torch.float64):
            for kind in _WIDE_KINDS:
                yield _case("fuse", (70, 301), dtype, f"a, b, k -> {functions}", kind=kind)
    gelu = "a, b, k -> a * (1 + erf(a)) * sigmoid(b)"
    yield _case("fuse", (70, 301), torch.bfloat16, gelu)
    yield _case("fuse", (70, 301), torch.float32, gelu, is_backward=True)


def _slices() -> Iterator[Case]:
    reductions = "x, w -> (x - amax(x)) * w / std(x), sum(x * w), mean(x), amin(x), logsumexp(x)"
    for shape, dim in [((70, 301), 1), ((2100, 33), 0)]:
        yield _case("fused reductions", shape, torch.float32, reductions, dim)
        yield _case("fused reductions", shape, torch.float64, reductions, dim, kind="special")
    for shape in [(60_000, 21), (300, 4099), (10, 128_256), (2, 600_001)]:
        yield _case("softmax", shape, torch.bfloat16, 1)
    yield _case("softmax", (1500, 800), torch.float32, 0)
    for dtype in (torch.bfloat16, torch.float32):
        weights = Weights((1000,))
        for is_backward in (False, True):
            for operator, arguments in [
                ("softmax", ()),
                ("log_softmax", ()),
                ("layer_norm", (weights, weights)),
                ("rms_norm", (weights,)),
                ("cross_entropy", ()),
            ]:
                yield _case(operator, (70, 1000), dtype, *arguments, is_backward=is_backward)
    smoothed: dict[str, Any] = {"label_smoothing": 0.1, "ignore_index": 3, "is_backward": True}
    yield _case("cross_entropy", (4, 21, 50), torch.float32, Weights((21,)), **smoothed)


def _products() -> Iterator[Case]:
    shapes = [(1, 9000, 1), (1, 1300, 70), (7, 4500, 45), (20, 600, 130), (150, 777, 141)]
    for dtype in _FLOATS:
        for rows, inner, columns in shapes:
            yield _case("matmul", (rows, inner), dtype, Weights((inner, columns)))
            yield _case("matmul", (rows, inner), dtype, Weights((columns, inner)), True)
    yield _case("matmul", (50, 3, 4), torch.float32, Weights((50, 4, 3)), kind="special")
    yield _case("matmul", (3, 100, 70), torch.float32, Weights((70, 50)), is_backward=True)
    yield _case("matmul", (1500, 300), torch.float32, Weights((300, 1400)))
    yield _case("reproducible", (9, 33), torch.int64, 3, kind="labels")


def all_cases() -> list[Case]:
    groups = (
        _from_the_catalog,
        _mode_and_selection,
        _folds,
        _sorting,
        _scans,
        _counting,
        _groups,
        _filters,
        _footprints,
        _regions,
        _layout_and_hashing,
        _fusion,
        _slices,
        _products,
    )
    return [case for group in groups for case in group()]
