"""The three ways to reach the library."""

import subprocess
from pathlib import Path

import torch
from support import ROOT, make, output_of, run_python

import thops


def test_load_library_needs_no_python_package():
    code = """
import sys, torch
torch.ops.load_library(sys.argv[1])
x = torch.tensor([[8.0, 5, 1, 8, 5]], requires_grad=True)
values, indices = torch.ops.thops.mode(x, 1)
values.backward()
print(values.item(), indices.item(), x.grad.tolist(), "thops" in sys.modules)
"""
    printed = output_of(run_python(code, thops.library_path()))
    assert printed == "5.0 1 [[0.0, 1.0, 0.0, 0.0, 0.0]] False\n"


def test_cmake_projects_find_the_installed_library(tmp_path):
    def run(*command):
        return output_of(subprocess.run(command, capture_output=True, text=True))

    run(
        "cmake",
        f"-S{ROOT / 'tests' / 'consumer'}",
        f"-B{tmp_path}",
        f"-DCMAKE_PREFIX_PATH={thops.cmake_prefix_path()}",
        f"-DTHOPS_TORCH_DIR={Path(torch.__file__).parent}",
    )
    run("cmake", "--build", tmp_path, "--parallel", "2")
    assert run(tmp_path / "dispatcher_only") == "registered\n"
    votes = torch.tensor([8, 5, 1, 8, 5], dtype=torch.int32)
    assert run(tmp_path / "example" / "tour").splitlines() == [
        "mode: 5 at 1",
        "fused: 26",
        f"fingerprint: {thops.fingerprint({'votes': votes})}",
        "at::mode: 5 at 1",
    ]


def test_inductor_compiles_forward_and_backward(device):
    scale = thops.fuse("x, k ->  # a comment\n x * k")

    def step(x):
        x = scale(thops.median_filter(x, [3]), 2) + 1
        return thops.sum(thops.mode(x, 1).values + thops.quantile(x, 0.3, 1) * thops.std(x, 1))

    x = make((4, 9), torch.float32, "few").to(device).requires_grad_()
    compiled = torch.compile(step, fullgraph=True, dynamic=True)
    torch.testing.assert_close(torch.autograd.grad(compiled(x), x), torch.autograd.grad(step(x), x))


def test_only_torchs_openmp_runtime_is_loaded():
    code = """
import re, torch
def runtimes():
    return set(re.findall(r"\\S*/lib[gi]?omp[^/\\s]*$", open("/proc/self/maps").read(), re.M))
before = runtimes()
import thops
thops.mode(torch.randn(512, 512))
print(len(before), runtimes() == before)
"""
    assert output_of(run_python(code)) == "1 True\n"


def test_kernels_use_the_threads_that_torch_is_given():
    code = """
import os, numpy, torch, thops
torch.set_num_threads(3)
x = torch.from_numpy(numpy.zeros((512, 512), "float32"))
before = len(os.listdir("/proc/self/task"))
thops.mode(x)
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert output_of(run_python(code)) == "2\n"


def test_show_config_names_the_build():
    config = dict(line.split(": ", 1) for line in thops.show_config().splitlines())
    assert torch.__version__.startswith(config["built for torch"].rsplit(".", 1)[0])
    assert config["CPU instruction set"] in {"baseline", "avx2", "avx512", "neon"}
