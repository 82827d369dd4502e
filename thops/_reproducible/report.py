"""How a block tells of the operators that it cannot vouch for."""

from collections import Counter
from dataclasses import dataclass, field


class NotReproducibleError(RuntimeError):
    """An operator in a `reproducible` block is not known to give the same bits everywhere."""


@dataclass
class ReproducibilityReport:
    """`unknown` counts the calls of each operator that is not known to be reproducible."""

    strict: bool
    unknown: Counter[str] = field(default_factory=Counter)

    def __str__(self) -> str:
        if not self.unknown:
            return "Every operator was reproducible."
        lines = [f"{calls:>8,} {name}" for name, calls in self.unknown.most_common()]
        return "\n".join(["These calls are not known to be reproducible:", *lines])
