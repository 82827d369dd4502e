"""How SciPy's arguments become those of thops, and the results SciPy's."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor

from thops._dtypes import rounded_to
from thops._ops.support.windows import Border

_P = ParamSpec("_P")
_R = TypeVar("_R")

Array = Any  # a tensor, a NumPy array or nested lists
Output = Any  # a dtype, an array to write into, or None
Axes = int | Sequence[int] | None
PerAxis = int | Sequence[int]
Mode = str | Sequence[str]

_BORDERS: dict[str, Border] = {
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "nearest": "replicate",
    "wrap": "circular",
    "grid-wrap": "circular",
    "constant": "constant",
    "grid-constant": "constant",
}
_WRITTEN = {"output", "distances", "indices"}


def _is_ndarray(value: object) -> bool:
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def as_tensor(array: Array, device: torch.device | str | None = None) -> Tensor:
    """Shares an array's memory where torch can. Lists of floats become float64, as in NumPy."""
    if not isinstance(array, Tensor):
        import numpy as np

        array = np.asarray(array)
        if not (
            array.dtype.isnative and array.flags.writeable and min(array.strides, default=0) >= 0
        ):
            array = array.astype(array.dtype.newbyteorder("="))
        array = torch.from_numpy(array)
    tensor: Tensor = array.to(device)
    return tensor


def as_mask(array: Array, device: torch.device | str = "cpu") -> Tensor:
    """Footprints and structures are read on the host, so that is the default."""
    return as_tensor(array, device).bool()


def _as_numpy(result: Any, originals: dict[int, Any]) -> Any:
    if isinstance(result, (tuple, list)):
        return type(result)(_as_numpy(each, originals) for each in result)
    if not isinstance(result, Tensor):
        return result
    return originals[id(result)] if id(result) in originals else result.numpy()[()]


def takes_arrays(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """The function then gets its input as a tensor. Any other input gets NumPy arrays back."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        bound = signature.bind(*args, **kwargs)
        given = bound.arguments
        if isinstance(given["input"], Tensor):
            return function(*args, **kwargs)
        arrays = {name: given[name] for name in _WRITTEN & set(given) if _is_ndarray(given[name])}
        given.update({name: as_tensor(given[name]) for name in ["input", *arrays]})
        result = function(*bound.args, **bound.kwargs)
        for name, array in arrays.items():
            array[...] = given[name].numpy()  # NumPy skips this if they share their memory
        converted: _R = _as_numpy(result, {id(given[name]): arrays[name] for name in arrays})
        return converted

    return call


def dtype_of(output: Output, usual: torch.dtype) -> torch.dtype:
    if output is None:
        return usual
    if isinstance(output, (Tensor, torch.dtype)):
        return output.dtype if isinstance(output, Tensor) else output
    import numpy as np

    return as_tensor(np.empty(0, output)).dtype


def has_fractions(dtype: torch.dtype) -> bool:
    return dtype.is_floating_point or dtype.is_complex


def cast(numbers: Tensor, dtype: torch.dtype) -> Tensor:
    """As SciPy stores a result: integers are cut towards zero, and wrap around."""
    is_cut = numbers.is_floating_point() and not has_fractions(dtype)
    return numbers.long().to(dtype) if is_cut else rounded_to(numbers, dtype)


def deliver(result: Tensor, output: Output, usual: torch.dtype | None = None) -> Tensor:
    result = cast(result, dtype_of(output, usual or result.dtype))
    if not isinstance(output, Tensor):
        return result
    if output.shape != result.shape:
        raise RuntimeError(
            f"output has shape {tuple(output.shape)}, but must have {tuple(result.shape)}"
        )
    return output.copy_(result)


def is_sequence(value: object) -> bool:
    return (
        isinstance(value, Iterable) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0
    )


def per_axis(value: Any, count: int) -> list[Any]:
    values = list(value) if is_sequence(value) else [value] * count
    if len(values) != count:
        raise RuntimeError(f"sequence argument must have length equal to input rank, {count}")
    return [each.item() if hasattr(each, "item") else each for each in values]


def checked_axes(axes: Any, ndim: int) -> list[int]:
    if axes is None:
        return list(range(ndim))
    given = [operator.index(axis) for axis in (axes if is_sequence(axes) else [axes])]
    for axis in given:
        if not -ndim <= axis < ndim:
            raise ValueError(f"axis {axis} is out of range for {ndim} dims")
    if len({axis % ndim for axis in given}) < len(given):
        raise ValueError(f"axes must be unique, but are {given}")
    return [axis % ndim for axis in given]


def border_of(mode: Mode) -> Border:
    if not isinstance(mode, str):
        raise RuntimeError(f"mode is {mode}, but this filter takes one mode for all axes")
    if mode not in _BORDERS:
        raise RuntimeError(f"boundary mode not supported: {mode!r} is none of {list(_BORDERS)}")
    return _BORDERS[mode]


def mirrored(origin: int, size: int) -> int:
    return size % 2 - 1 - origin


@dataclass
class Window:
    """The axes along which it has more than one element, or else one along which it has one."""

    dims: list[int]
    size: list[int]
    origin: list[int]

    @staticmethod
    def of(
        input: Tensor, shape: Sequence[int], origin: PerAxis, axes: Axes, name: str = "footprint"
    ) -> "Window":
        """As in SciPy, the dims of `shape` stand for the axes in their ascending order."""
        axes = checked_axes(axes, input.dim())
        origins = dict(zip(axes, per_axis(origin, len(axes)), strict=True))
        if len(shape) != len(axes):
            raise RuntimeError(f"{name}.ndim ({len(shape)}) must match len(axes) ({len(axes)})")
        sizes = dict(zip(sorted(axes), shape, strict=True))
        for axis, size in sizes.items():
            if not -(size // 2) <= origins[axis] <= (size - 1) // 2:
                raise ValueError(f"origin is {origins[axis]}, which is outside a window of {size}")
        dims = [axis for axis, size in sizes.items() if size != 1]
        if len(dims) > 3:
            raise NotImplementedError(
                f"{name} has shape {tuple(shape)}, but at most 3 sizes may be over 1"
            )
        if not dims:
            return Window([-1], [1], [0])
        return Window(dims, [sizes[dim] for dim in dims], [origins[dim] for dim in dims])

    def apply(
        self, function: Callable[..., Tensor], input: Tensor, *arguments: Any, **options: Any
    ) -> Tensor:
        """Calls a filter of thops."""
        image = torch.atleast_1d(input)
        return function(image, *arguments, origin=self.origin, dims=self.dims, **options).view(
            input.shape
        )
