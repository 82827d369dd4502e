"""What a family gives `thops bench`: named cases, and draws for the survey."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from thops._bench.timing import Call

# Prepares another library's call on the same data. It gives None if that is missing, or lacks it.
Peer = Callable[[Tensor], Call | None]


@dataclass(frozen=True)
class Case:
    """Its input is a square float32 matrix."""

    name: str
    ours: Callable[[Tensor], object]
    peers: dict[str, Peer]  # the first is what a torch user would write
    moves: int = 1  # times the input's bytes, at the least: those read and those written
    is_swept: bool = False
    largest: float = 256  # the elements are spread evenly from 0 to this


@dataclass(frozen=True)
class Draw:
    """One random call."""

    group: str  # the survey has a row for each
    call: str
    ours: Callable[[Tensor], object]
    peers: dict[str, Peer]
    shape: tuple[int, ...]
    dtype: torch.dtype
    smallest_shape: tuple[int, ...]  # the least part of the input that the call still fits
    labels: int = 0  # if not 0, the input has this many distinct values
    is_channels_last: bool = False
    multiply_adds: int = 0  # for each element
    index_bytes: int = 0  # that it reads besides


def always(function: Callable[[Tensor], object]) -> Peer:
    return lambda x: partial(function, x)


def bytes_moved(x: Tensor, result: Any) -> int:
    """The input read once, and the results written once."""
    parts = result if isinstance(result, (tuple, list)) else [result]
    return x.nbytes + sum(part.nbytes for part in parts)
