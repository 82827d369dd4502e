"""Order statistics of slices that are spread over ranks, without moving their elements.

Elements become integer keys in the library's order. The key at a rank is then found a digit at a
time, from all-reduced counts of the keys that share the digits found so far. The rules for ranks
and interpolation repeat those of csrc/core/selection/select.h, step by step, to give its bits.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Replicate, Shard

from thops._distributed import shards
from thops._dtypes import SIGNED_OF_WIDTH, rounded_to
from thops._ops.folds import min as first_least
from thops._ops.folds import sum as count
from thops._ops.fusion import fuse

# With more searches than this at once, narrower digits keep the counts small.
_MAX_WIDE_SEARCHES = 4096
_NOWHERE = torch.iinfo(torch.int64).max

# Keys order as unsigned numbers of the element's width.
_float_keys = fuse(
    "bits, most, infinity -> size = bits & most;"
    "where(size > infinity, most, where(bits < 0, -size, size)) ^ ~most"
)
_is_nan = fuse("x -> isnan(x)")
_digits = fuse(
    "keys, found, known, shift, mask ->"
    "int64(keys) >> shift & mask, int64((keys ^ found) & known == 0)"
)


class SpreadSlices:
    """The slices of `x` through `dims`, of which this rank holds a part."""

    def __init__(self, x: DTensor, dims: Sequence[int]) -> None:
        self._x = shards.with_plain_shards(x, range(x.dim()))
        self._dims = sorted(dims)
        self._kept = [dim for dim in range(x.dim()) if dim not in dims]
        self._mesh_dims = shards.mesh_dims_along(self._x, dims)
        self.length = math.prod(x.size(dim) for dim in dims)

        local = self._x.to_local().resolve_neg().permute([*self._kept, *self._dims])
        self._batch = local.shape[: len(self._kept)]
        self._rows = local.reshape(
            math.prod(self._batch), math.prod(local.shape[len(self._kept) :])
        )
        self._bits = self._rows.view(SIGNED_OF_WIDTH[x.element_size()])
        if x.dtype == torch.bool:
            self._bits = (self._bits != 0).view(torch.int8)
        most = torch.iinfo(self._bits.dtype).max
        if x.is_floating_point():
            infinity = 2 ** (8 * x.element_size() - 1) - round(1 / torch.finfo(x.dtype).eps)
            self._keys: Tensor = _float_keys(self._bits, most, infinity)
        else:
            self._keys = self._bits ^ ~most if x.dtype.is_signed else self._bits

    def _all_reduce(self, local: Tensor, op: str = "sum") -> Tensor:
        return shards.all_reduce(local, op, self._x.device_mesh, self._mesh_dims)

    def last_ranks(self, ignore_nan: bool) -> tuple[Tensor, Tensor]:
        """For each slice, the rank of its last number, and whether its result is a NaN."""
        is_nan = _is_nan(self._rows)
        nans = self._all_reduce(count(is_nan, 1))
        return self.length - nans - 1, (nans == self.length) if ignore_nan else (nans != 0)

    def same_rank(self, rank: int) -> Tensor:
        return self._rows.new_full(self._rows.shape[:1], rank, dtype=torch.int64)

    def _keys_at(self, ranks: Tensor) -> Tensor:
        step = 8 if ranks.numel() <= _MAX_WIDE_SEARCHES else 4
        width = 8 * self._keys.element_size()
        found = torch.zeros_like(ranks, dtype=self._keys.dtype)
        for shift in range(width - step, -1, -step):
            known = -(1 << shift + step) if shift + step < width else 0
            counts = ranks.new_zeros(*ranks.shape, 1 << step)
            for own, start in zip(counts, found, strict=True):
                own.scatter_add_(
                    1, *_digits(self._keys, start[:, None], known, shift, (1 << step) - 1)
                )
            counts = self._all_reduce(counts)
            is_passed = counts.cumsum(-1) <= ranks[..., None]
            ranks = ranks - (counts * is_passed).sum(-1)
            found = found | (is_passed.sum(-1) << shift).to(found.dtype)
        return found

    def _position_in_slice(self, local: Tensor) -> Tensor:
        coordinate = shards.own_coordinate(self._x.device_mesh)
        position, scale = torch.zeros_like(local), 1
        for dim in reversed(self._dims):
            held = shards.extent(self._x, dim, coordinate)
            position = position + (local % len(held) + held.start) * scale
            local, scale = local // len(held), scale * self._x.size(dim)
        return position

    def elements_at(self, ranks: Tensor) -> tuple[Tensor, Tensor]:
        """The elements, and their first positions, at ranks laid out by search, then by slice."""
        found = self._keys_at(ranks)
        own_first, own_bits = torch.full_like(ranks, _NOWHERE), torch.zeros_like(ranks)
        for search in range(len(ranks) if self._rows.numel() > 0 else 0):
            is_missing, local = first_least(self._keys != found[search, :, None], 1)
            own_first[search] = self._position_in_slice(local).masked_fill(is_missing, _NOWHERE)
            own_bits[search] = self._bits.gather(1, local[:, None])[:, 0]
        first = self._all_reduce(own_first, "min")
        bits = self._all_reduce(own_bits * (own_first == first))
        return bits.to(self._bits.dtype).view(self._x.dtype), first

    def result(self, local: Tensor, keepdim: bool = False) -> DTensor:
        """Puts the batch dims in place of the last one."""
        lead = local.shape[:-1]
        local = local.reshape((*lead, *self._batch))
        shape = [*lead, *(self._x.size(dim) for dim in self._kept)]
        for dim in self._dims if keepdim else []:
            local = local.unsqueeze(len(lead) + dim)
            shape.insert(len(lead) + dim, 1)
        placements = [
            Replicate()
            if dim is None or dim in self._dims
            else Shard(len(lead) + (dim if keepdim else self._kept.index(dim)))
            for dim in map(shards.sharded_dim, self._x.placements)
        ]
        return shards.assemble(local, self._x.device_mesh, placements, shape)


def select(
    slices: SpreadSlices, k: int | None, ignore_nan: bool, keepdim: bool
) -> tuple[DTensor, DTensor]:
    """The `k`-th smallest, or without one the median."""
    if k is None:
        last, is_nan = slices.last_ranks(ignore_nan)
        ranks = (last // 2).masked_fill(is_nan, slices.length - 1)
    else:
        ranks = slices.same_rank(k - 1)
    values, indices = slices.elements_at(ranks[None])
    return slices.result(values[0], keepdim), slices.result(indices[0], keepdim)


def _bracket(place: Tensor, interpolation: str) -> tuple[Tensor, Tensor]:
    below = place.long()
    rest = place - below
    none = torch.zeros_like(rest)
    return {
        "linear": (below, rest),
        "lower": (below, none),
        "higher": (below + (rest > 0), none),
        "midpoint": (below, none.masked_fill(rest > 0, 0.5)),
        "nearest": (place.round().long(), none),
    }[interpolation]


_interpolate = fuse(
    "low, high, weight -> low = float64(low) + 0; high = float64(high) + 0; gap = high - low;"
    "near = where(weight < 0.5, low + weight * gap, high - (1 - weight) * gap);"
    "where(low == high, low, where(gap == inf, low * (1 - weight) + high * weight, near))"
)


def quantiles(
    slices: SpreadSlices,
    fractions: Tensor,
    interpolation: str,
    ignore_nan: bool,
    with_positions: bool,
) -> tuple[Tensor, ...]:
    """The five results of the operator `_quantile`, with the slices flat."""
    last, is_nan = slices.last_ranks(ignore_nan)
    is_invalid = ~((fractions >= 0) & (fractions <= 1))[:, None] & ~is_nan
    is_void = is_invalid | is_nan
    ranks, weights = _bracket((fractions[:, None] * last).masked_fill(is_void, 0), interpolation)
    ranks = ranks.masked_fill(is_nan, slices.length - 1)
    elements, indices = slices.elements_at(torch.cat([ranks, ranks + (weights > 0)]))
    count = len(fractions)
    values = _interpolate(elements[:count], elements[count:], weights).masked_fill(
        is_invalid, math.nan
    )
    if elements.is_floating_point():
        values = rounded_to(values, elements.dtype)
    slopes = (last * (interpolation == "linear")).double().masked_fill(is_void, 0)
    positions = indices[:count], indices[count:], weights.masked_fill(is_invalid, math.nan), slopes
    return values, *(part if with_positions else part[:0] for part in positions)
