import json

import pytest
from support import output_of, run_python


def test_torchs_samples_and_error_inputs(device):
    pytest.importorskip("expecttest")
    process = run_python("import sys, opinfo_check; opinfo_check.main(sys.argv[1])", device)
    report = json.loads(output_of(process).splitlines()[-1])
    assert report["failures"] == []
    assert min(report["samples"].values()) > 0
    assert report["errors"] > 0
