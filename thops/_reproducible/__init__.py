"""Runs ordinary PyTorch code with the same bits on every device.

Most calls are caught below autograd, by the mode in mode.py. torch takes some apart before that, in
ways that depend on the device, and interception.py catches those.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from thops._reproducible.report import NotReproducibleError, ReproducibilityReport

__all__ = ["NotReproducibleError", "ReproducibilityReport", "reproducible"]


@contextmanager
def reproducible(*, strict: bool = True) -> Iterator[ReproducibilityReport]:
    """In this block, torch's operators give the same bits on any CPU and GPU, in any batch.

    That covers this thread, and the backward passes that it starts in the block. An operator that
    is not known to be reproducible raises `NotReproducibleError`. With ``strict=False`` it runs as
    usual, and is counted in the report that the block gets.
    """
    if not isinstance(strict, bool):
        raise TypeError(
            f"thops::reproducible(): strict is a {type(strict).__name__}, but must be a bool"
        )
    # The rules load torch's decompositions, which most programs never need.
    from thops._reproducible import interception, mode, settings

    report = ReproducibilityReport(strict)
    with ExitStack() as stack:
        # A second mode would route the calls of the first one's rules again.
        if (active := mode.active_mode()) is None:
            active = stack.enter_context(mode.ReproducibleMode())
            stack.enter_context(interception.intercepting())
            stack.enter_context(settings.without_choice_by_device())
        active.reports.append(report)
        stack.callback(active.reports.pop)
        yield report
