"""DTensor support. Its modules load only once the program itself has imported DTensor."""

import importlib
import importlib.abc
import importlib.util
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from torch import Tensor

_DTENSOR = "torch.distributed.tensor"


def is_dtensor(value: object) -> bool:
    if type(value) is Tensor:
        return False
    dtensor = getattr(sys.modules.get(_DTENSOR), "DTensor", None)
    return dtensor is not None and isinstance(value, dtensor)


def _register() -> None:
    # This runs inside whatever imports DTensor, as torch's optimizers do, which must not fail.
    try:
        importlib.import_module("thops._distributed.rules")
    except Exception as error:
        warnings.warn(
            f"thops cannot take DTensors with this torch: {type(error).__name__}: {error}",
            stacklevel=1,
        )


class _AfterImport(importlib.abc.MetaPathFinder):
    """Importing DTensor takes a second, which programs that do not use it should not pay."""

    def __init__(self) -> None:
        self._is_searching = False

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != _DTENSOR or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or spec.loader is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == _DTENSOR:
                _register()

        loader.exec_module = execute_and_register
        return spec


def register_with_dtensor() -> None:
    if _DTENSOR in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _AfterImport())
