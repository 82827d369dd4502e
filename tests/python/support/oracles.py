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


def _first_equal(rows, values):
    column = values[:, None]
    return ((rows == column) | ((rows != rows) & (column != column))).argmax(1)


def at_ranks(x, dim, ranks):
    """The element at each row's rank, at the first position that holds its value."""
    rows = as_rows(x, dim)
    ranks = np.broadcast_to(ranks, len(rows))
    return take(x, dim, _first_equal(rows, np.sort(rows, 1)[np.arange(len(rows)), ranks]))


def _last_ranks(rows, ignore_nan):
    """The rank of each row's last number, and whether the row's result is NaN instead."""
    nans = (rows != rows).sum(1)
    return rows.shape[1] - 1 - nans, (nans == rows.shape[1]) | ((nans > 0) & (not ignore_nan))


def median(x, dim, ignore_nan=False):
    last, is_nan = _last_ranks(as_rows(x, dim), ignore_nan)
    return at_ranks(x, dim, np.where(is_nan, -1, last // 2))


def topk(x, k, dim, largest=True):
    rows = as_rows(x, dim)
    if largest:  # a stable descending order is a stable ascending one of the mirror image
        order = rows.shape[1] - 1 - np.argsort(rows[:, ::-1], 1, kind="stable")[:, ::-1]
    else:
        order = np.argsort(rows, 1, kind="stable")
    indices = torch.from_numpy(order[:, :k].copy()).reshape(*result_shape(x, dim), k)
    indices = indices.movedim(-1, dim)
    return bits(x.cpu()).gather(dim, indices).view(x.dtype), indices


def quantile(x, fractions, dim, interpolation="linear", ignore_nan=False):
    """In float64, one row of results per fraction. Also the size of the two neighbours."""
    rows = np.sort(as_rows(x, dim), 1)
    last, is_nan = _last_ranks(rows, ignore_nan)
    place = np.asarray(fractions, float)[:, None] * np.maximum(last, 0)
    rounding = {"lower": np.floor, "higher": np.ceil, "nearest": np.rint}
    place = rounding.get(interpolation, np.asarray)(place)
    low, high = (
        rows[np.arange(len(rows)), to(place).astype(int)].astype(np.longdouble)
        for to in (np.floor, np.ceil)
    )
    weight = 0.5 if interpolation == "midpoint" else place - np.floor(place)
    with np.errstate(invalid="ignore"):
        values = np.where(low == high, low, low * (1 - np.longdouble(weight)) + high * weight)
    shape = (len(fractions), *result_shape(x, dim))
    return (
        torch.from_numpy(part.astype(float)).reshape(shape)
        for part in (np.where(is_nan, np.nan, values), np.maximum(abs(low), abs(high)))
    )


def extreme(x, dim, largest):
    rows = as_rows(x, dim)  # NumPy's argmin and argmax both give the first NaN
    return take(x, dim, rows.argmax(1) if largest else rows.argmin(1))


def _in_halves(leaves):
    while leaves.shape[2] > 1:
        half = leaves.shape[2] // 2
        leaves = leaves[..., :half] + leaves[..., half:]
    return leaves[..., 0].astype(float)


def _as_neighbours(sums):
    while sums.shape[1] > 1:
        sums = np.pad(sums, [(0, 0), (0, sums.shape[1] % 2)])
        sums = sums[:, ::2] + sums[:, 1::2]
    return sums + 0.0


def documented_sum(x, dim, divisor=1):
    """The order of additions in docs/numerics.md, in float64."""
    rows = as_rows(x, dim).astype(float if x.dtype == torch.float64 else np.float32)
    leaves = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 512)]).reshape(len(rows), -1, 512)
    with np.errstate(all="ignore"):
        sums = _in_halves(leaves)
        if x.dtype == torch.float64:
            total, again = _as_neighbours(sums), _as_neighbours(_in_halves(leaves * 2.0**-64))
            result = np.where(np.isfinite(total), total / divisor, again / divisor * 2.0**64)
        else:
            again = _in_halves(leaves * np.float32(2**-10)) * 2**10
            result = _as_neighbours(np.where(np.isfinite(sums), sums, again)) / divisor
    return torch.from_numpy(result).reshape(result_shape(x, dim))
