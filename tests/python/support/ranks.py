"""What each rank runs for test_distributed.py. Every result is compared with one process's."""

import itertools
import os
import sys
import warnings

import pytest
import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import all_gather_tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.utils._python_dispatch import TorchDispatchMode

import thops
from support import DTYPES, NAN, assert_same, assert_same_numbers, make
from support.operators import OPERATORS, as_tuple


class Traffic(TorchDispatchMode):
    """The names and bytes of the collectives."""

    def __init__(self):
        super().__init__()
        self.sent = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented
        if ("c10d" in op.namespace or op.namespace == "_dtensor") and not op.__name__.startswith(
            ("wait", "_wrap")
        ):
            self.sent.append((op.__name__.split(".")[0], args[0].nbytes))
        return op(*args, **kwargs or {})


def spread(x, mesh, placements):
    return distribute_tensor(x.to(mesh.device_type), mesh, placements, src_data_rank=None)


def whole(x):
    """Neither gloo nor NCCL takes int16."""
    if x.dtype != torch.int16:
        return x.full_tensor()
    return x.int().full_tensor().short()


def check(call, x, mesh, placements, same=assert_same_numbers):
    """Returns the traffic."""
    sharded = spread(x, mesh, placements)
    with Traffic() as traffic:
        results = as_tuple(call(sharded))
    for result, expected in zip(results, as_tuple(call(x.to(mesh.device_type))), strict=True):
        note = f"{call} {x.shape} {x.dtype} {placements}"
        same(whole(result), expected, note)
    return traffic.sent


def all_placements(mesh, rank):
    return list(itertools.product([*map(Shard, range(rank)), Replicate()], repeat=mesh.ndim))


def batch_dims_stay_local(mesh):
    for op, rows in itertools.product(OPERATORS, (1, 5)):
        x = make((rows, 2, 5, 6), torch.float32)
        assert check(op, x, mesh, [Shard(0)] * mesh.ndim) == [], op
        with torch.inference_mode():
            check(op, x, mesh, [Shard(0)] * mesh.ndim)
    x = spread(make((4, 4, 4), torch.float32), mesh, [Shard(0)] * mesh.ndim)
    for dims, dim in [((1, 0, 2), 1), ((1, 2, 0), 2), ((0, 2, 1), 0)]:
        assert thops.permute(x, dims).placements == (Shard(dim),) * mesh.ndim
    out = spread(torch.zeros(4, 4, 4), mesh, [Shard(1)] * mesh.ndim)
    assert_same(thops.transpose(x, 0, 2, out=out).full_tensor(), x.full_tensor().transpose(0, 2))


def any_placement_gives_the_same_bits(mesh):
    x = make((3, 5, 7), torch.float32, "few")
    for op, placements in itertools.product(
        OPERATORS, all_placements(mesh, 3)[:: mesh.ndim + (mesh.ndim > 1)]
    ):
        check(op, x, mesh, placements)
    for call in [
        lambda t: thops.unique(t, True, True, True, size=9),
        lambda t: thops.unique(t, return_inverse=True, dim=1),
        lambda t: thops.histogram(t, [-1, 0, 2], dim=2, weight=t),
        lambda t: thops.bincount(thops.argsort(t)[0, :, 0].abs()),
    ]:
        check(call, x, mesh, [Shard(1)] * mesh.ndim)
    for dims in [(0,), (1,), (0, 2), None]:
        check(lambda t, dims=dims: thops.sum(t, dims), x, mesh, [Shard(1)] * mesh.ndim)
    for size in [(3,), (3, 3), (3, 3, 3)]:
        check(lambda t, size=size: thops.median_filter(t, size), x, mesh, [Shard(1)] * mesh.ndim)
    partial = DTensor.from_local(x.round().to(mesh.device_type), mesh, [Partial()] * mesh.ndim)
    assert_same(
        thops.median(partial, 1).values.full_tensor() + 0,
        thops.median(x.round() * mesh.size(), 1).values + 0,
    )


def gradients_match(mesh):
    x = make((5, 2, 5, 6), torch.float64)
    calls = [op for op in OPERATORS if op.derivatives > 0]
    calls += [lambda t, f=f: (f(t),) for f in (thops.median, thops.min, thops.max, thops.var)]
    calls += [lambda t: (thops.max(t - t.detach() + t.detach().sign()),)]  # among ties
    calls += [lambda t: (thops.quantile(t, [0.2, 0.6], (0, 3)),)]
    for call, dim in itertools.product(calls, (0, 3)):
        plain, sharded = (
            x.clone().requires_grad_(),
            spread(x, mesh, [Shard(dim)] * mesh.ndim).requires_grad_(),
        )
        result = call(sharded)[0].full_tensor()
        result.square().sum().backward()
        call(plain)[0].square().sum().backward()
        torch.testing.assert_close(result, call(x)[0], check_device=False, msg=f"{call} {dim}")
        torch.testing.assert_close(
            sharded.grad.full_tensor(), plain.grad, check_device=False, msg=f"{call} {dim}"
        )
    for op in (op for op in OPERATORS if op.derivatives > 0):
        sharded = spread(x, mesh, [Shard(0)] * mesh.ndim).requires_grad_()
        with Traffic() as traffic:
            result = op(sharded)[0]
            (gradient,) = torch.autograd.grad(result, sharded, result)
        assert (traffic.sent, gradient.placements) == ([], sharded.placements), op
    weight = make((3, 3), torch.float64).requires_grad_()
    shared = spread(weight.detach(), mesh, [Replicate()] * mesh.ndim).requires_grad_()
    thops.correlate(spread(x, mesh, [Shard(0)] * mesh.ndim), shared).full_tensor().sum().backward()
    assert_same(
        shared.grad.full_tensor(), torch.autograd.grad(thops.correlate(x, weight).sum(), weight)[0]
    )


def selection_gathers_nothing(mesh):
    along = [Shard(1)] * mesh.ndim
    cases = [(dtype, "special", 23) for dtype in DTYPES] + [
        (torch.float32, kind, n) for kind in ("random", "half_zero") for n in (1, 2, 301)
    ]
    for seed, (dtype, kind, length) in enumerate(cases):
        x = make((3, length), dtype, kind, seed)
        if dtype.is_floating_point:
            x[0] = x[0].nan_to_num(-0.0, float("inf"), float("-inf"))
            x[1] = NAN if seed % 2 == 0 else x[1]
        how = ["linear", "lower", "higher", "midpoint", "nearest"][seed % 5]
        sent = check(
            lambda t, k=1 + seed % length: (
                *thops.median(t, 1),
                *thops.nanmedian(t, -1, True),
                *thops.kthvalue(t, k),
            ),
            x,
            mesh,
            along,
            assert_same,
        )
        sent += check(
            lambda t, how=how: (
                thops.quantile(t, [0, 0.25, 0.77], 1, interpolation=how),
                thops.nanquantile(t, 0.3, 1, True),
            ),
            x,
            mesh,
            along,
        )
        assert {name for name, _ in sent} == {"all_reduce"}
    x = make((5, 3, 7), torch.float16, "few")
    for placements in all_placements(mesh, 3)[:: mesh.ndim + (mesh.ndim > 1)]:
        sent = check(
            lambda t: (
                thops.median(t),
                *thops.kthvalue(t, 2, 1, magnitude=True),
                *thops.median(t, (0, 2), True),
                thops.quantile(t, 0.9),
                thops.quantile(t, torch.tensor([0.1, 0.5], device=t.device), (1, 2)),
            ),
            x,
            mesh,
            placements,
        )
        assert {name for name, _ in sent} <= {"all_reduce"}
    check(lambda t: thops.median(t, 1), make((5000, 5), torch.int16), mesh, along)
    short, long = (
        check(lambda t: thops.median(t, 1), make((2, n), torch.float32), mesh, along)
        for n in (10, 100_000)
    )
    assert short == long != []


def lists_are_joined(mesh):
    x = make((12, 500), torch.float32)
    for library in (thops, torch.ops.thops):
        check(
            lambda t, library=library: library.topk([t, t * 2], 5, magnitude=True),
            x,
            mesh,
            [Shard(0)] + [Replicate()] * (mesh.ndim - 1),
        )


def hashing_gathers_nothing(mesh):
    rows = [Shard(0)] * mesh.ndim
    for shape in [
        (0,),
        (4, 0),
        (1,),
        (3, 100),
        (1, 5000),
        (4096,),
        (4097,),
        (5, 1024),
        (7, 3001),
        (300_001,),
    ]:
        x = make(shape, torch.int16 if len(shape) == 2 else torch.uint8)
        sent = check(
            lambda t: (thops.blake3(t), thops.blake3(t, key=bytes(32), length=70)), x, mesh, rows
        )
        assert all(name == "all_reduce" and size < 6000 for name, size in sent)
    state = {
        "w": make((33, 700), torch.float32),
        "b": make((3,), torch.bfloat16),
        "t": make((9, 8), torch.int64),
        "step": torch.tensor(3),
        "r": torch.ones(5),
    }
    placements = {"w": rows, "b": rows, "t": [Shard(1)] * mesh.ndim, "r": [Replicate()] * mesh.ndim}
    names = sorted(state, reverse=dist.get_rank() % 2 == 1)
    sharded = {
        name: spread(state[name], mesh, placements[name]) if name in placements else state[name]
        for name in names
    }
    assert thops.fingerprint(sharded) == thops.fingerprint(state)
    assert thops.differences(sharded, state | {"b": -state["b"]}) == [(("b",), "content")]
    with Traffic() as traffic:
        thops.fingerprint([sharded["w"], sharded["b"]])
    assert [name for name, _ in traffic.sent] == ["all_reduce"] * mesh.ndim


def fused_inputs_broadcast(mesh):
    fused = thops.fuse("x, k, row, column -> x * row + column * k, row + 1, column")
    x, row, column = (
        make(shape, torch.float32).to(mesh.device_type) for shape in [(5, 3), (3,), (5, 1)]
    )
    for dim in (0, 1):
        arguments = (
            spread(x, mesh, [Shard(dim)] * mesh.ndim),
            2,
            row,
            spread(column, mesh, [Shard(0)] * mesh.ndim),
        )
        assert_same([part.full_tensor() for part in fused(*arguments)], fused(x, 2, row, column))


def every_rank_gets_the_error(mesh):
    x = spread(make((1, 3), torch.float32), mesh, [Shard(0)] * mesh.ndim)
    for call, error, message in [
        (lambda: thops.kthvalue(x, 2, 0), RuntimeError, "k is 2"),
        (lambda: thops.quantile(x, 1.5, 0), RuntimeError, "q is 1.5"),
        (lambda: thops.quantile(x, 0.5, interpolation="cubic"), RuntimeError, "interpolation"),
        (lambda: thops.median(x, -3), IndexError, "dim is -3"),
        (lambda: thops.blake3(x, key=b"short"), ValueError, "key has 5"),
        (
            lambda: thops.correlate(x, torch.ones(2, device=x.device, requires_grad=True)),
            RuntimeError,
            "must be a DTensor",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()


def compiles(mesh):
    def step(t):
        return thops.median(thops.gaussian_filter(t, [3], [1.0]), 1).values

    x = make((8, 5), torch.float32)
    result = torch.compile(step, fullgraph=True, backend="aot_eager")(
        spread(x, mesh, [Shard(0)] * mesh.ndim)
    )
    assert_same(result.full_tensor(), step(x))


CHECKS = [
    batch_dims_stay_local,
    any_placement_gives_the_same_bits,
    gradients_match,
    selection_gathers_nothing,
    lists_are_joined,
    hashing_gathers_nothing,
    fused_inputs_broadcast,
    every_rank_gets_the_error,
    compiles,
]


def gather_through_the_host():
    """DTensor's redistributions crash in torch when gloo is given CUDA tensors."""
    collectives = torch.ops._c10d_functional
    library = torch.library.Library("_c10d_functional", "IMPL")

    def through_host(collective):
        return lambda x, *rest: collectives.wait_tensor(collective(x.cpu(), *rest)).to(x.device)

    for name in ("all_gather_into_tensor", "reduce_scatter_tensor"):
        library.impl(name, through_host(getattr(collectives, name)), "CUDA")

    def reshard(x, gather_dim, shard_dim, mesh, mesh_dim):
        parts = all_gather_tensor(x, gather_dim, (mesh, mesh_dim))
        return parts.chunk(mesh.size(mesh_dim), shard_dim)[mesh.get_local_rank(mesh_dim)].clone()

    torch.distributed.tensor.placement_types.shard_dim_alltoall = reshard
    return library


def main(store, rank, device, *mesh_shape):
    warnings.simplefilter("ignore")
    shape = tuple(map(int, mesh_shape))
    ranks = torch.Size(shape).numel()
    shares_a_gpu = device == "cuda" and ranks > torch.cuda.device_count()  # which NCCL refuses
    backend = "gloo" if device == "cpu" or shares_a_gpu else "nccl"
    _kept_registered = gather_through_the_host() if shares_a_gpu else None
    dist.init_process_group(backend, f"file://{store}", rank=int(rank), world_size=ranks)
    mesh = init_device_mesh(device, shape)
    for run in CHECKS:
        run(mesh)
        print(run.__name__, flush=True)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
    # DTensor's caches can keep gloo's threads alive, and one that frees a tensor while Python shuts
    # down aborts the process.
    os._exit(0)
