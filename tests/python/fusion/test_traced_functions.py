"""A traced function equals its eager self, or raises an error."""

import numbers
import random

import pytest
import torch
import torch.nn.functional as F
from support import FLOATS, INF, NAN, assert_same, assert_same_numbers, each, make

from thops import fuse

X = make((3, 50), torch.float32)
NUMBERS = ["k", "2", "-3", "0.5", "100", "500", "-200", "k * 100"]
EXPRESSIONS = """{t} + {v};{v} - {t};{t} * {v};{t} / 4;{t} // 7;{t} % 5;-{t};abs({t});{t} < {v}
{t} & {v};{t}.clamp(min={v});{t}.clamp({n}, 100);torch.where({t} > 1, {t}, {v})
torch.full_like({t}, {n});{t}.masked_fill({t} > 0, {n});torch.maximum({t}, {t})
torch.add({t}, {t}, alpha=50);torch.addcmul({t}, {t}, {t}, value=2)
{t};+{t};{t}.clone();{t} * 1;{t}.float();{t}.double();{t}.long()
{t}.detach();{t}.type_as({t});{t}.to({t}.dtype);{t}.floor();torch.nan_to_num({t});F.relu6({t})
torch.signbit({t});torch.lerp({t}.double(), {t}.double(), 1.0)
({t} * 2 if torch.is_tensor({v}) else {t})""".replace("\n", ";").split(";")
UPDATES = [
    "{t} += {v}",
    "{t} *= {v}",
    "{t} -= {v}",
    "{t}.add_({v})",
    "{t}.clamp_(max={n})",
    "k += 1",
]


def random_function(generator):
    tensors, lines = ["a", "b"], []

    def filled(template):
        choices = {"{t}": tensors[-3:], "{v}": tensors + NUMBERS, "{n}": NUMBERS}
        for place, names in choices.items():
            while place in template:
                template = template.replace(place, f"({generator.choice(names)})", 1)
        return template

    for step in range(generator.randint(2, 7)):
        if step > 1 and generator.random() < 0.35:
            lines.append(filled(generator.choice(UPDATES)))
        else:
            lines.append(f"t{step} = {filled(generator.choice(EXPRESSIONS))}")
            tensors.append(f"t{step}")
    lines.append(f"return {', '.join(tensors[2:])},")
    source = "def function(a, b, k):\n    " + "\n    ".join(lines)
    scope = {"torch": torch, "F": F}
    exec(source, scope)
    return scope["function"], source


def outcome(call):
    try:
        return call()
    except (RuntimeError, TypeError) as error:
        return error


# Fused programs keep the rule of torch 2.11, which newer releases have dropped.
CLAMP_TAKES_ANY_BOUND = torch.is_tensor(outcome(lambda: X.to(torch.int8).clamp(max=500)))


@each("seed", range(4))
def test_random_functions(seed, device):
    generator = random.Random(seed)
    count, compared = 600 if device == "cpu" else 12, 0
    for _ in range(count):
        function, source = random_function(generator)
        dtypes = generator.choices(
            [torch.int8, torch.uint8, torch.int64, torch.float32, torch.float64], k=2
        )
        if CLAMP_TAKES_ANY_BOUND and "clamp" in source and {torch.int8, torch.uint8} & {*dtypes}:
            continue
        shapes = [(3, 50), generator.choice([(3, 50), (3, 50), (50,)])]
        inputs = [
            (make(s, torch.float64, seed=i) * 4).round().abs().to(d)
            for i, (s, d) in enumerate(zip(shapes, dtypes, strict=True))
        ]
        k = generator.choice([3, -1, 2.5])
        copies = [x.clone() for x in inputs]
        eager = outcome(lambda: function(*copies, k))  # noqa: B023
        fused = outcome(lambda: fuse(function)(*(x.to(device) for x in inputs), k))  # noqa: B023
        note = f"{source}\n{dtypes} {shapes} {k}"
        if isinstance(eager, Exception):
            if any(cause in str(eager) for cause in ("overflow", "can't be cast", "broadcast")):
                assert isinstance(fused, Exception), f"{note}\n{eager}"
        elif isinstance(fused, Exception):
            assert any(
                cause in str(fused) for cause in ("in place", "in-place", "tests the type")
            ), f"{note}\n{fused}"
        else:
            torch.testing.assert_close(
                fused,
                eager,
                atol=0,
                rtol=0,
                check_device=False,
                msg=lambda m, note=note: f"{note}\n{m}",
            )
            assert_same(copies, inputs, note)
            compared += 1
    assert compared >= count // 6


def test_an_in_place_operator_changes_every_name(device):
    def aliased(a):
        b = a * 1
        c = b
        c += 1
        d = b.clone()
        F.relu(d.mul_(2), inplace=True)
        return b, d

    assert_same(fuse(aliased)(X.to(device)), aliased(X))


def test_a_number_may_be_updated_but_not_a_tensor_argument():
    def updates(a, k):
        k *= 2
        return a * k

    def through_cast(a):
        b = a.float()
        b += 1
        return b

    assert_same(fuse(updates)(X, 2), X * 4)
    with pytest.raises(RuntimeError, match="changes a tensor argument in place"):
        fuse(updates)(X, X)
    assert_same(fuse(through_cast)(X.double()), X + 1)
    with pytest.raises(RuntimeError, match="shares memory"):
        fuse(through_cast)(X)


def matches_tensor(a):
    match a:
        case torch.Tensor():
            return a * 2
    return a


def hides_a_branch(a):
    try:
        return a if a > 0 else -a
    except TypeError:
        return a


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a * 2 if torch.is_tensor(a) else a,
        lambda a: torch.sin(a) if isinstance(a, torch.Tensor) else a,
        lambda a: a if isinstance(a + 1, (int, float)) else -a,
        lambda a: a if isinstance(a, numbers.Number) else -a,
        lambda a: a * 2 if type(a) is torch.Tensor else a,
        lambda a: a * 2 if hasattr(a, "shape") else a,
        lambda a: a * 2 if getattr(a, "is_cuda", True) else a,
        lambda a: a * 2 if a.dtype is torch.float32 else a,
        lambda a: matches_tensor(a) + 1,
        hides_a_branch,
    ],
)
def test_a_question_without_an_answer_is_refused(function):
    with pytest.raises(TypeError, match=r"thops::fuse\(\): the function"):
        fuse(function)


def test_other_type_tests_are_fine():
    slope = 0.1
    activation = torch.nn.LeakyReLU(slope)
    fused = fuse(
        lambda a: activation(torch.sin(a).abs() * 0 + a) if isinstance(slope, float) else a
    )
    assert_same(fused(X), activation(X))


def test_numbers_that_an_integer_dtype_cannot_hold(device):
    x = torch.tensor([-100, 0, 100], dtype=torch.int8, device=device)
    programs = [
        "clamp(x, -500, 500)",
        "where(x > 0, x, k)",
        "full_like(x, k * 1.0)",
        "x ** k",
        "maximum(-k, x)",
    ]
    for program in programs:
        with pytest.raises(RuntimeError, match="500, which cannot be converted to int8"):
            fuse(f"x, k -> {program}")(x, 500)
    assert fuse("x, k -> clamp(x, -k, k)")(x, 50).tolist() == [-50, 0, 50]
    assert_same(fuse("x -> x + 500, x < 500")(x), (x + 500, x.cpu() < 500))


def test_lerp_is_exact_at_both_ends(device):
    lerp = fuse(lambda a, b, w: torch.lerp(a, b, w))
    start, end = torch.tensor([[1e8, 1], [1, 1e8]], device=device)
    assert_same((lerp(start, end, 0.0), lerp(start, end, 1.0)), (start, end))
    weights = X.flip(1).abs()
    torch.testing.assert_close(
        lerp(X.to(device), -X.to(device), weights.to(device)).cpu(), X.lerp(-X, weights)
    )


def test_a_program_from_text_inside_a_function(device):
    inner = fuse(
        """x, pi, e5 ->  # exp is a variable too, and -> is a comment; so is this
        exp = x * 1e5 + e5; exp -= pi - 1; x = x == x; _0 = exp (exp * 0);
        where(x and not (exp < 0), exp, inf), _0;"""
    )
    outer = fuse(lambda a, b: inner(a + 1, e5=b, pi=-3)[0] * fuse("t -> -t")(a))
    assert_same(outer(X.to(device), 2), inner(X + 1, -3, 2)[0] * -X)


@each("dtype", FLOATS)
@pytest.mark.parametrize(
    "function",
    [
        F.relu6,
        F.hardswish,
        F.mish,
        F.logsigmoid,
        torch.nan_to_num,
        lambda x: x.nan_to_num(1.5, neginf=-2),
    ],
)
def test_activations_and_their_gradients(function, dtype, device):
    edges = torch.tensor([0, -3, 3, 6, 19, 21, 100, -100, 1000, -1000])
    x = torch.cat([edges, X.flatten() * 4]).to(dtype).requires_grad_()
    fused = fuse(lambda a: function(a))
    results = fused(x.to(device)).cpu(), function(x.double()).to(dtype)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), x) for each in results))
    special = torch.tensor([INF, NAN, -0.0], dtype=dtype)
    assert_same_numbers(fused(special.to(device)) + 0, function(special) + 0)


@each("dtype", [*FLOATS, torch.int8, torch.uint8, torch.bool])
def test_signbit_and_nan_to_num_of_special_values(dtype, device):
    x = make((200,), dtype, "special")
    assert_same(fuse("x -> signbit(x), nan_to_num(x)")(x.to(device)), (x.signbit(), x.nan_to_num()))


def test_out(device):
    both = fuse("a, b -> a * b + a, a > b")
    first = fuse("a, b -> a * b + a")
    a, b = make((40, 70), torch.float32).to(device), make((70,), torch.float32, seed=1).to(device)
    expected = both(a, b)
    spaced = a.new_zeros(80, 71)[::2, 1:]
    for target in (a.new_empty(0), torch.empty_like(a), a.new_empty(70, 40).T, spaced):
        mask = torch.empty_like(a, dtype=torch.bool)
        assert first(a, b, out=target) is target
        assert_same(target, expected[0])
        assert_same(both(a, b, out=(target.zero_(), mask)), expected)
    own = a.clone()
    assert_same(first(own, b, out=own), expected[0])
    assert own._version == 1
    own = a.clone()
    assert_same(both(own, b, out=(own, mask)), expected)
    own = a.clone()
    assert_same(first(own[:-1], b, out=own[1:]), expected[0][:-1])
    assert_same(first(own.copy_(a), own[0], out=own), first(a, a[0]))
    assert_same(fuse(lambda x, out: x + out)(a, out=b), a + b)
    compiled = torch.compile(
        lambda x, y: first(x, b, out=y) * 2, backend="aot_eager", fullgraph=True
    )
    assert_same((compiled(a, own), own), (expected[0] * 2, expected[0]))


def test_a_bad_out_is_left_untouched():
    twice = fuse("a -> a * 2, a * 3")
    good, storage = torch.zeros_like(X), torch.zeros(4, 50)
    for x, second, message in [
        (X, X.double(), "out has dtype Double"),
        (X, good, "share memory"),
        (X, storage[0].expand(3, 50), "share memory"),
        (storage[:3], storage[3], "cannot be resized"),
        (X.clone().requires_grad_(), X.clone(), "automatic differentiation"),
    ]:
        with pytest.raises(RuntimeError, match=message):
            twice(x, out=(good, second))
        assert not good.any()
    with pytest.raises(TypeError, match="out has 1 tensors"):
        twice(X, out=good)


REDUCING = {
    "rms": lambda x, w: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * w,
    "standardise": lambda x, w: (x - x.mean(1, True)) / torch.std(x, 1, False, True),
    "a dropped first dim": lambda x, w: x - x.mean(0) + torch.var(x, dim=0, correction=0),
    "all dims": lambda x, w: ((x * w).sum() / x.amax(), x / x.norm()),
    "several dims": lambda x, w: x.logsumexp((1, 2)) - x.amin(dim=[2, 1]) * 2,
    "softmax": lambda x, w: F.softmax(x, -1) + (x * w).log_softmax(-1),
    "unsqueeze": lambda x, w: x / torch.linalg.vector_norm(x, dim=-1).unsqueeze(-1),
    "dtype": lambda x, w: (x > 0).sum(axis=-1, keepdims=True, dtype=torch.int16),
    "a half type beside a 0-dim sum": lambda x, w: x.half() * x.float().sum(),
}


@pytest.mark.parametrize("name", REDUCING)
def test_reductions_in_torchs_spelling(name, device):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(4, 4, 4, dtype=torch.float64, generator=generator).to(device)
    function = REDUCING[name]
    torch.testing.assert_close(fuse(function)(x, x[0, 0]), function(x, x[0, 0]))


def test_a_dim_may_be_a_parameter():
    def centre(x, dim=-1):
        return x - x.mean(dim, keepdim=True), x.amax(dim)

    x, fused = torch.arange(24.0).view(2, 3, 4), fuse(centre)
    for options in ({}, {"dim": 0}, {"dim": (0, 2)}):
        torch.testing.assert_close(fused(x, **options), centre(x, **options))
    graph = torch.fx.symbolic_trace(lambda t: fused(t, 1))
    torch.testing.assert_close(graph(x), centre(x, 1))
    nested = fuse(lambda t: fused(t * 2, 1)[0] + fuse("x -> sum(x)")(t, dim=1))
    torch.testing.assert_close(nested(x), centre(x * 2, 1)[0] + x.sum(1, keepdim=True))


def test_reductions_that_would_differ_from_eager_torch_are_refused():
    square = torch.ones(3, 3)
    with pytest.raises(TypeError, match=r"along \(0,\) and along \(1,\)"):
        fuse(lambda x: x.sum(0) + x.sum(1))
    with pytest.raises(TypeError, match="use amax"):
        fuse(lambda x: x.max(1))
    with pytest.raises(RuntimeError, match="Use keepdim=True"):
        fuse(lambda x: x - x.sum(1))(square)
    with pytest.raises(RuntimeError, match="which this operand has lost"):
        fuse(lambda x: x.sum(-1).sum(-1))(square)
    with pytest.raises(IndexError, match="dim 0 is one of"):
        fuse(lambda x, w: x * w.sum(0))(square, square[0])
    with pytest.raises(TypeError, match=r"and \['dim'\]"):
        fuse(lambda x: x.sum(-1))(square, dim=0)
