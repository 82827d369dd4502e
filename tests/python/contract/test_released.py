"""Released calls keep working, and frozen bits stay. released_test.cpp covers the headers."""

import json
import pickle
import re
import subprocess
from pathlib import Path

import pytest
import torch
from support import each, interface, output_of, run_python
from support.operators import OPERATORS

import thops
from thops import _selftest
from thops._selftest.cases import all_cases

RELEASED = json.loads(interface.RECORD.read_text())
COMMAND = "from thops._command import main; main()"


def test_schemas_take_what_they_took():
    current = [torch._C.parse_schema(text) for text in interface.schemas()]
    for text in RELEASED["schemas"]:
        old = torch._C.parse_schema(text)
        (new,) = (s for s in current if (s.name, s.overload_name) == (old.name, old.overload_name))
        assert new.is_backward_compatible_with(old), text
        defaults = {argument.name: argument.default_value for argument in new.arguments}
        for argument in old.arguments:
            assert not argument.has_default_value() or (
                defaults[argument.name] == argument.default_value
            ), text
        assert [result.name for result in new.returns] == [result.name for result in old.returns]


def test_python_signatures_take_what_they_took():
    current = interface.python_names()
    for name, released in RELEASED["python"].items():
        assert name in current
        now = {parameter[0]: parameter for parameter in current[name] or []}
        for position, old in enumerate(released or []):
            assert now.pop(old[0])[: len(old)] == old, name
            assert old[1] in ("KEYWORD_ONLY", "VAR_KEYWORD") or current[name][position][0] == old[0]
        assert all(len(added) == 3 for added in now.values()), f"{name} needs new arguments"


@each("section", ["flags", "c++"])
def test_flags_and_symbols_are_still_there(section):
    current = interface.flags() if section == "flags" else interface.symbols()
    assert set(RELEASED[section]) - set(current) == set()


def test_every_operator_is_in_the_self_test_and_every_digest_has_its_case():
    cases = all_cases()
    assert {row.name for row in OPERATORS if " " not in row.name} <= {
        case.operator for case in cases
    }
    assert sorted(case.name for case in cases) == sorted(_selftest.read_digests())


def test_frozen_bits(device):
    assert _selftest.failures_on(torch.device(device)) == []


@each("capability", ["default", "avx2"])
def test_the_command_passes_with_older_instruction_sets(capability):
    if capability == "avx2" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("AVX2 is not older than this CPU's instruction set")
    process = run_python(COMMAND, "selftest", "--device", "cpu", ATEN_CPU_CAPABILITY=capability)
    assert f"all {len(all_cases())} cases ok" in output_of(process)


@each("operator", ["sum", "logsumexp"])
def test_the_self_test_names_a_wrong_result(operator, monkeypatch, capsys):
    cases = [c for c in all_cases() if (c.operator, c.dtype) == (operator, torch.float32)]
    right = getattr(_selftest.calls.thops, operator)

    def wrong(x, dim):
        result = right(x, dim=dim)
        return result.nextafter(result + 1) if operator == "sum" else result * 1.0001

    monkeypatch.setattr(_selftest, "all_cases", lambda: cases)
    monkeypatch.setattr(_selftest.calls.thops, operator, wrong)
    assert not _selftest.run(["cpu"])
    printed = capsys.readouterr().out
    assert f"{len(cases)} of {len(cases)} cases FAILED" in printed
    assert cases[0].name in printed


def test_the_self_test_refuses_an_unknown_device():
    with pytest.raises(ValueError, match="device is tpu, but must be one of: cpu"):
        _selftest.run(["tpu"])


@each(
    "name",
    ["_fusion.Fused", "_order_statistics.ModeCounts", "_fingerprint.Difference", "_tuning.Timing"],
)
def test_pickles_find_a_class_where_it_was(name):
    module, _, kind = name.partition(".")
    assert pickle.loads(f"cthops.{module}\n{kind}\n.".encode()) is getattr(thops, kind)


def test_the_kernels_link_nothing_of_torch():
    kernels = Path(thops.__file__).parent / "lib" / "libthops_kernels.so"
    command = ["readelf", "--dynamic", "--dyn-syms", "--wide", "--demangle", kernels]
    listing = output_of(subprocess.run(command, capture_output=True, text=True))
    assert "libstdc++" in listing
    assert re.findall(r"libtorch|libc10|libgomp|\b(?:at|c10|torch)::", listing) == []
