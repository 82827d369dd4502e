"""Drives CMake, which installs the library, its headers and th_thc into the Python package."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
sys.path[:0] = [str(ROOT), str(ROOT / "build_backend")]

from cuda_compiler import cmake_options, missing_compiler  # noqa: E402
from installed_torch import find_torch  # noqa: E402

from _thops_setup.compiler import count_jobs, search_path  # noqa: E402
from _thops_setup.platforms import why_unsupported  # noqa: E402

TORCH = find_torch()
# tools/build_wheel.py compiles a release by itself, and names the result and its torch releases.
PREBUILT = os.environ.get("THOPS_PREBUILT_DIR")
TORCH_RANGE = os.environ.get("THOPS_PREBUILT_TORCH", f"=={TORCH.release}.*" if TORCH else "")


class BuildWithCMake(build_ext):
    def run(self) -> None:
        if PREBUILT:
            shutil.copytree(PREBUILT, self.build_lib, dirs_exist_ok=True)
            return
        if reason := why_unsupported():
            sys.exit(reason)
        if TORCH is None:
            sys.exit("Building thops without build isolation needs torch to be installed.")
        if missing := missing_compiler(TORCH, sys.path):
            sys.exit(
                f"Building thops without build isolation needs nvcc. Install '{missing[0]}', or "
                "set THOPS_CUDA=OFF to build for the CPU alone."
            )
        package = (ROOT if self.inplace else Path(self.build_lib).resolve()) / "thops"
        generator = ["-GNinja"] if shutil.which("ninja") else []
        # A kept folder would remember the tools of an earlier, since deleted, build environment.
        with tempfile.TemporaryDirectory(prefix="thops-build-") as folder:
            for arguments in (
                [
                    f"-S{ROOT}",
                    f"-B{folder}",
                    *generator,
                    f"-DTHOPS_TORCH_DIR={TORCH.folder}",
                    f"-DCMAKE_INSTALL_RPATH={';'.join(search_path('$ORIGIN/..'))}",
                    *cmake_options(TORCH, sys.path),
                ],
                ["--build", folder, "--parallel", str(count_jobs())],
                ["--install", folder, "--prefix", str(package), "--strip"],
            ):
                subprocess.run(["cmake", *arguments], check=True)


class BinaryDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        # The library does not use Python's C API.
        return "py3", "none", super().get_tag()[2]


setup(
    distclass=BinaryDistribution,
    cmdclass={"build_ext": BuildWithCMake, "bdist_wheel": WheelForAnyPython},
    # thops[torch] opts in to the torch that a wheel was built for.
    extras_require={"torch": [f"torch{TORCH_RANGE}"], "safetensors": ["safetensors"]},
)
