"""Origins, footprints and ignored elements, in the filters that choose an element."""

import math
import random

import pytest
import torch
from support import (
    DTYPES,
    KINDS,
    ONE_PER_WIDTH,
    assert_same,
    assert_same_numbers,
    each,
    layouts,
    make,
    to_device,
)
from support import footprints as oracle
from support.footprints import Window, draw_window
from support.strategies import all_strategies, strategies_of

import thops
from thops._strategies import watching

NAN, INF = math.nan, math.inf


def draw_image(draw, window, longest=(70, 24, 9)):
    dims = len(window.size)
    shape = [
        draw.choice([1, 2, draw.randint(1, longest[dims - 1]), longest[dims - 1]])
        for _ in range(dims)
    ]
    batch = draw.choice([[], [2], [3, 2]])
    x = make(batch + shape, draw.choice(DTYPES), draw.choice(KINDS), draw.randrange(999))
    return draw.choice([x, x, *layouts(x)])


def assert_chosen(actual, expected, window, note=""):
    # A window with only NaNs may then give another NaN than its first.
    is_loose = window.ignore_nan and window.border == "ignore"
    (assert_same_numbers if is_loose else assert_same)(actual, expected, f"{note} {window}")


def test_the_examples_of_the_design(device):
    x = torch.tensor([1.0, 9, 2, 8], device=device)
    assert thops.median_filter(x, [3], origin=1, border="replicate").tolist() == [1, 1, 2, 8]
    assert thops.median_filter(x, [3], origin=1, border="ignore").tolist() == [1, 1, 2, 8]
    assert thops.quantile_filter(x, [2], 0.5, border="ignore").tolist() == [1, 5, 5.5, 5]
    labels = torch.tensor([4, 4, 7, 4, 2, 2, 9], device=device)
    assert thops.mode_filter(labels, [3], border="ignore").tolist() == [4, 4, 4, 2, 2, 2, 2]


@each("seed", range(8))
def test_random_ranks(seed, device):
    draw = random.Random(seed)
    for _ in range(60):
        dims = draw.randint(1, 3)
        window = draw_window(
            draw, dims, [(1, 2, 3, 8, 31, 64, 150), (1, 2, 3, 5, 8, 11), (1, 2, 3, 4, 6)][dims - 1]
        )
        x = draw_image(draw, window)
        rank = draw.choice([None, None, 0, -1, draw.randrange(-window.count, window.count)])
        given = to_device(x, device)
        if rank is None:
            result = thops.median_filter(given, window.size, **window.keywords)
        else:
            result = thops.rank_filter(given, window.size, rank, **window.keywords)
        assert_chosen(
            result, oracle.at_rank(x, window, rank), window, f"{x.shape} {x.dtype} {rank}"
        )


@each("seed", range(4))
def test_random_modes(seed, device):
    draw = random.Random(seed)
    for _ in range(40):
        dims = draw.randint(1, 3)
        window = draw_window(
            draw, dims, [(1, 2, 3, 8, 140), (1, 2, 3, 5, 13), (1, 2, 3, 5)][dims - 1]
        )
        x = draw_image(draw, window, (200, 50, 9))
        result = thops.mode_filter(to_device(x, device), window.size, **window.keywords)
        assert_same(result, oracle.mode(x, window), f"{x.shape} {x.dtype} {window}")


@each("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_random_quantiles(interpolation, device):
    draw = random.Random(interpolation)
    for seed in range(30):
        window = draw_window(draw, draw.randint(1, 2), (1, 2, 3, 4, 9, 14))
        dtype = draw.choice([torch.float32, torch.float64, torch.int16])
        x = make((2, 17, 40), torch.float64, seed=seed).mul(100).to(dtype)
        if x.is_floating_point():
            x[make(x.shape, torch.float32, seed=seed + 1) > draw.choice([-1, 1, 9])] = NAN
        q = draw.choice([0, 0.25, 0.5, 1, draw.random()])
        result = thops.quantile_filter(
            x.to(device), window.size, q, interpolation=interpolation, **window.keywords
        )
        expected = oracle.quantile(x, window, q, interpolation)
        is_filled = window.elements(x)[1].any(-1)
        assert result.dtype == (dtype if x.is_floating_point() else torch.float64)
        torch.testing.assert_close(
            result.cpu()[is_filled], expected.to(result.dtype)[is_filled], equal_nan=True
        )


@each("dtype", [torch.bfloat16, torch.float32, torch.float64, torch.uint8])
def test_a_quantile_filter_gives_the_values_of_quantile(dtype, device):
    x = make((3, 200), dtype, "special").to(device)
    elements = x.unfold(-1, 12, 1)
    for q in (0.1, 0.5, 0.77):
        result = thops.quantile_filter(x, [12], q, origin=5, ignore_nan=True)[:, 11:]
        torch.testing.assert_close(
            result, thops.nanquantile(elements, q, -1), rtol=0, atol=0, equal_nan=True
        )


@each("dtype", [torch.bool, *ONE_PER_WIDTH])
@each("kind", ["random", "special"])
def test_every_strategy_for_footprints(dtype, kind, device):
    draw = random.Random(f"{dtype} {kind}")
    x = make((2, 61, 150), dtype, kind)
    for strategy in [name for name in all_strategies(device) if "/footprint/" in name]:
        is_extremum = strategy.endswith(("bits", "runs", "tables"))
        if strategy.endswith("bits") and dtype != torch.bool:
            continue
        if strategy.endswith("counting") and dtype.itemsize > 2:
            continue
        window = draw_window(draw, 2, (4, 5, 6), footprints=1)
        window.footprint[0, 0], window.footprint[1] = False, True
        window.border = (
            "ignore" if strategy.endswith("edges") else draw.choice(["reflect", "constant"])
        )
        window.ignore_nan &= not strategy.endswith(("forgetting", "edges"))
        rank = draw.choice([0, -1]) if is_extremum else window.count // 2
        with watching(strategy) as taken:
            result = thops.rank_filter(x.to(device), None, rank, **window.keywords)
        assert strategy in taken
        assert_chosen(result, oracle.at_rank(x, window, rank), window, strategy)


@each("dtype", [torch.bool, torch.uint8, torch.bfloat16, torch.float32, torch.int64])
@each("radius", [2, 7, 15, 40])
def test_disks(radius, dtype, device):
    x = make((2, 150, 170) if radius < 40 else (90, 70), dtype, seed=radius)
    x = make(x.shape, torch.float32) > 3 if dtype == torch.bool else x
    window = Window([2 * radius + 1] * 2, [0, 0], thops.disk(radius), "symmetric")
    elements = window.elements(x)[0]
    assert_same(thops.max_filter(x.to(device), **window.keywords), elements.amax(-1))
    assert_same(thops.min_filter(x.to(device), **window.keywords), elements.amin(-1))
    if dtype != torch.bool:
        median = thops.median_filter(x.to(device), **window.keywords)
        assert torch.equal(median.cpu(), elements.median(-1).values)


@each("size", [[3, 300, 5], [1, 2, 70_000], [40, 41, 39]])
def test_footprints_that_no_tile_holds(size, device):
    generator = torch.Generator().manual_seed(0)
    footprint = torch.rand(size, generator=generator) < 200 / math.prod(size)
    footprint[0, 0, :] = size[2] < 100
    window = Window(size, [0, 0, 0], footprint, "circular")
    x = make((4, 6, 35), torch.float32)
    for rank in (-1, 17):
        result = thops.rank_filter(x.to(device), None, rank, **window.keywords)
        assert_same(result, oracle.at_rank(x, window, rank))


@each("seed", range(3))
def test_gradients_go_to_the_first_such_element(seed, device):
    draw = random.Random(seed)
    for _ in range(25):
        window = draw_window(draw, draw.randint(1, 3), (1, 2, 3, 4, 6))
        x = make(
            (2, 5, 7, 23), draw.choice([torch.float32, torch.float64]), "few", draw.randrange(99)
        )
        rank = draw.choice(["mode", 0, -1, draw.randrange(window.count)])
        grad = make(x.shape, torch.int8, seed=1).to(x.dtype)
        given, known = x.to(device, copy=True).requires_grad_(), x.clone().requires_grad_()
        if rank == "mode":
            result, expected = (
                thops.mode_filter(given, window.size, **window.keywords),
                oracle.mode(known, window),
            )
        else:
            result = thops.rank_filter(given, window.size, rank, **window.keywords)
            expected = oracle.at_rank(known, window, rank)
        result.backward(grad.to(device))
        expected.backward(grad)
        assert torch.equal(given.grad.cpu(), known.grad), f"{rank} {window}"


def test_gradcheck_of_quantiles_with_gaps(device):
    x = make((2, 30), torch.float64).to(device).requires_grad_()
    gaps = make((2, 30), torch.float32).to(device) > 1

    def rolling(t):
        return thops.quantile_filter(
            t.masked_fill(gaps, NAN), [9], 0.3, border="ignore", ignore_nan=True
        )

    assert torch.autograd.gradcheck(rolling, x, check_forward_ad=True)


def test_a_footprint_may_be_any_array_and_needs_no_size(device):
    x = make((9, 11), torch.float32).to(device)
    cross = [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    expected = thops.median_filter(x, 3, footprint=thops.disk(1))
    for footprint in (
        cross,
        thops.disk(1).numpy(),
        torch.tensor(cross, device=device) * -2.5,
        thops.disk(1).mT,
    ):
        assert_same(thops.median_filter(x, footprint=footprint), expected)
    whole = torch.ones(3, 5)
    assert strategies_of(lambda: thops.max_filter(x, footprint=whole)) == strategies_of(
        thops.max_filter, x, [3, 5]
    )


def test_footprints_compile_and_batch(device):
    x, footprint = make((3, 9, 11), torch.float32).to(device), thops.disk(2)

    def pipeline(t):
        smooth = thops.box_filter(thops.median_filter(t, footprint=footprint), footprint=footprint)
        return thops.top_hat(smooth, footprint=thops.disk(1), structure=t.new_ones(3, 3))

    def with_gradient(function):
        leaf = x.clone().requires_grad_()
        result = function(leaf)
        return result.detach(), *torch.autograd.grad(result, leaf, x)

    torch.compiler.reset()
    compiled = torch.compile(pipeline, fullgraph=True, backend="aot_eager")
    assert_same(with_gradient(compiled), with_gradient(pipeline))
    assert_same(torch.vmap(pipeline)(x), pipeline(x))


@pytest.mark.parametrize(
    ("error", "match", "call"),
    [
        (TypeError, "needs a size or a footprint", lambda x: thops.median_filter(x)),
        (TypeError, "got no rank", lambda x: thops.rank_filter(x, 3)),
        (TypeError, "got no q", lambda x: thops.quantile_filter(x, 3)),
        (
            RuntimeError,
            "q is 1.5, but must be from 0 to 1",
            lambda x: thops.quantile_filter(x, 3, 1.5),
        ),
        (
            ValueError,
            "origin is 2, but must be from -2 to 1",
            lambda x: thops.min_filter(x, 4, origin=2),
        ),
        (RuntimeError, "origin is .0, 0, 0.", lambda x: thops.min_filter(x, 3, origin=[0, 0, 0])),
        (
            ValueError,
            "footprint is all zeros",
            lambda x: thops.max_filter(x, footprint=torch.zeros(3, 3)),
        ),
        (
            RuntimeError,
            "shape of the footprint",
            lambda x: thops.max_filter(x, 5, footprint=thops.disk(1)),
        ),
        (
            IndexError,
            "rank is 5.*of 5 elements",
            lambda x: thops.rank_filter(x, rank=5, footprint=thops.disk(1)),
        ),
        (RuntimeError, "must not repeat a dim", lambda x: thops.mode_filter(x, 3, dims=[0, -2])),
        (IndexError, "an entry of dims", lambda x: thops.mode_filter(x, 3, dims=2)),
        (RuntimeError, "one entry for each", lambda x: thops.mode_filter(x, [3, 3], dims=[0])),
        (RuntimeError, "at most 16777216", lambda x: thops.mode_filter(x, 5000)),
        (ValueError, "radius is -1", lambda x: thops.disk(-1)),
    ],
)
def test_bad_arguments(error, match, call, device):
    with pytest.raises(error, match=match):
        call(torch.ones(6, 7, device=device))
