"""One row per reduction and per filter.

A row puts its operator in the contract tests, `thops bench` and `thops selftest`. A reduction's
also gives it a DTensor rule.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Reduction:
    name: str
    family: str
    overload: str = "default"  # the one that takes a dim
    before_dim: tuple[float, ...] = ()  # an example of its k, an int, or of its q or ord, a float
    keywords: Mapping[str, Any] = field(default_factory=dict)  # an example, too
    takes_integers: bool = True
    empty_error: type[Exception] | None = IndexError  # what empty slices raise
    has_gradient: bool = True
    in_numpy: bool = True  # whether NumPy has it, with the same name and arguments


REDUCTIONS = [
    Reduction("mode", "mode", in_numpy=False),
    Reduction("mode_counts", "mode", keywords={"ignore_nan": True}, in_numpy=False),
    Reduction("median", "selection", "dim"),
    Reduction("nanmedian", "selection", "dim"),
    Reduction("kthvalue", "selection", before_dim=(1,), in_numpy=False),
    Reduction("topk", "selection", before_dim=(3,), empty_error=RuntimeError, in_numpy=False),
    Reduction("quantile", "selection", "scalar", (0.3,), empty_error=RuntimeError),
    Reduction("nanquantile", "selection", "scalar", (0.7,), empty_error=RuntimeError),
    Reduction("sum", "folds", empty_error=None),
    Reduction("mean", "folds", takes_integers=False, empty_error=None),
    Reduction("var", "folds", keywords={"correction": 0.5}, takes_integers=False, empty_error=None),
    Reduction("std", "folds", keywords={"correction": 0}, takes_integers=False, empty_error=None),
    Reduction("logsumexp", "folds", takes_integers=False, empty_error=None, in_numpy=False),
    Reduction("min", "folds", "dim", in_numpy=False),
    Reduction("max", "folds", "dim", in_numpy=False),
    Reduction("amin", "folds"),
    Reduction("amax", "folds"),
    Reduction("argmin", "folds", has_gradient=False),
    Reduction("argmax", "folds", has_gradient=False),
    Reduction("nansum", "layers", empty_error=None),
    Reduction("nanmean", "layers", takes_integers=False, empty_error=None),
    Reduction(
        "nanvar", "layers", keywords={"correction": 0}, takes_integers=False, empty_error=None
    ),
    Reduction(
        "nanstd", "layers", keywords={"correction": 0.5}, takes_integers=False, empty_error=None
    ),
    Reduction(
        "vector_norm",
        "layers",
        before_dim=(2.0,),
        takes_integers=False,
        empty_error=None,
        in_numpy=False,
    ),
]


@dataclass(frozen=True)
class Filter:
    name: str
    kind: Literal["linear", "rank", "bilateral"]
    # An example of those after the input, from a window and a function that makes weights of a size
    arguments: Callable[[Sequence[int], Callable[..., Any]], tuple[Any, ...]]


FILTERS = [
    Filter("gaussian_filter", "linear", lambda size, weights: (size, [1.5])),
    Filter("box_filter", "linear", lambda size, weights: (size,)),
    Filter("correlate", "linear", lambda size, weights: (weights(*size),)),
    Filter("separable_filter", "linear", lambda size, weights: (list(map(weights, size)),)),
    Filter("sobel", "linear", lambda size, weights: (-1,)),
    Filter("laplacian", "linear", lambda size, weights: ()),
    Filter("median_filter", "rank", lambda size, weights: (size,)),
    Filter("rank_filter", "rank", lambda size, weights: (size, 2)),
    Filter("min_filter", "rank", lambda size, weights: (size,)),
    Filter("max_filter", "rank", lambda size, weights: (size,)),
    Filter("bilateral_filter", "bilateral", lambda size, weights: (size, 2.0, [1.5])),
]
