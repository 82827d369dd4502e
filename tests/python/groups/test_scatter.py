"""index_add, scatter_add and scatter_reduce."""

import math
from random import Random

import pytest
import torch
from support import DTYPES, FLOATS, NAN, assert_same, bits, each, layouts, make, to_device

import thops

REDUCES = ["sum", "prod", "mean", "amax", "amin"]


def test_many_halves_are_rounded_once(device):
    ones = torch.ones(5000, dtype=torch.bfloat16, device=device)
    index = torch.zeros(5000, dtype=torch.int64, device=device)
    assert thops.index_add(ones[:1] * 0, 0, index, ones).item() == 4992
    assert thops.scatter_add(ones[:1] * 0, 0, index, ones).item() == 4992
    # Rounding the sum of 257 first would give 256, and then 256 again.
    assert thops.index_add(ones[:1], 0, index[:257], ones[:257]).item() == 258


@each("columns", [(), (3,), (64,)])
@each("dtype", FLOATS)
def test_index_add_is_the_dense_sum_added_to_the_input(dtype, columns, device):
    index = (40 * make((1500,), torch.float32).abs().clamp(max=3) / 3).long()
    x, source = make((45, *columns), dtype, seed=1), make((1500, *columns), dtype)
    x[44], x[43] = -0.0, NAN
    wide = torch.promote_types(dtype, torch.float32)
    expected = x.clone()
    for group in index.unique():
        total = thops.sum(source[index == group], 0, dtype=wide)
        expected[group] = (x[group].double() - 0.3 * total.double()).to(wide)
    for groups in (index.to(device), thops.Groups(index.to(device), 45)):
        for own in (x, *layouts(x)):
            result = thops.index_add(
                to_device(own, device), 0, groups, source.to(device), alpha=-0.3
            )
            assert_same(result, expected)


def whole_numbers(shape, dtype, seed):
    """Their sums and products are exact, so any order gives torch's bits."""
    return (make(shape, torch.int64, seed=seed) % 3 - int(dtype.is_signed)).to(dtype)


@each("dtype", DTYPES)
def test_random_calls_are_torchs_on_exact_numbers(dtype, device):
    for seed in range(60):
        random = Random(f"{dtype} {seed}")
        shape = [random.randint(1, 9) for _ in range(random.randint(1, 3))]
        dim = random.randrange(-len(shape), len(shape))
        sizes = [random.choice([size, size, random.randint(1, size)]) for size in shape]
        sizes[dim] = random.randint(1, 60)
        x = whole_numbers(shape, dtype, seed)
        src = whole_numbers([size + random.randint(0, 1) for size in sizes], dtype, seed + 99)
        index = make(sizes, torch.int64, seed=seed) % shape[dim]
        rows = index.movedim(dim, -1).flatten()[: sizes[dim]]
        if random.random() < 0.5:
            index = rows.expand(*index.movedim(dim, -1).shape).movedim(-1, dim)
        moved = [to_device(each, device) for each in (random.choice([x, *layouts(x)]), index, src)]
        arguments = (moved[0], dim, *moved[1:])
        # torch's fast path for an expanded index is wrong where that is smaller than the input.
        index = index.contiguous()
        assert torch.equal(thops.scatter_add(*arguments).cpu(), x.scatter_add(dim, index, src))
        reduce, includes = random.choice(REDUCES), random.random() < 0.5
        if dtype != torch.bool or reduce != "mean":
            torch.testing.assert_close(
                thops.scatter_reduce(*arguments, reduce, include_self=includes).cpu(),
                x.scatter_reduce(dim, index, src, reduce, include_self=includes),
                msg=f"{seed} {reduce}",
            )
        shape[dim] = sizes[dim]
        source = whole_numbers(shape, dtype, seed)
        actual = thops.index_add(moved[0], dim, rows.int().to(device), source.to(device), alpha=2)
        assert torch.equal(
            actual.cpu(), x.index_add(dim, rows, source if dtype == torch.bool else source * 2)
        )


def test_an_index_for_each_element_gives_the_bits_of_one_for_each_row(device):
    x, src = make((7, 5), torch.float32).to(device), make((4000, 5), torch.float32).to(device)
    rows = (make((4000,), torch.int64) % 6).to(device)
    index = rows[:, None].expand(-1, 5)
    expected = thops.index_add(x, 0, rows, src)
    assert_same(thops.scatter_add(x, 0, index, src), expected)
    assert_same(thops.scatter_add(x, 0, index.contiguous(), src), expected)
    assert_same(thops.scatter_add(x.T, 1, index.T.contiguous(), src.T), expected.T)


def test_extrema_keep_nans_and_the_first_zero(device):
    x = torch.tensor([0.0, 1, NAN, 5], device=device)
    src, index = x.new_tensor([-0.0, NAN, 3, 7]), torch.tensor([0, 1, 2, 1], device=device)
    for reduce in ("amax", "amin"):
        assert_same(
            bits(thops.scatter_reduce(x, 0, index, src, reduce)),
            bits(x.new_tensor([0, NAN, NAN, 5])),
        )
        result = thops.scatter_reduce(x, 0, index, src, reduce, include_self=False)
        assert_same(result, x.new_tensor([-0.0, NAN, 3, 5]))


def test_integers_wrap_and_bools_are_any_byte(device):
    index = torch.zeros(3, dtype=torch.int64, device=device)
    x = torch.tensor([100, 100, 100], dtype=torch.int8, device=device)
    assert thops.index_add(x, 0, index, x).tolist() == [400 - 512, 100, 100]
    assert thops.scatter_reduce(x, 0, index, x, "mean").tolist() == [100] * 3
    mask = torch.tensor([128, 128, 0], dtype=torch.uint8, device=device).view(torch.bool)
    assert thops.group_reduce(mask, index, "sum").tolist() == [2]
    assert bits(thops.index_add(mask[:1], 0, index, mask)).tolist() == [1]


@each("includes", [True, False])
@each("reduce", REDUCES)
def test_derivatives_of_both_arguments(reduce, includes, device):
    x = make((4, 2), torch.float64).to(device).requires_grad_()
    src = make((7, 2), torch.float64, seed=1).to(device)
    index = torch.tensor([[0, 1], [0, 1], [0, 2], [2, 2], [2, 1], [2, 0], [0, 0]], device=device)
    if reduce == "prod":
        src[0], src[1, 0] = 0, 0
    src.requires_grad_()

    def call(a, b):
        return thops.scatter_reduce(a, 0, index, b, reduce, include_self=includes) ** 2

    assert torch.autograd.gradcheck(call, (x, src), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(call, (x, src), fast_mode=True)


def test_tied_extrema_share_the_gradient_as_in_torch(device):
    x = torch.tensor([2.0, 9], device=device, requires_grad=True)
    src = torch.tensor([2.0, 1, 2, 2, 3], device=device, requires_grad=True)
    index = torch.tensor([0, 0, 0, 0, 1], device=device)
    actual, expected = (
        torch.autograd.grad(library.scatter_reduce(x, 0, index, src, "amax").sum(), (x, src))
        for library in (thops, torch)
    )
    assert_same(actual, expected)


def test_no_dims_and_no_indices(device):
    one, zero = torch.ones((), device=device), torch.zeros((), dtype=torch.int64, device=device)
    assert thops.index_add(one, 0, zero, one).tolist() == 2
    assert thops.scatter_add(one, -1, zero, one).tolist() == 2
    x = make((2, 3), torch.float32).to(device)
    assert_same(thops.scatter_reduce(x, 1, x.new_empty(0), x, "mean"), x)
    assert_same(thops.index_add(x, 0, zero.expand(0), x[:0]), x)
    expected = x + x.flip(0)
    assert thops.index_add(x, 0, zero.new_tensor([1, 0]), x, out=x) is x
    assert_same(x, expected)


def test_bad_arguments(device):
    x, index = torch.ones(3, 2, device=device), torch.zeros(3, 2, dtype=torch.int64, device=device)
    rows = index[:, 0]
    for message, call in [
        ("must have the source's, Double", lambda: thops.index_add(x, 0, rows, x.double())),
        (r"must have \[3, 1\]", lambda: thops.index_add(x, 0, rows, x[:, :1])),
        ("index has 2 elements", lambda: thops.index_add(x, 0, rows[:2], x)),
        ("source has 1 dims", lambda: thops.index_add(x, 0, rows, x[:, 0])),
        (r"must have \[1, 2\]", lambda: thops.index_add(x, 0, thops.Groups(rows), x)),
        ("must be int64 or int32", lambda: thops.scatter_add(x, 0, x, x)),
        ("equally many", lambda: thops.scatter_add(x, 0, rows, x)),
        ("no larger than src", lambda: thops.scatter_add(x, 0, index, x[:2])),
        ("nor than input", lambda: thops.scatter_add(x[:, :1], 0, index, x)),
        ("reduce is 'add'", lambda: thops.scatter_reduce(x, 0, index, x, "add")),
    ]:
        with pytest.raises(RuntimeError, match=message):
            call()


@each("stray", [-1, 2, 2**62])
def test_a_stray_never_lands_in_another_row(stray):
    x, index = torch.ones(3, 2), torch.tensor([[0, 1], [stray, 0], [1, 1]])
    with pytest.raises(IndexError, match=f"scatter_add.*index {stray} is out of range"):
        thops.scatter_add(x, 1, index, x)
    with pytest.raises(IndexError, match="out of range"):
        torch.vmap(thops.scatter_add, (0, None, 0, 0))(x[None], 1, index[None], x[None])


@pytest.mark.huge
def test_over_two_to_the_31_indices(device):
    rows = 2**31 + 5
    index = torch.ones(rows, dtype=torch.int32, device=device)
    index[-3:] = 0
    ones = torch.ones(1, dtype=torch.half, device=device).expand(rows)
    groups = thops.Groups(index, 2)
    assert thops.group_reduce(ones, groups, "argmax").tolist() == [rows - 3, 0]
    assert math.isclose(thops.group_reduce(ones, groups, "mean")[1].item(), 1)
