"""The self-test's inputs, which are the same on every machine and with every release of torch."""

import functools
import hashlib
import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from thops._dtypes import SIGNED_OF_WIDTH

# "few" has 16 distinct values, and "special" has NaNs, infinities and both zeros among its numbers.
# "labels" are the whole numbers from 0 to 20.
Kind = Literal["random", "few", "special", "labels"]

_MOST_ELEMENTS = 1 << 22


@functools.cache
def _words() -> Tensor:
    # The random generators of torch are free to change between its releases.
    stream = hashlib.shake_128(b"thops selftest").digest(8 * _MOST_ELEMENTS)
    return torch.frombuffer(bytearray(stream), dtype=torch.int64)


def make_input(shape: Sequence[int], dtype: torch.dtype, kind: Kind = "random") -> Tensor:
    words = _words()[: math.prod(shape)]
    if kind == "labels":
        return (words % 21).to(dtype).view(tuple(shape))
    if kind == "few":
        words = _words()[words & 15]
    if dtype == torch.bool:
        return (words > 0).view(tuple(shape))
    if not dtype.is_floating_point:
        return words.to(SIGNED_OF_WIDTH[dtype.itemsize], copy=True).view(dtype).view(tuple(shape))
    # Each step is exact, or a single rounding that IEEE 754 prescribes.
    numbers = (words >> 11).double() * 2.0**-50 / ((words & 7) + 1)
    if kind == "special":
        for code, value in enumerate([math.nan, math.inf, -math.inf, 0.0, -0.0]):
            numbers[(words >> 3) & 255 == code] = value
    if dtype == torch.float64:
        return numbers.view(tuple(shape))
    result = numbers.float().to(dtype)
    # Converting a NaN gives other bits on other processors.
    bits = result.view(SIGNED_OF_WIDTH[dtype.itemsize])
    bits[result.isnan()] = torch.iinfo(bits.dtype).max
    return result.view(tuple(shape))
