"""Opens safetensors and torch.save files, whole or sharded, without running code from them."""

import argparse
import json
import pathlib
import re
import types
import warnings
from pathlib import Path
from typing import Any

import torch

_ZIP = b"PK\x03\x04"
_LEGACY_TORCH = b"\x8a\x0a\x6c\xfc\x9c\x46"  # It follows the two bytes of pickle's protocol.
_LFS_POINTER = b"version https://git-lfs"
_IN_A_FOLDER = ("*.safetensors.index.json", "*.safetensors", "*.bin.index.json", "*model.bin")
# Training scripts save their options in these, and making one runs nothing from the file.
_PLAIN_CLASSES: list[Any] = [argparse.Namespace, types.SimpleNamespace, pathlib.PosixPath]


def _load_safetensors(path: Path) -> dict[str, torch.Tensor]:
    # Only this format needs the package, so thops does not require it.
    import safetensors.torch

    try:
        return safetensors.torch.load_file(path)
    except safetensors.SafetensorError as error:
        raise ValueError(f"a damaged safetensors file: {error}") from error


def _load_torch(path: Path, is_zip: bool) -> object:
    try:
        with torch.serialization.safe_globals(_PLAIN_CLASSES), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            # The warning is the only sign of this cause; the error that follows does not name it.
            warnings.filterwarnings("error", "Detected pickle protocol [45]")
            return torch.load(path, "cpu", weights_only=True, mmap=is_zip)
    except UserWarning as warning:
        raise ValueError(
            "saved with a pickle protocol that weights_only cannot read; use torch.save's default"
        ) from warning
    except Exception as error:  # An unpickler can raise anything on damaged bytes.
        if refused := re.search(r"GLOBAL (\S+)", str(error)):
            raise ValueError(
                f"it holds a {refused[1]}, which is not loaded because that could run code; "
                "save a state_dict() instead"
            ) from error
        detail = str(error).partition("\n")[0].partition(". ")[0] or type(error).__name__
        raise ValueError(f"damaged, or not written by torch.save: {detail}") from error


def _load_file(path: Path) -> object:
    with path.open("rb") as file:
        start = file.read(len(_LFS_POINTER))
    if start[8:9] == b"{":
        return _load_safetensors(path)
    if start.startswith(_ZIP) or start.startswith(_LEGACY_TORCH, 2):
        return _load_torch(path, start.startswith(_ZIP))
    if start == _LFS_POINTER:
        raise ValueError("a Git LFS pointer, not the file itself; run `git lfs pull`")
    raise ValueError("not a safetensors or torch.save file" if start else "the file is empty")


def _shard_of_each_name(index: Path) -> dict[str, str]:
    try:
        contents = json.loads(index.read_bytes())
    except ValueError as error:
        raise ValueError(f"a damaged index of shards: {error}") from error
    shards = contents.get("weight_map") if isinstance(contents, dict) else None
    if not isinstance(shards, dict) or not all(isinstance(name, str) for name in shards.values()):
        raise ValueError("not an index of shards, which has a weight_map of file names")
    return shards


def _load_shards(index: Path) -> dict[str, object]:
    shard_of = _shard_of_each_name(index)
    whole: dict[str, object] = {}
    for shard in sorted(set(shard_of.values())):
        if Path(shard).name != shard:
            raise ValueError(f"shard {shard}: it must lie beside the index")
        try:
            entries = _load_file(index.parent / shard)
        except (OSError, ValueError) as error:
            raise ValueError(f"shard {shard}: {getattr(error, 'strerror', error)}") from error
        if not isinstance(entries, dict):
            raise ValueError(f"shard {shard}: it does not hold a dict")
        listed = {name for name, holder in shard_of.items() if holder == shard}
        if odd := listed ^ entries.keys():
            raise ValueError(f"shard {shard}: it and the index disagree on {min(map(repr, odd))}")
        whole |= entries
    return whole


def _checkpoint_in(folder: Path) -> Path:
    for pattern in _IN_A_FOLDER:
        found = sorted(folder.glob(pattern))
        if len(found) > 1:
            raise ValueError(f"it holds both {found[0].name} and {found[1].name}; name one file")
        if found:
            return found[0]
    raise ValueError(f"the folder holds none of {', '.join(_IN_A_FOLDER)}")


def load(path: Path) -> object:
    """`path` is a file, an index of shards, or the folder of a model. Tensors are on the CPU."""
    if path.is_dir():
        path = _checkpoint_in(path)
    return _load_shards(path) if path.suffix == ".json" else _load_file(path)
