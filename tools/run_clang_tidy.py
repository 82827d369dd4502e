"""Runs clang-tidy once on every C++ file of a build folder's compile commands.

CPU kernels are compiled once per instruction set, and checked as the last. CUDA files are left to
nvcc's warnings, which are errors in CI: clang-tidy cannot parse toolkits newer than itself.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# Earlier versions also search torch's headers, which takes twice as long.
CLANG_TIDY = "clang-tidy-22"
# Clang cannot read GCC's precompiled headers.
PRECOMPILED = re.compile(r"-Winvalid-pch -include \S+")


def is_checked(file: Path, build: Path) -> bool:
    """Of what the build generates, only the files that gather a folder of the binding."""
    return file.parent.name == "Unity" or (file.suffix == ".cpp" and not file.is_relative_to(build))


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    commands = {
        entry["file"]: entry | {"command": PRECOMPILED.sub("", entry["command"])}
        for entry in json.loads((build / "compile_commands.json").read_text())
        if is_checked(Path(entry["file"]), Path(entry["directory"]))
    }
    # Some tests and examples are not in this build; clang-tidy borrows the flags of a similar file.
    files = sorted(
        {*commands, *map(str, [*ROOT.glob("tests/*/*.cpp"), *ROOT.glob("examples/*/*.cpp")])}
    )
    include = f"--extra-arg=-I{ROOT / 'csrc' / 'include'}"
    depth = "--extra-arg=-fbracket-depth=512"  # as CMake passes to Clang, but not to GCC
    lenient = "--extra-arg=-Wno-unknown-warning-option"  # the commands may be for GCC

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "compile_commands.json").write_text(json.dumps(list(commands.values())))

        def passes(file: str) -> bool:
            command = [CLANG_TIDY, "--quiet", "-p", folder, include, depth, lenient, file]
            command += ["--checks=-bugprone-suspicious-include"] * ("/Unity/" in file)
            process = subprocess.run(command, capture_output=True, text=True)
            if process.returncode != 0:
                print(process.stdout, process.stderr, flush=True)
            return process.returncode == 0

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            failures = list(pool.map(passes, files)).count(False)
    print(f"clang-tidy: {len(files)} files, {failures} with findings")
    sys.exit(failures != 0)


if __name__ == "__main__":
    main()
