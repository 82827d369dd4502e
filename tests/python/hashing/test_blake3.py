"""The oracle is the `blake3` package, which wraps the authors' implementation."""

import json

import blake3 as official
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DTYPES,
    ROOT,
    assert_same,
    each,
    layouts,
    make,
    peak_memory,
    strided_tensors,
    to_device,
)

import thops

KEY = bytes(range(100, 132))
MODES = [{}, {"key": KEY}, {"context": "thops tests, ünïcode"}]
VECTORS = ROOT.parent / "shared" / "blake3_test_vectors.json"


def raw(x):
    plain = x.resolve_conj().resolve_neg().cpu().clone(memory_format=torch.contiguous_format)
    return bytes(plain.as_strided([x.numel()], [1]).view(torch.uint8).numpy())


def expected(x, dim=None, *, key=None, context=None, length=32):
    rows = x.reshape(1, -1) if dim is None or x.dim() == 0 else x.movedim(dim, -1)
    shape = () if dim is None or x.dim() == 0 else rows.shape[:-1]
    data, size = raw(rows), rows.shape[-1] * x.element_size()
    digests = bytearray().join(
        official.blake3(
            data[i * size : (i + 1) * size], key=key, derive_key_context=context
        ).digest(length)
        for i in range(torch.Size(shape).numel())
    )
    return torch.tensor(list(digests), dtype=torch.uint8).view(*shape, length)


def check(x, dim=None, **options):
    result = thops.blake3(x, dim, **options)
    assert result.device == x.device
    assert result.is_contiguous()
    assert_same(result, expected(x, dim, **options), f"{x.shape} {x.stride()} {dim} {options}")


def noise(shape, device):
    count = torch.Size(shape).numel()
    return (
        make((count // 8 + 1,), torch.int64)
        .view(torch.uint8)[:count]
        .clone()
        .view(shape)
        .to(device)
    )


def around(*sizes):
    return sorted({size + step for size in sizes for step in (-1, 0, 1) if size + step >= 0})


def test_reported_cases(device):
    def start(x):
        return raw(thops.blake3(x)).hex()[:16]

    assert start(torch.tensor([3, 8], dtype=torch.int32, device=device)) == "9a6bcaef90f7cede"
    assert start(torch.tensor([8, 3], dtype=torch.int32, device=device)) == "fa250df4bec381f1"
    assert start(torch.tensor([2.5, -4], device=device)) == "53d98cc717cb0721"
    assert start(torch.tensor([2.5, 9, -4, 9], device=device)[::2]) == "53d98cc717cb0721"


@pytest.mark.skipif(
    not VECTORS.exists(), reason="the official test vectors are not beside the checkout"
)
def test_official_vectors(device):
    vectors = json.loads(VECTORS.read_text())
    modes = {
        "hash": {},
        "keyed_hash": {"key": vectors["key"].encode()},
        "derive_key": {"context": vectors["context_string"]},
    }
    assert vectors["cases"]
    for case in vectors["cases"]:
        x = (torch.arange(case["input_len"]) % 251).to(device, torch.uint8)
        for name, mode in modes.items():
            assert raw(thops.blake3(x, length=len(case[name]) // 2, **mode)).hex() == case[name]
            assert raw(thops.blake3(x, **mode)).hex() == case[name][:64]


@each("mode", MODES)
def test_lengths_around_blocks_chunks_and_subtrees(mode, device):
    data = noise(((3 << 20) + 1,), device)
    chunks = [*range(1, 35), 63, 64, 65, 127, 128, 129, 255, 256, 257, 384, 512, 513, 1024, 3072]
    for size in [*range(70), *around(*range(64, 1100, 64)), *around(*(1024 * n for n in chunks))]:
        check(data[:size], **mode)


def test_lengths_around_a_third_pass_and_larger_blocks(device):
    sizes = around(16 << 20) if device == "cpu" else [*around(64 << 20), 527 << 20, (600 << 20) + 7]
    data = noise((sizes[-1],), device)
    for size in sizes:
        check(data[:size])


def test_every_alignment(device):
    for offset in range(17):
        for size in (0, 1, 15, 64, 79, 1024, 5000):
            check(noise((offset + size,), device)[offset:])


@each("mode", MODES)
def test_output_lengths(mode, device):
    for length in [0, 16, 48, 131, 300_000, *around(32, 64, 1024, 4096, 8192)]:
        for shape in [(1, 0), (1, 700), (3, 2049), (19, 5), (1, 600_000)]:
            if length * shape[0] < 400_000:
                check(noise(shape, device), 1, length=length, **mode)


@each("rows", [1, 3, 17, 130])
def test_rows(rows, device):
    for size in [0, 1, 3, 48, 256, 3000, 5 << 10, 33 << 10, 65 << 10, *around(64, 1024, 128 << 10)]:
        x = noise((rows, size + 5), device)
        check(x[:, :size].contiguous(), 1)
        check(x[:, 5:], -1, key=KEY)


def test_many_rows_and_long_rows(device):
    check(noise((70_000, 12), device), 1)
    check(noise((3, 700_001), device), 1)


def test_empty_and_zero_dim_inputs(device):
    for shape, dim in [
        ((0, 3), None),
        ((0, 3), 0),
        ((0, 3), 1),
        ((2, 0, 4), 1),
        ((), None),
        ((), 0),
        ((), -1),
    ]:
        check(torch.ones(shape, device=device), dim)


@each("dtype", [*DTYPES, torch.complex64, torch.complex128, torch.float8_e4m3fn, torch.uint32])
def test_dtypes_and_layouts(dtype, device):
    x = noise((5, 7, 33 * dtype.itemsize), "cpu")
    x = (x % 2 if dtype == torch.bool else x).view(dtype).to(device)
    for laid_out in [x, *layouts(x), x[:, :1].expand(5, 9, 33)]:
        for dim in (None, 0, 1, 2):
            check(laid_out, dim)


def test_conjugate_and_negated_views(device):
    z = make((40, 9, 2), torch.float32).to(device).view(torch.complex64)[..., 0].conj()
    for view in (z, z.imag, z.t()):
        assert view.is_conj() or view.is_neg()
        for dim in (None, 0, 1):
            check(view, dim)


@given(
    case=strided_tensors(),
    whole=st.booleans(),
    mode=st.sampled_from(MODES),
    length=st.integers(0, 140),
)
def test_any_strides(device, case, whole, mode, length):
    x, dim = case
    check(to_device(x, device), None if whole else dim, length=length, **mode)


def test_strided_inputs_around_the_buffer(device):
    window = (8 if device == "cpu" else 64) << 20
    data = noise((4 * window + 4096,), device).view(torch.int16)
    for count in around(window // 2):
        check(data[: 2 * count : 2])
    sides = (3, 1001, window // 2400)
    check(data[: torch.Size(sides).numel()].view(sides).permute(2, 0, 1), key=KEY, length=70)
    check(data[: window + 14].view(-1, 2), 0, context="rows longer than the buffer")
    check(data[: window // 4096 * 5003].view(-1, 5003), 0)


def test_threads_do_not_matter(set_threads):
    x = noise((5, 300_001), "cpu")
    for threads in (1, 2, 3, 7):
        set_threads(threads)
        check(x)
        check(x, 1)


@each("chunks_per_thread", [1, 2, 4, 8, 16])
def test_every_choice_of_chunks_per_thread(chunks_per_thread, device):
    for size in around(1024, chunks_per_thread << 17, 5 << 20):
        x = noise((size,), device)
        assert_same(
            torch.ops.thops._blake3_subtree(x, 0, length=32, chunks_per_thread=chunks_per_thread),
            expected(x),
        )


def test_subtrees_merge_into_the_digest(device):
    subtree = torch.ops.thops._blake3_subtree
    x = noise((11_000,), device)
    nodes = torch.stack([subtree(part, 4 * i) for i, part in enumerate(x.split(4096))])
    assert_same(subtree(nodes, None, length=50), expected(x, length=50))
    far = subtree(x[:4096], 2**32 + 4)
    assert not torch.equal(far, subtree(x[:4096], 4))
    assert_same(far, subtree(x[:4096].cpu(), 2**32 + 4))


def test_bad_arguments(device):
    x = torch.ones(3, 2, device=device)
    for options, error, message in [
        ({"key": b"secret"}, ValueError, "key has 6 bytes, but must have 32$"),
        ({"key": b""}, ValueError, "key has 0 bytes"),
        ({"key": "k" * 32}, TypeError, "key is a str"),
        ({"key": KEY, "context": ""}, ValueError, "both key and context"),
        ({"length": -1}, ValueError, "length is -1"),
        ({"length": 2**41}, ValueError, "length is"),
        ({"dim": 2}, IndexError, "dim is 2"),
    ]:
        with pytest.raises(error, match=message):
            thops.blake3(x, **options)
    with pytest.raises(ValueError, match="outside"):
        torch.ops.thops.blake3(x, key=[256] * 32)
    with pytest.raises(RuntimeError, match="at most 2\\^46 bytes"):
        thops.blake3(x[0, 0].expand(2**50))
    with pytest.raises(NotImplementedError):
        thops.blake3(x.to_sparse())
    check(x, context="")


def test_transforms(device):
    x = make((3, 4, 5), torch.float32).to(device)
    for arguments, options in [((x,), {}), ((x.mT, 1), {"key": list(KEY), "length": 7})]:
        results = torch.library.opcheck(torch.ops.thops.blake3.default, arguments, options)
        assert set(results.values()) == {"SUCCESS"}
    assert not thops.blake3(x.clone().requires_grad_()).requires_grad
    assert_same(torch.vmap(thops.blake3, 1)(x), expected(x.transpose(0, 1).flatten(1), 1))
    assert_same(torch.vmap(lambda t: thops.blake3(t, 0))(x), expected(x, 1))
    assert_same(torch.vmap(lambda t: thops.blake3(t, 0))(x[0, 0]), expected(x[0, 0, :, None], 1))
    compiled = torch.compile(
        lambda t: thops.blake3(t, 1, key=KEY), fullgraph=True, dynamic=True, backend="aot_eager"
    )
    assert_same(compiled(x), expected(x, 1, key=KEY))


def test_a_context_of_two_lines_is_hashed_but_not_compiled():
    def derive(t):
        return thops.blake3(t, context="two\nlines")

    x = noise((10,), "cpu")
    assert raw(derive(x)) == official.blake3(raw(x), derive_key_context="two\nlines").digest()
    with pytest.raises(Exception, match="context holds a line break"):
        torch.compile(derive, fullgraph=True, backend="aot_eager")(x)


@pytest.mark.gpu
def test_cuda_graph_replays_on_new_data():
    x = torch.zeros(600, 900, dtype=torch.uint8, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = thops.blake3(x, context="graph"), thops.blake3(x.t(), length=5000)
    x.copy_(noise(x.shape, "cuda"))
    graph.replay()
    assert_same(results, (expected(x, context="graph"), expected(x.t(), length=5000)))


@pytest.mark.gpu
def test_scratch_is_small():
    x = torch.zeros(2**14, 2**14, dtype=torch.uint8, device="cuda")
    assert peak_memory(thops.blake3, x) < x.numel() / 1000
    assert peak_memory(thops.blake3, x.view(-1, 2048), 1) == 32 * x.numel() / 2048
    assert peak_memory(thops.blake3, x.t()) < 65 << 20


@pytest.mark.huge
def test_past_four_gibibytes(device):
    piece = noise(((1 << 26) + 3,), device)
    hasher = official.blake3(max_threads=official.blake3.AUTO)
    for _ in range(65):
        hasher.update(raw(piece))
    for x in (piece.repeat(65), piece.expand(65, -1)):
        assert raw(thops.blake3(x)) == hasher.digest()
    assert_same(thops.blake3(piece.repeat(65, 1), 1)[-1], expected(piece))
