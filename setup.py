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
sys.path.insert(0, str(ROOT / "build_backend"))

from installed_torch import find_torch  # noqa: E402

TORCH = find_torch()

# Relative, because the torch of the build may be a temporary one: the package's own lib folder,
# then where conda keeps torch's libraries, then where pip does.
RPATH = "$ORIGIN/../lib;$ORIGIN/../../../..;$ORIGIN/../../torch/lib"


class BuildWithCMake(build_ext):
    def run(self) -> None:
        if TORCH is None:
            raise SystemExit("Building thops without build isolation needs torch to be installed.")
        package = (ROOT if self.inplace else Path(self.build_lib).resolve()) / "thops"
        generator = ["-GNinja"] if shutil.which("ninja") else []
        jobs = os.environ.get("MAX_JOBS", str(len(os.sched_getaffinity(0))))
        # A kept folder would remember the tools of an earlier, since deleted, build environment.
        with tempfile.TemporaryDirectory(prefix="thops-build-") as folder:
            for arguments in (
                [
                    f"-S{ROOT}",
                    f"-B{folder}",
                    *generator,
                    f"-DTHOPS_TORCH_DIR={TORCH.folder}",
                    f"-DCMAKE_INSTALL_RPATH={RPATH}",
                ],
                ["--build", folder, "--parallel", jobs],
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
    extras_require={"torch": [f"torch=={TORCH.release}.*" if TORCH else "torch"]},
)
