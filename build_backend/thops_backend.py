"""setuptools' build backend, asking for torch and nvcc only when the user has none."""

import sys
from typing import Any

from cuda_compiler import (
    FIRST_MAJOR_ON_PYPI,
    find_nvcc,
    is_cuda_off,
    missing_compiler,
    toolkit_requirement,
)
from installed_torch import find_torch
from setuptools.build_meta import (
    build_editable,
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    prepare_metadata_for_build_editable,
    prepare_metadata_for_build_wheel,
)

from _thops_setup.platforms import why_unsupported

__all__ = [
    "build_editable",
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_editable",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_editable",
    "prepare_metadata_for_build_wheel",
]


def get_requires_for_build_wheel(config_settings: dict[str, Any] | None = None) -> list[str]:
    if reason := why_unsupported():
        sys.exit(reason)
    if torch := find_torch():
        return missing_compiler(torch)
    # PyPI's torch is for this major version, and its own requirements then fix the minor one.
    major = str(FIRST_MAJOR_ON_PYPI)
    has_compiler = is_cuda_off() or find_nvcc(major)
    return ["torch>=2.11", *([] if has_compiler else [toolkit_requirement(major)])]


get_requires_for_build_editable = get_requires_for_build_wheel
