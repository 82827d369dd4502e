"""Time and memory stay bounded on keys that were made to collide, and on many large programs."""

import numpy as np
import torch
from support import NAN, assert_same, each, output_of, run_python

import thops


def colliding_keys(count):
    """Distinct int64 keys that the tables hash alike. It inverts the hash of key_hash.h."""
    products = np.arange(count, dtype=np.uint64) + np.uint64(0x12345678 << 32)
    mixed = products * np.uint64(pow(0x9E3779B97F4A7C15, -1, 2**64))
    return torch.from_numpy((mixed ^ mixed >> 29 ^ mixed >> 58).view(np.int64))


@each("count", [65, 600, 5000, 12_000, 30_000, 1 << 20])
def test_the_mode_of_colliding_keys(count, device):
    keys = colliding_keys(count)
    assert_same(thops.mode(keys.to(device)), (keys.min(), keys.argmin()))
    rows = torch.stack([keys, torch.arange(count), keys.flip(0)])
    rows[:, -2:] = rows[:, 10:11]
    values, indices, counts = thops.mode_counts(rows.to(device))
    assert (values.tolist(), indices.tolist(), counts.tolist()) == (
        rows[:, 10].tolist(),
        [10] * 3,
        [3] * 3,
    )


@each("count", [3000, 200_000])
def test_colliding_keys_among_nans(count, device):
    x = colliding_keys(4 * count).view(torch.float64)
    x = x[x > 0][:count]  # Only their keys are their bits.
    x[5], x[-100:] = x[9], NAN
    assert [part.item() for part in thops.mode_counts(x.to(device), ignore_nan=True)] == [
        x[9],
        5,
        2,
    ]
    assert thops.mode_counts(x.to(device)).counts == 100


def test_large_programs_are_forgotten():
    code = """
import resource, torch, thops
x = torch.ones(4)
def run(number):
    assert thops.fuse(f"a -> a += {number};" + "a += 1;" * 60000 + "a")(x)[0] == 60001 + number
run(0)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for number in range(1, 40):
    run(number)
print((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10)
"""
    assert int(output_of(run_python(code))) < 200
