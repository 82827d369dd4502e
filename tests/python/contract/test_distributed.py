"""DTensors on gloo ranks that talk over the loopback interface.

support/ranks.py has the checks.
"""

import subprocess
import sys
import time

import pytest
import torch
from support import ROOT, environment_with, output_of, run_python

pytestmark = pytest.mark.skipif(
    not torch.distributed.is_available(), reason="this torch has no torch.distributed"
)


def run_ranks(folder, device, mesh_shape):
    environment = environment_with(
        GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1"
    )
    logs = [folder / f"rank{rank}.txt" for rank in range(torch.Size(mesh_shape).numel())]
    processes = []
    try:
        for rank, log in enumerate(logs):
            command = [
                sys.executable,
                "-Xfaulthandler",
                ROOT / "tests/python/support/ranks.py",
                folder / "store",
                rank,
                device,
                *mesh_shape,
            ]
            with log.open("w") as output:
                processes.append(
                    subprocess.Popen(
                        list(map(str, command)), stdout=output, stderr=output, env=environment
                    )
                )
        deadline = time.monotonic() + 600
        # The others would wait for ever for a rank that has failed.
        while (
            None in (codes := [p.poll() for p in processes])
            and not any(codes)
            and time.monotonic() < deadline
        ):
            time.sleep(0.1)
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert codes == [0] * len(logs), "\n".join(log.read_text()[-3000:] for log in logs)
    assert all("compiles" in log.read_text() for log in logs)


# The rules are the same for every device, so a GPU runs only the mesh that needs them all.
@pytest.mark.parametrize(
    ("mesh_shape", "device"),
    [
        *((shape, "cpu") for shape in [(2,), (4,), (2, 2)]),
        pytest.param((2, 2), "cuda", marks=pytest.mark.gpu),
    ],
    ids=str,
)
def test_results_are_those_of_one_process(mesh_shape, device, tmp_path):
    run_ranks(tmp_path, device, mesh_shape)


@pytest.mark.gpu
def test_one_rank_on_the_gpu(tmp_path):
    run_ranks(tmp_path, "cuda", (1,))


def test_dtensor_may_be_imported_after_thops():
    code = """
import sys, thops
print("torch.distributed.tensor" in sys.modules)
from torch.distributed.tensor import DTensor
print("thops._distributed.rules" in sys.modules)
"""
    assert output_of(run_python(code)) == "False\nTrue\n"
