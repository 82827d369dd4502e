"""The entry point of the ``thops`` command, whose ``build`` cannot count on ``import thops``."""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from _thops_setup.compiler import build_binding, count_jobs, find_compiler
from _thops_setup.installation import LIBRARY, Installation
from _thops_setup.platforms import why_unsupported
from _thops_setup.torches import Torch

BUILD_HELP = "compile the binding for the installed torch, with only a C++ compiler"
PACKAGE_DIR = Path(__file__).resolve().parents[1] / "thops"

_TRIAL = """
import ctypes, sys, torch
ctypes.CDLL(sys.argv[1])
torch.ops.load_library(sys.argv[2])
assert torch.ops.thops.mode(torch.tensor([8, 5, 5]), 0)[0] == 5
"""


def _why_not_loading(binding: Path) -> str | None:
    kernels = PACKAGE_DIR / "lib" / "libthops_kernels.so"
    process = subprocess.run(
        [sys.executable, "-c", _TRIAL, kernels, binding / LIBRARY], capture_output=True, text=True
    )
    return None if process.returncode == 0 else process.stderr.strip() or "it crashed"


def _check_loads(binding: Path) -> None:
    if reason := _why_not_loading(binding):
        raise RuntimeError(f"the new binding does not load, so it was not kept:\n{reason}")


def _is_writable(folder: Path) -> bool:
    return os.access(next(path for path in folder.parents if os.path.exists(path)), os.W_OK)


def _build(is_forced: bool) -> None:
    installation = Installation.in_folder(PACKAGE_DIR)
    torch = Torch.importable()
    if torch is None:
        raise ValueError(f"{sys.executable} has no torch")
    installation.check_fits(torch)
    present = installation.binding_for(torch.release)
    if present and not is_forced and _why_not_loading(present) is None:
        print(f"{present / LIBRARY} fits torch {torch.version}. There is nothing to build.")
        return

    target = installation.folder_beside_package(torch.release)
    in_cache = installation.folder_in_cache(torch.release)
    # One in the cache would hide any other.
    if present == in_cache or not _is_writable(target):
        target = in_cache
    print(
        f"Compiling for torch {torch.version} with {find_compiler()[0]}, {count_jobs()} at a time.",
        flush=True,
    )
    start = time.monotonic()
    build_binding(installation, torch, target, _check_loads)
    print(f"Wrote {target / LIBRARY} in {time.monotonic() - start:.0f} s.")


def run_build(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="thops build",
        description=f"{BUILD_HELP[0].upper()}{BUILD_HELP[1:]}. CXX names the compiler, and "
        "MAX_JOBS how many run at once.",
    )
    parser.add_argument("--force", action="store_true", help="even if there is one that loads")
    options = parser.parse_args(arguments)
    try:
        _build(options.force)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"thops: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def main() -> None:
    if reason := why_unsupported():
        sys.exit(reason)
    if sys.argv[1:2] == ["build"]:
        return run_build(sys.argv[2:])
    try:
        from thops._command import main as run_other_command
    except ImportError as error:
        sys.exit(f"thops: {error}")
    run_other_command()
