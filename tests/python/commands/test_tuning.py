"""The tuning file, the tuner and the thops command."""

import csv
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import ROOT, each, output_of, run_python

import thops
from thops import _tuning_merge

KEY = "transpose 4 small"
FLAGS = "staged_reads=1 staged_writes=1 streaming=0"
COMMAND = "import runpy; runpy.run_module('thops', run_name='__main__')"
QUICK = {"device": "cpu", "element_bytes": 4, "size": "small", "seconds": 0.2, "progress": False}


def configuration(read_bytes):
    return f"read_bytes={read_bytes} write_bytes=128 {FLAGS}"


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("THOPS_TUNING_FILE", str(tmp_path / "folder" / "tuning.txt"))
    thops.reload_tuning()
    yield tmp_path / "folder" / "tuning.txt"
    monkeypatch.undo()
    thops.reload_tuning()


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    thops.reload_tuning()


def cpu_name():
    return thops.show_tuning().splitlines()[1].removeprefix("cpu: ")


def entry_in_use(key=KEY):
    return next(
        line for line in thops.show_tuning().splitlines() if line.strip().startswith(key)
    ).split(": ")[1]


@pytest.fixture
def warnings_of_calls(capfd, recwarn):
    """Makes a few calls. A C++ warning is a line on stderr, or in a newer torch one of Python's."""

    def call():
        x = torch.arange(64 * 64.0).view(64, 64)
        for _ in range(3):
            assert torch.equal(thops.transpose(x, 0, 1), x.T)
        raised = [str(warning.message) for warning in recwarn]
        recwarn.clear()
        return capfd.readouterr().err.splitlines() + raised

    return call


def test_an_ordinary_call_writes_nothing(path, warnings_of_calls):
    assert warnings_of_calls() == []
    assert not path.parent.exists()
    assert "(does not exist)" in thops.show_tuning()
    assert "(untuned)" not in thops.show_tuning()


def test_look_up_prefers_the_users_most_specific_entry(path):
    parts = cpu_name().split("/")
    lines = [f"{KEY} {'/'.join(parts[:n])} {configuration(64 << n)}" for n in (4, 3, 2, 1)]
    others = [
        f"{KEY} cpu/other {configuration(128)}",
        f"transpose 8 small cpu {configuration(128)}",
    ]
    for first, n in enumerate((4, 3, 2, 1)):
        write(path, "\n".join(["thops-tuning 1", *lines[first:], *others]))
        assert entry_in_use() == f"{configuration(64 << n)} (tuning file, line 2)"
    write(path, "\n".join(others))
    assert "(built in for cpu" in entry_in_use()


def test_format_1_stays_readable(path, warnings_of_calls):
    """A file as the first release wrote it, with every kernel that it had."""
    write(path, (ROOT / "tests" / "data" / "tuning_format_1.txt").read_bytes())
    assert warnings_of_calls() == []
    assert entry_in_use() == f"{configuration(512)} (tuning file, line 2)"


PLAIN = f"thops-tuning 1\n# für später\n{KEY} cpu {configuration(512)}\n"
SPELLINGS = {
    "bom": "\ufeff" + PLAIN,
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "utf-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "windows-1252": PLAIN.encode("cp1252"),
    "blank lines": "\n \n" + PLAIN.replace("\n", "\n\t\n"),
    "spaces": "  " + PLAIN.replace(" ", " \t ").replace("=", " = ").replace("\n", " \n "),
    "no-break spaces": PLAIN.replace(" ", "\xa0"),
    "upper case": PLAIN.upper(),
    "no last newline": PLAIN.rstrip(),
    "trailing comment": PLAIN.rstrip() + " # mine",
    "other order": f"{KEY} cpu {FLAGS} write_bytes=128 read_bytes=512",
}


@each("spelling", SPELLINGS)
def test_an_editors_file_reads_the_same_and_can_be_updated(path, warnings_of_calls, spelling):
    write(path, SPELLINGS[spelling])
    assert warnings_of_calls() == []
    assert entry_in_use().startswith(f"{configuration(512)} (tuning file")
    thops.tune("permute", **QUICK)
    thops.reload_tuning()
    assert warnings_of_calls() == []
    assert entry_in_use().startswith(f"{configuration(512)} (tuning file")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nonsense", "expected a kernel"),
        (f"rotate 4 small cpu {configuration(128)}", "the kernel is 'rotate'"),
        (f"transpose 3 small cpu {configuration(128)}", "element size is '3'"),
        (f"transpose 4 tiny cpu {configuration(128)}", "size class is 'tiny'"),
        (f"{KEY} tpu {configuration(128)}", "the device is 'tpu'"),
        (f"{KEY} cpu/ {configuration(128)}", "the device is 'cpu/'"),
        (f"{KEY} cpu {configuration(0)}", "read_bytes is '0', but must be one of 128, 256"),
        (f"{KEY} cpu {configuration(10**30)}", "read_bytes is '1000"),
        (f"{KEY} cpu {configuration(128)} colour=1", "a parameter is 'colour'"),
        (f"{KEY} cpu {configuration(128)} streaming=0", "streaming is given twice"),
        (f"{KEY} cpu {configuration(128)[:-1]}", "'streaming' is not name=value"),
        (f"{KEY} cpu {FLAGS}", "read_bytes is missing"),
        (f"{KEY} cpu read_bytes=2048 write_bytes=2048 {FLAGS}", "would exceed 256 KiB"),
        ("permute 1 small cuda threads=1024 write_bias=1", "only 4-byte elements"),
        (f"\x00ÿ 4 small cpu {FLAGS}", "the kernel is '???'"),
    ],
)
def test_a_bad_line_warns_once_and_the_default_runs(path, warnings_of_calls, line, cause):
    default = entry_in_use()
    write(path, f"thops-tuning 1\r\n\r\n{line}\r\ntranspose 8 small cpu {configuration(512)}\r\n")
    (message,) = warnings_of_calls()
    assert f"{path}, line 3: " in message
    assert cause in message
    assert entry_in_use() == default
    assert "tuning file, line 4" in entry_in_use("transpose 8 small")


def test_a_file_of_something_else_does_not_flood(path, warnings_of_calls):
    write(path, "not this\n" * 1000)
    messages = warnings_of_calls()
    assert len(messages) == 11
    assert "990 more bad lines" in messages[-1]


@each("kind", ["folder", "pipe", "too large"])
def test_an_unreadable_file_warns_and_is_left_alone(path, warnings_of_calls, kind):
    path.parent.mkdir()
    {"folder": path.mkdir, "pipe": lambda: os.mkfifo(path)}.get(
        kind, lambda: path.write_text("#" * (5 << 20))
    )()
    (message,) = warnings_of_calls()
    assert str(path) in message
    before = path.stat()
    with pytest.raises(RuntimeError, match="nothing was saved"):
        thops.tune(**QUICK)
    assert path.stat() == before
    assert os.listdir(path.parent) == [path.name]


def test_a_newer_file_is_neither_used_nor_overwritten(path, warnings_of_calls):
    text = f"THOPS-TUNING 2\n{KEY} cpu {configuration(512)}\nwhatever format 2 has\n"
    write(path, text)
    (message,) = warnings_of_calls()
    assert f"{path}, line 1: the format is '2'" in message
    assert "built in" in entry_in_use()
    with pytest.raises(RuntimeError, match=r"the format is '2'.*Upgrade thops"):
        thops.tune(**QUICK)
    assert path.read_text() == text


def test_tune_ranks_saves_and_keeps_other_lines(path, tmp_path):
    kept = [
        "# mine",
        "permute 4 large cuda/nvidia/sm_80/a100 threads=256 write_bias=1",
        f"{KEY} cpu {configuration(256)}",
        "kernel_of_a_later_release 4 small cpu x=1",
    ]
    real = tmp_path / "real.txt"
    real.write_text("\n".join([*kept, f"{KEY} {cpu_name()} {configuration(128)}"]))
    real.chmod(0o640)
    path.parent.mkdir()
    path.symlink_to(real)
    state = torch.get_rng_state()
    (ranking,) = thops.tune("transpose", **QUICK | {"seconds": 60}, csv_path=tmp_path / "all.csv")

    times = [timing.microseconds for timing in ranking.timings]
    assert times == sorted(times)
    assert len(dict(ranking.timings)) == ranking.valid_configurations > 100
    winner = ranking.timings[0].configuration
    assert real.read_text().splitlines() == [
        "thops-tuning 1",
        *kept,
        f"{KEY} {cpu_name()} {winner}",
    ]
    assert (path.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert entry_in_use() == f"{winner} (tuning file, line 6)"
    assert torch.equal(torch.get_rng_state(), state)
    with open(tmp_path / "all.csv") as file:
        assert [row["configuration"] for row in csv.DictReader(file)] == list(dict(ranking.timings))


def test_every_configuration_gives_the_right_bits(path, device):
    """The tuner checks each against ATen, and raises for a wrong one."""
    rankings = thops.tune(device=device, size="small", seconds=3600, save=False, progress=False)
    assert len(rankings) >= 10
    assert all(len(ranking.timings) == ranking.valid_configurations for ranking in rankings)
    assert not path.parent.exists()


def test_a_spent_budget_still_times_the_incumbent(path):
    write(path, f"{KEY} cpu {configuration(1024)}")
    rankings = thops.tune("transpose", **QUICK | {"seconds": 1e-3, "element_bytes": [4, 8]})
    assert [list(dict(ranking.timings)) for ranking in rankings] == [[configuration(1024)]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kernel": "rotate"}, "a kernel is 'rotate', but must be one of: .*transpose"),
        ({"element_bytes": 3}, "an element size is '3'"),
        ({"size": "tiny"}, "a size class is 'tiny'"),
        ({"device": "cuda:99"}, "device is cuda:99, but must be one of: cpu"),
        ({"seconds": 0}, "seconds is 0"),
        ({"seconds": float("nan")}, "seconds is nan"),
    ],
)
def test_bad_arguments(path, arguments, message):
    with pytest.raises(ValueError, match=message):
        thops.tune(**QUICK | arguments)
    assert not path.parent.exists()


SAVE_OFTEN = """
import sys, torch, thops
print(flush=True)
for _ in range(int(sys.argv[2])):
    for width in (1, 2, 4, 8, 16):
        torch.ops.thops._tune_case("cpu", sys.argv[1], width, "small", 1e-9, True)
"""


def test_two_tuners_at_once_lose_nothing(path, warnings_of_calls):
    with ThreadPoolExecutor() as pool:
        for process in pool.map(lambda k: run_python(SAVE_OFTEN, k, 10), ["transpose", "permute"]):
            output_of(process)
    assert warnings_of_calls() == []
    assert len(path.read_text().splitlines()) == 11
    assert thops.show_tuning().count("tuning file, line") == 10


def test_a_killed_tuner_leaves_a_whole_file(path):
    padding = "".join(f"{KEY} cpu/vendor{i} {configuration(128)}\n" for i in range(3000))
    text = "thops-tuning 1\n" + padding
    write(path, text)
    command = [sys.executable, "-c", SAVE_OFTEN, "permute", "100000"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE) as tuner:
        tuner.stdout.readline()
        deadline = time.monotonic() + 60
        try:
            while path.read_text().count("permute") < 5 and time.monotonic() < deadline:
                assert path.read_text().startswith(text)
        finally:
            tuner.send_signal(signal.SIGKILL)
    assert path.read_text().startswith(text)
    path.with_name("tuning.txt.new").write_text("half a dra")
    thops.tune("transpose", **QUICK)
    assert len(path.read_text().splitlines()) == 3001 + 5 + 1
    assert sorted(os.listdir(path.parent)) == ["tuning.txt", "tuning.txt.lock"]


def test_the_command_tunes_into_the_cache_folder_and_shows_it(tmp_path):
    home = {"THOPS_TUNING_FILE": "", "XDG_CACHE_HOME": str(tmp_path)}
    options = ["tune", "--device=cpu", "--kernel=permute", "--bytes=2", "--size=small"]
    process = run_python(COMMAND, *options, **home)
    assert "[1/1] permute 2 small cpu/" in process.stderr
    rows = [line.split() for line in output_of(process).splitlines() if "box_kib=" in line]
    assert [int(row[0]) for row in rows] == list(range(1, 46))
    shown = output_of(run_python(COMMAND, "config", **home))
    assert "built for torch: " in shown
    assert f"tuning file: {tmp_path}/thops/tuning.txt\n" in shown
    assert f"permute 2 small: {' '.join(rows[0][3:])} (tuning file, line 2)" in shown

    refused = run_python(COMMAND, "tune", "--kernel", "rotate", **home)
    assert refused.returncode == 1
    assert "thops: a kernel is 'rotate'" in refused.stderr
    assert "Traceback" not in refused.stderr


def ranking_file(path, times_by_device):
    rows = [
        f"{device},permute,4,large,1,{microseconds},threads={threads} write_bias=1"
        for device, times in times_by_device.items()
        for threads, microseconds in zip((128, 256, 512), times, strict=False)
    ]
    path.write_text("\n".join([",".join(_tuning_merge.CSV_COLUMNS), *rows]))
    return path


@pytest.fixture
def source(tmp_path):
    (tmp_path / "tuning").mkdir()
    (tmp_path / "tuning" / "builtin.txt").touch()
    return tmp_path


def test_a_default_has_the_least_total_slowdown(source):
    # 256 wins nowhere. By total time, 512 would be the default.
    first = {"cuda/nvidia/sm_80/a": (10, 11, 20), "cuda/nvidia/sm_90/b": (2000, 1100, 1000)}
    _tuning_merge.merge([ranking_file(source / "1.csv", first)], source)
    second = {"cuda/nvidia/sm_90/c": (30, 21, 20)}
    database = _tuning_merge.merge([ranking_file(source / "2.csv", second)], source)
    assert [line.split()[3:5] for line in database.read_text().splitlines()[3:]] == [
        ["cuda", "threads=256"],
        ["cuda/nvidia/sm_80", "threads=128"],
        ["cuda/nvidia/sm_80/a", "threads=128"],
        ["cuda/nvidia/sm_90", "threads=512"],
        ["cuda/nvidia/sm_90/b", "threads=512"],
        ["cuda/nvidia/sm_90/c", "threads=512"],
    ]


@each("times", [{"cuda/../../up": (1,)}, {"cuda/a/b/c": (1, "fast")}, {"cuda/a/b/c": (1, 0)}])
def test_a_bad_ranking_changes_nothing(source, times):
    with pytest.raises(ValueError, match=r"bad\.csv, line [23]: bad (device|microseconds)"):
        _tuning_merge.merge([ranking_file(source / "bad.csv", times)], source)
    assert [file.stat().st_size for file in (source / "tuning").iterdir()] == [0]


def test_the_builtin_database_is_what_the_measurements_give(path, warnings_of_calls, tmp_path):
    shutil.copytree(ROOT / "tuning", tmp_path / "tuning")
    shipped = (ROOT / "tuning" / "builtin.txt").read_text()
    assert _tuning_merge.merge([], tmp_path).read_text() == shipped
    write(path, shipped)
    assert warnings_of_calls() == []
    assert "built in" not in thops.show_tuning()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("permute", "rotate", "the kernel is 'rotate'"),
        ("threads=128", "threads=100", "threads is '100'"),
        (" write_bias=1", "", "write_bias is missing"),
        ("cuda/", "cpu/", "a parameter is 'threads'"),
    ],
)
def test_a_ranking_of_what_cannot_run_changes_nothing(source, old, new, cause):
    ranking = ranking_file(source / "bad.csv", {"cuda/a/b/c": (1,)})
    ranking.write_text(ranking.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"line 2: {cause}"):
        _tuning_merge.merge([ranking], source)
    assert [file.stat().st_size for file in (source / "tuning").iterdir()] == [0]


def test_a_link_to_a_file_that_is_not_there_yet_stays_a_link(path, tmp_path):
    path.parent.mkdir()
    path.symlink_to("../dotfiles/tuning.txt")
    thops.tune("transpose", **QUICK | {"seconds": 0.01})
    assert path.is_symlink()
    assert KEY in (path.parent.parent / "dotfiles" / "tuning.txt").read_text()


def test_ctrl_c_ends_the_wait_for_another_tuner(path, request):
    # A shell's background job starts with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    path.parent.mkdir()
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        interrupt = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
        interrupt.start()
        with pytest.raises(KeyboardInterrupt):
            thops.tune("transpose", **QUICK)
    assert not path.exists()


def test_a_file_system_without_locks_still_saves(path, tmp_path):
    library = tmp_path / "no_flock.so"
    source = "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }"
    compile = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", library]
    subprocess.run(compile, input=source, text=True, check=True)
    code = f"import thops; thops.tune('transpose', **{QUICK | {'seconds': 0.01}})"
    assert run_python(code, LD_PRELOAD=str(library)).returncode == 0
    assert KEY in path.read_text()
    assert sorted(file.name for file in path.parent.iterdir()) == [path.name, f"{path.name}.lock"]
