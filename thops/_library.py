"""Finds and loads the libthops.so that fits the installed torch."""

import sys
from pathlib import Path

import torch

from _thops_setup.installation import LIBRARY, Installation, how_to_build_binding
from _thops_setup.platforms import why_unsupported
from _thops_setup.torches import Torch

PACKAGE_DIR = Path(__file__).resolve().parent


def library_path() -> str:
    """The path of the libthops.so for the installed torch, for ``torch.ops.load_library``."""
    return str(BINDING_DIR / LIBRARY)


def cmake_prefix_path() -> str:
    """What ``CMAKE_PREFIX_PATH`` needs for ``find_package(thops)``."""
    return str(PACKAGE_DIR)


def show_config() -> str:
    """Describes the build and the instruction set in use, one ``name: value`` a line."""
    return str(torch.ops.thops.show_config())


def _load_binding() -> Path:
    if reason := why_unsupported():
        raise ImportError(reason)
    running = Torch(
        Path(torch.__file__).parent,
        str(torch.__version__),
        torch.version.cuda,
        is_for_rocm=bool(torch.version.hip),
    )
    try:
        installation = Installation.in_folder(PACKAGE_DIR)
        installation.check_fits(running)
    except ValueError as error:
        raise ImportError(str(error)) from None
    binding = installation.binding_for(running.release)
    if binding is None:
        raise ImportError(
            f"thops has no binding for torch {running.version}; it was built for torch "
            f"{installation.torch_release}. {how_to_build_binding(PACKAGE_DIR)}"
        )
    try:
        torch.ops.load_library(binding / LIBRARY)
    except OSError as error:
        raise ImportError(
            f"{binding / LIBRARY} does not load into this build of torch {running.version}, which "
            f"needs a binding of its own. {how_to_build_binding(PACKAGE_DIR)}"
        ) from error
    return binding


# `python -m thops build` imports the package before its __main__, and is there to mend that import.
if sys.argv[:2] == ["-m", "build"] and sys.orig_argv[-len(sys.argv)] in ("thops", "-mthops"):
    from _thops_setup.command import run_build

    run_build(sys.argv[2:])
    sys.exit()

BINDING_DIR = _load_binding()

__version__ = show_config().split()[1]
