"""The benchmarks of the layers, and of the folds that are fused programs."""

from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import thops
from thops._bench.cases import Case, Draw, Peer, always
from thops._bench.inputs import FLOATS, count_to_fill, draw_size
from thops._bench.reductions import draw_along, draw_layout, draw_length, one_slice

_WIDEST_LAYER = 2**18
# A model's logits lie about this close. Gaps near 100 would time a CPU's subnormal arithmetic.
_LARGEST_LOGIT = 32


def _norm(name: str, library: Any, x: Tensor) -> Any:
    """The first rows serve as the parameters."""
    parameters = [x[0], x[-1]] if name == "layer_norm" else [x[0]]
    return getattr(library, name)(x, x.shape[1:], *parameters)


def _loss(targets: dict[object, Tensor], library: Any, x: Tensor) -> Any:
    key = x.shape, x.device
    if key not in targets:
        targets[key] = torch.arange(x.size(0), device=x.device) * 7 % x.size(1)
    return library.cross_entropy(x, targets[key])


def _layer(name: str) -> tuple[Callable[[Tensor], object], dict[str, Peer]]:
    call = partial(_loss, {}) if name == "cross_entropy" else partial(_norm, name)
    return partial(call, thops), {"ATen": always(partial(call, functional))}


def named_cases() -> list[Case]:
    peers = {"ATen": always(lambda x: x.softmax(1))}
    softmax = Case("softmax", thops.softmax, peers, 2, largest=_LARGEST_LOGIT)
    norms = [Case(name, *_layer(name), 2) for name in ("layer_norm", "rms_norm")]
    loss = Case("cross_entropy", *_layer("cross_entropy"), largest=_LARGEST_LOGIT)
    return [softmax, *norms, loss]


def _draw_layer(random: Random, budget: int) -> Draw:
    name, dtype = random.choice(["layer_norm", "rms_norm", "cross_entropy"]), random.choice(FLOATS)
    width = draw_size(random, 8, _WIDEST_LAYER)
    moves = 1 if name == "cross_entropy" else 2
    target_bytes = 8 if name == "cross_entropy" else 0
    rows = count_to_fill(random, budget, moves * width * dtype.itemsize + target_bytes)
    index_bytes = rows * target_bytes
    group = "layer_norm, rms_norm, cross_entropy"
    return Draw(
        group, name, *_layer(name), (rows, width), dtype, (1, width), index_bytes=index_bytes
    )


def _draw_fold(random: Random, budget: int) -> Draw:
    name = random.choice(["nansum", "nanmean", "nanvar", "vector_norm"])
    dtype = random.choice(FLOATS)
    length = draw_length(random, budget // dtype.itemsize)
    slices = count_to_fill(random, budget, (length + 1) * dtype.itemsize)
    shape, dim = draw_layout(random, slices, length)
    theirs = getattr(torch.linalg if name == "vector_norm" else torch, name, None)
    return Draw(
        "folds that skip NaN, vector_norm",
        f"{name}(dim={dim})",
        partial(getattr(thops, name), dim=dim),
        {} if theirs is None else {"ATen": always(partial(theirs, dim=dim))},
        shape,
        dtype,
        one_slice(shape, dim),
    )


def draw(random: Random, budget: int, index: int) -> Draw:
    if index % 2 == 0:
        return draw_along(random, budget, "softmax", "softmax", FLOATS)
    return (_draw_layer if index % 4 == 1 else _draw_fold)(random, budget)
