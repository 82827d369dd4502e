"""What a case of the self-test is, and how it becomes a call."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import thops
from thops._dtypes import dtype_name
from thops._selftest.inputs import Kind, make_input
from thops._selftest.model import LanguageModel, training_step


@dataclass(frozen=True)
class Weights:
    """Stands for a filter's weights, which are made on the input's device."""

    shape: tuple[int, ...]

    def __repr__(self) -> str:
        return f"<{'x'.join(map(str, self.shape))}>"


@dataclass(frozen=True)
class Disk:
    """Stands for a footprint."""

    radius: int


@dataclass(frozen=True)
class Case:
    operator: str
    shape: tuple[int, ...]
    dtype: torch.dtype
    arguments: tuple[Any, ...] = ()
    keywords: tuple[tuple[str, Any], ...] = ()
    kind: Kind = "random"
    is_backward: bool = False

    @property
    def name(self) -> str:
        dtype = dtype_name(self.dtype)
        parts = [f"{self.kind} {dtype} {'x'.join(map(str, self.shape))}"]
        parts += [*map(repr, self.arguments), *(f"{key}={value!r}" for key, value in self.keywords)]
        return f"{self.operator}({', '.join(parts)}){' backward' * self.is_backward}"

    def run(self, device: torch.device) -> Sequence[Tensor]:
        def placed(argument: Any) -> Any:
            if isinstance(argument, Weights):
                weights = make_input(argument.shape, torch.float32).to(device)
                inputs.append(weights.requires_grad_(self.is_backward))
                return weights
            if isinstance(argument, Disk):
                return thops.disk(argument.radius)
            return list(map(placed, argument)) if isinstance(argument, list) else argument

        inputs = [make_input(self.shape, self.dtype, self.kind).to(device)]
        inputs[0].requires_grad_(self.is_backward)
        function: Callable[..., Any] = _WRAPPED.get(self.operator) or getattr(thops, self.operator)
        with torch.enable_grad():
            result = function(
                inputs[0],
                *map(placed, self.arguments),
                **{name: placed(each) for name, each in self.keywords},
            )
        results = [result] if isinstance(result, Tensor) else list(result)
        if not self.is_backward:
            return results
        upstream = make_input(results[0].shape, results[0].dtype, "few").to(device)
        return torch.autograd.grad(results[0], inputs, upstream)


def _fuse(x: Tensor, program: str, contract: bool = False) -> Any:
    return thops.fuse(program, contract=contract)(x, x[:1], 3)


def _fuse_along(x: Tensor, program: str, dim: int) -> Any:
    return thops.fuse(program)(x, x.narrow(1 - dim, 0, 1), dim=dim)


def _gaussian_by_sample(x: Tensor, size: list[int]) -> Tensor:
    sigmas = make_input((len(x), len(size)), torch.float64).abs()
    return thops.gaussian_filter(x, size, sigmas.to(x.device))


def _layer_norm(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    return thops.layer_norm(x, x.shape[-1:], weight, bias)


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return thops.rms_norm(x, x.shape[-1:], weight)


def _cross_entropy(x: Tensor, weight: Tensor | None = None, **options: Any) -> Tensor:
    target = make_input((x.size(0), *x.shape[2:]), torch.int64) % x.size(1)
    return thops.cross_entropy(
        x, target.to(x.device), None if weight is None else weight * weight, **options
    )


def _matmul(x: Tensor, weight: Tensor, is_transposed: bool = False) -> Tensor:
    return thops.matmul(x, (weight.mT if is_transposed else weight).to(x.dtype))


def _train(x: Tensor, steps: int) -> list[Tensor]:
    """It draws from the CPU's generator, which no other case touches."""
    with torch.random.fork_rng([]), thops.reproducible():
        torch.default_generator.manual_seed(0)
        model = LanguageModel(21, x.size(1), width=32, heads=2, depth=1).to(x.device)
        optimizer = torch.optim.AdamW(model.parameters())
        losses = [training_step(model, optimizer, x) for _ in range(steps)]
    return [*losses, *map(Tensor.detach, model.parameters())]


def _fingerprint(x: Tensor) -> Tensor:
    return torch.tensor(list(bytes.fromhex(thops.fingerprint({"all": x, "turned": [x.mT, 1.5]}))))


def _topk_of_pieces(x: Tensor, k: int, magnitude: bool) -> Any:
    return thops.topk(x.view(-1).tensor_split([1, 1000, 4001]), k, magnitude=magnitude)


def _weighted_histogram(x: Tensor, bins: int) -> Any:
    return thops.histogram(x, bins, weight=x.flip(0))


def _skewed_index(x: Tensor, count: int) -> Tensor:
    """Group 0 has about half the rows, and the sizes of the others fall to a few."""
    words = make_input(x.shape[:1], torch.int64)
    return ((words >> 8) % count >> (words & 15)).to(x.device)


def _group_reduce(x: Tensor, count: int, reduce: Any) -> Any:
    return thops.group_reduce(x, _skewed_index(x, count), reduce, count=count)


def _group_quantile(x: Tensor, count: int, q: list[float]) -> Any:
    return thops.group_quantile(x, _skewed_index(x, count), q, count=count)


def _index_add(x: Tensor, count: int) -> Any:
    return thops.index_add(x[:count], 0, _skewed_index(x, count), x, alpha=3)


def _group_softmax(x: Tensor, count: int) -> Any:
    return thops.group_softmax(x, _skewed_index(x, count), count=count)


def _scatter_add(x: Tensor, count: int) -> Any:
    index = (make_input(x.shape, torch.int64) % count).to(x.device)
    return thops.scatter_add(x[:, :count], 1, index, x)


def _scatter_reduce(x: Tensor, count: int, reduce: Any) -> Any:
    index = (make_input(x.shape, torch.int64) % count).to(x.device)
    return thops.scatter_reduce(x[:count], 0, index, x, reduce)


_WRAPPED: dict[str, Callable[..., Any]] = {
    "fuse": _fuse,
    "fused reductions": _fuse_along,
    "gaussian_filter by sample": _gaussian_by_sample,
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "cross_entropy": _cross_entropy,
    "matmul": _matmul,
    "reproducible": _train,
    "fingerprint": _fingerprint,
    "topk of pieces": _topk_of_pieces,
    "weighted histogram": _weighted_histogram,
    "group_reduce": _group_reduce,
    "group_quantile": _group_quantile,
    "index_add": _index_add,
    "group_softmax": _group_softmax,
    "scatter_add": _scatter_add,
    "scatter_reduce": _scatter_reduce,
}
