"""The scripts of tools/ that guard the project itself."""

import json
import runpy

import pytest
from support import ROOT

objection = runpy.run_path(ROOT / "tools" / "check_includes.py")["objection"]


@pytest.mark.parametrize(
    ("source", "included", "is_allowed"),
    [
        ("core/base/a.h", "cpu/runtime/host.h", False),
        ("core/base/a.h", "core/mode/problem.h", False),
        ("core/mode/a.h", "core/base/dtype.h", True),
        ("cpu/mode/a.cpp", "core/mode/problem.h", True),
        ("cpu/mode/a.cpp", "core/selection/select.h", False),
        ("cpu/mode/a.cpp", "cpu/selection/compress.h", False),
        ("cpu/mode/a.cpp", "../selection/compress.h", False),
        ("cpu/mode/a.cpp", "cuda/runtime/context.h", False),
        ("cpu/runtime/a.cpp", "ATen/Parallel.h", False),
        ("cuda/mode/a.cu", "c10/util/Half.h", False),
        ("cuda/mode/a.cu", "cub/cub.cuh", True),
        ("ops/mode/a.cpp", "cuda_runtime.h", False),
        ("ops/mode/a.cpp", "cpu/mode/strategies.h", False),
        ("ops/support/a.cpp", "cuda/runtime/context.h", True),
        ("include/thops/a.h", "core/base/dtype.h", False),
        ("include/thops/a.h", "vector", True),
    ],
)
def test_who_may_include_whom(source, included, is_allowed):
    assert (objection(source, included) is None) == is_allowed


def test_the_published_figures_are_those_of_the_kept_report():
    tool = runpy.run_path(ROOT / "tools" / "publish_figures.py")
    files = tool["published_files"](json.loads(tool["KEPT_REPORT"].read_bytes()))
    assert len(files) == 3
    assert [path for path, text in files.items() if path.read_text(encoding="utf-8") != text] == []
