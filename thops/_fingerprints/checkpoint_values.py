"""Turns the other things that checkpoints hold into values that a fingerprint encodes.

What these give is part of the encoding in docs/checkpoints.md, so it must never change.
"""

import argparse
import collections
import dataclasses
import datetime
import decimal
import enum
import pathlib
import sys
import types
import uuid
from typing import Any

import torch


def from_numpy(value: Any) -> Any:
    """The equal tensor or Python value, or else `value` itself."""
    numpy = sys.modules.get("numpy")
    if numpy is None or not isinstance(value, (numpy.ndarray, numpy.generic)):
        return value
    if isinstance(value, numpy.generic):
        return value.item() if value.dtype.kind in "bc" else value
    if numpy.ma.isMaskedArray(value):
        return {"data": value.data, "mask": numpy.ma.getmaskarray(value)}
    if value.dtype.kind in "OSTU":
        return value.tolist()
    if value.dtype.kind not in "biufc" or value.dtype.char in "gG":
        return value
    # torch takes neither another byte order nor negative strides, and warns of read-only memory.
    native = numpy.dtype(f"{value.dtype.kind}{value.dtype.itemsize}")
    array = numpy.require(value, native, ["ALIGNED", "WRITEABLE"]).view(native)
    return torch.from_numpy(array.copy() if min(array.strides, default=0) < 0 else array)


def described(value: Any) -> tuple[str, Any] | None:
    """The kind and the contents of the other things that checkpoints hold."""
    if isinstance(value, (argparse.Namespace, types.SimpleNamespace)):
        return "namespace", vars(value)
    if dataclasses.is_dataclass(type(value)):
        fields = dataclasses.fields(value)
        return "namespace", {
            f.name: getattr(value, f.name) for f in fields if hasattr(value, f.name)
        }
    if isinstance(value, enum.Enum):
        return "enum", value.value
    if isinstance(value, pathlib.PurePath):
        return "path", value.as_posix()
    if isinstance(value, (torch.device, torch.layout, torch.memory_format, torch.qscheme)):
        return "torch", str(value)
    if isinstance(value, torch.Generator):
        return "generator", value.get_state()
    if isinstance(value, (range, slice)):
        return type(value).__name__, [value.start, value.stop, value.step]
    if isinstance(value, collections.deque):
        return "deque", list(value)
    if isinstance(value, (datetime.date, datetime.time)):
        return "time", value.isoformat()
    if isinstance(value, datetime.timedelta):
        return "duration", value // datetime.timedelta(microseconds=1)
    if isinstance(value, decimal.Decimal):
        return "decimal", str(value)
    if isinstance(value, uuid.UUID):
        return "uuid", str(value)
    if (numpy := sys.modules.get("numpy")) is None:
        return None
    if isinstance(value, numpy.dtype):
        return "numpy", value.name
    if isinstance(value, numpy.random.Generator):
        return "generator", value.bit_generator.state
    if isinstance(value, numpy.random.RandomState):
        return "generator", value.get_state(legacy=False)
    return None
