"""Times blake3 and fingerprint, beside the `blake3` package if it is installed."""

import argparse
import hashlib
from functools import partial

import torch

import thops
from thops._bench.hashing import blake3_package
from thops._bench.timing import Call, microseconds, taking_turns

MB = 1 << 20
CHUNKS_PER_THREAD = [1, 2, 4, 8, 16]


def noise(size: int, device: str) -> torch.Tensor:
    return torch.empty(size // 8, dtype=torch.int64, device=device).random_().view(torch.uint8)


def gpu_sizes() -> None:
    print("usec; then the execution time by chunks per thread")
    columns = ["MB", "execution", "GB/s", "to device", "to host", *CHUNKS_PER_THREAD]
    print("".join(f"{column:>11}" for column in columns))
    forced = partial(torch.ops.thops._blake3_subtree.default, first_chunk=0, length=32)
    for megabytes in (1 << power for power in range(11)):
        x = noise(megabytes * MB, "cuda")
        host, digest = x.cpu().pin_memory(), thops.blake3(x)
        calls: list[Call] = [
            partial(thops.blake3, x),
            partial(x.copy_, host, non_blocking=True),
            digest.cpu,
        ]
        calls += [partial(forced, x, chunks_per_thread=count) for count in CHUNKS_PER_THREAD]
        ours, *others = taking_turns(calls, "cuda")
        figures = [megabytes, ours, x.numel() / ours / 1e3, *others]
        print("".join(f"{figure:11.0f}" for figure in figures))


def cpu_sizes() -> None:
    print(f"{torch.get_num_threads()} threads\n{'KB':>11}{'usec':>11}{'GB/s':>11}{'package':>11}")
    for kilobytes in (1, 64, 1024, 16 << 10, 256 << 10, 1 << 20):
        x = noise(kilobytes << 10, "cpu")
        ours, *peer = taking_turns(
            [partial(thops.blake3, x), *filter(None, [blake3_package(x)])], "cpu"
        )
        rates = "".join(f"{x.numel() / time / 1e3:11.2f}" for time in (ours, *peer))
        print(f"{kilobytes:11}{ours:11.0f}{rates}")


def shapes(device: str) -> None:
    x = noise(256 * MB, device)
    cases: dict[str, Call] = {
        "one input": partial(thops.blake3, x),
        "unaligned": partial(thops.blake3, x[1:]),
        "transposed float32": partial(thops.blake3, x.view(torch.float32).view(8192, -1).t()),
        "256 MB of output": partial(thops.blake3, x[:1], length=x.numel()),
    }
    for row in (64, 100, 256, 1500, 4096, 5000, 70_000, 16 * MB):
        cases[f"rows of {row} bytes"] = partial(
            thops.blake3, x[: x.numel() // row * row].view(-1, row), 1
        )
    print(f"\n{'256 MB':24}{'usec':>11}{'GB/s':>11}")
    for name, time in zip(cases, taking_turns(list(cases.values()), device), strict=True):
        print(f"{name:24}{time:11.0f}{x.numel() / time / 1e3:11.1f}")


def checkpoint(device: str) -> None:
    total = (4096 if device == "cuda" else 1024) * MB
    sizes = [16384 if i % 2 == 1 else total // 500 - 16384 for i in range(1000)]
    state = {f"layers.{i}.weight": noise(size, device) for i, size in enumerate(sizes)}
    print(f"\nfingerprint of 1,000 tensors, {total // MB} MB, usec: ", end="")
    print(f"{microseconds(partial(thops.fingerprint, state), device):.0f}")
    usual = microseconds(
        lambda: [hashlib.sha256(x.cpu().numpy().data) for x in state.values()], device
    )
    print(f"the same by .cpu() and SHA-256: {usual:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    (gpu_sizes if options.device == "cuda" else cpu_sizes)()
    shapes(options.device)
    checkpoint(options.device)


if __name__ == "__main__":
    main()
