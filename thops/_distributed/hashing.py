"""BLAKE3 of tensors that are split along dim 0, from the nodes of their subtrees.

Every rank works out the same tree. A subtree within one shard is hashed by that shard's rank; a
chunk that spans shards is the only data that travels. One all-reduce spreads both.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor

from thops._distributed import shards
from thops._ops.hashing import CHUNK_BYTES, DIGEST_BYTES, parent, subtree

# From the all-reduced buffer to a node, or to the digest
_Finish = Callable[[Tensor], Tensor]


class _Exchange:
    """A buffer in which each byte is written by one rank, and is zero on the others."""

    def __init__(self) -> None:
        self.size = 0
        self.written: list[tuple[int, Tensor]] = []

    def reserve(self, size: int) -> slice:
        self.size += size
        return slice(self.size - size, self.size)

    def complete(self, x: DTensor) -> Tensor:
        buffer = x.to_local().new_zeros(self.size, dtype=torch.uint8)
        for start, part in self.written:
            buffer[start : start + len(part)] = part
        return shards.all_reduce(buffer, "sum", x.device_mesh, shards.mesh_dims_along(x, [0]))


def _plan(x: DTensor, exchange: _Exchange, mode: dict[str, Any], length: int) -> _Finish:
    row_bytes = math.prod(x.shape[1:]) * x.element_size()

    def bytes_of(coordinate: Sequence[int]) -> range:
        rows = shards.extent(x, 0, coordinate)
        return range(rows.start * row_bytes, rows.stop * row_bytes)

    own = bytes_of(shards.own_coordinate(x.device_mesh))
    cuts = {bytes_of(each).start for each in itertools.product(*map(range, x.device_mesh.shape))}
    local = x.to_local().resolve_conj().resolve_neg().contiguous()
    data = local.as_strided([local.numel()], [1]).view(torch.uint8)
    if x.dtype == torch.bool:
        data = data.clamp_max(1)

    def visit(start: int, stop: int, root_length: int | None) -> _Finish:
        def hashed(part: Tensor) -> Tensor:
            node: Tensor = subtree(part, start // CHUNK_BYTES, length=root_length, **mode)
            return node

        if start < stop and not any(start < cut < stop for cut in cuts):
            slot = exchange.reserve(DIGEST_BYTES if root_length is None else root_length)
            if start in own:
                exchange.written.append(
                    (slot.start, hashed(data[start - own.start : stop - own.start]))
                )
            return lambda buffer: buffer[slot]
        if stop - start <= CHUNK_BYTES:
            slot = exchange.reserve(stop - start)
            if held := range(max(start, own.start), min(stop, own.stop)):
                part = data[held.start - own.start : held.stop - own.start]
                exchange.written.append((slot.start + held.start - start, part))
            return lambda buffer: hashed(buffer[slot])
        middle = start + (1 << (stop - start - 1).bit_length() - 1)
        left, right = visit(start, middle, None), visit(middle, stop, None)
        return lambda buffer: parent(left(buffer), right(buffer), root_length, **mode)

    return visit(0, x.size(0) * row_bytes, length)


def digest(x: DTensor, mode: dict[str, Any], length: int) -> Tensor:
    """`x` is split along dim 0 only."""
    exchange = _Exchange()
    finish = _plan(x, exchange, mode, length)
    return finish(exchange.complete(x)).clone()


def digests(tensors: Sequence[Tensor]) -> Tensor:
    """The operator `_digests`. Tensors that are split alike share one all-reduce."""
    whole: dict[int, Tensor] = {}
    split: dict[object, dict[int, DTensor]] = defaultdict(dict)
    for position, x in enumerate(tensors):
        if not isinstance(x, DTensor):
            whole[position] = x
        elif shards.mesh_dims_along(x := shards.with_plain_shards(x, [0]), [0]):
            split[x.device_mesh, x.placements][position] = x
        else:
            whole[position] = x.to_local()
    results = dict(zip(whole, torch.ops.thops._digests.default(list(whole.values())), strict=True))
    for group in split.values():
        exchange = _Exchange()
        finishers = {
            position: _plan(x, exchange, {}, DIGEST_BYTES) for position, x in group.items()
        }
        buffer = exchange.complete(next(iter(group.values()))).cpu()
        results |= {position: finish(buffer) for position, finish in finishers.items()}
    return torch.stack([results[position] for position in range(len(tensors))])
