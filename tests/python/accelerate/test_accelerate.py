"""thops.accelerate(). test_opinfo.py also runs torch's own samples with it on."""

import contextlib
import os
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import DTYPES, assert_same, each, make, output_of, run_python
from torch.utils._python_dispatch import TorchDispatchMode

import thops

CALLS = {
    "mode": lambda library, x: library.mode(x, 1),
    "median": lambda library, x: library.median(x, 1, True),
    "nanmedian": lambda library, x: library.nanmedian(x, 0),
    "median of all": lambda library, x: (library.median(x), library.nanmedian(x)),
    "kthvalue": lambda library, x: library.kthvalue(x, 3),
    "topk": lambda library, x: library.topk(x, 4, largest=False),
    "quantile": lambda library, x: (
        library.quantile(x, 0.3, 1),
        library.quantile(x, x.new_tensor([0.2, 0.9])),
    ),
    "nanquantile": lambda library, x: (library.nanquantile(x, 0.3),),
}
every = each("name", CALLS)


def is_routed(call, besides=None):
    with (
        thops.accelerate(),
        torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile,
    ):
        call()
    return any(e.name.startswith("thops::") and e.name != besides for e in profile.events())


def limit_on(device, measured):
    """A GPU that we have not measured takes a quarter of Hopper's range, and at least 8."""
    if device == "cpu":
        return measured
    is_hopper = torch.cuda.get_device_capability() == (9, 0)
    is_capped = int(os.environ.get("THOPS_MAX_ARCHITECTURE", "90")) < 90
    return measured if is_hopper and not is_capped else max(8, measured // 4)


def test_importing_changes_nothing():
    code = """
import torch
def tables():
    return [torch._C._dispatch_dump_table("aten::" + name) for name in ("mode", "topk", "quantile")]
before = tables()
import thops
print(tables() == before, thops.is_accelerated())
thops.accelerate()
print(torch.tensor([8, 5, 1, 8, 5]).mode().indices.item())
"""
    process = run_python(code)
    assert output_of(process) == "True False\n1\n"
    assert "Overriding" not in process.stderr


def test_it_nests_and_can_be_undone():
    x = torch.tensor([8, 5, 1, 8, 5])
    usual = x.mode().indices
    assert usual != 1
    handle = thops.accelerate()
    with contextlib.suppress(KeyError), thops.accelerate(False):
        assert x.mode().indices == usual
        raise KeyError
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(x.mode).result().indices == 1
    handle.undo()
    assert not thops.is_accelerated()
    assert x.mode().indices == usual
    with thops.accelerate():
        handle.undo()
        assert thops.is_accelerated()
    with pytest.raises(TypeError, match="must be a bool"):
        thops.accelerate(lambda: None)


@every
def test_torch_gives_our_results_in_its_own_types(name, device):
    x = make((6, 50), torch.float32, "few").to(device)
    usual = CALLS[name](torch, x)
    for mode in (contextlib.nullcontext, torch.inference_mode):
        with mode():
            assert is_routed(lambda: CALLS[name](torch, x))
            with thops.accelerate():
                result = CALLS[name](torch, x)
        assert_same(result, CALLS[name](thops, x))
        assert type(result) is type(usual)
        assert [part.stride() for part in result] == [part.stride() for part in usual]
        if name != "mode":  # torch breaks its ties by device
            torch.testing.assert_close(result[0], usual[0])


@every
def test_gradients_and_transforms_stay_torchs(name, device):
    x = make((3, 6, 32), torch.float64).to(device)

    def loss(t):
        return CALLS[name](torch, t)[0].square().sum()

    def everything():
        leaf = x[0].clone().requires_grad_()
        (first,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
        torch.compiler.reset()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            batched = torch.vmap(torch.func.grad(loss))(x)
        return (
            first,
            torch.autograd.grad(first.sum(), leaf),
            batched,
            torch.compile(loss, backend="aot_eager")(leaf),
        )

    expected = everything()
    with thops.accelerate():
        torch.testing.assert_close(everything(), expected)


def test_a_median_of_all_still_shares_its_gradient_between_ties():
    x = torch.tensor([1.0, 2, 2, 3], requires_grad=True)
    with thops.accelerate():
        x.median().backward()
    assert x.grad.tolist() == [0, 0.5, 0.5, 0]


@pytest.mark.skipif(
    not hasattr(torch.Tensor, "refine_names"), reason="this torch has no named dims"
)
@pytest.mark.filterwarnings("ignore:Named tensors")
def test_named_dims_survive():
    with thops.accelerate():
        assert torch.ones(2, 3, names=("row", "column")).median(1).values.names == ("row",)


def test_export_sees_torchs_operators():
    class Model(torch.nn.Module):
        def forward(self, x):
            return x.kthvalue(3, 1).values + x.median(1).values

    x = make((4, 9), torch.float32)
    with thops.accelerate():
        program = torch.export.export(Model(), (x,)).run_decompositions()
    assert "thops" not in str(program.graph)
    torch.testing.assert_close(program.module()(x), Model()(x))


def test_a_dispatch_mode_sees_torchs_quantile():
    namespaces = set()

    class Watcher(TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            namespaces.add(op.namespace)
            return op(*args, **kwargs or {})

    with thops.accelerate(), Watcher():
        torch.ones(4, 9).quantile(0.3, 1)
    assert namespaces == {"aten"}


def outcome(call):
    try:
        result = call()
    except Exception as error:
        return type(error), str(error)
    return [(part.dtype, part.shape) for part in ([result] if torch.is_tensor(result) else result)]


@every
def test_the_same_inputs_are_refused_in_the_same_words(name, device):
    x = torch.ones(6, 32, device=device)
    inputs = [x.to(dtype) for dtype in [*DTYPES, torch.complex64, torch.uint16]]
    inputs += [
        x[0],
        x[0, 0],
        x[:, :2],
        x[:0],
        x[:, :0],
        x.to_sparse(),
        x.to("meta"),
        *(x.view(6, *[1] * (rank - 2), 32) for rank in (24, 25, 26)),
    ]
    for given in inputs:
        expected = outcome(lambda given=given: CALLS[name](torch, given))
        with thops.accelerate():
            assert outcome(lambda given=given: CALLS[name](torch, given)) == expected


@every
def test_inputs_near_torchs_limit_of_dims_stay_with_torch(name):
    for rank in (20, 21, 24, 25):
        x = torch.ones(6, 9, *[1] * (rank - 3), 32)
        # torch's own quantile sorts a flattened input, which is rightly routed.
        assert is_routed(lambda x=x: CALLS[name](torch, x), besides="thops::sort") == (rank == 20)


def test_bad_arguments_get_torchs_errors(device, deterministic):
    x = torch.ones(5, device=device)
    for call in [
        lambda: x.topk(6),
        lambda: x.kthvalue(0),
        lambda: x.median(0),
        lambda: x.quantile(1.5),
        lambda: x.quantile(0.5, interpolation="cubic"),
        lambda: x.quantile(x.double()),
        lambda: x.quantile(x[None]),
        lambda: x[:1].expand(2**24 + 1).quantile(0.5),
    ]:
        expected = outcome(call)
        with thops.accelerate():
            assert outcome(call) == expected


@each("interpolation", ["lower", "higher", "nearest", "midpoint"])
def test_quantiles_step_where_torchs_do(interpolation, device):
    x = make((101,), torch.float32).to(device)
    for q in [*(i / 200 for i in range(201)), torch.linspace(0, 1, 11, device=device)]:
        for function in (torch.quantile, torch.nanquantile):
            expected = function(x, q, interpolation=interpolation)
            with thops.accelerate():
                torch.testing.assert_close(function(x, q, interpolation=interpolation), expected)
    assert is_routed(lambda: x.quantile(0.5, interpolation=interpolation))


@each(
    ("where", "shape", "dtype", "is_sorted", "largest_k"),
    [
        ("cpu", (8, 4), torch.int64, False, 1),
        ("cpu", (8, 128), torch.int64, False, 16),
        ("cpu", (9, 128), torch.float32, False, 32),
        ("cpu", (9, 128), torch.int64, False, 8),
        *(
            pytest.param("cuda", *case, marks=pytest.mark.gpu)
            for case in [
                ((1, 1 << 24), torch.uint8, False, 1 << 19),
                ((2, 32768), torch.float32, False, 2048),
                ((2, 64), torch.float32, False, 8),
            ]
        ),
    ],
)
def test_a_slower_topk_stays_with_torch(where, shape, dtype, is_sorted, largest_k):
    x = torch.ones(shape, dtype=dtype, device=where)
    k = limit_on(where, largest_k)
    assert is_routed(lambda: x.topk(k, sorted=is_sorted))
    assert not is_routed(lambda: x.topk(k + 1, sorted=is_sorted))


def test_no_sorted_topk_and_no_count_of_quantiles_stays_with_torch(device):
    x = torch.ones(65536, device=device)
    assert is_routed(lambda: x.topk(limit_on(device, len(x))))
    assert is_routed(lambda: x.quantile(x))
