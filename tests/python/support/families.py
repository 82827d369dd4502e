"""The catalog's rows as calls, for the tests of their contracts."""

import torch

import thops
from thops import _catalog


class Reduction(_catalog.Reduction):
    def __call__(self, x, dim, keepdim=False):
        """Always a tuple of tensors."""
        function = getattr(thops, self.name)
        if self.name == "topk":  # it always keeps the dim, so its largest stands in
            parts = function(x, 1, dim)
            return tuple(part if keepdim or x.dim() == 0 else part.squeeze(dim) for part in parts)
        result = function(x, *self.before_dim, dim=dim, keepdim=keepdim, **self.keywords)
        return (result,) if isinstance(result, torch.Tensor) else tuple(result)

    @property
    def operator(self):
        return getattr(getattr(torch.ops.thops, self.name), self.overload)

    def operator_arguments(self, x, dim):
        kind = next(a.type for a in self.operator._schema.arguments if a.name == "dim")
        return (x, *self.before_dim, [dim] if "List" in str(kind) else dim)

    def __str__(self):
        return self.name


class Filter(_catalog.Filter):
    def __call__(self, x, size=(3, 4), **options):
        return getattr(thops, self.name)(x, *self.arguments_for(x, size), **options)

    def arguments_for(self, x, size):
        def ramp(*shape):
            return torch.linspace(-1, 2, torch.Size(shape).numel(), device=x.device).view(shape)

        return self.arguments(size, ramp)

    def __str__(self):
        return self.name


REDUCTIONS = [Reduction(**vars(row)) for row in _catalog.REDUCTIONS]
FILTERS = [Filter(**vars(row)) for row in _catalog.FILTERS]
