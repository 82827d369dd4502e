"""Finding the binding for a torch, and what happens when none fits."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import ROOT, environment_with, output_of, run_python

import _thops_setup
import thops
from _thops_setup.installation import LIBRARY, Installation, how_to_reinstall

RELEASE = ".".join(torch.__version__.split(".")[:2])
PRINT_PATH = "import thops, torch; print(thops.library_path(), thops.sum(torch.ones(3)).item())"


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A copy of this installation, outside any checkout."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    site = tmp_path / "site"
    shutil.copytree(Path(_thops_setup.__file__).parent, site / "_thops_setup")
    shutil.copytree(thops.cmake_prefix_path(), site / "thops")
    return site / "thops"


def record(package, name, value):
    file = package / "lib" / "thops_build.ini"
    file.write_text(re.sub(f"{name} = .*", f"{name} = {value}", file.read_text()))


def import_error(package, before=""):
    process = run_python(f"{before}\nimport thops", path=package.parent)
    assert process.returncode != 0
    return process.stderr[process.stderr.rindex("ImportError") :]


def run_build(package, *options, **variables):
    return subprocess.run(
        [sys.executable, "-m", "thops", "build", *options],
        env=environment_with(package.parent, **variables),
        cwd="/",
        capture_output=True,
        text=True,
    )


def test_another_torch_release_says_what_to_run(package):
    record(package, "torch", "2.3")
    message = import_error(package)
    assert f"no binding for torch {torch.__version__}; it was built for torch 2.3" in message
    assert message.endswith("    thops build\n")


def test_a_binding_that_does_not_load_says_what_to_run(package):
    (package / LIBRARY).write_bytes(b"not a library")
    message = import_error(package)
    assert "does not load into this build of torch" in message
    assert message.endswith("    thops build\n")


def test_a_missing_library_says_what_to_run(package):
    shutil.rmtree(package / "lib")
    assert "has not been built" in import_error(package)


def test_another_major_version_of_cuda_is_refused(package):
    record(package, "cuda", "12")
    message = import_error(package, "import torch; torch.version.cuda = '13.0'")
    assert "thops was built for CUDA 12, but torch" in message
    assert "marked cu13" in message


@pytest.mark.parametrize(("system", "advice"), [("Darwin", "macOS"), ("Windows", "WSL 2")])
def test_other_systems_are_told_what_is_supported(package, system, advice):
    message = import_error(package, f"import platform, torch; platform.system = lambda: '{system}'")
    assert "supports Linux" in message
    assert advice in message


@pytest.mark.parametrize("place", ["folder_beside_package", "folder_in_cache"])
def test_python_and_cmake_choose_the_binding_for_this_torch(package, tmp_path, place):
    installation = Installation.in_folder(package)
    wanted, other = (getattr(installation, place)(name) / LIBRARY for name in (RELEASE, "2.99"))
    for library in (wanted, other):
        library.parent.mkdir(parents=True)
    other.write_bytes(b"not a library")
    (package / LIBRARY).rename(wanted)
    (wanted.parent / "libthops_kernels.so").symlink_to(package / "lib" / "libthops_kernels.so")
    record(package, "torch", "2.3")
    assert output_of(run_python(PRINT_PATH, path=package.parent)) == f"{wanted} 3.0\n"

    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(user NONE)\nfind_package(thops REQUIRED)\n"
        'get_target_property(path thops::thops IMPORTED_LOCATION)\nmessage(STATUS "<${path}>")\n'
    )
    command = ["cmake", f"-S{tmp_path}", f"-B{tmp_path}/build", f"-DCMAKE_PREFIX_PATH={package}"]
    command += [f"-DTHOPS_TORCH_DIR={Path(torch.__file__).parent}"]
    assert f"<{wanted}>" in output_of(subprocess.run(command, capture_output=True, text=True))


def test_the_binding_of_another_thops_is_not_taken(package):
    stale = Installation.in_folder(package).folder_beside_package(RELEASE) / LIBRARY
    stale.parent.mkdir(parents=True)
    shutil.copy(package / LIBRARY, stale)
    record(package, "torch", "2.3")
    record(package, "sources", "0123456789ab")
    assert "has no binding" in import_error(package)


def test_build_leaves_a_fitting_binding_alone(package):
    assert "nothing to build" in output_of(run_build(package, CXX="false"))


@pytest.mark.parametrize(
    ("variables", "complaint"),
    [
        ({"CXX": "no-such-compiler"}, "no C++ compiler named no-such-compiler"),
        ({"CXX": "false"}, "could not build the binding"),
        ({"MAX_JOBS": "many"}, "MAX_JOBS is 'many'"),
    ],
)
def test_a_build_that_fails_says_why_and_leaves_no_file(package, variables, complaint):
    record(package, "torch", "2.3")
    process = run_build(package, **variables)
    assert process.returncode == 1
    assert complaint in process.stderr
    assert "Traceback" not in process.stderr
    assert [name for _, _, names in os.walk(f"{package}.bindings") for name in names] == []


@pytest.mark.parametrize(
    ("installer", "command"), [("pip", "python -m pip install"), ("uv", "uv pip install")]
)
def test_the_repair_command_uses_the_installer_and_the_source(tmp_path, installer, command):
    about = tmp_path / "thops-0.1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: thops\n")
    (about / "INSTALLER").write_text(f"{installer}\n")
    (about / "direct_url.json").write_text(json.dumps({"url": "file:///a b", "vcs_info": {}}))
    advice = how_to_reinstall(tmp_path / "thops").splitlines()[-1].strip()
    assert advice.startswith(command)
    assert advice.endswith(" 'git+file:///a b'")


def test_a_checkout_is_repaired_with_make():
    assert "make -C" in how_to_reinstall(ROOT / "thops")
