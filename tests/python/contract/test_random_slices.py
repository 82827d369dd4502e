"""Every strategy of the reductions, on random shapes, layouts, data and thread counts."""

import math
import os
from random import Random

import pytest
import torch
from support import (
    DTYPES,
    KINDS,
    NAN,
    assert_same,
    assert_same_numbers,
    bits,
    make,
    oracles,
    to_device,
)
from support.strategies import all_strategies

import thops
from thops._bench.inputs import log_uniform
from thops._strategies import watching

SEEDS = range(int(os.environ.get("THOPS_TEST_SEEDS", "60")))
STRATEGIES = {device: all_strategies(device) for device in ("cpu", "cuda")}


@pytest.fixture(params=SEEDS)
def random(request, set_threads):
    random = Random(f"{request.function.__name__} {request.param}")
    set_threads(random.choice([1, 2, 3, 7]))
    return random


def draw_input(random):
    """Slices lie along dim 1. The storage ends with the last element."""
    elements = log_uniform(random, 2_000, 400_000)
    length = log_uniform(random, 1, elements)
    inner = random.choice([1, log_uniform(random, 1, elements // length)])
    if random.random() < 0.2:
        length, inner = log_uniform(random, 1, 300), random.choice([2, 3, 4, 8])
    shape = (max(1, elements // length // inner), length, inner)
    steps = random.choice([(1, 1, 1)] * 4 + [(1, 2, 1), (1, 1, 2), (2, 1, 1)])
    sizes = [(size - 1) * step + 1 for size, step in zip(shape, steps, strict=True)]
    x = make(sizes, random.choice(DTYPES), random.choice(KINDS), random.randrange(1000))
    if random.random() < 0.2:
        labels = make(sizes, torch.int32, seed=length) % log_uniform(random, 2, 300)
        x = torch.where(labels == 0, x, labels.to(x.dtype))
    if random.random() < 0.2:
        x = x.sort(1, descending=random.random() < 0.5).values
    if x.is_floating_point() and random.random() < 0.3:
        x.view(-1)[random.sample(range(x.numel()), log_uniform(random, 1, x.numel() // 2))] = NAN
    return x[:: steps[0], :: steps[1], :: steps[2]]


@pytest.fixture
def by_each_strategy(device):
    def results(entry_point, call, x, *arguments, **keywords):
        x = to_device(x, device)
        for strategy in STRATEGIES[device]:
            if strategy.split("/")[1] == entry_point:
                with watching(strategy):
                    result = call(x, *arguments, **keywords)
                is_one = isinstance(result, torch.Tensor)
                yield strategy, result.cpu() if is_one else [part.cpu() for part in result]

    return results


def test_median_and_kthvalue(random, by_each_strategy):
    x = draw_input(random)
    k = random.randint(1, x.size(1))
    for call, arguments, expected in [
        (thops.median, (), oracles.median(x, 1)),
        (thops.nanmedian, (), oracles.median(x, 1, ignore_nan=True)),
        (thops.kthvalue, (k,), oracles.at_ranks(x, 1, k - 1)),
    ]:
        for strategy, actual in by_each_strategy("select", call, x, *arguments, 1):
            assert_same(actual, expected, strategy)


def test_quantiles_and_their_positions(random, by_each_strategy):
    x = draw_input(random)
    most = min(400, math.ceil(100_000 * x.size(1) / x.numel()))
    q = [random.random() for _ in range(log_uniform(random, 1, most))]
    ignore_nan = random.random() < 0.7

    def parts(interpolation, with_positions):
        arguments = (x, None, q, 1, interpolation, ignore_nan, with_positions)
        return by_each_strategy("select", torch.ops.thops._quantile, *arguments)

    lower, _ = oracles.quantile(x, q, 1, "lower", ignore_nan)
    for strategy, (values, *_) in parts("lower", False):
        assert torch.isclose(values.double(), lower, 0, 0, equal_nan=True).all(), strategy

    # With positions, every strategy interpolates through the code that the GPU runs too.
    (_, (expected, indices, *_)), *others = parts("linear", True)
    taken = x.gather(1, indices.movedim(0, 1)).movedim(1, 0)
    assert torch.isclose(taken.double(), lower, 0, 0, equal_nan=True).all()
    for strategy, (values, own_indices, *_) in others:
        assert_same(own_indices, indices, strategy)
        assert_same_numbers(values, expected, strategy)
    for strategy, (values, *_) in parts("linear", False):
        assert_same_numbers(values, expected, strategy)


def test_topk(random, by_each_strategy):
    x = draw_input(random)
    for k in (log_uniform(random, 1, x.size(1)), random.randint(1, x.size(1))):
        largest = random.random() < 0.5
        expected = oracles.topk(x, k, 1, largest)
        for strategy, actual in by_each_strategy("topk", thops.topk, x, k, 1, largest):
            assert_same(actual, expected, strategy)


def test_magnitudes(random, by_each_strategy):
    x = draw_input(random)
    sizes = x.abs() if x.is_signed() else x
    k, largest = log_uniform(random, 1, x.size(1)), random.random() < 0.5
    if x.is_floating_point():  # torch's abs may change the other bits of a NaN
        sizes = (bits(x) & torch.iinfo(bits(x).dtype).max).view(x.dtype)
    for strategy, actual in by_each_strategy("select", thops.kthvalue, x, k, 1, magnitude=True):
        assert_same(actual, oracles.at_ranks(sizes, 1, k - 1), strategy)
    expected = oracles.topk(sizes, k, 1, largest)
    for strategy, actual in by_each_strategy("topk", thops.topk, x, k, 1, largest, magnitude=True):
        assert_same(actual, expected, strategy)


def test_mode(random, by_each_strategy):
    x, ignore_nan = draw_input(random), random.random() < 0.5
    expected = oracles.mode_counts(x, 1, ignore_nan)
    for strategy, actual in by_each_strategy(
        "mode", thops.mode_counts, x, 1, ignore_nan=ignore_nan
    ):
        assert_same(actual, expected, strategy)


def test_folds(random, by_each_strategy):
    x = draw_input(random)
    for call, largest in [(thops.max, True), (thops.min, False)]:
        expected = oracles.extreme(x, 1, largest)
        for strategy, actual in by_each_strategy("fold", call, x, 1):
            assert_same(actual, expected, strategy)
    total = oracles.documented_sum(x, 1).to(x.dtype) if x.is_floating_point() else x.sum(1)
    for strategy, actual in by_each_strategy("fold", thops.sum, x, 1):
        assert_same_numbers(actual, total, strategy)
    if x.is_floating_point():
        (_, variance), *others = by_each_strategy("fold", thops.var, x, 1, correction=0)
        for strategy, actual in others:
            assert_same_numbers(actual, variance, strategy)
        (_, logarithm), *others = by_each_strategy("fold", thops.logsumexp, x, 1)
        for strategy, actual in others:
            assert_same_numbers(actual, logarithm, strategy)
        torch.testing.assert_close(logarithm, x.double().logsumexp(1).to(x.dtype), equal_nan=True)
