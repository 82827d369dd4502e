import argparse
import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import random
import struct
import uuid

import blake3 as official
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import DTYPES, NAN, ROOT, each, layouts, make

import thops
from thops import Difference, differences, fingerprint

OTHER_DTYPES = [
    "complex32",
    "complex64",
    "complex128",
    "uint16",
    "uint32",
    "uint64",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float4_e2m1fn_x2",
]


def u64(number):
    return struct.pack("<Q", number)


def encode(value):
    """The table in docs/checkpoints.md, read literally."""
    if isinstance(value, torch.Tensor):
        name = str(value.dtype)[6:].encode()
        data = (
            value.detach().cpu().flatten().contiguous().clone().view(torch.uint8).numpy().tobytes()
        )
        sizes = b"".join(map(u64, [value.dim(), *value.shape]))
        return b"t" + u64(len(name)) + name + sizes + official.blake3(data).digest()
    if isinstance(value, dict):
        return (
            b"d"
            + u64(len(value))
            + b"".join(sorted(encode(k) + encode(v) for k, v in value.items()))
        )
    if isinstance(value, list | tuple):
        return b"l" + u64(len(value)) + b"".join(map(encode, value))
    if value is None or isinstance(value, bool):
        return {None: b"n", True: b"T", False: b"F"}[value]
    if isinstance(value, float):
        return b"f" + struct.pack("<d", value)
    tag, data = {
        int: (b"i", lambda: format(value, "x").encode()),
        str: (b"s", lambda: value.encode()),
        bytes: (b"b", lambda: value),
    }[type(value)]
    return tag + u64(len(data())) + data()


def specified(value):
    return official.blake3(encode(value), derive_key_context="thops fingerprint 1").hexdigest()


def pinned_objects(device):
    """Add to these, but never change one: tests/data/fingerprints_1.json has their fingerprints."""
    data = torch.arange(48, dtype=torch.uint8, device=device)
    dtypes = [*DTYPES[1:], *(getattr(torch, name) for name in OTHER_DTYPES)]
    return {
        **{str(dtype): data.view(dtype).view(3, -1) for dtype in dtypes},
        "bool": data > 20,
        "scalar": data[7],
        "empty": data[:0].view(2, 0),
        "plain": [
            None,
            True,
            False,
            0,
            -255,
            2**70,
            0.1,
            -0.0,
            NAN,
            1 - 2j,
            "",
            "é\ud800",
            b"\0\xff",
        ],
        "other": [torch.bfloat16, {"b", "a", 3}, [], {}, set()],
        "nested": {"w": data, "bias": [data[:2], {0: 1.5, (1, "x"): None}], "é" * 200: ()},
    }


def test_stored_fingerprints_stay_valid(device):
    stored = json.loads((ROOT / "tests" / "data" / "fingerprints_1.json").read_text())
    objects = pinned_objects(device)
    assert {name: fingerprint(obj) for name, obj in objects.items()} == stored
    assert thops.fingerprint_entries(objects) == stored
    for name, obj in objects.items():
        if isinstance(obj, torch.Tensor):
            assert torch.ops.thops.fingerprint(obj) == stored[name] == specified(obj)


keys = st.none() | st.integers() | st.text() | st.binary() | st.tuples(st.integers(), st.text())
tensors = st.builds(make, st.lists(st.integers(0, 12), max_size=3), st.sampled_from(DTYPES))
leaves = keys | st.booleans() | st.floats(allow_nan=False) | tensors
trees = st.recursive(
    leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=12
)


@given(first=trees, second=trees)
def test_follows_the_specification(first, second):
    assert fingerprint(first) == specified(first)
    assert differences(first, copy.deepcopy(first)) == []
    assert (differences(first, second) == []) == (specified(first) == specified(second))


def test_reported_cases(device):
    x = torch.arange(10, 16, dtype=torch.uint8, device=device)
    variants = [
        x.view(2, 3),
        x.view(3, 2),
        x.view(2, 3).view(torch.int8),
        x.split([1, 5]),
        x.split([4, 2]),
    ]
    assert len(set(map(fingerprint, variants))) == 5


def test_near_misses_differ():
    values = [
        0,
        0.0,
        -0.0,
        False,
        None,
        "0",
        b"0",
        0j,
        torch.tensor(0),
        torch.tensor([0]),
        [0],
        [[0]],
        {0},
        {0: 0},
        {"0": 0},
        [],
        {},
        set(),
        "",
        ["a", "b"],
        ["ab"],
        ["b", "a"],
        [[], 0],
        {"a": {"b": 0}},
        {"a.b": 0},
    ]
    assert len(set(map(fingerprint, values))) == len(values)


def test_what_does_not_matter(device):
    class Level(enum.IntEnum):
        HIGH = 17

    x = make((4, 5, 6), torch.float32)
    for other in [
        *layouts(x.to(device)),
        torch.nn.Parameter(x.to(device)),
        torch._neg_view(-x.to(device)),
    ]:
        assert fingerprint(other) == fingerprint(x)
    ordered = collections.OrderedDict(b=(Level.HIGH, -NAN), a=x.to(device))
    assert fingerprint(ordered) == fingerprint({"a": x, "b": [17, NAN]})
    assert fingerprint([np.int64(3), np.float32(0.5)]) == fingerprint([3, 0.5])
    with torch.device("meta"):
        assert fingerprint([x]) == specified([x])


def test_many_tensors_of_all_sizes(device):
    sizes = [0, 1, 1024, 1025, 128 << 10, (128 << 10) + 1, 3 << 20, *range(3, 9000, 7)]
    data = make((9 << 20,), torch.uint8).to(device)
    state = {f"part{i}": data[i % 19 :][:size] for i, size in enumerate(sizes)}
    repeats = 2 if device == "cpu" else 20
    state["large"] = data.repeat(repeats)
    state["large and strided"] = data.expand(repeats, -1)
    state |= {f"strided{i}": data[i::3] for i in range(2 * repeats)}
    state["elsewhere"] = torch.ones(3)
    assert fingerprint(state) == specified(state)
    assert torch.ops.thops.fingerprint(list(state), list(state.values())) == specified(state)


@pytest.mark.gpu
def test_a_thousand_tensors_take_a_few_launches_and_one_wait():
    state = [torch.ones(100 * i, device="cuda") for i in range(1000)]
    fingerprint(state)
    with torch.profiler.profile() as profile:
        fingerprint(state)
    calls = collections.Counter(event.name for event in profile.events())
    assert 1 <= calls["cudaLaunchKernel"] <= 10
    assert calls["cudaStreamSynchronize"] == 1


def test_modules_and_optimizers(device):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    before = copy.deepcopy({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
    live = {"model": model, "optimizer": optimizer}
    assert fingerprint(live) == specified(before)
    model(torch.ones(2, 3, device=device)).sum().backward()
    optimizer.step()
    assert fingerprint(optimizer) == specified(optimizer.state_dict())
    found = differences(before, live)
    assert Difference(("model", "1.num_batches_tracked"), "content") in found
    assert Difference(("optimizer", "state", 0), "only in the second") in found


def test_differences_say_where_and_why(device):
    x = torch.zeros(2, 3)
    first = {"same": x, "a": x, "b": x, "c": x, "d": [1, 2, 3], "e": [], "gone": x}
    y = x.to(device)
    second = {"same": y, "a": -y, "b": y.half(), "c": y.t(), "d": (1, 5), "e": {}, "new": 0}
    assert list(map(str, differences(first, second))) == [
        "['a']: content",
        "['b']: dtype float32 and float16",
        "['c']: shape (2, 3) and (3, 2)",
        "['d'][1]: value",
        "['d'][2]: only in the first",
        "['e']: type list and dict",
        "['gone']: only in the first",
        "['new']: only in the second",
    ]
    stored = differences(thops.fingerprint_entries(first), thops.fingerprint_entries(second))
    assert [path[0] for path, _ in stored] == ["a", "b", "c", "d", "e", "gone", "new"]


def endless():
    loop = []
    loop.append(loop)
    return loop


@each("case", range(7))
def test_bad_objects(case):
    obj, error, message = [
        ({"a": [1, object()]}, TypeError, r"obj\['a'\]\[1\] is a object"),
        ({"a": {torch.ones(1): 0}}, TypeError, r"a key in obj\['a'\] is a Tensor"),
        (torch.nn.Linear, TypeError, "obj is a type"),
        (
            {"w": torch.ones(2).to_sparse()},
            NotImplementedError,
            r"obj\['w'\] is a torch.sparse_coo",
        ),
        ([torch.ones(2, device="meta")], NotImplementedError, "on meta"),
        (endless(), ValueError, "contains itself"),
        ({float("nan"): 1, float("nan"): 2}, ValueError, "keys must differ"),
    ][case]
    with pytest.raises(error, match=message):
        fingerprint(obj)


def test_bad_named_tensors():
    x = torch.ones(1)
    with pytest.raises(ValueError, match="two tensors are named 'a'"):
        torch.ops.thops.fingerprint(["a", "a"], [x, x])
    with pytest.raises(ValueError, match="1 names for 2 tensors"):
        torch.ops.thops.fingerprint(["a"], [x, x])
    with pytest.raises(TypeError, match="must have entries"):
        thops.fingerprint_entries(x)
    assert torch.ops.thops.fingerprint([], []) == fingerprint({})


@pytest.mark.parametrize("dtype", ["?", "u2", ">i4", "f2", "f8", "c8", "Q"])
def test_an_array_is_the_equal_tensor(dtype):
    array = np.arange(24).astype(dtype).reshape(2, 3, 4)
    read_only = np.frombuffer(b"." + array.tobytes(), dtype, offset=1)
    for view in (array, array.T, array[:, ::-1], array[0, 0, 0, ...], array[:0], read_only):
        name = np.dtype(dtype).name
        equal = torch.tensor(view.tolist(), dtype=getattr(torch, name)).reshape(view.shape)
        assert thops.fingerprint(view) == thops.fingerprint(equal)


def test_numpy_scalars_are_their_python_values():
    scalars = [np.True_, np.int8(3), np.float16(0.5), np.complex64(1j), np.str_("a")]
    assert thops.fingerprint(scalars) == thops.fingerprint([True, 3, 0.5, 1j, "a"])
    assert thops.fingerprint(np.array(["a", "b"])) == thops.fingerprint(["a", "b"])


class Schedule(enum.Enum):
    COSINE = "cosine"


@dataclasses.dataclass
class Settings:
    rate: float = 0.1


def checkpoint_of(seed):
    return {
        "numpy": np.random.RandomState(seed).get_state(),
        "python": random.Random(seed).getstate(),
        "generators": [np.random.default_rng(seed), np.random.RandomState(seed)],
        "torch": torch.Generator().manual_seed(seed),
        "device": torch.device("cuda", seed),
        "arguments": argparse.Namespace(
            folder=pathlib.Path(f"runs/{seed}"), schedule=Schedule.COSINE
        ),
        "settings": Settings(seed),
        "saved": [datetime.datetime(2020, 1, 1 + seed), datetime.timedelta(seed)],
        "others": [range(seed), slice(seed), collections.deque([seed]), uuid.UUID(int=seed)],
        "more": [
            decimal.Decimal(seed),
            np.dtype(f"f{4 << seed}"),
            np.ma.masked_equal([0, 1], seed),
        ],
    }


def test_what_checkpoints_hold():
    first, second = checkpoint_of(0), checkpoint_of(1)
    assert thops.fingerprint(first) == thops.fingerprint(copy.deepcopy(first))
    differences = thops.differences(first, second)
    assert {each.path[0] for each in differences} == set(first)
    assert {each.path[1] for each in differences if each.path[0] == "others"} == {0, 1, 2, 3}
    assert "['arguments']['folder']: value" in map(str, differences)
    assert thops.differences(pathlib.Path("a"), "a")[0].reason == "type path and str"
    assert thops.differences(Settings(), {"rate": 0.1})[0].reason == "type namespace and dict"


def test_the_encoding_of_other_values_is_the_documented_one():
    def text(data):
        return len(data).to_bytes(8, "little") + data

    for value, kind, contents in [
        (pathlib.PureWindowsPath("a\\b"), b"path", b"s" + text(b"a/b")),
        (torch.device("cuda:1"), b"torch", b"s" + text(b"cuda:1")),
        (Schedule.COSINE, b"enum", b"s" + text(b"cosine")),
        (argparse.Namespace(a=None), b"namespace", b"d\1" + bytes(7) + b"s" + text(b"a") + b"n"),
    ]:
        encoding = torch.tensor(list(b"o" + text(kind) + contents), dtype=torch.uint8)
        digest = thops.blake3(encoding, context="thops fingerprint 1")
        assert thops.fingerprint(value) == bytes(digest.tolist()).hex()


@pytest.mark.parametrize(
    ("ignore", "left"),
    [
        ((), ["model.fc.weight", "model.fc.bias", "state.0.step", "epoch"]),
        ("model", ["state.0.step", "epoch"]),
        ("*.bias", ["model.fc.weight", "state.0.step", "epoch"]),
        (["model.fc", "state.?.step"], ["epoch"]),
        (
            iter(["epoch", "Model", "weight", "mod"]),
            ["model.fc.weight", "model.fc.bias", "state.0.step"],
        ),
    ],
    ids=["nothing", "a dict", "a suffix", "a module", "whole names only"],
)
def test_differences_ignores_matching_names_and_all_below_them(ignore, left):
    first, second = (
        {"model": {"fc.weight": i, "fc.bias": i}, "state": [{"step": i}], "epoch": i}
        for i in (0, 1)
    )
    found = thops.differences(first, second, ignore=ignore)
    assert [".".join(map(str, path)) for path, _ in found] == left


def test_differences_refuses_a_pattern_that_is_not_text():
    with pytest.raises(TypeError, match="ignore holds a int, but must hold only strings"):
        thops.differences({}, {}, ignore=[0])
