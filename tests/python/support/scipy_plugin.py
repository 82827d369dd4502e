"""Runs SciPy's own tests of ndimage against thops.ndimage, on tensors.

    PYTHONPATH=tests/python pytest -p support.scipy_plugin --thops-device cpu --pyargs \\
        scipy.ndimage.tests.test_filters scipy.ndimage.tests.test_morphology \\
        scipy.ndimage.tests.test_measurements

A test that calls none of the functions that thops.ndimage has is reported as skipped.
"""

import functools
from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import pytest
import scipy.ndimage
import torch
from scipy._lib._array_api import xp_capabilities_table

import thops.ndimage

_called: set[str] = set()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--thops-device", default="cpu")


def _on_tensors(function: Callable[..., Any], device: str) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        arrays = {
            id(each): each
            for each in (*args, *kwargs.values())
            if isinstance(each, np.ndarray) and each.dtype.kind in "buifc"
        }
        tensors = {
            key: torch.from_numpy(a.astype(a.dtype.newbyteorder("="))).to(device)
            for key, a in arrays.items()
        }
        originals = {id(tensors[key]): array for key, array in arrays.items()}

        def as_numpy(result: Any) -> Any:
            if isinstance(result, (tuple, list)):
                return type(result)(map(as_numpy, result))
            if not isinstance(result, torch.Tensor):
                return result
            return originals[id(result)] if id(result) in originals else result.cpu().numpy()[()]

        result = function(
            *(tensors.get(id(each), each) for each in args),
            **{name: tensors.get(id(each), each) for name, each in kwargs.items()},
        )
        for key, tensor in tensors.items():
            if tensor._version > 0:
                arrays[key][...] = tensor.cpu().numpy()
        return as_numpy(result)

    return call


def _watched(
    name: str, function: Callable[..., Any], like: Callable[..., Any]
) -> Callable[..., Any]:
    @functools.wraps(like)
    def call(*args: Any, **kwargs: Any) -> Any:
        _called.add(name)
        return function(*args, **kwargs)

    return call


def pytest_configure(config: pytest.Config) -> None:
    """The tests take their functions when they are imported, so this comes before."""
    for name in scipy.ndimage.__all__:
        original = function = getattr(scipy.ndimage, name)
        if not callable(original):
            continue
        if name in thops.ndimage.__all__:
            function = _on_tensors(getattr(thops.ndimage, name), config.getoption("thops_device"))
        setattr(scipy.ndimage, name, _watched(name, function, original))
        if original in xp_capabilities_table:
            xp_capabilities_table[getattr(scipy.ndimage, name)] = xp_capabilities_table[original]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.when == "call" and not _called & set(thops.ndimage.__all__):
        report.outcome, report.longrepr = (
            "skipped",
            (str(item.path), 0, "not a test of thops.ndimage"),
        )
    _called.clear()
    return report
