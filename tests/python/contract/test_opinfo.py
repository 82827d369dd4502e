import json

import pytest
from support import output_of, run_python


def test_torchs_samples_and_error_inputs(device):
    pytest.importorskip("expecttest")
    code = "from support.opinfo_check import *; import sys; main(sys.argv[1]); accelerated(sys.argv[1])"
    direct, accelerated = map(json.loads, output_of(run_python(code, device)).splitlines()[-2:])
    for report in (direct, accelerated):
        assert report["failures"] == []
        assert min(report["samples"].values()) > 0
        assert report["errors"] > 0
