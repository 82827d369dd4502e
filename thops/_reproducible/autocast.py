"""One policy for autocast: CUDA's. torch has another list of operators for the CPU."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from thops._reproducible.rules import has_kernel

_ON_CUDA = torch._C.DispatchKey.AutocastCUDA
_NARROWED = """
    _convolution addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc
    conv_transpose1d conv_transpose2d conv_transpose3d convolution einsum gru_cell linalg_multi_dot
    linalg_vecdot linear lstm_cell matmul mm mv prelu rnn_relu_cell rnn_tanh_cell
    scaled_dot_product_attention lstm gru rnn_tanh rnn_relu
"""
_PROMOTED = (
    "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put scatter_add tensordot"
)


def is_known_to_autocast(name: str) -> bool:
    keys = (_ON_CUDA, torch._C.DispatchKey.AutocastCPU)
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(name, key) for key in keys)


def policy_of(op: OpOverload) -> str | None:
    name = op.overloadpacket.__name__
    if name in _NARROWED.split():
        return "narrow"
    if name in _PROMOTED.split():
        return "promote"
    # CUDA's autocast would widen the parts of this loss.
    return "widen" if has_kernel(op, _ON_CUDA) or name == "cross_entropy_loss" else None


def _is_eligible(x: Any) -> bool:
    return (
        isinstance(x, Tensor)
        and x.is_floating_point()
        and x.dtype != torch.float64
        and (x.is_cpu or x.is_cuda)
        and torch.is_autocast_enabled(x.device.type)
    )


def cast(policy: str, args: Sequence[Any]) -> Sequence[Any]:
    leaves = (x for each in args for x in (each if isinstance(each, list) else [each]))
    if not (eligible := [x for x in leaves if _is_eligible(x)]):
        return args
    dtype = torch.get_autocast_dtype(eligible[0].device.type)
    if policy == "widen" or (policy == "promote" and any(x.dtype != dtype for x in eligible)):
        dtype = torch.float32

    def converted(x: Any) -> Any:
        if isinstance(x, list):
            return list(map(converted, x))
        return x.to(dtype) if _is_eligible(x) else x

    return list(map(converted, args))
