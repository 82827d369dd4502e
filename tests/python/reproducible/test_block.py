"""What a reproducible block refuses, reports and restores."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import assert_same, make, output_of, run_python
from torch.utils.checkpoint import checkpoint

import thops


def test_an_unknown_operator_is_named(device):
    x = torch.eye(3, device=device)
    with thops.reproducible():
        with pytest.raises(thops.NotReproducibleError, match=r"aten::lgamma is not known"):
            x.lgamma()
        with pytest.raises(thops.NotReproducibleError, match=r"aten::mul.Tensor of torch.complex"):
            torch.complex(x, x) * 2
        with pytest.raises(thops.NotReproducibleError, match=r"aten::mm of torch.complex"):
            torch.complex(x, x) @ torch.complex(x, x)


def test_an_unknown_backward_pass_is_named(device):
    result = torch.ones(3, device=device, requires_grad=True).lgamma().sum()
    with thops.reproducible(), pytest.raises(thops.NotReproducibleError, match="aten::digamma"):
        result.backward()


def test_another_librarys_operator_is_unknown():
    @torch.library.custom_op("thops_tests::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return 2 * x

    with thops.reproducible(), pytest.raises(thops.NotReproducibleError, match="thops_tests::"):
        double(torch.ones(1))


def test_an_operator_without_tensors_passes():
    @torch.library.custom_op("thops_tests::version", mutates_args=())
    def version() -> int:
        return 3

    with thops.reproducible():
        assert version() == 3


def test_a_lenient_block_runs_and_counts_them(device):
    x = torch.rand(3, device=device, requires_grad=True)
    with thops.reproducible(strict=False) as report:
        assert str(report) == "Every operator was reproducible."
        result = x.lgamma() + x.lgamma()
        x.i0().exp()
        result.sum().backward()
    assert_same(result.detach(), 2 * x.detach().lgamma())
    assert report.unknown == {"aten::lgamma": 2, "aten::digamma": 2, "aten::i0": 1}
    assert "2 aten::lgamma" in str(report)


def test_blocks_nest_and_draw_alike():
    with thops.reproducible() as outer:
        torch.manual_seed(0)
        expected = torch.rand(5)
        with thops.reproducible(strict=False) as inner:
            torch.manual_seed(0)
            assert_same(torch.rand(5), expected)
            expected.lgamma()
        with pytest.raises(thops.NotReproducibleError):
            expected.lgamma()
    assert outer.unknown == inner.unknown == {"aten::lgamma": 1}


def test_strict_must_be_a_bool():
    with pytest.raises(TypeError, match="strict is a str"), thops.reproducible(strict="no"):
        pass


def test_nothing_stays_changed_after_an_error():
    x = make((300, 700), torch.float32)
    usual = x @ x.T
    optimizer = torch.optim.SGD([x.clone().requires_grad_()])
    with pytest.raises(ZeroDivisionError), thops.reproducible():
        optimizer.step(lambda: 1 / 0)
    assert optimizer.param_groups[0]["foreach"] is None
    assert torch.backends.mha.get_fastpath_enabled()
    assert_same(x @ x.T, usual)
    assert x.lgamma().shape == x.shape


def test_a_block_belongs_to_its_thread():
    x = make((40, 700), torch.float32)
    both_inside = threading.Barrier(2)

    @thops.reproducible()
    def product(_):
        both_inside.wait()
        return x @ x.T

    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(product, range(2)):
            assert_same(result, thops.matmul(x, x.T))
        with thops.reproducible():
            assert pool.submit(x.lgamma).result().shape == x.shape
    assert torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize("is_reentrant", [False, True])
def test_a_checkpoint_draws_its_dropout_again(device, is_reentrant):
    @thops.reproducible()
    def gradient(wrap):
        torch.manual_seed(0)
        layer = torch.nn.TransformerEncoderLayer(16, 2, 32, dropout=0.3).to(device)
        x = torch.randn(5, 2, 16, device=device, requires_grad=True)
        wrap(layer, x).square().sum().backward()
        return x.grad

    assert_same(
        gradient(lambda layer, x: checkpoint(layer, x, use_reentrant=is_reentrant)),
        gradient(lambda layer, x: layer(x)),
    )


def test_acceleration_and_deterministic_algorithms_change_nothing(device, deterministic):
    x = make((300, 1000), torch.float32).to(device)

    @thops.reproducible()
    def compute():
        return torch.nn.functional.layer_norm(x, [1000]).softmax(1).cumsum(0).median(1).values

    expected = compute()
    with thops.accelerate(sums=True):
        assert_same(compute(), expected)


def test_function_transforms(device):
    x, weight = (make(shape, torch.float32).to(device) for shape in [(4, 300), (7, 300)])

    def loss(weight, row):
        return torch.nn.functional.linear(row, weight).tanh().sum()

    with thops.reproducible():
        each = torch.vmap(torch.func.grad(loss), (None, 0))(weight, x)
        assert_same(each[1], torch.func.grad(loss)(weight, x[1]))


def test_a_compiled_function_runs_as_it_is_written():
    x = make((9, 700), torch.float32)
    with thops.reproducible():
        actual = torch.compile(lambda x: (x @ x.T).exp().sum(1), backend="eager")(x / 30)
        assert_same(actual, ((x / 30) @ (x / 30).T).exp().sum(1))


def test_meta_tensors_pass():
    with thops.reproducible(), torch.device("meta"):
        assert torch.nn.Conv2d(3, 4, 3)(torch.randn(1, 3, 9, 9)).lgamma().shape == (1, 4, 7, 7)


@pytest.mark.long
def test_torchs_samples_of_every_operator(device, pytestconfig):
    pytest.importorskip("expecttest")
    code = "import sys; from support.reproducible_opinfo import main; main(*sys.argv[1:])"
    is_thorough = pytestconfig.getoption("--thorough")
    # A GPU's time goes to compiling kernels, which several processes can share.
    shares = 1 if device == "cpu" else min(8, torch.get_num_threads() * 2)
    runs = [
        (dtype, share)
        for dtype in ["float32"] + ["bfloat16", "int64"] * (is_thorough and device != "cpu")
        for share in range(shares)
    ]
    with ThreadPoolExecutor(shares) as pool:
        done = pool.map(
            lambda run: run_python(code, device, run[0], 30 if is_thorough else 3, run[1], shares),
            runs,
        )
        reports = [json.loads(output_of(each).splitlines()[-1]) for each in done]
    assert [report["failures"] for report in reports if report["failures"]] == []
    assert sum(len(report["passed"]) for report in reports) > 480
