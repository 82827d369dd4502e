"""What every reduction promises beyond its values, and beyond test_reliability.py."""

import pytest
import torch
from support import assert_same, each, make
from support.families import REDUCTIONS

every = each("op", REDUCTIONS)
differentiable = each("op", [op for op in REDUCTIONS if op.has_gradient])

# One shape for each of the thread, team and many-block strategies
SHAPES = [(40, 7), (9, 300), (2, 70_000)]


def sample(shape, device, dtype=torch.float32):
    return make(shape, dtype).to(device)


@every
def test_keepdim_and_negative_dims(op, device):
    x = sample((3, 4, 5), device)
    for dim in range(3):
        assert_same(op(x, dim - 3, keepdim=True), [part.unsqueeze(dim) for part in op(x, dim)])
        assert all(part.is_contiguous() and part.device == x.device for part in op(x, dim))


@every
def test_zero_dim_input_is_one_slice_of_one(op, device):
    x = torch.tensor(2.5, device=device)
    for dim, keepdim in [(0, False), (-1, True)]:
        assert_same(op(x, dim, keepdim), op(x[None], 0))


@every
def test_no_slices(op, device):
    assert all(part.shape == (0,) for part in op(torch.empty(0, 3, device=device), 1))


@every
def test_expanded_and_negated_views(op, device):
    x = sample((1, 50), device).expand(40, 50)
    for dim in (0, 1):
        assert_same(op(x, dim), op(x.contiguous(), dim))
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    assert_same(op(negated, 1), op(-x, 1))


@each("rank", [9, 10])
@every
def test_many_dims_that_cannot_merge(op, device, rank):
    x = sample((2,) * rank, device).permute(*reversed(range(rank)))
    assert_same(op(x, 4), op(x.contiguous(), 4))


@every
def test_input_is_unchanged(op, device):
    for shape in SHAPES:
        x = sample(shape, device)
        op(x, 1)
        assert_same(x, sample(shape, "cpu"))


@every
def test_bad_dim(op, device):
    with pytest.raises(IndexError, match=rf"{op.name}\(\): dim is 2, but must be in \[-2, 1\]"):
        op(torch.ones(2, 3, device=device), 2)


@each("op", [op for op in REDUCTIONS if op.empty_error])
def test_empty_slices(op, device):
    with pytest.raises(op.empty_error, match=rf"{op.name}\(\).*(non-zero size|non-empty|k is 1)"):
        op(torch.ones(2, 0, device=device), 1)


@each("dtype", [torch.complex64, torch.float8_e5m2])
@every
def test_unsupported_dtype(op, device, dtype):
    with pytest.raises(NotImplementedError, match=rf"{op.name}\(\): input has dtype .* float64"):
        op(torch.empty(3, device=device, dtype=dtype), 0)


@each("op", [op for op in REDUCTIONS if op.family in ("mode", "selection")])
def test_slice_past_the_length_limit(op, device):
    with pytest.raises(RuntimeError, match="4294967296 elements, but at most 4294967295"):
        op(torch.ones(1, device=device).expand(2**32), 0)


@differentiable
def test_gradcheck_with_keepdim(op, device):
    x = sample((3, 6), device, torch.float64).requires_grad_()

    def values(t):
        return op(t, 1, True)[0]

    assert torch.autograd.gradcheck(values, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda t: values(t) ** 2, x, check_fwd_over_rev=True)


@every
def test_results_do_not_depend_on_requires_grad(op, device):
    x = make((5, 40), torch.float32, "few").to(device)
    assert_same([part.detach() for part in op(x.clone().requires_grad_(), 1)], op(x, 1))


@pytest.mark.filterwarnings("error:There is a performance drop")
@every
def test_vmap(op, device):
    x = sample((3, 4, 5), device)
    assert_same(torch.vmap(lambda t: op(t, 0), in_dims=1)(x), op(x.transpose(0, 1), 1))
    assert_same(torch.vmap(torch.vmap(lambda t: op(t, -1, True)))(x), op(x, 2, True))
    assert_same(torch.vmap(lambda t: op(t, 0, True))(x[0, 0]), op(x[0, 0, :, None], 1))
    outer_only = torch.vmap(lambda t: torch.vmap(lambda u: op(t, 0)[0] * u)(x.new_ones(2)))
    assert_same([outer_only(x[0])[:, 1]], [op(x[0], 1)[0] * 1.0])
    with pytest.raises(IndexError, match="dim is -3"):
        torch.vmap(lambda t: op(t, -3))(x)


@pytest.mark.huge
@each("dim", [0, 1])
@every
def test_offsets_past_two_to_the_31(op, device, dim):
    x = torch.zeros(
        (2**23 + 1, 256) if dim == 1 else (256, 2**23 + 1), dtype=torch.half, device=device
    )
    last = x.select(1 - dim, -1).copy_(make((256,), torch.half, "few"))
    assert_same([part[-1] for part in op(x, dim)], op(last.cpu(), 0))
