import csv
import json
import re

import pytest
from conftest import HAS_GPU
from support import ROOT, output_of, run_python

THC = r"\d+ usec" if HAS_GPU else "n/a"
TIMES = rf": \d+ usec \(TH\), {THC} \(THC\)"


def th_thc(*arguments):
    return run_python("from thops._th_thc import main; main()", *arguments)


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    path = tmp_path_factory.mktemp("sweep") / "times.csv"
    process = th_thc("--loops", 1, "--data", "constant", "--csv", path)
    return process, list(csv.DictReader(path.read_text().splitlines()))


def test_sweep_prints_the_original_format(sweep):
    process, rows = sweep
    lines = output_of(process).splitlines()
    assert lines[0] == "Testing average duration for 1 loops"
    assert re.fullmatch("Testing 1D Tensor of size 8" + TIMES, lines[1])
    assert re.fullmatch(r"Testing 2D Tensor of size \(1, 32\) along dimension 1" + TIMES, lines[10])
    assert sum(bool(re.search(TIMES, line)) for line in lines) == len(rows) == 65
    assert re.search(r"^TH speed-up over ATen: geometric mean [\d.]+x, worst", process.stdout, re.M)
    assert process.stderr.count("THC is not timed") == (0 if HAS_GPU else 1)


def test_sweep_has_the_cases_and_times_of_2017(sweep):
    original = ROOT.parent / "shared" / "th_thc_2017.csv"
    if not original.exists():
        pytest.skip("the original table is not beside the checkout")
    columns = ["shape", "dim", "th_2017_usec", "thc_2017_usec"]
    ours = [[row[name].removesuffix(".000") for name in columns] for row in sweep[1]]
    assert ours == list(csv.reader(original.read_text().splitlines()))[1:]


def test_chosen_shapes_comparison_and_json(tmp_path):
    options = ["--op", "mode_counts", "--dtype", "int16", "--data", "few", "--threads", 1]
    shapes = ["--shape", "16x128", "--shape", "(3, 5, 7)", "--dim", -1]
    printed = output_of(th_thc(*options, *shapes, "--compare", "--json", tmp_path / "t.json"))
    assert re.search(r"^16x128 +1( +[\d.]+){3} +n/a .* n/a$", printed, re.M)
    of_mode = output_of(th_thc("--shape", "16x128", "--compare"))
    assert re.search(r"^16x128 +1( +[\d.]+){3} +21 .* 79$", of_mode, re.M)
    report = json.loads((tmp_path / "t.json").read_text())
    assert (report["op"], report["dtype"], report["threads"]) == ("mode_counts", "int16", 1)
    assert [(c["shape"], c["dim"]) for c in report["cases"]] == [([16, 128], 1), ([3, 5, 7], 2)]
    assert all(case["th_usec"] > 0 for case in report["cases"])
    assert [path.name for path in tmp_path.iterdir()] == ["t.json"]


@pytest.mark.gpu
def test_summary_names_the_crossover():
    printed = output_of(th_thc("--shape", "8", "--shape", "64x64"))
    assert re.search(r"^THC speed-up over ATen: geometric mean", printed, re.M)
    assert re.search(r"^THC (beats|does not beat) TH .* elements", printed, re.M)


def test_help_lists_every_option():
    printed = output_of(th_thc("--help"))
    for flag in [
        "op",
        "dtype",
        "data",
        "loops",
        "threads",
        "shape",
        "dim",
        "csv",
        "json",
        "compare",
    ]:
        assert f"  --{flag} " in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--op nothing", "--op is 'nothing', but must be one of: mode"),
        ("--loops 0", "--loops is '0', but must be a whole number from 1"),
        ("--shape 4x-1", "a size in --shape is '-1'"),
        ("--shape 999999x999999x999999", "has more than"),
        ("--shape 4x4 --dim 2", "--dim is '2', but must be a whole number from -2 to 1"),
        ("--dim 0", "--dim needs --shape"),
        ("--csv /no/such/folder/t.csv", "cannot write to"),
        ("--fast", "unknown option --fast"),
        ("--json", "--json needs a value"),
    ],
)
def test_bad_options_are_refused_before_any_work(arguments, message):
    process = th_thc(*arguments.split())
    assert (process.returncode, process.stdout) == (2, "")
    assert message in process.stderr
