"""What accelerate(sums=True) does to torch's layers."""

import pytest
import torch
from support import assert_same, each, make
from torch.nn import functional

import thops
from thops._strategies import watching

LAYERS = {
    "softmax": lambda library, x: library.softmax(x, 1),
    "log_softmax": lambda library, x: library.log_softmax(x, -1),
    "layer_norm": lambda library, x: library.layer_norm(x, x.shape[1:], x[0], x[1]),
    "rms_norm": lambda library, x: library.rms_norm(x, x.shape[1:], x[0]),
    "cross_entropy": lambda library, x: library.cross_entropy(
        x, torch.arange(len(x), device=x.device), ignore_index=1, label_smoothing=0.1
    ),
}


def logits(device, dtype=torch.float32):
    return make((3, 70_000), dtype).to(device)


def routed(call, **options):
    with thops.accelerate(**options), watching() as taken:
        result = call()
    return result, bool(taken)


@each("name", LAYERS)
def test_layers_are_routed_only_on_request(name, device):
    layer, x = LAYERS[name], logits(device).requires_grad_()
    assert not routed(lambda: layer(functional, x))[1]
    result, is_ours = routed(lambda: layer(functional, x), sums=True)
    assert is_ours == (name != "layer_norm" or device == "cuda")
    usual = layer(functional, x)
    assert_same(result.detach(), (layer(thops, x) if is_ours else usual).detach())
    gradient, _ = routed(lambda: torch.autograd.grad(result, x, usual.detach()), sums=True)
    torch.testing.assert_close(gradient, torch.autograd.grad(usual, x, usual), rtol=1e-3, atol=1e-3)
    with torch.inference_mode():
        assert_same(routed(lambda: layer(functional, x), sums=True)[0], result.detach())


@each("name", LAYERS)
def test_dtypes_under_autocast_and_strides_stay_torchs(name, device):
    layer = LAYERS[name]
    for x in (logits(device, torch.float16), logits(device).t().contiguous().t()):
        with torch.autocast(device, torch.float16):
            usual = layer(functional, x)
            result, _ = routed(lambda x=x: layer(functional, x), sums=True)
        assert (result.dtype, result.stride()) == (usual.dtype, usual.stride())
        torch.testing.assert_close(result, usual, rtol=1e-2, atol=1e-2)


def test_a_norm_down_columns_is_routed():
    x = make((512, 512), torch.float32)
    result, is_ours = routed(lambda: x.norm(dim=0), sums=True)
    assert is_ours
    assert_same(result, thops.vector_norm(x, 2, 0))


def test_errors_stay_torchs():
    x = logits("cpu")
    with thops.accelerate(sums=True):
        with pytest.raises(RuntimeError, match=r"^Expected weight to be of same shape"):
            functional.rms_norm(x, x.shape[1:], x)
        with pytest.raises(ValueError, match=r"^Expected input batch_size"):
            functional.cross_entropy(x, torch.zeros(2, dtype=torch.long))
        with pytest.raises(IndexError):
            functional.cross_entropy(x, torch.full((3,), 70_000))
