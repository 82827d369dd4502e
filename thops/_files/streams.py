"""BLAKE3 of a stream, in blocks that are whole subtrees, so that only one is in memory."""

import io
import itertools

import torch
from torch import Tensor

from thops._ops.hashing import CHUNK_BYTES, DIGEST_BYTES, parent, subtree

_BLOCK_BYTES = 1 << 23


def digest(file: io.BufferedReader, block_bytes: int = _BLOCK_BYTES) -> bytes:
    """`block_bytes` is a power of two, and at least a chunk."""
    buffer = bytearray(block_bytes)
    block = torch.frombuffer(buffer, dtype=torch.uint8)
    # These subtrees wait for their right halves. There is one for each set bit of the position.
    left_halves: list[Tensor] = []
    for position in itertools.count():
        size = file.readinto(buffer)
        is_last = size < block_bytes or not file.peek(1)
        node = subtree(
            block[:size],
            position * block_bytes // CHUNK_BYTES,
            length=DIGEST_BYTES if is_last and not left_halves else None,
        )
        if is_last:
            break
        while len(left_halves) >= (position + 1).bit_count():
            node = parent(left_halves.pop(), node, None)
        left_halves.append(node)
    while left_halves:
        left = left_halves.pop()
        node = parent(left, node, None if left_halves else DIGEST_BYTES)
    return bytes(node.tolist())
