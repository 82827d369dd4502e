"""unique."""

from random import Random

import numpy as np
import pytest
import torch
from support import KINDS, NAN, assert_same, bits, each, layouts, make, to_device
from support.ordering import ALL_DTYPES, draw_shape, ranks_of

import thops
from thops._strategies import watching


def everything(x, dim=None, **options):
    return thops.unique(x, True, True, True, dim, return_index=True, **options)


def check(x, device, dim=None, size=None):
    _, index, inverse, counts = np.unique(ranks_of(x), True, True, True, axis=dim)
    if size is not None:
        counts = np.pad(counts, (0, size))[:size]
        index = np.pad(index, (0, size), "edge")[:size]
    index, inverse, counts = map(torch.from_numpy, (index, inverse, counts))
    values = bits(x.reshape(-1) if dim is None else x).index_select(dim or 0, index).view(x.dtype)
    expected = values, inverse.reshape(x.shape if dim is None else -1), counts, index
    note = f"{x.shape} {x.stride()} {x.dtype} {dim} {size}"
    assert_same(everything(to_device(x, device), dim, size=size), expected, note)
    assert_same(thops.unique(to_device(x, device), dim=dim, size=size), values, note)


def test_small_cases(device):
    x = torch.tensor([7, 2, 7, 5, 2], device=device)
    expected = [[2, 5, 7], [2, 0, 2, 1, 0], [2, 1, 2], [1, 3, 0]]
    assert [part.tolist() for part in everything(x)] == expected
    assert [part.tolist() for part in thops.unique(x, return_counts=True, size=5)] == [
        [2, 5, 7, 7, 7],
        [2, 1, 2, 0, 0],
    ]
    assert [part.tolist() for part in thops.unique(x, return_inverse=True, size=2)] == [
        [2, 5],
        expected[1],
    ]
    assert [part.tolist() for part in everything(x[0])] == [[7], 0, [1], [0]]
    assert [part.tolist() for part in everything(x[:0])] == [[]] * 4
    assert thops.unique(x.new_ones(3, 0), dim=0).shape == (1, 0)
    floats = torch.tensor([-NAN, -0.0, NAN, 0.0], device=device)
    assert_same(thops.unique(floats), floats[[1, 0]])


def test_bad_arguments(device):
    x = torch.ones(3, device=device)
    with pytest.raises(ValueError, match="size is -1"):
        thops.unique(x, size=-1)
    with pytest.raises(ValueError, match="no value to repeat"):
        thops.unique(x[:0], size=2)
    with pytest.raises(IndexError, match="dim is 1"):
        thops.unique(x, dim=1)
    with pytest.raises(IndexError, match="0-dim"):
        thops.unique(x[0], dim=0)
    with pytest.raises(RuntimeError, match="size must be given"):
        torch.vmap(thops.unique)(x[None])
    with pytest.raises(NotImplementedError, match=r"unique.*Complex"):
        thops.unique(x * 1j)


@each("strategy", ["counting", "hashing", "sorting"])
@each("dtype", ALL_DTYPES)
def test_random_calls(dtype, strategy, device, set_threads):
    for seed in range(8):
        random = Random(f"{dtype} {strategy} {seed}")
        shape, dim = draw_shape(random, 30_000)
        x = make(shape, dtype, random.choice(KINDS[:4]), seed)
        if takes_slices := seed % 2 == 1:
            repeats = torch.tensor(random.choices(range(shape[dim]), k=shape[dim]))
            x = bits(x).index_select(dim, repeats).view(dtype)
        set_threads(random.randint(1, 5))
        size = random.choice([None, None, 0, 7, 500])
        with watching(f"{device}/find_distinct/{strategy}"):
            check(random.choice([x, x, *layouts(x)]), device, dim if takes_slices else None, size)


@each("distinct", [1, 3, 1500, 5000, 16_384, 16_385, 70_000])
@each("dtype", [torch.int32, torch.int64])
def test_any_number_of_values_in_a_long_input(dtype, distinct, device, set_threads):
    set_threads(3)
    x = (torch.randperm(300_000, generator=torch.Generator().manual_seed(0)) % distinct - 1) << 14
    check(x.to(dtype), device)
    check(x.to(dtype).sort().values, device, size=4000)


@each("span", [1, 700, 90_000, 700_000])
@each("dtype", [torch.int32, torch.int64, torch.float32])
def test_keys_that_fill_a_range_at_either_end(dtype, span, device, set_threads):
    set_threads(3)
    steps = torch.randint(span, (200_000,), generator=torch.Generator().manual_seed(0))
    integers = bits(torch.ones(1, dtype=dtype)).dtype
    for start in (torch.iinfo(integers).min, -span // 2, torch.iinfo(integers).max - span + 1):
        x = (steps + start).to(integers).view(dtype)
        check(x, device)
        x[-1] = 2**30
        check(x, device, size=50)


@pytest.mark.gpu
@each("length", [300_001, 9_000_001, 2**26 + 1])
def test_ranks_find_their_way_back_in_long_inputs(length):
    x = torch.randint(length, (length,), dtype=torch.int32, device="cuda")
    options = {"return_inverse": True, "return_counts": True}
    assert_same(thops.unique(x, **options), torch.unique(x, **options))


def test_rows_that_differ_only_at_their_end(device):
    for dtype in (torch.uint8, torch.float16, torch.float64):
        x = torch.ones(40, 131, dtype=dtype)
        x[:, -1] = torch.arange(40) * 7 % 9
        check(x, device, 0)
        check(x.T, device, 1)


@each("strategy", ["packing", "splitting"])
@each("dtype", ALL_DTYPES)
def test_rows_that_part_at_any_place(dtype, strategy, device, set_threads):
    for seed in range(6):
        random = Random(f"{dtype} {seed}")
        rows, columns = random.choice([2, 9, 300]), random.choice([2, 3, 7, 64, 65, 150])
        x = bits(make((rows, columns), dtype, random.choice(KINDS[:4]), seed))
        # Each row starts as a copy of an earlier one.
        for row in range(1, rows):
            shared = random.randint(0, columns + 1)
            x[row, :shared] = x[random.randrange(row), :shared]
        set_threads(random.randint(1, 5))
        with watching(f"cpu/join_keys/{strategy}"):
            check(x.view(dtype), device, 0)


@each("widths", [(64, 0), (0, 64), (32, 32), (32, 33), (1, 62, 1), (1, 63, 1), (0, 0)])
def test_columns_that_about_fill_a_word(widths, device):
    random = Random(0)
    ends = [(-(2**width // 2), (2**width - 1) // 2) for width in widths]
    rows = [[random.choice([*pair, 0]) for pair in ends] for _ in range(100)]
    check(torch.tensor([[0] * len(widths)] * 70 + rows), device, 0)


@each("dtype", [torch.int16, torch.float32, torch.float64])
def test_many_rows_in_a_few_large_groups(dtype, device, set_threads):
    set_threads(3)
    x = make((80_000, 6), dtype)
    x[:, :3] = x[torch.arange(80_000) % 2, :3]
    x[50_000:] = x[:30_000]
    check(x, device, 0)


def test_rows_of_a_million_elements(device):
    x = torch.zeros(5, 2**20 + 9, dtype=torch.uint8)
    x[0, 2**20] = x[1, 2**20 - 1] = x[2, -1] = 1
    values, inverse = thops.unique(x.to(device), return_inverse=True, dim=0)
    assert inverse.tolist() == [2, 3, 1, 0, 0]
    assert_same(values, x[[3, 2, 0, 1]])


def test_any_byte_but_0_is_true(device):
    mask = torch.tensor([[2, 0], [255, 0], [0, 9]], dtype=torch.uint8, device=device).view(
        torch.bool
    )
    assert bits(thops.unique(mask)).tolist() == [0, 1]
    assert bits(thops.unique(mask, dim=0)).tolist() == [[0, 1], [1, 0]]


@each("size", [None, 4])
def test_the_gradient_goes_to_first_occurrences(size, device):
    x = torch.tensor([7.0, 2, 7, 2], device=device, requires_grad=True)
    values = thops.unique(x, size=size)
    values.backward(torch.arange(1.0, len(values) + 1, device=device))
    assert x.grad.tolist() == [2, 1, 0, 0]
    tangent = torch.func.jvp(
        lambda t: thops.unique(t, size=size), (x.detach(),), (x.detach() * 2,)
    )[1]
    assert tangent[:2].tolist() == [4, 14]


@each("dim", [None, 0])
def test_a_fixed_size_composes(dim, device):
    def call(x):
        return everything(x, dim, size=5)

    x = make((3, 9, 2), torch.float32, "few").to(device)
    assert_same(
        torch.vmap(call)(x), [torch.stack(parts) for parts in zip(*map(call, x), strict=True)]
    )
    assert [(each.shape, each.dtype) for each in call(x.to("meta"))] == [
        (each.shape, each.dtype) for each in call(x)
    ]
    torch.compiler.reset()
    assert_same(torch.compile(call, fullgraph=True, dynamic=True, backend="aot_eager")(x), call(x))
    assert_same(torch.fx.symbolic_trace(call)(x), call(x))


def test_a_size_that_depends_on_the_data_compiles_and_exports():
    class Model(torch.nn.Module):
        def forward(self, x):
            values, counts = thops.unique(x, return_counts=True)
            return values * counts, thops.bincount(counts)

    x = torch.tensor([7, 2, 7, 5, 2])
    torch.compiler.reset()
    assert_same(torch.compile(Model(), backend="aot_eager")(x), Model()(x))
    assert_same(torch.export.export(Model(), (x,)).module()(x // 4), Model()(x // 4))


@pytest.mark.gpu
def test_a_fixed_size_replays_in_a_cuda_graph():
    x = torch.zeros(200_000, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = everything(x, size=20)
    for kind in ("few", "random", "special"):
        x.copy_(make(x.shape, x.dtype, kind))
        graph.replay()
        assert_same(results, everything(x.cpu(), size=20))
