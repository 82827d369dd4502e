"""What each operator does with DTensors. Importing this registers it.

These go through torch.library rather than DTensor's own table of strategies: that one cannot run
collectives, and caches by a key that leaves out `int[]` arguments.
"""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.distributed.tensor import DTensor, Replicate
from torch.utils import _pytree as pytree

from thops._catalog import REDUCTIONS
from thops._distributed import hashing, selection, shards
from thops._distributed.local import Labels, Rule, run_locally

_ops = torch.ops.thops
_MAX_SLICE_LENGTH = 2**32 - 1


class Call(SimpleNamespace):
    """The arguments by their names in the schema, with `x` for the first."""

    def __init__(self, op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        named = {each.name: each.default_value for each in op._schema.arguments}
        named |= dict(zip(named, args, strict=False)) | kwargs
        vars(self).update(named, op=op, args=args, kwargs=kwargs, x=args[0])

    def locally(self, inputs: Sequence[Labels], outputs: Sequence[Labels]) -> Any:
        return run_locally(self.op, self.args, self.kwargs, Rule(inputs, outputs))


Handler = Callable[[Call], Any]
_handled: set[Any] = set()


def _detached(x: DTensor) -> Tensor:
    return x.detach() if x.requires_grad else x


def _handles(*ops: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        def dispatch(cls: type, op: Any, types: object, args: Any, kwargs: Any) -> Any:
            # Autograd has had its turn.
            args, kwargs = pytree.tree_map_only(DTensor, _detached, (args, kwargs or {}))
            with torch.no_grad():
                return handler(Call(op, args, kwargs))

        for op in ops:
            torch.library.register_torch_dispatch(op, DTensor, dispatch)
        _handled.update(ops)
        return handler

    return register


def _reduced_dims(x: Tensor, dim: int | Sequence[int] | None) -> list[int]:
    """One that is out of range stays so, for the operator to report."""
    dims = [dim] if isinstance(dim, int) else dim or range(x.dim())
    return [each + x.dim() if each < 0 else each for each in dims]


def _labels(x: Tensor, whole: Sequence[int]) -> list[int | None]:
    return [None if dim in whole else dim for dim in range(x.dim())]


def _without_whole(labels: Labels) -> list[int | None]:
    return [label for label in labels if label is not None]


def _reduce(call: Call) -> Any:
    labels = _labels(call.x, _reduced_dims(call.x, getattr(call, "dim", None)))
    keepdim = getattr(call, "keepdim", call.op is _ops.topk.default)
    return call.locally(
        [labels], [labels if keepdim else _without_whole(labels)] * len(call.op._schema.returns)
    )


def spread_slices(x: Tensor, dims: Sequence[int]) -> selection.SpreadSlices | None:
    """None if the slices are whole on each rank, or if the operator is going to refuse them."""
    if not isinstance(x, DTensor) or not shards.mesh_dims_along(x, dims):
        return None
    if not 0 < torch.Size(x.size(dim) for dim in dims).numel() <= _MAX_SLICE_LENGTH:
        return None
    _ops.median.dim(x.to_local().new_empty(0, 1), 1)  # checks the dtype
    return selection.SpreadSlices(x, dims)


@_handles(_ops.median.dim, _ops.nanmedian.dim, _ops.kthvalue.default)
def _select(call: Call) -> Any:
    slices = spread_slices(call.x, _reduced_dims(call.x, call.dim))
    k = getattr(call, "k", None)
    if slices is None or not (k is None or 1 <= k <= slices.length):
        return _reduce(call)
    return selection.select(slices, k, call.op is _ops.nanmedian.dim, call.keepdim)


def checked_fractions(
    x: DTensor, q: Tensor | Sequence[float], interpolation: str, ignore_nan: bool
) -> Tensor:
    q = q.full_tensor() if isinstance(q, DTensor) else q
    empty = x.to_local().new_empty(0, 1)
    operator = _ops.nanquantile if ignore_nan else _ops.quantile
    operator(empty, q, 1, interpolation=interpolation)
    return torch.as_tensor(q, dtype=torch.float64, device=empty.device).reshape(-1)


@_handles(_ops._quantile.default)
def _quantile(call: Call) -> Any:
    dims = _reduced_dims(call.x, call.dim)
    slices = spread_slices(call.x, dims)
    if slices is None:
        labels = _labels(call.x, dims)
        return call.locally([labels], [[None, *_without_whole(labels)]] * 5)
    fractions = checked_fractions(
        call.x, call.q_list if call.q is None else call.q, call.interpolation, call.ignore_nan
    )
    parts = selection.quantiles(
        slices, fractions, call.interpolation, call.ignore_nan, call.with_positions
    )
    return tuple(map(slices.result, parts))


_PLAIN_FORMS = {
    _ops._median_of.default: _ops.median.dim,
    _ops._nanmedian_of.default: _ops.nanmedian.dim,
    _ops._kthvalue_of.default: _ops.kthvalue.default,
    _ops._topk_of.default: _ops.topk.default,
    _ops._quantile_of.default: _ops._quantile.default,
}


@_handles(*_PLAIN_FORMS)
def _select_from_pieces(call: Call) -> Any:
    pieces = call.pieces
    x = pieces[0] if len(pieces) == 1 else torch.cat([each.reshape(-1) for each in pieces])
    return _PLAIN_FORMS[call.op](x.abs() if call.magnitude and x.is_signed() else x, *call.args[2:])


@_handles(
    _ops.sort.default,
    _ops.argsort.default,
    _ops.cumsum.default,
    _ops.cumprod.default,
    _ops.cummax.default,
    _ops.cummin.default,
    _ops._sum_to_owners.default,
    _ops.softmax.default,
    _ops.log_softmax.default,
)
def _along(call: Call) -> Any:
    labels = _labels(call.x, _reduced_dims(call.x, call.dim))
    return call.locally([labels] * 2, [labels] * len(call.op._schema.returns))


@_handles(_ops._matmul.default)
def _matmul(call: Call) -> Any:
    """The inner dim stays whole, or the bits would depend on the number of ranks."""
    batch = range(call.x.dim() - 2)
    row, column = len(batch), len(batch) + 1
    left, right = (
        [None if own.size(dim) == 1 != other.size(dim) else dim for dim in batch]
        for own, other in ((call.x, call.right), (call.right, call.x))
    )
    return call.locally([[*left, row, None], [*right, None, column]], [[*batch, row, column]])


@_handles(_ops._distinct.default)
def _distinct(call: Call) -> Any:
    rank = call.x.dim() if call.with_inverse and call.dim is None else 1
    return call.locally([], [[None], [None] * rank, [None], [None], []])


@_handles(_ops.histogram.default, _ops.histogram.edges, _ops._count_indices.default)
def _histogram(call: Call) -> Any:
    labels = _labels(call.x, _reduced_dims(call.x, getattr(call, "dim", -1)))
    totals = [*_without_whole(labels), None]
    if call.op is _ops._count_indices.default:
        return call.locally([labels] * 2, [totals])
    if call.op is _ops.histogram.edges:
        return call.locally([labels, [None], labels], [totals, [None]])
    return call.locally([labels] * 2, [totals, totals if call.range is None else [None]])


@_handles(_ops._plan_groups.default)
def _plan_groups(call: Call) -> Any:
    return call.locally([], [[None], [None]])


@_handles(
    _ops._total_groups.default,
    _ops._spread_groups.default,
    _ops._pick_groups.default,
    _ops._group_quantiles.default,
)
def _by_groups(call: Call) -> Any:
    labels = _labels(call.x, [call.dim])
    groups: list[Labels] = [
        [None] for each in (call.index, call.order, call.offsets) if each is not None
    ]
    if call.op is _ops._group_quantiles.default:
        return call.locally([labels], [[None, *labels]] * 4)
    if call.op is _ops._pick_groups.default:
        return call.locally([labels], [labels, labels if call.with_positions else [None]])
    return call.locally([labels, *groups, labels], [labels])


@_handles(_ops.permute.default)
def _permute(call: Call) -> Any:
    return call.locally([_labels(call.x, [])], [_reduced_dims(call.x, call.dims)])


@_handles(_ops._permute_into.default)
def _permute_into(call: Call) -> None:
    result = _ops.permute.default(call.x, call.dims)
    if not isinstance(result, DTensor) or not isinstance(call.out, DTensor):
        raise RuntimeError(
            "thops::permute(): only one of input and out is a DTensor, but both must be"
        )
    call.out.copy_(result)


def _filter(call: Call, whole_dims: int, images: int) -> Any:
    labels = _labels(call.x, range(call.x.dim() - whole_dims, call.x.dim()))
    return call.locally([labels] * images, [labels])


@_handles(_ops._linear_filter.default)
def _linear_filter(call: Call) -> Any:
    weights = [each for each in (call.first, call.second, call.third) if each is not None]
    if not call.is_dense and weights and weights[0].dim() == 2:  # they have a row for each sample
        labels = _labels(call.x, range(call.x.dim() - len(weights), call.x.dim()))
        return call.locally([labels, *[[0, None]] * len(weights)], [labels])
    return _filter(call, sum(weight.dim() for weight in weights) or len(call.window), 1)


@_handles(_ops._rank_filter.default, _ops._structured_extremum.default)
def _rank_filter(call: Call) -> Any:
    return _filter(call, len(call.window), 1)


@_handles(_ops._window_sources.default, _ops._move_along_sources.default)
def _rank_gradient(call: Call) -> Any:
    return _filter(call, len(call.window), 2)


@_handles(_ops._regions.default)
def _regions(call: Call) -> Any:
    labels = _labels(call.x, range(call.x.dim() - call.ndim, call.x.dim()))
    return call.locally([labels], [labels, _without_whole(labels) + [None] * call.fills])


@_handles(_ops._distances.default)
def _distances(call: Call) -> Any:
    labels = _labels(call.x, range(call.x.dim() - call.ndim, call.x.dim()))
    return call.locally([labels], [labels, labels])


@_handles(_ops._bilateral.default)
def _bilateral_filter(call: Call) -> Any:
    return _filter(call, len(call.window) + 1, 1 if call.vector is None else 2)


@_handles(_ops._gaussian_weights.default)
def _gaussian_weights(call: Call) -> Any:
    return call.locally([], [[None] * (call.x.dim() + 1)])


@_handles(_ops._weight_gradient.default)
def _weight_gradient(call: Call) -> Any:
    """Partial sums would be cheaper, but their bits would depend on the number of ranks."""
    return call.locally([], [[None] * len(call.size)])


@_handles(_ops.blake3.default)
def _blake3(call: Call) -> Any:
    dims = _reduced_dims(call.x, call.dim)
    if dims != list(range(call.x.dim())) or not shards.mesh_dims_along(call.x, [0]):
        labels = _labels(call.x, dims)
        return call.locally([labels], [[*_without_whole(labels), None]])
    mode = {"key": call.key, "context": call.context}
    _ops.blake3.default(
        call.x.to_local().new_empty(0, 1), 1, length=call.length, **mode
    )  # checks them
    digest = hashing.digest(shards.with_plain_shards(call.x, [0]), mode, call.length)
    return shards.assemble(
        digest, call.x.device_mesh, [Replicate()] * call.x.device_mesh.ndim, digest.shape
    )


@_handles(_ops._digests.default)
def _digests(call: Call) -> Tensor:
    return hashing.digests(call.tensors)


@_handles(_ops.fused.default)
def _fused(call: Call) -> Any:
    """Dims count from the last, as they broadcast."""
    if _ops._has_slices(call.program):
        arguments = (call.program, call.inputs, call.numbers, call.number_positions)
        return _ops.fused.dim(*arguments, -1, contract=call.contract)
    names, results = _ops._describe_program(call.program)
    positions = call.number_positions or range(len(call.inputs), len(names))
    tensors = dict(
        zip((i for i in range(len(names)) if i not in positions), call.inputs, strict=False)
    )
    stretched = {dim for x in call.inputs for dim in range(-x.dim(), 0) if x.size(dim) != 1}
    inputs = {
        i: [None if x.size(dim) == 1 and dim in stretched else dim for dim in range(-x.dim(), 0)]
        for i, x in tensors.items()
    }
    outputs = []
    for sources in results:
        own = [inputs[i] for i in sources if i in inputs]
        rank = max(map(len, own), default=0)
        outputs.append(
            [dim if any(dim in each for each in own) else None for dim in range(-rank, 0)]
        )
    return call.locally(list(inputs.values()), outputs)


@_handles(_ops._fused_slices.default)
def _fused_slices(call: Call) -> Any:
    """Dims that are added up stay whole, or the bits would depend on the number of ranks."""
    whole = functools.reduce(operator.or_, call.summed, call.dims)

    def labels(shape: Sequence[int]) -> Labels:
        dims = range(-len(shape), 0)
        return [None if whole >> ~dim & 1 or shape[dim] != call.shape[dim] else dim for dim in dims]

    def on_shards(program: str, inputs: Sequence[Tensor], *rest: Any) -> Any:
        shape = list(call.shape)
        for x, own in zip(inputs, inputs_labels, strict=True):
            for dim in (label for label in own if label is not None):
                shape[dim] = x.size(dim)
        return call.op(program, inputs, *rest[:2], shape, *rest[3:])

    on_shards.name = call.op.name  # type: ignore[attr-defined]
    inputs_labels = [labels(x.shape) for x in call.inputs]
    results = len(_ops._describe_program(call.program)[1])
    return run_locally(
        on_shards, call.args, {}, Rule(inputs_labels, [labels(call.shape)] * results)
    )


@_handles(_ops._fused_into.default)
def _fused_into(call: Call) -> None:
    results = _ops.fused.default(
        call.program, call.inputs, call.numbers, call.number_positions, contract=call.contract
    )
    if not all(isinstance(each, DTensor) for each in (*results, *call.out)):
        raise RuntimeError("thops::fused(): only the inputs or out are DTensors, but both must be")
    for target, result in zip(call.out, results, strict=True):
        target.copy_(result)


def _composites() -> Iterator[Any]:
    for name in torch._C._dispatch_get_registrations_for_dispatch_key("CompositeImplicitAutograd"):
        namespace, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        if namespace == "thops":
            yield getattr(getattr(_ops, packet), overload or "default")


@_handles(*_composites())
def _decompose(call: Call) -> Any:
    """These arrive whole in inference mode, where autograd has not taken them apart."""
    return call.op.decompose(*call.args, **call.kwargs)


def _reductions_without_a_rule() -> list[Any]:
    packets = [getattr(_ops, row.name) for row in REDUCTIONS]
    overloads = [getattr(packet, name) for packet in packets for name in packet.overloads()]
    return [op for op in overloads if op not in _handled]


_handles(*_reductions_without_a_rule())(_reduce)
