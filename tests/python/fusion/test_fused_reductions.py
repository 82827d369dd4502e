"""Reductions inside fused programs. The folds, which have engines of their own, give the bits."""

import math
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
import torch
from support import (
    DTYPES,
    FLOATS,
    INF,
    NAN,
    assert_same,
    assert_same_numbers,
    each,
    layouts,
    make,
    peak_memory,
    to_device,
)

import thops
from thops._strategies import watching

FOLDS = ["sum", "mean", "var", "std", "amax", "amin", "logsumexp"]
ALL_FOLDS = thops.fuse("x -> " + ", ".join(f"{name}(x)" for name in FOLDS))
RMS = thops.fuse("x, w -> x * rsqrt(mean(x * x) + 1e-6) * w")
# Three rounds, a kept value, and outputs of each kind in several of them
LAYERED = thops.fuse(
    "x, w, b -> e = exp(x - amax(x)); s = sum(e * w); y = e / s + b;"
    "y, x * w, s, sum(y * x) + take(x, length(x) - 1), type_as(position(x), x) * b"
)
# Lengths on both sides of a pack, a team, a leaf, a block and a cluster
SHAPES = [
    ((70, 1), 1),
    ((700, 5), 1),
    ((67, 24), 1),
    ((9, 128), 1),
    ((5, 511), 1),
    ((3, 1544), 1),
    ((2, 20_001), 1),
    ((300_000,), 0),
    ((3, 21, 130), 1),
    ((40, 100, 3), 1),
    ((700, 70), 0),
    ((5000, 18), 0),
    ((40_000, 5), 0),
]


def gradients_of(function, *inputs, seed=5):
    leaves = [x.detach().requires_grad_() for x in inputs]
    results = function(*leaves)
    results = [results] if isinstance(results, torch.Tensor) else results
    seeds = [make(y.shape, y.dtype, seed=seed).to(y.device) for y in results]
    return [*(y.detach() for y in results), *torch.autograd.grad(results, leaves, seeds)]


def along(x, dim):
    """The shape of a tensor that varies only along that dim of x."""
    return [size if each == dim else 1 for each, size in enumerate(x.shape)]


def assert_folds(x, dim, device):
    results = ALL_FOLDS(to_device(x, device), dim=dim)
    for name, result in zip(FOLDS, results, strict=True):
        expected = getattr(thops, name)(x, dim, keepdim=True)
        if name in ("amax", "amin"):  # Of two zeros, the folds pick the first.
            result, expected = result + 0.0, expected + 0.0
        assert_same_numbers(result, expected, f"{name} of {x.shape} along {dim}")


@each("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize(("shape", "dim"), SHAPES)
def test_reductions_have_the_bits_of_the_folds(device, shape, dim, dtype):
    assert_folds(make(shape, dtype), dim, device)


@each("dtype", FLOATS)
def test_extreme_values_and_overflowing_leaves(device, dtype):
    largest = torch.finfo(dtype).max
    for shape, dim in [((300, 4), 1), ((30, 1100), 1), ((600, 40), 0)]:
        huge = make(shape, torch.float64).sign().to(dtype) * largest
        huge.view(-1)[::7] = torch.finfo(dtype).smallest_normal
        assert_folds(huge, dim, device)
        assert_folds(make(shape, dtype, "special"), dim, device)
    sums = thops.fuse("x -> sum(x), mean(x)")
    x = torch.tensor([[2e38, 2e38, 0, 0], [3e38, -3e38, 3e38, -3e38]], device=device)
    assert [each.tolist() for each in sums(x, keepdim=False)] == [[INF, 0], [x[0, 0].item() / 2, 0]]


def test_the_peak_of_two_zeros_is_positive(device):
    x = torch.tensor([[-0.0, 0.0], [0.0, -0.0], [-0.0, -0.0]], device=device)
    peaks = thops.fuse("x -> amax(x), amin(-x)")(x, keepdim=False)
    assert [each.signbit().tolist() for each in peaks] == [[0, 0, 1], [1, 1, 0]]


@each("dtype", [dtype for dtype in DTYPES if not dtype.is_floating_point] + [torch.uint64])
def test_integers(device, dtype):
    function = thops.fuse("x -> sum(x), amax(x), amin(x)")
    x = make((7, 700), dtype)
    for dim in (0, 1):
        expected = [fold(x, dim) for fold in (thops.sum, thops.amax, thops.amin)]
        assert_same(function(x.to(device), dim=dim, keepdim=False), expected)
    with pytest.raises(RuntimeError, match=r"mean has an operand of .* but takes floats"):
        thops.fuse("x -> mean(x)")(x.to(device))


@each("dim", [0, 2, (0, 2), (1, 2), None])
def test_any_layout_and_several_dims(device, dim):
    x = make((6, 10, 44), torch.float32)
    for arranged in [*layouts(x), x[:, :1].expand_as(x)]:
        assert_folds(arranged, (0, 1, 2) if dim is None else dim, device)
    assert_same(ALL_FOLDS(x.to(device), dim=dim)[0], thops.sum(x, dim, keepdim=True))


@pytest.mark.parametrize(("shape", "dim"), SHAPES)
def test_values_and_gradients_are_those_of_eager_torch(device, shape, dim):
    def eager(x, w, b):
        e = (x - x.amax(dim, keepdim=True)).exp()
        s = (e * w).sum(dim, keepdim=True)
        y = e / s + b
        places = torch.arange(x.size(dim)).view(along(x, dim))
        return y, x * w, s, (y * x).sum(dim, True) + x.narrow(dim, -1, 1), places * b

    x = make(shape, torch.float64)
    inputs = x, make(along(x, dim), x.dtype, seed=1).exp(), x.narrow(dim, 0, 1) * 2
    actual = gradients_of(lambda *a: LAYERED(*a, dim=dim), *(each.to(device) for each in inputs))
    for ours, theirs in zip(actual, gradients_of(eager, *inputs), strict=True):
        torch.testing.assert_close(ours.cpu(), theirs, rtol=1e-8, atol=1e-8)


def draw_case(index):
    random = Random(index)
    length = round(2 ** random.uniform(1, 18))
    length = random.choice([length, length // 8 * 8 + 8])
    slices = max(1, round(2 ** random.uniform(12, 19)) // length)
    inner = random.choice([1, 1, random.randint(2, 12), slices])
    x = make((-(-slices // inner), length, inner), random.choice(FLOATS), seed=index)
    if random.random() < 0.2:
        x = random.choice(list(layouts(x)))
    if random.random() < 0.2:
        x[0, random.randrange(length), 0] = random.choice([NAN, INF, torch.finfo(x.dtype).max])
    w = make((length, 1), x.dtype, seed=1)
    if random.random() < 0.5:
        return (lambda x, w: RMS(x, w, dim=1)), (x, w)
    return (lambda x, w, b: LAYERED(x, w, b, dim=1)), (x, w, x[:, :1].clone())


@pytest.mark.gpu
@each("batch", range(4))
def test_random_cases_match_on_the_gpu(batch):
    def check(index):
        function, inputs = draw_case(index)
        with watching(*["cuda/fused_slices/split"] * (index % 4 == 0)):
            actual = gradients_of(function, *(to_device(x, "cuda") for x in inputs))
        for ours, theirs in zip(actual, gradients_of(function, *inputs), strict=True):
            assert_same_numbers(ours, theirs, f"case {index}, of shape {inputs[0].shape}")

    # Most of the time goes to compiling.
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(12 * batch, 12 * (batch + 1))))


def test_threads_and_strategies_do_not_change_the_bits(set_threads):
    for shape, dim in [((3, 70_001), 1), ((9000, 70), 0), ((4, 400_000), 1)]:
        x = make(shape, torch.float32)
        inputs = x, make(along(x, dim), x.dtype, seed=1), x.narrow(dim, 0, 1)
        set_threads(1)
        expected = gradients_of(lambda *a, dim=dim: LAYERED(*a, dim=dim), *inputs)
        set_threads(3)
        for strategy in ("cpu/fused_slices/tiles", "cpu/fused_slices/chunks"):
            with watching(strategy) as taken:
                actual = gradients_of(lambda *a, dim=dim: LAYERED(*a, dim=dim), *inputs)
            assert strategy in taken
            assert_same(actual, expected)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
@each("name", [*FOLDS, "softmax", "log_softmax"])
def test_derivatives_to_second_order_and_in_forward_mode(name):
    function = thops.fuse(f"x, w, k -> y = {name}(x * w + k); y * x, y + w")
    x = make((3, 4, 5), torch.float64).requires_grad_()
    w = make((4, 1), torch.float64, seed=1).requires_grad_()
    k = torch.tensor(0.3, dtype=torch.float64, requires_grad=True)

    def call(*inputs):
        return function(*inputs, dim=1)

    assert torch.autograd.gradcheck(call, (x, w, k), check_forward_ad=True, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(call, (x, w, k), check_fwd_over_rev=True, fast_mode=True)


def test_a_recorded_backward_pass_has_the_same_bits(device):
    x, w = (make(shape, torch.float32).to(device).requires_grad_() for shape in [(50, 70), (70,)])
    y = RMS(x, w)
    plain = torch.autograd.grad(y, (x, w), x, retain_graph=True)
    recorded = torch.autograd.grad(y, (x, w), x, create_graph=True)
    assert_same([each.detach() for each in recorded], plain)


def test_ties_share_the_gradient_and_untaken_branches_have_no_say(device):
    x = torch.tensor([[1.0, 3, 3], [0, 0, 0]], device=device, requires_grad=True)
    (tied,) = torch.autograd.grad(thops.fuse("x -> amax(x) + std(x * 0)")(x).sum(), x)
    torch.testing.assert_close(tied.cpu(), torch.tensor([[0, 0.5, 0.5], [1 / 3] * 3]))
    unit = thops.fuse("x -> where(x != 0, x / sqrt(sum(x * x)), 0)")
    assert torch.autograd.grad(unit(x).sum(), x)[0][1].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("shape", "weight_shape", "run_dim"),
    [((100, 40), (40,), 0), ((3, 37, 9), (9,), 1), ((20, 6, 9), (6, 9), 0), ((5, 9), (9,), 0)],
)
def test_a_weight_gradient_is_added_in_runs(device, shape, weight_shape, run_dim):
    x, w = make(shape, torch.float32), make(weight_shape, torch.float32, seed=1)
    function = thops.fuse("x, w -> (x - mean(x)) * w")
    actual = gradients_of(function, x.to(device), w.to(device))[2]
    terms = (x - thops.mean(x, -1, True)) * make(shape, torch.float32, seed=5)
    runs, *steps = terms.split(math.ceil(shape[run_dim] / 8), run_dim)
    for step in steps:
        runs.narrow(run_dim, 0, step.size(run_dim)).add_(step)
    assert_same(actual, thops.sum(runs, list(range(len(shape) - len(weight_shape)))))


@each("dtype", [torch.bfloat16, torch.float32])
def test_a_broadcast_gradient_of_an_elementwise_program_is_the_sum_of_its_terms(device, dtype):
    function = thops.fuse("x, w, b, k -> tanh(x * w + b) * k")
    shape = (9, 6, 31, 20)
    small = [make(own, dtype, seed=2).to(device) for own in [(6, 1, 1), (20,), ()]]
    x = make(shape, dtype).to(device)
    _, of_x, *actual = gradients_of(function, x, *small)
    _, expected_of_x, *terms = gradients_of(function, x, *(each.expand(shape) for each in small))
    totals = map(thops.sum, terms, [(0, 2, 3), (0, 1, 2), None])
    assert_same([of_x, *(each.squeeze() for each in actual)], [expected_of_x, *totals])


@pytest.mark.gpu
@each("program", ["x * w", "x * rsqrt(mean(x * x)) * w"])
def test_a_broadcast_gradient_needs_no_temporary_of_the_inputs_size(program):
    x = torch.randn(8192, 1024, device="cuda")
    w = torch.randn(1024, device="cuda", requires_grad=True)
    y = thops.fuse(f"x, w -> {program}")(x, w)
    assert peak_memory(torch.autograd.grad, y, w, x) < x.nbytes / 7


def test_shapes_of_results(device):
    function = thops.fuse("x, w, b -> x - mean(x), sum(x * w), sum(w), sum(b) + b, w * 2, 3")
    x, w, b = (make(shape, torch.float32).to(device) for shape in [(2, 3, 5), (5,), (3, 1)])
    results = function(x, w, b)
    assert [each.shape for each in results] == [(2, 3, 5), (2, 3, 1), (1,), (3, 1), (5,), ()]
    assert_same(results[2:5], [thops.sum(w, 0, True), b + b, w * 2])
    assert {each.device for each in results} == {x.device}
    squeezed = function(x, w, b, keepdim=False)
    assert [each.shape for each in squeezed] == [(2, 3, 5), (2, 3), (), (3,), (5,), ()]
    assert thops.fuse("x -> sum(full_like(x, 1))")(x).unique().tolist() == [5]
    image = make((2, 3, 4, 5), torch.float32).to(device, memory_format=torch.channels_last)
    assert thops.fuse("x -> x - mean(x)")(image, dim=1).stride() == image.stride()


def test_empty_and_zero_dim_inputs(device):
    function = thops.fuse("x -> sum(x), mean(x), var(x), logsumexp(x), softmax(x)")
    *folded, spread = function(torch.empty(2, 0, device=device))
    assert_same_numbers(torch.cat(folded, 1), torch.tensor([[0, NAN, NAN, -INF]] * 2))
    assert spread.shape == (2, 0)
    assert function(torch.empty(0, 3, device=device))[0].shape == (0, 1)
    assert_same_numbers(
        torch.stack(function(torch.tensor(2.0, device=device))), torch.tensor([2, 2, NAN, 2, 1])
    )
    with pytest.raises(IndexError, match="amax has empty slices"):
        thops.fuse("x -> amax(x)")(torch.empty(2, 0, device=device))
    w = torch.ones(3, device=device)
    assert gradients_of(RMS, torch.empty(0, 3, device=device), w)[2].tolist() == [0, 0, 0]


def test_take_position_and_length(device):
    x = torch.arange(12.0, device=device).view(3, 4)
    index = torch.tensor([[3], [0], [2]], device=device, dtype=torch.int16)
    function = thops.fuse("x, i -> take(x * x + position(x), i), length(x), var(x, i)")
    taken, length, variance = function(x, index, keepdim=False)
    assert (taken.tolist(), length.tolist()) == ([12, 16, 102], [4, 4, 4])
    assert variance.tolist() == [5, 1.25, 2.5]
    with pytest.raises(RuntimeError, match="take has an index for each element"):
        function(x, index.expand(3, 4))
    with pytest.raises(IndexError, match="take is 4, but must be from 0 to 3"):
        function(x.cpu(), 4)


def test_bad_calls_name_their_cause():
    x = torch.ones(2, 3, 4)
    with pytest.raises(IndexError, match=r"dim is 3, but must be in \[-3, 2\]"):
        RMS(x, x, dim=3)
    with pytest.raises(RuntimeError, match="appears multiple times"):
        RMS(x, x, dim=(0, -3))
    both = thops.fuse("x, w -> sum(x) + sum(w)")
    with pytest.raises(IndexError, match=r"sum has an operand of shape \[4\], but dim 0"):
        both(x, x[0, 0], dim=0)
    with pytest.raises(RuntimeError, match=r"shape \[3, 1\], but in the reduced dims"):
        both(x, x[0, :, :1], dim=(-2, -1))
    with pytest.raises(RuntimeError, match="must broadcast"):
        both(x, torch.ones(5))
    with pytest.raises(TypeError, match=r"but got 1 arguments and \['dim'\]"):
        thops.fuse("x -> x")(x, dim=0)
    with pytest.raises(ValueError, match="at most 256 reductions"):
        thops.fuse("x -> " + " + ".join(["sum(x)"] * 257))


def test_names_that_were_free_still_are():
    function = thops.fuse("sum, dim -> mean = sum * dim; mean + sum")
    assert function(torch.ones(2), dim=3).tolist() == [4, 4]
    assert thops.fuse("x, dim -> sum(x) * dim")(torch.ones(2), dim=3).tolist() == [6]


def test_out_and_the_operators(device):
    x = make((4, 6), torch.float32).to(device)
    expected = RMS(x, x[0], dim=0)
    assert_same(torch.ops.thops.fused(RMS.program, [x, x[0]], None, [], [0]), [expected])
    assert_same(torch.ops.thops.fused(RMS.program, [x.t(), x[0, :, None]]), [expected.t()])
    assert_same(RMS(x, x[0].clone(), dim=0, out=x), expected)
    assert_same(x, expected)
    with pytest.raises(RuntimeError, match="out has dtype Double"):
        RMS(x, x, out=x.double())


def test_a_long_program_and_many_rounds(device):
    steps = "x = sin(x - mean(x)) + w;" * 20
    x, w = make((5, 700), torch.float32), make((700,), torch.float32)
    expected = x
    for _ in range(20):
        expected = thops.fuse("x, m, w -> sin(x - m) + w")(
            expected, thops.mean(expected, 1, True), w
        )
    assert_same(thops.fuse(f"x, w -> {steps} x")(x.to(device), w.to(device)), expected)


@pytest.mark.skipif(not torch.ops.thops.has_cuda(), reason="built without CUDA")
@pytest.mark.parametrize(
    ("architecture", "shape", "dim"),
    [(75, (40, 21), 1), (75, (9, 70_001), 1), (90, (9, 40_000), 1), (90, (3000, 70), 0)],
)
def test_the_generated_kernels_compile(architecture, shape, dim):
    x = torch.ones(shape, dtype=torch.bfloat16)
    inputs = [x, x.new_ones(along(x, dim)), x.narrow(dim, 0, 1)]
    summed = [0, 1 << dim, 0, 0, 0]
    sources, _ = torch.ops.thops._compile_for_gpu(
        LAYERED.program, inputs, architecture, dim, summed
    )
    assert len(sources) == 2
    assert all("pass0" in source for source in sources)


@pytest.mark.skipif(not torch.ops.thops.has_cuda(), reason="built without CUDA")
def test_a_kernel_with_wide_indices_compiles():
    x = torch.ones(8, dtype=torch.float16).expand(2**29, 8)
    (source,), _ = torch.ops.thops._compile_for_gpu("x -> var(x)", [x], 90, 0)
    assert "thops_merge0" in source
