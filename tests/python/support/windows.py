"""Oracles for the filters: every window spelled out, from indices that NumPy pads."""

import math

import numpy as np
import torch

BORDERS = ["reflect", "symmetric", "replicate", "circular", "constant"]
SCIPY_MODES = dict(zip(BORDERS, ["mirror", "reflect", "nearest", "wrap", "constant"], strict=True))
_NUMPY_MODES = dict(zip(BORDERS, ["reflect", "symmetric", "edge", "wrap", "constant"], strict=True))


def padded(x, size, border, value=0, origin=None):
    """Differentiable, as it only indexes."""
    for dim, k in zip(range(-len(size), 0), size, strict=True):
        n, before = x.size(dim), k // 2 + (origin[dim] if origin else 0)
        options = {"constant_values": n} if border == "constant" else {}
        index = np.pad(np.arange(n), (before, k - 1 - before), _NUMPY_MODES[border], **options)
        with_constant = torch.cat([x, torch.full_like(x.narrow(dim, 0, 1), value)], dim)
        x = with_constant.index_select(dim, torch.from_numpy(index))
    return x


def windows(x, size, border, value=0, origin=None):
    """x with one more dim, which runs through each element's window in row-major order."""
    first = x.dim() - len(size)
    x = padded(x, size, border, value, origin)
    for dim, k in enumerate(size, first):
        x = x.unfold(dim, k, 1)
    return x.flatten(-len(size))


def correlate(x, weight, border="reflect", value=0):
    return windows(x.double(), weight.shape, border, value) @ weight.double().flatten()


def outer(weights):
    return math.prod(w.view(-1, *[1] * (len(weights) - 1 - i)) for i, w in enumerate(weights))


def first_at_rank(x, size, rank=None, border="reflect", value=0, ignore_nan=False):
    """The first element of each window that equals the one at `rank`; None is the median."""
    all_windows = windows(x, size, border, value)
    numbers = all_windows.detach().double() if x.is_floating_point() else all_windows.long()
    count = numbers.size(-1)
    is_nan = numbers.isnan()
    valid = count - is_nan.sum(-1, keepdim=True)
    if rank is None:
        place = (valid - 1) // 2
    else:
        place = (valid - 1).clamp(max=rank) if rank >= 0 else valid + rank
    wanted = numbers.sort(-1).values.gather(-1, place.clamp(min=0))
    gives_nan = valid == 0 if ignore_nan else valid < count
    first = torch.where(gives_nan, is_nan, numbers == wanted).byte().argmax(-1, keepdim=True)
    if x.dtype in (torch.float16, torch.bfloat16):  # whose gather changes a NaN's bits
        return all_windows.view(torch.int16).gather(-1, first).squeeze(-1).view(x.dtype)
    return all_windows.gather(-1, first).squeeze(-1)


def bilateral(x, size, sigma_color, sigma_space, border="reflect", value=0):
    x = x.double()
    around = windows(x, size, border, value)
    distance = (around - x[..., None]).abs().sum(-len(size) - 2, keepdim=True)
    sigmas = sigma_space if isinstance(sigma_space, list) else [sigma_space] * len(size)
    offsets = [(torch.arange(k).double() - k // 2) / s for k, s in zip(size, sigmas, strict=True)]
    weight = (-0.5 * (distance / sigma_color) ** 2).exp()
    weight = weight * outer([(-0.5 * o**2).exp() for o in offsets]).flatten()
    return (around * weight).sum(-1) / weight.sum(-1)
