"""The families that `thops bench` knows."""

from collections.abc import Sequence
from random import Random
from typing import Protocol

from thops._bench import (
    counting,
    filters,
    folds,
    footprints,
    fusion,
    groups,
    hashing,
    layers,
    layout,
    matmul,
    mode,
    regions,
    scans,
    selection,
    sorting,
)
from thops._bench.cases import Case, Draw


class Family(Protocol):
    def named_cases(self) -> list[Case]: ...

    def draw(self, random: Random, budget: int, index: int) -> Draw:
        """A call that moves about `budget` bytes. A family's groups take turns by `index`."""


FAMILIES: dict[str, Family] = {
    "mode": mode,
    "selection": selection,
    "folds": folds,
    "sorting": sorting,
    "scans": scans,
    "counting": counting,
    "groups": groups,
    "layout": layout,
    "filters": filters,
    "footprints": footprints,
    "regions": regions,
    "hashing": hashing,
    "fusion": fusion,
    "layers": layers,
    "matmul": matmul,
}
# Both together are "order" too, as the comparisons of a report name them.
ORDER = ("mode", "selection")


def chosen_families(names: Sequence[str] | None) -> list[str]:
    wanted = set(names or FAMILIES)
    return [name for name in FAMILIES if name in wanted or (name in ORDER and "order" in wanted)]
