import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DTYPES,
    FLOATS,
    KINDS,
    NAN,
    ONE_PER_WIDTH,
    as_numbers,
    assert_same,
    each,
    layouts,
    make,
    oracles,
    peak_memory,
    shared_bytes_per_block,
    strided_tensors,
    to_device,
)
from support.strategies import lengths_around_changes, shape_of

import thops

# Sorting networks and teams come in sizes like these.
EDGES = [1, 4, 9, 24, 48, 96, 192, 384, *(2**n for n in range(3, 17))]


def check(x, dim, device, note=""):
    on_device = to_device(x, device)
    for ignore_nan in [False, True] if x.isnan().any() else [False]:
        actual = thops.mode_counts(on_device, dim, ignore_nan=ignore_nan)
        assert_same(actual, oracles.mode_counts(x, dim, ignore_nan), f"{note} {x.shape} {dim}")


def test_smallest_of_equally_frequent_values_at_its_first_index(device):
    assert as_numbers(thops.mode(torch.tensor([8, 5, 1, 8, 5], device=device))) == [5, 1]


@each("dtype", ONE_PER_WIDTH)
@each("dim", [0, 1])
@each("shape", [(3000, 300), (300, 5000)])
def test_one_slice_whose_mode_is_none_of_the_usual_labels(device, dtype, dim, shape):
    x = (make(shape, torch.uint8) % 5).to(dtype)
    x[123, ::3] = 77
    check(x if dim == 1 else x.T.contiguous(), dim, device)


@each("repeats", [1, 100, 1000])
def test_ties_do_not_depend_on_length(device, repeats):
    x = torch.tensor([2, 1, 2, 1, 3, 3] * repeats, device=device)
    assert as_numbers(thops.mode(x)) == [1, 1]


@each("dtype", FLOATS)
def test_nan_is_a_value_unless_ignored(device, dtype):
    x = torch.tensor([4, NAN, 6, NAN, 4, NAN], device=device, dtype=dtype)
    values, indices, counts = thops.mode_counts(x)
    assert values.isnan()
    assert (indices, counts) == (1, 3)
    assert as_numbers(thops.mode_counts(x, ignore_nan=True)) == [4, 0, 2]


@each("length", [3, 100, 5000, 70_000, 300_000])
@each("dtype", [torch.float16, torch.float32])
def test_nothing_but_ignored_nan_has_count_zero(device, dtype, length):
    x = torch.full((2, length), NAN, device=device, dtype=dtype)
    values, indices, counts = thops.mode_counts(x, ignore_nan=True)
    assert values.isnan().all()
    assert as_numbers((indices, counts)) == [[0, 0], [0, 0]]


def test_ignore_nan_keeps_the_largest_integer(device):
    x = torch.tensor([1, 127, 127], dtype=torch.int8, device=device)
    assert as_numbers(thops.mode_counts(x, ignore_nan=True)) == [127, 1, 2]


def test_more_rows_than_a_grid_dimension(device):
    values, indices = thops.mode(torch.tensor([3, 9, 9], device=device).repeat(70_000, 1))
    assert (values == 9).all()
    assert (indices == 1).all()


def test_result_is_torchs_named_tuple():
    assert isinstance(thops.mode(torch.ones(2)), torch.return_types.mode)
    assert thops.mode_counts(torch.ones(2))._fields == ("values", "indices", "counts")


@each("dtype", DTYPES)
@each("kind", KINDS)
def test_every_dtype_and_distribution(device, dtype, kind):
    for shape in [(70, 7), (67, 29), (35, 100), (18, 700), (2, 5000), (2, 40_000)]:
        x = make(shape, dtype, kind)
        check(x, 1, device)
        check(x.T.contiguous(), 0, device)


@each("dtype", ONE_PER_WIDTH)
@each("dim", [0, 1])
@pytest.mark.parametrize(("slices", "longest"), [(1, 2**19), (67, 2**15)])
def test_both_sides_of_each_change_of_strategy(device, dtype, dim, slices, longest):
    lengths = lengths_around_changes(thops.mode, dtype, device, slices, dim, longest)
    assert lengths
    for length in lengths:
        check(make(shape_of(slices, length, dim), dtype, "pairs", seed=length), dim, device)


@each("dtype", ONE_PER_WIDTH)
@each("edge", EDGES)
def test_both_sides_of_round_lengths(device, dtype, edge):
    for length in (edge, edge + 1):
        for rows in (1, 67) if edge <= 2**14 else (1,):
            x = make((rows, length), dtype, "pairs", seed=length)
            check(x, 1, device)
            check(x.T.contiguous(), 0, device)


@pytest.mark.gpu
@each("dtype", ONE_PER_WIDTH)
def test_lengths_around_the_shared_memory_limit(dtype):
    # The limit depends on the GPU; the team sizes, on there being enough slices to fill it.
    for length in [33, 65, 130, 500, 1500, *range(3001, 24_000, 1500)]:
        x = make((max(2**21 // length, 601), length), dtype, "pairs")
        expected = thops.mode_counts(x)
        assert_same(thops.mode_counts(x.cuda()), expected, length)
        assert_same(thops.mode_counts(x.cuda().T.contiguous(), 0), expected, length)


@each("dtype", [torch.int8, torch.bfloat16, torch.float32, torch.int64])
@each("kind", KINDS)
def test_one_long_slice(device, dtype, kind):
    check(make((1_200_003,), dtype, kind), 0, device)


@each("dtype", [torch.int32, torch.float64])
@each("length", [700, 5000, 30_000, 400_000])
def test_any_share_of_repeated_values(device, dtype, length):
    for distinct in (length // 3, length, 3 * length, 30 * length):
        generator = torch.Generator().manual_seed(distinct)
        x = torch.randint(distinct, (2, length), generator=generator).to(dtype)
        # The only repeat of the second slice comes after the part that shows whether many repeat.
        x[1] = torch.arange(length)
        x[1, length // 2 :] %= distinct
        check(x, 1, device)


def test_a_lone_pair_at_the_very_end_of_distinct_values(device):
    x = torch.arange(300_000, device=device)
    x[-1] = x[-2]
    assert as_numbers(thops.mode_counts(x)) == [299_998, 299_998, 2]


@each("length", [5, 50, 600, 20_000, 70_000])
def test_layout_does_not_matter(device, length):
    x = make((3, length, 5), torch.float32, "pairs")
    expected = oracles.mode_counts(x, 1)
    for other in layouts(x.to(device)):
        assert_same(thops.mode_counts(other, 1), expected, other.stride())


@each("threads", [1, 3, 8])
def test_thread_count_does_not_matter(set_threads, threads):
    set_threads(threads)
    for dtype in ONE_PER_WIDTH:
        for shape, dim in [((500, 100), 1), ((3, 140_000), 1), ((70_000, 18), 0)]:
            check(make(shape, dtype, "pairs"), dim, "cpu")


@given(strided_tensors())
def test_any_strides_match_the_oracle(device, case):
    check(*case, device)


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=80))
def test_agrees_with_counting_by_hand(device, numbers):
    value = min(numbers, key=lambda n: (-numbers.count(n), n))
    result = thops.mode_counts(torch.tensor(numbers, device=device))
    assert as_numbers(result) == [value, numbers.index(value), numbers.count(value)]


@pytest.mark.gpu
@each("dtype", ONE_PER_WIDTH)
def test_scratch_memory(dtype):
    # A slice of 4096 int64 and its table need more shared memory than a T4 has.
    longest_on_chip = 4096 if shared_bytes_per_block() >= 96 << 10 else 2048
    for length in (longest_on_chip, 20_000, 2**18, 2**22):
        x = make((2**22 // length, length), dtype).cuda()
        share = 0.02 if length == longest_on_chip else 3
        for rows in (x, x.T.contiguous().T):
            assert peak_memory(thops.mode, rows) <= share * x.nbytes


@pytest.mark.huge
def test_buckets_with_more_distinct_keys_than_a_table_holds(device):
    x = torch.arange(2**28, dtype=torch.int32, device=device)
    x[200_000_001] = 200_000_000
    assert as_numbers(thops.mode_counts(x)) == [200_000_000, 200_000_000, 2]


@pytest.mark.huge
@each("dtype", [torch.uint8, torch.float32])
def test_counts_and_indices_past_two_to_the_31(device, dtype):
    x = torch.full((2**31 + 9,), NAN if dtype.is_floating_point else 3, dtype=dtype, device=device)
    x[-4:] = 7
    assert as_numbers(thops.mode_counts(x)[1:]) == [0, 2**31 + 5]
    if dtype.is_floating_point:
        assert as_numbers(thops.mode_counts(x, ignore_nan=True)) == [7, 2**31 + 5, 4]
