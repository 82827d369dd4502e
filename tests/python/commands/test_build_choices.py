"""Which torch, nvcc and GPU architectures a build chooses."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, environment_with, output_of

from _thops_setup.torches import Torch

CUDA_12 = "50;60;70;75;80;86;87;89;90"
CUDA_13 = "75;80;86;87;88;89;90;100;103;110;120;121"


def choose_architectures(folder, wanted, gpus, known):
    script = folder / "choose.cmake"
    script.write_text(
        f'cmake_minimum_required(VERSION 3.25)\ninclude("{ROOT}/cmake/ThopsArchitectures.cmake")\n'
        f'thops_choose_architectures(chosen "{wanted}" "{gpus}" "{known}")\n'
        'message(STATUS "${chosen}")\n'
    )
    return subprocess.run(["cmake", "-P", script], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("wanted", "gpus", "known", "expected"),
    [
        ("", "80", CUDA_13, "80-real 80-virtual"),
        ("", "", CUDA_13, "75-real 80-real 80-virtual"),
        ("native", "86;90;86", CUDA_13, "86-real 90-real 90-virtual"),
        ("", "120", CUDA_12, "90-real 90-virtual"),
        ("", "70", CUDA_12, "70-real 70-virtual"),
        ("", "70", CUDA_13, "75-real 80-real 80-virtual"),
        ("", "61", CUDA_12, "75-real 80-real 80-virtual"),
        ("Hopper", "", CUDA_13, "90-real 90-virtual"),
        ("Turing;Ampere", "", CUDA_13, "75-real 75-virtual 80-real 86-real 86-virtual"),
        ("All", "", CUDA_12, "75-real 80-real 90-real 90-virtual"),
        ("8.0 9.0+PTX", "75", CUDA_13, "80-real 90-real 90-virtual"),
        ("9.0a", "", CUDA_13, "90a-real"),
        ("6.0;8.6;12.0", "", CUDA_12, "86-real"),
    ],
)
def test_architectures(tmp_path, wanted, gpus, known, expected):
    printed = output_of(choose_architectures(tmp_path, wanted, gpus, known))
    assert printed.split()[1].split(";") == expected.split()


@pytest.mark.parametrize(
    ("wanted", "complaint"), [("Kepler", "such as 8.0"), ("6.1", "takes sm_75")]
)
def test_architectures_that_cannot_be_built(tmp_path, wanted, complaint):
    process = choose_architectures(tmp_path, wanted, "", CUDA_13)
    assert process.returncode != 0
    assert complaint in " ".join(process.stderr.split())


def fake_torch(site, version="2.12.0", cuda=None, hip=None):
    (site / "torch").mkdir(parents=True)
    (site / "torch" / "__init__.py").touch()
    (site / "torch" / "version.py").write_text(f"__version__, cuda, hip = {version, cuda, hip}\n")
    return site / "torch"


def fake_nvcc(home, version):
    nvcc = home / "bin" / "nvcc"
    nvcc.parent.mkdir(parents=True)
    nvcc.write_text(f"#!/bin/sh\necho 'Cuda compilation tools, release {version}, V{version}.1'\n")
    nvcc.chmod(0o755)
    return nvcc


@pytest.fixture
def cuda_compiler(monkeypatch, tmp_path):
    """The module, on a machine whose only programs are those that the test makes."""
    monkeypatch.syspath_prepend(ROOT / "build_backend")
    for name in ("CUDACXX", "CUDA_HOME", "THOPS_CUDA"):
        monkeypatch.delenv(name, raising=False)
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name: which(name) if str(tmp_path) in name else None
    )
    import cuda_compiler

    return cuda_compiler


def torch_for(cuda, is_for_rocm=False):
    return Torch(Path(), "2.12.0", cuda, is_for_rocm)


def test_nvcc_is_fetched_unless_one_fits(cuda_compiler, tmp_path, monkeypatch):
    fake_nvcc(tmp_path / "toolkit", "12.4")
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    assert cuda_compiler.missing_compiler(torch_for("12.8")) == []
    assert cuda_compiler.missing_compiler(torch_for(None)) == []
    (requirement,) = cuda_compiler.missing_compiler(torch_for("13.2"))
    assert requirement.startswith("cuda-toolkit[nvcc,")
    assert requirement.endswith("==13.2.*")

    fetched = fake_nvcc(tmp_path / "site" / "nvidia" / "cu13", "13.2")
    options = cuda_compiler.cmake_options(torch_for("13.2"), [tmp_path / "site"])
    assert options == [f"-DTHOPS_NVCC={fetched}"]


@pytest.mark.parametrize(
    ("torch", "reason"),
    [(torch_for("12.8"), "needs an nvcc for CUDA 12"), (torch_for(None, True), "AMD GPUs")],
)
def test_no_build_drops_the_gpu_unasked(cuda_compiler, monkeypatch, torch, reason):
    with pytest.raises(SystemExit, match=f"{reason}.*THOPS_CUDA=OFF"):
        cuda_compiler.missing_compiler(torch)
    monkeypatch.setenv("THOPS_CUDA", "OFF")
    assert cuda_compiler.missing_compiler(torch) == []


def torch_found_under_an_installer(tmp_path, users_site):
    """The installer hides its PYTHONPATH from the build, which sees another torch."""
    hook = tmp_path / "_in_process.py"
    hook.write_text("from installed_torch import find_torch\nprint(find_torch().version)\n")
    build_site = fake_torch(tmp_path / "isolated", "2.99.0").parent
    installer = """
import os, subprocess, sys
hidden = os.environ | {"PYTHONPATH": sys.argv[2]}
sys.exit(subprocess.call([sys.executable, sys.argv[1]], env=hidden))
"""
    path = f"{build_site}:{ROOT}:{ROOT / 'build_backend'}"
    return subprocess.run(
        [sys.executable, "-c", installer, hook, path],
        env=environment_with(users_site, THOPS_TORCH_DIR=""),
        capture_output=True,
        text=True,
    )


def test_the_build_takes_the_torch_that_the_installer_sees(tmp_path):
    site = fake_torch(tmp_path / "user", "2.12.1").parent
    assert output_of(torch_found_under_an_installer(tmp_path, site)) == "2.12.1\n"


def test_an_old_torch_stops_the_build_instead_of_being_replaced(tmp_path):
    process = torch_found_under_an_installer(
        tmp_path, fake_torch(tmp_path / "user", "2.4.0").parent
    )
    assert process.returncode == 1
    assert process.stderr.startswith("thops needs torch 2.11 or newer")
