"""One row per reduction along a dim. test_contract.py holds every row to the whole contract."""

from dataclasses import dataclass, field

import torch

import thops


@dataclass
class Reduction:
    name: str
    overload: str = "default"
    before_dim: tuple = ()  # arguments between the input and dim
    keywords: dict = field(default_factory=dict)

    def __call__(self, x, dim, keepdim=False):
        """Always a tuple of tensors."""
        function = getattr(thops, self.name)
        result = function(x, *self.before_dim, dim=dim, keepdim=keepdim, **self.keywords)
        return (result,) if isinstance(result, torch.Tensor) else tuple(result)

    @property
    def operator(self):
        return getattr(getattr(torch.ops.thops, self.name), self.overload)

    def operator_arguments(self, x, dim):
        return (x, *self.before_dim, dim)

    def __str__(self):
        return self.name


REDUCTIONS = [
    Reduction("mode"),
    Reduction("mode_counts", keywords={"ignore_nan": True}),
]
