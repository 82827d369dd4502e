"""Programs that work with torch's operators go on working with ours, accelerated or called."""

import contextlib
import itertools
import threading

import pytest
import torch
from support import assert_same, each, make, output_of, run_python
from support.operators import OPERATORS
from torch._dynamo import compiled_autograd
from torch.utils.checkpoint import checkpoint

import thops

X = make((4, 6, 40), torch.float32)


@each("q_has_gradient", [False, True])
def test_inputs_may_change_after_quantile(q_has_gradient, device):
    def gradients(context):
        x = X.to(device, copy=True).requires_grad_()
        fractions = torch.tensor([0.3, 0.5], device=device, requires_grad=q_has_gradient)
        z, q = x * 1, fractions * 1
        with context:
            result = z.quantile(q, 1) + z.nanquantile(0.5, 1)
        z.mul_(2), q.mul_(2)
        return torch.autograd.grad(result.sum(), [x, fractions][: 1 + q_has_gradient])

    torch.testing.assert_close(gradients(thops.accelerate()), gradients(contextlib.nullcontext()))


@each("backward_is_inside", [False, True])
def test_a_checkpoint_across_a_change_of_the_setting(backward_is_inside, device):
    def function(x):
        return x.quantile(0.3, -1).sin() + (x.topk(5, sorted=False).values * x[..., :5]).sum(-1)

    x = X.to(device, copy=True).requires_grad_()
    with thops.accelerate(not backward_is_inside):
        result = checkpoint(function, x, use_reentrant=False)
    with thops.accelerate(backward_is_inside):
        gradient = torch.autograd.grad(result.sum(), x)
    assert_same(gradient, torch.autograd.grad(function(x).sum(), x))


def compiled_gradient(result, x):
    def compiler(graph):
        return torch.compile(graph, backend="aot_eager", fullgraph=True)

    with compiled_autograd._enable(compiler):
        return torch.autograd.grad(result.square().sum(), x)[0]


@each("operator", [row for row in OPERATORS if row.derivatives])
def test_compiled_autograd(operator):
    torch.compiler.reset()
    x = X.clone().requires_grad_()
    (expected,) = torch.autograd.grad(operator(x)[0].square().sum(), x)
    torch.testing.assert_close(compiled_gradient(operator(x)[0], x), expected)


def test_compiled_autograd_tells_calls_apart(device):
    torch.compiler.reset()
    scale = thops.fuse("x, k -> x * k")
    calls = [
        lambda x: thops.var(x, 0),
        lambda x: thops.var(x, 1),
        lambda x: thops.var(x, 1, correction=0),
        lambda x: scale(x, 2.0),
        lambda x: scale(x, 3.0),
        lambda x: x.quantile(0.3, 0),
        lambda x: x.quantile(0.3, 1),
    ]
    with thops.accelerate(), torch._dynamo.config.patch(recompile_limit=100):
        for call, rows in itertools.product(calls, (4, 3)):
            x = X[:rows, :4, 0].to(device, copy=True).requires_grad_()
            (expected,) = torch.autograd.grad(call(x).square().sum(), x)
            torch.testing.assert_close(compiled_gradient(call(x), x), expected)


@each("settings", list(itertools.product([False, True], repeat=3)))
def test_undo_in_any_order(settings):
    for order in itertools.permutations(range(3)):
        handles = dict(enumerate(map(thops.accelerate, settings)))
        for number in order:
            handles.pop(number).undo()
            assert thops.is_accelerated() == (bool(handles) and settings[max(handles)])


def test_a_block_undoes_the_calls_within_it():
    with thops.accelerate(False):
        thops.accelerate()
    assert not thops.is_accelerated()


FORKS = """
import os, signal, threading, torch, thops
torch.set_num_threads(2)
def child_succeeds(call):
    if (child := os.fork()) == 0:
        signal.alarm(20)
        os._exit(0 if call() else 1)
    return os.waitpid(child, 0)[1] == 0
"""


def test_a_child_forked_after_threads_ran():
    code = """
x = torch.randn(1 << 21)
expected = x.topk(5).indices.tolist()
thops.accelerate()
for _ in range(3):
    assert x.topk(5).indices.tolist() == expected
    assert child_succeeds(lambda: x.topk(5).indices.tolist() == expected)
"""
    assert output_of(run_python(FORKS + code)) == ""


def test_a_fork_while_other_threads_are_in_fused_calls():
    code = """
x, f, is_done = torch.ones(4), thops.fuse("a -> a * 2" + " " * 100_000), threading.Event()
f(x)
def call_all_the_time():
    while not is_done.is_set():
        f(x)
threads = [threading.Thread(target=call_all_the_time) for _ in range(2)]
[thread.start() for thread in threads]
try:
    assert all(child_succeeds(lambda: f(x)[0] == 2) for _ in range(100))
finally:
    is_done.set()
"""
    assert output_of(run_python(FORKS + code)) == ""


def test_a_failure_of_the_dtensor_rules_only_warns():
    code = """
import sys, torch, thops
sys.modules["thops._distributed.rules"] = None
torch.optim.SGD([torch.ones(1, requires_grad=True)])
import torch.distributed.tensor
"""
    process = run_python(code)
    assert process.returncode == 0
    assert "thops cannot take DTensors with this torch" in process.stderr


@pytest.mark.gpu
def test_a_wide_gaussian_does_not_break_a_capture_on_another_thread():
    images = [torch.rand(side, side, device="cuda") for side in (300, 1000, 3000, 3001)]
    stream, x = torch.cuda.Stream(), torch.ones(8, device="cuda")

    def blur():
        with torch.cuda.stream(stream):
            for image in images:
                thops.gaussian_filter(image, 33, 4.0)

    blur()  # So that the allocator has the memory.
    images = [image.clone() for image in images]
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()  # torch.cuda.graph would give the memory back.
        thread = threading.Thread(target=blur)
        thread.start()
        thread.join()
        result = x * 2
        graph.capture_end()
    graph.replay()
    assert result.sum() == 16
