import pytest
import torch
from support import FLOATS, NAN, assert_same, each, make, windows
from support.windows import BORDERS

import thops


def assert_within_bound(result, expected, x, note=None):
    """The documented bound, without its allowance for long sums."""
    bound = 32 * torch.finfo(result.dtype).eps * max(x.abs().max().item(), 1)
    torch.testing.assert_close(result.cpu().double(), expected, rtol=0, atol=bound, msg=note)


@each("channels", [1, 2, 3, 4, 5, 9])
@each("dtype", [torch.float32, torch.float64])
def test_channels_shapes_and_borders(dtype, channels, device):
    cases = [
        ((1,), [3]),
        ((3000,), [6]),
        ((37, 70), [5, 5]),
        ((4, 5), [13, 8]),
        ((5, 9, 12), [3, 2, 5]),
    ]
    for shape, size in cases:
        x = make((2, channels, *shape), dtype)
        sigmas = (0.8 * channels, [1.5, 2.0, 0.9][: len(size)])
        for border in BORDERS:
            result = thops.bilateral_filter(x.to(device), size, *sigmas, border=border, value=0.5)
            expected = windows.bilateral(x, size, *sigmas, border, 0.5)
            assert_within_bound(result, expected, x, f"{shape} {border}")


def test_a_window_too_large_for_any_tile(device):
    x = make((3, 3, 4), torch.float64)
    result = thops.bilateral_filter(x.to(device), [4001, 5], 2.0, 3.0)
    assert_within_bound(result, windows.bilateral(x, [4001, 5], 2.0, 3.0), x)


@each("border", ["reflect", "replicate", "circular", "constant"])
@each("channels", [1, 3])
def test_agrees_with_kornia(channels, border, device):
    kornia = pytest.importorskip("kornia")
    x = make((2, channels, 20, 31), torch.float64).requires_grad_()
    expected = kornia.filters.bilateral_blur(x, (5, 7), 0.9, (1.5, 2.5), border, "l1")
    result = thops.bilateral_filter(x.to(device), (5, 7), 0.9, (1.5, 2.5), border=border).cpu()
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(y.square().sum(), x) for y in (result, expected))
    )


@each("dtype", [*FLOATS[:2], torch.uint8, torch.int8, torch.int16, torch.int32])
def test_other_dtypes_round_the_working_types_result(dtype, device):
    x = make((3, 20, 40), dtype).to(device)
    sigma = x.double().std().item()
    exact = thops.bilateral_filter(x.double() if dtype == torch.int32 else x.float(), 5, sigma, 2)
    assert_same(
        thops.bilateral_filter(x, 5, sigma, 2),
        (exact if dtype in FLOATS else exact.round()).to(dtype),
    )


def test_reported_cases(device):
    x = torch.tensor([[0.0, 2]], device=device, requires_grad=True)
    result = thops.bilateral_filter(x, [3], 1, 1, border="replicate")
    assert result[0].tolist() == pytest.approx([0.097222, 1.902778], abs=1e-6)
    gradient = torch.autograd.grad(result[0, 0], x)[0]
    assert gradient[0].tolist() == pytest.approx([1.136380, -0.136380], abs=1e-6)
    fours = torch.full((1, 33, 2, 2), 4.0, device=device)
    assert_same(thops.bilateral_filter(fours, 3, 1, 1), fours)


def test_extreme_sigmas(device):
    x = make((2, 9, 40), torch.float32).to(device)
    torch.testing.assert_close(thops.bilateral_filter(x, 5, 1e-300, 2), x)
    torch.testing.assert_close(thops.bilateral_filter(x, 5, 2, 1e-300), x)
    torch.testing.assert_close(
        thops.bilateral_filter(x, 5, float("inf"), 2), thops.gaussian_filter(x, 5, 2)
    )


def test_a_nan_spoils_only_its_windows(device):
    x = torch.ones(3, 20, 40, device=device)
    x[1, 9, 30] = NAN
    expected = torch.zeros_like(x, dtype=torch.bool)
    expected[:, 8:11, 28:33] = True
    assert torch.equal(thops.bilateral_filter(x, (3, 5), 1, 1).isnan(), expected)


@each("border", BORDERS)
@each("channels", [1, 3, 6])
def test_both_derivatives_are_the_oracles(channels, border, device):
    for shape, size in [((3,), [10]), ((20, 70), [4, 5]), ((3, 4, 5), [3, 2, 7])]:
        x, vector = (make((2, channels, *shape), torch.float64, seed=seed) for seed in (0, 1))

        def ours(t, size=size):
            return thops.bilateral_filter(
                t.to(device), size, channels, 1.5, border=border, value=0.5
            ).cpu()

        def theirs(t, size=size):
            return windows.bilateral(t, size, channels, 1.5, border, 0.5)

        torch.testing.assert_close(*(torch.func.vjp(f, x)[1](vector) for f in (ours, theirs)))
        torch.testing.assert_close(*(torch.func.jvp(f, (x,), (vector,)) for f in (ours, theirs)))
        single = torch.func.vjp(ours, x.float())[1](vector.float())[0]
        torch.testing.assert_close(
            single.double(), torch.func.vjp(theirs, x)[1](vector)[0], rtol=1e-4, atol=1e-4
        )


def test_a_second_derivative_is_refused(device):
    x = make((1, 4, 5), torch.float64).to(device)

    def loss(t):
        return thops.bilateral_filter(t, 3, 1, 1).square().sum()

    for second in (torch.func.jacrev, torch.func.jacfwd):
        with pytest.raises(NotImplementedError, match="second derivatives are not supported"):
            second(torch.func.grad(loss))(x)


def test_bad_sigmas_or_no_channels(device):
    x = torch.ones(1, 4, 5, device=device)
    for arguments, message in [
        ((x, 3, 0, 1), "sigma_color is 0"),
        ((x, 3, NAN, 1), "sigma_color is nan"),
        ((x, 3, 1, 0), r"sigma_space is \[0\]"),
        ((x, 3, 1, [1, 1, 1]), "the window's 2 dims"),
        ((x[0], 3, 1, 1), "at least 3 for a 2-dim window and channels"),
    ]:
        with pytest.raises(RuntimeError, match=rf"bilateral_filter\(\): .*{message}"):
            thops.bilateral_filter(*arguments)
