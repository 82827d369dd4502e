import pytest
import torch
from support import assert_same, make

import thops


def test_out_is_resized_filled_and_returned(device):
    x = make((3, 8), torch.float32, "few").to(device)
    out = (x.new_empty(0), x.new_empty(0, dtype=torch.int64))
    result = thops.mode(x, out=out)
    assert result.values is out[0]
    assert result.indices is out[1]
    assert_same(out, thops.mode(x))


def test_out_may_be_the_input(device):
    x = torch.tensor([[3.0], [1]], device=device)
    thops.kthvalue(x, 1, 0, True, out=(x, x.new_empty(0, dtype=torch.int64)))
    assert x.tolist() == [[1]]


@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "min", "max", "argmin", "median"])
def test_out_of_a_single_result(device, name):
    x = make((3, 8), torch.float32).to(device)
    expected = getattr(thops, name)(x)
    out = torch.zeros_like(expected)
    assert getattr(thops, name)(x, out=out) is out
    assert_same(out, expected)


def test_a_refused_out_is_untouched():
    out = (torch.full((3,), 7.0), torch.zeros(3, dtype=torch.int32))
    with pytest.raises(RuntimeError, match=r"out has dtype torch\.int32 on cpu, but must have"):
        thops.mode(torch.ones(3, 8), out=out)
    assert out[0].tolist() == [7, 7, 7]


def test_out_refuses_gradients_and_the_wrong_count():
    out = (torch.empty(0), torch.empty(0, dtype=torch.int64))
    with pytest.raises(RuntimeError, match="automatic differentiation"):
        thops.mode(torch.ones(3, requires_grad=True), out=out)
    with pytest.raises(TypeError, match="out must be 2 tensor"):
        thops.mode(torch.ones(3), out=out[:1])
