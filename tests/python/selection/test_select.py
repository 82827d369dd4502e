"""median, nanmedian, kthvalue and topk."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DTYPES,
    KINDS,
    NAN,
    ONE_PER_WIDTH,
    as_numbers,
    assert_same,
    each,
    layouts,
    make,
    oracles,
    peak_memory,
    strided_tensors,
    to_device,
)
from support.strategies import lengths_around_changes, shape_of

import thops
from thops._strategies import watching

# Sorting networks and teams come in sizes like these.
EDGES = [1, 4, 9, 16, 24, *(2**n for n in range(5, 17))]


def check(x, dim, device, k=None):
    on_device, length = to_device(x, device), x.shape[dim]
    note = f"{x.shape} {dim}"
    assert_same(thops.median(on_device, dim), oracles.median(x, dim), note)
    if x.isnan().any():
        assert_same(thops.nanmedian(on_device, dim), oracles.median(x, dim, True), note)
    k = k or min(length // 3 + 1, 50)
    assert_same(thops.kthvalue(on_device, k, dim), oracles.at_ranks(x, dim, k - 1), note)
    for largest in (True, False):
        assert_same(thops.topk(on_device, k, dim, largest), oracles.topk(x, k, dim, largest), note)


def test_median_under_deterministic_algorithms(device, deterministic):
    assert as_numbers(thops.median(torch.tensor([6, 2, 6, 6, 9], device=device), 0)) == [6, 0]


def test_median_of_columns(device):
    x = torch.tensor([[5, 0], [1, 9], [3, 4]], device=device)
    assert as_numbers(thops.median(x, 0)) == [[3, 4], [2, 2]]


def test_median_gives_nan_and_nanmedian_skips_it(device):
    x = torch.tensor([8, NAN, 2], device=device)
    values, indices = thops.median(x, 0)
    assert values.isnan()
    assert indices == 1
    assert as_numbers(thops.nanmedian(x, 0)) == [2, 2]
    assert thops.median(x).isnan()
    assert thops.nanmedian(x) == 2


def test_median_of_nothing(device):
    with pytest.raises(RuntimeError, match=r"median\(\): input is empty"):
        thops.median(torch.empty(0, dtype=torch.int16, device=device))
    assert thops.median(torch.empty(0, device=device)).isnan()
    assert thops.median(torch.empty(0, 3, device=device), 1).values.shape == (0,)


def test_topk_keeps_ties_in_order(device):
    x = torch.tensor([4, 7, 4, 7, 4], device=device)
    assert thops.topk(x, 3).indices.tolist() == [1, 3, 0]
    assert thops.topk(x, 3, sorted=False).indices.tolist() == [1, 3, 0]


def test_topk_of_none(device):
    assert thops.topk(torch.ones(2, 3, device=device), 0).values.shape == (2, 0)
    assert thops.topk(torch.ones(2, 0, device=device), 0).indices.shape == (2, 0)


@each(("name", "k"), [("kthvalue", 0), ("kthvalue", 4), ("topk", -1), ("topk", 4)])
def test_k_out_of_range(device, name, k):
    with pytest.raises(RuntimeError, match=rf"{name}\(\): k is {k}, but must be in \[[01], 3\]"):
        getattr(thops, name)(torch.ones(3, device=device), k)


def test_gradient_goes_to_the_first_position(device):
    x = torch.tensor([3.0, 1, 3, 3, 5], device=device, requires_grad=True)
    for value in (thops.median(x), thops.median(x, 0).values, thops.kthvalue(x, 4).values):
        assert torch.autograd.grad(value, x)[0].tolist() == [1, 0, 0, 0, 0]
    assert torch.autograd.grad(thops.topk(x, 3).values.sum(), x)[0].tolist() == [1, 0, 1, 0, 1]


@each("dims", [(0, 2), (2, 0), (-1,), (0, 1, 2), ()])
def test_median_through_several_dims(device, dims):
    x = make((3, 4, 5), torch.int16, "few")
    reduced = sorted(d % 3 for d in dims) or [0, 1, 2]
    flat = x.movedim(reduced, list(range(len(reduced)))).flatten(0, len(reduced) - 1)
    expected = oracles.median(flat, 0)
    assert_same(thops.median(x.to(device), dims), expected)
    shape = [1 if d in reduced else x.shape[d] for d in range(3)]
    assert_same(thops.median(x.to(device), dims, True), [part.view(shape) for part in expected])


def test_median_refuses_bad_dims():
    with pytest.raises(RuntimeError, match="appears multiple times"):
        thops.median(torch.ones(2, 2), (0, -2))
    with pytest.raises(IndexError, match="dim is 2, but must be in"):
        thops.median(torch.ones(2, 2), (0, 2))


def test_whole_median_under_vmap(device):
    x = make((3, 4, 5), torch.float32).to(device)
    assert_same(torch.vmap(thops.median)(x), thops.median(x, (1, 2)).values)


@each("dtype", DTYPES)
@each("kind", KINDS)
def test_every_dtype_and_distribution(device, dtype, kind):
    for shape in [(70, 7), (67, 29), (35, 100), (18, 700), (2, 5000), (2, 40_000)]:
        x = make(shape, dtype, kind)
        check(x, 1, device)
        if dtype in ONE_PER_WIDTH:
            check(x.T.contiguous(), 0, device)


def median_and_topk(x, dim):
    return thops.median(x, dim), thops.topk(x, min(x.size(dim) // 3 + 1, 50), dim)


@each("dtype", ONE_PER_WIDTH)
@each("dim", [0, 1])
@pytest.mark.parametrize(("slices", "longest"), [(1, 2**19), (35, 2**15)])
def test_both_sides_of_each_change_of_strategy(device, dtype, dim, slices, longest):
    lengths = lengths_around_changes(median_and_topk, dtype, device, slices, dim, longest)
    assert lengths
    for length in lengths:
        check(make(shape_of(slices, length, dim), dtype, "pairs", seed=length), dim, device)


@each("dtype", ONE_PER_WIDTH)
@each("edge", EDGES)
def test_both_sides_of_round_lengths(device, dtype, edge):
    for length in (edge, edge + 1):
        for rows in (1, 35) if edge <= 4096 else (1,):
            x = make((rows, length), dtype, "pairs", seed=length)
            check(x, 1, device)
            check(x.T.contiguous(), 0, device)


@pytest.mark.gpu
@each("dtype", ONE_PER_WIDTH)
@each("kind", ["pairs", "special"])
def test_enough_slices_to_fill_the_gpu(dtype, kind):
    for length in [33, 65, 130, 500, 1500, 5000, 12_000, 24_000, 26_000, 33_000]:
        x = make((max(2**21 // length, 300), length), dtype, kind)
        for call in (thops.nanmedian, lambda t, dim: thops.topk(t, 20, dim)):
            expected = call(x, 1)
            assert_same(call(x.cuda(), 1), expected, length)
            assert_same([part.t() for part in call(x.cuda().T.contiguous(), 0)], expected, length)


@each("dtype", [torch.int8, torch.bfloat16, torch.float32, torch.float64])
@each("kind", KINDS)
def test_one_long_slice(device, dtype, kind):
    check(make((300_007,), dtype, kind), 0, device)


@each("kind", ["random", "few", "constant"])
@each("length", [30, 1000, 20_000, 100_000])
def test_extreme_and_large_k(device, kind, length):
    x = make((2, length), torch.float32, kind)
    for k in (1, length // 2, length):
        check(x, 1, device, k)


@each("dtype", ONE_PER_WIDTH)
@each("kind", ["random", "few", "special"])
def test_both_sides_of_each_change_in_how_the_chosen_are_sorted(device, dtype, kind):
    x = make((3, 40_000), dtype, kind)
    for k in (512, 513, 1024, 1025, 2048, 2049, 4096, 4097):
        check(x, 1, device, k)
    check(x.T.contiguous(), 0, device, 600)


@each("dtype", ONE_PER_WIDTH)
@each("kind", ["random", "pairs", "special"])
def test_sorted_and_nearly_sorted_slices(device, dtype, kind):
    for length in (40, 1000):
        rising = make((2, length), dtype, kind).sort().values
        rising[1, -2:] = rising[1, -2:].flip(0)
        for k in (length // 2, length):
            check(torch.cat([rising, rising.flip(1)]), 1, device, k)


@each("dtype", ONE_PER_WIDTH)
@each("kind", ["random", "few", "special"])
def test_every_k_of_many_short_slices(device, dtype, kind):
    for length in (3, 4, 5, 6, 7, 18, 33, 63, 64, 65):
        x = make((67, length), dtype, kind)
        for largest, dim, source in ((True, 1, x), (False, 0, x.T.contiguous())):
            everything = oracles.topk(source, length, dim, largest)
            for k in range(1, length + 1):
                expected = [part.narrow(dim, 0, k) for part in everything]
                assert_same(thops.topk(source.to(device), k, dim, largest), expected, (length, k))


@each("length", [254, 255, 256, 508, 509, 511])
def test_topk_in_lanes_of_bytes_past_the_positions_that_a_byte_holds(length):
    x = make((70, length), torch.uint8, "special")
    with watching("cpu/topk/lanes") as taken:
        assert_same(thops.topk(x, length), oracles.topk(x, length, 1))
    assert taken == ["cpu/topk/lanes"]


@each("run", [2, 32, 33, 700])
def test_topk_of_clusters_that_differ_in_low_bits_only(device, run):
    info, place = torch.iinfo(torch.int64), torch.arange(1400)
    noise = make((3, 1400), torch.int64)
    low_bits = torch.stack([noise[0] & 3, noise[1] & 2**20 - 1, noise[2] & (2**29 + 7)])
    x = ((place // run << 40) + low_bits)[:, noise[0].argsort()]
    x[:, :2] = torch.tensor([info.max, info.min])
    check(x, 1, device, k=1400)


@each("dtype", [torch.int16, torch.int32, torch.int64])
def test_long_slices_whose_leading_bits_agree(device, dtype):
    any_bits, info = make((40_000,), dtype), torch.iinfo(dtype)
    for width in range(1, info.bits - 1, 3):
        low_bits = any_bits & (2**width - 1)
        bases = [0, -(2 ** (width - 1)), info.min, info.max - (2**width - 1), info.max // 3]
        x = torch.stack([low_bits + base for base in bases])
        check(x, 1, device)
        assert_same(thops.quantile(x.to(device), [0.3, 1], 1), thops.quantile(x, [0.3, 1], 1))


def test_a_misleading_sample(device):
    """Each CPU sample is of extreme values, placed with a copy of key_hash.h's formula."""
    x = make((2, 50_000), torch.float32)
    for sample in range(1024):
        mixed = (sample ^ 0x1B873593) * 0x9E3779B1 % 2**32
        x[:, ((mixed ^ mixed >> 15) * 0x85EBCA6B % 2**32 * 50_000) >> 32] += 100
    x[1] *= -1
    check(x, 1, device, k=20_000)
    with watching("cpu/topk/panels"):
        check(x.T.contiguous(), 0, device, k=5000)


@each("length", [5, 50, 600, 70_000])
def test_layout_does_not_matter(device, length):
    for other in layouts(make((3, length, 5), torch.float32, "pairs")):
        check(other, 1, device)


@each("threads", [1, 3, 8])
def test_thread_count_does_not_matter(set_threads, threads):
    set_threads(threads)
    for dtype in ONE_PER_WIDTH:
        check(make((2, 270_000), dtype, "few"), 1, "cpu")
        check(make((300, 100), dtype, "pairs"), 0, "cpu")


@given(strided_tensors(), st.floats(0, 1))
def test_any_strides_match_the_oracle(device, case, share):
    x, dim = case
    check(x, dim, device, max(round(share * x.shape[dim]), 1))


@pytest.mark.gpu
@each("dtype", ONE_PER_WIDTH)
def test_scratch_memory(dtype):
    for length in (4096, 2**17, 2**22):
        x = make((2**22 // length, length), dtype).cuda()
        per_slice = 100 if length == 4096 else 18 << 10  # with the results
        for call in (lambda t: thops.median(t, 1), lambda t: thops.topk(t, 4, 1)):
            for slices in (x, x.T.contiguous().T):
                assert peak_memory(call, slices) <= per_slice * len(x)


@pytest.mark.huge
@each("dtype", [torch.uint8, torch.float32])
def test_ranks_and_indices_past_two_to_the_31(device, dtype):
    x = torch.full((2**31 + 9,), 3, dtype=dtype, device=device)
    x[-4:] = torch.tensor([7, 9, 9, 5])
    assert as_numbers(thops.kthvalue(x, 2**31 + 7)) == [7, 2**31 + 5]
    assert thops.topk(x, 5).indices.tolist() == [2**31 + 6, 2**31 + 7, 2**31 + 5, 2**31 + 8, 0]
