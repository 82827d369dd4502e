"""The operators take what torch's take."""

import numpy as np
import pytest
import torch
from support import FLOATS, NAN, assert_same, each, make, output_of, run_python
from support.families import REDUCTIONS
from support.operators import OPERATORS, as_tuple

import thops

X = make((3, 4, 5, 6), torch.float32, "few")


def test_small_cases(device):
    x = torch.tensor([[1, 2], [3, 4]], device=device)
    assert thops.sum(x, axis=1, keepdims=True).tolist() == [[3], [7]]
    found = thops.max(torch.tensor([[[1, 9], [5, 3]]], device=device), (1, 2))
    assert (found.values.tolist(), found.indices.tolist()) == ([9], [1])
    assert_same(thops.gaussian_filter(X.to(device), sigma=2), thops.gaussian_filter(X, None, 2))


@each("reduction", REDUCTIONS)
def test_numpys_names_and_numbers_as_dims(reduction):
    expected = reduction(X, 1, True)
    for dim in (np.int64(1), np.uint8(1), np.array(1), np.array([1]), [np.int32(1)], range(1, 2)):
        if reduction.name != "topk":
            assert_same(reduction(X, dim, np.True_), expected)
    if reduction.name not in ("min", "max", "topk"):
        assert_same(reduction(X, torch.tensor(1), True), expected)
    function, before = getattr(thops, reduction.name), reduction.before_dim
    keep = {} if reduction.name == "topk" else {"keepdims": True}
    assert_same(
        as_tuple(function(X, *before, axis=1, **keep)),
        as_tuple(function(X, *before, dim=1, **({"keepdim": True} if keep else {}))),
    )


@each("make_value", [np.array, lambda v: np.array(v)[()], lambda v: torch.from_numpy(np.array(v))])
def test_arrays_and_tensors_count_as_their_numbers(make_value):
    calls = [
        lambda v: thops.quantile(X, v([0.1, 0.5]), v(1)),
        lambda v: thops.nanquantile(X, v(0.3), v([0, 2])),
        lambda v: thops.topk(X, v(2), v(-1), v(False)),
        lambda v: thops.kthvalue(X, k=v(2)),
        lambda v: thops.var(X, correction=v(0.5)),
        lambda v: thops.gaussian_filter(X, v(5), v(1.5), border="constant", value=v(2.5)),
        lambda v: thops.gaussian_filter(X, v([3, 5]), v([1.0, 2.0])),
        lambda v: thops.bilateral_filter(X, [v(3), 3], v(1.5), v(2)),
        lambda v: thops.rank_filter(X, v(3), v(-2)),
        lambda v: thops.sobel(X, v(-1), v(3)),
        lambda v: thops.permute(X, v([3, 1, 0, 2])),
        lambda v: thops.transpose(X, v(0), v(2)),
        lambda v: thops.blake3(X, v(1), length=v(7)),
        lambda v: thops.fuse("x, k, flag -> x * k + flag")(X, v(2), v(True)),
    ]
    for call in calls:
        assert_same(as_tuple(call(make_value)), as_tuple(call(lambda plain: plain)))


def test_arrays_as_weights(device):
    taps, x = np.array([0.25, 0.5, 2])[::-1], X.to(device)
    expected = thops.correlate(X, torch.tensor([2, 0.5, 0.25]))
    assert_same(thops.correlate(x, taps), expected)
    assert_same(thops.separable_filter(x, [taps]), expected)


@each("dims", [(1, 2), (3, 0), (-1,), (0, 1, 2, 3), ()])
@each("reduction", [row for row in REDUCTIONS if row.name != "topk"])
def test_several_dims_are_those_dims_flattened(reduction, dims, device):
    ascending = sorted(dim % 4 for dim in dims or range(4))
    kept = [dim for dim in range(4) if dim not in ascending]
    x = X.to(device, copy=True).requires_grad_()
    expected = reduction(x.permute(*kept, *ascending).flatten(len(kept)), -1)
    for given in (x, x.detach()):
        assert_same(
            [part.detach() for part in reduction(given, dims)], [part.detach() for part in expected]
        )
    shape = [1 if dim in ascending else size for dim, size in enumerate(X.shape)]
    assert all(list(part.shape) == shape for part in reduction(x, dims, True))
    batched = torch.vmap(lambda each: reduction(each, dims))(x.detach()[None])
    assert_same([part[0] for part in batched], [part.detach() for part in expected])
    if reduction.has_gradient:
        gradients = (torch.autograd.grad(r[0].sum(), x) for r in (reduction(x, dims), expected))
        torch.testing.assert_close(*gradients)


def test_topk_puts_k_in_place_of_the_first_dim(device):
    values, indices = thops.topk(X.to(device), 7, (3, 1))
    expected = X.permute(0, 1, 3, 2).flatten(1, 2).sort(dim=1, descending=True, stable=True)
    assert_same((values, indices), (expected.values[:, :7], expected.indices[:, :7]))
    assert_same(torch.ops.thops.topk(X, 7, [1, 3]), (values, indices))


@each("dtype", [*FLOATS, torch.uint8, torch.int64])
@each("name", ["amin", "amax"])
def test_amin_and_amax_are_torchs(name, dtype, device):
    x = make((5, 6, 70), dtype, "few").requires_grad_(dtype.is_floating_point)
    for dims in ((), 1, (0, 2)):
        ours, theirs = getattr(thops, name)(x.to(device), dims), getattr(torch, name)(x, dims)
        assert_same(ours.detach(), theirs.detach())
        if dtype.is_floating_point:
            torch.testing.assert_close(*(torch.autograd.grad(r.sum(), x) for r in (ours, theirs)))


def test_amax_of_nans_and_of_nothing(device):
    x = torch.tensor([1, NAN, NAN], device=device, requires_grad=True)
    thops.amax(x).backward()
    assert x.grad.tolist() == [0, 0.5, 0.5]
    with pytest.raises(RuntimeError, match=r"amax.*input is empty"):
        thops.amax(x[:0])
    with pytest.raises(IndexError, match="non-zero size"):
        thops.amin(x[:0], 0)


@each("reduction", REDUCTIONS)
def test_symbolic_trace_of_reductions(reduction):
    def call(x):
        return getattr(thops, reduction.name)(x, *reduction.before_dim, dim=np.int64(2))

    assert_same(as_tuple(torch.fx.symbolic_trace(call)(X)), as_tuple(call(X)))


IN_THE_MODEL = ("permute", "correlate", "separable_filter")


@each("operator", [row for row in OPERATORS[len(REDUCTIONS) :] if row.name not in IN_THE_MODEL])
def test_symbolic_trace_of_the_others(operator):
    assert_same(as_tuple(torch.fx.symbolic_trace(lambda x: operator.call(x))(X)), operator(X))


def test_symbolic_trace_of_a_model():
    scale = thops.fuse(lambda x, k: (x * k,))

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(3))

        def forward(self, x, k):
            x = thops.separable_filter(thops.correlate(x, self.weight), [self.weight])
            best = thops.topk(thops.permute(x, (3, 2, 1, 0)), x.size(0) - 1, axis=-1)
            return thops.median(scale(best.values, k)[0], (0, 1)).indices

    assert_same(torch.fx.symbolic_trace(Model())(X, 2.5), Model()(X, 2.5))


@pytest.mark.parametrize(
    "call",
    [
        lambda: thops.sum(X.numpy()),
        lambda: thops.median([1, 2]),
        lambda: thops.sum(X, 1.5),
        lambda: thops.sum(X, "rows"),
        lambda: thops.sum(X, 2**70),
        lambda: thops.sum(X, dtype=np.float32),
        lambda: thops.sum(X, dim=1, axis=1),
        lambda: thops.mode(X, [0, None]),
        lambda: thops.topk(X, np.float32(1.5)),
        lambda: thops.quantile(X, "median"),
        lambda: thops.quantile(X, np.ones((2, 2))),
        lambda: thops.gaussian_filter(X, 2.5, 1),
        lambda: thops.gaussian_filter(X, 3, "wide"),
        lambda: thops.box_filter(X, None),
        lambda: thops.box_filter(X, 3, border=None),
        lambda: thops.correlate(X, "edges"),
        lambda: thops.separable_filter(X, [1, 2]),
        lambda: thops.permute(X, 1),
        lambda: thops.blake3(X, context=3),
        lambda: thops.fuse("x -> x")(X, out=3),
    ],
)
def test_a_wrong_type_gets_one_line(call):
    with pytest.raises(TypeError, match=r"^thops::\w+\(\): [^\n]*$") as caught:
        call()
    assert "pybind" not in str(caught.value).lower()


def test_the_version():
    printed = output_of(run_python("from thops._command import main; main()", "--version"))
    assert printed == f"thops {thops.__version__}\n"
    assert thops.__version__[0].isdigit()
