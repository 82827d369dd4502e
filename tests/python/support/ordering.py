"""The library's order, from NumPy's."""

import numpy as np
import torch

from support import DTYPES, bits

ALL_DTYPES = [*DTYPES, torch.uint16, torch.uint32, torch.uint64]


def as_array(x):
    """With the same order. NumPy has no bfloat16."""
    return (x.double() if x.is_floating_point() else x).numpy()


def ranks_of(x):
    """Small integers in the order of the elements, with one for all NaNs and one for both zeros."""
    return np.unique(as_array(x).ravel(), return_inverse=True)[1].reshape(x.shape)


def gathered(x, dim, indices):
    """A copy of the bits, for any dtype."""
    return bits(x).gather(dim, indices).view(x.dtype)


def draw_shape(random, elements):
    """Of one to three dims, and one of those."""
    shape = [1] * random.randint(1, 3)
    for dim in random.sample(range(len(shape)), len(shape)):
        size = round(2 ** random.uniform(0, np.log2(elements / np.prod(shape))))
        shape[dim] = max(
            1, random.choice([size, 2 ** size.bit_length() // 2 + random.randint(-1, 1)])
        )
        elements = max(elements, np.prod(shape))
    return shape, random.randrange(len(shape))
