"""What accelerate() does to torch's sorts, scans, histograms and folds."""

import pytest
import torch
from support import NAN, assert_same, each, layouts, make, to_device
from support.operators import as_tuple

import thops
from thops._strategies import watching

EXACT = {
    "sort": lambda x: torch.sort(x, dim=1, descending=True, stable=True),
    "argsort": lambda x: x.argsort(dim=0, stable=True),
    "msort": torch.msort,
    "unique": lambda x: x.unique(return_inverse=True, return_counts=True),
    "unique rows": lambda x: x.sign()[..., :2].unique(
        dim=1, return_inverse=True, return_counts=True
    ),
    "cummax": lambda x: x.flatten().cummax(-1),
    "cummin": lambda x: x.contiguous().cummin(0),
    "cumsum of a mask": lambda x: (x > 0).cumsum(1),
    "cumprod of integers": lambda x: (x.int() | 1).cumprod(1, dtype=torch.int32),
    "bincount": lambda x: x.abs().long().flatten().repeat(440).bincount(minlength=9),
    "histc": lambda x: x.histc(16, -2, 2),
    "histc of the whole range": lambda x: x.histc(7),
    "histogram": lambda x: x.cpu().histogram(11),
}
ROUNDED = {
    "cumsum": lambda library, x: library.cumsum(x, 1),
    "cumprod": lambda library, x: library.cumprod(x, 0, dtype=torch.float64),
    "sum": lambda library, x: library.sum(x),
    "mean": lambda library, x: library.mean(x, (0, 2), True),
    "var": lambda library, x: library.var(x, 1),
    "std": lambda library, x: library.std(x, 2, correction=0),
    "bincount": lambda library, x: library.bincount((x > 0).long().flatten(), x.flatten()),
}


def accelerated(call, **options):
    """The results, and whether they are ours."""
    with thops.accelerate(**options), watching() as taken:
        results = as_tuple(call())
    return results, bool(taken)


@each("name", EXACT)
def test_exact_operators_give_torchs_results_and_strides(name, device):
    x = make((4, 400, 6), torch.float32, "few")
    for view in (x, *layouts(x), x[:1].expand(4, 400, 6)):
        placed = to_device(view, device)
        usual = as_tuple(EXACT[name](placed))
        results, is_ours = accelerated(lambda placed=placed: EXACT[name](placed))
        assert is_ours
        assert_same(results, usual)
        if "unique" not in name:
            assert [part.stride() for part in results] == [part.stride() for part in usual]


@each("name", ROUNDED)
def test_floats_are_added_in_our_order_only_on_request(name, device):
    x = make((4, 700, 6), torch.float32).to(device)
    assert not accelerated(lambda: ROUNDED[name](torch, x))[1]
    assert not accelerated(lambda: ROUNDED[name](torch, x), enabled=False, sums=True)[1]
    results, is_ours = accelerated(lambda: ROUNDED[name](torch, x), sums=True)
    assert is_ours
    assert_same(results, [ROUNDED[name](thops, x.cpu())])
    torch.testing.assert_close(results[0], ROUNDED[name](torch, x), rtol=1e-4, atol=1e-3)


def test_calls_that_torch_wins_stay_with_it(device):
    assert not accelerated(lambda: torch.ones(5, 900, device=device).unique(dim=0))[1]
    wide = torch.ones(300, 900, device=device)
    assert accelerated(lambda: wide.unique(dim=0))[1] == (device == "cpu")
    columns = torch.ones(3, 2**15, device=device)
    assert accelerated(lambda: columns.cummax(0))[1] == (device == "cpu")


def test_sums_are_undone_with_their_call():
    def routes_sums():
        with watching() as taken:
            torch.ones(3).cumsum(0)
        return bool(taken)

    with thops.accelerate(sums=True):
        with thops.accelerate():
            assert not routes_sums()
        assert routes_sums()
    with thops.accelerate():
        assert not routes_sums()
    with pytest.raises(TypeError, match="sums is a int"):
        thops.accelerate(sums=1)


def test_gradients_stay_torchs(device):
    x = make((5, 40), torch.float64).to(device).requires_grad_()

    def gradient():
        total = x.T.sort(0).values.cumsum(0).square().mean() + x.cummax(1).values.var()
        return torch.autograd.grad(total + x.cumprod(0).sum(), x)

    expected = gradient()
    with thops.accelerate(sums=True):
        torch.testing.assert_close(gradient(), expected)


def test_torch_keeps_its_nans_errors_and_warnings(device):
    x = torch.tensor([NAN, 1, NAN], device=device).repeat(2000)
    with thops.accelerate(sums=True):
        assert len(x.unique()) == 4001
        for call in (
            lambda: x.histc(4, 2, 1),
            lambda: x.sum((0, 0)),
            lambda: x.bincount(),
            lambda: x.new_full([2**22], -1).long().bincount(),
            lambda: x.sort(1),
        ):
            with pytest.raises((RuntimeError, IndexError)) as caught:
                call()
            assert "thops" not in str(caught.value)
        with pytest.warns(UserWarning, match="degrees of freedom"):
            x[:1].var()
