"""Where the parts of a DTensor are, and how to move and combine them."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor
from torch._prims_common import make_contiguous_strides_for
from torch.distributed import _functional_collectives as collectives
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard


def sharded_dim(placement: Placement) -> int | None:
    """Only of a plain Shard: the strided kinds do not hold one run of positions."""
    return placement.dim if type(placement) is Shard else None


def with_plain_shards(x: DTensor, dims: Collection[int]) -> DTensor:
    """`x` redistributed so that it is split along `dims` at most, and not partial."""
    return moved(x, [p if sharded_dim(p) in dims else Replicate() for p in x.placements])


def moved(x: DTensor, placements: Sequence[Placement]) -> DTensor:
    return x if tuple(placements) == x.placements else x.redistribute(placements=placements)


def mesh_dims_along(x: DTensor, dims: Collection[int]) -> list[int]:
    return [i for i, placement in enumerate(x.placements) if sharded_dim(placement) in dims]


def own_coordinate(mesh: DeviceMesh) -> Sequence[int]:
    coordinate = mesh.get_coordinate()
    if coordinate is None:
        raise RuntimeError("thops got a DTensor whose mesh does not hold this rank")
    return coordinate


def extent(x: DTensor, dim: int, coordinate: Sequence[int]) -> range:
    """The positions along `dim` that a rank holds. Each mesh dim cuts as torch.chunk does."""
    held = range(x.size(dim))
    for mesh_dim in mesh_dims_along(x, [dim]):
        step = -(-len(held) // x.device_mesh.size(mesh_dim))
        held = held[coordinate[mesh_dim] * step :][:step]
    return held


def all_reduce(local: Tensor, op: str, mesh: DeviceMesh, mesh_dims: Sequence[int]) -> Tensor:
    for mesh_dim in mesh_dims if local.numel() > 0 else []:
        local = collectives.wait_tensor(collectives.all_reduce(local, op, (mesh, mesh_dim)))
    return local


def assemble(
    local: Tensor, mesh: DeviceMesh, placements: Sequence[Placement], shape: Sequence[int]
) -> DTensor:
    shape = torch.Size(shape)
    strides = make_contiguous_strides_for(shape)
    return DTensor.from_local(
        local.contiguous(), mesh, placements, shape=shape, stride=tuple(strides)
    )
