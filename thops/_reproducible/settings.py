"""Keeps torch's Python code from choosing its formulas by the device."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.optim import Optimizer, optimizer

from thops._reproducible.mode import active_mode

# The settings are the whole process's, so they hold while any thread is in a block.
_lock = threading.Lock()
_blocks = 0
_undo = ExitStack()
_changed_groups: "weakref.WeakKeyDictionary[Optimizer, list[dict[str, Any]]]" = (
    weakref.WeakKeyDictionary()
)


def _before_step(stepping: Optimizer, *_: object) -> None:
    """Left to itself, an optimizer takes foreach only on a GPU, and some round that otherwise."""
    if active_mode() is None:
        return
    for group in stepping.param_groups:
        if group.get("foreach", False) is None and not group.get("fused"):
            group["foreach"] = False
            _changed_groups.setdefault(stepping, []).append(group)


def _after_step(stepping: Optimizer, *_: object) -> None:
    for group in _changed_groups.pop(stepping, []):
        group["foreach"] = None


def _after_failed_steps() -> None:
    """A step that fails never reaches its second hook."""
    for each in list(_changed_groups):
        _after_step(each)


def _change_settings() -> None:
    _undo.callback(optimizer.register_optimizer_step_pre_hook(_before_step).remove)
    _undo.callback(optimizer.register_optimizer_step_post_hook(_after_step).remove)
    _undo.callback(_after_failed_steps)
    # This would turn a whole layer of nn.Transformer into one kernel when no gradient is wanted.
    _undo.callback(
        torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
    )
    torch.backends.mha.set_fastpath_enabled(False)


@contextmanager
def without_choice_by_device() -> Iterator[None]:
    global _blocks
    with _lock:
        if _blocks == 0:
            _change_settings()
        _blocks += 1
    try:
        yield
    finally:
        with _lock:
            _blocks -= 1
            if _blocks == 0:
                _undo.close()
