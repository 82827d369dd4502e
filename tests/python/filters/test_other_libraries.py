"""The table of docs/porting.md, and the notes below it, against the libraries themselves."""

import numpy as np
import pytest
import torch
from support import make

import thops

X = make((1, 1, 13, 17), torch.float32)
IMAGE = X[0, 0]
WEIGHT, ALONG_Y, ALONG_X = (make(shape, torch.float32, seed=1) for shape in ((3, 5), (3,), (5,)))


def assert_close(ours, theirs):
    torch.testing.assert_close(ours, torch.as_tensor(theirs), atol=2e-5, rtol=0)


def is_far(ours, theirs):
    return (ours - torch.as_tensor(theirs)).abs().max() > 0.01


def test_scipy():
    ndimage = pytest.importorskip("scipy.ndimage")
    x, a, edge = IMAGE, IMAGE.numpy(), {"border": "symmetric"}
    assert_close(
        thops.gaussian_filter(x, 5, 1.5, **edge), ndimage.gaussian_filter(a, 1.5, radius=2)
    )
    assert_close(thops.gaussian_filter(x, sigma=[0, 2], **edge), ndimage.gaussian_filter(a, [0, 2]))
    assert_close(thops.box_filter(x, [3, 4], **edge), ndimage.uniform_filter(a, [3, 4]))
    assert_close(thops.correlate(x, WEIGHT[:2], **edge), ndimage.correlate(a, WEIGHT[:2].numpy()))
    assert_close(
        thops.separable_filter(x, [ALONG_Y, ALONG_X], **edge),
        ndimage.correlate1d(ndimage.correlate1d(a, ALONG_Y.numpy(), 0), ALONG_X.numpy(), 1),
    )
    assert_close(thops.sobel(x, -1, **edge), ndimage.sobel(a, -1))
    assert_close(thops.laplacian(x, **edge), ndimage.laplace(a))
    assert_close(thops.median_filter(x, 3, **edge), ndimage.median_filter(a, 3))
    assert_close(thops.rank_filter(x, 4, 8, **edge), ndimage.median_filter(a, 4))
    assert_close(thops.rank_filter(x, 3, -2, **edge), ndimage.rank_filter(a, -2, 3))
    assert_close(thops.min_filter(x, 4, **edge), ndimage.minimum_filter(a, 4))
    assert_close(thops.max_filter(x, 4, **edge), ndimage.maximum_filter(a, 4))


def test_opencv():
    cv2 = pytest.importorskip("cv2")
    x, a, box = IMAGE, IMAGE.numpy(), np.ones((3, 4), np.uint8)
    assert_close(thops.gaussian_filter(x, [3, 5], [1, 2]), cv2.GaussianBlur(a, (5, 3), 2, sigmaY=1))
    assert_close(
        thops.gaussian_filter(x, 11, 0.3 * (5 - 1) + 0.8), cv2.GaussianBlur(a, (11, 11), 0)
    )
    with pytest.raises(cv2.error):
        cv2.GaussianBlur(a, (4, 4), 1)
    assert_close(thops.box_filter(x, [3, 4]), cv2.blur(a, (4, 3)))
    assert_close(thops.correlate(x, WEIGHT[:2]), cv2.filter2D(a, -1, WEIGHT[:2].numpy()))
    assert_close(
        thops.separable_filter(x, [ALONG_Y, ALONG_X]),
        cv2.sepFilter2D(a, -1, ALONG_X.numpy(), ALONG_Y.numpy()),
    )
    assert_close(thops.sobel(x, -1), cv2.Sobel(a, cv2.CV_32F, 1, 0))
    assert_close(thops.laplacian(x), cv2.Laplacian(a, -1, ksize=1))
    assert_close(thops.median_filter(x, 5, border="replicate"), cv2.medianBlur(a, 5))
    assert_close(thops.min_filter(x, [3, 4], border="replicate"), cv2.erode(a, box))
    assert_close(thops.max_filter(x, [3, 4], border="replicate"), cv2.dilate(a, box))
    # The corners, which OpenCV leaves out, have no weight at this sigma.
    ours = thops.bilateral_filter(x[None], 9, 1, 0.7)[0]
    assert not is_far(ours, cv2.bilateralFilter(a, 9, 1, 0.7))
    assert is_far(thops.bilateral_filter(x[None], 3, 1, 5)[0], cv2.bilateralFilter(a, 3, 1, 5))


def test_kornia():
    kornia = pytest.importorskip("kornia", minversion="0.9")
    filters, box = kornia.filters, torch.ones(3, 5)
    assert_close(
        thops.gaussian_filter(X, [3, 5], [1, 2]), filters.gaussian_blur2d(X, (3, 5), (1.0, 2.0))
    )
    with pytest.raises(Exception, match="sigma"):
        filters.gaussian_blur2d(X, (3, 3), (0.0, 0.0))
    assert_close(thops.box_filter(X, [3, 5]), filters.box_blur(X, (3, 5)))
    assert_close(thops.box_filter(X, 4)[..., 1:, 1:], filters.box_blur(X, 4)[..., :-1, :-1])
    assert_close(thops.correlate(X, WEIGHT), filters.filter2d(X, WEIGHT[None]))
    assert_close(
        thops.separable_filter(X, [ALONG_Y, ALONG_X]),
        filters.filter2d_separable(X, ALONG_X[None], ALONG_Y[None]),
    )
    gradients = filters.spatial_gradient(X, normalized=False)
    assert_close(thops.sobel(X, -1, border="replicate"), gradients[:, :, 0])
    assert_close(thops.sobel(X, -2, border="replicate"), gradients[:, :, 1])
    assert_close(9 * (thops.box_filter(X, 3) - X), filters.laplacian(X, 3, normalized=False))
    assert_close(thops.median_filter(X, [3, 5]), filters.median_blur(X, (3, 5)))
    assert_close(thops.min_filter(X, [3, 5], border="replicate"), kornia.morphology.erosion(X, box))
    assert_close(
        thops.max_filter(X, [3, 5], border="replicate"), kornia.morphology.dilation(X, box)
    )
    assert_close(thops.bilateral_filter(X, 5, 1, 2), filters.bilateral_blur(X, 5, 1.0, (2.0, 2.0)))


def test_torchvision():
    transforms = pytest.importorskip("torchvision.transforms.functional")
    assert_close(
        thops.gaussian_filter(X, [3, 5], [1, 2]), transforms.gaussian_blur(X, [5, 3], [2.0, 1.0])
    )
    for size, sigma in [(4, 1.0), (3, 0.0)]:
        with pytest.raises(ValueError, match="positive"):
            transforms.gaussian_blur(X, size, sigma)
