"""The scripts of tools/ that guard the project itself."""

import json
import platform
import re
import runpy
import subprocess

import pytest
from support import ROOT

import thops

objection = runpy.run_path(ROOT / "tools" / "check_includes.py")["objection"]


@pytest.mark.parametrize(
    ("source", "included", "is_allowed"),
    [
        ("core/base/a.h", "cpu/runtime/host.h", False),
        ("core/base/a.h", "core/mode/problem.h", False),
        ("core/mode/a.h", "core/base/dtype.h", True),
        ("cpu/mode/a.cpp", "core/mode/problem.h", True),
        ("cpu/mode/a.cpp", "core/sorting/problem.h", False),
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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 has several instruction sets")
def test_newer_code_in_a_shared_function_is_found(tmp_path):
    find_leaks = runpy.run_path(ROOT / "tools" / "check_instruction_sets.py")["find_leaks"]
    source = tmp_path / "halve.cpp"
    source.write_text(
        "inline float halve(float x) { return x / 2; }\nfloat OWN(float x) { return halve(x); }\n"
    )
    flags = {"baseline": [], "avx2": ["-mavx2"], "avx512": ["-mavx512f"]}
    objects = {name: [tmp_path / f"{name}.o"] for name in flags}
    for name, options in flags.items():
        command = ["c++", "-fPIC", f"-DOWN={name}", *options, "-c", source, "-o", *objects[name]]
        subprocess.run(command, check=True)

    def leaks_when_linked(*order):
        library = tmp_path / "library.so"
        subprocess.run(
            ["c++", "-shared", *(objects[n][0] for n in order), "-o", library], check=True
        )
        return find_leaks(library, objects)

    assert leaks_when_linked("baseline", "avx2", "avx512") == []
    assert leaks_when_linked("avx2", "baseline", "avx512") == [
        "halve(float) needs avx2, but baseline code runs it"
    ]


def test_one_report_fills_every_figure_of_the_docs():
    tool = runpy.run_path(ROOT / "tools" / "publish_figures.py")
    times = {"floor": 10.0, "thops": 4321.0, "peers": {"ATen": 1234.0}}
    call = {"group": "mode", "call": "mode(1)", "input": "3x5 int32", "strategies": ["sort"]}
    rows = [{"family": "mode", "device": device, **times} for device in ("cpu", "cuda")]
    job = {"job": "a job", "size": "5", "peer": "torch", "without": 432e3, "accelerated": None}
    series = {"TH": [1.0, 9.0], "THC": [5.0, 6.0]}
    report = {
        "machine": {"GPU": "A GPU", "CPU": "A CPU", "CPU threads": "4", "torch": "2.11"},
        "warnings": ["It was busy."],
        "survey_settings": {"cases": 1, "seed": 0},
        "survey": [row | call for row in rows],
        "comparisons": [row | {"operator": "mode", "elements": 15} for row in rows],
        "jobs": [row | job for row in rows],
        "sweeps": [{"operator": "mode", "elements": [4, 16], "series": series, "crossover": 16}],
    }
    regions = [
        (region[2], region[0])
        for text in tool["published_files"](report).values()
        for region in tool["_REGION"].finditer(text)
    ]
    assert len(regions) == 9
    for name, text in regions:
        for part in {"machine": ["A GPU", "It was busy."]}.get(name, ["432"]):
            assert part in text.replace(",", ""), name


def test_every_link_of_the_docs_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]

    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, path, anchor)


def test_the_reference_names_the_whole_api():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    results = {"Acceleration", "Difference", "Fused", "ModeCounts", "Ranking", "Timing"}
    missing = {name for name in thops.__all__ if not re.search(rf"`{name}\b", text)}
    assert missing == {*results, "__version__"}


def test_the_published_figures_are_those_of_the_kept_report():
    tool = runpy.run_path(ROOT / "tools" / "publish_figures.py")
    report = json.loads(tool["KEPT_REPORT"].read_bytes())
    for path, text in tool["published_files"](report).items():
        assert path.read_text(encoding="utf-8") == text, path
