"""Each strategy of the GPU's filters against the CPU, on random calls.

Kernels are generated only for large inputs, so these small ones force them.
"""

import math
from functools import partial
from random import Random

import pytest
import torch
from support import (
    DTYPES,
    FLOATS,
    assert_same,
    assert_same_numbers,
    each,
    make,
    output_of,
    run_python,
    to_device,
)
from support.windows import BORDERS

import thops
from thops._strategies import watching

pytestmark = pytest.mark.gpu

NUMBERS = [dtype for dtype in DTYPES if dtype != torch.bool]
INTEGERS = [torch.uint8, torch.int8, torch.uint16, torch.int16, torch.int32]


def log_uniform(random, low, high):
    return int(math.exp(random.uniform(math.log(low), math.log(high + 1))))


def draw_input(random, dtype, ndim, pixels):
    side = round(pixels ** (1 / ndim))
    shape = [log_uniform(random, random.choice([1, side // 3]), side) for _ in range(ndim)]
    shape = [
        random.randint(1, 3),
        log_uniform(random, 1, min(pixels // math.prod(shape), 40)),
        *shape,
    ]
    kind = random.choice(["random", "random", "few", "special", "half_zero"])
    order = list(range(len(shape)))
    if random.random() < 0.3:
        random.shuffle(order)
    x = make([shape[dim] for dim in order], dtype, kind, random.randrange(99))
    if dtype.is_floating_point and kind == "random" and random.random() < 0.3:
        x.view(-1)[:: random.choice([97, 5003])] = -math.nan
    return x.permute([order.index(dim) for dim in range(len(shape))])


def draw_window(random, ndim, elements):
    size = [1] * ndim
    for dim in random.sample(range(ndim), ndim):
        most = elements // math.prod(size)
        size[dim] = log_uniform(random, 1, min(most, round(2 * elements ** (1 / ndim))))
    return size


def linear(random, size):
    weights = [make((k,), torch.float32, "half_zero", seed=k) for k in size]

    def separable(x, **outside):
        return thops.separable_filter(x, [weight.to(x.device) for weight in weights], **outside)

    gaussian = partial(thops.gaussian_filter, size=size, sigma=max(size) / 5)
    return random.choice([separable, gaussian, box(random, size)])


def box(_, size):
    return partial(thops.box_filter, size=size)


def long_box(random, size):
    return box(random, [*size[:-1], size[-1] + 31])


def extremum(random, size):
    return partial(random.choice([thops.min_filter, thops.max_filter]), size=size)


def rank(random, size):
    ignore_nan = random.random() < 0.3
    if random.random() < 0.5:
        return partial(thops.median_filter, size=size, ignore_nan=ignore_nan)
    wanted = random.randrange(-math.prod(size), math.prod(size))
    return partial(thops.rank_filter, size=size, rank=wanted, ignore_nan=ignore_nan)


# The filter, its dtypes, and the most elements of a window.
FORWARD = {
    "cuda/linear_filter/sweep": (linear, NUMBERS, 3000),
    "cuda/linear_filter/mean_sweeps": (box, INTEGERS, 9000),
    "cuda/rank_filter/extremum_sweeps": (extremum, DTYPES, 9000),
    "cuda/rank_filter/forgetting": (rank, DTYPES, 49),
    "cuda/rank_filter/slices": (rank, DTYPES, 700),
    "cuda/rank_filter/masks": (rank, DTYPES, 9000),
    "cuda/rank_filter/brackets": (rank, DTYPES, 30_000),
}
BACKWARD = {
    "cuda/fold_border/edges": (linear, FLOATS, 200),
    "cuda/fold_border/lines": (long_box, FLOATS, 900),
    "cuda/find_sources/sweeps": (extremum, FLOATS[:3], 900),
    "cuda/find_sources/tiles": (rank, FLOATS, 200),
    "cuda/scatter_to_sources/warps": (rank, FLOATS, 900),
}


def check_random_call(strategy, seed):
    """Returns the strategies that it took."""
    random = Random(f"{strategy} {seed}")
    draw_filter, dtypes, elements = (FORWARD | BACKWARD)[strategy]
    ndim = random.choice([1, 2, 2, 3])
    size = draw_window(random, ndim, elements)
    x = draw_input(random, random.choice(dtypes), ndim, 60_000)
    border = random.choice(BORDERS)
    function = partial(draw_filter(random, size), border=border, value=random.choice([0, 1]))

    def run(x):
        if strategy in FORWARD:
            return function(x)
        upstream = make(x.shape, x.dtype).to(x.device)
        return torch.autograd.grad(function(x.requires_grad_()), x, upstream)[0]

    with watching(strategy) as taken:
        result = run(to_device(x, "cuda"))
    is_copied = strategy in FORWARD and draw_filter in (extremum, rank)
    note = f"{seed}: {x.shape} {x.stride()} {x.dtype} {size} {border} {taken}"
    (assert_same if is_copied else assert_same_numbers)(result, run(x), note)
    return taken


@each("strategy", [*FORWARD, *BACKWARD])
def test_random_calls_have_the_cpus_bits(strategy):
    assert sum(strategy in check_random_call(strategy, seed) for seed in range(24)) >= 6


@each("dtype", [torch.uint8, torch.float16, torch.float32, torch.float64])
@each("size", [[40_001], [131, 140], [2, 9000], [27, 26, 28]])
def test_windows_past_any_tile_are_not_bisected(size, dtype):
    shape = {1: (2, 90_000), 2: (150, 700), 3: (30, 33, 41)}[len(size)]
    for kind in ("random", "few", "sorted"):
        x = make(shape, dtype, kind)
        with watching() as taken:
            result = thops.median_filter(x.cuda(), size)
        assert "cuda/rank_filter/brackets" in taken
        if math.prod(size) < 32_768:
            assert_same(result, thops.median_filter(x, size), kind)
            continue
        windows = x.unfold(1, size[0], 4001).double()
        assert torch.equal(result.cpu()[:, 20_000:-20_000:4001], windows.median(2).values.to(dtype))


WITHOUT_COMPILING = """
import torch, thops
from thops._strategies import watching

x = torch.rand(1100, 1000)
with watching() as taken:
    for function in (thops.box_filter, thops.max_filter, thops.median_filter):
        for size in (5, 41):
            assert torch.equal(function(x.cuda(), size).cpu(), function(x, size))
print(*taken)
"""


def test_large_inputs_need_no_compiler(tmp_path):
    process = run_python(WITHOUT_COMPILING, THOPS_COMPILE_FILTERS="0", XDG_CACHE_HOME=str(tmp_path))
    assert "cuda/rank_filter/network" in output_of(process)
    assert not (tmp_path / "thops" / "kernels").exists()


@each("name", ["box_filter", "max_filter"])
@each("order, is_copied", [((1, 0, 2), False), ((0, 2, 1), True), ((1, 2, 0), True)])
def test_only_large_inputs_with_a_far_stride_are_copied(name, order, is_copied):
    function = getattr(thops, name)
    x = make((40, 170, 160), torch.float32).permute(order)
    for part, may_copy in ((x, is_copied), (x[:9], False)):
        on_gpu = to_device(part, "cuda").requires_grad_()
        with watching() as taken:
            result = function(on_gpu, 5)
        assert any(step.startswith("cuda/permute") for step in taken) == may_copy
        expected = function(on_cpu := part.detach().requires_grad_(), 5)
        assert_same(result, expected)
        upstream = make(part.shape, part.dtype, seed=1)
        assert_same(
            torch.autograd.grad(result, on_gpu, upstream.cuda())[0],
            torch.autograd.grad(expected, on_cpu, upstream)[0],
        )
