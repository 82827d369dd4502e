"""Checks who includes whom under csrc/, by the rules of docs/architecture.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

CSRC = Path(__file__).resolve().parents[1] / "csrc"

# The folders of each layer that are not a family
SHARED = {
    "core": {"base", "strides", "primitives", "cache", "tuning"},
    "cpu": {"runtime", "primitives"},
    "cuda": {"runtime", "primitives"},
    "ops": {"support", "tuning", "accelerate"},
}
FAMILIES = {"mode", "selection", "folds", "layout", "filters", "hashing", "fusion"}
FAMILIES |= {"sorting", "scans", "counting", "groups", "layers", "regions", "matmul"}
MAY_INCLUDE = {
    "core": {"core"},
    "cpu": {"core", "cpu"},
    "cuda": {"core", "cuda"},
    "ops": {"core", "cpu", "cuda", "ops", "thops", "torch"},
    "include": {"thops", "torch"},
}
_TORCH = {"ATen", "c10", "torch"}
_CUDA_TOOLKIT = re.compile(r"cuda\w*\.h|nvrtc\.h|cub/.*|cooperative_groups.*")
_INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)


def objection(source: str, included: str) -> str | None:
    """Why the file may not include that one, if it may not. Both paths are relative to csrc/."""
    layer, folder = PurePosixPath(source).parts[:2]
    if ".." in included:
        return "paths start at csrc/"
    if _CUDA_TOOLKIT.fullmatch(included):
        return None if layer == "cuda" else "only cuda/ may need the CUDA toolkit"
    other_layer, other_folder, *_ = [*PurePosixPath(included).parts, ""]
    other_layer = "torch" if other_layer in _TORCH else other_layer
    if other_layer not in MAY_INCLUDE["ops"]:
        return None
    if other_layer not in MAY_INCLUDE[layer]:
        return f"{layer}/ may not include {other_layer}"
    if layer == "ops":
        reaches_a_kernel = other_layer in ("cpu", "cuda") and other_folder != "runtime"
        return "ops/ reaches a device only through its runtime/" if reaches_a_kernel else None
    if other_layer in SHARED and other_folder not in {folder, *SHARED[other_layer]}:
        return f"{layer}/{folder}/ may not include another family"
    return None


def findings() -> Iterator[str]:
    for path in sorted(path for layer in MAY_INCLUDE for path in (CSRC / layer).rglob("*.*")):
        source = path.relative_to(CSRC)
        layer, folder = source.parts[:2]
        if layer in SHARED and folder not in SHARED[layer] | FAMILIES:
            yield f"csrc/{source}: it is in no family's folder, nor in a shared one"
        for included in _INCLUDE.findall(path.read_text(encoding="utf-8")):
            if reason := objection(source.as_posix(), included):
                yield f"csrc/{source}: includes {included}, but {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(findings()) or 0)
