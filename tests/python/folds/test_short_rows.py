"""Many short contiguous slices, which the CPU folds together, against one slice at a time."""

import torch
from support import DTYPES, FLOATS, INTEGERS, NAN, assert_same, assert_same_numbers, each, make
from support.strategies import strategies_of

import thops
from thops._strategies import watching

LENGTHS = [1, 7, 16, 47, 48, 65, 129, 200, 256, 511, 512]


@each("dtype", DTYPES)
def test_short_rows_have_the_bits_of_lone_ones(dtype):
    operators = [thops.sum, thops.amax, thops.amin, thops.argmin]
    operators += [thops.mean, thops.var] if dtype.is_floating_point else []
    for length in LENGTHS:
        for kind in ("random", "special"):
            # What lies between the rows may be read, and must not count.
            x = make((2, 201, length + 3), dtype, "special", seed=1)[:, 1:, :length]
            x.copy_(make(x.shape, dtype, kind))
            for operator in operators:
                with watching("cpu/fold/rows"):
                    expected = operator(x, -1)
                with watching("cpu/fold/short_rows") as taken:
                    result = operator(x, -1)
                assert length == 1 or "cpu/fold/short_rows" in taken
                assert_same_numbers(result, expected, f"{operator.__name__} {length} {kind}")


@each("dtype", FLOATS)
def test_one_row_that_overflows_or_has_a_nan_leaves_the_others(dtype):
    x = make((100, 200), dtype)
    expected = thops.mean(x, 1)
    x[33], x[34, 0] = torch.finfo(dtype).max / 2, NAN
    expected[33], expected[34] = torch.finfo(dtype).max / 2, NAN
    assert strategies_of(thops.mean, x, 1) == ["cpu/fold/short_rows"]
    torch.testing.assert_close(thops.mean(x, 1), expected, equal_nan=True)
    torch.testing.assert_close(thops.logsumexp(x, 1), x.logsumexp(1), equal_nan=True)


@each("dtype", [torch.bool, *INTEGERS])
def test_extrema_of_integers_find_a_lone_element_anywhere(dtype, device):
    for shape in [(70, 4097), (9001, 3), (601, 37), (3, 2100), (700, 300), (1, 300_001)]:
        generator = torch.Generator().manual_seed(0)
        x = (torch.rand(shape, generator=generator) < 1 / max(shape)).to(dtype)
        for given in (x, ~x):
            for dim in (0, 1):
                assert_same(thops.amax(given.to(device), dim), given.amax(dim), f"{shape} {dim}")
                assert_same(thops.amin(given.to(device), dim), given.amin(dim), f"{shape} {dim}")
