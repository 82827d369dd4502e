"""torch's own decompositions, for operators that are made of others in one way on all devices."""

from typing import Any

import torch._refs.nn.functional
import torch._refs.special  # Importing these two fills torch's table.
from torch import Tensor
from torch._decomp import decomposition_table

from thops._reproducible.rules import has_out, layer, overloads_of, rule

_BICUBIC = 2
_KERNELS = """
    celu elu elu_backward glu glu_backward hardshrink softshrink hardsigmoid hardsigmoid_backward
    hardswish_backward hardtanh_backward softplus_backward _prelu_kernel _prelu_kernel_backward
    logit logit_backward logaddexp logaddexp2 xlogy special_xlog1py special_entr sinc
    deg2rad rad2deg nan_to_num logspace

    mse_loss mse_loss_backward huber_loss huber_loss_backward smooth_l1_loss smooth_l1_loss_backward
    soft_margin_loss soft_margin_loss_backward binary_cross_entropy binary_cross_entropy_backward
    binary_cross_entropy_with_logits nll_loss_forward nll_loss_backward nll_loss2d_forward
    nll_loss2d_backward

    norm dist trace linalg_cross _euclidean_dist col2im max_unpool2d max_unpool3d
    native_dropout_backward _unsafe_masked_index_put_accumulate
"""
# The backward passes of these have no decomposition, or one that depends on the device.
_LAYERS = """
    reflection_pad1d reflection_pad2d reflection_pad3d replication_pad1d replication_pad2d
    replication_pad3d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    _upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d upsample_trilinear3d upsample_bicubic2d _adaptive_avg_pool2d
    affine_grid_generator renorm
"""

for _name in _KERNELS.split():
    for _op in overloads_of(_name):
        if _op in decomposition_table and not has_out(_op):
            rule(_op.__name__, is_routed=True)(decomposition_table[_op])
for _name in _LAYERS.split():
    (_op,) = overloads_of(f"{_name}.default")
    layer(_op.__name__)(decomposition_table[_op])


@layer("grid_sampler_2d.default")
def _grid_sample(x: Tensor, grid: Tensor, interpolation: int, *rest: Any) -> Any:
    """For a bicubic one, torch adds up the grid's gradient in another order on the CPU."""
    if interpolation == _BICUBIC and grid.requires_grad:
        return NotImplemented
    return decomposition_table[torch.ops.aten.grid_sampler_2d.default](
        x, grid, interpolation, *rest
    )
