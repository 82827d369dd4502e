"""float64 reaches the half types through float32, whichever way this release of torch rounds."""

from functools import partial

import torch
from support import assert_same, each, make
from support.families import FILTERS
from support.operators import OPERATORS, as_tuple

import thops

HALVES = [torch.float16, torch.bfloat16]
TOTALS = ["sum", "mean", "nansum", "nanmean", "cumsum", "cumprod"]
WITH_DTYPE = {
    **{name: partial(getattr(thops, name), dim=-1) for name in [*TOTALS, "softmax", "log_softmax"]},
    **{
        name: partial(getattr(thops, name), size=[3, 3])
        for name in ["dilation", "opening", "top_hat", "mode_filter"]
    },
    **{
        row.name: lambda x, dtype, row=row: getattr(thops, row.name)(
            x, *row.arguments([3, 3], lambda *size: x.new_ones(size) * x.flatten()[0]), dtype=dtype
        )
        for row in FILTERS
    },
    "box_filter with gaps": partial(thops.box_filter, size=[3, 3], border="ignore"),
    "quantile_filter": partial(thops.quantile_filter, size=[3, 3], q=0.3),
}


def rounds_by_torch(function, x):
    """Whether torch casts float64 to a half type in `function`, or in one of its derivatives."""
    x.requires_grad_()
    with torch.autograd.profiler.profile(record_shapes=True) as profile:
        results = [each for each in as_tuple(function(x)) if each.requires_grad]
        torch.autograd.backward(results, list(map(torch.ones_like, results)))
        if results:
            torch.func.jvp(lambda x: as_tuple(function(x))[0], (x.detach(),), (x.detach(),))
    return any(
        event.name() == "aten::copy_"
        and event.dtypes()[:2] in (["c10::Half", "double"], ["c10::BFloat16", "double"])
        for event in profile.kineto_results.events()
    )


def test_the_profiler_shows_such_a_cast():
    assert rounds_by_torch(torch.Tensor.half, make((3,), torch.float64))
    assert rounds_by_torch(torch.Tensor.double, make((3,), torch.bfloat16))


@each("operator", [row for row in OPERATORS if torch.float16 in row.dtypes])
def test_no_operator_leaves_it_to_torch(operator):
    assert not rounds_by_torch(operator, make((2, 9, 12), torch.float16))


@each("name", WITH_DTYPE)
@each("dtypes", [(torch.bfloat16, torch.float64), (torch.float64, torch.float16)])
def test_nor_does_a_dtype_argument(name, dtypes):
    assert not rounds_by_torch(
        partial(WITH_DTYPE[name], dtype=dtypes[1]), make((2, 9, 12), dtypes[0])
    )


@each("dtype", HALVES)
def test_a_number_just_past_a_tie(device, dtype):
    x = torch.tensor([1 + torch.finfo(dtype).eps / 2 + 2**-40], dtype=torch.float64, device=device)
    results = [thops.sum(x, 0, True, dtype=dtype), thops.cumsum(x, 0, dtype=dtype)]
    with thops.reproducible():
        zeros = partial(torch.zeros, 1, dtype=dtype, device=device)
        results += [x.to(dtype), zeros().copy_(x), zeros().add_(x)]
    for result in results:
        assert_same(result, torch.ones(1, dtype=dtype))
