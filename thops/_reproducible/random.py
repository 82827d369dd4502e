"""Random numbers that depend only on the seed, the calls so far and an element's position.

A call takes a key from the generator. Element i, in row-major order, then gets output i of the
SplitMix64 generator (Steele, Lea and Flood) that starts from that key.
"""

import hashlib
import math
from typing import Any

import torch
from torch import Generator, Tensor

import thops
from thops._dtypes import dtype_name
from thops._ops.fusion import program_of
from thops._reproducible.report import NotReproducibleError
from thops._reproducible.rules import layer, rule

_DIGITS = {torch.float16: 11, torch.bfloat16: 8, torch.float32: 24, torch.float64: 53}
_KEYS = 2**63 - 1


def _signed(word: int) -> int:
    return word - (word >> 63 << 64)


def _top(word: str, bits: int) -> str:
    return f"({word} >> {64 - bits} & {2**bits - 1})"


def _mixed(name: str, state: str) -> str:
    return (
        f"z = {state} + {_signed(0x9E3779B97F4A7C15)};"
        f"z = (z ^ {_top('z', 34)}) * {_signed(0xBF58476D1CE4E5B9)};"
        f"z = (z ^ {_top('z', 37)}) * {_signed(0x94D049BB133111EB)};"
        f"{name} = z ^ {_top('z', 33)};"
    )


def _unit(word: str, bits: int = 53) -> str:
    return f"(float64{_top(word, bits)} * {2.0**-bits})"


_WORD = _mixed("word", f"key + (row + column) * {_signed(0x9E3779B97F4A7C15)}")
# It has 52 bits and a half, and so is neither 0 nor 1.
_OPEN_UNIT = f"({_unit('word', 52)} + {2.0**-53})"
# By Box and Muller's method
_NORMAL = _mixed("other", "word") + (
    f"normal = sqrt(-2 * log{_OPEN_UNIT}) * cos(2 * pi * {_unit('other')});"
)


def _next_key(device: torch.device, generator: Generator | None) -> int:
    if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
        raise NotReproducibleError(
            "thops::reproducible(): a random operator cannot be captured in a CUDA graph, "
            "which would repeat its draw"
        )
    if generator is None:
        return int(torch.randint(_KEYS, (), device="cpu"))
    # The seed is all that the generators of two devices share.
    digest = hashlib.sha256(str(generator.initial_seed()).encode()).digest()
    generator.manual_seed(int.from_bytes(digest[:8], "little"))
    return int.from_bytes(digest[8:16], "little") % _KEYS


def _draw(
    like: Tensor, generator: Generator | None, formula: str, /, **operands: Tensor | float
) -> Any:
    """`formula` may use `word`, which has 64 random bits for each element of `like`."""
    *leading, width = like.shape or (1,)
    row = torch.arange(0, like.numel(), max(width, 1), device=like.device)
    row = row.view(*leading, 1) if like.numel() else row.new_empty(like.shape)
    column = torch.arange(width, device=like.device)
    if like.dim() == 0:
        row, column = row[0], column[0]
    text = f"{', '.join([*operands, 'row, column, key'])} -> {_WORD}{formula}"
    return program_of(text)(*operands.values(), row, column, _next_key(like.device, generator))


def _fill(
    x: Tensor, generator: Generator | None, steps: str, value: str, /, **operands: Tensor | float
) -> Tensor:
    return x.copy_(_draw(x, generator, f"{steps}{dtype_name(x.dtype)}({value})", **operands))


def _check(name: str, x: Tensor, is_valid: bool, rule: str) -> None:
    if not x.is_floating_point():
        raise NotImplementedError(f"{name}: the dtype is {x.dtype}, but must be a float")
    if not is_valid:
        raise RuntimeError(f"{name}: {rule}")


@rule("uniform_")
def _uniform_(x: Tensor, low: float, high: float, generator: Generator | None) -> Tensor:
    _check("uniform", x, low <= high, f"from is {low}, but must not be above to, which is {high}")
    cast = dtype_name(x.dtype)
    steps = f"u = {cast}(low + {_unit('word', _DIGITS[x.dtype])} * (high - low));"
    return _fill(x, generator, steps, "where(u == high, low, u)", low=low, high=high)


@rule("normal_")
def _normal_(x: Tensor, mean: Any, std: Any, generator: Generator | None) -> Tensor:
    is_valid = bool((std >= 0).all()) if isinstance(std, Tensor) else std >= 0
    _check("normal", x, is_valid, "std must not be negative")
    return _fill(x, generator, _NORMAL, "center + normal * scale", center=mean, scale=std)


@rule("normal.Tensor_float", "normal.float_Tensor", "normal.Tensor_Tensor")
def _normal(mean: Any, std: Any, generator: Generator | None) -> Tensor:
    tensors = [each for each in (mean, std) if isinstance(each, Tensor)]
    shape = torch.broadcast_shapes(*(each.shape for each in tensors))
    return _normal_(tensors[0].new_empty(shape), mean, std, generator)


@rule("normal.float_float")
def _normal_of_size(
    mean: float, std: float, size: list[int], generator: Generator | None, **options: Any
) -> Tensor:
    return _normal_(torch.empty(size, **options), mean, std, generator)


@rule("log_normal_")
def _log_normal_(x: Tensor, mean: float, std: float, generator: Generator | None) -> Tensor:
    _check("log_normal", x, std > 0, f"std is {std}, but must be positive")
    return _fill(x, generator, _NORMAL, "exp(center + normal * scale)", center=mean, scale=std)


@rule("exponential_")
def _exponential_(x: Tensor, rate: float, generator: Generator | None) -> Tensor:
    _check("exponential", x, rate > 0, f"lambda is {rate}, but must be positive")
    return _fill(x, generator, "", f"-log{_OPEN_UNIT} / rate", rate=rate)


def _check_chance(name: str, chance: float) -> None:
    if not 0 <= chance <= 1:
        raise RuntimeError(f"{name}: p is {chance}, but must be from 0 to 1")


@rule("bernoulli_")
def _bernoulli_(x: Tensor, chance: Any, generator: Generator | None) -> Tensor:
    if isinstance(chance, Tensor):
        chance = chance.to(x.device).expand_as(x)
        torch._assert_async(((chance >= 0) & (chance <= 1)).all(), "bernoulli: p is not in [0, 1]")
    else:
        _check_chance("bernoulli", chance)
    return _fill(x, generator, "", f"{_unit('word')} < chance", chance=chance)


@rule("bernoulli")
def _bernoulli(x: Tensor, *chance: Any, generator: Generator | None) -> Tensor:
    return _bernoulli_(torch.empty_like(x), chance[0] if chance else x, generator)


@rule("random_")
def _random_(x: Tensor, *bounds: int | None, generator: Generator | None) -> Tensor:
    """Taking the remainder favours some values, by under 2^-31 for ranges of up to 2^32."""
    low, high = [0, *bounds][-2:] if bounds else (0, None)
    assert low is not None
    if x.is_floating_point():
        end = 2 ** _DIGITS[x.dtype] + 1
    else:
        end = 2 if x.dtype == torch.bool else torch.iinfo(x.dtype).max + 1
    count = (end if high is None else high) - low
    if count <= 0 or (high is not None and high > end and not x.is_floating_point()):
        raise RuntimeError(f"random: the range from {low} to {high} is empty, or not in {x.dtype}")
    if count > _KEYS:
        value = "int64(uint64(word) % uint64(count))" if count < 2**64 else "word"
        return _fill(x, generator, "", f"low + {value}", low=low, count=_signed(count % 2**64))
    return _fill(x, generator, "", f"low + {_top('word', 63)} % count", low=low, count=count)


def _factories(name: str, fill: Any, dtype: torch.dtype | None = None) -> None:
    """`fill` takes the new tensor, the arguments that come with its size, and the generator."""

    def by_size(*args: Any, generator: Generator | None = None, **options: Any) -> Any:
        options["dtype"] = options["dtype"] or dtype
        return fill(torch.empty(args[-1], **options), *args[:-1], generator=generator)

    def like(x: Tensor, *args: Any, generator: Generator | None = None, **options: Any) -> Any:
        options["memory_format"] = options["memory_format"] or torch.preserve_format
        return fill(torch.empty_like(x, **options), *map(int, args), generator=generator)

    rule(name)(by_size)
    rule(f"{name}_like")(like)


_factories("rand", lambda x, generator: _uniform_(x, 0.0, 1.0, generator))
_factories("randn", lambda x, generator: _normal_(x, 0.0, 1.0, generator))
_factories("randint", _random_, torch.int64)


@rule("randperm")
def _randperm(count: int, generator: Generator | None = None, **options: Any) -> Tensor:
    options["dtype"] = options["dtype"] or torch.int64
    result = torch.empty(count, **options)
    return result.copy_(thops.argsort(_draw(result, generator, "word")))


@rule("multinomial")
def _multinomial(
    weights: Tensor, count: int, replacement: bool, generator: Generator | None
) -> Tensor:
    fits = weights.dim() in (1, 2) and 0 < count <= (math.inf if replacement else weights.size(-1))
    _check("multinomial", weights, fits, f"cannot draw {count} from {list(weights.shape)} weights")
    is_valid = ((weights >= 0) & weights.isfinite()).all() & (weights > 0).any(-1).all()
    torch._assert_async(is_valid, "multinomial: weights must be finite, not negative and not all 0")
    if count == 1 or not replacement:
        # Each has an exponential time at its own rate, and the earliest win.
        speeds = _draw(weights, generator, f"weights / -log{_OPEN_UNIT}", weights=weights)
        return thops.topk(speeds, count).indices
    ends = thops.cumsum(weights, -1, dtype=torch.float64)
    like = ends[..., :1].expand(*ends.shape[:-1], count)
    return torch.searchsorted(
        ends, _draw(like, generator, f"{_OPEN_UNIT} * end", end=ends[..., -1:])
    )


@layer("dropout")
def dropout(x: Tensor, chance: float, is_training: bool) -> Any:
    """The backward pass draws the mask again, so none is stored."""
    _check_chance("dropout", chance)
    if not is_training or chance == 0:
        return x
    scale = 0.0 if chance == 1 else 1 / (1 - chance)
    formula = f"where({_top('word', 53)} >= least, x * scale, x * 0)"
    return _draw(x, None, formula, x=x, least=math.ceil(chance * 2**53), scale=scale)
