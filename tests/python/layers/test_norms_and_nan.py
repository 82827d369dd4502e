"""vector_norm, and the folds that skip NaN."""

import numpy as np
import pytest
import torch
from support import FLOATS, INF, NAN, assert_same, assert_same_numbers, each, make

import thops

SKIPPING = ["sum", "mean", "var", "std"]
ORDS = [2, 1, 0, INF, -INF, 3, 0.5, -1.5]


def with_gaps(shape, dtype):
    x = make(shape, dtype)
    return x.masked_fill(make(shape, torch.float32, seed=1) > 0.5, NAN)


@each("dtype", FLOATS)
@each("name", SKIPPING)
def test_without_nan_they_have_the_bits_of_the_plain_folds(device, name, dtype):
    x = make((9, 1300), dtype) + 30
    for dim in (0, 1):
        assert_same(getattr(thops, f"nan{name}")(x.to(device), dim), getattr(thops, name)(x, dim))


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:Degrees of freedom")
@each("dtype", [torch.float32, torch.float64])
@each("name", SKIPPING)
def test_they_skip_nan_as_numpy_does(device, name, dtype):
    x = with_gaps((6, 700), dtype) + 1e5
    x[0], x[1, :600] = NAN, NAN
    options = {"correction": 0} if name in ("var", "std") else {}
    for dim in (1, None):
        actual = getattr(thops, f"nan{name}")(x.to(device), dim, **options)
        expected = torch.tensor(getattr(np, f"nan{name}")(x.double().numpy(), dim)).to(dtype)
        torch.testing.assert_close(
            actual.cpu(),
            expected,
            rtol=max(2 * torch.finfo(dtype).eps, 1e-13),
            atol=0,
            equal_nan=True,
        )


@each("name", SKIPPING)
def test_a_nan_gets_a_zero_gradient_and_spoils_no_other(device, name):
    x = with_gaps((40,), torch.float64).to(device).requires_grad_()
    (actual,) = torch.autograd.grad(getattr(thops, f"nan{name}")(x), x)
    (expected,) = torch.autograd.grad(getattr(torch, name)(x[~x.isnan()]), x)
    torch.testing.assert_close(actual, expected)


def test_dtypes_and_ranges(device):
    x = torch.tensor([1.5, NAN, 2.5], device=device)
    assert_same(thops.nansum(x, dtype=torch.int8), torch.tensor(3, dtype=torch.int8))
    assert_same(thops.nansum(x > 2), torch.tensor(1))
    assert_same(thops.nanmean(x.half(), dtype=torch.float64), torch.tensor(2.0).double())
    assert_same_numbers(thops.nanvar(x[:2]), torch.tensor(NAN))
    huge = torch.tensor([1.5e308, NAN, 1.5e308, -1.5e308, 1.5e308], dtype=torch.float64)
    assert thops.nanmean(huge.to(device)).item() == pytest.approx(0.75e308)
    assert thops.nanstd(huge.to(device)).item() == pytest.approx(1.5e308)
    with pytest.raises(RuntimeError, match=r"nanmean\(\): input has dtype Long"):
        thops.nanmean(x.long())


@each("ord", ORDS)
def test_vector_norm_and_its_gradient_are_torchs(device, ord):
    x = make((5, 6, 70), torch.float64)
    x[0], x[1, :, 3] = 0, 0
    leaf = x.to(device).requires_grad_()
    for dim in (2, (0, 1)):
        actual, expected = (
            f(leaf, ord, dim) for f in (thops.vector_norm, torch.linalg.vector_norm)
        )
        torch.testing.assert_close(actual, expected, rtol=1e-13, atol=0)
        if ord > 0:
            ours, theirs = (torch.autograd.grad(y.sum(), leaf)[0] for y in (actual, expected))
            torch.testing.assert_close(ours, theirs)
    for dtype in FLOATS[:3]:
        narrow = x.to(dtype)
        exact = torch.linalg.vector_norm(narrow.double(), ord, 2).to(dtype)
        result = thops.vector_norm(narrow.to(device), ord, 2).cpu()
        torch.testing.assert_close(result, exact, rtol=3 * torch.finfo(dtype).eps, atol=0)


@each("dtype", FLOATS)
def test_vector_norm_neither_overflows_nor_vanishes(device, dtype):
    info = torch.finfo(dtype)
    units = torch.tensor([[info.max / 8], [info.smallest_normal]], dtype=torch.float64)
    x = (units * torch.tensor([3, -4])).to(dtype)
    for ord, factor in [(2, 5), (3, 91 ** (1 / 3))]:
        expected = (units * factor).to(dtype)
        actual = thops.vector_norm(x.to(device), ord, 1, True).cpu()
        torch.testing.assert_close(actual, expected, rtol=3 * info.eps, atol=0)
        odd = torch.tensor([[INF, 1], [NAN, INF], [0, 0]], dtype=dtype, device=device)
        assert_same_numbers(thops.vector_norm(odd, ord, 1), torch.tensor([INF, NAN, 0]).to(dtype))


def test_vector_norm_refuses_what_torch_does():
    assert thops.vector_norm(torch.ones(0)).item() == 0
    with pytest.raises(RuntimeError, match="slices are empty, but the norm of ord inf"):
        thops.vector_norm(torch.ones(0), INF)
    with pytest.raises(RuntimeError, match="dtype is Half, but must hold the input's Float"):
        thops.vector_norm(torch.ones(3), dtype=torch.float16)
    with pytest.raises(RuntimeError, match="input has dtype Long"):
        thops.vector_norm(torch.ones(3).long())
