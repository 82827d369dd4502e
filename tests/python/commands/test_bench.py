"""`thops bench`. No test here depends on how long anything takes."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest
import torch
from support import each

from thops import _command
from thops._bench import cases, measure, report


@pytest.fixture
def bench(monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["thops", "bench", *map(str, arguments)])
        monkeypatch.setattr(_command.signal, "signal", lambda *_: None)
        _command.main()
        return capsys.readouterr()

    return run


def test_writes_json_and_a_page_that_needs_nothing_else(bench, tmp_path, device):
    printed = bench("--side", 32, "--device", "cpu", device, "--output", tmp_path / "new")
    assert printed.err.startswith("[1/")
    assert sorted(path.name for path in (tmp_path / "new").iterdir()) == [
        "report.html",
        "report.json",
    ]
    data = json.loads((tmp_path / "new" / "report.json").read_text())
    rows = [row for row in data["comparisons"] if row["device"] == device]
    assert {row["family"] for row in rows} == set(cases.FAMILIES)
    assert all(row["floor"] > 0 and row["thops"] > 0 and row["peers"] for row in rows)
    assert all(len(sweep["series"][measure.OURS[device]]) == 2 for sweep in data["sweeps"])

    page = (tmp_path / "new" / "report.html").read_text()
    assert page == report.page(data)
    assert not re.search(r"src=|href=|<script|url\(|@import", page)
    plots = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page, re.S)]
    assert len(plots) == len(data["sweeps"]) + len({"cpu", device})


def test_peers_that_are_missing_are_left_out(bench, tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "optional_module", lambda name: None)
    bench("--side", 16, "--family", "hashing", "fusion", "--device", "cpu", "--output", tmp_path)
    rows = json.loads((tmp_path / "report.json").read_text())["comparisons"]
    assert [list(row["peers"]) for row in rows] == [[], ["ATen"]]


def test_torchs_side_of_a_case_computes_the_same():
    x = torch.rand(64, 64, generator=torch.Generator().manual_seed(0)) * 256
    for case in cases.all_cases():
        if "ATen" in case.peers:
            ours, theirs = (
                r if torch.is_tensor(r) else r.values
                for r in (case.ours(x), case.peers["ATen"](x)())
            )
            torch.testing.assert_close(
                ours.flatten(), theirs.flatten(), rtol=1e-4, atol=1e-2, msg=case.name
            )


def test_the_crossover_is_where_the_gpu_stays_ahead():
    assert measure.crossover([1, 2, 3, 4], [5, 1, 5, 5], [2, 2, 2, 2]) == 3
    assert measure.crossover([1, 2], [5, 1], [2, 2]) is None
    assert measure.crossover([1, 2], [5, 5], []) is None


def test_names_stay_text():
    name = "<script>&"
    row = {
        "family": name,
        "operator": name,
        "device": "cpu",
        "elements": 1,
        "floor": 1,
        "thops": 2,
        "peers": {name: 3, "slow": None},
    }
    sweep = {"operator": name, "elements": [1, 4], "series": {name: [1, 2]}, "crossover": 4}
    page = report.page(
        {"format": 1, "machine": {name: name}, "sweeps": [sweep], "comparisons": [row]}
    )
    assert name not in page
    assert "&lt;script&gt;&amp;" in page


@each(
    "case", [("--side", 3, "must be from 16"), ("--output", "/dev/null/folder", "Not a directory")]
)
def test_bad_options_are_refused_before_any_timing(bench, case, capsys):
    with pytest.raises(SystemExit, match=case[2]):
        bench(*case[:2])
    assert capsys.readouterr().err == ""
