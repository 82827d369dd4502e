"""The strategies for long slices on a GPU, each forced on the data that is hardest for it."""

import pytest
import torch
from support import DTYPES, KINDS, ONE_PER_WIDTH, assert_same, each, make, oracles, to_device

import thops
from thops._strategies import watching

pytestmark = pytest.mark.gpu


def check_topk(strategy, x, k, dim):
    for largest in (True, False):
        with watching(strategy) as taken:
            actual = thops.topk(to_device(x, "cuda"), k, dim, largest)
        assert taken == [strategy]
        assert_same(actual, oracles.topk(x, k, dim, largest), f"{x.shape} {k}")


@each("kind", KINDS)
@each("dtype", DTYPES)
def test_groups_of_rows_that_start_anywhere_in_a_pack(dtype, kind):
    x = make((1 + 17 * 6145,), dtype, kind)[1:].view(17, 6145)
    for k in (1, 7, 40):
        check_topk("cuda/topk/groups", x, k, 1)


@each("period", [32, 64, 96, 128, 416])
def test_groups_whose_best_elements_all_fall_to_a_few_threads(period):
    x = make((2, 100_000), torch.float32)
    x[0, ::period] += 100
    x[1, : 200 * period : period] += 100
    check_topk("cuda/topk/groups", x, 50, 1)


@each("kind", KINDS)
@each("dtype", [torch.bool, torch.int8, *ONE_PER_WIDTH, torch.float64])
def test_radix_sort_of_a_part_and_of_the_whole(dtype, kind):
    x = make((3, 40_001), dtype, kind)
    for k in (1, 9000, 24_000, 24_001, 40_001):
        check_topk("cuda/topk/radix", x, k, 1)
    check_topk("cuda/topk/radix", x.T.contiguous(), 9000, 0)


@each("strategy", ["cuda/topk/groups", "cuda/topk/radix"])
@each("dtype", [torch.int8, torch.bfloat16, torch.int32, torch.float64])
def test_magnitudes(dtype, strategy):
    for kind in ("random", "special"):
        x = make((2, 30_001), dtype, kind)
        for largest in (True, False):
            with watching(strategy):
                actual = thops.topk(x.cuda(), 20, 1, largest, magnitude=True)
            assert_same(actual, thops.topk(x, 20, 1, largest, magnitude=True))


@each("dtype", ONE_PER_WIDTH)
def test_radix_sort_of_several_tensors(dtype):
    x = make((300_000,), dtype)
    pieces = [piece.cuda() for piece in x.tensor_split([1, 33, 9000, 9001, 150_000])]
    for k in (70_000, 290_000):
        with watching("cuda/topk/radix"):
            assert_same(thops.topk(pieces, k), oracles.topk(x, k, 0))


@each("dtype", [torch.bfloat16, torch.float32])
def test_positions_in_a_list_whose_tags_wrap_around(dtype):
    generator = torch.Generator("cuda").manual_seed(0)
    x = torch.randn(2**28 + 5, dtype=dtype, device="cuda", generator=generator)
    # The median then occurs only late in the slice, where every block is past its first lap.
    x += x.sign()
    x[-(2**20) :] = torch.rand(2**20, device="cuda", generator=generator) - 0.5
    value, index = thops.median(x, 0)
    assert (x < value).sum() <= len(x) // 2 < (x <= value).sum()
    assert index == (x == value).nonzero()[0]
