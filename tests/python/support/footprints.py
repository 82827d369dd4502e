"""Oracles for filters with origins, footprints and elements that are left out."""

import math
from dataclasses import dataclass

import torch

from support import bits
from support.windows import BORDERS, windows

NAN, INF = math.nan, math.inf


@dataclass
class Window:
    size: list
    origin: list
    footprint: torch.Tensor | None = None
    border: str = "reflect"
    value: float = 0
    ignore_nan: bool = False

    @property
    def keywords(self):
        return {name: given for name, given in vars(self).items() if name != "size"}

    @property
    def count(self):
        return math.prod(self.size) if self.footprint is None else int(self.footprint.sum())

    def elements(self, x):
        """The elements of each window along a last dim, and which of them are there."""
        is_cut = self.border == "ignore"
        border = "constant" if is_cut else self.border
        taken = slice(None) if self.footprint is None else self.footprint.flatten()
        inside = windows(
            torch.ones_like(x, dtype=torch.bool), self.size, border, not is_cut, self.origin
        )
        return windows(x, self.size, border, self.value, self.origin)[..., taken], inside[
            ..., taken
        ]

    def mirrored(self):
        origin = [k - 1 - 2 * (k // 2) - o for k, o in zip(self.size, self.origin, strict=True)]
        dims = list(range(len(self.size)))
        footprint = None if self.footprint is None else self.footprint.flip(dims)
        return Window(**{**vars(self), "origin": origin, "footprint": footprint})


def draw_window(random, dims, sides=(1, 2, 3, 3, 4, 5, 7), footprints=0.6, borders=None):
    size = random.choices(sides, k=dims)
    origin = [
        random.choice([0, -(k // 2), (k - 1) // 2, random.randint(-(k // 2), (k - 1) // 2)])
        for k in size
    ]
    footprint = None
    if random.random() < footprints:
        generator = torch.Generator().manual_seed(random.randrange(1000))
        footprint = torch.rand(size, generator=generator) < random.choice([0.2, 0.6, 0.95])
        footprint.view(-1)[random.randrange(footprint.numel())] = True
    border = random.choice(borders or [*BORDERS, "ignore", "ignore", "ignore"])
    return Window(size, origin, footprint, border, random.choice([0, 1]), random.random() < 0.4)


def _first_equal(elements, counts, wanted, nothing):
    """The first element that counts and equals `wanted`, where all NaNs are equal."""
    is_equal = counts & ((elements == wanted) | ((elements != elements) & (wanted != wanted)))
    first = is_equal.byte().argmax(-1, keepdim=True)
    if elements.requires_grad:
        found = elements.gather(-1, first)
    else:  # a gather of half types changes a NaN's bits
        found = bits(elements).gather(-1, first).view(elements.dtype)
    return found.masked_fill(~is_equal.any(-1, keepdim=True), nothing).squeeze(-1)


def _in_order(elements, is_number):
    """The numbers of each window in order, and after them anything."""
    keys = elements.detach().double() if elements.is_floating_point() else elements.long()
    keys, order = keys.sort(-1)
    return keys.gather(-1, (~is_number).gather(-1, order).byte().sort(dim=-1, stable=True).indices)


def _identity(dtype, is_minimum):
    if dtype == torch.bool:
        return is_minimum
    if dtype.is_floating_point:
        return INF if is_minimum else -INF
    return torch.iinfo(dtype).max if is_minimum else torch.iinfo(dtype).min


def at_rank(x, window, rank=None):
    """None is the lower median."""
    elements, inside = window.elements(x)
    is_number = inside & (elements == elements)
    numbers = is_number.sum(-1, keepdim=True)
    if rank is None:
        place = (numbers - 1) // 2
    else:
        place = (numbers - 1).clamp(max=rank) if rank >= 0 else numbers + rank
    wanted = _in_order(elements, is_number).gather(-1, place.clamp(min=0)).to(x.dtype)
    ignores_nan = window.ignore_nan and x.is_floating_point()
    if x.is_floating_point():
        gives_nan = numbers == 0 if ignores_nan else numbers < inside.sum(-1, keepdim=True)
        wanted = wanted.masked_fill(gives_nan, NAN)
    full = (window.count - 1) // 2 if rank is None else rank % window.count
    nothing = NAN if x.is_floating_point() else 0
    if full in (0, window.count - 1) and not ignores_nan:
        nothing = _identity(x.dtype, rank != -1 if window.count == 1 else full == 0)
    return _first_equal(elements, inside, wanted, nothing)


def mode(x, window):
    elements, inside = window.elements(x)
    keys = elements.detach().double() if x.is_floating_point() else elements.long()
    keys, order = keys.sort(-1)
    is_nan, inside_in_order = keys != keys, inside.gather(-1, order)
    starts = (keys.diff(dim=-1) != 0) & (keys[..., 1:] != keys[..., :-1]) & ~is_nan[..., :-1]
    groups = torch.cat([torch.zeros_like(order[..., :1]), starts.cumsum(-1)], -1)
    weights = inside_in_order * torch.where(is_nan & window.ignore_nan, 1e-6, 1.0)
    votes = torch.zeros_like(weights).scatter_add(-1, groups, weights).gather(-1, groups)
    wanted = keys.gather(-1, votes.argmax(-1, keepdim=True)).to(x.dtype)
    return _first_equal(elements, inside, wanted, NAN if x.is_floating_point() else 0)


def quantile(x, window, q, interpolation):
    elements, inside = window.elements(x.double())
    result = elements.masked_fill(~inside, NAN).nanquantile(q, -1, interpolation=interpolation)
    return result.masked_fill((elements.isnan() & inside).any(-1) & (not window.ignore_nan), NAN)


def weighted(x, window, weights):
    """The sum with `weights`, one for each element that is taken, scaled for those left out."""
    elements, counts = window.elements(x.double())
    if window.ignore_nan:
        counts = counts & ~elements.isnan()
    weights = weights.double().flatten()
    present = counts.double() @ weights
    sums = elements.masked_fill(~counts, 0) @ weights
    return torch.where(
        present == 0, NAN, sums * weights.sum() / present.masked_fill(present == 0, 1)
    )
