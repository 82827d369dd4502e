"""Finds the torch of the environment that thops is being installed into.

An installer hides that environment from the build, and does not say where it is. But a binding for
a freshly downloaded torch would not load into the one that the user has. The installer is the
parent of this process, so its own arguments and variables tell.
"""

import argparse
import functools
import os
import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from _thops_setup.torches import PRINT_FOLDER, Torch

# How pip and its kin, and how uv, call a build backend.
_BUILD_HOOK = re.compile(r"_in_process\.py|thops_backend")


@dataclass(frozen=True)
class Process:
    arguments: list[str]
    environment: dict[str, str]
    folder: Path
    program: Path

    def output_of(self, *command: str | Path) -> str | None:
        """Runs a command as this process would, and gives the last line that it prints."""
        with suppress(OSError, subprocess.CalledProcessError, IndexError):
            printed = subprocess.check_output(
                command, env=self.environment, cwd=self.folder, text=True, stderr=subprocess.DEVNULL
            )
            return printed.splitlines()[-1]
        return None


def _installer() -> Process | None:
    if not _BUILD_HOOK.search(" ".join(sys.orig_argv)):
        return None
    entry = Path("/proc", str(os.getppid()))

    def strings(name: str) -> list[str]:
        return os.fsdecode((entry / name).read_bytes()).split("\0")[:-1]

    with suppress(OSError):
        variables = (each.partition("=") for each in strings("environ"))
        return Process(
            strings("cmdline"),
            {name: value for name, _, value in variables if name},
            (entry / "cwd").readlink(),
            (entry / "exe").readlink(),
        )
    return None


def _python_of_uv(uv: Process) -> str | None:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-p", "--python", nargs="?", default=uv.environment.get("UV_PYTHON"))
    parser.add_argument("--project", nargs="?")
    parser.add_argument("--system", action="store_true")
    options, others = parser.parse_known_args(uv.arguments[1:])
    query = [options.python] if options.python else []
    query += ["--system"] if options.system else []
    query += ["--project", options.project] if options.project else []
    query += ["--no-project"] if "pip" in others else []
    return uv.output_of(uv.program, "python", "find", *query)


def _python_of(installer: Process) -> str | None:
    """The one that it installs for."""
    if installer.program.name == "uv":
        return _python_of_uv(installer)
    return installer.arguments[0] if installer.program.name.startswith("python") else None


def _torch_of_installer() -> Torch | None:
    if (installer := _installer()) is None or (python := _python_of(installer)) is None:
        return None
    folder = installer.output_of(python, "-c", PRINT_FOLDER)
    return Torch.in_folder(installer.folder / folder) if folder else None


@functools.cache
def find_torch() -> Torch | None:
    """The torch in THOPS_TORCH_DIR, else the user's, else one for the build alone, else None."""
    try:
        named = os.environ.get("THOPS_TORCH_DIR")
        torch = (
            Torch.in_folder(Path(named)) if named else _torch_of_installer() or Torch.importable()
        )
        if torch:
            # Stopping here keeps the installer from upgrading it unasked.
            torch.check_supported()
    except ValueError as error:
        raise SystemExit(f"{error}.") from None
    return torch
