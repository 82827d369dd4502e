"""BLAKE3 of tensors, on the device where they are."""

from typing import Any

import torch
from torch import Tensor

from thops._ops.support.arguments import public_operator

CHUNK_BYTES = 1024
DIGEST_BYTES = 32  # by default, and of every node below the root

_ops = torch.ops.thops
# The node over some chunks, from the number of the first. With a length, it is the root's digest.
subtree = _ops._blake3_subtree.default


def parent(left: Tensor, right: Tensor, root_length: int | None, **mode: Any) -> Tensor:
    node: Tensor = subtree(torch.stack([left, right]), None, length=root_length, **mode)
    return node


@public_operator
def blake3(
    input: Tensor,
    dim: int | None = None,
    *,
    key: bytes | bytearray | None = None,
    context: str | None = None,
    length: int = 32,
) -> Tensor:
    """The digest of the elements as little-endian, row-major bytes: uint8, on the input's device.

    With a `dim`, each slice along it gets a digest: that dim goes, and a last one of `length` is
    added. A `key` of 32 bytes selects the keyed mode, and a `context` selects key derivation.
    """
    if key is not None and not isinstance(key, (bytes, bytearray)):
        raise TypeError(f"thops::blake3(): key is a {type(key).__name__}, but must be 32 bytes")
    result: Tensor = _ops.blake3.default(
        input, dim, key=None if key is None else list(key), context=context, length=length
    )
    return result
