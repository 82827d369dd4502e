"""The matrix product, against its documented order and against torch."""

import random
from fractions import Fraction

import pytest
import torch
from support import (
    FLOATS,
    INF,
    NAN,
    assert_same,
    assert_same_numbers,
    each,
    layouts,
    make,
    peak_memory,
    to_device,
)
from support.strategies import all_strategies

import thops
from thops._strategies import watching

LEAF = 256


def tree(sums):
    while len(sums) > 1:
        sums = [sum(sums[i + 1 : i + 2], sums[i]) for i in range(0, len(sums), 2)]
    return sums[0]


def in_documented_order(left, right):
    """For up to float32, whose products are exact in float64."""

    def leaf(start):
        total = torch.zeros(())
        for k in range(start, min(start + LEAF, left.size(-1))):
            total = (left[..., k, None].double() * right[..., k, None, :].double() + total).float()
        return total

    return (tree([leaf(start) for start in range(0, left.size(-1), LEAF)]) + 0.0).to(left.dtype)


def strategies(device):
    return [name for name in all_strategies(device) if "/matmul/" in name]


@each("dtype", FLOATS[:3])
@each("shape", [(1, 4500, 1), (3, 1290, 70), (8, 64, 33), (37, 777, 131), (130, 17, 5)])
def test_every_strategy_keeps_the_documented_order(device, dtype, shape):
    rows, inner, columns = shape
    left, right = make((2, rows, inner), dtype), make((2, inner, columns), dtype, seed=1)
    expected = in_documented_order(left, right)
    for strategy in strategies(device):
        for a in (left, left.mT.contiguous().mT):
            for b in (right, right.mT.contiguous().mT, *layouts(right)):
                with watching(strategy) as taken:
                    actual = thops.matmul(to_device(a, device), to_device(b, device))
                assert taken == [strategy]
                assert_same(actual, expected, f"{strategy} {a.stride()} {b.stride()}")


@each("dtype", FLOATS)
@each("rows", [3, 4, 13, 30, 60, 250])
def test_large_batches_of_short_products(device, dtype, rows):
    """A GPU streams these or tiles them in several shapes. Only some result rows are aligned."""
    for inner, columns in [(34, 126), (267, 123)]:
        left = make((150, rows, inner), torch.float32).sign().to(dtype)
        right = make((150, inner, columns), torch.float32, seed=1).sign().to(dtype)
        exact = (left.float() @ right.float() + 0.0).to(dtype)
        assert_same(thops.matmul(left.to(device), right.to(device)), exact)


def test_float64_is_fused_and_keeps_that_order(device):
    left, right = make((2, 1300), torch.float64), make((1300, 3), torch.float64, seed=1)

    def leaf(row, column):
        total = 0.0
        for a, b in zip(row.tolist(), column.tolist(), strict=True):
            total = float(Fraction(a) * Fraction(b) + Fraction(total))
        return total

    expected = [
        [tree(list(map(leaf, row.split(LEAF), column.split(LEAF)))) for column in right.T]
        for row in left
    ]
    for strategy in strategies(device):
        with watching(strategy):
            assert thops.matmul(left.to(device), right.to(device)).tolist() == expected


@each("seed", range(4))
def test_random_products_have_one_answer(device, set_threads, seed):
    draw = random.Random(seed)
    for _ in range(25):
        batch = draw.choice([(), (), (3,), (2, 3)])
        rows, inner, columns = (int(2 ** draw.uniform(0, top)) for top in (9, 12.5, 9))
        dtype, kind = draw.choice(FLOATS), draw.choice(["random", "random", "special"])
        left = make((*batch, rows, inner), dtype, kind if inner < 9 else "random", seed)
        right = make((*batch[draw.randint(0, 2) :], inner, columns), dtype, seed=seed + 1)
        set_threads(1)
        expected = thops.matmul(left, right)
        if left.isfinite().all() and left.abs().max() < 100:
            error = (expected.double() - left.double() @ right.double()).abs()
            size = left.abs().double() @ right.abs().double()
            assert (error <= 8 * torch.finfo(dtype).eps * size + 1e-7).all()
        set_threads(draw.choice([2, 3, 7]))
        a, b = (to_device(draw.choice([x, *layouts(x)]), device) for x in (left, right))
        with watching(*draw.choice([[], [draw.choice(strategies(device))]] if rows < 99 else [[]])):
            assert_same_numbers(thops.matmul(a, b), expected, f"{a.shape} {b.shape} {dtype}")


def test_a_row_depends_on_neither_its_batch_nor_zeros_after_it(device):
    left, right = make((300, 1000), torch.float32), make((1000, 200), torch.float32, seed=1)
    left, right = left.to(device), right.to(device)
    whole = thops.matmul(left, right)
    for rows in (1, 2, 8, 9, 64):
        assert_same(thops.matmul(left[-rows:], right), whole[-rows:])
    assert_same(thops.matmul(right.T, left.T).T, whole)
    assert_same(thops.matmul(left[7], right[:, 9]), whole[7, 9])
    padded = torch.cat([left, left.new_zeros(300, 2000)], 1)
    assert_same(thops.matmul(padded, right.repeat(3, 1)), whole)


@each("dtype", FLOATS)
def test_special_values(device, dtype):
    tiny = torch.finfo(dtype).smallest_normal
    left = torch.tensor([[INF, 1], [INF, -INF], [NAN, 0], [-tiny, 0], [-0.0, -0.0]], dtype=dtype)
    right = torch.tensor([[1, tiny], [1, 0.5]], dtype=dtype)
    underflow = -0.0 if dtype == torch.float16 else 0.0  # in the rounding to float16 only
    expected = [[INF, INF], [NAN, NAN], [NAN, NAN], [-tiny, underflow], [0, 0]]
    for strategy in strategies(device):
        with watching(strategy):
            actual = thops.matmul(left.to(device), right.to(device))
        assert_same_numbers(actual, torch.tensor(expected, dtype=dtype), strategy)


def test_half_types_add_in_float32(device):
    ones = torch.ones(5000, dtype=torch.bfloat16, device=device)
    assert thops.matmul(ones, ones).item() == 4992


SHAPES = [
    ((3,), (3,)),
    ((3,), (2, 3, 4)),
    ((2, 4, 3), (3,)),
    ((2, 5, 3), (3, 4)),
    ((5, 3), (2, 3, 4)),
    ((2, 1, 5, 3), (1, 3, 3, 4)),
    ((0, 3), (3, 4)),
    ((2, 0), (0, 4)),
    ((0, 2, 3), (1, 3, 4)),
    ((2, 1) * 4 + (1, 2), (1, 2) * 4 + (2, 1)),
]


@each("shapes", SHAPES)
def test_shapes_and_gradients_are_torchs(device, shapes):
    factors = [make(shape, torch.float64).to(device).requires_grad_() for shape in shapes]
    ours, theirs = thops.matmul(*factors), torch.matmul(*factors)
    assert ours.is_contiguous()
    torch.testing.assert_close(ours, theirs)
    upstream = make(ours.shape, torch.float64, seed=2).to(device)
    torch.testing.assert_close(
        *(torch.autograd.grad(result, factors, upstream) for result in (ours, theirs))
    )


@each("shapes", SHAPES[1:6])
def test_derivatives_of_both_factors(shapes):
    factors = [make(shape, torch.float64).requires_grad_() for shape in shapes]
    assert torch.autograd.gradcheck(thops.matmul, factors, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(
        thops.matmul, factors, check_fwd_over_rev=True, fast_mode=True
    )


def test_a_transposed_factors_gradient_lies_like_it(device):
    x = make((2, 300, 7), torch.float32).to(device)
    weight = make((5, 7), torch.float32).to(device).requires_grad_()
    plain = weight.detach().T.contiguous().requires_grad_()
    (gradient,) = torch.autograd.grad(thops.matmul(x, weight.T).square().sum(), weight)
    assert gradient.is_contiguous()
    assert_same(gradient.T, torch.autograd.grad(thops.matmul(x, plain).square().sum(), plain)[0])


def test_vmap_over_either_factor(device):
    left, right = (make(shape, torch.float32).to(device) for shape in [(4, 2, 3), (4, 3, 5)])
    assert_same(torch.vmap(thops.matmul)(left, right), thops.matmul(left, right))
    assert_same(torch.vmap(thops.matmul, (None, 0))(left[0], right), thops.matmul(left[0], right))


@pytest.mark.parametrize(
    ("left", "right", "error", "message"),
    [
        (torch.ones(2, 3), torch.ones(4, 5), RuntimeError, r"\[2, 3\] and other \[4, 5\].*inner"),
        (torch.ones(2, 1, 3), torch.ones(3, 3, 1), RuntimeError, "batch dims must broadcast"),
        (torch.ones(()), torch.ones(1), RuntimeError, "a dim or more"),
        (torch.ones(1), torch.ones(1).double(), RuntimeError, "other has dtype Double"),
        (torch.ones(1).int(), torch.ones(1).int(), NotImplementedError, "floating-point"),
    ],
)
def test_bad_input(device, left, right, error, message):
    with pytest.raises(error, match=f"thops::matmul.*{message}"):
        thops.matmul(left.to(device), right.to(device))


@pytest.mark.gpu
@each("dtype", [torch.bfloat16, torch.float32, torch.float64])
@each("shape", [(2500, 1300, 2100), (600, 9000, 500), (20, 5000, 3000), (5, 70_000, 200)])
def test_large_products_have_the_cpus_bits(dtype, shape):
    rows, inner, columns = shape
    left, right = make((rows, inner), dtype), make((columns, inner), dtype, seed=1).T
    assert_same(thops.matmul(left.cuda(), right.cuda()), thops.matmul(left, right))


@pytest.mark.gpu
def test_a_shared_factors_gradient_takes_no_memory_for_each_matrix():
    weight = torch.ones(1024, 1024, device="cuda", requires_grad=True)
    result = thops.matmul(torch.ones(64, 4, 1024, device="cuda"), weight)
    assert peak_memory(torch.autograd.grad, result, weight, result.detach()) < 3 * weight.nbytes


@pytest.mark.huge
@each("shape", [(2**16 + 1, 3, 2**15), (2, 2**15, 2**16 + 1), (1, 2**31 + 2**24, 1)])
def test_past_2_to_the_31_elements(device, shape):
    rows, inner, columns = shape
    left = torch.ones(rows, inner, dtype=torch.bfloat16, device=device)
    right = torch.ones(inner, columns, dtype=torch.bfloat16, device=device)
    right[:, -1] = 2
    result = thops.matmul(left, right)
    assert (result[:, :-1] == inner).all()
    assert (result[:, -1] == float(2 * inner)).all()
