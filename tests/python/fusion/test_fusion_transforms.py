"""Fused programs under autograd, torch.func, torch.compile, streams and graphs."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from functorch.compile import make_boxed_func
from support import assert_same, each, make
from support.programs import LIBRARY_BINARY, LIBRARY_UNARY, eager, random_program
from torch._dynamo.backends.common import aot_autograd
from torch.autograd import grad, gradcheck, gradgradcheck

import thops
from thops import fuse


def leaf(shape, device, seed=0, dtype=torch.float64):
    return make(shape, dtype, seed=seed).to(device).requires_grad_()


def test_reported_case(device):
    x = torch.tensor([2.0, -1], device=device, requires_grad=True)
    y = fuse("x -> x*x*x")(x)
    for expected in ([12, 3], [12, -6], [6, 6]):
        (y,) = grad(y.sum(), x, create_graph=True)
        assert y.tolist() == expected


def test_every_rule_to_second_order(device):
    unary = [
        *LIBRARY_UNARY,
        "sqrt",
        "rsqrt",
        "abs",
        "neg",
        "reciprocal",
        "frac",
        "relu",
        "floor",
        "sign",
    ]
    binary = [
        *LIBRARY_BINARY,
        "minimum",
        "maximum",
        "clamp_min",
        "clamp_max",
        "fmod",
        "remainder",
        "copysign",
        "div",
    ]
    expressions = [f"{name}({'a + 1' if name == 'acosh' else 'a'})" for name in unary] + [
        f"{name}(a, b)" for name in binary
    ]
    expressions += [
        "a ** 2.5",
        "2 ** a",
        "a ** 0",
        "a ** -2",
        "fma(a, b, a)",
        "b % -a",
        "a // b",
        "a - b",
        "clamp(a, b / 2, b)",
    ]
    fused = fuse("a, b -> " + ", ".join(expressions))
    a = torch.tensor([0.21, 0.83, 0.55], dtype=torch.float64, device=device, requires_grad=True)
    b = torch.tensor([0.74, 0.31, 0.62], dtype=torch.float64, device=device, requires_grad=True)
    weights = make((len(expressions), 3), torch.float64).to(device)

    def mixed(a, b):  # one program for all gradients, rather than one for each output
        return (torch.stack(fused(a, b)) * weights).sum(0)

    assert gradcheck(mixed, (a, b), check_forward_ad=True)
    assert gradgradcheck(mixed, (a, b), check_fwd_over_rev=True)


@each(
    "expression",
    [
        "abs(a)",
        "relu(a)",
        "minimum(a, b)",
        "maximum(a, b)",
        "a ** b",
        "atan2(a, b)",
        "floor(a) + b",
    ],
)
def test_kinks_and_ties_are_eagers(expression):
    a, b = (
        t.clone().requires_grad_()
        for t in torch.cartesian_prod(*[torch.tensor([0.0, 1, 2])] * 2).t()
    )
    program = f"a, b -> {expression}"
    ours, theirs = (
        grad(y.sum(), (a, b), allow_unused=True)
        for y in (fuse(program)(a, b), *eager(program, a, b))
    )
    torch.testing.assert_close(ours, theirs)


def test_clamp_passes_the_gradient_at_its_bounds():
    """Releases of torch differ on this."""
    inputs = [
        torch.tensor(values, requires_grad=True)
        for values in ([-1.0, 0, 0.5, 1, 2], [0.0] * 5, [1.0] * 5)
    ]
    gradients = grad(fuse("x, low, high -> clamp(x, low, high)")(*inputs).sum(), inputs)
    assert [each.tolist() for each in gradients] == [
        [0, 1, 1, 1, 0],
        [1, 0, 0, 0, 0],
        [0, 0, 0, 0, 1],
    ]


def test_a_branch_not_taken_has_no_say(device):
    x = torch.tensor([-1.0, 0, 4], device=device, requires_grad=True)
    (first,) = grad(
        fuse("x -> where(x > 0, sqrt(x) * sqrt(x + 0), 2 * x)")(x).sum(), x, create_graph=True
    )
    assert first.tolist() == [2, 2, 1]
    assert grad(first.sum(), x)[0].tolist() == [0, 0, 0]


SMOOTH = [
    "{} + {}",
    "{} - k",
    "tanh({} * {})",
    "{} / (2 + sin({}))",
    "sigmoid({}) * {}",
    "exp(-abs({}))",
    "where({} < {}, {}, {})",
    "maximum({}, {} / 3)",
    "detach({}) * cos({})",
    "clamp({}, -1, 2)",
]


@each("seed", range(10))
def test_random_programs_have_eagers_derivatives(seed, device):
    generator = random.Random(seed)
    program = random_program(generator, generator.randint(3, 25), SMOOTH)
    shapes = [generator.choice([(4, 5), (4, 5), (5,), (4, 1), ()]) for _ in range(3)]

    def derivatives(function, where):
        inputs = [leaf(shape, where, 3 * seed + i) for i, shape in enumerate(shapes)]
        results, found = function(*inputs, 0.4), []
        for _ in range(2):
            loss = sum(
                t.sin().sum()
                for t in [*(results if isinstance(results, tuple) else [results]), *inputs]
            )
            results = grad(loss, inputs, create_graph=True)
            found += results
        return found

    torch.testing.assert_close(
        derivatives(fuse(program), device),
        derivatives(lambda *a: eager(program, *a), "cpu"),
        check_device=False,
    )


@pytest.mark.gpu
def test_gradients_have_the_cpus_bits():
    def gradients(device):
        inputs = leaf((300, 700), device, 0, torch.float32), leaf((700,), device, 1, torch.float32)
        return grad(fuse("x, w -> sqrt(x * x + w * w) / w")(*inputs), inputs, inputs[0].detach())

    assert_same(gradients("cuda"), gradients("cpu"))


def test_what_requires_a_gradient(device):
    x, n = leaf((3,), device, dtype=torch.bfloat16), torch.arange(3, device=device)
    scale = torch.tensor(2.0, dtype=torch.float64, requires_grad=True)
    results = fuse("x, n, s -> x * n * s, x > 0, float32(x > 0), detach(x), n / 2, float64(x)")(
        x, n, scale
    )
    assert [r.requires_grad for r in results] == [True, False, False, False, False, True]
    (results[0].sum() + results[5].sum()).backward()
    assert_same(x.grad, torch.tensor([1, 3, 5], dtype=torch.bfloat16))
    assert scale.grad.device.type == "cpu"
    torch.testing.assert_close(scale.grad.item(), (x.double() * n).sum().item())


def test_only_the_inputs_that_a_gradient_reads_are_saved():
    x, w = leaf((3,), "cpu"), torch.ones(3, dtype=torch.float64)
    hidden = x * 1
    y = fuse("x, w -> x * w + 1")(hidden, w)
    hidden.add_(1)
    assert grad(y.sum(), x, retain_graph=True)[0].tolist() == [1, 1, 1]
    w.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        grad(y.sum(), x)


def test_gradient_of_4096_operators(device):
    x = leaf((70,), device)
    program = "x -> " + "x = x * 0.999 + 0.01; " * 2000 + "x = sin(x) + x / 9; " * 32 + "x"
    torch.testing.assert_close(grad(fuse(program)(x).sum(), x), grad(eager(program, x)[0].sum(), x))


@fuse
def swish(x, beta):
    return x * torch.sigmoid(beta * x), beta + 1


@pytest.mark.filterwarnings("error:There is a performance drop")
def test_func_transforms(device):
    x, beta = make((4, 3), torch.float64).to(device), make((3,), torch.float64, seed=1).to(device)
    for transform in [
        torch.func.jacrev,
        lambda f: torch.func.jacfwd(f, (0, 1)),
        lambda f: torch.func.hessian(lambda *a: f(*a)[0].sum(), (0, 1)),
        lambda f: torch.vmap(f, (0, None)),
        lambda f: torch.vmap(f, (1, 0)),
        lambda f: torch.vmap(f, (None, 0)),
        lambda f: torch.vmap(torch.vmap(f, (0, None)), (None, 0)),
        lambda f: torch.vmap(torch.func.grad(lambda *a: f(*a)[0].sum(), 1), (0, None)),
    ]:
        torch.testing.assert_close(transform(swish)(x, beta), transform(swish.__wrapped__)(x, beta))


def test_vmap_keeps_the_types_and_shapes_of_one_sample(device):
    fused = fuse("x, s, k -> x * s + k, full_like(x, 2), full_like(x, s)")
    x, s = make((3,), torch.float32).to(device), make((5,), torch.float64).to(device)
    looped = [torch.stack(parts) for parts in zip(*(fused(x, one, 2) for one in s), strict=True)]
    assert_same(torch.vmap(lambda one: fused(x, one, 2))(s), looped)


def test_opcheck(device):
    x = leaf((2, 3, 4), device).detach().permute(2, 0, 1).requires_grad_()
    arguments = ("x, k, w -> x * w + k, w > 0, w * w", [x, leaf((3,), device)], [2.5], [1])
    assert set(torch.library.opcheck(torch.ops.thops.fused.default, arguments).values()) == {
        "SUCCESS"
    }


def test_compile_and_export(device):
    class Model(torch.nn.Module):
        def forward(self, x, beta):
            return swish(x, beta=beta)[0] + swish(x, 0.5)[0] + swish(x, x.size(0))[0]

    def both(function, rows):
        inputs = leaf((rows, 6), device), leaf((6,), device, 1)
        y = function(*inputs)
        return y, *grad(y.sum(), inputs)

    torch.compiler.reset()
    compiled = torch.compile(Model(), fullgraph=True, dynamic=True, backend="aot_eager")
    torch.testing.assert_close(both(compiled, 4), both(Model(), 4))
    with torch.compiler.set_stance("fail_on_recompile"):
        torch.testing.assert_close(both(compiled, 9), both(Model(), 9))
    dims = {"x": {0: torch.export.Dim("rows", min=2)}, "beta": None}
    exported = torch.export.export(
        Model(), (leaf((4, 6), device), leaf((6,), device)), dynamic_shapes=dims
    )
    torch.testing.assert_close(both(exported.module(), 7), both(Model(), 7))


def test_a_compiled_graph_holds_programs_on_one_line():
    programs = []

    def record(module, _):
        calls = module.graph.find_nodes(op="call_function", target=torch.ops.thops.fused.default)
        programs.extend(call.args[0] for call in calls)
        return make_boxed_func(module)

    def step(x):
        return torch.ops.thops.fused('x ->  # """\r\n y = x * x;\n y * x # \\', [x])[0]

    compiled = torch.compile(step, fullgraph=True, backend=aot_autograd(fw_compiler=record))
    x = torch.tensor([2.0, -1], requires_grad=True)
    assert grad(compiled(x).sum(), x)[0].tolist() == [12, 3]
    with torch.inference_mode():
        assert compiled(x).tolist() == [8, -1]
    assert len(programs) == 3
    assert not set("".join(programs)) & set('\r\n#"\\')
    with pytest.raises(RuntimeError, match="line 2, column 4: bitwise_and"):
        fuse("x ->\n x & 1")(torch.ones(2, device="meta"))


def test_several_threads_at_once(device):
    x = make((5000,), torch.float32).to(device)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda i: fuse(f"x -> x * {i % 6} + 0.125")(x), range(48)))
    assert_same(results, [x * (i % 6) + 0.125 for i in range(48)])


@pytest.mark.gpu
def test_a_cuda_graph_may_capture_the_first_call():
    x = torch.zeros(1000, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = thops.fuse("x, k -> x * k + 77")(x, 3)
    x.fill_(2)
    graph.replay()
    assert y.tolist() == [83] * 1000
