import json

import pytest
from support import output_of, run_python


def test_torchs_samples_and_error_inputs(device):
    pytest.importorskip("expecttest")
    code = f"from support.opinfo_check import *; main({device!r}); accelerated({device!r})"
    direct, accelerated = map(json.loads, output_of(run_python(code)).splitlines()[-2:])
    for report in (direct, accelerated):
        assert report["failures"] == []
        assert min(report["samples"].values()) > 0
        assert report["errors"] > 0
