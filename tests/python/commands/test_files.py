"""`thops hash`, `thops fingerprint` and `thops diff`."""

import argparse
import io
import json
import os
import random
import sys
from pathlib import Path

import pytest
import torch

import thops
from thops import _command
from thops._files.streams import digest

save_file = pytest.importorskip("safetensors.torch").save_file

WEIGHTS = {
    "embed.weight": torch.arange(12.0).view(3, 4).bfloat16(),
    "h.0.attn.bias": torch.tensor([True, False]),
    "h.0.fc.weight": torch.tensor([float("nan"), -0.0]),
    "empty": torch.empty(0, 3),
    "steps": torch.tensor(7),
}


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_command.signal, "signal", lambda *_: None)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["thops", *arguments])
        try:
            _command.main()
        except SystemExit as exited:
            return (exited.code, *capsys.readouterr())
        return (0, *capsys.readouterr())

    return run


@pytest.fixture
def b3sum():
    blake3 = pytest.importorskip("blake3").blake3
    return lambda data: blake3(data).hexdigest()


def save_shards(folder, save=save_file, suffix="safetensors"):
    Path(folder).mkdir()
    shard_of = {name: f"model-{i % 2}.{suffix}" for i, name in enumerate(WEIGHTS)}
    for shard in set(shard_of.values()):
        save(
            {name: x for name, x in WEIGHTS.items() if shard_of[name] == shard}, f"{folder}/{shard}"
        )
    Path(folder, f"model.{suffix}.index.json").write_text(json.dumps({"weight_map": shard_of}))


@pytest.mark.parametrize("block_bytes", [1024, 4096])
def test_a_stream_of_any_number_of_blocks_has_the_standard_digest(b3sum, block_bytes):
    data = random.Random(0).randbytes(18 * block_bytes)
    for size in {max(n * block_bytes + extra, 0) for n in range(18) for extra in (-1, 0, 1, 700)}:
        stream = io.BufferedReader(io.BytesIO(data[:size]))
        assert digest(stream, block_bytes).hex() == b3sum(data[:size]), size


def test_hash_prints_what_b3sum_does_and_goes_on_after_an_error(run, b3sum):
    large = random.Random(1).randbytes((1 << 24) + 5)
    not_utf8 = os.fsdecode(b"caf\xe9")
    for name, data in {"a b": large, "new\nline\\": b"", not_utf8: b"x"}.items():
        Path(name).write_bytes(data)
    assert run("hash", "a b", "gone", ".", "new\nline\\", not_utf8) == (
        1,
        f"{b3sum(large)}  a b\n\\{b3sum(b'')}  new\\nline\\\\\n{b3sum(b'x')}  caf\ufffd\n",
        "thops: gone: No such file or directory\nthops: .: Is a directory\n",
    )


def test_hash_reads_the_standard_input(run, b3sum):
    reader, writer = os.pipe()
    os.write(writer, b"piped")
    os.close(writer)
    kept = os.dup(0)
    os.dup2(reader, 0)
    try:
        assert run("hash") == (0, f"{b3sum(b'piped')}  -\n", "")
    finally:
        os.dup2(kept, 0)
        os.close(kept)
        os.close(reader)


def test_every_format_has_the_fingerprint_of_its_contents(run):
    save_file(WEIGHTS, "one", metadata={"format": "pt"})
    torch.save(WEIGHTS, "zip.pt")
    torch.save(WEIGHTS, "legacy.pt", _use_new_zipfile_serialization=False)
    save_shards("safe")
    save_shards("pickled", torch.save, "bin")
    names = ["one", "zip.pt", "legacy.pt", "safe", "safe/model.safetensors.index.json", "pickled"]
    lines = "".join(f"{thops.fingerprint(WEIGHTS)}  {name}\n" for name in names)
    assert run("fingerprint", *names) == (0, lines, "")
    assert run("diff", "legacy.pt", "safe") == (0, "", "")


def test_options_saved_with_the_weights_are_read(run):
    checkpoint = {"model": WEIGHTS, "options": argparse.Namespace(rate=0.1, data=Path("a/b"))}
    torch.save(checkpoint, "last.pt")
    assert run("fingerprint", "last.pt") == (0, f"{thops.fingerprint(checkpoint)}  last.pt\n", "")


def test_diff_lists_what_is_not_ignored(run):
    save_file(WEIGHTS, "a")
    torch.save(WEIGHTS | {"steps": torch.tensor(8), "head.weight": torch.ones(1)}, "b")
    steps = "['steps']: content\n"
    assert run("diff", "a", "b") == (1, steps + "['head.weight']: only in the second\n", "")
    assert run("diff", "--ignore", "head.*", "a", "b") == (1, steps, "")
    assert run("diff", "a", "b", "--ignore", "head.*", "--ignore", "steps") == (0, "", "")


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone", "No such file"),
        ("empty", "the file is empty"),
        ("text", "not a safetensors or torch.save file"),
        ("pointer", "Git LFS pointer"),
        ("short.safetensors", "a damaged safetensors file"),
        ("short.pt", "damaged, or not written by torch.save"),
        ("code.pt", "mkdir, which is not loaded"),
        ("newer.pt", "a pickle protocol that weights_only cannot read"),
        ("config.json", "not an index of shards"),
        ("short.json", "a damaged index"),
        ("far.json", "must lie beside the index"),
        ("stale.json", "shard good: it and the index disagree on 'embed.weight'"),
        ("part", "shard model-1.safetensors: No such file"),
        ("bare", "the folder holds none of"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(run, name, cause):
    save_file(WEIGHTS, "good")
    torch.save(WEIGHTS, "good.pt")
    torch.save(MakesAFolder(), "code.pt")
    torch.save(WEIGHTS, "newer.pt", pickle_protocol=4)
    save_shards("part")
    Path("part/model-1.safetensors").unlink()
    Path("bare").mkdir()
    for file, data in {
        "empty": b"",
        "text": b"hello, world",
        "pointer": b"version https://git-lfs.github.com/spec/v1\n",
        "short.safetensors": Path("good").read_bytes()[:-3],
        "short.pt": Path("good.pt").read_bytes()[:-100],
        "config.json": b"[]",
        "short.json": b'{"weight_map": {',
        "far.json": b'{"weight_map": {"steps": "../good"}}',
        "stale.json": b'{"weight_map": {"steps": "good"}}',
    }.items():
        Path(file).write_bytes(data)
    for arguments in (["fingerprint", name], ["diff", "good", name]):
        status, out, err = run(*arguments)
        assert (status, out, err.count("\n")) == (2, "", 1)
        assert err.startswith(f"thops: {name}: ")
        assert cause in err
    assert not Path("ran").exists()
