"""Times the layers on the shapes of language and segmentation models, beside torch.compile."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch._functorch.config
from torch import Tensor
from torch.nn import functional

import thops
from thops._bench.timing import Call, microseconds, taking_turns

_QUEUED_CALLS = 20
_ROWS = [(16384, 4096), (2048, 128256), (262144, 128), (1, 128256)]
CASES = [
    *(
        (name, shape, torch.bfloat16)
        for shape in _ROWS
        for name in ("softmax", "rms_norm", "layer_norm")
    ),
    ("cross_entropy", (2048, 128256), torch.bfloat16),
    ("softmax", (16, 21, 512, 512), torch.float32),
]


def _layer(library: Any, name: str) -> Callable[..., Any]:
    function = getattr(library, name)
    if name == "softmax":
        return lambda x: function(x, 1)
    if name == "cross_entropy":
        return lambda x, target: function(x, target)
    return lambda x, *parameters: function(x, x.shape[1:], *parameters)


def _inputs(name: str, x: Tensor) -> list[Tensor]:
    if name == "cross_entropy":
        return [x, torch.randint(x.size(1), x.shape[:1], device=x.device)]
    count = {"softmax": 0, "rms_norm": 1, "layer_norm": 2}[name]
    return [x, *(torch.randn_like(x[0]) for _ in range(count))]


def _backward(function: Callable[..., Any], inputs: list[Tensor]) -> Call:
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    result = function(*leaves)
    followed = [x for x in leaves if x.requires_grad]
    return partial(
        torch.autograd.grad, result, followed, torch.randn_like(result), retain_graph=True
    )


def _queued(calls: list[Call], device: str) -> list[float]:
    """In a model, the host prepares a call while the GPU is still busy with the one before."""

    def repeat(call: Call) -> None:
        for _ in range(_QUEUED_CALLS):
            call()

    times = taking_turns([partial(repeat, call) for call in calls], device, runs=3)
    return [time / _QUEUED_CALLS for time in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", choices=["cpu", "cuda"])
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    options = parser.parse_args()
    # A compiled backward pass would otherwise overwrite what it saved, and could run only once.
    torch._functorch.config.donated_buffer = False
    print("usec, forward and then backward: floor, thops, torch, torch.compile")
    for name, shape, dtype in CASES:
        x = torch.randn(shape, dtype=dtype, device=options.device)
        inputs = _inputs(name, x)
        functions = [_layer(thops, name), _layer(functional, name)]
        if not options.no_compile:
            torch.compiler.reset()
            functions.append(torch.compile(functions[1], dynamic=False))
        move = microseconds(partial(torch.empty_like(x).copy_, x), options.device) / 2
        moves = 1 if name == "cross_entropy" else 2
        forward = _queued([partial(each, *inputs) for each in functions], options.device)
        backward = _queued([_backward(each, inputs) for each in functions], options.device)
        times = (moves * move, *forward, (moves + 1) * move, *backward)
        print(name, shape, *map(round, times), flush=True)


if __name__ == "__main__":
    main()
