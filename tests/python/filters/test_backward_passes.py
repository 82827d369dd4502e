"""The CPU's fast backward passes, against the functors that a GPU runs and against definitions."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FLOATS, INF, assert_same, assert_same_numbers, each, make
from support.strategies import strategies_of
from support.windows import BORDERS, first_at_rank

import thops
from thops._strategies import watching


def gradient(function, x, grad):
    leaf = x.detach().requires_grad_()
    return torch.autograd.grad(function(leaf), leaf, grad)[0]


@given(st.data())
def test_slabs_of_the_border_give_the_bits_of_its_pixels(data):
    dims = data.draw(st.integers(1, 3))
    size = [data.draw(st.integers(1, 9)) for _ in range(dims)]
    shape = data.draw(st.lists(st.integers(1, 3), max_size=3))
    shape += [data.draw(st.integers(1, 12) | st.integers(1, 90 // dims)) for _ in size]
    border = data.draw(st.sampled_from(BORDERS[:-1]))
    weights = [make((k,), torch.float32, seed=k) for k in size]
    weights[0][0] = data.draw(st.sampled_from([0.5, 0, INF]))
    function = data.draw(
        st.sampled_from(
            [
                lambda x: thops.box_filter(x, size, border=border),
                lambda x: thops.separable_filter(x, weights, border=border),
                lambda x: thops.correlate(x, make(size, torch.float32, "half_zero"), border=border),
            ]
        )
    )
    dtype = data.draw(st.sampled_from(FLOATS))
    kind = data.draw(st.sampled_from(["random", "half_zero", "special"]))
    grad = make(shape[::-1], dtype, kind).permute(*reversed(range(len(shape))))
    with watching("cpu/linear_filter/border_pixels"):
        expected = gradient(function, grad, grad)
    assert_same_numbers(gradient(function, grad, grad), expected)


def test_an_ordinary_blur_folds_its_border_by_slabs():
    x = make((2, 40, 50), torch.float32)
    taken = strategies_of(gradient, lambda leaf: thops.gaussian_filter(leaf, 11, 2), x, x)
    assert "cpu/linear_filter/border_slabs" in taken


RANK_CASES = [
    ((3, 900), [130]),
    ((2, 40, 70), [7, 4]),
    ((60, 20), [25, 3]),
    ((5, 7), [23, 32]),
    ((9, 10, 20), [4, 3, 5]),
    ((30, 12, 3), [6, 5, 1]),
    ((30, 2, 20), [22, 1, 1]),
    ((300, 400), [2, 3]),
]


@each("border", BORDERS)
@each("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_a_gradient_goes_to_the_first_element_of_its_rank(dtype, border, device, set_threads):
    set_threads(3)
    for shape, size in RANK_CASES:
        # Sums of small whole numbers are exact in any order.
        grad = make(shape, torch.int8).remainder(3).sub(1).to(dtype)
        for kind, rank in [("few", 0), ("random", -1), ("special", -1), ("few", 1)]:
            x = make(shape, dtype, kind)
            leaf = x.to(torch.float64, copy=True).requires_grad_()
            first_at_rank(leaf, size, rank, border, 0.25).backward(grad.double())
            ours = x.to(device).requires_grad_()
            thops.rank_filter(ours, size, rank, border=border, value=0.25).backward(grad.to(device))
            assert torch.equal(ours.grad.cpu(), leaf.grad.to(dtype)), (shape, size, kind, rank)


@each("border", BORDERS)
def test_gradients_of_ranks_do_not_depend_on_threads(border, set_threads):
    x, grad = (make((2, 310, 200), torch.float32, seed=seed) for seed in (0, 1))
    for size in ([45, 9], [2, 3, 70]):
        results = []
        for threads in (1, 5):
            set_threads(threads)
            results.append(
                gradient(lambda t, k=size: thops.max_filter(t, k, border=border), x, grad)
            )
        assert_same(*results)


@pytest.mark.gpu
@each("border", BORDERS)
def test_gradients_of_ranks_have_the_cpus_bits(border):
    for shape, size in RANK_CASES:
        x, grad = make(shape, torch.float32, "few"), make(shape, torch.float32)
        for rank in (-1, math.prod(size) // 2):

            def ranks(leaf, size=size, rank=rank):
                return thops.rank_filter(leaf, size, rank, border=border)

            assert_same(gradient(ranks, x.cuda(), grad.cuda()), gradient(ranks, x, grad))
