"""Checks that no code for a newer x86 instruction set can be reached from an older one.

    tools/check_instruction_sets.py BUILD

An inline function or a template that several instruction sets use is compiled for each, and the
linker keeps one copy. It must be one that the oldest of its users can run. So must the functions
that run when the library is loaded.
"""

import re
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

OLDEST_FIRST = ["baseline", "avx2", "avx512"]

_FUNCTION = re.compile(r"^[0-9a-f]+ <(.+)>:$", re.MULTILINE)
# After any segment or address-size prefix, 62 starts an EVEX instruction, and c4 or c5 a VEX one.
_PREFIXES = r":\t(?:(?:2e|3e|26|36|64|65|67) )*"
_NEEDS = {
    2: re.compile(_PREFIXES + "62 "),
    1: re.compile(_PREFIXES + r"c[45] |\tpopcnt "),
}


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def _oldest_users(objects: Mapping[str, Sequence[Path]]) -> dict[str, int]:
    """For each function that objects share, or that runs at once, the oldest set that calls it."""
    oldest: dict[str, int] = {}
    for level, name in enumerate(OLDEST_FIRST):
        for line in _output("nm", "--portability", *objects[name]).splitlines():
            symbol, kind, *_ = [*line.split(), "", ""]
            if symbol.startswith("_GLOBAL__sub_I"):
                oldest[symbol] = 0
            elif kind in {"W", "U"}:
                oldest.setdefault(symbol, level)
    return oldest


def find_leaks(library: Path, objects: Mapping[str, Sequence[Path]]) -> list[str]:
    oldest = _oldest_users(objects)
    parts = _FUNCTION.split(_output("objdump", "--disassemble", "--insn-width=15", library))
    bodies = [pair for pair in zip(parts[1::2], parts[2::2], strict=True) if pair[0] in oldest]
    if not bodies:
        sys.exit(f"{library} has no symbols to check. Was it stripped?")
    leaks = []
    for symbol, body in bodies:
        needed = next((level for level, pattern in _NEEDS.items() if pattern.search(body)), 0)
        if needed > oldest[symbol]:
            leaks.append(
                f"{_output('c++filt', symbol).strip()} needs {OLDEST_FIRST[needed]}, "
                f"but {OLDEST_FIRST[oldest[symbol]]} code runs it"
            )
    return leaks


def main() -> None:
    build = Path(sys.argv[1])
    targets = {"baseline": ["baseline", "kernels", "cuda"], "avx2": ["avx2"], "avx512": ["avx512"]}
    objects = {
        name: [path for each in own for path in build.glob(f"csrc/*/thops_{each}.dir/**/*.o")]
        for name, own in targets.items()
    }
    if not objects["avx2"]:
        print("instruction sets: this build has only one")
        return
    leaks = find_leaks(build / "lib" / "libthops_kernels.so", objects)
    print(*leaks, f"instruction sets: {len(leaks)} leaks", sep="\n")
    sys.exit(bool(leaks))


if __name__ == "__main__":
    main()
