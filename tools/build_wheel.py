"""Builds the release wheels: one for each major version of CUDA that has a compiler here.

Each holds kernels for the common GPUs, and a binding for every torch release from the oldest that
thops supports to the newest. Its manylinux tag is the oldest that this machine's libraries allow.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cuda_compiler import FIRST_MAJOR_ON_PYPI, find_nvcc, toolkit_requirement
from torch_releases import PIP, download, supported_releases

from _thops_setup.compiler import build_binding, count_jobs, search_path
from _thops_setup.installation import Installation
from _thops_setup.torches import Torch

ROOT = Path(__file__).resolve().parents[1]
CUDA_MAJORS = ["12", "13"]
ARCHITECTURES = "7.5 8.0 9.0 10.0 12.0+PTX"
MOST_BYTES = 100_000_000  # PyPI's limit
TOOLS = ["auditwheel", "patchelf", "setuptools>=77"]


def run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, env=os.environ | variables)


def provide_nvcc(major: str, work: Path) -> Path | None:
    """From PyPI, the first minor version, whose code runs on every driver for that major one."""
    toolkit = work / "cuda"
    if find_nvcc(major, [toolkit]) is None and int(major) >= FIRST_MAJOR_ON_PYPI:
        run(*PIP, "install", "--quiet", "--target", toolkit, toolkit_requirement(f"{major}.0"))
    return find_nvcc(major, [toolkit])


def knows_all_architectures(nvcc: Path) -> bool:
    return "sm_120" in subprocess.check_output([nvcc, "--list-gpu-code"], text=True)


def compile_package(folder: Path, package: Path, major: str, nvcc: Path, torch: Torch) -> None:
    settings = {
        "THOPS_CUDA": "ON",
        "THOPS_CUDA_MAJOR": major,
        "THOPS_NVCC": nvcc,
        "THOPS_TORCH_DIR": torch.folder,
        "CMAKE_INSTALL_RPATH": ";".join(search_path("$ORIGIN/..")),
    }
    run(
        *("cmake", "-S", ROOT, "-B", folder, "-GNinja", "--log-level=WARNING"),
        *(f"-D{name}={value}" for name, value in settings.items()),
        TORCH_CUDA_ARCH_LIST=os.environ.get("TORCH_CUDA_ARCH_LIST") or ARCHITECTURES,
    )
    run("cmake", "--build", folder, "--parallel", str(count_jobs()))
    shutil.rmtree(package, ignore_errors=True)
    subprocess.check_output(["cmake", "--install", folder, "--prefix", package, "--strip"])


def compile_other_bindings(package: Path, torches: list[Torch]) -> None:
    """Bindings do not depend on the version of CUDA, so those of the last wheel are kept."""
    installation = Installation.in_folder(package)
    wanted = {installation.folder_beside_package(torch.release): torch for torch in torches}
    for folder in package.parent.glob("thops.bindings/*/*"):
        if folder not in wanted:
            shutil.rmtree(folder)
    for folder, torch in wanted.items():
        if not folder.exists():
            print("Compiling the binding for torch", torch.version, flush=True)
            build_binding(installation, torch, folder)


def pack(staging: Path, major: str, torches: list[Torch], output: Path) -> Path:
    newest_major, newest_minor = map(int, torches[-1].release.split("."))
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "setup.cfg").write_text(
            f"[build]\nbuild_base = {work}\n[egg_info]\negg_base = {work}\ntag_build = +cu{major}\n"
        )
        run(
            *PIP,
            *("wheel", "--quiet", "--no-deps", "--no-build-isolation", "-w", work, ROOT),
            DIST_EXTRA_CONFIG=str(work / "setup.cfg"),
            THOPS_TORCH_DIR=str(torches[0].folder),
            THOPS_PREBUILT_DIR=str(staging),
            THOPS_PREBUILT_TORCH=f">={torches[0].release},<{newest_major}.{newest_minor + 1}",
        )
        not_copied = [f"--exclude={name}" for name in ("libtorch*", "libc10*", "libthops*")]
        run("auditwheel", "repair", *not_copied, "-w", work / "done", *work.glob("*.whl"))
        (wheel,) = (work / "done").glob("*.whl")
        if wheel.stat().st_size > MOST_BYTES:
            sys.exit(f"{wheel.name} has {wheel.stat().st_size:,} bytes, over {MOST_BYTES:,}.")
        output.mkdir(parents=True, exist_ok=True)
        return Path(shutil.copy(wheel, output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="to work in; a later run reuses it")
    parser.add_argument(
        "--cuda", nargs="+", choices=CUDA_MAJORS, help="fail without their compilers"
    )
    parser.add_argument("--torch", nargs="+", metavar="RELEASE", help="oldest first (default: all)")
    parser.add_argument("--output", type=Path, default=ROOT / "dist")
    options = parser.parse_args()

    work = options.folder.resolve()
    compilers = {}
    for major in options.cuda or CUDA_MAJORS:
        nvcc = provide_nvcc(major, work)
        if nvcc and knows_all_architectures(nvcc):
            compilers[major] = nvcc
            continue
        print(
            f"No wheel for CUDA {major}: name its toolkit, 12.8 or newer, in CUDA_HOME.", flush=True
        )
        if options.cuda:
            sys.exit(1)
    if not compilers:
        sys.exit(1)

    run(*PIP, "install", "--quiet", *TOOLS)
    torches = [download(release) for release in options.torch or supported_releases()]
    package = work / "staging" / "thops"
    for major, nvcc in compilers.items():
        compile_package(work / f"cu{major}", package, major, nvcc, torches[0])
        compile_other_bindings(package, torches[1:])
        wheel = pack(package.parent, major, torches, options.output)
        print(f"Wrote {wheel}: {wheel.stat().st_size / 1e6:.1f} MB", flush=True)


if __name__ == "__main__":
    main()
