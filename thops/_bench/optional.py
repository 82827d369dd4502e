"""Peers are used where they are installed, and never required."""

import importlib
from functools import cache
from types import ModuleType


@cache
def optional_module(name: str) -> ModuleType | None:
    try:
        return importlib.import_module(name)
    except ImportError:
        return None
