"""Lets every operator take what torch's own take: NumPy's names and values, and 0-dim tensors."""

import functools
import inspect
from collections.abc import Callable, Iterator, ValuesView
from typing import Any, ParamSpec, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.fx import Proxy

_P = ParamSpec("_P")
_R = TypeVar("_R")

_PLAIN = {int, float, bool, str, bytes, type(None), torch.dtype, torch.memory_format}
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim", "x": "input", "a": "input"}
# The parameters that take tensors as they are, and the others that may hold several numbers
_TAKE_TENSORS = {"input", "out", "weight", "weights", "q", "sigma", "sigma_color", "sigma_space"}
_TAKE_TENSORS |= {
    "groups",
    "index",
    "source",
    "src",
    "bias",
    "target",
    "footprint",
    "structure",
    "mask",
    "other",
}
_TAKE_LISTS = {
    "bins",
    "range",
    "dim",
    "dims",
    "size",
    "q",
    "sigma",
    "sigma_space",
    "normalized_shape",
    "origin",
    "order",
    "sampling",
}


class ArgumentTypeError(TypeError, RuntimeError):
    """Programs may catch it as either: torch's functions raise one, and torch.ops the other."""


def _is_plain(name: str, value: Any) -> bool:
    """Whether a list or a tensor needs no conversion."""
    if type(value) not in (tuple, list, torch.Size):
        return isinstance(value, Tensor) and name in _TAKE_TENSORS
    for each in value:  # noqa: SIM110 (a generator would take as long as a small operator)
        if type(each) not in _PLAIN:
            return False
    return True


def _is_numpy(value: object) -> bool:
    kind = type(value)
    return not isinstance(value, Tensor) and hasattr(kind, "__array__") and hasattr(kind, "tolist")


def _is_followed(tensor: Tensor) -> bool:
    dual = forward_ad.unpack_dual(tensor)
    has_tangent = dual.tangent is not None
    return has_tangent or (tensor.requires_grad and torch.is_grad_enabled())


def _as_numbers(op: str, name: str, value: Any) -> Any:
    if isinstance(value, Tensor) and _is_followed(value):
        raise RuntimeError(
            f"thops::{op}(): {name} requires a gradient, but cannot have one. Detach it"
        )
    if isinstance(value, Tensor) or _is_numpy(value):
        value = value.tolist()
        is_lone = name not in _TAKE_LISTS and isinstance(value, list) and len(value) == 1
        return value[0] if is_lone else value
    if isinstance(value, (tuple, list, range)):
        return [each if type(each) in _PLAIN else _as_numbers(op, name, each) for each in value]
    return value


def as_tensor(numbers: Any, like: Tensor) -> Tensor:
    """A number, or a list of numbers and 0-dim tensors, as float64 on the device of `like`."""
    if isinstance(numbers, Tensor):
        return numbers.to(like.device, torch.float64)
    if isinstance(numbers, (tuple, list)):
        return torch.stack([as_tensor(each, like).reshape(()) for each in numbers])
    return torch.full((), numbers, dtype=torch.float64, device=like.device)


def _as_weight(weight: Any, device: torch.device) -> Any:
    if _is_numpy(weight):
        weight = weight.tolist()
    elif not isinstance(weight, list):
        return weight
    return torch.tensor(weight, dtype=torch.float64, device="cpu").to(device)


def _converted(op: str, name: str, value: Any, input: Tensor) -> Any:
    if name == "dim" and op in ("min", "max") and isinstance(value, Tensor):
        raise ArgumentTypeError(
            f"thops::{op}(): dim must be an int; for two tensors use torch.{op}imum"
        )
    if name == "bins" and isinstance(value, Tensor) and value.dim() > 0:
        return value
    if name not in _TAKE_TENSORS or (op, name) == ("quantile_filter", "q"):
        return _as_numbers(op, name, value)
    if name in ("input", "other", "out") or isinstance(value, Tensor):
        return value
    if name == "footprint":
        return _as_weight(value, torch.device("cpu"))
    if name in ("weight", "bias", "structure") or op == "bincount":
        return _as_weight(value, input.device)
    if name in ("groups", "index", "source", "src", "target"):
        return torch.tensor(value, device=input.device) if _is_numpy(value) else value
    if name == "weights":
        return (
            [_as_weight(each, input.device) for each in value]
            if hasattr(value, "__iter__")
            else value
        )
    tensors = (
        [v for v in value if isinstance(v, Tensor)] if isinstance(value, (tuple, list)) else []
    )
    if not tensors:
        return _as_numbers(op, name, value)
    return as_tensor(value, input if name == "q" else tensors[0])


def _is_tensor(value: object) -> bool:
    return isinstance(value, Tensor) or hasattr(value, "__torch_function__")


def _checked_tensors(op: str, values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError(f"thops::{op}(): input is an empty list, but must have a tensor")
    for value in values:
        if not _is_tensor(value):
            raise ArgumentTypeError(
                f"thops::{op}(): input is a list with a {type(value).__name__} in it, "
                "but must be a tensor or a list of tensors"
            )
    return values


def find_proxy(values: Any) -> Proxy | None:
    """The first of torch.fx's stand-ins among the values, or in a list among them."""
    for value in values:
        for each in value if isinstance(value, (tuple, list)) else (value,):
            if isinstance(each, Proxy):
                return each
    return None


def _as_node(proxy: Proxy, function: Any, args: Any, kwargs: dict[str, Any]) -> Proxy:
    def node(target: Any, args: Any, kwargs: dict[str, Any]) -> Proxy:
        made: Proxy = proxy.tracer.create_proxy("call_function", target, args, kwargs)
        return made

    def storable(value: Any) -> Any:
        if isinstance(value, (bytes, bytearray)):
            return node(bytes, (list(value),), {})
        return value.tolist() if _is_numpy(value) else value

    return node(function, tuple(map(storable, args)), {k: storable(v) for k, v in kwargs.items()})


def explain_mismatch(op: str, error: RuntimeError) -> None:
    """Raises TypeError if the arguments did not fit a schema, which torch reports at length."""
    message = str(error)
    if "\nDeclaration: " in message:
        cause = message.splitlines()[0].partition("() ")[2].replace("'self'", "'input'")
        raise ArgumentTypeError(f"thops::{op}(): {cause}") from None


def public_operator(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """The function then sees plain values, and is one node for ``torch.fx``."""
    op = function.__name__
    names = tuple(inspect.signature(function).parameters)
    later_names = names[1:]
    takes_several = "magnitude" in names

    def renamed(kwargs: dict[str, Any]) -> dict[str, Any]:
        own = {}
        for given, value in kwargs.items():
            name = _NUMPY_NAMES.get(given, given)
            if name in own:
                raise TypeError(f"thops::{op}(): got {name} under two names, but takes one")
            own[name if name in names else given] = value
        return own

    def call(*args: Any, **kwargs: Any) -> Any:
        is_plain = len(args) > 0 and type(args[0]) is Tensor
        for name, value in zip(later_names, args[1:]):  # noqa: B905
            is_plain = is_plain and (type(value) in _PLAIN or _is_plain(name, value))
        for name, value in kwargs.items():
            is_plain = is_plain and (type(value) in _PLAIN or _is_plain(name, value))
            is_plain = is_plain and name not in _NUMPY_NAMES
        if not is_plain:
            if (proxy := find_proxy((*args, *kwargs.values()))) is not None:
                return _as_node(proxy, call, args, kwargs)
            kwargs = renamed(kwargs)
            input: Any = args[0] if args else kwargs.get(names[0])
            if takes_several and isinstance(input, (list, tuple, Iterator, ValuesView)):
                tensors = _checked_tensors(op, list(input))
                args, kwargs = (
                    ((tensors, *args[1:]), kwargs) if args else ((), kwargs | {"input": tensors})
                )
                input = tensors[0]
            elif not _is_tensor(input):
                raise ArgumentTypeError(
                    f"thops::{op}(): input is a {type(input).__name__}, but must be a tensor"
                )
            known = [_converted(op, name, value, input) for name, value in zip(names, args)]  # noqa: B905
            args = (*known, *args[len(names) :])
            kwargs = {name: _converted(op, name, value, input) for name, value in kwargs.items()}
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            explain_mismatch(op, error)
            raise

    # torch.compile limits the graphs of one code object, so each operator gets its own.
    call.__code__ = call.__code__.replace(co_name=op)
    return functools.wraps(function)(call)
