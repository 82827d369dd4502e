"""Reductions by group. Each result has the bits of the dense operator on its group's elements."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from thops._distributed import is_dtensor
from thops._ops.support.arguments import public_operator
from thops._ops.support.out import Out, deliver

_ops = torch.ops.thops

Reduce = Literal[
    "sum", "mean", "var", "std", "min", "max", "argmin", "argmax",
    "logsumexp", "count", "median", "mode",
]  # fmt: skip
_Plan = tuple[Tensor | None, Tensor | None, Tensor]
_Index = TypeVar("_Index")


class Groups:
    """Says which group each position along a dim is in. It is sorted once, for any number of calls.

    Without a `count`, this waits for a GPU to learn the largest index. With `check`, it waits to
    raise IndexError for an index that is out of range, where a GPU would fail an assertion.
    """

    def __init__(self, index: Tensor, count: int | None = None, *, check: bool = False) -> None:
        self._plan: _Plan = _ops._groups.default(_tensor("index", index), count, check)

    @classmethod
    def from_offsets(cls, offsets: Tensor, *, check: bool = False) -> "Groups":
        """Group g has the positions from offsets[g] up to offsets[g + 1]. Nothing is sorted."""
        own = _ops._group_offsets.default(_tensor("offsets", offsets), check)
        return cls._of((None, None, own))

    @classmethod
    def _of(cls, plan: Any) -> "Groups":
        groups = object.__new__(cls)
        groups._plan = tuple(plan)
        return groups

    @property
    def count(self) -> int:
        return self.offsets.size(0) - 1

    @property
    def offsets(self) -> Tensor:
        """Where each group starts once the positions are sorted by group, and where they end."""
        return self._plan[2]

    @property
    def sizes(self) -> Tensor:
        return self.offsets.diff()

    def to(self, device: torch.device | str | int) -> "Groups":
        return self._of(None if part is None else part.to(device) for part in self._plan)

    def __repr__(self) -> str:
        return f"Groups(count={self.count}, device='{self.offsets.device}')"


pytree.register_pytree_node(
    Groups,
    lambda groups: (list(groups._plan), None),
    lambda plan, _: Groups._of(plan),
    serialized_type_name="thops.Groups",
    flatten_with_keys_fn=lambda groups: (
        [(pytree.SequenceKey(i), part) for i, part in enumerate(groups._plan)],
        None,
    ),
)


def _tensor(name: str, value: Tensor) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(
            f"thops::Groups(): {name} is a {type(value).__name__}, but must be a tensor"
        )
    return value


def _beside(input: Tensor, groups: _Index) -> _Index:
    """The gradient of a DTensor needs groups that are DTensors too."""
    if not is_dtensor(input):
        return groups
    from thops._distributed.local import replicated_beside

    replicated: _Index = pytree.tree_map_only(Tensor, partial(replicated_beside, input), groups)
    return replicated


def _plan_of(op: str, groups: Groups, count: int | None) -> _Plan:
    if count is not None and count != groups.count:
        raise ValueError(f"thops::{op}(): count is {count}, but there are {groups.count} groups")
    return groups._plan


@public_operator
def group_reduce(
    input: Tensor,
    groups: Tensor | Groups,
    reduce: Reduce,
    dim: int = 0,
    *,
    count: int | None = None,
    correction: float = 1,
) -> Tensor:
    """One result for each group, in the place of `dim`. `correction` is for var and std.

    An index without a `count` makes a GPU wait for its largest element.
    """
    groups = _beside(input, groups)
    if isinstance(groups, Groups):
        plan = _plan_of("group_reduce", groups, count)
        result: Tensor = _ops.group_reduce.planned(input, *plan, reduce, dim, correction=correction)
    else:
        result = _ops.group_reduce.default(
            input, groups, reduce, dim, count=count, correction=correction
        )
    return result


@public_operator
def group_quantile(
    input: Tensor,
    groups: Tensor | Groups,
    q: float | Sequence[float] | Tensor,
    dim: int = 0,
    *,
    count: int | None = None,
    interpolation: str = "linear",
) -> Tensor:
    """The `quantile` of each group. A list or 1-D tensor of fractions adds a first dim."""
    form = "" if isinstance(q, Tensor) else "list" if isinstance(q, (tuple, list)) else "scalar"
    groups = _beside(input, groups)
    if isinstance(groups, Groups):
        operator = getattr(_ops.group_quantile, f"planned_{form}" if form else "planned")
        plan = _plan_of("group_quantile", groups, count)
        result: Tensor = operator(input, *plan, q, dim, interpolation=interpolation)
    else:
        operator = getattr(_ops.group_quantile, form or "default")
        result = operator(input, groups, q, dim, count=count, interpolation=interpolation)
    return result


@public_operator
def group_softmax(
    input: Tensor, groups: Tensor | Groups, dim: int = 0, *, count: int | None = None
) -> Tensor:
    """Each element's share of its group's exponentials, in the input's shape."""
    groups = _beside(input, groups)
    if isinstance(groups, Groups):
        result: Tensor = _ops.group_softmax.planned(
            input, *_plan_of("group_softmax", groups, count), dim
        )
    else:
        result = _ops.group_softmax.default(input, groups, dim, count=count)
    return result


@public_operator
def index_add(
    input: Tensor,
    dim: int,
    index: Tensor | Groups,
    source: Tensor,
    *,
    alpha: float = 1,
    out: Out = None,
) -> Tensor:
    """The input plus `alpha` times the `sum` of the source's slices that name it, rounded once."""
    index = _beside(input, index)
    if isinstance(index, Groups):
        result = _ops.index_add.planned(input, dim, *index._plan, source, alpha=alpha)
    else:
        result = _ops.index_add.default(input, dim, index, source, alpha=alpha)
    return deliver("index_add", result, out)


@public_operator
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Out = None) -> Tensor:
    """As `index_add`, with an index for each element."""
    index = _beside(input, index)
    return deliver("scatter_add", _ops.scatter_add.default(input, dim, index, src), out)


@public_operator
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: Literal["sum", "prod", "mean", "amax", "amin"],
    *,
    include_self: bool = True,
    out: Out = None,
) -> Tensor:
    """Reduces the elements of `src` into those of the input that `index` names."""
    index = _beside(input, index)
    result = _ops.scatter_reduce.default(input, dim, index, src, reduce, include_self=include_self)
    return deliver("scatter_reduce", result, out)
