"""The layers beside torch's: in float64 for their values, and in their own dtype for accuracy."""

from functools import partial

import pytest
import torch
from support import (
    FLOATS,
    INF,
    NAN,
    assert_same,
    assert_same_numbers,
    each,
    layouts,
    make,
    peak_memory,
    run_python,
    to_device,
)
from torch.nn import functional

import thops
from thops._strategies import watching

SOFTMAXES = ["softmax", "log_softmax"]
NORMS = ["layer_norm", "rms_norm"]


def with_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    result = function(*leaves)
    seed = make(result.shape, torch.bfloat16, seed=9).half().to(result)
    return [result.detach(), *torch.autograd.grad(result, leaves, seed)]


def layer_of(library, name, x):
    """A function of some tensors, and those."""
    function = getattr(library, name)
    if name in SOFTMAXES:
        return partial(function, dim=-1), [x]
    parameters = [make(x.shape[-1:], x.dtype, seed=seed) for seed in (1, 2)]
    if name in NORMS:
        inputs = [x, *parameters[: 1 + (name == "layer_norm")]]
        return (lambda x, *rest: function(x, x.shape[-1:], *rest, eps=1e-5)), inputs
    target = make(x.shape[:1], torch.int64) % x.size(1)
    return (lambda x: function(x, target.to(x.device), reduction="none")), [x]


def assert_like_torch(ours, theirs, inputs, device):
    actual = with_gradients(ours, *(to_device(x, device) for x in inputs))
    for a, e in zip(actual, with_gradients(theirs, *inputs), strict=True):
        torch.testing.assert_close(a.cpu(), e, rtol=1e-10, atol=1e-11, equal_nan=True)


@each("dtype", FLOATS[:3])
@each("name", [*SOFTMAXES, *NORMS, "cross_entropy"])
def test_they_are_at_least_as_accurate_as_torchs(device, name, dtype):
    for length, offset in [(200, 0), (3000, 0), (3000, 50)]:
        x = (make((256, length), torch.float64) * 3 + offset).to(dtype)
        ours, inputs = layer_of(thops, name, x)
        theirs, _ = layer_of(functional, name, x)
        exact = with_gradients(theirs, *(each.double() for each in inputs))
        placed = [each.to(device) for each in inputs]
        results = zip(with_gradients(ours, *placed), with_gradients(theirs, *placed), strict=True)
        for pair, expected in zip(results, exact, strict=True):
            error, torchs_error = ((each.cpu().double() - expected).norm() for each in pair)
            assert pair[0].dtype == dtype
            # Where one rounding is all of both errors, they differ by chance.
            assert error <= 1.25 * torchs_error, (length, offset)


@each("name", SOFTMAXES)
def test_softmax_along_any_dim(device, name):
    x = make((5, 21, 34), torch.float64) * 5
    for dim in range(3):
        ours, theirs = (partial(getattr(each, name), dim=dim) for each in (thops, torch))
        assert_like_torch(ours, theirs, [x], device)
    function = getattr(thops, name)
    for arranged in layouts(x):
        result = function(to_device(arranged, device), 1)
        assert result.is_contiguous()
        assert_same(result, function(x, 1))
    assert_same(function(x.to(device), (1, 2)), function(x.flatten(1)).view_as(x))


@each("dtype", FLOATS)
@each("name", SOFTMAXES)
def test_softmax_of_infinities_and_nan(device, name, dtype):
    top = torch.finfo(dtype).max
    rows = [[-INF, 0, -INF], [-INF] * 3, [INF, 0, 1], [0, NAN, 1], [top, -top, top]]
    x = torch.tensor(rows, dtype=dtype)
    expected = getattr(torch, name)(x.double(), 1).to(dtype)
    torch.testing.assert_close(getattr(thops, name)(x.to(device)).cpu(), expected, equal_nan=True)


def test_softmax_keeps_small_differences(device):
    x = torch.tensor([[-1e9, -1e9], [0, -20], [0, -100]], device=device)
    chances = thops.softmax(x)
    assert chances[0].tolist() == [0.5, 0.5]
    assert chances[2, 1].item() == torch.tensor(-100.0).double().exp().float().item() > 0
    assert thops.log_softmax(x)[1, 0].item() == pytest.approx(-2.0612e-9, rel=1e-4)
    loss = thops.cross_entropy(x[1], torch.tensor(0, device=device))
    assert loss.item() == pytest.approx(2.0612e-9, rel=1e-4)


@each("name", SOFTMAXES)
def test_softmax_dtypes_and_degenerate_shapes(device, name):
    function = getattr(thops, name)
    for x in (make((4, 9), torch.bfloat16), make((4, 9), torch.int8), make((4, 9), torch.float64)):
        assert_same(function(x.to(device), 1, torch.float32), function(x.float(), 1))
    half = make((4, 9), torch.float16).to(device)
    assert with_gradients(partial(function, dtype=torch.float32), half)[1].dtype == torch.float16
    for x in (torch.tensor(3.0), torch.ones(3, 1), torch.ones(0, 3), torch.ones(3, 0)):
        assert_same(function(x.to(device)) + 0.0, getattr(torch, name)(x, -1))
    with pytest.raises(NotImplementedError, match=rf"{name}\(\): input has dtype Long"):
        function(torch.ones(3, dtype=torch.long, device=device))
    with pytest.raises(IndexError, match=rf"{name}\(\): dim is 2"):
        function(half, 2)


@each("shape", [(7,), (3, 7), (40, 3, 7)])
def test_norms_with_and_without_parameters(device, shape):
    x = make((40, 3, 7), torch.float64)
    w, b = (make(shape, torch.float64, seed=seed) for seed in (1, 2))
    for call, inputs in [
        (lambda f, x: f.layer_norm(x, shape), [x]),
        (lambda f, x, b: f.layer_norm(x, shape, None, b, 0.5), [x, b]),
        (lambda f, x, w, b: f.layer_norm(x, shape, w, b), [next(layouts(x)), w, b]),
        (lambda f, x: f.rms_norm(x, shape), [x * 1e-8]),
        (lambda f, x, w: f.rms_norm(x, shape, w, 0.5), [x, w]),
    ]:
        actual = with_gradients(partial(call, thops), *(to_device(x, device) for x in inputs))
        assert actual[0].is_contiguous()
        expected = with_gradients(partial(call, functional), *inputs)
        torch.testing.assert_close([each.cpu() for each in actual], expected)


def test_norms_of_awkward_slices(device):
    offset = torch.tensor([0.0, 1, 4], device=device) + 8e6
    expected = functional.layer_norm(offset.double(), [3]).float()
    torch.testing.assert_close(thops.layer_norm(offset, 3), expected, rtol=3e-7, atol=0)
    assert thops.layer_norm(torch.full((777,), 1.1e9, device=device), 777).abs().max() == 0
    for dtype in FLOATS:
        tiny = torch.full((2, 8), 1e-4, dtype=dtype, device=device)
        torch.testing.assert_close(thops.rms_norm(tiny, 8), functional.rms_norm(tiny, [8]))
    half, w = make((5, 8), torch.bfloat16).to(device), make((8,), torch.float32).to(device)
    results = with_gradients(lambda x, w: thops.layer_norm(x, 8, w), half, w)
    assert [each.dtype for each in results] == [half.dtype, half.dtype, w.dtype]


@each("name", NORMS)
def test_norms_refuse_bad_arguments(name):
    function, x = getattr(thops, name), torch.ones(2, 3)
    for shape in ([2], [], [1, 2, 3]):
        with pytest.raises(RuntimeError, match=rf"{name}\(\): normalized_shape is"):
            function(x, shape)
    with pytest.raises(RuntimeError, match=r"weight has shape \[1\], but must have"):
        function(x, 3, torch.ones(1))
    with pytest.raises(RuntimeError, match="weight is on meta"):
        function(x, 3, torch.ones(3, device="meta"))
    with pytest.raises(NotImplementedError, match="input has dtype Long"):
        function(x.long(), 3)


@each("reduction", ["none", "sum", "mean"])
@each("shape", [(6,), (30, 6), (3, 6, 4, 5)])
def test_cross_entropy_with_all_its_options(device, shape, reduction):
    x = make(shape, torch.float64) * 4
    classes = make(shape[:1] + shape[2:] if len(shape) > 1 else (), torch.int64) % 6
    chances = make(shape, torch.float64, seed=3).abs()
    weight = make((6,), torch.float64, seed=1).abs()

    def call(library, options, x, target=classes):
        moved = {k: v.to(x.device) if torch.is_tensor(v) else v for k, v in options.items()}
        return library.cross_entropy(x, target.to(x.device), reduction=reduction, **moved)

    weighted = {"weight": weight, "label_smoothing": 0.3}
    for options, inputs in [
        ({}, [x]),
        ({"weight": weight, "ignore_index": 2}, [x]),
        ({"label_smoothing": 1.0}, [x]),
        (weighted | {"ignore_index": 4}, [x]),
        ({}, [x, chances]),
        (weighted, [x, chances]),
    ]:
        ours, theirs = (partial(call, library, options) for library in (thops, functional))
        assert_like_torch(ours, theirs, inputs, device)


def test_cross_entropy_of_ignored_and_masked_samples(device):
    x = torch.tensor([[NAN, 0, INF], [-INF, 1, 2], [-INF, 1, 2]], device=device)
    target = torch.tensor([-100, 1, 0], device=device)
    losses, gradient = with_gradients(lambda x: thops.cross_entropy(x, target, reduce=False), x)
    assert losses.tolist() == [0, pytest.approx(1.3132616), INF]
    assert gradient[0].tolist() == [0, 0, 0]
    assert gradient.isfinite().all()
    loss, gradient = with_gradients(lambda x: thops.cross_entropy(x, target[:1]), x[:1])
    assert_same_numbers(loss, torch.tensor(NAN))
    assert gradient.tolist() == [[0, 0, 0]]
    assert thops.cross_entropy(x[:0], target[:0], reduction="sum").item() == 0
    assert_same(thops.cross_entropy(x[1], target[1:2].to(torch.uint8)), losses[1])


def test_a_mean_loss_of_a_half_type_does_not_overflow(device):
    x = torch.zeros(70_000, 8, dtype=torch.float16, device=device)
    loss = thops.cross_entropy(x, x[:, 0].long())
    assert_same(loss, torch.tensor(8.0).log().half())


def test_cross_entropy_has_second_derivatives_and_one_for_its_weight():
    x = make((4, 5), torch.float64).requires_grad_()
    weight = make((5,), torch.float64).abs().requires_grad_()

    def loss(x, weight):
        return thops.cross_entropy(x, torch.tensor([4, 0, -100, 4]), weight, label_smoothing=0.2)

    assert torch.autograd.gradcheck(loss, (x, weight), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(loss, (x, weight))


def test_cross_entropy_refuses_bad_arguments():
    x, target = torch.ones(2, 3), torch.tensor([0, 1])
    for error, message, arguments, options in [
        (IndexError, "a target is 3, but must be from 0 to 2", (x, target + 2), {}),
        (IndexError, "a target is -1, .* or the ignore_index -100", (x, target - 1), {}),
        (IndexError, "input has no classes", (x[:, :0], target), {}),
        (ValueError, r"classes of shape \[1\], but must have shape \[2\]", (x, target[:1]), {}),
        (ValueError, "probabilities of shape", (x, target.float()), {}),
        (ValueError, "reduction is 'max'", (x, target), {"reduction": "max"}),
        (RuntimeError, "label_smoothing is 2", (x, target), {"label_smoothing": 2}),
        (RuntimeError, "one number for each of the 3 classes", (x, target, x), {}),
        (RuntimeError, "none for a target of probabilities", (x, x), {"ignore_index": 0}),
        (RuntimeError, "target has dtype Bool", (x, target > 0), {}),
    ]:
        with pytest.raises(error, match=rf"cross_entropy\(\): .*{message}"):
            thops.cross_entropy(*arguments, **options)


@pytest.mark.gpu
def test_cross_entropy_has_no_temporary_of_the_logits_size():
    x = torch.randn(64, 50_257, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    target = torch.randint(50_257, (64,), device="cuda")
    assert peak_memory(partial(thops.cross_entropy, label_smoothing=0.1), x, target) < x.nbytes / 20


@pytest.mark.gpu
@each("dtype", [torch.bfloat16, torch.float32])
@each("name", [*SOFTMAXES, *NORMS, "cross_entropy"])
def test_the_devices_agree(name, dtype):
    for shape in [(300, 128), (37, 4099), (9, 128_256)]:
        function, inputs = layer_of(thops, name, make(shape, dtype) * 4)
        on_gpu = with_gradients(function, *(each.cuda() for each in inputs))
        assert_same(on_gpu, with_gradients(function, *inputs), f"{shape}")


@pytest.mark.gpu
def test_a_bad_target_on_a_gpu_fails_an_assertion():
    process = run_python(
        "import torch, thops; x = torch.ones(2, 3, device='cuda');"
        "thops.cross_entropy(x, torch.tensor([0, 3], device='cuda')).item()"
    )
    assert process.returncode != 0
    assert "a target is out of range" in process.stderr + process.stdout


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="needs AVX2")
@each("dtype", FLOATS)
@each("name", [*SOFTMAXES, *NORMS])
def test_the_cpus_compiled_loops_are_found_and_give_the_evaluators_bits(name, dtype):
    for length in (27, 700, 9001):
        x = make((19, length), dtype)
        x[3, :2], x[4, 5] = torch.finfo(dtype).max, NAN
        function, inputs = layer_of(thops, name, x)
        with watching() as taken:
            actual = with_gradients(function, *inputs)
        assert taken.count("cpu/fused_rounds/formulas") >= 2
        with watching("cpu/fused_rounds/evaluator"):
            expected = with_gradients(function, *inputs)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same_numbers(ours, theirs)


@pytest.mark.skipif(torch.backends.cpu.get_cpu_capability() == "DEFAULT", reason="needs AVX2")
@each("dtype", FLOATS)
@each("name", ["vector_norm", "nansum"])
def test_the_folds_have_compiled_loops_too(name, dtype):
    x = make((19, 700), dtype)
    x[3, :2], x[4, 5], x[5, 6] = -torch.finfo(dtype).max, NAN, -INF
    with watching() as taken:
        actual = getattr(thops, name)(x, dim=1)
    assert "cpu/fused_rounds/formulas" in taken
    with watching("cpu/fused_rounds/evaluator"):
        assert_same_numbers(actual, getattr(thops, name)(x, dim=1))


def test_softmax_of_a_very_long_slice(device):
    x = make((2, 2**18 + 1), torch.float32) * 4
    x[1, 5] = INF
    expected = x.double().softmax(1).float()
    actual = thops.softmax(x.to(device)).cpu()
    torch.testing.assert_close(actual, expected, rtol=2e-6, atol=0, equal_nan=True)


@pytest.mark.huge
@each("shape", [(2**19 + 1, 4096), (2**26 + 1, 33)])
def test_past_two_to_the_31_elements(device, shape):
    x = torch.zeros(shape, dtype=torch.bfloat16, device=device)
    last = x[-1:].copy_(make(shape[1:], x.dtype)).cpu()
    assert_same(thops.softmax(x)[-1:], thops.softmax(last))
    w = torch.ones(shape[1], dtype=x.dtype, requires_grad=True, device=device)
    (actual,) = torch.autograd.grad(thops.rms_norm(x, shape[1], w), w, x)
    (expected,) = torch.autograd.grad(thops.rms_norm(x[-1:], shape[1], w), w, x[-1:])
    assert_same(actual, expected)
