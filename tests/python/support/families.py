"""One row per reduction along a dim, and one per filter, for the tests of their contracts."""

from dataclasses import dataclass, field

import torch

import thops
from support import assert_same


@dataclass
class Reduction:
    name: str
    overload: str = "default"
    before_dim: tuple = ()  # arguments between the input and dim
    keywords: dict = field(default_factory=dict)
    is_exact: bool = True  # whether CPU and CUDA give the same bits
    empty_error: type | None = IndexError  # what empty slices raise
    is_ordered: bool = True  # order statistics limit the length of a slice
    has_gradient: bool = True

    def __call__(self, x, dim, keepdim=False):
        """Always a tuple of tensors."""
        function = getattr(thops, self.name)
        if self.name == "topk":  # it always keeps the dim, so its largest stands in
            parts = function(x, 1, dim)
            return tuple(part if keepdim or x.dim() == 0 else part.squeeze(dim) for part in parts)
        result = function(x, *self.before_dim, dim=dim, keepdim=keepdim, **self.keywords)
        return (result,) if isinstance(result, torch.Tensor) else tuple(result)

    def assert_same(self, actual, expected):
        if self.is_exact:
            assert_same(actual, expected)
        else:
            torch.testing.assert_close(tuple(actual), tuple(expected), check_device=False)

    @property
    def operator(self):
        return getattr(getattr(torch.ops.thops, self.name), self.overload)

    def operator_arguments(self, x, dim):
        return (
            x,
            *self.before_dim,
            dim if self.empty_error and self.name not in ("amin", "amax") else [dim],
        )

    def __str__(self):
        return self.name


REDUCTIONS = [
    Reduction("mode"),
    Reduction("mode_counts", keywords={"ignore_nan": True}),
    Reduction("median", "dim"),
    Reduction("nanmedian", "dim"),
    Reduction("kthvalue", before_dim=(1,)),
    Reduction("topk", before_dim=(3,), empty_error=RuntimeError),
    Reduction("quantile", "scalar", before_dim=(0.3,), empty_error=RuntimeError),
    Reduction("nanquantile", "scalar", before_dim=(0.7,), empty_error=RuntimeError),
    Reduction("sum", empty_error=None, is_ordered=False),
    Reduction("mean", empty_error=None, is_ordered=False),
    Reduction("var", keywords={"correction": 0.5}, empty_error=None, is_ordered=False),
    Reduction("std", keywords={"correction": 0}, empty_error=None, is_ordered=False),
    Reduction("logsumexp", is_exact=False, empty_error=None, is_ordered=False),
    Reduction("min", "dim", is_ordered=False),
    Reduction("max", "dim", is_ordered=False),
    Reduction("amin", is_ordered=False),
    Reduction("amax", is_ordered=False),
    Reduction("argmin", is_ordered=False, has_gradient=False),
    Reduction("argmax", is_ordered=False, has_gradient=False),
]


@dataclass
class Filter:
    name: str
    arguments: object  # those after the input, from the input and a 2-D window

    def __call__(self, x, size=(3, 4), **options):
        return getattr(thops, self.name)(x, *self.arguments(x, size), **options)

    def __str__(self):
        return self.name


def ramp(x, *size):
    return torch.linspace(-1, 2, torch.Size(size).numel(), device=x.device).view(size)


FILTERS = [
    Filter("gaussian_filter", lambda x, size: (size, [1.5])),
    Filter("box_filter", lambda x, size: (size,)),
    Filter("correlate", lambda x, size: (ramp(x, *size),)),
    Filter("separable_filter", lambda x, size: ([ramp(x, k) for k in size],)),
    Filter("sobel", lambda x, size: (-1,)),
    Filter("laplacian", lambda x, size: ()),
    Filter("median_filter", lambda x, size: (size,)),
    Filter("rank_filter", lambda x, size: (size, 2)),
    Filter("min_filter", lambda x, size: (size,)),
    Filter("max_filter", lambda x, size: (size,)),
    Filter("bilateral_filter", lambda x, size: (size, 2.0, [1.5])),
]
