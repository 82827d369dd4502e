"""Chooses the nvcc that fits a torch: the machine's own, or else NVIDIA's from PyPI."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from _thops_setup.torches import Torch

# PyPI's packages for CUDA 12 have only ptxas.
FIRST_MAJOR_ON_PYPI = 13
OR_CPU_ONLY = "To build for the CPU alone, set THOPS_CUDA=OFF."


def is_cuda_off() -> bool:
    return os.environ.get("THOPS_CUDA", "").upper() in {"OFF", "0", "NO", "N", "FALSE"}


def _major_of(nvcc: str) -> str | None:
    banner = subprocess.run([nvcc, "--version"], capture_output=True, text=True).stdout
    release = re.search(r"release (\d+)\.", banner)
    return release[1] if release else None


def find_nvcc(major: str, package_folders: Iterable[str | Path] = ()) -> Path | None:
    """The first for that major version of CUDA, on the machine or among those packages."""
    if named := os.environ.get("CUDACXX"):
        candidates = [named]
    else:
        home = os.environ.get("CUDA_HOME")
        candidates = [f"{home}/bin/nvcc"] if home else []
        candidates += ["nvcc", "/usr/local/cuda/bin/nvcc", f"/usr/local/cuda-{major}/bin/nvcc"]
        candidates += [f"{folder}/nvidia/cu{major}/bin/nvcc" for folder in package_folders]
    for program in filter(None, map(shutil.which, candidates)):
        if _major_of(program) == major:
            return Path(program).absolute()
    return None


def toolkit_requirement(version: str) -> str:
    # Left to themselves, nvvm and crt would be the newest, and write code that this nvcc refuses.
    return f"cuda-toolkit[nvcc,nvvm,crt,cccl,cudart]=={version}.*"


def missing_compiler(torch: Torch, package_folders: Iterable[str | Path] = ()) -> list[str]:
    """What to install so that CUDA can be compiled for this torch. Exits where nothing would do."""
    if is_cuda_off():
        return []
    if torch.is_for_rocm:
        sys.exit(
            f"torch {torch.version} is for ROCm, and thops has no kernels for AMD GPUs. "
            + OR_CPU_ONLY
        )
    if not torch.cuda or not torch.cuda_major or find_nvcc(torch.cuda_major, package_folders):
        return []
    needs = f"torch {torch.version} needs an nvcc for CUDA {torch.cuda_major}"
    if named := os.environ.get("CUDACXX"):
        sys.exit(f"{needs}, and CUDACXX, which is {named}, is none. {OR_CPU_ONLY}")
    if int(torch.cuda_major) < FIRST_MAJOR_ON_PYPI:
        sys.exit(
            f"{needs}. None was found, and PyPI has one only from CUDA {FIRST_MAJOR_ON_PYPI}. "
            f"Install that CUDA toolkit and set CUDA_HOME, or install a thops wheel. {OR_CPU_ONLY}"
        )
    # A later minor version would write PTX that the drivers which suffice for torch cannot read.
    return [toolkit_requirement(torch.cuda)]


def cmake_options(torch: Torch, package_folders: Iterable[str | Path]) -> list[str]:
    nvcc = find_nvcc(torch.cuda_major, package_folders) if torch.cuda_major else None
    return [f"-DTHOPS_NVCC={nvcc}"] if nvcc else []
