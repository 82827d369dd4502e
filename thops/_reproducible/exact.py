"""The operators whose own kernels give the same bits everywhere, as they round nothing."""

import torch
from torch._ops import OpOverload

# Their in-place and out= forms count too.
_NAMES = """
    empty empty_like empty_permuted empty_strided new_empty new_empty_strided new_full new_ones
    new_zeros full full_like ones ones_like zeros zeros_like zero fill eye scalar_tensor
    tril_indices triu_indices _efficientzerotensor _new_zeros_with_same_feature_meta from_file

    clone _lazy_clone _pin_memory lift resize resize_as set as_strided detach squeeze unsqueeze t
    transpose _unsafe_view unsafe_split unsafe_split_with_sizes _copy_from _copy_from_and_resize
    _resize_output _conj_physical conj_physical complex _to_dense _cudnn_rnn_flatten_weight

    cat stack _stack _chunk_cat block_diag repeat repeat_interleave roll rot90 flip tril triu
    diag_embed constant_pad_nd pixel_shuffle pixel_unshuffle channel_shuffle im2col
    _pack_padded_sequence

    index _unsafe_index _unsafe_masked_index index_select gather take embedding index_fill where
    masked_fill masked_select masked_scatter masked_scatter_backward select_scatter slice_scatter
    diagonal_scatter select_backward slice_backward diagonal_backward

    eq ne lt le gt ge equal isnan isinf isneginf isposinf isin signbit logical_and logical_or
    logical_xor logical_not bitwise_and bitwise_or bitwise_xor bitwise_not gcd lcm all any
    count_nonzero nonzero nonzero_static searchsorted bucketize _is_all_true _is_any_true

    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d

    _local_scalar_dense is_same_size is_set_to is_pinned record_stream _has_same_storage_numel
    _assert_async _assert_scalar _assert_tensor_metadata sym_constrain_range
    sym_constrain_range_for_size dense_dim sparse_dim _nnz is_coalesced

    _amp_foreach_non_finite_check_and_unscale _amp_update_scale
"""
_ATEN = frozenset(_NAMES.split())
# Collectives that add are left out: their order depends on the back end.
_MOVING_COLLECTIVES = ("broadcast", "gather", "alltoall", "all_to_all", "barrier", "send", "recv")
_MOVING_COLLECTIVES_TOO = ("scatter_", "wait_tensor", "_wrap_tensor_autograd")


def is_exact(op: OpOverload) -> bool:
    name = op.overloadpacket.__name__
    if op.namespace == "aten":
        return op.is_view or torch.Tag.view_copy in op.tags or name.removesuffix("_") in _ATEN
    if op.namespace in ("c10d", "_c10d_functional"):
        return name in _MOVING_COLLECTIVES_TOO or any(part in name for part in _MOVING_COLLECTIVES)
    # Libraries also ask for their versions and settings through operators.
    return op.namespace in ("thops", "prim", "profiler") or "Tensor" not in str(op._schema)
