"""The keywords that the filters and the morphology share."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple, cast

import torch
from torch import Tensor

import thops._library  # noqa: F401 (it registers the operators)

Size = int | Sequence[int]
PerDim = int | Sequence[int]
Border = Literal["reflect", "symmetric", "replicate", "circular", "constant", "ignore"]


def per_dim(given: Any, dims: int) -> list[Any]:
    """Anything but numbers is left for the operator to refuse."""
    is_bare = isinstance(given, (int, float, str)) or not isinstance(given, Iterable)
    return [given] * dims if is_bare else list(given)


class WindowOptions(NamedTuple):
    border: Border
    value: float
    ignore_nan: bool = False
    footprint: Tensor | None = None
    origin: PerDim = 0
    dims: PerDim | None = None
    dtype: torch.dtype | None = None
    memory_format: torch.memory_format = torch.contiguous_format

    def window(self, size: Size | None, structure: Tensor | None = None) -> list[Any] | None:
        """A bare size serves as many dims as another argument has, and else two."""
        if size is None:
            return None
        if self.dims is not None:
            return per_dim(size, len(per_dim(self.dims, 1)))
        shaped = structure if self.footprint is None else self.footprint
        return per_dim(size, shaped.dim() if isinstance(shaped, Tensor) else 2)

    def call(self, operator: Any, *arguments: Any) -> Tensor:
        """Passes only the keywords that are needed, since torch takes time to parse each."""
        keywords: dict[str, Any] = {"border": self.border, "value": self.value}
        if self.ignore_nan is not False:
            keywords["ignore_nan"] = self.ignore_nan
        if self.footprint is not None:
            keywords["footprint"] = self.footprint
        if self.origin != 0:
            keywords["origin"] = per_dim(self.origin, 1)
        if self.dims is not None:
            keywords["dims"] = per_dim(self.dims, 1)
        if self.dtype is not None:
            keywords["dtype"] = self.dtype
        if self.memory_format is not torch.contiguous_format:
            keywords["memory_format"] = self.memory_format
        return cast(Tensor, operator(*arguments, **keywords))


def _allow_footprints_on_the_cpu() -> None:
    """A fake tensor would refuse an operator whose tensors are on different devices."""

    def like_input(input: Tensor, *_: Any, **__: Any) -> Tensor:
        return input.new_empty(input.shape)

    def of_linear_filter(input: Tensor, *arguments: Any) -> Tensor:
        dtype = next(each for each in arguments if isinstance(each, torch.dtype))
        return input.new_empty(input.shape, dtype=dtype)

    def of_sources(input: Tensor, *_: Any) -> Tensor:
        return input.new_empty(input.shape, dtype=torch.int64)

    def of_structure(input: Tensor, *arguments: Any) -> Tensor:
        return like_input(input) if arguments[-1] == 0 else of_sources(input)

    for name, fake in [
        ("_linear_filter", of_linear_filter),
        ("_rank_filter", like_input),
        ("_window_sources", of_sources),
        ("_structured_extremum", of_structure),
    ]:
        torch.library.register_fake(f"thops::{name}", fake, allow_override=True)


_allow_footprints_on_the_cpu()
