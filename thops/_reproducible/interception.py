"""Catches calls before autocast and autograd do.

The kernels go under a dispatch key that only a block turns on, so other code never meets them.
Autograd's threads inherit that. torch sets the key aside for a library outside it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._C import DispatchKey, DispatchKeySet
from torch._ops import OpOverload

from thops._reproducible import autocast
from thops._reproducible.mode import unsupported_operand
from thops._reproducible.rules import LAYERS, has_out, overloads_of, with_defaults

_KEY_NAME = "DeferredInit"
_KEY = torch._C._parse_dispatch_key(_KEY_NAME)
assert _KEY is not None
_BELOW = torch._C._dispatch_keyset_full_after(_KEY)
_BELOW = _BELOW.remove(DispatchKey.AutocastCPU).remove(DispatchKey.AutocastCUDA)


def _kernel(op: OpOverload) -> Any:
    function = LAYERS.get(op.__name__) or LAYERS.get(op.overloadpacket.__name__)
    run = function and with_defaults(op, function)
    policy = autocast.policy_of(op)

    def kernel(keys: DispatchKeySet, *args: Any, **kwargs: Any) -> Any:
        if policy is not None and torch._C._is_any_autocast_enabled():
            cast = autocast.cast(policy, args)
            with torch._C._DisableAutocast():
                return kernel(keys, *cast, **kwargs)
        # The mode names the calls that a layer cannot take.
        if run and unsupported_operand(args) is None:
            with torch._C._DisableAutocast():
                if (result := run(*args, **kwargs)) is not NotImplemented:
                    return result
        return op.redispatch(keys & _BELOW, *args, **kwargs)

    return kernel


def _register() -> list[torch.library.Library]:
    anything, aten = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    anything.fallback(torch.library.fallthrough_kernel, _KEY_NAME)
    ops = {op for name in LAYERS for op in overloads_of(name) if not has_out(op)}
    for name in torch._C._dispatch_get_all_op_names():
        if name.startswith("aten::") and autocast.is_known_to_autocast(name):
            packet, _, overload = name.removeprefix("aten::").partition(".")
            ops.update(overloads_of(f"{packet}.{overload or 'default'}"))
    for op in ops:
        aten.impl(op, _kernel(op), _KEY_NAME, with_keyset=True)
    return [anything, aten]


_libraries = _register()


@contextmanager
def intercepting() -> Iterator[None]:
    assert _KEY is not None
    with torch._C._IncludeDispatchKeyGuard(_KEY):
        yield
