"""The calls and draws that the families of reductions share."""

from collections.abc import Sequence
from functools import partial
from random import Random
from typing import Any

import torch
from torch import Tensor

import thops
from thops._bench.cases import Case, Draw, Peer, always, bytes_moved
from thops._bench.inputs import DTYPES, FLOATS, count_to_fill, draw_size, log_uniform
from thops._bench.optional import optional_module
from thops._bench.timing import Call
from thops._catalog import REDUCTIONS, Reduction

_SHORTEST_SLICE, _LONGEST_SLICE = 4, 2**22
_LARGEST_K = 2048
# torch gives no counts, but the values are the same work.
_NAMES_IN_TORCH = {"mode_counts": "mode"}
_ALONG_IN_NUMPY = {"argsort", "cumsum", "cumprod"}


def rows_of(family: str) -> list[Reduction]:
    return [row for row in REDUCTIONS if row.family == family]


def _call(library: Any, name: str, arguments: Sequence[float], dim: int, x: Tensor) -> object:
    return getattr(library, name)(x, *(min(each, x.size(dim)) for each in arguments), dim=dim)


def _peers(row: Reduction, arguments: Sequence[float], dim: int) -> dict[str, Peer]:
    def on_arrays(library: str, device: str, x: Tensor) -> Call | None:
        module = optional_module(library) if x.device.type == device else None
        if module is None or not hasattr(module, row.name):
            return None
        return partial(getattr(module, row.name), module.from_dlpack(x), *arguments, axis=dim)

    name = _NAMES_IN_TORCH.get(row.name, row.name)
    peers = {"ATen": always(partial(_call, torch, name, arguments, dim))}
    if row.in_numpy:
        peers["NumPy"] = partial(on_arrays, "numpy", "cpu")
        peers["CuPy"] = partial(on_arrays, "cupy", "cuda")
    return peers


def along_rows(row: Reduction, is_swept: bool) -> Case:
    """With k = 50 or q = 0.9, if it takes one."""
    arguments = [50 if isinstance(each, int) else 0.9 for each in row.before_dim]
    ours = partial(_call, thops, row.name, arguments, 1)
    return Case(row.name, ours, _peers(row, arguments, 1), is_swept=is_swept)


def draw_length(random: Random, longest: int) -> int:
    return draw_size(random, _SHORTEST_SLICE, min(_LONGEST_SLICE, longest))


def one_slice(shape: tuple[int, ...], dim: int) -> tuple[int, ...]:
    return tuple(size if each == dim else 1 for each, size in enumerate(shape))


def draw_layout(random: Random, slices: int, length: int) -> tuple[tuple[int, ...], int]:
    """A shape with about that many slices, and their dim."""
    place = random.choice(["last", "last", "first", "middle"])
    if place == "last":
        return (slices, length), 1
    if place == "first" or slices < 8:
        return (length, slices), 0
    inner = draw_size(random, 2, slices // 4)
    return (round(slices / inner), length, inner), 1


def draw_along(
    random: Random, budget: int, group: str, name: str, dtypes: Sequence[torch.dtype]
) -> Draw:
    """For an operator with a result for each element."""
    dtype = random.choice(dtypes)
    one = torch.empty(1, dtype=dtype, device="meta")
    bytes_each = bytes_moved(one, _call(thops, name, [], 0, one))
    length = draw_length(random, budget // bytes_each // 2)
    shape, dim = draw_layout(random, count_to_fill(random, budget, length * bytes_each), length)
    peers = _peers(Reduction(name, group, in_numpy=name in _ALONG_IN_NUMPY), [], dim)
    ours = partial(_call, thops, name, [], dim)
    return Draw(group, f"{name}(dim={dim})", ours, peers, shape, dtype, one_slice(shape, dim))


def with_results_along_rows(name: str, moves: int) -> Case:
    peers = _peers(Reduction(name, "", in_numpy=name in _ALONG_IN_NUMPY), [], 1)
    return Case(name, partial(_call, thops, name, [], 1), peers, moves)


def draw_reduction(
    random: Random, budget: int, group: str, rows: Sequence[Reduction], labels: int = 0
) -> Draw:
    row = random.choice(rows)
    dtype = random.choice(DTYPES if row.takes_integers else FLOATS)
    length = draw_length(random, budget // dtype.itemsize)
    k, q = log_uniform(random, 1, min(length // 4, _LARGEST_K)), random.randint(1, 99) / 100
    arguments = [k if isinstance(each, int) else q for each in row.before_dim]
    one = torch.empty(length, dtype=dtype, device="meta")
    bytes_per_slice = bytes_moved(one, _call(thops, row.name, arguments, 0, one))
    slices = count_to_fill(random, budget, bytes_per_slice)

    shape, dim = draw_layout(random, slices, length)
    return Draw(
        group,
        f"{row.name}({''.join(f'{each}, ' for each in arguments)}dim={dim})",
        partial(_call, thops, row.name, arguments, dim),
        _peers(row, arguments, dim),
        shape,
        dtype,
        one_slice(shape, dim),
        labels,
    )
