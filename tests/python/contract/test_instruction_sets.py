"""torch reads ATEN_CPU_CAPABILITY once, so each instruction set gets a process of its own."""

import pytest
import torch
from support import ROOT, output_of, run_python

OLDEST_FIRST = ["default", "avx2", "avx512"]
KERNEL_TESTS = [
    "mode/test_mode.py",
    "selection",
    "folds",
    "layout",
    "filters/test_linear_filters.py",
    "filters/test_rank_filters.py",
    "filters/test_bilateral.py",
    "hashing/test_blake3.py",
    "fusion/test_fusion.py",
]

CHILD = """
import sys, pytest, thops
print(thops.show_config())
sys.exit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", "-m", "not gpu", *sys.argv[1:]]))
"""


@pytest.mark.long
@pytest.mark.parametrize("capability", OLDEST_FIRST[:-1])
def test_kernels_of_older_instruction_sets(capability):
    native = torch.backends.cpu.get_cpu_capability().lower()
    if native not in OLDEST_FIRST[OLDEST_FIRST.index(capability) + 1 :]:
        pytest.skip(f"{capability} is not older than this CPU's {native}")
    files = [ROOT / "tests" / "python" / name for name in KERNEL_TESTS]
    printed = output_of(run_python(CHILD, *files, ATEN_CPU_CAPABILITY=capability))
    assert f"CPU instruction set: {capability.replace('default', 'baseline')}" in printed
