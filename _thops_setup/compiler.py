"""Compiles a binding with only a C++ compiler, and the options of csrc/CMakeLists.txt."""

import os
import shlex
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from _thops_setup.installation import LIBRARY, SWEEP, Installation
from _thops_setup.torches import Torch

_OPTIONS = [
    *("-std=c++20", "-O2", "-DNDEBUG", "-DAT_PER_OPERATOR_HEADERS", "-ffp-contract=off", "-w"),
    *("-fPIC", "-fvisibility=hidden", "-fvisibility-inlines-hidden"),
    *("-Icsrc", "-Icsrc/include", "-Icsrc/compat", "-Ibench"),
]
_PRECOMPILED = "csrc/ops/support/precompiled.h"
_ERROR_LINES_SHOWN = 30


def find_compiler() -> list[str]:
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise ValueError(
            f"there is no C++ compiler named {compiler[0]}. Install GCC 11 or Clang 14 or newer "
            "(g++ on Debian and Ubuntu, gcc-c++ on RHEL), or name one in CXX"
        )
    return compiler


def count_jobs() -> int:
    text = os.environ.get("MAX_JOBS") or str(len(os.sched_getaffinity(0)))
    if not text.isdecimal() or int(text) == 0:
        raise ValueError(f"MAX_JOBS is '{text}', but must be a whole number from 1")
    return int(text)


def _gather(work: Path, folder: Path) -> Path:
    """One file for a whole folder, so that the dispatcher's templates are instantiated once."""
    sources = sorted(folder.glob("*.cpp"))
    gathered = work / f"{folder.parent.name}_{folder.name}.cpp"
    gathered.write_text("".join(f'#include "{path.relative_to(work)}"\n' for path in sources))
    return gathered


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*.cpp"))


def search_path(package: str) -> list[str]:
    """Where a binding finds itself, the kernels, and torch in conda's and pip's layout."""
    folders = ["$ORIGIN/../lib", f"{package}/lib", f"{package}/../../..", f"{package}/../torch/lib"]
    return list(dict.fromkeys(folders))


def _compile(installation: Installation, torch: Torch, work: Path, package: str) -> None:
    compiler = find_compiler()

    def run(*arguments: str | Path) -> None:
        process = subprocess.run(
            [*compiler, *arguments], cwd=work, capture_output=True, text=True, errors="replace"
        )
        if process.returncode != 0:
            lines = "\n".join(process.stderr.splitlines()[:_ERROR_LINES_SHOWN])
            raise RuntimeError(
                f"{lines}\n{compiler[0]} could not build the binding for torch {torch.version}. "
                "It takes GCC 11 or Clang 14 or newer, and a new torch may need a newer thops"
            )

    with zipfile.ZipFile(installation.package / "lib" / "thops_binding_sources.zip") as sources:
        sources.extractall(work)
    options = [*_OPTIONS, "-isystem", str(torch.include_dir)]
    options += ["-isystem", str(torch.include_dir / "torch" / "csrc" / "api" / "include")]
    options += ["-DTHOPS_WITH_CUDA"] if installation.cuda_major else []
    run(*options, "-x", "c++-header", _PRECOMPILED, "-o", f"{_PRECOMPILED}.gch")

    def compile_folder(folder: Path) -> Path:
        source = _gather(work, folder)
        run(*options, "-include", _PRECOMPILED, "-c", source, "-o", source.with_suffix(".o"))
        return source.with_suffix(".o")

    # The largest go first, so that no core is left alone with one at the end.
    folders = sorted([*work.glob("csrc/ops/*"), *work.glob("bench/*")], key=_size, reverse=True)
    with ThreadPoolExecutor(count_jobs()) as pool:
        objects = list(pool.map(compile_folder, folders))

    # torch's own dependencies are found by its search path at run time, and not by the linker.
    linking = [
        "-s",
        "-Wl,--allow-shlib-undefined",
        "-Xlinker",
        f"-rpath={':'.join(search_path(package))}",
    ]
    linking += [f"-L{torch.lib_dir}", "-ltorch_cpu", "-lc10", "-ldl", "-pthread"]
    library, sweep = work / "binding" / LIBRARY, work / "binding" / SWEEP
    library.parent.mkdir(parents=True)
    sweep.parent.mkdir()
    run(
        *(path for path in objects if path.name.startswith("ops_")),
        *("-shared", "-Wl,-soname,libthops.so,--no-undefined,--exclude-libs,ALL", "-o", library),
        *(f"-L{installation.package / 'lib'}", "-lthops_kernels", *linking),
    )
    run(
        *(path for path in objects if path.name.startswith("bench_")),
        "-o",
        sweep,
        library,
        *linking,
    )


def build_binding(
    installation: Installation,
    torch: Torch,
    target: Path,
    check: Callable[[Path], None] | None = None,
) -> None:
    """Makes the folder `target`, which appears only when it is whole and has passed `check`."""
    package = str(installation.package)
    if target == installation.folder_beside_package(torch.release):
        # Then the two may be moved together, as a wheel's are.
        package = f"$ORIGIN/{os.path.relpath(package, target / 'lib')}"
    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="thops-build-") as work,
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft-") as drafts,
    ):
        _compile(installation, torch, Path(work), package)
        if check:
            check(Path(work, "binding"))
        draft = shutil.copytree(Path(work, "binding"), Path(drafts, "new"))
        if target.exists():
            target.rename(Path(drafts, "old"))
        draft.rename(target)
