"""Version 1 of the encoding in docs/checkpoints.md. Users store its results, so it never changes.

csrc/ops/hashing/fingerprint.cpp repeats the part for tensors and flat dicts of them.
"""

import dataclasses
import fnmatch
import functools
import itertools
import math
import numbers
import struct
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import torch
from torch import Tensor

from thops._dtypes import dtype_name
from thops._fingerprints.checkpoint_values import described, from_numpy
from thops._ops.hashing import DIGEST_BYTES, blake3

_CONTEXT = "thops fingerprint 1"
_MAX_DEPTH = 100

Path = tuple[Any, ...]
_Children = dict[Any, tuple[Any, "_Node"]]


def _number(value: int) -> bytes:
    return value.to_bytes(8, "little")


def _sized(data: bytes) -> bytes:
    return _number(len(data)) + data


def _float(value: float) -> bytes:
    return _number(0x7FF8 << 48) if math.isnan(value) else struct.pack("<d", value)


@functools.cache
def _dtype(dtype: torch.dtype) -> bytes:
    return _sized(dtype_name(dtype).encode())


def _plain(value: object) -> bytes | None:
    if isinstance(value, str):
        return b"s" + _sized(str.encode(value, "utf-8", "surrogatepass"))
    if value is None:
        return b"n"
    if isinstance(value, bool):
        return b"T" if value else b"F"
    if isinstance(value, int):
        return b"i" + _sized(b"%x" % value)
    if isinstance(value, float):
        return b"f" + _float(value)
    if isinstance(value, complex):
        return b"c" + _float(value.real) + _float(value.imag)
    if isinstance(value, (bytes, bytearray)):
        return b"b" + _sized(bytes(value))
    if isinstance(value, torch.dtype):
        return b"y" + _dtype(value)
    if isinstance(value, numbers.Real):  # as NumPy's scalars are
        return _plain(int(value) if isinstance(value, numbers.Integral) else float(value))
    return None


def _subscripts(path: Path) -> str:
    return "".join(f"[{step!r}]" for step in path)


@dataclasses.dataclass(slots=True)
class _Node:
    """A value's encoding is its `head`, then each child's label and encoding."""

    value: Any
    head: bytes
    # With their keys, by label: a dict's encoded keys, or a list's positions, which are not encoded
    children: _Children | None = None
    kind: str = ""  # of a value that `value` only describes

    def encoding(self) -> bytes:
        if self.children is None:
            return self.head
        parts = [self.head]
        for label in sorted(self.children):
            if isinstance(label, bytes):
                parts.append(label)
            parts.append(self.children[label][1].encoding())
        return b"".join(parts)

    def fingerprint(self) -> str:
        encoding = torch.frombuffer(bytearray(self.encoding()), dtype=torch.uint8)
        return bytes(blake3(encoding, context=_CONTEXT).tolist()).hex()


class _Reader:
    """Turns objects into nodes, and then hashes all their tensors in one go."""

    def __init__(self) -> None:
        self._tensors: list[_Node] = []

    def read(self, value: Any, path: Path, is_key: bool = False) -> _Node:
        if isinstance(value, Tensor) and not is_key:
            return self._read_tensor(value, path)
        if (plain := _plain(value)) is not None:
            return _Node(value, plain)
        if len(path) >= _MAX_DEPTH:
            raise ValueError(
                f"thops::fingerprint(): obj{_subscripts(path[:4])}... contains itself or is nested "
                f"too deeply: at most {_MAX_DEPTH} levels are accepted"
            )
        if isinstance(value, (list, tuple)):
            items: _Children = {
                i: (i, self.read(item, (*path, i), is_key)) for i, item in enumerate(value)
            }
            return _Node(value, b"l" + _number(len(items)), items)
        if isinstance(value, Mapping):
            return self._read_dict(value, path, is_key)
        if isinstance(value, Set):
            members = sorted(self._read_key(member, path) for member in value)
            return _Node(value, b"e" + _number(len(members)) + b"".join(members))
        if callable(getattr(type(value), "state_dict", None)) and not is_key:
            return self.read(value.state_dict(), path)
        if (equal := from_numpy(value)) is not value:
            return self.read(equal, path, is_key)
        if (description := described(value)) is not None:
            kind, contents = description
            node = self.read(contents, path, is_key)
            node.head = b"o" + _sized(kind.encode()) + node.head
            node.kind = kind
            return node
        what = f"a key in obj{_subscripts(path[:-1])}" if is_key else f"obj{_subscripts(path)}"
        holders = "a tensor, an array, a dict, a list, a dataclass, an object with a state_dict(), "
        raise TypeError(
            f"thops::fingerprint(): {what} is a {type(value).__name__}, but must be "
            + ("" if is_key else holders)
            + "a tuple, a set, a str, bytes, a number, a dtype, a device, a path or None"
        )

    def _read_key(self, key: object, path: Path) -> bytes:
        return _plain(key) or self.read(key, (*path, key), is_key=True).encoding()

    def _read_dict(self, value: Mapping[Any, Any], path: Path, is_key: bool) -> _Node:
        keys = {self._read_key(key, path): key for key in value}
        # In the encoding's order, so that all ranks meet their DTensors in the same one
        nodes = {
            label: self.read(value[keys[label]], (*path, keys[label]), is_key)
            for label in sorted(keys)
        }
        entries = {label: (key, nodes[label]) for label, key in keys.items()}
        if len(entries) < len(value):
            raise ValueError(
                f"thops::fingerprint(): obj{_subscripts(path)} has keys that encode alike, such as "
                "two NaNs, but its keys must differ"
            )
        return _Node(value, b"d" + _number(len(entries)), entries)

    def _read_tensor(self, tensor: Tensor, path: Path) -> _Node:
        is_dense = tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_nested)
        if not is_dense or not (tensor.is_cuda or tensor.is_cpu):
            raise NotImplementedError(
                f"thops::fingerprint(): obj{_subscripts(path)} is a {tensor.layout} tensor of "
                f"{tensor.dtype} on {tensor.device}, but must be dense, not nested or quantized, "
                "and on the CPU or a CUDA device"
            )
        shape = struct.pack(f"<{tensor.ndim + 1}Q", tensor.ndim, *tensor.shape)
        node = _Node(tensor, b"t" + _dtype(tensor.dtype) + shape)
        self._tensors.append(node)
        return node

    def add_digests(self) -> None:
        digests = torch.ops.thops._digests.default([node.value for node in self._tensors])
        data = bytes(digests.view(-1).tolist())
        for i, node in enumerate(self._tensors):
            node.head += data[i * DIGEST_BYTES : (i + 1) * DIGEST_BYTES]


def _read(*objects: object) -> list[_Node]:
    reader = _Reader()
    nodes = [reader.read(obj, ()) for obj in objects]
    reader.add_digests()
    return nodes


def fingerprint(obj: object) -> str:
    """64 hex digits for a tensor, a module, an optimizer, or nested dicts and lists of such.

    They cover names, structure, dtypes, shapes and contents, but not devices, strides or the order
    of dicts, and they stay the same in every release. Waits for each GPU once.
    """
    return _read(obj)[0].fingerprint()


def fingerprint_entries(obj: object) -> dict[Any, str]:
    """The fingerprint of each entry of a dict, list or state dict, to store or send.

    `differences` of two such results names the entries that changed.
    """
    (node,) = _read(obj)
    if node.children is None:
        raise TypeError(
            f"thops::fingerprint_entries(): obj is a {type(obj).__name__}, but must have entries"
        )
    return {key: child.fingerprint() for key, child in node.children.values()}


class Difference(NamedTuple):
    """`path` has the keys and positions that lead to a difference."""

    path: Path
    reason: str

    def __str__(self) -> str:
        return f"{_subscripts(self.path) or 'the whole'}: {self.reason}"


def _reason(first_node: _Node, second_node: _Node) -> str:
    first, second = first_node.value, second_node.value
    if first_node.kind != second_node.kind:
        kinds = (node.kind or type(node.value).__name__ for node in (first_node, second_node))
        return f"type {' and '.join(kinds)}"
    if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        if type(first) is type(second):
            return "value"
        return f"type {type(first).__name__} and {type(second).__name__}"
    if first.dtype != second.dtype:
        return f"dtype {dtype_name(first.dtype)} and {dtype_name(second.dtype)}"
    if first.shape != second.shape:
        return f"shape {tuple(first.shape)} and {tuple(second.shape)}"
    return "content"


def _compare(first: _Node, second: _Node, path: Path) -> Iterator[Difference]:
    if (
        first.children is None or second.children is None or first.head[:-8] != second.head[:-8]
    ):  # but for their lengths
        if first.head != second.head:
            yield Difference(path, _reason(first, second))
        return
    for label, (key, child) in first.children.items():
        if label in second.children:
            yield from _compare(child, second.children[label][1], (*path, key))
        else:
            yield Difference((*path, key), "only in the first")
    for label, (key, _) in second.children.items():
        if label not in first.children:
            yield Difference((*path, key), "only in the second")


def _lies_under(path: Path, patterns: list[str]) -> bool:
    steps = ".".join(map(str, path)).split(".") if path else []
    names = itertools.accumulate(steps, "{}.{}".format)
    return any(fnmatch.fnmatchcase(name, pattern) for name in names for pattern in patterns)


def differences(
    first: object, second: object, *, ignore: str | Iterable[str] = ()
) -> list[Difference]:
    """Where two objects differ, as `fingerprint` sees them: nowhere if their fingerprints match.

    The tensors are hashed where they are, so the two may be on different devices. `ignore` has
    shell patterns, such as `"*.attn.bias"`, for the dotted names of entries to leave out.
    """
    patterns = [ignore] if isinstance(ignore, str) else list(ignore)
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise TypeError(
                f"thops::differences(): ignore holds a {type(pattern).__name__}, but must hold "
                "only strings"
            )
    a, b = _read(first, second)
    return [found for found in _compare(a, b, ()) if not _lies_under(found.path, patterns)]
