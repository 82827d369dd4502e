"""Operators along a dim, and matrix products."""

import math
from typing import Any

import torch
from torch import Tensor

import thops
from thops._dtypes import dtype_name
from thops._ops.fusion import program_of
from thops._reproducible.elementwise import compute, has_no_floats
from thops._reproducible.rules import at_least_float32, rule

Dims = list[int] | None


def _is_integer(x: Tensor, *_: Any, dtype: torch.dtype | None = None) -> bool:
    return not x.is_floating_point() and not (dtype and dtype.is_floating_point)


for _name in ("mean", "amin", "amax", "argmin", "argmax", "logsumexp", "cummax", "cummin"):
    rule(_name)(getattr(thops, _name))
for _name in ("topk", "kthvalue", "median", "nanmedian", "mode"):
    rule(_name)(getattr(thops, _name))
for _name in ("sum", "nansum", "cumsum", "cumprod"):
    rule(_name, is_exact=_is_integer)(getattr(thops, _name))
rule("max.default", "max.dim")(thops.max)
rule("min.default", "min.dim")(thops.min)
rule("linalg_vector_norm")(thops.vector_norm)
rule("var.correction")(thops.var)
rule("std.correction")(thops.std)


@rule("var_mean.correction")
def _var_mean(x: Tensor, dim: Dims, correction: Any, keepdim: bool) -> Any:
    return thops.var(x, dim, correction=correction, keepdim=keepdim), thops.mean(x, dim, keepdim)


@rule("std_mean.correction")
def _std_mean(x: Tensor, dim: Dims, correction: Any, keepdim: bool) -> Any:
    return thops.std(x, dim, correction=correction, keepdim=keepdim), thops.mean(x, dim, keepdim)


@rule("aminmax")
def _aminmax(x: Tensor, dim: int | None, keepdim: bool) -> Any:
    dims = () if dim is None else dim
    return thops.amin(x, dims, keepdim), thops.amax(x, dims, keepdim)


@rule("prod", is_exact=_is_integer)
def _prod(x: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any) -> Tensor:
    if dim is None or x.dim() == 0:
        x, dim, keepdim = x.reshape(-1), 0, False
    if x.size(dim) == 0:
        return x.prod(dim, keepdim, dtype=dtype)
    last = thops.cumprod(x, dim, dtype=dtype).narrow(dim, -1, 1)
    return (last if keepdim else last.squeeze(dim)).clone()


@rule("sort")
def _sort(x: Tensor, *args: Any, stable: bool | None = None, **kwargs: Any) -> Any:
    return thops.sort(x, *args, **kwargs)


@rule("_unique2", is_exact=_is_integer)
def _unique(x: Tensor, _: bool, with_inverse: bool, with_counts: bool) -> Any:
    values, inverse, counts = thops.unique(x, True, True, True)
    return values, inverse if with_inverse else inverse.new_empty(0), counts


# Of a run that has both zeros, each device keeps another.
rule("unique_consecutive", "_unique", "unique_dim", "unique_dim_consecutive", is_exact=_is_integer)(
    lambda *_: NotImplemented
)


@rule("bincount", is_exact=lambda _, weights, __: weights is None)
def _bincount(x: Tensor, weights: Tensor, minlength: int) -> Tensor:
    return thops.bincount(x, weights, minlength)


@rule("histc")
def _histc(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    return thops.histogram(x, bins, range=None if low == high else (low, high))[0].to(x.dtype)


@rule("_softmax")
def _softmax(x: Tensor, dim: int, widens: bool) -> Tensor:
    return thops.softmax(x, dim, torch.float32 if widens else None)


@rule("_log_softmax")
def _log_softmax(x: Tensor, dim: int, widens: bool) -> Tensor:
    return thops.log_softmax(x, dim, torch.float32 if widens else None)


def _softmax_gradient(formula: str, grad: Tensor, y: Tensor, dim: int, dtype: torch.dtype) -> Any:
    text = f"y, g -> {dtype_name(dtype)}({formula})"
    return program_of(text)(y, grad, dim=dim).contiguous()


rule("_softmax_backward_data")(lambda *args: _softmax_gradient("y * (g - sum(g * y))", *args))
rule("_log_softmax_backward_data")(lambda *args: _softmax_gradient("g - exp(y) * sum(g)", *args))


def _has_dims(factors: tuple[Tensor, Tensor], dims: tuple[int, int]) -> bool:
    """thops.matmul also takes what these operators refuse."""
    left, right = factors
    return (left.dim(), right.dim()) == dims and (dims[0] < 3 or len(left) == len(right))


def _product(name: str, dims: tuple[int, int]) -> None:
    def multiply(left: Tensor, right: Tensor, dtype: torch.dtype | None = None) -> Any:
        if not _has_dims((left, right), dims):
            return getattr(torch, name)(left, right)  # for torch's error
        if dtype is not None:
            left, right = left.to(dtype), right.to(dtype)
        return torch.ops.thops.matmul.default(left, right)

    rule(name, is_exact=has_no_floats)(multiply)


for _name, _dims in {"mm": (2, 2), "bmm": (3, 3), "mv": (2, 1), "dot": (1, 1)}.items():
    _product(_name, _dims)
_product("vdot", (1, 1))


def _add_product(x: Tensor, product: Tensor, beta: Any, alpha: Any) -> Any:
    """The product is rounded first, so that a layer's bits are the same however it is spelled."""
    x = x.expand_as(product)
    if beta == 0:
        return product * alpha
    if beta == alpha == 1:
        return product.add_(x)
    return compute("p, x, beta, alpha -> p * alpha + x * beta", product, x, beta, alpha)


def _sum_of_products(left: Tensor, right: Tensor) -> Tensor:
    return left.transpose(0, 1).flatten(1).mm(right.flatten(0, 1))


def _adding_rule(name: str, multiply: Any) -> None:
    @rule(f"{name}.default", is_routed=True, is_exact=lambda x, *_, **__: has_no_floats(x))
    def add(x: Tensor, left: Tensor, right: Tensor, beta: Any, alpha: Any) -> Any:
        return _add_product(x, multiply(left, right), beta, alpha)


_adding_rule("addmm", torch.mm)
_adding_rule("baddbmm", torch.bmm)
_adding_rule("addmv", torch.mv)
_adding_rule("addr", torch.outer)
_adding_rule("addbmm", _sum_of_products)


@rule("_safe_softmax")
def _safe_softmax(x: Tensor, dim: int, dtype: torch.dtype | None) -> Tensor:
    is_empty = (x == -math.inf).all(dim, keepdim=True)
    return thops.softmax(x, dim, dtype).masked_fill_(is_empty, 0)


@rule("_logcumsumexp", "logcumsumexp", is_routed=True)
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """Each step doubles the stretch that an element has taken in."""
    totals = x.to(at_least_float32(x.dtype), copy=True)
    length, distance = x.size(dim) if x.dim() else 1, 1
    while distance < length:
        later = totals.narrow(dim, distance, length - distance)
        later.copy_(later.logaddexp(totals.narrow(dim, 0, length - distance)))
        distance *= 2
    return totals.to(x.dtype)
