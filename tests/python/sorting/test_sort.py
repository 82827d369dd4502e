"""sort and argsort."""

from random import Random

import numpy as np
import pytest
import torch
from hypothesis import given
from support import (
    KINDS,
    NAN,
    assert_same,
    bits,
    each,
    layouts,
    make,
    peak_memory,
    strided_tensors,
    to_device,
)
from support.ordering import ALL_DTYPES, draw_shape, gathered, ranks_of
from support.strategies import all_strategies, lengths_around_changes

import thops
from thops._strategies import watching

WIDTHS = [torch.uint8, torch.bfloat16, torch.float32, torch.int64]


def check(x, dim, device, descending=False):
    ranks = ranks_of(x) * (-1 if descending else 1)
    indices = torch.from_numpy(np.argsort(ranks, dim, kind="stable"))
    note = f"{x.shape} {x.stride()} {x.dtype} {dim} {descending}"
    result = thops.sort(to_device(x, device), dim, descending)
    assert_same(result, (gathered(x, dim, indices), indices), note)
    assert all(part.is_contiguous() for part in result)
    assert_same(thops.argsort(to_device(x, device), dim, descending), indices, note)


def test_small_cases(device):
    x = torch.tensor([3, 1, 3, NAN, -0.0, 0.0], device=device)
    assert thops.argsort(x).tolist() == [4, 5, 1, 0, 2, 3]
    assert thops.argsort(x, descending=True).tolist() == [3, 0, 2, 1, 4, 5]
    assert thops.sort(x, stable=False).values[:2].signbit().tolist() == [True, False]
    assert [part.tolist() for part in thops.sort(x[0])] == [3, 0]
    assert thops.sort(x.new_ones(0, 4), axis=0).indices.shape == (0, 4)
    with pytest.raises(IndexError, match=r"argsort.*dim is 1"):
        thops.argsort(x, 1)
    with pytest.raises(RuntimeError, match="at most 4294967295"):
        thops.sort(x[:1].expand(2**32))


@each("dtype", WIDTHS)
def test_both_sides_of_each_change_of_strategy(dtype, device):
    for length in lengths_around_changes(thops.sort, dtype, device, 3, 1, 2**17):
        for kind in ("random", "special"):
            check(make((3, length), dtype, kind), 1, device, descending=kind == "special")


@each("dtype", ALL_DTYPES)
def test_random_calls_by_each_strategy(dtype, device, set_threads):
    strategies = [name for name in all_strategies(device) if "/sort/" in name]
    for seed in range(18):
        random = Random(f"{dtype} {seed}")
        shape, dim = draw_shape(random, 60_000)
        x = make(shape, dtype, random.choice(KINDS[:4]), seed)
        set_threads(random.randint(1, 5))
        # A strategy for long rows would take minutes over thousands of short ones.
        forced = random.choice(strategies) if x.numel() < 100 * shape[dim] else ""
        with watching(forced):
            check(random.choice([x, x, *layouts(x)]), dim, device, random.random() < 0.5)


@each("kind", KINDS)
@each("dtype", [*WIDTHS, torch.float64])
def test_long_rows_of_any_data(dtype, kind, device, set_threads):
    set_threads(3)
    check(make((300_000,), dtype, kind), 0, device, descending=kind in ("sorted", "few"))


@each("shift", [0, 8, 20, 43])
def test_bytes_that_all_keys_share(shift, device):
    for length in (3000, 90_000):
        x = (make((2, length), torch.int64) & 0xFFF) << shift
        x[1] += 1 << 62
        check(x, 1, device)
        x[0, 7] = -(2**63)
        check(x, 1, device)


@each("dtype", [torch.int32, torch.int64, torch.float32, torch.float64])
def test_keys_that_differ_only_in_their_last_bits(dtype, device):
    for shape in [(70, 9), (33, 200), (2, 700), (2, 7000), (1, 40_000)]:
        x = bits(make(shape, dtype, "few")) ^ (make(shape, torch.uint8) % 32)
        x[:, :2] = bits(make((2,), dtype))
        check(x.view(dtype), 1, device)


@each("dtype", [torch.int32, torch.int64])
def test_extremes_beside_keys_that_about_fill_some_bits(dtype, device):
    limits = torch.iinfo(dtype)
    for width in range(limits.bits - 1):
        near = [2**width - step for step in range(4)]
        for pool in ([0, *near], [limits.min, 0, 1, *near, limits.max], [-7, *near, 2**width + 1]):
            choices = torch.tensor(Random(width).choices(pool, k=1200), dtype=dtype)
            check(choices.view(-1, 12), 1, device)
            check(choices, 0, device, descending=True)


@each("dtype", [torch.float32, torch.float64, torch.int64])
def test_keys_that_crowd_together(dtype, device):
    for shape in [(5, 3000), (2, 70_000)]:
        noise = make(shape, torch.float64)
        for x in [
            noise.relu(),
            (noise * 30).exp().clamp(max=1e18),
            (noise * 4).round() * 2**40 + (noise * 1000).round() % 3,
            (noise * 1e-9 + 1000).index_fill(1, torch.tensor([7]), -1e18),
            torch.arange(shape[1]).expand(shape) // 100,
        ]:
            check(x.to(dtype), 1, device)


@pytest.mark.gpu
@each("dtype", [torch.float32, torch.int64])
def test_buckets_that_a_small_sample_makes_too_large(dtype):
    for length in range(300, 1300, 37):
        with watching("cuda/sort/buckets") as taken:
            check(make((3, length), dtype, seed=length), 1, "cuda")
        assert set(taken) == {"cuda/sort/buckets"}


@pytest.mark.gpu
@each("dtype", [torch.float32, torch.float64])
@each("kind", ["random", "few"])
def test_rows_of_millions(kind, dtype):
    x = make((2, 4_000_001), dtype, kind).cuda()
    assert_same(thops.sort(x, 1, descending=True), torch.sort(x, stable=True, descending=True))
    assert_same(thops.argsort(x), torch.argsort(x, stable=True))


def test_every_short_length(device):
    for length in [*range(1, 140), *range(140, 1400, 31)]:
        x = make((19, length), torch.float32, seed=length)
        check(x, 1, device)
        check(x[0], 0, device, descending=True)


@given(strided_tensors())
def test_any_strides(device, case):
    check(*case, device)


def test_the_gradient_goes_to_each_elements_place(device):
    x = torch.tensor([[2.0, 1, 2], [0, 5, -1]], device=device, requires_grad=True)
    thops.sort(x).values.backward(torch.tensor([[1.0, 2, 3]] * 2, device=device))
    assert x.grad.tolist() == [[2, 1, 3], [2, 3, 1]]


@pytest.mark.gpu
@each("shape, dim", [((1, 2_000_000), 1), ((100_000, 20), 0), ((1000, 2000), 0)])
def test_scratch_is_at_most_twice_the_results(shape, dim):
    x = make(shape, torch.float32).cuda()
    assert peak_memory(thops.sort, x, dim) <= 3 * 12 * x.numel()
