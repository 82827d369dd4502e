"""Makes torch's own order statistics run thops's kernels."""

import torch


class Acceleration:
    """What `accelerate` returns. `undo`, or the end of its context, restores the old setting."""

    def __init__(self, enabled: bool) -> None:
        self._previous: bool | None = torch.ops.thops.set_accelerated(enabled)

    def undo(self) -> None:
        if self._previous is not None:
            torch.ops.thops.set_accelerated(self._previous)
        self._previous = None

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
