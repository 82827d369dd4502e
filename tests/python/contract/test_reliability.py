"""What every operator promises beyond its values."""

import contextlib
import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import KINDS, assert_same, assert_same_numbers, each, layouts, make, to_device
from support.operators import OPERATORS, as_tuple
from support.strategies import strategies_of

import thops

every = each("op", OPERATORS)
differentiable = each("op", [op for op in OPERATORS if op.derivatives > 0])

# Short, middling and long slices, which take different strategies
SHAPES = [(4, 10, 7), (3, 3, 300), (1, 2, 70_000)]


def sample(shape, device, dtype=torch.float32, seed=0):
    return make(shape, dtype, seed=seed).to(device)


def test_the_table_has_every_operator():
    others = {
        "accelerate",
        "is_accelerated",
        "reproducible",
        "__version__",
        "cmake_prefix_path",
        "library_path",
        "show_config",
        "tune",
        "show_tuning",
        "reload_tuning",
    }
    others |= {"fingerprint", "fingerprint_entries", "differences"}  # these return no tensors
    others |= {"disk", "ndimage"}  # the first takes none, and the second is a module
    others |= {
        "unique",
        "bincount",
    }  # these have no batch dims, and their own tests of the contract
    assert {op.name for op in OPERATORS if " " not in op.name} == {
        name for name in thops.__all__ if name.islower()
    } - others


@each("requires_grad", [False, True])
@every
def test_opcheck(op, device, requires_grad):
    x = sample((2, 5, 6), device).requires_grad_(requires_grad)
    checks = ["test_schema", "test_autograd_registration", "test_faketensor"]
    checks += ["test_aot_dispatch_dynamic"] * requires_grad
    assert set(torch.library.opcheck(*op.schema_call(x), test_utils=checks).values()) == {"SUCCESS"}


@every
def test_meta_results_have_the_real_layout(op):
    x = sample((3, 4, 5), "cpu").transpose(0, 2)
    for meta, real in zip(op(x.to("meta")), op(x), strict=True):
        assert meta.is_meta
        assert (meta.shape, meta.stride(), meta.dtype) == (real.shape, real.stride(), real.dtype)


@differentiable
def test_gradcheck(op, device):
    x = sample((2, 4, 5), device, torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(
        lambda t: op(t)[0], x, check_forward_ad=True, check_batched_grad=True
    )

    def second_order():
        return torch.autograd.gradgradcheck(
            lambda t: op(t)[0] ** 2, x, check_fwd_over_rev=True, fast_mode=True
        )

    if op.derivatives > 1:
        assert second_order()
    else:
        with pytest.raises(NotImplementedError, match=op.name):
            second_order()


@pytest.mark.filterwarnings("error:There is a performance drop")
@every
def test_vmap(op, device):
    x = sample((3, 2, 4, 5), device)
    assert_same(torch.vmap(op, 1)(x.transpose(0, 1)), op(x))
    assert_same(torch.vmap(torch.vmap(op))(x[None]), op(x[None]))


@pytest.mark.filterwarnings("error:There is a performance drop")
@every
def test_func_transforms_agree_with_autograd(op, device, deterministic):
    x = make((3, 2, 4, 5), torch.float64, "few").to(device)

    def loss(t):
        return op(t)[0].double().square().sum() + t.sum()

    leaf = x.clone().requires_grad_()
    (expected,) = torch.autograd.grad(loss(leaf), leaf)
    assert (expected != 1).any() == (op.derivatives > 0)
    torch.testing.assert_close(torch.func.grad(loss)(x), expected)
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(x), expected)
    torch.testing.assert_close(torch.func.jvp(loss, (x,), (x,))[1], (expected * x).sum())
    torch.testing.assert_close(torch.func.jacfwd(loss)(x), expected)


def with_gradient(function, x):
    x = x.detach().requires_grad_()
    results = function(x)
    gradient = (
        torch.autograd.grad(results[0], x, results[0].detach()) if results[0].requires_grad else ()
    )
    return [part.detach() for part in (*results, *gradient)]


@every
def test_compile_and_export_with_dynamic_shapes(op, device):
    class Model(torch.nn.Module):
        def forward(self, x):
            return op(x)

    torch.compiler.reset()
    compiled = torch.compile(Model(), fullgraph=True, dynamic=True, backend="aot_eager")
    x = sample((2, 9, 7), device)
    with_gradient(compiled, x)
    dims = {"x": {1: torch.export.Dim("height", min=2), 2: torch.export.Dim("width", min=2)}}
    exported = torch.export.export(Model(), (x,), dynamic_shapes=dims).module()
    x = sample((2, 13, 40), device)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same(with_gradient(compiled, x), with_gradient(op, x))
    assert_same(exported(x), op(x))


@each("dtype", [torch.float32, torch.bfloat16])
@every
def test_autocast_changes_nothing(op, device, dtype):
    x = sample((2, 5, 6), device, dtype)
    expected = with_gradient(op, x)
    with torch.autocast(device, torch.bfloat16):
        assert_same(with_gradient(op, x), expected)


@every
def test_inference_mode(op, device):
    x = sample((2, 5, 6), device)
    expected = op(x)
    with torch.inference_mode():
        assert_same(op(inference := x.clone()), expected)
    assert_same(op(inference), expected)


@every
def test_eight_threads_at_once(op, device):
    inputs = [sample(shape, device, seed=seed) for shape in SHAPES for seed in range(6)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(op, inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_same(result, op(x))


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader will create")
def test_data_loader_workers_after_a_fork(set_threads):
    set_threads(2)
    x = sample(SHAPES[-1], "cpu")
    expected = [op(x) for op in OPERATORS]  # so that the parent's thread pool exists
    loader = torch.utils.data.DataLoader(
        OPERATORS,
        batch_size=None,
        collate_fn=lambda op: op(x),
        num_workers=2,
        multiprocessing_context="fork",
        timeout=60,
    )
    for op, results, wanted in zip(OPERATORS, loader, expected, strict=True):
        assert_same(results, wanted, op.name)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@every
def test_other_kinds_of_tensor_are_refused(op, device):
    x = sample((2, 5, 6), device)
    for other in [
        x.to_sparse(),
        x.to_sparse_csr(),
        torch.nested.as_nested_tensor(list(x)),
        torch.nested.as_nested_tensor(list(x), layout=torch.jagged),
        torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        *([x.to_mkldnn()] if device == "cpu" and torch.backends.mkldnn.is_available() else []),
    ]:
        with pytest.raises((NotImplementedError, RuntimeError)):
            op(other)


@every
def test_works_again_after_running_out_of_memory(op, device):
    x = sample((1, 8, 8), device)
    expected = op(x)
    with pytest.raises(RuntimeError, match=r"allocate|out of memory"):
        op(x.expand(2**46, 8, 8))
    assert_same(op(x), expected)


@pytest.mark.gpu
@every
def test_running_out_of_scratch_memory_leaks_none(op):
    x = sample((1, 70_000, 40), "cuda").mT
    expected = op(x)
    torch.cuda.empty_cache()
    before = torch.cuda.memory_allocated()
    total = torch.cuda.get_device_properties(0).total_memory
    try:
        for spare in (0, 2 << 20, 24 << 20):
            torch.cuda.set_per_process_memory_fraction(
                (torch.cuda.memory_reserved() + spare) / total
            )
            with contextlib.suppress(torch.OutOfMemoryError):
                op(x)
            assert torch.cuda.memory_allocated() == before
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_same(op(x), expected)


@pytest.mark.gpu
@each("shape", SHAPES)
@every
def test_runs_on_the_current_stream_without_synchronising(op, shape):
    source = sample(shape, "cuda")
    x = torch.zeros_like(source)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        op(x)  # loading a kernel or growing the memory pool may wait for the GPU
        torch.cuda.synchronize()
        torch.cuda._sleep(100_000_000)
        x.copy_(source)
        result = op(x)
        assert not stream.query()
    stream.synchronize()
    op.assert_same(result, op(source.cpu()))


@pytest.mark.gpu
@each("shape", SHAPES)
@every
def test_cuda_graph_replays_on_new_data(op, shape):
    x = sample(shape, "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = op(x)
    for kind in ("few", "random"):
        x.copy_(make(shape, torch.float32, kind, seed=1))
        graph.replay()
        assert_same(result, op(x))


def random_case(op, seed):
    generator = random.Random(f"{op} {seed}")
    shape = [generator.randint(1, 6) for _ in range(generator.choice([3, 3, 4]))]
    for most in generator.choice([[6], [10], [15], [6, 6], [8, 7]]):
        shape[generator.randrange(len(shape))] = max(
            1, round(2 ** generator.uniform(0, most)) + generator.randint(-1, 1)
        )
    while torch.Size(shape).numel() > (20_000 if op.name == "bilateral_filter" else 100_000):
        shape[shape.index(max(shape))] //= 2
    x = make(shape, generator.choice(op.dtypes), generator.choice(KINDS), seed)
    return generator.choice([x, x, *layouts(x)]), op.draw(generator, x)


@pytest.mark.gpu
@every
def test_random_cases_match_on_the_gpu(op, pytestconfig):
    # Nearly every case of a program with slices needs a kernel of its own.
    has_slices = "fused_slices" in " ".join(strategies_of(op, sample((2, 5, 6), "cpu")))
    share = -(-pytestconfig.getoption("--random-cases") // len(OPERATORS))
    for seed in range(max(20, share // 30) if has_slices else share):
        x, call = random_case(op, seed)
        op.assert_same(as_tuple(call(to_device(x, "cuda"))), as_tuple(call(x)), f"seed {seed}")


@pytest.mark.gpu
@differentiable
def test_gradients_of_random_cases_match_on_the_gpu(op):
    def gradient(call, x, seed):
        leaf = x.detach().requires_grad_()
        result = as_tuple(call(leaf))[0]
        if not result.is_floating_point():  # such as a group's count
            return (result,)
        upstream = make(result.shape, result.dtype, seed=seed).to(x.device)
        return torch.autograd.grad(result, leaf, upstream)

    cases = ((seed, *random_case(op, seed)) for seed in itertools.count())
    for seed, x, call in itertools.islice((c for c in cases if c[1].is_floating_point()), 15):
        (actual,), (expected,) = gradient(call, to_device(x, "cuda"), seed), gradient(call, x, seed)
        assert_same_numbers(actual, expected, f"seed {seed}")


@every
def test_random_cases_do_not_depend_on_strides_or_threads(op, set_threads):
    for seed in range(25):
        x, call = random_case(op, seed)
        set_threads(1)
        expected = as_tuple(call(x.contiguous()))
        set_threads(3)
        op.assert_same(as_tuple(call(x)), expected, f"seed {seed}")


@pytest.mark.huge
@every
def test_over_two_to_the_31_elements(op, device):
    x = torch.zeros(2**15 + 1, 1, 256, 256, dtype=torch.half, device=device)
    x[-1] = make((256, 256), torch.half)
    assert_same([part[-1:] for part in op(x)], op(x[-1:].clone()))
