import math
import random

import numpy as np
import pytest
import torch
from support import DTYPES, assert_same, assert_same_numbers, each, make
from support import footprints as oracle
from support.footprints import draw_window
from support.windows import SCIPY_MODES

import thops

ndimage = pytest.importorskip("scipy.ndimage")
IN_SCIPY = {
    thops.erosion: ndimage.grey_erosion,
    thops.dilation: ndimage.grey_dilation,
    thops.opening: ndimage.grey_opening,
    thops.closing: ndimage.grey_closing,
    thops.top_hat: ndimage.white_tophat,
    thops.black_hat: ndimage.black_tophat,
}


def test_the_examples_of_the_design(device):
    peak, plateau = torch.tensor([[0.0, 0, 7, 0, 0], [0, 5, 5, 0, 0]], device=device)
    assert thops.dilation(peak, [2]).tolist() == [0, 7, 7, 0, 0]
    assert_same(thops.opening(plateau, [2]), plateau)


def test_disks():
    assert thops.disk(0).tolist() == [[True]]
    assert thops.disk(1).int().tolist() == [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    assert thops.disk(math.sqrt(2)).all()
    assert [int(thops.disk(r).sum()) for r in (2, 7, 15)] == [13, 149, 709]
    assert thops.disk(2, 3).sum() == 33
    with torch.device("meta"):
        assert thops.disk(2, 1).tolist() == [True] * 5


@each("has_structure", [False, True])
@each("function", IN_SCIPY)
def test_against_scipy(function, has_structure, device):
    draw = random.Random(function.__name__)
    for seed in range(20):
        window = draw_window(draw, draw.randint(1, 3), (1, 2, 3, 4, 5), borders=list(SCIPY_MODES))
        x = make((9, 12, 45)[-len(window.size) :], torch.float64, seed=seed)
        structure = make(window.size, torch.float64, seed=seed + 1) if has_structure else None
        footprint = torch.ones(window.size) if window.footprint is None else window.footprint
        expected = IN_SCIPY[function](
            x.numpy(),
            footprint=footprint.numpy(),
            structure=structure.numpy() if has_structure else None,
            mode=SCIPY_MODES[window.border],
            cval=window.value,
            origin=window.origin,
        )
        given = structure.to(device) if has_structure else None
        result = function(x.to(device), window.size, structure=given, **window.keywords)
        np.testing.assert_array_equal(result.cpu().numpy(), expected, err_msg=str(window))


@each("dtype", DTYPES)
def test_the_laws_of_openings_hold_for_any_footprint(dtype, device):
    draw = random.Random(str(dtype))
    x = make((2, 19, 70), dtype).to(device)
    for _ in range(10):
        window = draw_window(draw, 2, borders=["ignore"])
        window.ignore_nan = False
        opened, closed = (
            f(x, window.size, **window.keywords) for f in (thops.opening, thops.closing)
        )
        assert (opened <= x).all()
        assert (x <= closed).all()
        assert torch.equal(thops.opening(opened, window.size, **window.keywords), opened)
        assert torch.equal(thops.closing(closed, window.size, **window.keywords), closed)
        assert_same(
            thops.dilation(x, window.size, **window.keywords),
            oracle.at_rank(x.cpu(), window.mirrored(), -1),
        )


@each("dtype", [torch.float16, torch.float32, torch.float64])
def test_a_structure_of_zeros_is_a_footprint(dtype, device):
    draw = random.Random(str(dtype))
    for seed in range(20):
        window = draw_window(draw, 2)
        x = make((2, 19, 70), dtype, draw.choice(["special", "random"]), seed).to(device)
        for function in (thops.erosion, thops.dilation):
            flat = function(x, window.size, **window.keywords)
            raised = function(x, structure=x.new_zeros(window.size), **window.keywords)
            assert_same_numbers(raised + 0, flat + 0, str(window))


def test_integers_saturate_and_bools_differ(device):
    x = torch.tensor([-128, 127, -128, 5, 5], dtype=torch.int8, device=device)
    assert thops.top_hat(x, [2]).tolist() == [0, 127, 0, 0, 0]
    assert thops.top_hat(x, [2], dtype=torch.int16).tolist() == [0, 255, 0, 0, 0]
    assert thops.black_hat(x, [2], dtype=torch.float32).tolist() == [255, 0, 133, 0, 0]
    assert thops.top_hat(x > 0, [2]).tolist() == [False, True, False, False, False]
    assert thops.dilation(x, structure=x.new_full([1], 100)).tolist() == [-28, 127, -28, 105, 105]
    assert_same(thops.opening(x, structure=x.new_full([1], 100)), x)


@each("border", ["ignore", "reflect", "constant", "circular"])
def test_gradcheck_of_structures(border, device):
    x = make((2, 5, 6), torch.float64).to(device).requires_grad_()
    structure = make((3, 2), torch.float64, seed=1).to(device).requires_grad_()
    footprint = torch.tensor([[1, 0], [1, 1], [0, 1]])

    def closed(t, s):
        return thops.closing(t, structure=s, footprint=footprint, border=border, origin=[1, 0])

    assert torch.autograd.gradcheck(closed, (x, structure), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(lambda *a: closed(*a) ** 2, (x, structure), fast_mode=True)


def test_bad_structures(device):
    x = torch.ones(6, 7, device=device)
    with pytest.raises(RuntimeError, match=r"erosion\(\): structure has shape \[3, 3\].*\[5, 5\]"):
        thops.erosion(x, 5, structure=x[:3, :3])
    with pytest.raises(NotImplementedError, match=r"dilation\(\): input has dtype Bool"):
        thops.dilation(x > 0, structure=x[:3, :3])
    with pytest.raises(RuntimeError, match="structure requires a gradient"):
        thops.dilation(x.byte(), structure=x[:3, :3].clone().requires_grad_())
