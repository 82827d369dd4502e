import inspect
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from support import each, environment_with, make

import thops.ndimage
from thops._bench import pipeline

scipy_ndimage = pytest.importorskip("scipy.ndimage")

# docs/porting.md gives the reasons.
KNOWN_DIFFERENCES = {"test_gaussian_filter_float16", "test_white_tophat03", "test_black_tophat03"}


def test_scipys_own_tests(device, tmp_path):
    modules = [
        f"scipy.ndimage.tests.test_{name}" for name in ("filters", "morphology", "measurements")
    ]
    options = ["-p", "support.scipy_plugin", f"--thops-device={device}", "--junitxml=results.xml"]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=line", *options, "--pyargs", *modules]
    process = subprocess.run(
        command, cwd=tmp_path, env=environment_with(), capture_output=True, text=True
    )
    cases = list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))
    failed = {
        case.get("name").partition("[")[0] for case in cases if case.find("failure") is not None
    }
    assert failed <= KNOWN_DIFFERENCES, process.stdout[-5000:]
    assert sum(len(case) == 0 for case in cases) > 3000


@each("name", thops.ndimage.__all__)
def test_signatures_are_scipys(name):
    def described(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(each.name, each.kind, each.default) for each in parameters]

    assert described(thops.ndimage) == described(scipy_ndimage)


def test_a_script_needs_only_another_import():
    picture = pipeline.make_picture(200, "cpu")
    expected = pipeline.measure_with(scipy_ndimage, np, picture.numpy())
    assert len(expected) > 5
    np.testing.assert_allclose(
        pipeline.measure_with(thops.ndimage, np, picture.numpy()), expected, rtol=1e-5
    )
    np.testing.assert_allclose(pipeline.measure(picture), expected, rtol=1e-5)


def test_arrays_as_numpy_makes_them():
    x = make((12, 14), torch.float64).numpy()
    frozen = x.copy()
    frozen.flags.writeable = False
    for array in (x[::-1], x.astype(">f8"), frozen, np.asfortranarray(x), x.tolist()):
        result = thops.ndimage.median_filter(array, 4)
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, scipy_ndimage.median_filter(array, 4))
    output = np.empty_like(x)[::-1]
    assert thops.ndimage.uniform_filter(x, output=output) is output
    np.testing.assert_allclose(output, scipy_ndimage.uniform_filter(x))
    assert isinstance(thops.ndimage.mean(x), np.float64)


def test_tensors_keep_their_device_and_their_gradients(device):
    x = make((2, 3, 5, 6), torch.float64).to(device).requires_grad_()
    for function in (thops.ndimage.gaussian_laplace, thops.ndimage.gaussian_gradient_magnitude):
        result = function(x, 0.7)
        assert result.device == x.device
        expected = getattr(scipy_ndimage, function.__name__)(x.detach().cpu().numpy(), 0.7)
        np.testing.assert_allclose(result.detach().cpu(), expected, atol=1e-13)
        assert torch.autograd.gradcheck(lambda t, f=function: f(t, 0.7), x, fast_mode=True)


@each("axes", [None, (1, 2), (0, 2)])
def test_propagation_and_holes_of_large_masks(axes, device):
    mask, seeds = (
        make((6, 60, 70), torch.float32) > -0.3,
        make((6, 60, 70), torch.float32, seed=1) > 3,
    )
    result = thops.ndimage.binary_propagation(seeds.to(device), mask=mask.to(device), axes=axes)
    np.testing.assert_array_equal(
        result.cpu(), scipy_ndimage.binary_propagation(seeds.numpy(), mask=mask.numpy(), axes=axes)
    )
    filled = thops.ndimage.binary_fill_holes(mask.to(device), axes=axes)
    np.testing.assert_array_equal(
        filled.cpu(), scipy_ndimage.binary_fill_holes(mask.numpy(), axes=axes)
    )


def test_labels_with_every_symmetric_structure(device):
    mask = make((7, 30, 45), torch.float32) > 0.3
    for seed in range(40):
        structure = make((3, 3, 3), torch.float32, seed=seed) > 1
        structure |= structure.flip(0, 1, 2)
        labels, count = thops.ndimage.label(mask.to(device), structure)
        expected, expected_count = scipy_ndimage.label(mask.numpy(), structure.numpy())
        np.testing.assert_array_equal(labels.cpu(), expected)
        assert count == expected_count


def test_more_than_three_dims_are_refused_by_name():
    x = torch.ones(3, 3, 3, 3)
    with pytest.raises(NotImplementedError, match="at most 3 sizes may be over 1"):
        thops.ndimage.median_filter(x, 3)
    with pytest.raises(NotImplementedError, match="input has 4 dims"):
        thops.ndimage.label(x)
