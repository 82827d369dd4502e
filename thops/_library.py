"""Finds and loads libthops.so, after checking that it was built for the installed torch."""

import configparser
import json
import shlex
from importlib import metadata
from pathlib import Path

import torch

PACKAGE_DIR = Path(__file__).resolve().parent


def library_path() -> str:
    """The path of libthops.so, for ``torch.ops.load_library``."""
    return str(PACKAGE_DIR / "lib" / "libthops.so")


def cmake_prefix_path() -> str:
    """What ``CMAKE_PREFIX_PATH`` needs for ``find_package(thops)``."""
    return str(PACKAGE_DIR)


def show_config() -> str:
    """Describes the build and the instruction set in use, one ``name: value`` a line."""
    return str(torch.ops.thops.show_config())


def _rebuild_command() -> str:
    if (PACKAGE_DIR.parent / "Makefile").exists() and (PACKAGE_DIR.parent / "csrc").exists():
        return f"make -C {shlex.quote(str(PACKAGE_DIR.parent))} build"
    source = "<the thops source folder, sdist or git URL>"
    try:
        origin = json.loads(metadata.distribution("thops").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if "url" in origin and not origin["url"].endswith(".whl"):
        source = shlex.quote(("git+" if "vcs_info" in origin else "") + origin["url"])
    return f"python -m pip install --force-reinstall --no-deps --no-cache-dir {source}"


def _mismatch(built_for: str, needs_cuda: bool) -> str | None:
    installed = str(torch.__version__)
    if installed.split(".")[:2] != built_for.split("."):
        return f"thops was built for torch {built_for}, but torch {installed} is installed"
    if needs_cuda and torch.version.cuda is None:
        return f"thops was built for a CUDA torch, but torch {installed} has no CUDA"
    return None


def _load() -> None:
    build = configparser.ConfigParser()
    if not build.read(PACKAGE_DIR / "lib" / "thops_build.ini") or not Path(library_path()).exists():
        raise ImportError(f"{library_path()} has not been built. Run:\n    {_rebuild_command()}")
    built_for = build.get("build", "torch")
    if problem := _mismatch(built_for, build.getboolean("build", "cuda")):
        raise ImportError(
            f"{problem}. To rebuild thops, run:\n    {_rebuild_command()}\n"
            f"or, to change torch instead:\n    python -m pip install 'torch=={built_for}.*'"
        )
    try:
        torch.ops.load_library(library_path())  # type: ignore[no-untyped-call]
    except OSError as error:
        raise ImportError(
            f"{library_path()} does not load into this build of torch {torch.__version__}. "
            f"To rebuild thops, run:\n    {_rebuild_command()}"
        ) from error


_load()

__version__ = show_config().split()[1]
