"""Convolutions and average pooling, as matrix products and sums over views of the windows."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import thops
from thops._reproducible.rules import at_least_float32, layer

Sizes = Sequence[int]


def _each(sizes: Sizes, ndim: int) -> list[int]:
    return list(sizes) * ndim if len(sizes) == 1 else list(sizes)


def _padded(x: Tensor, before: Sizes, after: Sizes, value: float = 0) -> Tensor:
    amounts = [amount for pair in reversed([*zip(before, after, strict=True)]) for amount in pair]
    return functional.pad(x, amounts, value=value) if any(amounts) else x


def _windows(x: Tensor, window: Sizes, stride: Sizes, dilation: Sizes) -> Tensor:
    """The last dims count the windows, and as many new ones run through each."""
    for size, step, gap in zip(window, stride, dilation, strict=True):
        x = x.unfold(-len(window), (size - 1) * gap + 1, step)[..., ::gap]
    return x


def _spread(x: Tensor, stride: Sizes) -> Tensor:
    """With zeros between the elements of the last dims."""
    sizes = [(size - 1) * step + 1 for size, step in zip(x.shape[2:], stride, strict=True)]
    spread = x.new_zeros(*x.shape[:2], *sizes)
    spread[tuple(slice(None, None, step) for step in (1, 1, *stride))] = x
    return spread


@layer("convolution.default")
def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    is_transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Any:
    """A result is one product, whose inner dim runs through the channels and then the window."""
    if not x.is_floating_point():
        return NotImplemented
    window, ndim = weight.shape[2:], weight.dim() - 2
    channels = len(weight) if is_transposed else weight.size(1) * groups
    stride, before, dilation = (_each(each, ndim) for each in (stride, padding, dilation))
    if x.dim() != weight.dim() or x.size(1) != channels or min(*stride, *dilation, groups) < 1:
        raise RuntimeError(
            f"convolution: the input has shape {list(x.shape)}, but must have {weight.dim()} dims "
            f"and {channels} channels, and the stride, dilation and groups must be positive"
        )
    after = before
    weight = torch.unflatten(weight, 0, (groups, -1))
    if is_transposed:
        x, stride = _spread(x, stride), [1] * ndim
        weight = weight.transpose(1, 2).flip(list(range(3, weight.dim())))
        before = [
            (size - 1) * gap - cut for size, gap, cut in zip(window, dilation, before, strict=True)
        ]
        after = [sum(pair) for pair in zip(before, _each(output_padding, ndim), strict=True)]
    windows = _windows(_padded(x, before, after), window, stride, dilation)
    sizes = windows.shape[2 : 2 + ndim]
    order = [0, 1, *range(2 + ndim, 2 + 2 * ndim), *range(2, 2 + ndim)]
    weight = weight.flatten(2)
    columns = windows.permute(order).reshape(len(x), groups, weight.size(2), math.prod(sizes))
    result = thops.matmul(weight, columns).view(len(x), groups * weight.size(1), *sizes)
    return result if bias is None else result + bias.view(-1, *[1] * ndim)


def _average_pooling(ndim: int) -> None:
    @layer(f"avg_pool{ndim}d.default")
    def average(
        x: Tensor,
        window: Sizes,
        stride: Sizes,
        padding: Sizes,
        ceil_mode: bool,
        counts_padding: bool,
        divisor: int | None,
    ) -> Any:
        if not x.is_floating_point():
            return NotImplemented
        # This checks the arguments too.
        pool = getattr(functional, f"avg_pool{ndim}d")
        sizes = pool(x.detach().to("meta"), window, stride, padding, ceil_mode).shape[-ndim:]
        window, stride, padding = (
            _each(each, ndim) for each in (window, stride or window, padding)
        )
        overhang = [
            max(
                0,
                (sizes[dim] - 1) * stride[dim]
                + window[dim]
                - x.size(dim - ndim)
                - 2 * padding[dim],
            )
            for dim in range(ndim)
        ]

        def sums(values: Tensor, padding_value: float) -> Tensor:
            values = _padded(_padded(values, padding, padding, padding_value), [0] * ndim, overhang)
            return thops.sum(_windows(values, window, stride, [1] * ndim), list(range(-ndim, 0)))

        wide = x.to(at_least_float32(x.dtype))
        counts = divisor or sums(wide.new_ones(x.shape[-ndim:]), counts_padding)
        return (sums(wide, 0) / counts).to(x.dtype)


_average_pooling(2)
_average_pooling(3)
