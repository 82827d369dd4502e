"""torch reads ATEN_CPU_CAPABILITY once, so each instruction set gets a process of its own.

Each runs a different third of the kernels' tests, or all of them with --thorough. The recorded
digests, which reach every strategy, are checked on each instruction set in test_released.py.
"""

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
    "matmul",
    "fusion/test_fusion.py",
    "fusion/test_approximate_functions.py",
]

CHILD = """
import sys, zlib, pytest, thops
share, shares = map(int, sys.argv[1:3])

class KeepShare:
    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if zlib.crc32(item.name.encode()) % shares == share]

print(thops.show_config())
options = ["-q", "-x", "-p", "no:cacheprovider", "-m", "not gpu"]
sys.exit(pytest.main([*options, *sys.argv[3:]], plugins=[KeepShare()]))
"""


@pytest.mark.long
@pytest.mark.parametrize("capability", OLDEST_FIRST[:-1])
def test_kernels_of_older_instruction_sets(capability, pytestconfig):
    native = torch.backends.cpu.get_cpu_capability().lower()
    if native not in OLDEST_FIRST[OLDEST_FIRST.index(capability) + 1 :]:
        pytest.skip(f"{capability} is not older than this CPU's {native}")
    files = [ROOT / "tests" / "python" / name for name in KERNEL_TESTS]
    shares = 1 if pytestconfig.getoption("--thorough") else 3
    share = OLDEST_FIRST.index(capability) % shares
    printed = output_of(run_python(CHILD, share, shares, *files, ATEN_CPU_CAPABILITY=capability))
    assert f"CPU instruction set: {capability.replace('default', 'baseline')}" in printed
