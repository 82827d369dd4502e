"""Makes torch's own operators run thops's kernels."""

import itertools
import threading
import weakref

import torch

_lock = threading.RLock()
_numbers = itertools.count()
# By the order of their calls. One that its caller has dropped can never be undone.
_undoable: "weakref.WeakValueDictionary[int, Acceleration]" = weakref.WeakValueDictionary()


def _exchange(enabled: bool, sums: bool) -> tuple[bool, bool]:
    return torch.ops.thops.set_accelerated(enabled), torch.ops.thops.set_accelerated_sums(sums)


class Acceleration:
    """What `accelerate` returns. `undo`, or the end of its context, restores the old setting.

    They may be undone in any order: the newest that is left counts.
    """

    def __init__(self, enabled: bool, sums: bool = False) -> None:
        with _lock:
            self._previous = _exchange(enabled, sums)
            self._number = next(_numbers)
            _undoable[self._number] = self

    def undo(self) -> None:
        with _lock:
            if _undoable.pop(self._number, None) is None:
                return
            later = [each for number, each in _undoable.items() if number > self._number]
            if later:
                later[0]._previous = self._previous
            else:
                _exchange(*self._previous)

    def __enter__(self) -> "Acceleration":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def accelerate(enabled: bool = True, *, sums: bool = False) -> Acceleration:
    """Routes torch's order statistics, sorts, exact scans and histograms to thops.

    It holds for the whole process, from this call on. Inputs that thops does not take, or is slower
    on, stay with torch. Little but the choice among tied elements changes. `sums` also routes the
    operators that add or multiply floats, whose last bits then differ from torch's.
    """
    for name, value in (("enabled", enabled), ("sums", sums)):
        if not isinstance(value, bool):
            raise TypeError(
                f"thops::accelerate(): {name} is a {type(value).__name__}, but must be a bool"
            )
    return Acceleration(enabled, sums)


def is_accelerated() -> bool:
    return bool(torch.ops.thops.is_accelerated())
