"""The Python examples, run as a user would. test_ways_in.py builds the LibTorch one."""

import runpy
import subprocess
import sys

import pytest
import torch
from support import ROOT, environment_with, output_of


def fields(text):
    return dict(line.split(": ") for line in text.splitlines())


@pytest.fixture
def run(capsys, monkeypatch):
    def run_example(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with torch.random.fork_rng([]):
            runpy.run_path(str(ROOT / "examples" / name))
        return fields(capsys.readouterr().out)

    return run_example


def test_majority_vote(run):
    printed = run("majority_vote.py")
    assert float(printed["one model"]) < 0.7 < 0.95 < float(printed["the vote"])


def test_robust_loss(run):
    printed = run("robust_loss.py")
    assert (
        float(printed["with a median filter"]) < 0.01 < 0.1 < float(printed["mean squared error"])
    )


def test_verify_checkpoint(run):
    assert run("verify_checkpoint.py") == {"intact": "True", "changed": "linear1.weight"}


def test_train_reproducibly(run):
    first, second = run("train_reproducibly.py").values()
    assert first == second
    assert len(first) == 64


def test_denoise(run, tmp_path):
    image = pytest.importorskip("PIL.Image")
    run("denoise.py", tmp_path / "out.png")
    with image.open(tmp_path / "out.png") as picture:
        assert picture.size == (720, 160)


def test_measure_cells(run, tmp_path):
    image = pytest.importorskip("PIL.Image")
    printed = run("measure_cells.py", tmp_path / "out.png")
    rows = [list(map(float, row.split())) for name, row in printed.items() if name != "cell"]
    assert len(rows) > 10
    # Most cells are single disks of radius 10.
    assert 290 < sorted(row[0] for row in rows)[len(rows) // 2] < 330
    with image.open(tmp_path / "out.png") as picture:
        assert picture.size == (720, 200)


@pytest.mark.skipif(
    not torch.distributed.is_available(), reason="this torch has no torch.distributed"
)
def test_sharded():
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=127.0.0.1:0",
        "--local-addr=127.0.0.1",
        ROOT / "examples" / "sharded.py",
    ]
    environment = environment_with(GLOO_SOCKET_IFNAME="lo")
    printed = output_of(
        subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    )
    assert [line.split(": ")[1] for line in printed.splitlines() if line.startswith("same")] == [
        "True"
    ] * 3
