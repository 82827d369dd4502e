"""BLAKE3 of a stream, in blocks that are whole subtrees, so that only one is in memory."""

import io
import itertools

import torch
from torch import Tensor

_CHUNK_BYTES = 1024
_DIGEST_BYTES = 32
_BLOCK_BYTES = 1 << 23
_subtree = torch.ops.thops._blake3_subtree.default


def _parent(left: Tensor, right: Tensor, root_length: int | None) -> Tensor:
    node: Tensor = _subtree(torch.stack([left, right]), None, length=root_length)
    return node


def digest(file: io.BufferedReader, block_bytes: int = _BLOCK_BYTES) -> bytes:
    """`block_bytes` is a power of two, and at least a chunk."""
    buffer = bytearray(block_bytes)
    block = torch.frombuffer(buffer, dtype=torch.uint8)
    # These subtrees wait for their right halves. There is one for each set bit of the position.
    left_halves: list[Tensor] = []
    for position in itertools.count():
        size = file.readinto(buffer)
        is_last = size < block_bytes or not file.peek(1)
        node = _subtree(
            block[:size],
            position * block_bytes // _CHUNK_BYTES,
            length=_DIGEST_BYTES if is_last and not left_halves else None,
        )
        if is_last:
            break
        while len(left_halves) >= (position + 1).bit_count():
            node = _parent(left_halves.pop(), node, None)
        left_halves.append(node)
    while left_halves:
        left = left_halves.pop()
        node = _parent(left, node, None if left_halves else _DIGEST_BYTES)
    return bytes(node.tolist())
