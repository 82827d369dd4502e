"""The contract's answers, computed with NumPy and none of the library's methods."""

import numpy as np
import torch
from support import bits


def as_rows(x, dim):
    """A 2-D array with one slice a row, in a NumPy type that holds x's values exactly."""
    x = x.detach().cpu().movedim(dim, -1)
    x = x.double() if x.is_floating_point() else x.long()
    return x.reshape(-1, x.shape[-1]).numpy()


def result_shape(x, dim):
    return x.movedim(dim, -1).shape[:-1]


def take(x, dim, indices):
    """Bit copies of the elements at `indices`, and those indices, shaped as a reduction's."""
    indices = torch.as_tensor(np.asarray(indices), dtype=torch.int64).reshape(result_shape(x, dim))
    values = bits(x.detach().cpu()).gather(dim, indices.unsqueeze(dim)).squeeze(dim)
    return values.view(x.dtype), indices


def mode_counts(x, dim, ignore_nan=False):
    rows = as_rows(x, dim)
    order = np.argsort(rows, axis=1, kind="stable")  # NaN sorts last
    ordered = np.take_along_axis(rows, order, 1)
    is_nan = ordered != ordered
    position = np.arange(rows.shape[1])
    starts_run = np.ones(rows.shape, bool)
    starts_run[:, 1:] = (ordered[:, 1:] != ordered[:, :-1]) & ~is_nan[:, :-1]
    run_start = np.maximum.accumulate(np.where(starts_run, position, 0), axis=1)
    seen = np.where(is_nan & ignore_nan, 0, position - run_start + 1)
    winner = np.take_along_axis(run_start, seen.argmax(1)[:, None], 1)
    counts = torch.from_numpy(seen.max(1)).reshape(result_shape(x, dim))
    return (*take(x, dim, np.take_along_axis(order, winner, 1)), counts)
