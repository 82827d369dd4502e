"""Scaled dot-product attention, with one formula in place of torch's back ends.

A key that is masked adds an exact zero to every sum. So a query's result is the same whether the
keys after it are masked, cut off, or not in the cache yet.
"""

import math
from typing import Any

import torch
from torch import Tensor

from thops._ops.fusion import program_of
from thops._reproducible.random import dropout
from thops._reproducible.rules import at_least_float32, layer

# The queries go in blocks, which bounds the scores that exist at once and lets a causal call skip
# keys. The order in which the keys' gradients are added depends on this.
_QUERIES_AT_ONCE = 512
# As in torch, a query whose keys are all masked gets zeros.
_SOFTMAX = (
    "peak = detach(amax(t)); e = exp(t - where(peak == -inf, 0, peak));"
    "all = sum(e); e * reciprocal(where(all == 0, 1, all))"
)

_matmul = torch.ops.thops.matmul.default


def _shares(scores: Tensor, scale: float, mask: Tensor | None, first_query: int | None) -> Any:
    operands: dict[str, Any] = {"s": scores, "scale": scale}
    steps = "t = s * scale;"
    if mask is not None:
        operands["mask"] = mask
        steps += "t = where(mask, t, -inf);" if mask.dtype == torch.bool else "t += mask;"
    if first_query is not None:
        end = first_query + scores.size(-2)
        operands["query"] = torch.arange(first_query, end, device=scores.device).unsqueeze(1)
        steps += "t = where(position(s) <= query, t, -inf);"
    return program_of(f"{', '.join(operands)} -> {steps}{_SOFTMAX}")(*operands.values())


@layer("scaled_dot_product_attention")
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_chance: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Any:
    dtype = query.dtype
    is_valid = dtype == key.dtype == value.dtype and min(query.dim(), key.dim(), value.dim()) >= 2
    if not is_valid or (is_causal and mask is not None):
        return NotImplemented  # torch has the messages for these
    query, key, value = (each.to(at_least_float32(dtype)) for each in (query, key, value))
    if enable_gqa:
        key, value = (
            each.repeat_interleave(query.size(-3) // each.size(-3), -3) for each in (key, value)
        )
    scale = 1 / math.sqrt(max(query.size(-1), 1)) if scale is None else scale
    if mask is not None:
        mask = mask.expand(*mask.shape[:-2], query.size(-2), key.size(-2))

    def attend(index: int, queries: Tensor) -> Any:
        first = index * _QUERIES_AT_ONCE
        # Each length takes a kernel of its own on a GPU, so they are powers of two.
        seen = 1 << (first + _QUERIES_AT_ONCE - 1).bit_length() if is_causal else key.size(-2)
        keys, values = (x[..., :seen, :] if seen < x.size(-2) else x for x in (key, value))
        shares = _matmul(queries, keys.mT)
        if keys.size(-2) > 0:
            own_mask = None if mask is None else mask[..., first : first + _QUERIES_AT_ONCE, :]
            shares = _shares(shares, scale, own_mask, first if is_causal else None)
        return _matmul(dropout(shares.to(values.dtype), dropout_chance, True), values)

    blocks = [attend(*each) for each in enumerate(torch.split(query, _QUERIES_AT_ONCE, -2))]
    return (blocks[0] if len(blocks) == 1 else torch.cat(blocks, -2)).to(dtype)
