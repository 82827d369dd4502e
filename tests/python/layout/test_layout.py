"""transpose and permute. The oracle is NumPy, on the elements' bytes."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import DTYPES, each, layouts, peak_memory, to_device

import thops

WIDTHS = [torch.uint8, torch.float16, torch.float32, torch.int64, torch.complex128]
OTHER_DTYPES = [
    torch.uint16,
    torch.uint32,
    torch.uint64,
    torch.float8_e4m3fn,
    torch.float8_e5m2,
    torch.complex32,
    torch.complex64,
    torch.complex128,
]


def noise(shape, dtype, seed=0):
    """Any bits, NaNs with payloads included."""
    count = math.prod(shape) * dtype.itemsize
    raw = np.random.default_rng(seed).integers(
        2 if dtype == torch.bool else 256, size=count, dtype="u1"
    )
    return torch.from_numpy(raw).clone().view(dtype).view(shape)


def raw(x):
    """x's memory as an array with one more dim, for the bytes of an element."""
    storage = torch.empty(0, dtype=torch.uint8).set_(x.untyped_storage().cpu()).numpy()
    width = x.element_size()
    strides = [step * width for step in x.stride()]
    return np.lib.stride_tricks.as_strided(
        storage[x.storage_offset() * width :], (*x.shape, width), (*strides, 1)
    )


def assert_permuted(result, x, dims):
    assert (result.dtype, result.device) == (x.dtype, x.device)
    expected = raw(x).transpose(*dims, x.dim())
    assert np.array_equal(raw(result), expected), f"{x.shape} {x.stride()} {x.dtype} {dims}"


def check(x, dims, device):
    """Into the middle of a poisoned buffer, which shows missing and stray writes."""
    x = to_device(x, device)
    size = x.numel() * x.element_size()
    buffer = torch.full((size + 512,), 0xA5, dtype=torch.uint8, device=device)
    out = buffer[256 : 256 + size].view(x.dtype).view([x.size(dim) for dim in dims])
    assert thops.permute(x, dims, out=out) is out
    assert_permuted(out, x, dims)
    assert (buffer[:256] == 0xA5).all()
    assert (buffer[256 + size :] == 0xA5).all()


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@each("dtype", DTYPES + OTHER_DTYPES)
def test_every_dtype_and_order(dtype, device):
    x = noise((3, 48, 80), dtype).to(device)
    for dims in itertools.permutations(range(3)):
        result = thops.permute(x, dims)
        assert result.is_contiguous()
        assert result.data_ptr() != x.data_ptr()
        assert_permuted(result, x, dims)
    assert_permuted(thops.transpose(x, -1, 0), x, (2, 1, 0))
    assert_permuted(thops.transpose(x, 1, 1), x, (0, 1, 2))


@each("dtype", WIDTHS)
def test_matrices_around_every_tile_and_vector_size(dtype, device):
    sizes = [1, 2, 3, 4, 5, 8, 15, 16, 17, 32, 36, 63, 64, 65, 128, 132, 257, 528]
    for shape in itertools.product(sizes, sizes):
        check(noise(shape, dtype), (1, 0), device)


@each("shape", [(1000, 1040), (2049, 513), (4, 70_000), (70_000, 8), (32, 9000), (9008, 48)])
@each("dtype", WIDTHS)
def test_matrices_of_many_tiles(dtype, shape, device):
    check(noise(shape, dtype), (1, 0), device)


@each("dtype", WIDTHS)
def test_both_sides_of_each_size_class(dtype, device):
    for limit in (1 << 20, 32 << 20):
        rows = limit // 1024 // dtype.itemsize
        for shape in [(rows - 16, 1024), (rows, 1024), (rows + 1, 1025)]:
            check(noise(shape, dtype), (1, 0), device)


@each("channels", [2, 3, 4, 5])
@each("dtype", WIDTHS)
def test_channels_to_planes_and_back(dtype, channels, device):
    for plane_bytes in (16, 31, 32, 48, 64, 80, 1008, 1024, 1040, 4096, 4112, 9999):
        pixels = -(-plane_bytes // dtype.itemsize)
        check(noise((3, pixels, channels), dtype), (0, 2, 1), device)
        check(noise((3, channels, pixels), dtype), (0, 2, 1), device)
    check(noise((2, 5, 1100, channels), dtype)[:, 1:, 16:1056], (0, 3, 1, 2), device)


@each("row_bytes", [2, 3, 4, 7, 8, 12, 16, 24, 31, 32, 33, 64, 112, 128, 144, 1001, 4096, 40_000])
def test_rows_that_stay(row_bytes, device):
    for shape in [(2, 5, 7), (1, 33, 16)]:
        check(noise((*shape, row_bytes), torch.uint8), (0, 2, 1, 3), device)


@each("dtype", WIDTHS)
def test_odd_strides_and_offsets(dtype, device):
    for shape, dims in [((64, 96), (1, 0)), ((2, 1024, 3), (0, 2, 1)), ((4, 6, 128), (1, 0, 2))]:
        for x in layouts(noise(shape, dtype)):
            check(x, dims, device)
    check(noise((1, 64, 1), dtype).expand(40, 64, 48), (2, 0, 1), device)
    check(noise((200,), dtype).unfold(0, 64, 1), (1, 0), device)


@each("dtype", WIDTHS)
def test_seeded_permutations_of_rank_2_to_8(dtype, device, set_threads):
    generator = random.Random(dtype.itemsize)
    for trial in range(105):
        rank = 2 + trial % 7
        longest = round(2 * 60_000 ** (1 / rank))
        step = generator.choice([1, 1, 2, 4])
        shape = [generator.randint(1, max(longest // step, 1)) * step for _ in range(rank)]
        set_threads(1 + trial % 3)
        check(noise(shape, dtype, trial), generator.sample(range(rank), rank), device)


@given(data=st.data())
def test_any_strides(device, data):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 4, 16, 20, 33]), min_size=1, max_size=4))
    strides = [data.draw(st.sampled_from([0, 1, 1, 2, 3, 4, 16, 20, 48, 320])) for _ in shape]
    offset = data.draw(st.sampled_from([0, 0, 1, 4]))
    span = offset + 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    x = noise((span,), data.draw(st.sampled_from(WIDTHS))).as_strided(shape, strides, offset)
    check(x, data.draw(st.permutations(range(len(shape)))), device)


def test_many_dims(device):
    check(noise((2,) * 18, torch.int16), random.Random(0).sample(range(18), 18), device)
    x = noise((3, *(1,) * 98, 5), torch.int16).to(device)
    assert torch.equal(thops.transpose(x, 0, -1).view(5, 3), x.view(3, 5).T)


def test_zero_dim_and_empty(device):
    x = torch.tensor(2.5, device=device)
    for result in (thops.permute(x, ()), thops.transpose(x, 0, -1)):
        assert (result.shape, result.item()) == ((), 2.5)
        assert result.data_ptr() != x.data_ptr()
    assert thops.permute(torch.empty(2, 0, 3, device=device), (2, 0, 1)).shape == (3, 2, 0)


def test_conjugated_and_negated_views(device):
    z = torch.randn(5, 7, dtype=torch.complex64, device=device)
    for x in (z, z.conj(), z.conj().imag):
        result = thops.transpose(x, 0, 1)
        assert not result.is_conj()
        assert not result.is_neg()
        assert torch.equal(result, x.T)
        lazy = z.new_zeros(7, 5).conj()
        out = lazy if x.is_complex() else lazy.imag
        thops.transpose(x, 0, 1, out=out)
        assert torch.equal(out, x.T)


def test_bad_dims(device):
    x = torch.ones(2, 3, device=device)
    with pytest.raises(IndexError, match=r"transpose\(\): dim1 is 2, but must be in \[-2, 1\]"):
        thops.transpose(x, 0, 2)
    with pytest.raises(IndexError, match=r"permute\(\): a dim is -3"):
        thops.permute(x, (0, -3))
    with pytest.raises(RuntimeError, match=r"dims is \[0\], but must name each of the input's 2"):
        thops.permute(x, (0,))
    with pytest.raises(RuntimeError, match="must not name dim 1 twice"):
        thops.permute(x, (1, -1))
    with pytest.raises(NotImplementedError):
        thops.transpose(x.to_sparse(), 0, 1)


@each("dtype", WIDTHS)
def test_out_of_any_strides(dtype, device):
    x = noise((2, 48, 64), dtype).to(device)
    for layout in layouts(torch.zeros(64, 2, 48, dtype=dtype)):
        out = to_device(layout, device)
        thops.permute(x, (2, 0, 1), out=out)
        assert out.stride() == layout.stride()
        assert_permuted(out, x, (2, 0, 1))
    wide = torch.zeros(64, 80, dtype=dtype, device=device)
    thops.transpose(x[0], 0, 1, out=wide[:, 16:64])
    assert_permuted(wide[:, 16:64], x[0], (1, 0))
    assert not raw(wide[:, :16]).any()
    assert not raw(wide[:, 64:]).any()


def test_out_is_resized_and_its_version_moves(device):
    x = torch.arange(6.0, device=device).view(2, 3)
    out = x.new_empty(0)
    assert torch.equal(thops.transpose(x, 0, 1, out=out), x.T)
    loss = (torch.ones_like(out, requires_grad=True) * out).sum()
    thops.transpose(x, 0, 1, out=out)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        assert torch.equal(thops.transpose(x, 0, 1, out=x.new_empty(3, 2)), x.T)


def test_bad_out_is_refused_untouched(device):
    memory = torch.arange(40.0, device=device)
    x = memory[:16].view(4, 4)
    for out, message in [
        (x, "overlaps the input"),
        (memory[15:31].view(4, 4), "overlaps the input"),
        (torch.from_dlpack(memory[8:24]).view(4, 4), "overlaps the input"),
        (memory[:0], "could overlap the input once resized"),
        (memory[20:24].expand(4, 4), "must not share memory"),
        (memory[20:27].unfold(0, 4, 1), "must not share memory"),
        (memory[20:36].view(4, 4).view(torch.int32), "out has dtype Int .* must have dtype Float"),
        (torch.empty(4, 4, device="meta"), "on meta, but must have"),
        (torch.ones(4, 4, device=device, requires_grad=True), "does not support automatic diff"),
    ]:
        shape = out.shape
        with pytest.raises(RuntimeError, match=rf"thops::transpose\(\): .*{message}"):
            thops.transpose(x, 0, 1, out=out)
        assert out.shape == shape
        assert memory.tolist() == list(range(40))


def test_out_may_interleave_with_the_input(device):
    memory = torch.arange(2 * 300 * 300, device=device).view(300, 600)
    for x, out in [(memory[:, :300], memory[:, 300:]), (memory[:, ::2], memory[:, 1::2])]:
        expected = x.T.clone()
        assert torch.equal(thops.transpose(x, 0, 1, out=out), expected)


@given(data=st.data())
def test_overlap_is_refused_exactly(data):
    shape = data.draw(st.lists(st.integers(1, 4), min_size=1, max_size=3))
    memory = torch.arange(1000, dtype=torch.int16)
    x = memory.as_strided(
        shape, [data.draw(st.integers(0, 30)) for _ in shape], data.draw(st.integers(0, 40))
    )
    step, strides = 1, []
    for size in shape:
        strides.append(step * data.draw(st.integers(1, 3)))
        step = strides[-1] * size
    out = memory.as_strided(shape, strides, data.draw(st.integers(0, 40)))
    if set(x.flatten().tolist()) & set(out.flatten().tolist()):
        with pytest.raises(RuntimeError, match="overlaps the input"):
            thops.permute(x, range(len(shape)), out=out)
    else:
        assert torch.equal(thops.permute(x, range(len(shape)), out=out), x)


@each("dtype", [torch.float64, torch.complex128])
def test_derivatives(dtype, device):
    x = torch.randn(2, 3, 4, dtype=dtype, device=device, requires_grad=True)
    for f in (lambda t: thops.permute(t, (1, -1, 0)), lambda t: thops.transpose(t, 0, 2)):
        assert torch.autograd.gradcheck(f, x, check_forward_ad=True, check_batched_grad=True)
        assert torch.autograd.gradgradcheck(f, x, check_fwd_over_rev=True)


@pytest.mark.filterwarnings("error:There is a performance drop")
def test_func_transforms(device):
    x = torch.randn(2, 3, 4, device=device)
    assert torch.equal(torch.vmap(lambda t: thops.transpose(t, 0, -1), 1)(x), x.permute(1, 2, 0))
    assert torch.equal(torch.vmap(lambda t: thops.permute(t, ()))(x[0, 0]), x[0, 0])
    for jacobian in (torch.func.jacrev, torch.func.jacfwd):
        ours = jacobian(lambda t: thops.permute(t, (2, 0, 1)))(x)
        assert torch.equal(ours, jacobian(lambda t: t.permute(2, 0, 1))(x))
    with pytest.raises(RuntimeError):
        torch.vmap(lambda t, out: thops.transpose(t, 0, 1, out=out))(x, x.new_empty(2, 4, 3))


def test_opcheck(device):
    x = torch.randn(2, 3, 4, device=device)
    ops = torch.ops.thops
    for operator, arguments in [
        (ops.permute.default, (x.clone().requires_grad_(), (2, 0, 1))),
        (ops.transpose.default, (x.clone().requires_grad_(), 0, 2)),
        (ops._permute_into.default, (x, (2, 0, 1), x.new_zeros(4, 2, 3), "permute")),
    ]:
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


def test_compile_and_export(device):
    class Model(torch.nn.Module):
        def forward(self, x):
            out = x.new_empty(x.size(1), x.size(0))
            return thops.permute(x, (1, 0)) + thops.transpose(x * 2, 0, 1, out=out)

    torch.compiler.reset()
    compiled = torch.compile(Model(), fullgraph=True, dynamic=True, backend="aot_eager")
    x = torch.randn(4, 9, device=device)
    compiled(x)
    dims = {"x": {0: torch.export.Dim("rows"), 1: torch.export.Dim("columns")}}
    exported = torch.export.export(Model(), (x,), dynamic_shapes=dims).module()
    x = torch.randn(7, 130, device=device)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert torch.equal(compiled(x), (x + x * 2).T)
    assert torch.equal(exported(x), (x + x * 2).T)


def test_several_threads_at_once(device):
    inputs = [noise((100 + i, 256), torch.float32, i).to(device) for i in range(24)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda x: thops.transpose(x, 0, 1), inputs))
    for x, result in zip(inputs, results, strict=True):
        assert_permuted(result, x, (1, 0))


ONE_PER_STRATEGY = [(1, 1, 999), (4, 6, 128), (1024, 3, 1), (64, 96, 1), (63, 97, 1)]


@pytest.mark.gpu
@each("shape", ONE_PER_STRATEGY)
def test_cuda_graph_replays_and_nothing_is_allocated(shape):
    x = torch.zeros(shape, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = thops.transpose(x, 0, 1)
    x.normal_()
    graph.replay()
    assert_permuted(result, x, (1, 0, 2))
    assert peak_memory(lambda: thops.transpose(x, 0, 1, out=result)) == 0


@pytest.mark.huge
@each(
    "shape",
    [
        (66_000, 66_000, 1),
        (65_537, 65_539, 1),
        (3, 2**31 + 16, 1),
        (5, 2**30 + 1, 1),
        (4100, 4100, 256),
    ],
)
def test_past_two_to_the_32_bytes(shape, device):
    count = math.prod(shape)
    words = torch.arange(-(-count // 8), device=device).mul_(0x5851F42D4C957F2D)
    x = words.view(torch.uint8)[:count].view(shape)
    result = thops.transpose(x, 0, 1)
    for part in (slice(None, 64), slice(-64, None), slice(None, None, shape[1] // 61)):
        assert torch.equal(result[part], x[:, part].transpose(0, 1))
    assert torch.equal(thops.transpose(result, 0, 1), x)
