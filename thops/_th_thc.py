"""The ``th_thc`` command: starts the C++ binary of the binding in use."""

import os
import sys
from pathlib import Path

import torch

from _thops_setup.installation import SWEEP
from thops._library import BINDING_DIR


def main() -> None:
    # The binary's RPATH misses a torch in another site-packages folder than thops.
    library = (Path(torch.__file__).parent / "lib" / "libtorch_cpu.so").resolve()
    folders = [str(library.parent), os.environ.get("LD_LIBRARY_PATH", "")]
    environment = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(filter(None, folders))}
    os.execve(BINDING_DIR / SWEEP, ["th_thc", *sys.argv[1:]], environment)
