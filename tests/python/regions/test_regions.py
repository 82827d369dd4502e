import itertools
import math
import random

import numpy as np
import pytest
import torch
from support import DTYPES, assert_same, each, layouts, make, peak_memory, to_device

import thops
from thops._bench.patterns import PATTERNS, make_mask

ndimage = pytest.importorskip("scipy.ndimage")
NAN, INF = math.nan, math.inf
SHAPES = [(70_001,), (301, 517), (1, 900), (20_000, 3), (40, 50, 64), (7, 1, 300), (300, 17, 5)]


def labels_of(image, connectivity):
    """SciPy's labels of each value, numbered again by their first pixels."""
    structure = ndimage.generate_binary_structure(image.ndim, connectivity)
    labels = np.zeros(image.shape, np.int64)
    for value in np.unique(image[image != 0]):
        own = ndimage.label((image == value) | ((image != image) & (value != value)), structure)[0]
        labels += np.where(own > 0, own + labels.max(), 0)
    values, firsts = np.unique(labels[labels > 0], return_index=True)
    numbers = np.zeros(len(values) + 1, np.int32)
    numbers[values[firsts.argsort()]] = np.arange(1, len(values) + 1)
    return numbers[labels]


def draw_batch(draw, longest=(200, 40, 11)):
    dims = draw.randint(1, 3)
    shape = [draw.choice([1, 2, 32, draw.randint(1, longest[dims - 1])]) for _ in range(dims)]
    noise = make([draw.choice([1, 2, 9]), *shape], torch.float32, seed=draw.randrange(999))
    return noise > draw.choice([-9, -2, -0.7, 0, 0.7, 9]), dims


def test_the_examples_of_the_design(device):
    x = torch.tensor([[1.0, 0, 1], [0, 1, 0]], device=device)
    assert [each.tolist() for each in thops.label(x)] == [[[1, 0, 2], [0, 3, 0]], 3]
    assert thops.label(mask=x, connectivity=2)[0].tolist() == [[1, 0, 1], [0, 1, 0]]
    signal = torch.tensor([1.0, 1, 0, 1], device=device)
    assert thops.distance_transform(signal, 1, sampling=2).tolist() == [4, 2, 0, 2]


@each("seed", range(4))
def test_random_batches_against_scipy(seed, device):
    draw = random.Random(seed)
    for _ in range(60):
        masks, dims = draw_batch(draw)
        connectivity = draw.randint(1, dims)
        structure = ndimage.generate_binary_structure(dims, connectivity)
        labels, counts = thops.label(masks.to(device), dims, connectivity)
        filled = thops.fill_holes(masks.to(device), dims, connectivity)
        assert (labels.dtype, counts.dtype, filled.dtype) == (torch.int32, torch.int64, torch.bool)
        for i, mask in enumerate(masks.numpy()):
            expected, count = ndimage.label(mask, structure)
            np.testing.assert_array_equal(labels[i].cpu(), expected)
            assert counts[i] == count
            np.testing.assert_array_equal(
                filled[i].cpu(), ndimage.binary_fill_holes(mask, structure)
            )


@each("pattern", PATTERNS)
@each("shape", SHAPES)
def test_large_patterns_against_scipy(shape, pattern, device):
    mask, dims = make_mask(pattern, shape, torch.device("cpu")), len(shape)
    for connectivity in range(1, dims + 1):
        structure = ndimage.generate_binary_structure(dims, connectivity)
        labels = thops.label(mask.to(device), dims, connectivity)[0]
        np.testing.assert_array_equal(labels.cpu(), ndimage.label(mask.numpy(), structure)[0])
        background = ndimage.label(~mask.numpy(), structure)[0]
        edges = [background.take([0, -1], dim).ravel() for dim in range(dims)]
        expected = mask.numpy() | ~np.isin(background, np.concatenate(edges))
        np.testing.assert_array_equal(
            thops.fill_holes(mask.to(device), dims, connectivity).cpu(), expected
        )
    if mask.all():
        return
    for sampling in (None, [0.3, 1.7, 1.0][-dims:]):
        distances = thops.distance_transform(
            mask.to(device), dims, sampling=sampling, dtype=torch.float64
        )
        np.testing.assert_allclose(
            distances.cpu(), ndimage.distance_transform_edt(mask.numpy(), sampling), rtol=1e-9
        )
        assert_same(
            thops.distance_transform(mask.to(device), dims, sampling=sampling), distances.float()
        )


@each("dtype", [*DTYPES[1:], torch.uint16])
def test_touching_regions_of_different_values_stay_apart(dtype, device):
    for shape, kind in itertools.product([(900,), (150, 230), (9, 10, 33)], ["special", "few"]):
        x = make(shape, torch.int16 if dtype == torch.uint16 else dtype, kind).view(dtype)
        image = np.unique(
            x.double().numpy() if x.is_floating_point() else x.numpy(), return_inverse=True
        )[1]
        image = np.where(x.double().numpy() == 0, 0, image.reshape(shape) + 1)
        for connectivity in (1, len(shape)):
            labels = thops.label(x.to(device), len(shape), connectivity)[0]
            np.testing.assert_array_equal(labels.cpu(), labels_of(image, connectivity))


def test_any_byte_of_a_bool_is_true_and_any_layout_will_do(device):
    x = make((3, 20, 70), torch.uint8) * (make((3, 20, 70), torch.float32) > 0)
    for function in (thops.label, thops.fill_holes, thops.distance_transform):
        expected = function(x != 0)
        for view in (x.view(torch.bool), *layouts(x != 0)):
            assert_same(function(to_device(view, device)), expected)
    assert_same(thops.fill_holes(x.to(device)), thops.fill_holes(x != 0))


@each("seed", range(3))
def test_the_index_is_that_of_the_first_nearest_zero(seed, device):
    draw = random.Random(seed)
    for _ in range(40):
        masks, dims = draw_batch(draw, (200, 30, 8))
        if masks[0].numel() > 2000:
            continue
        sampling = draw.choice([None, [2.5] * dims, draw.choices([0.5, 1, 3, 5, 1000], k=dims)])
        distances, indices = thops.distance_transform(
            masks.to(device), dims, sampling=sampling, return_indices=True
        )
        places = torch.ones_like(masks[0]).nonzero().double() * torch.tensor(sampling or 1.0)
        squares = (places[:, None] - places).square().sum(-1)
        least, first = squares.masked_fill(masks.flatten(1)[:, None], INF).min(-1)
        assert_same(
            indices,
            first.masked_fill(least == INF, -1).view(masks.shape),
            f"{masks.shape} {sampling}",
        )
        torch.testing.assert_close(distances.cpu(), least.sqrt().float().view(masks.shape))
        assert_same(thops.distance_transform(masks.to(device), dims, sampling=sampling), distances)


@each("shape", [(70_000, 3), (45_000, 2, 3), (2, 40_000, 2), (3, 50_000)])
def test_distances_along_very_long_dims(shape, device):
    mask = torch.ones(shape, dtype=torch.bool)
    mask.view(-1)[[5, mask.numel() // 3]] = False
    distances = thops.distance_transform(mask.to(device), len(shape), dtype=torch.float64)
    np.testing.assert_allclose(
        distances.cpu(), ndimage.distance_transform_edt(mask.numpy()), rtol=1e-15
    )


def test_region_statistics_with_group_reduce(device):
    mask, x = (
        make_mask("blobs", (90, 120), torch.device(device)),
        make((90, 120), torch.float64).to(device),
    )
    labels, count = thops.label(mask)
    means = thops.group_reduce(x.flatten(), labels.flatten(), "mean", count=int(count) + 1)
    expected = ndimage.mean(x.cpu().numpy(), labels.cpu().numpy(), np.arange(int(count) + 1))
    np.testing.assert_allclose(means.cpu(), expected)


def test_empty_images(device):
    for shape, counts in [((2, 0, 5), [0, 0]), ((0, 4, 5), [])]:
        x = torch.ones(shape, device=device)
        assert thops.label(x)[1].tolist() == counts
        assert thops.fill_holes(x).shape == thops.distance_transform(x).shape == shape


@pytest.mark.gpu
@each("shape", [(1024, 1024), (100, 100, 100)])
def test_scratch_stays_within_three_images(shape):
    mask = make_mask("checkerboard", shape, torch.device("cuda"))
    for function in (thops.label, thops.fill_holes, thops.distance_transform):
        assert peak_memory(function, mask, len(shape)) <= (1 + 2) * 4 * mask.numel()


@pytest.mark.parametrize(
    ("error", "match", "call"),
    [
        (RuntimeError, r"label\(\): ndim is 4", lambda x: thops.label(x, 4)),
        (RuntimeError, r"label\(\): input has 2 dims", lambda x: thops.label(x, 3)),
        (RuntimeError, r"fill_holes\(\): connectivity is 3", lambda x: thops.fill_holes(x, 2, 3)),
        (NotImplementedError, r"label\(\): input has dtype", lambda x: thops.label(x * 1j)),
        (RuntimeError, "sampling is .0.", lambda x: thops.distance_transform(x, sampling=0)),
        (
            RuntimeError,
            "sampling is .1, 2, 3.",
            lambda x: thops.distance_transform(x, sampling=[1, 2, 3]),
        ),
        (RuntimeError, "dtype is Half", lambda x: thops.distance_transform(x, dtype=torch.float16)),
        (RuntimeError, "at most 2147418112", lambda x: thops.label(x[:1, :1].expand(2**16, 2**16))),
    ],
)
def test_bad_arguments(error, match, call, device):
    with pytest.raises(error, match=match):
        call(torch.ones(6, 7, device=device))
