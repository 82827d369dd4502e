"""One row per operator. Each gets the whole contract from test_reliability.py, and DTensor's part
of it from test_distributed.py; a reduction's or a filter's row comes from thops/_catalog.py."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

import thops
from support import DTYPES, FLOATS, assert_same, assert_same_numbers, make
from support.families import FILTERS, REDUCTIONS
from support.footprints import draw_window
from support.windows import BORDERS

KEY = bytes(range(32))
SUMMABLE = [*FLOATS, torch.uint8, torch.int8, torch.int16, torch.int32]


@dataclass
class Operator:
    name: str
    call: Callable  # of a tensor of 3 dims or more; treats its first dim as a batch
    schema_call: Callable  # to the overload and its arguments, for opcheck
    draw: Callable  # from a random.Random and an input to another call, with random arguments
    dtypes: list
    derivatives: int = 2  # the orders that are checked
    computes: bool = True  # rather than copying elements, so that any NaN will do

    def __call__(self, x):
        return as_tuple(self.call(x))

    def __str__(self):
        return self.name

    def assert_same(self, actual, expected, note=""):
        for a, e in zip(actual, expected, strict=True):
            (assert_same_numbers if self.computes else assert_same)(a.detach(), e.detach(), note)


def as_tuple(result):
    return (result,) if isinstance(result, torch.Tensor) else tuple(result)


def of_reduction(row):
    def draw(random, x):
        dim, keepdim = random.randrange(-x.dim(), x.dim()), random.random() < 0.5
        function = getattr(thops, row.name)
        if row.name in ("kthvalue", "topk"):
            k = random.choice([1, x.size(dim), random.randint(1, x.size(dim))])
            return lambda t: function(t, k, dim, keepdim)
        if "quantile" in row.name:
            q = [random.random() for _ in range(random.choice([1, 1, 3, 9]))]
            how = random.choice(["linear", "lower", "higher", "midpoint", "nearest"])
            return lambda t: function(t, q, dim, keepdim, interpolation=how)
        return lambda t: row(t, dim, keepdim)

    return Operator(
        row.name,
        lambda x: row(x, -1),
        lambda x: (row.operator, row.operator_arguments(x, 1)),
        draw,
        DTYPES if row.takes_integers else FLOATS,
        2 * row.has_gradient,
        computes=row.empty_error is None or "quantile" in row.name,
    )


def of_filter(row):
    is_rank, is_bilateral = row.kind == "rank", row.kind == "bilateral"

    def draw(random, x):
        sides = [2, 3, 3, 5, 5, 7, 8, 11]
        size = (
            [random.choice(sides)] * 2
            if random.random() < 0.5
            else random.choices(sides[:5], k=random.randint(1, 3))
        )
        size = [size[0] + 2] if len(size) == 1 else size[: x.dim() - is_bilateral]
        border = random.choice(BORDERS)
        return lambda t: row(t, size, border=border, value=1)

    return Operator(
        row.name,
        row,
        lambda x: (getattr(ops, row.name).default, (x, *row.arguments_for(x, [3, 4]))),
        draw,
        DTYPES if is_rank else [*FLOATS, torch.uint8] if is_bilateral else SUMMABLE,
        1 if is_bilateral else 2,
        computes=not is_rank,
    )


CROSS = thops.disk(1)


def with_footprint(name, *arguments, dtypes=DTYPES, computes=False, **options):
    """Its draws have every keyword of a window."""
    function = getattr(thops, name.split()[0])

    def draw(random, x):
        window = draw_window(random, random.randint(1, 3), (1, 2, 3, 4, 7))
        dims = random.choice([None, random.sample(range(x.dim()), len(window.size))])
        return lambda t: function(t, window.size, *arguments, dims=dims, **window.keywords)

    packet = getattr(ops, function.__name__)
    overload = packet.options if "options" in packet.overloads() else packet.default
    return Operator(
        name,
        lambda x: function(x, None, *arguments, footprint=CROSS, **options),
        lambda x: (overload, (x, None, *arguments), {"footprint": CROSS, **options}),
        draw,
        dtypes,
        computes=computes,
    )


def on_regions(name):
    function = getattr(thops, name)

    def draw(random, x):
        ndim, is_mask = random.randint(1, 3), random.random() < 0.7
        options = {"connectivity": random.randint(1, ndim)}
        if name == "distance_transform":
            sampling = random.choice([None, [random.uniform(0.1, 3) for _ in range(ndim)]])
            options = {"sampling": sampling, "return_indices": random.random() < 0.5}
        return lambda t: function(t > 0 if is_mask else t, ndim, **options)

    return Operator(
        name,
        lambda x: function(x.masked_fill(x <= 0, 0)),
        lambda x: (getattr(ops, name).default, (x,)),
        draw,
        DTYPES,
        0,
    )


def along(name, draw_options, **properties):
    function = getattr(thops, name)

    def draw(random, x):
        dim = random.randrange(-x.dim(), x.dim())
        options = {option: random.random() < 0.4 for option in draw_options}
        return lambda t: function(t, dim, **options)

    return Operator(
        name,
        lambda x: function(x, -1),
        lambda x: (getattr(ops, name).default, (x, 1)),
        draw,
        DTYPES,
        **properties,
    )


def draw_histogram(random, x):
    dim, ends = random.choice([None, *range(x.dim())]), random.choice([None, (-1, 2.5)])
    bins = random.choice([1, 10, 300 if dim is None else 3])
    if random.random() < 0.3:
        return lambda t: thops.histogram(t, bins, range=ends, dim=dim, weight=t)
    return lambda t: thops.histogram(t, bins, range=ends, dim=dim)


def thirds(x, dim=-1):
    return torch.arange(x.size(dim), device=x.device) % 3


def draw_groups(random, x):
    """A dim, a number of groups, and a function that gives an index for a tensor like x."""
    dim = random.randrange(x.dim())
    count = random.choice([1, 3, 20, x.size(dim)])
    shares = torch.rand(x.size(dim), generator=torch.Generator().manual_seed(random.randrange(99)))
    index = (count * shares ** random.choice([1, 8])).long()
    return dim, count, lambda t: index.to(t.device)


def draw_group_reduce(random, x):
    dim, count, index = draw_groups(random, x)
    names = ["sum", "min", "max", "argmin", "argmax", "count", "median", "mode"]
    reduce = random.choice(names + ["mean", "var", "std"] * x.is_floating_point())
    return lambda t: thops.group_reduce(t, index(t), reduce, dim, count=count)


def draw_group_quantile(random, x):
    dim, count, index = draw_groups(random, x)
    q = [random.random() for _ in range(random.choice([1, 3]))]
    return lambda t: thops.group_quantile(t, index(t), q, dim, count=count)


def draw_group_softmax(random, x):
    dim, count, index = draw_groups(random, x)
    return lambda t: thops.group_softmax(t, index(t), dim, count=count)


def draw_index_add(random, x):
    dim, count, index = draw_groups(random, x)
    return lambda t: thops.index_add(t, dim, index(t) * x.size(dim) // count, t)


def draw_scatter(name, random, x):
    dim = random.randrange(x.dim())
    index = make(x.shape, torch.int64, random.choice(["random", "few"])) % x.size(dim)
    names = ["sum", "prod", "amax", "amin"] + ["mean"] * (x.dtype != torch.bool)
    reduce = [random.choice(names)] * (name == "scatter_reduce")
    options = {"include_self": random.random() < 0.5} if reduce else {}
    return lambda t: getattr(thops, name)(t, dim, index.to(t.device), t, *reduce, **options)


def draw_permutation(random, x):
    dims = random.sample(range(x.dim()), x.dim())
    return lambda t: thops.permute(t, dims)


def draw_transposition(random, x):
    dims = random.choices(range(x.dim()), k=2)
    return lambda t: thops.transpose(t, *dims)


def draw_hash(random, x):
    dim, length = random.choice([None, *range(x.dim())]), random.choice([32, 32, 5, 100])
    mode = random.choice([{}, {"key": random.randbytes(32)}, {"context": "random"}])
    return lambda t: thops.blake3(t, dim, length=length, **mode)


BLEND = thops.fuse("x, k, y -> t = x * y + k; where(t > 1, sqrt(t), t / 3), x < y")


def draw_fusion(random, x):
    k, dim = random.random(), random.randrange(x.dim())
    return lambda t: BLEND(t, k, t.narrow(dim, 0, 1))


STANDARDISE = thops.fuse("x, w -> (x - mean(x)) * rsqrt(var(x) + 1) * w, logsumexp(x)")


def draw_fused_reductions(random, x):
    dim, shared = random.randrange(x.dim()), random.randrange(x.dim())
    return lambda t: STANDARDISE(t, t.narrow(shared, 0, 1), dim=dim)


def ramp(x, shape):
    """Made on the CPU, so that both devices get the same bits."""
    return torch.linspace(-1, 2, torch.Size(shape).numel()).view(shape).to(x.device, x.dtype)


def softmax_operator(name):
    function = getattr(thops, name)

    def draw(random, x):
        return partial(function, dim=random.randrange(x.dim()))

    return Operator(name, function, lambda x: (getattr(ops, name).default, (x, [1])), draw, FLOATS)


def norm_operator(name):
    function = getattr(thops, name)

    def draw(random, x):
        shape = x.shape[random.randrange(x.dim()) :]
        return lambda t: function(t, shape, ramp(t, shape))

    return Operator(
        name,
        lambda x: function(x, x.shape[-1:], thirds(x).to(x.dtype)),
        lambda x: (getattr(ops, name).default, (x, x.shape[1:], ramp(x, x.shape[1:]))),
        draw,
        FLOATS,
    )


def losses(x, **options):
    """Along the last dim, for any batch."""
    target = torch.zeros_like(thops.argmax(x, -1))
    return thops.cross_entropy(x.movedim(-1, 1), target, reduction="none", **options)


def draw_cross_entropy(random, x):
    smoothing = random.choice([0, 0.1])
    return lambda t: losses(t[None], label_smoothing=smoothing)


def draw_matmul(random, x):
    first, second = random.sample(range(x.dim()), 2)
    columns = random.choice([1, 5, 40])

    def call(t):
        matrices = t.movedim((first, second), (-2, -1))
        return thops.matmul(matrices, matrices.mT[..., :columns])

    return call


ops = torch.ops.thops
OPERATORS = [
    *map(of_reduction, REDUCTIONS),
    *map(of_filter, FILTERS),
    with_footprint("median_filter in a footprint", border="ignore"),
    with_footprint("box_filter with gaps", dtypes=SUMMABLE, computes=True, ignore_nan=True),
    with_footprint("quantile_filter", 0.3, computes=True, border="ignore", ignore_nan=True),
    *map(with_footprint, ["mode_filter", "erosion", "dilation", "opening", "closing"]),
    *(with_footprint(name, computes=True) for name in ["top_hat", "black_hat"]),
    *map(on_regions, ["label", "fill_holes", "distance_transform"]),
    along("sort", ["descending"], computes=False),
    along("argsort", ["descending"], derivatives=0),
    along("cumsum", ["reverse", "exclusive"]),
    along("cumprod", ["reverse", "exclusive"]),
    along("cummax", [], computes=False),
    along("cummin", [], computes=False),
    Operator(
        "histogram",
        lambda x: thops.histogram(x, 7, dim=-1),
        lambda x: (ops.histogram.default, (x, 5)),
        draw_histogram,
        DTYPES,
        0,
    ),
    Operator(
        "group_reduce",
        lambda x: thops.group_reduce(x, thirds(x), "sum", -1, count=3),
        lambda x: (ops.group_reduce.default, (x, thirds(x), "median", 2), {"count": 3}),
        draw_group_reduce,
        DTYPES,
    ),
    Operator(
        "group_quantile",
        lambda x: thops.group_quantile(x, thirds(x), 0.3, -1, count=3),
        lambda x: (ops.group_quantile.list, (x, thirds(x), [0.3, 0.9], 2), {"count": 3}),
        draw_group_quantile,
        DTYPES,
    ),
    Operator(
        "group_softmax",
        lambda x: thops.group_softmax(x, thirds(x), -1, count=3),
        lambda x: (ops.group_softmax.default, (x, thirds(x), 2), {"count": 3}),
        draw_group_softmax,
        FLOATS,
    ),
    Operator(
        "index_add",
        lambda x: thops.index_add(x, -1, thirds(x), x, alpha=2),
        lambda x: (ops.index_add.default, (x, 2, thirds(x), x)),
        draw_index_add,
        DTYPES,
    ),
    Operator(
        "scatter_add",
        lambda x: thops.scatter_add(x, -1, thirds(x).expand(x.shape), x),
        lambda x: (ops.scatter_add.default, (x, 2, x.argsort() % 3, x)),
        partial(draw_scatter, "scatter_add"),
        DTYPES,
    ),
    Operator(
        "scatter_reduce",
        lambda x: thops.scatter_reduce(x, -1, thirds(x).expand(x.shape), x + x, "amax"),
        lambda x: (ops.scatter_reduce.default, (x, 2, x.argsort() % 3, x, "prod")),
        partial(draw_scatter, "scatter_reduce"),
        DTYPES,
    ),
    Operator(
        "transpose",
        lambda x: thops.transpose(x, -1, -2),
        lambda x: (ops.transpose.default, (x, 0, 2)),
        draw_transposition,
        DTYPES,
        computes=False,
    ),
    Operator(
        "permute",
        lambda x: thops.permute(x, [*range(x.dim() - 2), -1, -2]),
        lambda x: (ops.permute.default, (x, [2, 0, 1])),
        draw_permutation,
        DTYPES,
        computes=False,
    ),
    Operator(
        "blake3",
        lambda x: thops.blake3(x, -1, key=KEY),
        lambda x: (ops.blake3.default, (x, 1)),
        draw_hash,
        DTYPES,
        0,
    ),
    Operator(
        "fuse",
        lambda x: BLEND(x, 0.5, x),
        lambda x: (ops.fused.default, (BLEND.program, [x, x[0].detach()], [0.5], [1])),
        draw_fusion,
        DTYPES,
    ),
    Operator(
        "fused reductions",
        lambda x: STANDARDISE(x, x),
        lambda x: (ops.fused.dim, (STANDARDISE.program, [x, x[:1].detach()], None, [], [1])),
        draw_fused_reductions,
        FLOATS,
    ),
    *map(softmax_operator, ["softmax", "log_softmax"]),
    *map(norm_operator, ["layer_norm", "rms_norm"]),
    Operator(
        "cross_entropy",
        losses,
        lambda x: (ops.cross_entropy.default, (x, x.argmax(1))),
        draw_cross_entropy,
        FLOATS,
    ),
    Operator(
        "matmul",
        lambda x: thops.matmul(x, x.mT),
        lambda x: (ops.matmul.default, (x, ramp(x, (x.size(-1), 3)).requires_grad_())),
        draw_matmul,
        FLOATS,
    ),
]
