"""`magnitude=` and lists of tensors act as `abs` and `cat` would, without their copies."""

from functools import partial
from random import Random

import pytest
import torch
from support import (
    DTYPES,
    FLOATS,
    NAN,
    ONE_PER_WIDTH,
    assert_same,
    assert_same_numbers,
    each,
    make,
    oracles,
    peak_memory,
)
from support.strategies import all_strategies
from torch.autograd import gradcheck, gradgradcheck

import thops
from thops._bench.inputs import log_uniform
from thops._strategies import watching

CALLS = [
    thops.median,
    thops.nanmedian,
    partial(thops.kthvalue, k=3),
    partial(thops.topk, k=4),
    partial(thops.topk, k=4, largest=False),
    partial(thops.quantile, q=0.3),
    partial(thops.nanquantile, q=[0.1, 0.52, 0.9]),
]
every_call = pytest.mark.parametrize(
    "call", CALLS, ids=lambda call: getattr(call, "func", call).__name__
)


def parts(result):
    return [result] if isinstance(result, torch.Tensor) else list(result)


def assert_same_results(actual, expected, note=""):
    for a, e in zip(parts(actual), parts(expected), strict=True):
        assert_same_numbers(a, e, note)


def magnitudes(x):
    return x.abs() if x.is_signed() else x


def joined(pieces):
    return torch.cat([piece.reshape(-1) for piece in pieces])


def cut_up(x, seed):
    """Pieces in memory of their own, at odd addresses. Some are empty."""
    random = Random(seed)
    cuts = sorted(log_uniform(random, 1, len(x)) for _ in range(log_uniform(random, 1, 40)))
    return [torch.cat([x[:1], piece])[1:] for piece in x.tensor_split(cuts)]


@each("dtype", [*DTYPES, torch.uint16])
def test_magnitudes_along_any_dims(dtype, device):
    x = make((5, 6, 7), dtype, "few" if dtype == torch.uint16 else "special").to(device)
    for call in CALLS:
        for dim in [{}, {"dim": 0}, {"dim": -1}, {"dim": (0, 2)}]:
            for keepdim in [{}, {"keepdim": True}][: 1 + (getattr(call, "func", 0) != thops.topk)]:
                expected = call(magnitudes(x), **dim, **keepdim)
                assert_same_results(call(x, **dim, **keepdim, magnitude=True), expected, call)


def test_the_magnitude_of_the_lowest_integer_is_itself_as_in_torch(device):
    x = torch.tensor([-128, -127, 5], dtype=torch.int8, device=device)
    assert thops.topk(x, 3, magnitude=True).values.tolist() == [127, 5, -128]


def test_a_magnitude_of_zero_has_no_sign(device):
    x = torch.tensor([-0.0, -0.0, -3.0], device=device)
    assert not thops.median(x, magnitude=True).signbit()


@each("dtype", ONE_PER_WIDTH)
@each("kind", ["random", "special", "sorted"])
@each("length", [40, 5000, 300_001])
def test_a_list_counts_as_its_concatenation(length, kind, dtype, device):
    x = make((length,), dtype, kind)
    pieces = cut_up(x.to(device), length)
    for call in CALLS:
        assert_same_results(call(pieces), call(x), call)
        assert_same_results(call(pieces, magnitude=True), call(magnitudes(x)), call)
    k, q = length // 3, [i / 40 for i in range(41)]
    for strategy in all_strategies(device):
        if strategy.split("/")[1] in ("select", "topk"):
            with watching(strategy):
                results = (
                    thops.kthvalue(pieces, k),
                    thops.topk(pieces, k),
                    thops.nanquantile(pieces, q),
                )
            assert_same(results[0], oracles.at_ranks(x, 0, k - 1), strategy)
            assert_same(results[1], oracles.topk(x, k, 0, True), strategy)
            assert_same_numbers(results[2], thops.nanquantile(x, q), strategy)


def test_pieces_may_have_any_shape_strides_and_dtype(device):
    weight = make((8, 9, 10, 11), torch.float16).to(device)
    pieces = [
        weight.contiguous(memory_format=torch.channels_last),
        make((70, 3), torch.float32).to(device).T,
        torch.tensor(7, device=device),
        weight[:0],
        weight[0, 0, 0].expand(5, 11),
    ]
    for call in CALLS:
        assert_same_results(call(pieces), call(joined(pieces)), call)
        assert_same_results(call(pieces[:1]), call(weight.view(-1)), call)


def test_the_pruning_threshold_of_a_model(device):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(70, 91), torch.nn.Conv2d(3, 5, 3)).to(device)
    expected = joined(model.parameters()).abs().kthvalue(3000).values
    assert thops.kthvalue(model.parameters(), 3000, magnitude=True).values == expected
    assert thops.kthvalue(model.state_dict().values(), 3000, magnitude=True).values == expected
    assert torch.ops.thops.kthvalue(list(model.parameters()), 3000, magnitude=True)[0] == expected


def test_keepdim_and_out_treat_a_list_as_one_dim():
    pieces = [torch.tensor([[3.0, -1.0]]), torch.tensor([2.0])]
    assert thops.median(pieces, keepdim=True).tolist() == [2]
    assert thops.quantile(pieces, [0, 1], keepdim=True).tolist() == [[-1], [3]]
    out = torch.empty(1), torch.empty(1, dtype=torch.int64)
    thops.kthvalue(pieces, 1, keepdim=True, out=out, magnitude=True)
    assert [part.tolist() for part in out] == [[1], [1]]
    assert thops.median([torch.ones(0), torch.ones(2, 0)]).isnan()


@each("dtype", FLOATS)
def test_gradients_are_those_of_abs_and_cat(dtype, device):
    x = make((6000,), dtype, "half_zero").to(device)
    pieces = [piece.requires_grad_(i != 1) for i, piece in enumerate(cut_up(x, 3))]
    wanted = [piece for piece in pieces if piece.requires_grad]

    def gradients(result):
        values = parts(result)[0]
        return torch.autograd.grad(values, wanted, make(values.shape, dtype).to(device))

    for call in CALLS:
        assert_same(gradients(call(pieces)), gradients(call(joined(pieces))), call)
        assert_same(gradients(call(pieces, magnitude=True)), gradients(call(joined(pieces).abs())))


@every_call
def test_derivatives_of_every_order_and_mode(call):
    a, b = (make(shape, torch.float64, seed=5).requires_grad_() for shape in [(3, 5), (4,)])
    for function, inputs in [
        (lambda x, y: parts(call([x, y * 1.1], magnitude=True))[0], (a, b)),
        (lambda x: parts(call(x, dim=1, magnitude=True))[0], (a,)),
    ]:
        assert gradcheck(function, inputs, check_forward_ad=True, check_batched_grad=True)
        assert gradgradcheck(function, inputs)


def test_q_gets_its_gradient():
    x, q = make((3, 5), torch.float64), torch.tensor([0.3, 0.8], dtype=torch.float64)
    assert gradcheck(lambda q: thops.quantile([x, 2 * x], q, magnitude=True), q.requires_grad_())


@every_call
def test_transforms(call):
    def ours(x, y):
        return parts(call([x, y], magnitude=True))[0]

    def made(x, y):
        return parts(call(joined([x, y]).abs()))[0]

    x, y = make((3, 4, 5), torch.float32), make((6,), torch.float32, seed=1)
    assert_same(torch.vmap(ours, (0, None))(x, y), torch.vmap(made, (0, None))(x, y))
    assert_same(torch.func.jacrev(ours)(x, y), torch.func.jacrev(made)(x, y))
    assert ours(x.to("meta"), y.to("meta")).shape == made(x, y).shape
    traced = torch.fx.symbolic_trace(lambda x, y: call([x, y], magnitude=True))
    assert_same(parts(traced(x, y))[0], made(x, y))
    torch.compiler.reset()
    compiled = torch.compile(ours, backend="aot_eager", fullgraph=True, dynamic=True)
    x.requires_grad_()
    results = compiled(x, y), made(x, y)
    assert_same(*results)
    assert_same(*(torch.autograd.grad(result.sum(), x) for result in results))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([],), ValueError, "input is an empty list"),
        (([1.0, NAN],), TypeError, "a list with a float in it"),
        (([torch.ones(2)], 0), ValueError, "there can be no dim"),
        (([torch.ones(2), torch.ones(2, device="meta")],), RuntimeError, "on cpu and meta"),
        (([torch.ones(2), torch.ones(2) * 1j],), NotImplementedError, "has dtype"),
        (([torch.ones(0, dtype=torch.int32)] * 2,), RuntimeError, "has no NaN to return"),
    ],
)
def test_a_bad_list_is_refused(arguments, error, message):
    with pytest.raises(error, match=f"thops::median.*{message}"):
        thops.median(*arguments)


def test_a_list_longer_than_the_limit_is_refused_before_it_is_read():
    with pytest.raises(RuntimeError, match="at most 4294967295"):
        thops.kthvalue([torch.ones(1).expand(2**31)] * 2, 1)


@pytest.mark.gpu
def test_the_tensors_are_read_in_place():
    pieces = [make((n,), torch.float32).cuda().requires_grad_() for n in (1 << 21, 777, 1 << 20)]
    for call in CALLS:
        assert peak_memory(partial(call, magnitude=True), pieces) < 200_000
