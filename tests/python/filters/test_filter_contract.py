"""What every filter promises beyond its values, and beyond test_reliability.py."""

import pytest
import torch
from support import assert_same, each, layouts, make, peak_memory, to_device
from support.families import FILTERS

import thops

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
def test_bad_border_dtype_or_rank(f, device):
    x = torch.ones(1, 4, 5, device=device)
    with pytest.raises(ValueError, match=rf"{f}\(\): border is 'mirror', but must be reflect, "):
        f(x, border="mirror")
    with pytest.raises(NotImplementedError, match=rf"{f}\(\): input has dtype ComplexFloat"):
        f(x.cfloat())
    with pytest.raises(RuntimeError, match=rf"{f}\(\): input has 1 dims, but must have at least"):
        f(x[0, 0])
    with pytest.raises(RuntimeError, match=rf"{f}\(\): value is .*, but must be real"):
        f(x, border="constant", value=1j)


@each("size", [(3, 0), (2**20 + 1, 1), (1, 1, 1, 1)])
@each("f", [f for f in FILTERS if f.name not in ("sobel", "laplacian", "separable_filter")])
def test_bad_window(f, size, device):
    with pytest.raises(
        RuntimeError, match=rf"{f}\(\): the window has size .* 1 to 3 dims, each of 1 to 1048576"
    ):
        f(torch.ones(1, 1, 1, 4, 5, device=device), size)


@each("dtype", [torch.float16, torch.bfloat16])
@every
def test_gradients_of_half_types_round_once(f, dtype, device):
    x, grad = (sample((2, 9, 12), device, dtype, seed) for seed in (0, 1))
    (single,) = torch.func.vjp(f, x.float())[1](grad.float())
    assert_same(torch.func.vjp(f, x)[1](grad), [single.to(dtype)])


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
def test_scratch_is_as_documented(f):
    x = sample((2, 3, 64, 64), "cuda").contiguous(memory_format=torch.channels_last)
    for size, images in [((5, 5), 0), ((3, 151, 151), 2.5 if f.name == "box_filter" else 2)]:
        arguments = f.arguments_for(x, size)
        assert peak_memory(getattr(thops, f.name), x, *arguments) <= (1 + images) * x.nbytes + 4096


@pytest.mark.huge
@each("shape", [(1, 46_400, 46_400), (1, 1, 2**31 + 1000)])
@every
def test_offsets_past_two_to_the_31(f, shape, device):
    x = torch.zeros(shape, dtype=torch.uint8, device=device)
    x[:, -8:, -16:] = make((8, 16), torch.uint8)[: shape[1]]
    assert_same(f(x)[:, -12:, -20:], f(x[:, -16:, -24:].clone())[:, -12:, -20:])


@each("dtype", [torch.uint8, torch.float32])
@every
def test_memory_format(f, dtype, device):
    batch, volumes = sample((2, 3, 9, 20), device, dtype), sample((2, 3, 4, 9, 20), device, dtype)
    for x, wanted in [(batch, torch.channels_last), (volumes, torch.channels_last_3d)]:
        last = x.contiguous(memory_format=wanted)
        for given, memory_format, like in [
            (x, wanted, last),
            (last, wanted, last),
            (last, torch.preserve_format, last),
            (x, torch.preserve_format, x),
            (last, torch.contiguous_format, x),
        ]:
            result = f(given, memory_format=memory_format)
            assert result.stride() == like.stride()
            assert_same(result, f(x))


@every
def test_preserve_format_keeps_any_order_of_dims(f, device):
    photo = sample((9, 20, 3), device).permute(2, 0, 1)
    for x in (photo, photo[:, 1::2, :7], photo.mT, photo[:, :1].expand(3, 5, 20), photo[:1]):
        result = f(x, memory_format=torch.preserve_format)
        assert_same(result, f(x))
        telling = [dim for dim in range(3) if x.size(dim) > 1 and x.stride(dim) > 0]
        assert sorted(telling, key=result.stride) == sorted(telling, key=x.stride)


@every
def test_memory_format_under_transforms(f, device):
    x = sample((2, 2, 3, 9, 12), device)

    def last(images):
        return f(images, memory_format=torch.channels_last)

    assert_same(torch.vmap(last)(x), f(x))
    assert_same(*(torch.func.vjp(each, x[0])[1](x[1]) for each in (last, f)))
    assert last(x[0].to("meta")).stride() == last(x[0]).stride()


def test_memory_format_with_tensor_sigmas_and_compiled(device):
    x = sample((2, 3, 9, 12), device).contiguous(memory_format=torch.channels_last)
    sigma = torch.tensor(1.5, device=device, requires_grad=True)

    def blur(images):
        kept = {"memory_format": torch.preserve_format}
        smooth = thops.gaussian_filter(images, 5, sigma, **kept)
        return thops.bilateral_filter(smooth, 3, sigma, 1.0, **kept)

    for function in (blur, torch.compile(blur, backend="aot_eager", fullgraph=True, dynamic=True)):
        result = function(x)
        assert result.stride() == x.stride()
        assert_same(result, blur(x.contiguous()))
        assert torch.autograd.grad(result.sum(), sigma)[0] != 0
    by_packet = torch.ops.thops.gaussian_filter(x, 5, sigma, memory_format=torch.channels_last)
    assert by_packet.requires_grad


@every
def test_bad_memory_format(f, device):
    x = torch.ones(1, 4, 5, device=device)
    with pytest.raises(RuntimeError, match=rf"{f}\(\): input has 3 dims, but must have 4 for "):
        f(x, memory_format=torch.channels_last)
    with pytest.raises(RuntimeError, match="must have 5 for memory_format channels_last_3d"):
        f(x[None], memory_format=torch.channels_last_3d)
    with pytest.raises(TypeError, match=rf"{f}\(\): .*memory_format"):
        f(x, memory_format="channels_last")
