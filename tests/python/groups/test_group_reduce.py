"""group_reduce, group_quantile and group_softmax. The dense operators are the specification."""

import copy
import pickle
from random import Random

import numpy as np
import pytest
import torch
from support import (
    FLOATS,
    INF,
    KINDS,
    NAN,
    ONE_PER_WIDTH,
    assert_same,
    assert_same_numbers,
    bits,
    each,
    layouts,
    make,
    peak_memory,
    run_python,
    to_device,
)
from support.ordering import ALL_DTYPES

import thops

COMPUTED = ["sum", "mean", "var", "std"]
PICKED = ["min", "max", "argmin", "argmax", "median", "mode"]
ALL = [*COMPUTED, *PICKED, "logsumexp", "count"]


def dense(x, positions, reduce, dim):
    """Of one group, with `dim` kept."""
    own = bits(x).index_select(dim, positions).view(x.dtype)
    if reduce == "count":
        return torch.full_like(thops.sum(own, dim, True), len(positions), dtype=torch.int64)
    if reduce not in PICKED:
        return getattr(thops, reduce)(own, dim, keepdim=True)
    if len(positions) == 0:
        shape = [1 if each == dim else size for each, size in enumerate(x.shape)]
        if reduce.startswith("arg"):
            return torch.full(shape, -1)
        return torch.full(shape, NAN if x.is_floating_point() else 0).to(x.dtype)
    result = getattr(thops, reduce)(own, dim, keepdim=True)
    return positions[result] if reduce.startswith("arg") else result.values


def members(index, count):
    return index.argsort(stable=True).split(index.bincount(minlength=count).tolist())


def check(x, index, count, dim, device, names=ALL, groups=None):
    sizes = index.bincount(minlength=count)
    filled = sizes.nonzero().flatten()
    groups = index.to(device) if groups is None else groups
    for reduce in names:
        if reduce in ("mean", "var", "std") and not x.is_floating_point():
            continue
        note = f"{reduce} {x.shape} {x.stride()} {x.dtype} {dim} {count}"
        parts = [dense(x, own, reduce, dim) for own in members(index, count)]
        expected = torch.cat([bits(part) for part in parts], dim).view(parts[0].dtype)
        actual = thops.group_reduce(to_device(x, device), groups, reduce, dim, count=count).cpu()
        assert actual.is_contiguous()
        assert_same_numbers(actual, expected, note)
        if reduce in PICKED:
            assert_same(*(bits(t).index_select(dim, filled) for t in (actual, expected)), note)


def shuffled(sizes, seed=0):
    index = torch.repeat_interleave(torch.tensor(sizes))
    return index[torch.randperm(len(index), generator=torch.Generator().manual_seed(seed))]


def test_small_cases(device):
    x = torch.tensor([9.0, 1, 4, 7, 7, 2], device=device)
    index = torch.tensor([0, 0, 0, 2, 2, 2], device=device)
    for reduce, expected in {
        "median": [4, NAN, 7],
        "mode": [1, NAN, 7],
        "sum": [14, 0, 16],
        "min": [1, NAN, 2],
        "argmax": [0, -1, 3],
        "count": [3, 0, 3],
    }.items():
        assert_same_numbers(
            thops.group_reduce(x, index, reduce).float(), torch.tensor(expected) + 0.0
        )
    assert thops.group_reduce(x, index, "logsumexp")[1] == -INF
    assert thops.group_reduce(x, np.array([1, 1, 0, 0, 0, 0]), "var", correction=0).tolist() == [
        4.5,
        16,
    ]
    assert thops.group_reduce(x, index.byte(), "sum", count=4).tolist() == [14, 0, 16, 0]
    assert thops.group_quantile(x, index, 0.25)[::2].tolist() == [2.5, 4.5]


@each("shape, dim", [((0, 3), 0), ((4, 0), 0), ((0, 4), 1)])
def test_empty_inputs(shape, dim, device):
    x = torch.ones(shape)
    index = torch.zeros(shape[dim], dtype=torch.int64)
    check(x, index, 2, dim, device)
    assert thops.group_reduce(x.to(device), index.to(device), "sum", dim).size(dim) == len(
        index[:1]
    )
    leaf = x.to(device).requires_grad_()
    for reduce in ("mean", "max", "var"):
        thops.group_reduce(leaf, index.to(device), reduce, dim, count=2).sum().backward()
    assert leaf.grad.shape == shape


@each("columns", [(), (3,), (8,), (37,)])
@each("dtype", [*ONE_PER_WIDTH, torch.float64])
def test_sizes_around_every_limit(dtype, columns, device, set_threads):
    set_threads(3)
    limits = [2, 6, 11, 19, 32, 64, 96, 128, 256, 384, 512, 768, 1024, 2048, 3072, 4096, 8192]
    sizes = [size + step for size in limits for step in (0, 1)] + [0, 1, 40_000]
    index = shuffled(sizes)
    kind = "few" if columns == (3,) else "random"
    check(make((len(index), *columns), dtype, kind), index, len(sizes), 0, device)


@each("dtype", ALL_DTYPES)
def test_random_calls(dtype, device, set_threads):
    for seed in range(14):
        random = Random(f"{dtype} {seed}")
        rows = round(2 ** random.uniform(0, 12))
        before, after = (random.choice([[], [], [1], [2], [4], [5, 3]]) for _ in range(2))
        after = random.choice([after, after, [random.randint(16, 300)]]) if rows < 900 else after
        count = random.randint(1, 30)
        shares = torch.rand(rows, generator=torch.Generator().manual_seed(seed))
        index = (count * shares ** random.choice([1, 8])).long()
        x = make((*before, rows, *after), dtype, random.choice(KINDS[:4]), seed)
        groups = random.choice([index.int().to(device), thops.Groups(index.to(device), count)])
        if random.random() < 0.3:
            offsets = thops.Groups(index, count).offsets
            index, groups = index.sort().values, thops.Groups.from_offsets(offsets.to(device))
        set_threads(random.randint(1, 4))
        check(random.choice([x, x, *layouts(x)]), index, count, len(before), device, groups=groups)


@each("kind", KINDS)
def test_one_group_holds_nearly_everything(kind, device, set_threads):
    set_threads(3)
    index = shuffled([0, 300_000, 3, 0])
    check(make(index.shape, torch.float32, kind), index, 4, 0, device)
    check(make((len(index), 3), torch.int64, kind), index, 4, 0, device, ["mode", "median"])


@each("shape", [(3000, 700), (2, 3000, 40)])
def test_many_threads_share_many_large_groups(shape, set_threads):
    set_threads(16)
    index = shuffled([1300, 0, 90, 600, *[50] * 20, 10])
    check(make(shape, torch.float32), index, 25, len(shape) - 2, "cpu")


def test_long_groups_of_many_columns(device):
    index = shuffled([80_000, 20_000, 10])
    x = make((len(index), 260), torch.float32, "pairs")
    check(x, index, 3, 0, device, ["sum", "mode", "median"])


@each("dtype", [torch.bfloat16, torch.float32, torch.int64])
@each("share", [0, 0.001, 0.5])
def test_a_frequent_value_among_many_in_a_long_group(dtype, share, device):
    index = shuffled([150_000, 50_000])
    x = make((len(index), 5), dtype)
    chance = torch.rand(x.shape, generator=torch.Generator().manual_seed(0))
    x = torch.where(chance < share, x[:1], x)
    check(x, index, 2, 0, device, ["mode", "median"])


@pytest.mark.gpu
def test_the_mode_of_a_group_whose_piles_outgrow_a_table():
    generator = torch.Generator("cuda").manual_seed(0)
    x = torch.randperm(2**26, generator=generator, device="cuda", dtype=torch.int32)
    x[[5, 2**25, -1]] = -7
    index = torch.zeros_like(x)
    assert thops.group_reduce(x, index, "mode", count=1).tolist() == [-7]


@each("count", [255, 256, 65_535, 65_536, 2**24 + 1])
def test_most_groups_are_empty(count, device):
    index = make((9000,), torch.int64) % count
    index[:2] = torch.tensor([count - 1, 0])
    groups = thops.Groups(index.to(device), count)
    assert_same(groups.sizes, index.bincount(minlength=count))
    x = make((9000,), torch.int32)
    expected = torch.zeros(count, dtype=torch.int64).index_add(0, index, x.long())
    assert_same(thops.group_reduce(x.to(device), groups, "sum"), expected)


@each("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_sums_survive_an_overflow_on_the_way(dtype, device):
    index = shuffled([4, 700, 2, 1500])
    x = make((len(index), 5), torch.float64).sign().mul(torch.finfo(dtype).max * 0.9).to(dtype)
    x[:, 1] = make((len(index),), dtype)
    check(x, index, 4, 0, device, COMPUTED)
    assert thops.group_reduce(x.to(device), index.to(device), "mean").isfinite().all()


@each("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
@each("dtype", [torch.uint8, torch.bfloat16, torch.float32, torch.float64])
def test_quantiles_and_their_gradients_are_the_dense_ones(dtype, interpolation, device):
    index = shuffled([1, 2, 17, 0, 33, 300, 3000, 34_000])
    q = [0, 0.3, 0.5, 0.31, 1]
    for kind in ("random", "few"):
        x = make((len(index), 2), dtype, kind).requires_grad_(dtype.is_floating_point)
        x.detach()[members(index, 8)[5][0], 0] = NAN if dtype.is_floating_point else 0
        leaf = x.detach().to(device).requires_grad_(x.requires_grad)
        actual = thops.group_quantile(leaf, index.to(device), q, interpolation=interpolation)
        parts = [
            thops.quantile(x[own], q, 0, True, interpolation=interpolation)
            for own in members(index, 8)
            if len(own)
        ]
        assert actual[:, 3].isnan().all()
        actual, expected = actual[:, [0, 1, 2, 4, 5, 6, 7]], torch.cat(parts, 1)
        assert_same_numbers(actual.detach(), expected.detach())
        if x.requires_grad:
            upstream = make(expected.shape, dtype)
            actual.backward(upstream.to(device))
            expected.backward(upstream)
            assert_same(leaf.grad, x.grad + 0)


def test_fractions_in_any_form(device):
    x, index = make((50, 2), torch.float32).to(device), shuffled([20, 30]).to(device)
    both = thops.group_quantile(x, index, [0.25, 0.5])
    for groups in (index, thops.Groups(index)):
        assert_same(thops.group_quantile(x, groups, x.new_tensor([0.25, 0.5])), both)
        assert_same(thops.group_quantile(x, groups, x.new_tensor(0.5)), both[1])
        assert_same(thops.group_quantile(x, groups, 0.25), both[0])
    with pytest.raises(RuntimeError, match=r"group_quantile.*q is 2"):
        thops.group_quantile(x, index, 2)
    with pytest.raises(NotImplementedError, match="q requires a gradient"):
        thops.group_quantile(x, index, x.new_tensor(0.5).requires_grad_())


@each("dtype", FLOATS)
def test_softmax_is_torchs_in_each_group(dtype, device):
    index = shuffled([1, 0, 40, 900])
    x = make((len(index), 3), dtype) * 4 - 1000
    x[members(index, 4)[2][:5], 0] = -INF
    actual = thops.group_softmax(x.to(device), index.to(device)).cpu()
    for own in members(index, 4):
        torch.testing.assert_close(actual[own], x[own].double().softmax(0).to(dtype))


@each("reduce", [*COMPUTED, "min", "median", "mode", "logsumexp"])
def test_derivatives_to_the_second_order(reduce, device):
    offsets = torch.tensor([0, 3, 3, 7], device=device)
    x = make((2, 7, 2), torch.float64).to(device).requires_grad_()
    for groups in (shuffled([3, 0, 4]).to(device), thops.Groups.from_offsets(offsets)):

        def call(t, groups=groups):
            return thops.group_reduce(t, groups, reduce, 1, count=3)[:, ::2] ** 2

        assert torch.autograd.gradcheck(call, x, check_forward_ad=True, fast_mode=True)
        assert torch.autograd.gradgradcheck(call, x, check_fwd_over_rev=True, fast_mode=True)


@each("reduce", [*COMPUTED, "max", "median"])
def test_gradients_have_the_cpus_bits(reduce, device):
    index = shuffled([700, 0, 30, 2])
    x = make((len(index), 4), torch.float32, "few") + 8e3

    def gradients(where):
        leaf = x.detach().to(where).requires_grad_()
        result = thops.group_reduce(leaf, index.to(where), reduce)[[0, 2, 3]]
        (first,) = torch.autograd.grad((result * result).sum(), leaf, create_graph=True)
        return first.detach(), *torch.autograd.grad(first, leaf, leaf.detach())

    assert_same(gradients(device), gradients("cpu"))
    wide = x.double().requires_grad_()
    for own in filter(len, members(index, 4)):
        result = getattr(thops, reduce)(wide[own], 0)
        (result if reduce in COMPUTED else result.values).square().sum().backward()
    torch.testing.assert_close(gradients(device)[0].cpu(), wide.grad.float())


def test_vmap_over_the_groups_too(device):
    x = make((3, 40, 2), torch.float32).to(device)
    index = torch.stack([shuffled([10, 25, 5], seed) for seed in range(3)]).to(device)
    for call in [
        lambda t, i: thops.group_reduce(t, i, "std", count=3),
        lambda t, i: thops.group_reduce(t, thops.Groups(i, 3), "argmax"),
        lambda t, i: thops.group_quantile(t, i, [0.2, 0.7], count=3),
        lambda t, i: torch.func.grad(lambda u: thops.group_reduce(u, i, "var", count=3).sum())(t),
    ]:
        assert_same(torch.vmap(call)(x, index), torch.stack(list(map(call, x, index))))
        assert_same(torch.vmap(call, (None, 0))(x[0], index)[1], call(x[0], index[1]))


def test_a_plan_is_kept_whole_and_travels(device):
    index = shuffled([4, 0, 9]).to(device)
    x = make((13, 2), torch.float32).to(device)
    expected = thops.group_reduce(x, index, "sum")
    groups = thops.Groups(index)
    index.zero_()
    assert (groups.count, groups.sizes.tolist()) == (3, [4, 0, 9])
    assert repr(groups).startswith("Groups(count=3")
    for same in (groups, copy.deepcopy(groups), pickle.loads(pickle.dumps(groups))):
        assert_same(thops.group_reduce(x, same, "sum"), expected)
    assert_same(thops.group_reduce(x.cpu(), groups.to("cpu"), "sum"), expected)
    compiled = torch.compile(thops.group_reduce, fullgraph=True, backend="aot_eager")
    assert_same(compiled(x, groups, "sum"), expected)


def test_bad_arguments(device):
    x = torch.ones(4, 2, device=device)
    index = torch.tensor([0, 1, 1, 0], device=device)
    for error, message, call in [
        (RuntimeError, "reduce is 'avg'", lambda: thops.group_reduce(x, index, "avg")),
        (RuntimeError, "index has dtype Float", lambda: thops.group_reduce(x, x[:, 0], "sum")),
        (IndexError, "index has 2 dims", lambda: thops.group_reduce(x, index[None], "sum")),
        (RuntimeError, "index has 4 elements", lambda: thops.group_reduce(x, index, "sum", 1)),
        (RuntimeError, "index has 4 elements", lambda: thops.group_reduce(x, index, "count", 1)),
        (IndexError, "dim is 2", lambda: thops.group_reduce(x, index, "sum", 2)),
        (IndexError, "no dims", lambda: thops.group_reduce(x[0, 0], index, "sum")),
        (RuntimeError, "floating-point", lambda: thops.group_reduce(x.int(), index, "var")),
        (NotImplementedError, "floating-point", lambda: thops.group_softmax(x.int(), index)),
        (ValueError, "count is -1", lambda: thops.group_reduce(x, index, "sum", count=-1)),
        (RuntimeError, "at most 4294967295", lambda: thops.Groups(index, 2**32)),
        (ValueError, "are 2 groups", lambda: thops.group_softmax(x, thops.Groups(index), count=3)),
        (IndexError, "index 1 is out of range", lambda: thops.Groups(index, 1, check=True)),
        (IndexError, "index -1 is out of range", lambda: thops.Groups(-index, 3, check=True)),
        (IndexError, "fall from 1 to 0", lambda: thops.Groups.from_offsets(index, check=True)),
        (IndexError, "start at 1", lambda: thops.Groups.from_offsets(index[1:], check=True)),
        (ValueError, "offsets is empty", lambda: thops.Groups.from_offsets(index[:0])),
        (TypeError, "index is a list", lambda: thops.Groups([0, 1])),
    ]:
        with pytest.raises(error, match=message):
            call()


@each("stray", [-1, 3, 2**32, -(2**63)])
def test_a_stray_is_an_error_on_the_cpu(stray, set_threads):
    set_threads(3)
    index = torch.zeros(200_000, dtype=torch.int64)
    index[-5] = stray
    for reduce in ALL:
        with pytest.raises(IndexError, match=rf"group_reduce.*index {stray} is out of range for 3"):
            thops.group_reduce(torch.ones(200_000), index, reduce, count=3)
    for offsets in ([0, 2, 3], [0, 5, 4], [1, 4], [0]):
        with pytest.raises(IndexError, match=r"offsets|no groups"):
            thops.group_reduce(
                torch.ones(4), thops.Groups.from_offsets(torch.tensor(offsets)), "sum"
            )


@pytest.mark.gpu
@each("groups", ["x.long() << 32", "thops.Groups.from_offsets(x.long().cumsum(0) - 1)"])
def test_a_stray_fails_an_assertion_on_a_gpu(groups):
    process = run_python(
        "import torch, thops\n"
        "x = torch.ones(9, device='cuda')\n"
        f"print(thops.group_reduce(x, {groups}, 'sum', count=8))"
    )
    assert "device-side assert" in process.stderr
    assert "thops: " in process.stderr + process.stdout


@pytest.mark.gpu
@each("reduce", ["sum", "std", "max", "median", "mode"])
@each("shape", [(1 << 21,), (1 << 17, 48)])
@each("dtype", [torch.float32, torch.float64])
def test_scratch_is_small(shape, reduce, dtype):
    x, index = make(shape, dtype).cuda(), shuffled([shape[0] // 4] * 4).cuda()
    used = peak_memory(lambda: thops.group_reduce(x, index, reduce, count=4))
    assert used <= 24 * len(index) + 0.05 * x.nbytes


@pytest.mark.gpu
def test_a_graph_replays_on_new_groups():
    x, index = make((5000, 8), torch.float32).cuda(), shuffled([50] * 100).cuda()

    def call():
        return [thops.group_reduce(x, index, reduce, count=100) for reduce in ALL]

    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = call()
    index.copy_(shuffled([4000, 0, 1000]))
    graph.replay()
    assert_same(results, call())
