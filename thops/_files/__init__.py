"""The commands that work on files: ``thops hash``, ``thops fingerprint`` and ``thops diff``."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from thops._files.checkpoints import load
from thops._files.streams import digest
from thops._fingerprints import differences, fingerprint

_DIFFERENT = 1
_UNREADABLE = 2
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\r": "\\r"})
_ERRORS = (ImportError, OSError, RuntimeError, TypeError, ValueError)


def _complain(name: str, error: Exception) -> None:
    reason = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    print(f"thops: {name}: {reason.removeprefix('thops::fingerprint(): ')}", file=sys.stderr)


def _line(hex_digits: str, name: str) -> str:
    """As in b3sum, a backslash at the start says that the name is escaped."""
    shown = os.fsencode(name).decode(errors="replace")
    escaped = shown.translate(_ESCAPES)
    mark = "" if escaped == shown else "\\"
    return f"{mark}{hex_digits}  {escaped}"


def _print_each(names: list[str], hex_digits_of: Callable[[str], str], failure: int) -> None:
    status = 0
    for name in names:
        try:
            line = _line(hex_digits_of(name), name)
        except _ERRORS as error:
            _complain(name, error)
            status = failure
        else:
            print(line, flush=True)
    if status:
        sys.exit(status)


def _hash_of(name: str) -> str:
    with open(0 if name == "-" else name, "rb", closefd=name != "-") as file:
        return digest(file).hex()


@contextlib.contextmanager
def _exiting_on_error(name: str) -> Iterator[None]:
    try:
        yield
    except _ERRORS as error:
        _complain(name, error)
        sys.exit(_UNREADABLE)


def print_hashes(options: argparse.Namespace) -> None:
    # The status is b3sum's.
    _print_each(options.files or ["-"], _hash_of, failure=1)


def print_fingerprints(options: argparse.Namespace) -> None:
    _print_each(options.files, lambda name: fingerprint(load(Path(name))), _UNREADABLE)


def print_differences(options: argparse.Namespace) -> None:
    checkpoints = []
    for name in (options.first, options.second):
        with _exiting_on_error(name):
            checkpoints.append(load(Path(name)))
    with _exiting_on_error(f"{options.first} or {options.second}"):
        found = differences(*checkpoints, ignore=options.ignore)
    for difference in found:
        print(difference)
    if found:
        sys.exit(_DIFFERENT)
