"""Finds the torch of the environment that thops is being installed into."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

OLDEST_SUPPORTED = (2, 11)

_PROBE = """
import importlib.util, json, pathlib, runpy
spec = importlib.util.find_spec("torch")
if spec and spec.origin:
    folder = pathlib.Path(spec.origin).parent
    print(json.dumps([str(folder), runpy.run_path(str(folder / "version.py"))["__version__"]]))
"""


@dataclass(frozen=True)
class Torch:
    folder: Path
    release: str  # major.minor


def _probe(environment: dict[str, str]) -> Torch | None:
    process = subprocess.run(
        [sys.executable, "-c", _PROBE], env=environment, cwd="/", capture_output=True, text=True
    )
    if process.returncode != 0 or not process.stdout.strip():
        return None
    folder, version = json.loads(process.stdout.splitlines()[-1])
    major, minor = version.split(".")[:2]
    if (int(major), int(minor)) < OLDEST_SUPPORTED:
        # Stopping here keeps pip from upgrading it unasked.
        raise SystemExit(f"thops needs torch 2.11 or newer, but {folder} is torch {version}.")
    return Torch(Path(folder), f"{major}.{minor}")


def find_torch() -> Torch | None:
    """The user's torch, else one installed for the build alone, else None.

    pip isolates a build by hiding the environment's packages behind these two variables. A library
    built against a freshly downloaded torch would not load into the one the user has.
    """
    hidden = {"PYTHONPATH", "PYTHONNOUSERSITE"}
    outside = {name: value for name, value in os.environ.items() if name not in hidden}
    return _probe(outside) or _probe(dict(os.environ))
