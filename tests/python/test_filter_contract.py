"""What every filter promises beyond its values: any tensor, transforms, streams, memory, errors."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
import torch
from support import assert_same, each, layouts, make, peak_memory, to_device

import thops


@dataclass
class Filter:
    name: str
    arguments: object  # those after the input, from the input and a 2-D window

    def __call__(self, x, size=(3, 4), **options):
        return getattr(thops, self.name)(x, *self.arguments(x, size), **options)

    def __str__(self):
        return self.name


def ramp(x, *size):
    return torch.linspace(-1, 2, torch.Size(size).numel(), device=x.device).view(size)


FILTERS = [
    Filter("gaussian_filter", lambda x, size: (size, [1.5])),
    Filter("box_filter", lambda x, size: (size,)),
    Filter("correlate", lambda x, size: (ramp(x, *size),)),
    Filter("separable_filter", lambda x, size: ([ramp(x, k) for k in size],)),
    Filter("sobel", lambda x, size: (-1,)),
    Filter("laplacian", lambda x, size: ()),
    Filter("median_filter", lambda x, size: (size,)),
    Filter("rank_filter", lambda x, size: (size, 2)),
    Filter("min_filter", lambda x, size: (size,)),
    Filter("max_filter", lambda x, size: (size,)),
    Filter("bilateral_filter", lambda x, size: (size, 2.0, [1.5])),
]
every = each("f", FILTERS)
sized = each("f", [f for f in FILTERS if f.name not in ("sobel", "laplacian")])


def sample(shape, device, dtype=torch.float32, seed=0):
    return make(shape, dtype, seed=seed).to(device)


@every
def test_empty_input(f, device):
    for shape in [(0, 2, 4, 5), (2, 0, 4, 5), (2, 3, 0, 5), (2, 3, 4, 0)]:
        x = torch.empty(shape, device=device, requires_grad=True)
        assert f(x).shape == torch.autograd.grad(f(x).sum(), x)[0].shape == shape


@each("dtype", [torch.uint8, torch.float32])
@every
def test_any_layout(f, dtype, device):
    x = make((2, 3, 40, 136), dtype)
    expected = f(x.to(device))
    for layout in [*layouts(x), x.contiguous(memory_format=torch.channels_last)]:
        on_device = to_device(layout, device)
        result = f(on_device)
        assert result.is_contiguous()
        assert_same(result, expected)
        assert_same(on_device, x)
    expanded = x[:1, :, :, :1].to(device).expand(x.shape)
    assert_same(f(expanded), f(expanded.contiguous()))


@every
def test_negated_view_and_many_batch_dims(f, device):
    x = sample((2,) * 11, device).permute(*reversed(range(11)))
    assert_same(f(x), f(x.contiguous()))
    assert_same(f(x[0, 0]), f(x)[0, 0])
    assert_same(f(torch.complex(x, x).conj().imag), f(-x))


@every
def test_over_65535_images(f, device):
    x = sample((2, 1, 3, 4), device)
    assert_same(f(x.repeat(35_000, 1, 1, 1))[-2:], f(x))


@every
def test_bad_border_dtype_or_layout(f, device):
    x = torch.ones(1, 4, 5, device=device)
    with pytest.raises(ValueError, match=rf"{f}\(\): border is 'mirror', but must be reflect, "):
        f(x, border="mirror")
    with pytest.raises(NotImplementedError, match=rf"{f}\(\): input has dtype ComplexFloat"):
        f(x.cfloat())
    with pytest.raises(RuntimeError, match=rf"{f}\(\): input has 1 dims, but must have at least"):
        f(x[0, 0])
    with pytest.raises(RuntimeError, match=rf"{f}\(\): value is .*, but must be real"):
        f(x, border="constant", value=1j)
    with pytest.raises(NotImplementedError):
        f(x.to_sparse())


@each("size", [(3, 0), (2**20 + 1, 1), (1, 1, 1, 1)])
@each("f", [f for f in FILTERS if f.name not in ("sobel", "laplacian", "separable_filter")])
def test_bad_window(f, size, device):
    with pytest.raises(
        RuntimeError, match=rf"{f}\(\): the window has size .* 1 to 3 dims, each of 1 to 1048576"
    ):
        f(torch.ones(1, 1, 1, 4, 5, device=device), size)


@every
def test_opcheck(f, device):
    x = sample((2, 5, 6), device).requires_grad_()
    operator = getattr(torch.ops.thops, f.name).default
    results = torch.library.opcheck(operator, (x, *f.arguments(x, [3, 4])), {"border": "circular"})
    assert set(results.values()) == {"SUCCESS"}


@every
def test_gradcheck(f, device):
    x = sample((2, 4, 5), device, torch.float64).requires_grad_()
    assert torch.autograd.gradcheck(f, x, check_forward_ad=True, check_batched_grad=True)
    if f.name != "bilateral_filter":
        assert torch.autograd.gradgradcheck(
            lambda t: f(t) ** 2, x, check_fwd_over_rev=True, fast_mode=True
        )


@pytest.mark.filterwarnings("error:There is a performance drop")
@every
def test_func_transforms(f, device, deterministic):
    x = sample((3, 2, 4, 5), device, torch.float64)
    assert_same(torch.vmap(f, 1)(x.transpose(0, 1)), f(x))

    def loss(t):
        return f(t).square().sum()

    leaf = x.clone().requires_grad_()
    (expected,) = torch.autograd.grad(loss(leaf), leaf)
    assert expected.abs().sum() > 0
    torch.testing.assert_close(torch.vmap(torch.func.grad(loss))(x), expected)
    torch.testing.assert_close(torch.func.jacfwd(loss)(x), expected)
    torch.testing.assert_close(torch.func.jacrev(f)(x[0]), torch.func.jacfwd(f)(x[0]))


@each("dtype", [torch.float16, torch.bfloat16])
@every
def test_gradients_of_half_types_round_once(f, dtype, device):
    x, grad = (sample((2, 9, 12), device, dtype, seed) for seed in (0, 1))
    (single,) = torch.func.vjp(f, x.float())[1](grad.float())
    assert_same(torch.func.vjp(f, x)[1](grad), [single.to(dtype)])


@every
def test_compile_and_export_with_dynamic_shapes(f, device):
    class Model(torch.nn.Module):
        def forward(self, x):
            return f(x)

    torch.compiler.reset()
    compiled = torch.compile(Model(), fullgraph=True, dynamic=True, backend="aot_eager")
    x = sample((2, 9, 7), device).requires_grad_()
    compiled(x)
    dims = {"x": {1: torch.export.Dim("height"), 2: torch.export.Dim("width")}}
    exported = torch.export.export(Model(), (x,), dynamic_shapes=dims).module()
    x = sample((2, 13, 40), device).requires_grad_()
    with torch.compiler.set_stance("fail_on_recompile"):
        result = compiled(x)
    assert_same([result.detach(), exported(x).detach()], [f(x).detach()] * 2)
    assert_same(*(torch.autograd.grad(y, x, x.detach()) for y in (result, f(x))))


@every
def test_several_threads_and_inference_mode(f, device):
    inputs = [sample((2, 30 + i, 200), device) for i in range(16)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(torch.inference_mode()(lambda x: f(x)), inputs))
    assert_same(results, [f(x) for x in inputs])


@pytest.mark.gpu
@each("size", [(3, 4), (9, 9), (5, 201)])
@every
def test_cuda_graph_replays_on_new_data(f, size):
    x = sample((2, 50, 68), "cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = f(x, size)
    for kind in ("half_zero", "random"):
        x.copy_(make(x.shape, x.dtype, kind, seed=1))
        graph.replay()
        assert_same(result, f(x, size))


@pytest.mark.gpu
@sized
def test_scratch_is_at_most_two_images(f):
    x = sample((2, 3, 64, 64), "cuda").contiguous(memory_format=torch.channels_last)
    for size, images in [((5, 5), 0), ((3, 151, 151), 2)]:
        arguments = f.arguments(x, size)
        assert peak_memory(getattr(thops, f.name), x, *arguments) <= (1 + images) * x.nbytes + 4096


@pytest.mark.huge
@each("shape", [(1, 46_400, 46_400), (1, 1, 2**31 + 1000)])
@every
def test_offsets_past_two_to_the_31(f, shape, device):
    x = torch.zeros(shape, dtype=torch.uint8, device=device)
    x[:, -8:, -16:] = make((8, 16), torch.uint8)[: shape[1]]
    assert_same(f(x)[:, -12:, -20:], f(x[:, -16:, -24:].clone())[:, -12:, -20:])
