"""The survey's random sizes, and its data."""

import functools
import math
from random import Random

import torch
from torch import Tensor

from thops._bench.cases import Draw

FLOATS = [torch.float32, torch.float16, torch.bfloat16, torch.float64]
DTYPES = [*FLOATS, torch.uint8, torch.int32, torch.int64]
DATA = ("noise", "repeated", "sorted", "nan")

# Inputs repeat with this period, as drawing each anew would take longer than timing it. It is a
# prime above the longest slice, so no slice meets an element twice, whatever its stride.
_PERIOD = 2**22 + 15
_REPEATED_VALUES = 16
_NAN_SHARE = 1 / 64
# Their range, by the number of dims
IMAGE_SIDES = {1: (1000, 2**20), 2: (28, 2000), 3: (24, 150)}


def log_uniform(random: Random, low: int, high: int) -> int:
    return min(int(math.exp(random.uniform(math.log(low), math.log(high + 1)))), high)


def size_near(random: Random, size: int) -> int:
    """Half are multiples of 8, which wide loads favour, and half are not. Small ones stay."""
    if size < 8:
        return size
    if random.random() < 0.5:
        return size // 8 * 8
    return size if size % 8 else size - random.randint(1, 7)


def draw_size(random: Random, low: int, high: int) -> int:
    while (size := size_near(random, log_uniform(random, low, high))) < low:
        pass
    return size


def draw_image(random: Random, ndim: int, most_pixels: int) -> list[int]:
    while (
        math.prod(sides := [draw_size(random, *IMAGE_SIDES[ndim]) for _ in range(ndim)])
        > most_pixels
    ):
        pass
    return sides


def count_to_fill(random: Random, budget: int, bytes_each: int) -> int:
    count = max(1, round(budget / bytes_each))
    return size_near(random, count) if count >= 64 else count


@functools.cache
def _uniform(device: str, is_sorted: bool) -> Tensor:
    generator = torch.Generator(device).manual_seed(0)
    shares = torch.rand(_PERIOD, generator=generator, device=device, dtype=torch.float64)
    return shares.sort().values if is_sorted else shares


@functools.lru_cache(maxsize=8)
def _period(dtype: torch.dtype, device: str, data: str, labels: int) -> Tensor:
    shares = _uniform(device, data == "sorted")
    if labels:
        numbers = (shares * labels).floor()
    elif dtype.is_floating_point:
        numbers = torch.special.ndtri(shares)
    else:
        numbers = shares * min(torch.iinfo(dtype).max + 1, 2**53)
    if data == "nan" and dtype.is_floating_point:
        numbers[shares.flip(0) < _NAN_SHARE] = math.nan
    period: Tensor = numbers.to(dtype)
    return period


def make_input(draw: Draw, shape: tuple[int, ...], device: str, data: str) -> Tensor:
    """Floats are normal, and integers uniform from 0."""
    labels = draw.labels or _REPEATED_VALUES * (data == "repeated")
    period = _period(draw.dtype, device, data, labels)
    x = period.new_empty(math.prod(shape))
    for part in x.split(_PERIOD):
        part.copy_(period[: len(part)])
    if draw.is_channels_last:
        return x.view(shape[0], *shape[2:], shape[1]).movedim(-1, 1)
    return x.view(shape)
