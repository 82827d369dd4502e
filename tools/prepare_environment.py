"""Makes the virtual environment that the Makefile works in, and installs what it lacks.

The environment sees the packages of the Python that runs this script, so a torch installed there is
used as it is, and nothing is ever installed there. The file cuda.cmake in the environment tells
CMake the nvcc that fits that torch.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "build_backend")]

from cuda_compiler import OR_CPU_ONLY, find_nvcc, missing_compiler  # noqa: E402

from _thops_setup.platforms import why_unsupported  # noqa: E402
from _thops_setup.torches import PRINT_FOLDER, Torch  # noqa: E402

# The packages whose modules have other names
MODULES = {"opencv-python-headless": "cv2", "pillow": "PIL", "pytest-xdist": "xdist"}


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def create(folder: Path) -> None:
    """A new environment if there is none, or if it was made from another Python."""
    marker = folder / "parent.txt"
    if marker.exists() and marker.read_text() == sys.prefix:
        return
    if folder.exists() and not marker.exists() and any(folder.iterdir()):
        raise SystemExit(f"{folder} exists, but is not this script's. Choose another BUILD folder.")
    # Borrowing the parent's pip also serves Debian, whose Python may lack ensurepip.
    venv.create(folder, clear=True, symlinks=True, with_pip=find_spec("pip") is None)
    site = output(folder / "bin" / "python", "-c", "import site; print(site.getsitepackages()[0])")
    inherited = [entry for entry in sys.path if entry.endswith("-packages")]
    Path(site, "parent.pth").write_text("".join(f"{entry}\n" for entry in inherited))
    marker.write_text(sys.prefix)


def lacks_module(python: Path, name: str) -> bool:
    code = "import importlib.util, sys; print(importlib.util.find_spec(sys.argv[1]) is None)"
    return output(python, "-c", code, name) == "True"


def lacks_tool(path: str, name: str, oldest: tuple[int, int]) -> bool:
    program = shutil.which(name, path=path)
    version = re.search(r"(\d+)\.(\d+)", output(program, "--version")) if program else None
    return version is None or (int(version[1]), int(version[2])) < oldest


def install(python: Path, requirements: list[str], *options: str | Path, advice: str = "") -> None:
    print("Installing", *requirements, "into", python.parents[1], flush=True)
    command: list[str | Path] = [python, "-m", "pip", "install", "--quiet", *options, *requirements]
    if subprocess.run(command).returncode != 0:
        sys.exit(f"Could not install {' '.join(requirements)}. {advice}")


def provide_nvcc(python: Path) -> None:
    torch = Torch.in_folder(Path(output(python, "-c", PRINT_FOLDER)))
    # Apart from the other packages, since its runtime must not replace the one that torch pins.
    toolkit = python.parents[1] / "cuda"
    if missing := missing_compiler(torch, [toolkit]):
        install(python, missing, "--upgrade", "--target", toolkit, advice=OR_CPU_ONLY)
    nvcc = find_nvcc(torch.cuda_major, [toolkit]) if torch.cuda_major else None
    settings = {"THOPS_NVCC": nvcc or "", "THOPS_CUDA": os.environ.get("THOPS_CUDA") or "AUTO"}
    (python.parents[1] / "cuda.cmake").write_text(
        "".join(
            f'set({name} [==[{value}]==] CACHE STRING "" FORCE)\n'
            for name, value in settings.items()
        )
    )


def main() -> None:
    if reason := why_unsupported():
        sys.exit(reason)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tests", action="store_true", help="also install what the tests need")
    options = parser.parse_args()

    folder = options.folder.resolve()
    if Path(sys.prefix).resolve() != folder:
        create(folder)
    python = folder / "bin" / "python"
    path = f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"

    modules = {"torch": os.environ.get("TORCH") or "torch>=2.11"}
    if options.tests:
        lines = (ROOT / "requirements-dev.txt").read_text().splitlines()
        packages = [name for name in lines if name and not name.startswith("#")]
        modules |= {MODULES.get(name, name): name for name in packages}
    missing = [wanted for name, wanted in modules.items() if lacks_module(python, name)]
    tools = {"cmake": (3, 25), "ninja": (1, 10)}
    missing += [
        f"{name}>={oldest[0]}.{oldest[1]}"
        for name, oldest in tools.items()
        if lacks_tool(path, name, oldest)
    ]
    if missing:
        install(python, missing)
    provide_nvcc(python)


if __name__ == "__main__":
    main()
