"""Shows which strategies the routers choose, and forces others. For tests and benchmarks."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def watching(*forced: str) -> Iterator[list[str]]:
    """Gives a list that, after the block, has the strategies that this thread's calls took.

    Names are like ``cuda/mode/warp``. Those in `forced` are taken wherever they can solve the
    problem, even if another is faster; the list tells whether they could.
    """
    taken: list[str] = []
    # Otherwise a GPU's backward pass would run on another thread.
    with torch.autograd.set_multithreading_enabled(False):
        torch.ops.thops._start_watching_routes(list(forced))
        try:
            yield taken
        finally:
            taken += torch.ops.thops._stop_watching_routes()
