"""Times fused programs beside eager torch, torch.compile and, if it is installed, numexpr."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

import thops
from thops._bench.optional import optional_module
from thops._bench.timing import Call, microseconds, taking_turns

Function = Callable[[Tensor, Tensor], Tensor]


def eight(a: Tensor, b: Tensor) -> Tensor:
    return ((a * b + 1) * (a - b) + a * 0.5) / 3 - b


def gated_gelu(a: Tensor, b: Tensor) -> Tensor:
    return 0.5 * a * (1 + torch.tanh(0.8 * (a + 0.045 * a * a * a))) * b


def chain(a: Tensor, b: Tensor) -> Tensor:
    for step in range(128):
        a = a * b + step / 128
    return a


NUMEXPR: dict[Function, str] = {
    eight: "((a * b + 1) * (a - b) + a * half) / 3 - b",
    gated_gelu: "half * a * (1 + tanh(c * (a + d * a * a * a))) * b",
}


def numexpr_call(function: Function, a: Tensor, b: Tensor) -> Call | None:
    numexpr = optional_module("numexpr")
    if numexpr is None or function not in NUMEXPR or a.is_cuda or a.dtype != torch.float32:
        return None
    numexpr.set_num_threads(torch.get_num_threads())
    # As float32 arrays: Python's floats would make it compute in float64.
    values = {
        "a": a,
        "b": b,
        "half": torch.tensor(0.5),
        "c": torch.tensor(0.8),
        "d": torch.tensor(0.045),
    }
    return partial(
        numexpr.evaluate, NUMEXPR[function], {name: x.numpy() for name, x in values.items()}
    )


def compare(name: str, function: Function, a: Tensor, b: Tensor, *, contract: bool = False) -> None:
    torch.compiler.reset()
    forms: list[Callable[..., Any]] = [
        torch.add,
        thops.fuse(function, contract=contract),
        function,
        torch.compile(function),
    ]
    calls: list[Call] = [partial(form, a, b) for form in forms]
    times = taking_turns([*calls, *filter(None, [numexpr_call(function, a, b)])], a.device.type)
    print(f"{name:36}" + "".join(f"{time:11.1f}" for time in times), flush=True)


def peers(device: str) -> None:
    count = 1 << (27 if device == "cuda" else 22)
    a, b = torch.randn(count, device=device), torch.rand(count, device=device)
    print(
        f"{f'usec, {count} elements':36}"
        + "".join(f"{n:>11}" for n in ("add", "thops", "eager", "compile", "numexpr"))
    )
    compare("8 operators", eight, a, b)
    compare("8 operators, bfloat16", eight, a.bfloat16(), b.bfloat16())
    compare("8 operators, a row broadcast", eight, a.view(-1, 1024), b[:1024])
    compare("8 operators, rows of 3", eight, a[: count // 3 * 3].view(-1, 3), b[:3])
    compare("8 operators, one input transposed", eight, a.view(-1, 2048), b.view(2048, -1).t())
    compare("gated GELU", gated_gelu, a, b)
    compare("256 operators, contract", chain, a, b, contract=True)
    compare("8 operators, 512 elements", eight, a[:512], b[:512])
    compare("256 operators, 512 elements", chain, a[:512], b[:512])

    inputs = a.requires_grad_(), b.requires_grad_()
    backward = [
        partial(torch.autograd.grad, form(*inputs), inputs, b.detach(), retain_graph=True)
        for form in (thops.fuse(gated_gelu), gated_gelu)
    ]
    print(
        f"{'backward of gated GELU':47}"
        + "".join(f"{time:11.1f}" for time in taking_turns(backward, device))
    )


FIRST_CALL = """
import sys, time, torch, thops
x = torch.ones(512, device=sys.argv[1]) + 1
start = time.perf_counter()
thops.fuse(sys.argv[2])(x, x).cpu()
print(f"{(time.perf_counter() - start) * 1e3:11.1f}", end="")
"""


def first_calls(device: str) -> None:
    print(f"\n{'msec, first call of a process':36}{'cold':>11}{'from disk':>11}")
    for name, function in [
        ("8 operators", eight),
        ("gated GELU", gated_gelu),
        ("256 operators", chain),
    ]:
        print(f"{name:36}", end="", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            for _ in range(2):
                command = [sys.executable, "-c", FIRST_CALL, device, thops.fuse(function).program]
                # NVRTC has a cache of its own, which would flatter the cold call.
                environment = {**os.environ, "XDG_CACHE_HOME": folder, "CUDA_CACHE_DISABLE": "1"}
                subprocess.run(command, env=environment, check=True)
        print()


def increments(device: str) -> None:
    """ArrayFire's experiment. The CPU always indexes in 64 bits."""
    print(f"\n{'a += 1':>10}{'elements':>12}{'int':>11}{'long long':>11}{'difference':>11}")
    sizes = [8**power for power in range(10)] + [1 << 29] * (device == "cuda")
    for repeats in (1, 8, 64, 256):
        program = "a -> " + "a += 1; " * repeats + "a"
        for size in sizes:
            inputs = [torch.zeros(size, device=device)]
            narrow = partial(torch.ops.thops.fused.default, program, inputs)
            if device == "cpu":
                print(f"{repeats:10}{size:12}{microseconds(narrow, device):22.1f}")
                continue
            wide = partial(torch.ops.thops._fused_with_wide_index.default, program, inputs)
            first, second = taking_turns([narrow, wide], device)
            print(f"{repeats:10}{size:12}{first:11.1f}{second:11.1f}{second / first - 1:11.1%}")


def main() -> None:
    parts = {"peers": peers, "first": first_calls, "increments": increments}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--part", nargs="+", choices=list(parts), default=list(parts))
    options = parser.parse_args()
    for part in options.part:
        parts[part](options.device)


if __name__ == "__main__":
    main()
