"""histogram and bincount."""

import math
from random import Random

import numpy as np
import pytest
import torch
from support import (
    FLOATS,
    INF,
    INTEGERS,
    NAN,
    assert_same,
    assert_same_numbers,
    each,
    layouts,
    make,
    to_device,
)
from support.ordering import ALL_DTYPES, draw_shape

import thops
from thops._strategies import watching


def in_numpy(x):
    return (x.float() if x.dtype in FLOATS[:3] else x.double()).numpy()


def check(x, device, bins, **options):
    counts, edges = np.histogram(in_numpy(x), bins, **options)
    result = thops.histogram(to_device(x, device), bins, **options)
    assert_same(
        result, (torch.from_numpy(counts), torch.from_numpy(edges)), f"{x.dtype} {bins} {options}"
    )


def test_small_cases(device):
    x = torch.tensor([0, 1, 1, 4, 2.5, NAN, INF, -1], device=device)
    assert thops.histogram(x, 4, range=(0, 4)).hist.tolist() == [1, 2, 1, 1]
    assert [part.tolist() for part in thops.histogram(x, 2)] == [[4, 2], [-1, 1.5, 4]]
    assert thops.histogram(x, [-INF, 1, 1, INF]).hist.tolist() == [2, 0, 5]
    assert thops.histogram(x[1], 2).bin_edges.tolist() == [0.5, 1, 1.5]
    for nothing in (x[:0], x[5:7]):
        assert [part.tolist() for part in thops.histogram(nothing, 2)] == [[0, 0], [0, 0.5, 1]]
    assert thops.histogram(x[:0], 2, weight=x[:0]).hist.tolist() == [0, 0]
    totals, edges = thops.histogram(x.new_ones(0, 3), 2, range=(0, 4), dim=1)
    assert (totals.shape, edges.tolist()) == ((0, 2), [0, 2, 4])


@each("dtype", ALL_DTYPES)
def test_counts_and_edges_are_numpys(dtype, device, set_threads):
    for seed in range(10):
        random = Random(f"{dtype} {seed}")
        shape, _ = draw_shape(random, 200_000)
        x = make(shape, dtype, random.choice(["random", "few"]), seed)
        if x.numel() < 20:
            continue
        set_threads(random.randint(1, 5))
        x = random.choice([x, x, *layouts(x)])
        bins = round(2 ** random.uniform(0, 17))
        with watching(random.choice(["", "cuda/count_bins/shared", "cuda/count_bins/global"])):
            check(x, device, bins)
            check(x, device, bins, range=(random.uniform(-3, 0), random.uniform(0.5, 200)))
            check(x, device, np.sort([random.gauss(0, 3) for _ in range(min(bins, 900) + 1)]))


@each("dtype", [torch.float32, torch.float64])
@each("ends", [(0, 1), (-0.3, 0.7), (1000.1, 1001.3), (-1e30, 3e29), (1e-40, 9e-40)])
@each("bins", [3, 10, 1000])
def test_the_edges_decide_for_their_neighbours(bins, ends, dtype, device):
    edges = thops.histogram(torch.zeros(1, dtype=dtype), bins, range=ends).bin_edges
    x = torch.cat([edges, edges.nextafter(edges * 0 - INF), edges.nextafter(edges * 0 + INF)])
    expected = np.histogram(x.numpy(), edges.numpy())[0]
    assert thops.histogram(x.to(device), bins, range=ends).hist.tolist() == expected.tolist()


@each("dtype", FLOATS)
def test_extreme_ranges_lose_no_element(dtype, device):
    largest = torch.finfo(dtype).max
    for values in (
        [-largest, 0, largest],
        [largest] * 3,
        [0, 0, torch.finfo(dtype).smallest_normal / 4],
    ):
        counts, edges = thops.histogram(torch.tensor(values, dtype=dtype, device=device), 5)
        assert counts.sum() == 3
        assert edges.isfinite().all()
        assert (edges[1:] >= edges[:-1]).all()


@each("dim", [0, 1, -1, (0, 2)])
@each("options", [{}, {"range": (-1, 1)}])
def test_each_slice_is_a_call_of_its_own(dim, options, device):
    x, weight = (make((5, 300, 9), torch.float32, seed=seed) for seed in (0, 1))
    dims = dim if isinstance(dim, tuple) else (dim,)
    rows = [
        each.movedim(dims, tuple(range(-len(dims), 0))).flatten(-len(dims)).flatten(0, -2)
        for each in (x, weight)
    ]
    for given in (None, weight.to(device)):
        totals, edges = thops.histogram(x.to(device), 6, dim=dim, weight=given, **options)
        for i in range(0, len(rows[0]), 37):
            own = thops.histogram(
                rows[0][i], 6, weight=None if given is None else rows[1][i], **options
            )
            assert_same((totals.view(-1, 6)[i], edges if options else edges.view(-1, 7)[i]), own)


def test_out_adds_to_earlier_counts(device):
    x = make((4, 500), torch.float32).to(device)
    out = torch.zeros(8, dtype=torch.int64, device=device)
    for batch in x:
        assert thops.histogram(batch, 8, range=(-2, 2), out=out).hist is out
    assert_same(out, thops.histogram(x, 8, range=(-2, 2)).hist)
    with pytest.raises(ValueError, match="needs a range or edges"):
        thops.histogram(x, 8, out=out)
    with pytest.raises(RuntimeError, match=r"shape \[8\], but must have \[9\]"):
        thops.histogram(x, 9, range=(-2, 2), out=out)
    with pytest.raises(RuntimeError, match="must have dtype"):
        thops.histogram(x, 8, range=(-2, 2), weight=x, out=out)
    assert_same(out, thops.histogram(x, 8, range=(-2, 2)).hist)


@each("dtype", [torch.float32, torch.float64])
def test_weights_add_up_exactly_in_any_order(dtype, device, set_threads):
    set_threads(3)
    labels = make((120_000,), torch.int64) % 7
    # Each bin has its own scale, down to the subnormal numbers.
    tiny = torch.finfo(dtype).smallest_normal
    weights = (
        make(labels.shape, dtype)
        * torch.tensor([1, 1e30, 1e-30, tiny / 64, 3, 5, 7], dtype=dtype)[labels]
    )
    exact = torch.tensor(
        [math.fsum(weights[labels == i].tolist()) for i in range(7)], dtype=torch.float64
    )
    totals = thops.bincount(labels.to(device), weights.to(device))
    torch.testing.assert_close(totals.cpu(), exact.to(dtype), rtol=torch.finfo(dtype).eps, atol=0)
    order = torch.randperm(len(labels))
    assert_same(totals, thops.bincount(labels[order], weights[order]))


def test_special_weights(device):
    labels = torch.tensor([0, 0, 1, 1, 2, 2, 3, 4, 4, 4, 5, 5], device=device)
    weights = labels.new_tensor(
        [INF, 1, INF, -INF, NAN, 1, -INF, 1e20, 1, -1e20, 1e308, 1e308], dtype=torch.float64
    )
    assert_same_numbers(
        thops.bincount(labels, weights), weights.new_tensor([INF, NAN, NAN, -INF, 1, INF])
    )
    assert (
        thops.bincount(labels, labels).dtype
        == thops.bincount(labels, weights.half()).dtype
        == torch.float64
    )


@each("dtype", INTEGERS)
def test_bincount_is_torchs(dtype, device):
    for count, most in [(0, 1), (1, 1), (5000, 100), (200_000, 3), (90_000, 60_000)]:
        x = make((count,), torch.int64) % min(most, torch.iinfo(dtype).max)
        for view in (x.to(dtype), x.to(dtype)[::2]):
            assert_same(
                thops.bincount(to_device(view, device), minlength=5), view.bincount(minlength=5)
            )


def test_bincount_with_a_size_leaves_strays_out_and_composes(device):
    def call(x):
        return thops.bincount(x, x.float(), size=3)

    x = torch.tensor([[2, -1, 2, 3], [0, 1, 2**40, 1]], device=device)
    assert thops.bincount(x[0], size=3).tolist() == [0, 0, 2]
    assert thops.bincount(x[0], size=0).tolist() == []
    assert torch.vmap(call)(x).tolist() == [[0, 0, 4], [0, 2, 0]]
    assert call(x[0].to("meta")).shape == (3,)
    torch.compiler.reset()
    assert torch.compile(call, fullgraph=True, backend="aot_eager")(x[1]).tolist() == [0, 2, 0]


def test_bad_arguments(device):
    x, labels = torch.ones(4, device=device), torch.tensor([1, -2], device=device)
    for error, message, call in [
        (ValueError, "bins is 0", lambda: thops.histogram(x, 0)),
        (ValueError, "at most 1073741824", lambda: thops.histogram(x, 2**40)),
        (ValueError, "range is", lambda: thops.histogram(x, 3, range=(2, 1))),
        (ValueError, "range is", lambda: thops.histogram(x, 3, range=(0, NAN))),
        (ValueError, "range is", lambda: thops.histogram(x, 3, range=(0, 1e300))),
        (ValueError, "must ascend", lambda: thops.histogram(x, [0, 2, 1])),
        (ValueError, "two edges or more", lambda: thops.histogram(x, [0])),
        (ValueError, "both edges and a range", lambda: thops.histogram(x, [0, 1], range=(0, 1))),
        (RuntimeError, "weights have shape", lambda: thops.histogram(x, 3, weight=x[:2])),
        (RuntimeError, "Detach", lambda: thops.histogram(x, 3, weight=x.clone().requires_grad_())),
        (NotImplementedError, "integer one", lambda: thops.bincount(x)),
        (RuntimeError, "not from 0 to", lambda: thops.bincount(labels)),
        (RuntimeError, "not from 0 to", lambda: thops.bincount(labels.abs() << 40)),
        (RuntimeError, "must have 1", lambda: thops.bincount(labels[None])),
        (RuntimeError, "minlength is -1", lambda: thops.bincount(labels, minlength=-1)),
        (ValueError, "size is -1", lambda: thops.bincount(labels, size=-1)),
    ]:
        with pytest.raises(error, match=message):
            call()
