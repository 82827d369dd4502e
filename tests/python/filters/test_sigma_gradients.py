"""An argument that requires a gradient gets one, or the call raises an error."""

import pytest
import torch
from support import FLOATS, assert_same, each, make
from torch.autograd import gradcheck, gradgradcheck

import thops

BOTH_MODES = {"check_forward_ad": True, "check_batched_grad": True}


def sigma_of(numbers, device):
    return torch.tensor(numbers, dtype=torch.float64, device=device, requires_grad=True)


@each("dtype", FLOATS)
def test_a_tensor_gives_the_bits_of_its_numbers(dtype, device):
    x = make((2, 30, 64), dtype)
    for size, numbers in [(5, 1.3), ([4, 9], [0.7, 2.0]), (None, 1.1), (None, [0.6]), (61, 9.0)]:
        for sigma in (
            sigma_of(numbers, device),
            sigma_of(numbers, "cpu"),
            sigma_of(numbers, device).detach(),
        ):
            blurred = thops.gaussian_filter(x.to(device), size, sigma).detach()
            assert_same(blurred, thops.gaussian_filter(x, size, numbers))


@each("border", ["reflect", "constant"])
def test_the_gaussians_derivatives_by_sigma(border, device):
    x = make((2, 5, 6), torch.float64).to(device).requires_grad_()
    for size, numbers in [(5, 1.3), ([3, 4], [0.7, 2.0]), (None, [0.6])]:

        def blur(image, sigma, size=size):
            return thops.gaussian_filter(image, size, sigma, border=border, value=2)

        assert gradcheck(blur, (x, sigma_of(numbers, device)), **BOTH_MODES)
        assert gradgradcheck(blur, (x, sigma_of(numbers, device)), fast_mode=True)


@each("channels", [1, 3, 5])
def test_the_bilaterals_derivatives_by_its_sigmas(channels, device):
    x = make((channels, 4, 5), torch.float64).to(device).requires_grad_()
    for size, space in [(3, 1.3), ([2, 5], [0.7, 2.0]), ([4], [1.5])]:

        def blur(image, color, space, size=size):
            return thops.bilateral_filter(image, size, color, space, border="constant", value=0.5)

        sigmas = sigma_of(2.0, device), sigma_of(space, device)
        torch.testing.assert_close(blur(x, *sigmas), blur(x, 2.0, space))
        assert gradcheck(blur, (x, *sigmas), **BOTH_MODES, fast_mode=True)
    (first,) = torch.autograd.grad(blur(x, *sigmas).sum(), sigmas[0], create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        first.backward()


def sigma_calls(x):
    yield lambda s: thops.gaussian_filter(x, 5, s)
    yield lambda s: thops.gaussian_filter(x, 5, [1.0, s])
    yield lambda s: torch.ops.thops.gaussian_filter(x, [5, 5], s.expand(2))
    yield lambda s: thops.bilateral_filter(x, 3, s, 1.5)
    yield lambda s: thops.bilateral_filter(x, 3, 1.5, (s, 2))
    yield lambda s: thops.quantile(x, [0.1, s / 4], 1)


@each("dtype", [torch.float16, torch.float32])
def test_every_way_to_pass_a_tensor_keeps_its_gradient(dtype, device):
    x = make((1, 6, 7), dtype).to(device)
    for call, exact in zip(sigma_calls(x), sigma_calls(x.double()), strict=True):
        sigma = torch.tensor(1.25, device=device, requires_grad=True)
        (actual,) = torch.autograd.grad(call(sigma).float().square().sum(), sigma)
        above, below = (
            exact(sigma.detach().double() + step).square().sum() for step in (1e-5, -1e-5)
        )
        assert actual.item() == pytest.approx((above - below).item() / 2e-5, rel=0.02)


def test_transforms_over_sigmas(device):
    x = make((1, 6, 7), torch.float32).to(device)
    sigmas = torch.tensor([0.8, 1.6], device=device)
    for call in (
        lambda s: thops.gaussian_filter(x, 5, s),
        lambda s: thops.bilateral_filter(x, 3, s, s),
    ):
        slope = torch.func.grad(lambda s, call=call: call(s).square().sum())
        expected = torch.stack([slope(s) for s in sigmas])
        torch.testing.assert_close(torch.vmap(slope)(sigmas), expected)
        sigma = sigmas[0].clone().requires_grad_()
        torch.compile(call, backend="aot_eager", fullgraph=True)(sigma).square().sum().backward()
        torch.testing.assert_close(sigma.grad, expected[0])


@pytest.mark.gpu
def test_sigmas_on_a_gpu_are_read_by_a_graph():
    x, sigma = make((1, 20, 30), torch.float32).cuda(), torch.tensor(1.0, device="cuda")

    def blur(s):
        return thops.gaussian_filter(x, 5, s), thops.bilateral_filter(x, 3, s, 2)

    blur(sigma)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = blur(sigma)
    sigma.fill_(2)
    graph.replay()
    torch.testing.assert_close(results, blur(2))
    assert all(result.isnan().all() for result in blur(-sigma))


def test_what_cannot_have_a_gradient_says_so(device):
    x = torch.ones(1, 4, 4, device=device)
    one = torch.ones((), device=device, requires_grad=True)
    calls = [
        lambda: thops.box_filter(x, 3, border="constant", value=one),
        lambda: thops.var(x, correction=one),
        lambda: thops.gaussian_filter(x.byte(), 3, one),
        lambda: thops.bilateral_filter(x.int(), 3, one, 1),
        lambda: thops.correlate(x.byte(), one[None]),
        lambda: thops.separable_filter(x.short(), [one[None]]),
    ]
    for call in calls:
        with pytest.raises(RuntimeError, match="requires a gradient, but"):
            call()
        with torch.no_grad():
            call()


def test_bad_sigmas():
    x = torch.ones(1, 4, 4)
    with pytest.raises(RuntimeError, match="sigma is"):
        thops.gaussian_filter(x, 3, sigma_of(-1.0, "cpu"))
    with pytest.raises(RuntimeError, match=r"sigma has shape \[3\]"):
        thops.gaussian_filter(x, 3, torch.ones(3))
    with pytest.raises(RuntimeError, match="sigma_color is 0"):
        thops.bilateral_filter(x, 3, sigma_of(0.0, "cpu"), 1)
    with pytest.raises(TypeError, match="got no sigma"):
        thops.gaussian_filter(x, 3)
