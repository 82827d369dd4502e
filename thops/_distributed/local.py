"""Runs an operator on each rank's shards, after moving those that it cannot take as they are."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from torch import Tensor
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard
from torch.utils import _pytree as pytree

from thops._distributed import shards

# One for each dim of a tensor. Dims with the same label are split alike, and None is kept whole.
Labels = Sequence[int | None]


class Rule(NamedTuple):
    inputs: Sequence[Labels]  # of the tensors, in order; any beyond them are kept whole
    outputs: Sequence[Labels]


def replicated_beside(like: Any, x: Tensor) -> DTensor:
    if isinstance(x, DTensor):
        return x
    return DTensor.from_local(x, like.device_mesh, [Replicate()] * like.device_mesh.ndim)


def _as_dtensor(x: Tensor, like: DTensor, op: Any) -> DTensor:
    mesh = like.device_mesh
    if isinstance(x, DTensor) and x.device_mesh != mesh:
        raise RuntimeError(
            f"{op.name()}(): got DTensors on {x.device_mesh} and {mesh}, but needs one mesh"
        )
    if isinstance(x, DTensor):
        return x
    if x.requires_grad:
        raise RuntimeError(
            f"{op.name()}(): got a DTensor and a plain tensor that requires a gradient, "
            "but that must be a DTensor too"
        )
    return replicated_beside(like, x)


def run_locally(op: Any, args: Sequence[Any], kwargs: dict[str, Any], rule: Rule) -> Any:
    leaves, structure = pytree.tree_flatten((args, kwargs))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, Tensor)]
    like = next(leaf for leaf in leaves if isinstance(leaf, DTensor))
    labelled = [
        (_as_dtensor(leaves[place], like, op), rule.inputs[i] if i < len(rule.inputs) else [])
        for i, place in enumerate(places)
    ]

    # Each mesh dim goes on splitting the first dim that it splits now and that may be split.
    chosen: list[int | None] = [None] * like.device_mesh.ndim
    sizes: dict[int | None, int] = {}
    for x, labels in reversed(labelled):
        for mesh_dim, dim in enumerate(map(shards.sharded_dim, x.placements)):
            if dim is not None and dim < len(labels) and labels[dim] is not None:
                chosen[mesh_dim], sizes[labels[dim]] = labels[dim], x.size(dim)

    def placements(labels: Labels) -> list[Placement]:
        return [
            Shard(labels.index(label)) if label is not None and label in labels else Replicate()
            for label in chosen
        ]

    for place, (x, labels) in zip(places, labelled, strict=True):
        if any(
            label in sizes and size != sizes[label]
            for label, size in zip(labels, x.shape, strict=False)
        ):
            shapes = [tuple(each.shape) for each, _ in labelled]
            raise RuntimeError(f"{op.name()}(): got shapes {shapes}, but they must broadcast")
        if isinstance(leaves[place], DTensor) or placements(labels) != list(x.placements):
            leaves[place] = shards.moved(x, placements(labels)).to_local()
    args, kwargs = pytree.tree_unflatten(leaves, structure)
    outputs, structure = pytree.tree_flatten(op(*args, **kwargs))
    results = []
    for local, labels in zip(outputs, rule.outputs, strict=True):
        shape = [sizes.get(label, size) for label, size in zip(labels, local.shape, strict=True)]
        results.append(shards.assemble(local, like.device_mesh, placements(labels), shape))
    return pytree.tree_unflatten(results, structure)
