"""Bools of any byte, and the wide unsigned integers, on the self-test's sizes, which reach every
strategy."""

import numpy as np
import pytest
import torch
from scipy import ndimage
from support import assert_same, bits, each, layouts, make
from support.operators import OPERATORS, as_tuple

import thops
from thops._selftest.cases import all_cases

UNSIGNED = [torch.uint16, torch.uint32, torch.uint64]
SIGNED = {2: torch.int16, 4: torch.int32, 8: torch.int64}
ORDERED = ["mode", "mode_counts", "median", "topk", "max", "argmin"]
COPIES = ["transpose", "permute"]
RANK_FILTERS = ["median_filter", "rank_filter", "min_filter", "max_filter"]


def calls_of(operator):
    for case in all_cases():
        if (case.operator, case.dtype) == (operator, torch.uint8):
            keywords = dict(case.keywords)
            if "footprint" in keywords:
                keywords["footprint"] = thops.disk(keywords["footprint"].radius)
            yield case, lambda x, c=case, k=keywords: getattr(thops, operator)(x, *c.arguments, **k)


def loose_mask(shape, seed=0):
    """Its true bytes are not all 1, and the next is 0x80, whose low bits are all 0."""
    choices = torch.tensor([0, 0, 0, 1, 2, 128, 255], dtype=torch.uint8)
    picks = torch.randint(7, shape, generator=torch.Generator().manual_seed(seed))
    return choices[picks].view(torch.bool), choices[picks] != 0


def on(device, mask):
    return mask.view(torch.uint8).to(device).view(torch.bool)


def test_a_mask_from_pillow(device):
    mask = on(device, torch.tensor([255, 0, 255, 255], dtype=torch.uint8))
    assert thops.sum(mask).item() == 3
    assert thops.mean(mask, dtype=torch.float32).item() == 0.75
    assert thops.fingerprint(mask) == thops.fingerprint(torch.tensor([True, False, True, True]))


@each("operator", [*ORDERED, "nanquantile", *RANK_FILTERS, "blake3"])
def test_any_byte_but_0_is_true_in_every_strategy(operator, device):
    calls = list(calls_of(operator))
    assert calls
    for case, call in calls:
        loose, strict = loose_mask(case.shape)
        assert_same(as_tuple(call(on(device, loose))), as_tuple(call(strict)), case.name)


@each("operator", [row for row in OPERATORS if torch.bool in row.dtypes and row.name not in COPIES])
def test_any_byte_but_0_is_true_with_any_strides(operator, device):
    loose, strict = loose_mask((3, 40, 700))
    for view in layouts(loose.view(torch.uint8).to(device)):
        assert_same(operator(view.view(torch.bool)), operator(strict))


def test_true_bytes_in_columns_and_past_the_hash_buffer(device):
    loose, strict = loose_mask((9000, 1024))
    assert_same(thops.sum(on(device, loose), 0), strict.sum(0))
    assert_same(thops.blake3(on(device, loose)), thops.blake3(strict.view(torch.uint8)))
    assert_same(thops.blake3(on(device, loose).T), thops.blake3(strict.T.contiguous().byte()))


def other_signedness(x):
    """The same order in the other kind of integer."""
    signed = bits(x) ^ torch.iinfo(SIGNED[x.itemsize]).min
    return signed if x.dtype in UNSIGNED else signed.view(UNSIGNED[x.itemsize // 4])


@each("dtype", UNSIGNED)
@each("operator", [*ORDERED, *RANK_FILTERS])
def test_unsigned_integers_order_as_numbers(operator, dtype, device):
    for case, call in calls_of(operator):
        if "value" in dict(case.keywords):
            continue
        signed = make(case.shape, SIGNED[dtype.itemsize], "few" if case.kind == "few" else "random")
        expected = list(as_tuple(call(signed)))
        if operator != "argmin":
            expected[0] = other_signedness(expected[0])
        assert_same(as_tuple(call(other_signedness(signed).to(device))), expected, case.name)


def random_unsigned(shape, dtype):
    return make(shape, SIGNED[dtype.itemsize]).view(dtype)


@each("dtype", UNSIGNED)
def test_unsigned_sums_and_quantiles_are_numpys(dtype, device):
    x = random_unsigned((130, 1300), dtype)
    for dim in (0, 1, None):
        expected = np.asarray(x.numpy().sum(dim, dtype=np.uint64)).view(np.int64)
        assert_same(thops.sum(x.to(device), dim), torch.from_numpy(expected))
    as_reals = x.numpy().astype(np.float64)
    np.testing.assert_allclose(
        thops.quantile(x.to(device), 0.77, 1).cpu(), np.quantile(as_reals, 0.77, 1), rtol=1e-15
    )
    np.testing.assert_allclose(
        thops.mean(x.to(device), 0, dtype=torch.float64).cpu(), as_reals.mean(0), rtol=1e-14
    )
    assert thops.sum(x.to(device), 1, dtype=dtype).dtype == dtype


@each("dtype", UNSIGNED)
def test_an_unsigned_border_takes_the_whole_range(dtype, device):
    x, most = torch.zeros(2, dtype=dtype).to(device), torch.iinfo(dtype).max
    assert thops.max_filter(x, [3], border="constant", value=most).tolist() == [most, most]
    with pytest.raises(RuntimeError, match=f"whole number from 0 to {most}"):
        thops.max_filter(x, [3], border="constant", value=-1)


def test_small_images_of_other_integers(device):
    x = torch.tensor([0, 60000, 30000], dtype=torch.uint16).to(device)
    assert thops.median_filter(x, [3], border="replicate").tolist() == [0, 30000, 30000]
    assert thops.box_filter(x, [3], border="replicate").tolist() == [20000, 30000, 40000]
    nines = torch.tensor([9, 9, 9], device=device)
    assert thops.gaussian_filter(nines, [3], 1).tolist() == [9, 9, 9]


@each("dtype", [*UNSIGNED, torch.int64])
def test_linear_filters_of_other_integers_are_scipys(dtype, device):
    numbers = np.random.default_rng(0).integers(0, 2 ** min(8 * dtype.itemsize, 40), (37, 150))
    x, reals = torch.from_numpy(numbers).to(dtype).to(device), numbers.astype(np.float64)
    for size in (5, 13):
        exact = ndimage.correlate(reals, np.ones((size, size)), mode="mirror") / size**2
        assert thops.box_filter(x, size).tolist() == np.rint(exact).tolist()
    blurred = np.array(thops.gaussian_filter(x, None, 2).tolist())
    assert np.abs(blurred - ndimage.gaussian_filter(reals, 2, mode="mirror")).max() < 0.52
    np.testing.assert_allclose(
        thops.sobel(x, 1).cpu(), ndimage.sobel(reals, 1, mode="mirror"), rtol=1e-6
    )
    assert_same(thops.bilateral_filter(x[None], 3, 1e-3, 1), x[None])


@each("dtype", [*UNSIGNED, torch.int64])
def test_linear_filters_saturate(dtype, device):
    limits = torch.iinfo(dtype)
    x = torch.tensor([limits.max, 1, 0], dtype=dtype).to(device)
    for weight, expected in [
        (4, [limits.max, 4, 0]),
        (-1e30, [limits.min] * 2 + [0]),
        (np.nan, [0] * 3),
    ]:
        assert thops.correlate(x, torch.tensor([weight], device=device)).tolist() == expected


@each("dtype", UNSIGNED)
def test_fused_unsigned_arithmetic_is_numpys(dtype, device):
    x, y = random_unsigned((2, 1000), dtype)
    y = torch.from_numpy(
        y.numpy() >> (np.arange(1000) % (8 * dtype.itemsize)).astype(y.numpy().dtype) | 1
    )
    a, b = x.numpy(), y.numpy()
    expected = {
        "a + b": a + b,
        "a - b": a - b,
        "a * b + 1": a * b + 1,
        "a // b": a // b,
        "a % b": a % b,
        "a >> 3": a >> 3,
        "a >> 70": a * 0,
        "~a << 2": ~a << 2,
        "a < b": a < b,
        "maximum(a, b)": np.maximum(a, b),
        "abs(a)": a,
        "sign(a)": np.sign(a),
        "clamp(a, 5, 60000)": np.clip(a, 5, 60000),
        "float64(a)": a.astype(np.float64),
        "float32(a)": a.astype(np.float32),
        "type_as(float64(a >> 1) * 0.5, a)": ((a >> 1).astype(np.float64) * 0.5).astype(a.dtype),
        "int8(a)": a.astype(np.int8),
    }
    results = thops.fuse("a, b -> " + ", ".join(expected))(x.to(device), y.to(device))
    for result, (text, right) in zip(results, expected.items(), strict=True):
        assert_same(result, torch.from_numpy(right), text)


def test_fused_unsigned_promotion_is_numpys():
    integers = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    add = thops.fuse("a, b -> a + b")
    for first in UNSIGNED:
        for second in [*integers, *UNSIGNED]:
            a, b = (
                torch.tensor([torch.iinfo(first).max - 1], dtype=first),
                torch.ones(1, dtype=second),
            )
            if first == torch.uint64 and second.is_signed:
                with pytest.raises(RuntimeError, match="no type holds both"):
                    add(a, b)
            else:
                assert_same(add(b, a), torch.from_numpy(a.numpy() + b.numpy()))
