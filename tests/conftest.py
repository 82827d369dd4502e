import os

# Idle OpenMP threads spin, and would take the cores from pytest's other workers. The runtime reads
# this when torch loads it.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# torch.compile would reuse the backward graphs that it traced with an older build of thops.
os.environ["TORCHINDUCTOR_AUTOGRAD_CACHE"] = "0"

import pytest
import torch
from hypothesis import HealthCheck, settings

from thops._bench.families import FAMILIES
from thops._catalog import FILTERS, REDUCTIONS

HAS_GPU = torch.cuda.is_available() and torch.ops.thops.has_cuda()

# The tests check the built-in tuning, whatever this user has saved.
os.environ["THOPS_TUNING_FILE"] = os.path.join(os.devnull, "tuning.txt")

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail at once if there is no GPU")
    parser.addoption("--huge", action="store_true", help="also run tests past 2^31 elements")
    parser.addoption(
        "--thorough", action="store_true", help="run every kernel test on older instruction sets"
    )
    parser.addoption(
        "--random-cases", type=int, default=10_000, help="how many compare the CPU with a GPU"
    )
    parser.addoption("--as-t4", action="store_true", help="use only as much of the GPU as a T4 has")
    parser.addoption(
        "--family",
        action="append",
        choices=list(FAMILIES),
        help="run only its own tests, and the contract's for its operators",
    )


def pytest_configure(config):
    if config.getoption("--as-t4"):
        os.environ["THOPS_MAX_ARCHITECTURE"] = "75"
        os.environ["THOPS_MAX_MULTIPROCESSORS"] = "40"
        os.environ["THOPS_MAX_SHARED_BYTES"] = str(64 << 10)
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        # Two threads at least, so that the parallel paths are tested.
        torch.set_num_threads(max(2, torch.get_num_threads() // int(workers)))
    if config.getoption("--require-gpu") and not HAS_GPU:
        raise pytest.UsageError("a CUDA device and a thops built with CUDA are required")


def families_of(item):
    """By the test's folder, and by the operators among its parameters."""
    by_operator = {row.name: row.family for row in REDUCTIONS}
    by_operator |= {row.name: "filters" for row in FILTERS}
    by_operator |= {
        "transpose": "layout",
        "permute": "layout",
        **dict.fromkeys(["sort", "argsort"], "sorting"),
        **dict.fromkeys(["cumsum", "cumprod", "cummax", "cummin"], "scans"),
        "histogram": "counting",
        "matmul": "matmul",
        "blake3": "hashing",
        **dict.fromkeys(["fuse", "fused reductions"], "fusion"),
        **dict.fromkeys(
            ["softmax", "log_softmax", "layer_norm", "rms_norm", "cross_entropy"], "layers"
        ),
    }
    values = item.callspec.params.values() if hasattr(item, "callspec") else []
    names = (value if isinstance(value, str) else getattr(value, "name", None) for value in values)
    return {item.path.parent.name, *map(by_operator.get, names)}


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: item.get_closest_marker("long") is None)
    if wanted := set(config.getoption("--family") or []):
        config.hook.pytest_deselected(items=[i for i in items if not wanted & families_of(i)])
        items[:] = [item for item in items if wanted & families_of(item)]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not HAS_GPU:
        pytest.skip("no CUDA device, or thops was built without CUDA")
    if item.get_closest_marker("huge") and not item.config.getoption("--huge"):
        pytest.skip("needs --huge")


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    """Kernels that the tests compile stay out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)
