"""The places where torch's devices part ways. Each call is close to torch's, and has one answer."""

import math

import pytest
import torch
from support import FLOATS, NAN, assert_same, assert_same_numbers, each, make
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils import _pytree as pytree

import thops

CALLS = {
    "division by a number": lambda x: (x / 3, x / torch.tensor(7.0), 3 / x, x.div_(0.3)),
    "alpha": lambda x: (
        x.add(x.flip(0), alpha=0.3),
        x.sub(1.1, alpha=3),
        x.add_(x[0].clone(), alpha=0.7),
    ),
    "numbers": lambda x: (x + 0.1, x * 0.1, 0.1 - x, x**2, x.abs() ** 0.3, 1.5**x),
    "out": lambda x: (
        torch.exp(x, out=x.new_empty(0)),
        torch.max(x, 1, out=(x.new_empty(0), x.new_empty(0).long()))[0],
    ),
    "updates": lambda x: (
        x.addcmul(x, x, value=0.3),
        x.addcdiv(x, x.abs() + 1, value=0.3),
        x.lerp(-x, 0.7),
    ),
    "ranges": lambda x: (
        torch.arange(0.1, 90, 0.3, device=x.device, dtype=x.dtype),
        torch.linspace(-1, 2.7, 333, device=x.device, dtype=x.dtype),
    ),
    "products": lambda x: (
        torch.einsum("ij,kj->ik", x, x),
        x.addmm(x, x.T @ x / 50, beta=0.3, alpha=0.1),
    ),
}


def on_both(function, device):
    with thops.reproducible():
        expected, actual = (pytree.tree_leaves(function(where)) for where in ("cpu", device))
    for a, e in zip(actual, expected, strict=True):
        assert_same_numbers(a.detach(), e.detach())
    return expected


@each("name", CALLS)
@each("dtype", FLOATS)
def test_arithmetic(device, name, dtype):
    x = make((33, 70), dtype)
    ours = on_both(lambda where: CALLS[name](x.to(where, copy=True)), device)
    error = 16 * torch.finfo(dtype).eps
    torch.testing.assert_close(ours, list(CALLS[name](x)), rtol=error, atol=4 * error)


def test_a_division_by_a_number_is_a_division(device):
    x = make((1000,), torch.float32)
    with thops.reproducible():
        assert_same(x.to(device) / 3, (x.double() / 3).float())


def test_erfinv(device):
    special = pytest.importorskip("scipy.special")
    near = torch.logspace(-300, 0, 3000, dtype=torch.float64)
    x = torch.cat([near, near - 1, torch.linspace(-1.1, 1.1, 999).double(), near.new_zeros(1)])
    (ours,) = on_both(lambda where: x.to(where).erfinv(), device)
    expected = torch.from_numpy(special.erfinv(x.numpy()))
    torch.testing.assert_close(ours, expected, rtol=2e-15, atol=0, equal_nan=True)


def test_floats_out_of_an_integers_range(device):
    x = torch.tensor([NAN, 1e20, -1e20, -2.7], device=device)
    with thops.reproducible():
        assert x.int().tolist() == [0, 2**31 - 1, -(2**31), -2]
        assert x.new_empty(4, dtype=torch.int32).copy_(x).tolist() == x.int().tolist()


def test_results_that_do_not_fit_are_refused_unwritten(device):
    x = torch.ones(3, dtype=torch.int32, device=device)
    with thops.reproducible():
        with pytest.raises(RuntimeError, match=r"cannot be stored as torch\.int32"):
            x.div_(2)
        with pytest.raises(RuntimeError, match=r"cannot be stored in \[3\]"):
            x.float().add_(x.expand(2, 3), alpha=2)
    assert x.tolist() == [1, 1, 1]


def test_the_last_writer_stays(device):
    index = torch.arange(50_000, device=device) % 3
    values = torch.arange(50_000.0, device=device)
    with thops.reproducible():
        zeros = values.new_zeros(3)
        for result in (
            zeros.index_put((index - 3,), values),
            zeros.scatter(0, index, values),
            zeros.index_copy(0, index, values),
            zeros.put(index, values),
        ):
            assert result.tolist() == [49_998, 49_999, 49_997]


@each("accumulate", [False, True])
@each("form", ["rows", "apart", "neighbours", "mask and list"])
def test_index_put(device, set_threads, form, accumulate):
    set_threads(1)
    x, first = make((4, 5, 6, 3), torch.float64), torch.tensor([[0, -1, 3], [1, 1, 0]])
    indices = {
        "rows": [first],
        "apart": [None, first, None, torch.tensor([2, 2, 0])],
        "neighbours": [None, first, torch.tensor([[5], [0]])],
        "mask and list": [torch.tensor([True, False, True, True]), first],
    }[form]
    values = make(torch.ops.aten.index(x, indices).shape, torch.float64, seed=1)

    def put(where):
        moved = [each if each is None else each.to(where) for each in indices]
        return torch.ops.aten.index_put(x.to(where), moved, values.to(where), accumulate)

    torch.testing.assert_close(on_both(put, device)[0], put("cpu"))


@each("masking", ["causal", "bool", "float", "none"])
def test_attention_over_several_blocks(device, masking):
    query, key, value = (
        make((1, heads, 1100, 8), torch.float32, seed=heads) for heads in (4, 2, 2)
    )
    is_seen = torch.ones(1100, 1100, dtype=torch.bool).tril()
    mask = {"bool": is_seen, "float": is_seen.float().log()}.get(masking)

    def attend(where):
        leaves = [x.to(where, copy=True).requires_grad_() for x in (query, key, value)]
        result = F.scaled_dot_product_attention(
            *leaves,
            mask if mask is None else mask.to(where),
            0,
            masking == "causal",
            enable_gqa=True,
        )
        return result, *torch.autograd.grad(result, leaves, query.to(where))

    ours = on_both(attend, device)
    torch.testing.assert_close(ours, list(attend("cpu")), rtol=1e-4, atol=1e-4)
    if mask is not None:
        with thops.reproducible():
            causal = F.scaled_dot_product_attention(
                query, key, value, None, 0, True, enable_gqa=True
            )
        assert_same(ours[0].detach(), causal)


def test_a_query_with_no_keys_gets_zeros(device):
    x = make((1, 2, 3, 4), torch.float32).to(device).requires_grad_()
    mask = torch.tensor([[True], [False], [True]], device=device)
    with thops.reproducible():
        result = F.scaled_dot_product_attention(x, x, x, mask)
        result.sum().backward()
    assert (result[:, :, 1] == 0).all()
    assert x.grad.isfinite().all()


def convolutional():
    return nn.Sequential(
        nn.Conv2d(3, 8, 3, padding=1, padding_mode="reflect"),
        nn.BatchNorm2d(8),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(3, 2, 1),
        nn.utils.parametrizations.weight_norm(nn.Conv2d(8, 8, 3, groups=4, dilation=2)),
        nn.GroupNorm(2, 8),
        nn.SiLU(),
        nn.ConvTranspose2d(8, 4, 3, 2),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
        nn.AvgPool2d(3, 2, ceil_mode=True),
        nn.AdaptiveAvgPool2d(3),
    )


MODULES = {
    "convolutional": (convolutional, (4, 3, 16, 16)),
    "lstm": (lambda: nn.LSTM(6, 8, 2, bidirectional=True, proj_size=3), (5, 3, 6)),
    "packed gru": (lambda: nn.GRU(6, 8, 2, bias=False, bidirectional=True), (5, 3, 6)),
    "rnn": (lambda: nn.RNN(6, 8, nonlinearity="relu", batch_first=True), (5, 3, 6)),
    "lstm cell": (lambda: nn.LSTMCell(6, 8), (3, 6)),
    "gru cell": (lambda: nn.GRUCell(6, 8), (3, 6)),
    "encoder": (lambda: nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), (2, 5, 8)),
}


@each("name", MODULES)
def test_modules(device, name):
    make_module, shape = MODULES[name]
    weights, data = make_module().state_dict(), make(shape, torch.float32)

    def run(where):
        module, x = make_module().to(where), data.to(where)
        module.load_state_dict(weights)
        x = pack_padded_sequence(x, [5, 3, 2]) if "packed" in name else x
        results = [y for y in pytree.tree_leaves(module(x)) if y is not None and y.requires_grad]
        sum(y.sin().sum() for y in results).backward()
        with torch.inference_mode():
            evaluated = pytree.tree_leaves(module.eval()(x))[0]
        return [*results, evaluated, *module.buffers(), *(p.grad for p in module.parameters())]

    torch.testing.assert_close(on_both(run, device), run("cpu"), rtol=1e-3, atol=1e-4)


OPTIMIZERS = [
    *((name, {}) for name in ["Adadelta", "Adafactor", "Adagrad", "Adamax", "ASGD", "NAdam"]),
    *((name, {}) for name in ["RAdam", "RMSprop", "Rprop", "Muon"]),
    *((name, {"foreach": True}) for name in ["Adagrad", "Adamax", "NAdam", "RAdam", "RMSprop"]),
    ("Adam", {"amsgrad": True, "weight_decay": 0.1, "fused": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "fused": True}),
    ("SGD", {"momentum": 0.9, "foreach": True}),
]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_optimizers(device, name, options):
    start = make((2, 9, 40), torch.float32)

    def train(where):
        weights = [each.to(where, copy=True).requires_grad_() for each in start]
        optimizer = getattr(torch.optim, name)(weights, lr=0.01, **options)
        for _ in range(7):
            optimizer.zero_grad()
            (weights[0] * weights[1]).square().sum().backward()
            optimizer.step()
        assert optimizer.param_groups[0].get("foreach") == options.get("foreach")
        return weights

    error = 1e-2 if name == "Muon" else 1e-5  # It computes in bfloat16.
    torch.testing.assert_close(on_both(train, device), train("cpu"), rtol=error, atol=error)


@each("is_fused", [False, True])
def test_a_grad_scaler_skips_the_same_steps(device, is_fused):
    def train(where):
        torch.manual_seed(0)
        layer, x = nn.Linear(300, 4, device=where), torch.randn(8, 300, device=where)
        optimizer = torch.optim.AdamW(layer.parameters(), fused=is_fused)
        scaler = torch.amp.GradScaler(where, init_scale=2.0**20)
        for _ in range(8):
            optimizer.zero_grad()
            with torch.autocast(where, torch.float16):
                loss = layer(x).logsumexp(1).mean()
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
        assert 2**14 < scaler.get_scale() < 2**20
        return layer.weight

    assert on_both(train, device)[0].isfinite().all()


def test_autocast_has_cudas_policy_on_every_device(device):
    x = torch.ones(4, 4, device=device)
    with thops.reproducible(), torch.autocast(device, torch.bfloat16):
        y = x @ x
        narrow = [y, y * 2, F.conv1d(x, x[..., None]), y.prod(0).to(y), F.pad(y, [1, 1], "reflect")]
        wide = [y.softmax(1), y.sum(), y.exp(), F.layer_norm(y, [4]), y.addcmul(x, y)]
    assert {each.dtype for each in narrow} == {torch.bfloat16}
    assert {each.dtype for each in wide} == {torch.float32}


COUNT = 200_000
# With the mean and the deviation that each should have
DRAWS = {
    "rand": (lambda on: torch.rand(400, 500, device=on), 0.5, 12**-0.5),
    "rand in bfloat16": (
        lambda on: torch.rand(COUNT, device=on, dtype=torch.bfloat16),
        0.498,
        0.289,
    ),
    "randn_like": (lambda on: torch.randn_like(torch.empty(500, 400, device=on).T), 0, 1),
    "normal": (lambda on: torch.normal(torch.full([COUNT], 3.0, device=on), 2), 3, 2),
    "uniform_": (lambda on: torch.empty(COUNT, device=on).uniform_(-3, 9), 3, 12**0.5),
    "exponential_": (lambda on: torch.empty(COUNT, device=on).exponential_(4), 0.25, 0.25),
    "trunc_normal_": (lambda on: nn.init.trunc_normal_(torch.empty(COUNT, device=on)), 0, 0.8796),
    "randint": (lambda on: torch.randint(-2, 4, [COUNT], device=on), 0.5, math.sqrt(35 / 12)),
    "bernoulli": (lambda on: torch.full([COUNT], 0.2, device=on).bernoulli(), 0.2, 0.4),
    "dropout": (lambda on: F.dropout(torch.ones(COUNT, device=on), 0.2), 1, 0.5),
    "dropout in place": (
        lambda on: F.dropout(torch.ones(COUNT, device=on), 0.2, inplace=True),
        1,
        0.5,
    ),
    "randperm": (lambda on: torch.randperm(COUNT, device=on) / COUNT, 0.5, 12**-0.5),
    "multinomial": (
        lambda on: torch.tensor([4.0, 0, 1], device=on).multinomial(COUNT, True),
        0.4,
        0.8,
    ),
    "multinomial of rows": (
        lambda on: torch.tensor([4.0, 0, 1], device=on).expand(COUNT, 3).multinomial(1),
        0.4,
        0.8,
    ),
}


@each("name", DRAWS)
def test_a_seed_gives_one_draw_with_the_right_moments(device, name):
    draw, mean, deviation = DRAWS[name]

    def twice(where):
        torch.manual_seed(7)
        return draw(where), draw(where)

    first, second = ((x.flatten().double() - mean) / deviation for x in on_both(twice, device))
    assert first.std().item() == pytest.approx(1, abs=0.02)
    for unrelated in (first, first * second, first[1:] * first[:-1]):
        assert unrelated.mean().abs() < 5 / math.sqrt(COUNT)


def test_the_draw_is_splitmix64(device):
    torch.manual_seed(3)
    state, expected = int(torch.randint(2**63 - 1, ())), []
    for _ in range(6):
        z = state = (state + 0x9E3779B97F4A7C15) % 2**64
        for shift, factor in [(30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)]:
            z = (z ^ z >> shift) * factor % 2**64
        expected.append((z >> 11) / 2**53)
    torch.manual_seed(3)
    with thops.reproducible():
        assert torch.rand(2, 3, dtype=torch.float64, device=device).flatten().tolist() == expected


def test_a_generator_of_either_device(device):
    def draws(where):
        generator = torch.Generator(where).manual_seed(5)
        state = generator.get_state()
        first, second = (torch.randn(9, generator=generator, device=where) for _ in range(2))
        assert not first.equal(second)
        assert torch.randn(9, generator=generator.set_state(state), device=where).equal(first)
        return first, second

    before = torch.get_rng_state()
    on_both(draws, device)
    assert torch.get_rng_state().equal(before)


def test_dropouts_gradient_has_its_mask(device):
    x = torch.ones(1000, device=device, requires_grad=True)
    with thops.reproducible():
        result = F.dropout(x, 0.3)
        result.sum().backward()
    assert_same(x.grad, result.detach())


@pytest.mark.gpu
def test_a_cuda_graph_takes_all_but_random_operators():
    x = make((40, 300), torch.float32).cuda()
    graph = torch.cuda.CUDAGraph()
    with thops.reproducible():
        expected = (x @ x.T).softmax(1)
        with torch.cuda.graph(graph):
            actual = (x @ x.T).softmax(1)
            with pytest.raises(thops.NotReproducibleError, match="CUDA graph"):
                torch.rand_like(x)
    graph.replay()
    assert_same(actual, expected)
