"""What every reduction promises beyond its values: any tensor, transforms, streams and errors."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from reductions import REDUCTIONS
from support import assert_same, each, make

every = each("op", REDUCTIONS)
differentiable = each("op", [op for op in REDUCTIONS if op.has_gradient])

# One shape for each of the thread, team and many-block strategies
SHAPES = [(40, 7), (9, 300), (2, 70_000)]


def sample(shape, device, dtype=torch.float32):
    return make(shape, dtype).to(device)


@every
def test_keepdim_and_negative_dims(op, device):
    x = sample((3, 4, 5), device)
    for dim in range(3):
        op.assert_same(op(x, dim - 3, keepdim=True), [part.unsqueeze(dim) for part in op(x, dim)])
        assert all(part.is_contiguous() and part.device == x.device for part in op(x, dim))


@every
def test_zero_dim_input_is_one_slice_of_one(op, device):
    x = torch.tensor(2.5, device=device)
    for dim, keepdim in [(0, False), (-1, True)]:
        op.assert_same(op(x, dim, keepdim), op(x[None], 0))


@every
def test_no_slices(op, device):
    assert all(part.shape == (0,) for part in op(torch.empty(0, 3, device=device), 1))


@every
def test_expanded_and_negated_views(op, device):
    x = sample((1, 50), device).expand(40, 50)
    for dim in (0, 1):
        op.assert_same(op(x, dim), op(x.contiguous(), dim))
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    op.assert_same(op(negated, 1), op(-x, 1))


@each("rank", [9, 10])
@every
def test_many_dims_that_cannot_merge(op, device, rank):
    x = sample((2,) * rank, device).permute(*reversed(range(rank)))
    op.assert_same(op(x, 4), op(x.contiguous(), 4))


@every
def test_input_is_unchanged(op, device):
    for shape in SHAPES:
        x = sample(shape, device)
        op(x, 1)
        assert_same(x, sample(shape, "cpu"))


@every
def test_bad_dim(op, device):
    with pytest.raises(IndexError, match=rf"{op.name}\(\): dim is 2, but must be in \[-2, 1\]"):
        op(torch.ones(2, 3, device=device), 2)


@each("op", [op for op in REDUCTIONS if op.empty_error])
def test_empty_slices(op, device):
    with pytest.raises(op.empty_error, match=rf"{op.name}\(\).*(non-zero size|non-empty|k is 1)"):
        op(torch.ones(2, 0, device=device), 1)


@each("dtype", [torch.complex64, torch.uint16, torch.float8_e5m2])
@every
def test_unsupported_dtype(op, device, dtype):
    with pytest.raises(NotImplementedError, match=rf"{op.name}\(\): input has dtype .* float64"):
        op(torch.empty(3, device=device, dtype=dtype), 0)


@every
def test_sparse_input_is_refused(op, device):
    with pytest.raises(NotImplementedError):
        op(torch.ones(3, device=device).to_sparse(), 0)


@each("op", [op for op in REDUCTIONS if op.is_ordered])
def test_slice_past_the_length_limit(op, device):
    with pytest.raises(RuntimeError, match="4294967296 elements, but at most 4294967295"):
        op(torch.ones(1, device=device).expand(2**32), 0)


@every
def test_meta_results_have_the_real_layout(op):
    x = sample((3, 4, 5), "cpu").transpose(0, 2)
    for meta, real in zip(op(x.to("meta"), 1, True), op(x, 1, True), strict=True):
        assert meta.is_meta
        assert (meta.shape, meta.stride(), meta.dtype) == (real.shape, real.stride(), real.dtype)


@each("requires_grad", [False, True])
@every
def test_opcheck(op, device, requires_grad):
    x = sample((3, 6), device).requires_grad_(requires_grad)
    results = torch.library.opcheck(op.operator, op.operator_arguments(x, 1))
    assert set(results.values()) == {"SUCCESS"}


@each("keepdim", [False, True])
@differentiable
def test_gradcheck(op, device, keepdim):
    x = sample((3, 6), device, torch.float64).requires_grad_()

    def values(t):
        return op(t, 1, keepdim)[0]

    assert torch.autograd.gradcheck(values, x, check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(lambda t: values(t) ** 2, x, check_fwd_over_rev=True)


@every
def test_results_do_not_depend_on_requires_grad(op, device):
    x = make((5, 40), torch.float32, "few").to(device)
    op.assert_same([part.detach() for part in op(x.clone().requires_grad_(), 1)], op(x, 1))


@differentiable
def test_func_transforms_agree_with_autograd(op, device, deterministic):
    x = make((4, 9), torch.float64, "few").to(device)

    def loss(t):
        return op(t, -1)[0].square().sum()

    leaf = x.clone().requires_grad_()
    (expected,) = torch.autograd.grad(loss(leaf), leaf)
    assert expected.abs().sum() > 0
    torch.testing.assert_close(torch.func.grad(loss)(x), expected)
    torch.testing.assert_close(torch.func.vmap(torch.func.grad(loss))(x), expected)
    torch.testing.assert_close(torch.func.jacfwd(loss)(x), expected)


@pytest.mark.filterwarnings("error:There is a performance drop")
@every
def test_vmap(op, device):
    x = sample((3, 4, 5), device)
    op.assert_same(torch.vmap(lambda t: op(t, 0), in_dims=1)(x), op(x.transpose(0, 1), 1))
    op.assert_same(torch.vmap(torch.vmap(lambda t: op(t, -1, True)))(x), op(x, 2, True))
    op.assert_same(torch.vmap(lambda t: op(t, 0, True))(x[0, 0]), op(x[0, 0, :, None], 1))
    outer_only = torch.vmap(lambda t: torch.vmap(lambda u: op(t, 0)[0] * u)(x.new_ones(2)))
    op.assert_same([outer_only(x[0])[:, 1]], [op(x[0], 1)[0] * 1.0])
    with pytest.raises(IndexError, match="dim is -3"):
        torch.vmap(lambda t: op(t, -3))(x)


@every
def test_compile_with_dynamic_shapes(op, device):
    torch.compiler.reset()
    compiled = torch.compile(lambda t: op(t, 1), fullgraph=True, dynamic=True, backend="aot_eager")
    x = sample((4, 9), device)
    op.assert_same(compiled(x), op(x, 1))
    with torch.compiler.set_stance("fail_on_recompile"):
        x = sample((7, 130), device)
        op.assert_same(compiled(x), op(x, 1))


@every
def test_export(op):
    class Model(torch.nn.Module):
        def forward(self, x):
            return op(x, 1)

    dims = {"x": {0: torch.export.Dim("rows"), 1: torch.export.Dim("length", min=2)}}
    program = torch.export.export(Model(), (sample((4, 9), "cpu"),), dynamic_shapes=dims)
    x = sample((6, 70), "cpu")
    op.assert_same(program.module()(x), op(x, 1))


@every
def test_inference_mode(op, device):
    x = sample((4, 9), device)
    expected = op(x, 1)
    with torch.inference_mode():
        op.assert_same(op(x.clone(), 1), expected)


@every
def test_several_threads_at_once(op, device):
    inputs = [sample(shape, device) for shape in SHAPES * 8]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: op(x, 1), inputs))
    for x, result in zip(inputs, results, strict=True):
        op.assert_same(result, op(x, 1))


@pytest.mark.gpu
@each("shape", SHAPES)
@every
def test_runs_on_the_current_stream_without_synchronising(op, shape):
    source = sample(shape, "cuda")
    x = torch.zeros_like(source)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        op(x, 1)  # loading a kernel or growing the memory pool may wait for the GPU
        torch.cuda.synchronize()
        torch.cuda._sleep(100_000_000)
        x.copy_(source)
        result = op(x, 1)
        assert not stream.query()
    stream.synchronize()
    op.assert_same(result, op(source.cpu(), 1))


@pytest.mark.gpu
@each("shape", SHAPES)
@every
def test_cuda_graph_replays_on_new_data(op, shape):
    x = sample(shape, "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = op(x, 1)
    for kind in ("few", "random"):
        fresh = make(shape, torch.float32, kind, seed=1)
        x.copy_(fresh)
        graph.replay()
        op.assert_same(result, op(fresh, 1))


@pytest.mark.huge
@each("dim", [0, 1])
@every
def test_offsets_past_two_to_the_31(op, device, dim):
    x = torch.zeros(
        (2**23 + 1, 256) if dim == 1 else (256, 2**23 + 1), dtype=torch.half, device=device
    )
    last = x.select(1 - dim, -1).copy_(make((256,), torch.half, "few"))
    op.assert_same([part[-1] for part in op(x, dim)], op(last.cpu(), 0))
