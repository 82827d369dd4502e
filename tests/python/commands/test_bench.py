"""`thops bench`. No test here depends on how long anything takes."""

import json
import math
import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch
from support import each

from thops import _command
from thops._bench import fusion, hashing, jobs, machine, measure, survey
from thops._bench.cases import Draw, bytes_moved
from thops._bench.families import FAMILIES, chosen_families
from thops._bench.inputs import DATA, make_input
from thops._bench.page import page as page_of

NOT_IN_TORCH = ("hashing", "footprints", "regions")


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
    assert {row["family"] for row in rows} == {"order", *FAMILIES} - {"mode", "selection"}
    assert all(row["floor"] > 0 and row["thops"] > 0 for row in rows)
    assert all("ATen" in row["peers"] for row in rows if row["family"] not in NOT_IN_TORCH)
    assert all(len(sweep["series"][measure.OURS[device]]) == 2 for sweep in data["sweeps"])

    page = (tmp_path / "new" / "report.html").read_text()
    assert page == page_of(data)
    assert not re.search(r"src=|href=|<script|url\(|@import", page)
    plots = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page, re.S)]
    assert len(plots) == len(data["sweeps"]) + len({"cpu", device})


def test_peers_that_are_missing_are_left_out(bench, tmp_path, monkeypatch):
    for module in (hashing, fusion):
        monkeypatch.setattr(module, "optional_module", lambda name: None)
    bench("--side", 16, "--family", "hashing", "fusion", "--device", "cpu", "--output", tmp_path)
    rows = json.loads((tmp_path / "report.json").read_text())["comparisons"]
    assert [list(row["peers"]) for row in rows] == [[], ["ATen"]]


def values_of(result):
    return (result if torch.is_tensor(result) else result[0]).flatten().double()


def test_torchs_side_of_a_case_computes_the_same():
    x = torch.rand(64, 64, generator=torch.Generator().manual_seed(0)) * 256
    for case in (case for family in FAMILIES.values() for case in family.named_cases()):
        if "ATen" in case.peers:
            ours, theirs = values_of(case.ours(x)), values_of(case.peers["ATen"](x)())
            torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-2, msg=case.name)


@pytest.fixture
def small_calls(monkeypatch):
    monkeypatch.setattr(survey, "BYTES", {"cpu": 400_000, "cuda": 400_000})


@pytest.mark.usefixtures("small_calls")
def test_the_survey_reports_every_family(bench, tmp_path, device):
    printed = bench("--survey", "--cases", 3, "--seed", 7, "--device", device, "--output", tmp_path)
    data = json.loads((tmp_path / "report.json").read_text())
    assert data["survey_settings"] == {"seed": 7, "cases": 3, "data": "noise"}
    assert data["comparisons"] == data["sweeps"] == []
    assert [call["family"] for call in data["survey"]] == [f for f in FAMILIES for _ in range(3)]
    page = (tmp_path / "report.html").read_text()
    for call in data["survey"]:
        assert min(call["floor"], call["thops"]) > 0
        assert call["strategies"] or call["family"] in ("hashing", "fusion", "regions")
        assert all(call["input"] in text for text in (printed.out, page))
    assert sum(bool(call["peers"]) for call in data["survey"]) > 15


@pytest.mark.usefixtures("small_calls")
def test_a_full_report_has_both_parts(bench, tmp_path):
    options = ["--side", 16, "--cases", 2, "--family", "layout", "--device", "cpu"]
    bench("--full", *options, "--output", tmp_path)
    data = json.loads((tmp_path / "report.json").read_text())
    assert [len(data[part]) for part in ("comparisons", "sweeps", "survey")] == [1, 1, 2]


def test_jobs_are_timed_with_and_without_thops(bench, tmp_path, device, monkeypatch):
    monkeypatch.setitem(jobs.SHARES, device, 1e-4)
    monkeypatch.setattr(measure, "microseconds", lambda call, _: (call(), 5000)[1])
    printed = bench("--jobs", "--device", device, "--output", tmp_path)
    data = json.loads((tmp_path / "report.json").read_text())
    assert [row["job"] for row in data["jobs"]] == list(jobs.JOBS)
    assert data["comparisons"] == data["survey"] == []
    assert all(row["without"] for row in data["jobs"] if row["peer"] == "torch")
    for text in (printed.out, (tmp_path / "report.html").read_text()):
        assert all(name in text for name in jobs.JOBS)
    assert not torch.are_deterministic_algorithms_enabled()


@each("name", list(jobs.JOBS)[:4])
def test_both_sides_of_a_job_compute_the_same(name):
    torch.manual_seed(0)
    job = jobs.JOBS[name]("cpu", 2e-3)
    if name == "top-p sampling":  # A rounding may choose the next token in a flat tail.
        assert (job.with_thops() == job.without()).any()
    else:
        torch.testing.assert_close(job.with_thops(), job.without(), rtol=1e-3, atol=1e-3)


def test_order_stands_for_mode_and_selection():
    assert chosen_families(["folds", "order"]) == ["mode", "selection", "folds"]


@each("family", FAMILIES)
@each("where", ["cpu", "cuda"])
def test_drawn_calls_are_varied_repeatable_and_of_the_stated_size(family, where):
    def described(seed, cases):
        drawn = survey.draws(family, where, survey.Survey(seed, cases))
        return [(draw.call, draw.shape, draw.dtype) for draw in drawn]

    assert described(1, 9)[:5] == described(1, 5) != described(2, 5)
    drawn = survey.draws(family, where, survey.Survey(cases=100))
    for draw in drawn:
        x = torch.empty(draw.shape, dtype=draw.dtype, device="meta")
        # The number of distinct values depends on the data, which a meta tensor lacks.
        fixed = {"size": draw.labels} if draw.group == "unique" else {}
        moved = bytes_moved(x, draw.ours(x, **fixed)) + draw.index_bytes
        assert 0.6 < moved / survey.BYTES[where] < 1.4, draw
        assert math.prod(survey.part_of(draw, 0.01)) <= x.numel()
        assert survey.part_of(draw, 1) == draw.shape
    is_round = [size % 8 == 0 for draw in drawn for size in draw.shape if size >= 64]
    assert 0.3 < sum(is_round) / len(is_round) < 0.65


@pytest.mark.usefixtures("small_calls")
@each("family", [name for name in FAMILIES if name not in NOT_IN_TORCH])
def test_torchs_side_of_a_draw_computes_the_same(family):
    drawn = survey.draws(family, "cpu", survey.Survey(cases=40))
    in_float32 = [draw for draw in drawn if draw.dtype == torch.float32 and draw.peers]
    assert in_float32
    for draw in in_float32:
        x = make_input(draw, survey.part_of(draw, 0.1), "cpu", "noise")
        ours, theirs = values_of(draw.ours(x)), values_of(draw.peers["ATen"](x)())
        # histc can put an element that lies at an edge in the other bin.
        slack = 2 if family == "counting" else 1e-3
        torch.testing.assert_close(
            ours, theirs, rtol=1e-3, atol=slack, equal_nan=True, msg=draw.call
        )


def example_draw(**changes):
    return Draw("", "", torch.clone, {}, (40, 3, 50, 8), torch.float32, (1, 3, 5, 5), **changes)


@each("data", DATA)
def test_kinds_of_data(data):
    draw = example_draw(is_channels_last=True)
    x = make_input(draw, draw.shape, "cpu", data)
    assert x.shape == draw.shape
    assert x.is_contiguous(memory_format=torch.channels_last)
    flat = x.movedim(1, -1).flatten()
    found = {"repeated": len(flat.unique()) == 16, "nan": flat.isnan().any()}
    found["sorted"] = (flat.diff() >= 0).all()
    assert [kind for kind, holds in found.items() if holds] == [data] * (data != "noise")


def test_a_slow_peer_is_never_given_the_whole_input(monkeypatch):
    def time_peer(microseconds_per_element):
        sizes = []
        monkeypatch.setattr(survey, "brief_microseconds", lambda call, device, is_warm: call())

        def peer(x):
            sizes.append(x.numel())
            return lambda: x.numel() * microseconds_per_element

        return survey.time_peer(peer, example_draw(), torch.empty, 1000), max(sizes)

    assert time_peer(1 / 32) == (1500, 48_000)
    time, largest = time_peer(1)
    assert time is None
    assert largest < 5000


def example_call(multiple, **peers):
    names = dict.fromkeys(["family", "group", "device", "call", "input"], "<script>&")
    return names | {"strategies": ["<script>&"], "floor": 2, "thops": 2 * multiple, "peers": peers}


def test_the_summary_of_a_group():
    calls = [example_call(multiple, fast=30, slow=None) for multiple in range(1, 21)]
    (summary,) = survey.summaries(calls)
    assert (summary.median, summary.ninetieth_percentile, summary.worst) == (10.5, 18, 20)
    assert len(summary.losses) == 5


def test_a_floor_that_wanders_is_reported():
    load = machine.LoadWatch()
    for time in [76, 80, 78, 77, 79] * 4 + [500]:
        load.note_floor("a copy", time)
    assert load.warnings() == []
    for time in [3000, 15_966]:
        load.note_floor("a copy", time)
    assert re.search("busy.* a copy took from 76 to 15,966", *load.warnings())


def test_other_programs_on_the_cores_are_reported(set_threads):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    set_threads(1)
    spin = "print(flush=True)\nwhile True: pass"
    rivals = [subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) for _ in "abc"]
    try:
        for rival in rivals:
            rival.stdout.readline()
        load = machine.LoadWatch()
        load.probe_cores()
    finally:
        os.sched_setaffinity(0, cores)
        for rival in rivals:
            rival.kill()
            rival.communicate()
    assert re.search(r"busy.* got only \d+%", *load.warnings())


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
    job = dict.fromkeys(["job", "device", "size", "peer"], name)
    job |= {"without": None, "accelerated": None, "thops": 1}
    report = {"format": 1, "machine": {name: name}, "sweeps": [sweep], "comparisons": [row]}
    report |= {
        "jobs": [job],
        "survey": [example_call(2, **{name: 1})],
        "survey_settings": {name: name},
    }
    page = page_of(report | {"warnings": [name]})
    assert name not in page
    assert "&lt;script&gt;&amp;" in page


@each(
    "case",
    [
        ("--side", 3, "must be from 16"),
        ("--output", "/dev/null/folder", "Not a directory"),
        ("--survey", "--cases", 0, "must be from 1"),
        ("--seed", 3, "--seed needs --survey"),
    ],
)
def test_bad_options_are_refused_before_any_timing(bench, case, capsys):
    with pytest.raises(SystemExit, match=case[-1]):
        bench(*case[:-1])
    assert capsys.readouterr().err == ""
