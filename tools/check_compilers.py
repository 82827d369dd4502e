"""Repeats a build's compile commands with the other compilers, GPUs and torch that thops supports.

Nothing is linked or run. Each check has a sample of files that holds its usual failures. With
--whole, old releases of nvcc are checked too, which micromamba fetches from conda-forge.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from torch_releases import download, supported_releases

# These name files of the build itself, which another compiler must neither read nor replace.
_OF_THE_BUILD = re.compile(r" (-Winvalid-pch|-Xclang \S+|-include \S+|-o \S+)(?= )")
# Old releases of nvcc lack some of these options, need an older GCC, and give more warnings.
_OF_A_NEWER_NVCC = ("--generate-code", "--compress-mode", "--Werror", "-ccbin")
# As in the build, so that a file is parsed again only when it or one of its headers has changed.
_LAUNCHER = ["ccache"] if shutil.which("ccache") else []


@dataclass(frozen=True)
class Check:
    name: str
    # Both are searched for in the path of the object file.
    whole: str
    sample: str
    rewrite: Callable[[list[str]], list[str]]


def with_compiler(*compiler: str) -> Callable[[list[str]], list[str]]:
    return lambda command: [*_LAUNCHER, *compiler, *command[1:], "-fsyntax-only"]


def for_sm_120(command: list[str]) -> list[str]:
    kept = [word for word in command if not word.startswith("--generate-code") and word != "-c"]
    return [*kept, "-arch=sm_120", "-cubin", "-o", os.devnull]


def old_nvcc_check(version: str, architecture: str, build: Path) -> Check:
    toolkit = build.resolve() / f"cuda-{version}"
    if not (toolkit / "bin" / "nvcc").exists():
        parts = [f"cuda-{part}" for part in ["nvcc-tools", "nvcc-impl", "cudart-dev", "cccl"]]
        create = ["micromamba", "create", "-qy", "-p", str(toolkit), "-c", "conda-forge"]
        subprocess.run([*create, *parts, f"cuda-version={version}"], check=True)
    path = f"PATH={toolkit}/nvvm/bin:{toolkit}/bin:{os.environ['PATH']}"
    nvcc = ["env", path, "nvcc", "-ccbin=g++-11", f"-I{toolkit}/targets/x86_64-linux/include"]

    def rewrite(command: list[str]) -> list[str]:
        kept = [word for word in command[1:] if not word.startswith(_OF_A_NEWER_NVCC)]
        return [*nvcc, *kept, f"-arch={architecture}", "-o", os.devnull]

    return Check(f"nvcc {version} for {architecture}", r"\.cu\.o", r"\.cu\.o", rewrite)


def for_torch(include_dir: Path) -> Callable[[list[str]], list[str]]:
    folders = [f"-isystem{include_dir}", f"-isystem{include_dir}/torch/csrc/api/include"]
    return lambda command: [*_LAUNCHER, command[0], *folders, *command[1:], "-fsyntax-only"]


def all_checks() -> list[Check]:
    clang = with_compiler("clang++", "-fbracket-depth=512", "-Wno-unknown-warning-option")
    arm = with_compiler("aarch64-linux-gnu-g++")
    newest = download(supported_releases()[-1])
    return [
        Check("GCC 11", r"\.(cpp|cxx)\.o", r"thops_avx2\.dir", with_compiler("g++-11")),
        Check("Clang", r"\.(cpp|cxx)\.o", r"thops_baseline\.dir", clang),
        Check("aarch64", r"thops_(baseline|kernels)\.dir", r"thops_baseline\.dir", arm),
        Check("sm_120", r"\.cu\.o", r"/(layout|hashing|mode)/.*\.cu\.o", for_sm_120),
        Check(
            f"torch {newest.release}",
            r"/thops(_bench_common)?\.dir|th_thc\.dir",
            r"/thops\.dir",
            for_torch(newest.include_dir),
        ),
    ]


def passes(command: list[str], folder: str) -> bool:
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if process.returncode != 0:
        print(shlex.join(command), process.stderr, sep="\n", flush=True)
    return process.returncode == 0


def count_failures(check: Check, entries: list[dict[str, str]], is_whole: bool) -> int:
    pattern = re.compile(rf" -o \S*({check.whole if is_whole else check.sample})")
    chosen = [
        entry
        for entry in entries
        if pattern.search(entry["command"]) and "cmake_pch" not in entry["file"]
    ]
    if not chosen:
        sys.exit(f"{check.name}: the build has no such files. It must be for x86-64, with CUDA.")
    commands = [check.rewrite(shlex.split(_OF_THE_BUILD.sub("", e["command"]))) for e in chosen]
    start = time.monotonic()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(passes, commands, [e["directory"] for e in chosen])).count(False)
    seconds = time.monotonic() - start
    print(f"{check.name}: {len(chosen)} files, {failures} failed, {seconds:.0f} s", flush=True)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--whole", action="store_true", help="every file instead of the samples")
    options = parser.parse_args()
    entries = json.loads((options.build / "compile_commands.json").read_text())
    checks = all_checks()
    if options.whole:
        checks.append(old_nvcc_check("12.0", "sm_70", options.build))
        checks.append(old_nvcc_check("12.4", "sm_80", options.build))
    sys.exit(sum(count_failures(check, entries, options.whole) for check in checks) != 0)


if __name__ == "__main__":
    main()
