"""Makes torch's own order statistics run thops's kernels."""

import itertools
import threading
import weakref

import torch

_lock = threading.RLock()
_numbers = itertools.count()
# By the order of their calls. One that its caller has dropped can never be undone.
_undoable: "weakref.WeakValueDictionary[int, Acceleration]" = weakref.WeakValueDictionary()


class Acceleration:
    """What `accelerate` returns. `undo`, or the end of its context, restores the old setting.

    They may be undone in any order: the newest that is left counts.
    """

    def __init__(self, enabled: bool) -> None:
        with _lock:
            self._previous: bool = torch.ops.thops.set_accelerated(enabled)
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
                torch.ops.thops.set_accelerated(self._previous)

    def __enter__(self) -> "Acceleration":
        return self

    def __exit__(self, *_: object) -> None:
        self.undo()


def accelerate(enabled: bool = True) -> Acceleration:
    """Routes torch's mode, median, nanmedian, kthvalue, topk, quantile and nanquantile to thops.

    It holds for the whole process, from this call on. Inputs that thops does not take, or is slower
    on, stay with torch. Only the choice among tied elements changes.
    """
    if not isinstance(enabled, bool):
        raise TypeError(
            f"thops::accelerate(): enabled is a {type(enabled).__name__}, but must be a bool"
        )
    return Acceleration(enabled)


def is_accelerated() -> bool:
    return bool(torch.ops.thops.is_accelerated())
