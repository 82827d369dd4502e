"""Inputs and comparisons that the test files share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import strategies as st

import thops

NAN, INF = float("nan"), float("inf")
ROOT = Path(__file__).resolve().parents[3]

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES = [torch.bool, *INTEGERS, *FLOATS]
ONE_PER_WIDTH = [torch.uint8, torch.float16, torch.float32, torch.int64]
KINDS = ["random", "few", "pairs", "special", "sorted", "constant", "half_zero", "clustered"]
_BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def each(name, values):
    def label(value):
        return getattr(value, "__name__", None) or str(value).removeprefix("torch.")

    return pytest.mark.parametrize(name, values, ids=label)


def bits(x):
    return x.resolve_neg().view(_BITS[x.element_size()])


def assert_same(actual, expected, note=""):
    """Equal in dtype, shape and every bit; either side may be a tuple of tensors."""
    if isinstance(expected, torch.Tensor):
        actual, expected = (actual,), (expected,)
    for position, (a, e) in enumerate(zip(actual, expected, strict=True)):
        assert (a.dtype, a.shape) == (e.dtype, e.shape), note
        assert torch.equal(bits(a.cpu()), bits(e.cpu())), f"{note} result {position}: {a} != {e}"


def assert_same_numbers(actual, expected, note=""):
    """As assert_same, for computed results, where any NaN is as good as another."""
    assert_same(
        *(
            x.masked_fill(x.isnan(), NAN) if x.is_floating_point() else x
            for x in (actual, expected)
        ),
        note,
    )


def as_numbers(result):
    return [part.tolist() for part in result]


def make(shape, dtype, kind="random", seed=0):
    generator = torch.Generator().manual_seed(seed)
    count = torch.Size(shape).numel()

    def pick(choices):
        return choices[torch.randint(len(choices), (count,), generator=generator)]

    def any_bits(n):
        words = torch.randint(-(2**63), 2**63 - 1, (n,), generator=generator)
        return words > 0 if dtype == torch.bool else words.to(_BITS[dtype.itemsize]).view(dtype)

    def ordinary(n):
        if dtype.is_floating_point:
            return torch.randn(n, generator=generator, dtype=torch.float64).to(dtype)
        return any_bits(n)

    if kind == "random":
        flat = ordinary(count)
    elif kind == "few":
        flat = pick(ordinary(16))
    elif kind == "pairs":  # many values tie on a small count
        flat = pick(any_bits(max(shape, default=1) + 1))
    elif kind == "special":
        flat = pick(_special_values(dtype))
    elif kind == "sorted":
        flat = ordinary(count).sort().values
    elif kind == "constant":
        flat = pick(ordinary(1))
    elif kind == "half_zero":
        flat = ordinary(count) * pick(torch.tensor([0, 1], dtype=dtype))
    else:  # neighbouring bit patterns, and one value far from them
        flat = pick(torch.arange(101)).to(_BITS[dtype.itemsize]) + bits(torch.ones(1, dtype=dtype))
        flat[:1] = 0
        flat = flat > 50 if dtype == torch.bool else flat.view(dtype)
    return flat.reshape(shape)


def _special_values(dtype):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if not dtype.is_floating_point:
        info = torch.iinfo(dtype)
        return torch.tensor([info.min, info.min + 1, 0, 1, info.max - 1, info.max], dtype=dtype)
    info = torch.finfo(dtype)
    tiny = info.smallest_normal * info.eps
    numbers = torch.tensor([0.0, -0.0, INF, -INF, info.max, info.min, tiny, -tiny], dtype=dtype)
    # NaNs of both signs with the smallest payload, and one with the largest
    nans = torch.cat([bits(numbers[2:4]) + 1, torch.tensor([-1], dtype=_BITS[dtype.itemsize])])
    return torch.cat([bits(numbers), nans]).view(dtype)


def to_device(x, device):
    """Unlike Tensor.to, keeps the strides and the storage offset."""
    storage = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage()).to(device)
    return storage.as_strided(x.shape, x.stride(), x.storage_offset())


def layouts(x):
    """Tensors equal to x with other strides: reversed dims, gaps, and an odd storage offset."""
    reverse = list(range(x.dim()))[::-1]
    yield x.permute(reverse).contiguous().permute(reverse)
    spaced = x.new_zeros([2 * size + 1 for size in x.shape])
    yield spaced[(slice(1, None, 2),) * x.dim()].copy_(x)
    yield x.new_zeros(x.numel() + 1)[1:].view(x.shape).copy_(x)


@st.composite
def strided_tensors(draw, dtypes=DTYPES, kinds=KINDS):
    """A tensor with arbitrary, possibly zero or overlapping, strides, and one of its dims."""
    shape = draw(st.lists(st.integers(1, 6), min_size=1, max_size=4))
    dim = draw(st.integers(-len(shape), len(shape) - 1))
    shape[dim] = draw(st.integers(1, 40) | st.integers(1, 600))
    strides = [draw(st.sampled_from([0, 1, 1, 2, 3, 7, 36, 601])) for _ in shape]
    offset = draw(st.integers(0, 5))
    span = offset + 1 + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
    dtype, kind = draw(st.sampled_from(dtypes)), draw(st.sampled_from(kinds))
    storage = make((span,), dtype, kind, draw(st.integers(0, 99)))
    return storage.as_strided(shape, strides, offset), dim


def peak_memory(function, *arguments):
    """The most GPU memory that the call asked for at once, results included.

    Not what it was given: a cached block can be a megabyte larger, depending on earlier tests.
    """
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    function(*arguments)
    return torch.cuda.memory_stats()["requested_bytes.all.peak"] - before


def environment_with(path=None, **variables):
    """For a new interpreter that sees this thops, or the one under `path`."""
    folders = [path or Path(thops.__file__).parents[1], ROOT / "tests" / "python"]
    folders += filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, folders)), **variables}


def shared_bytes_per_block():
    real = torch.cuda.get_device_properties().shared_memory_per_block_optin
    return min(real, int(os.environ.get("THOPS_MAX_SHARED_BYTES", real)))


def run_python(code, *arguments, path=None, **environment):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=environment_with(path, **environment),
        cwd="/",
        capture_output=True,
        text=True,
    )


def output_of(process):
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout
