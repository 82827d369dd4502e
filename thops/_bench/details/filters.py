"""Times the filters beside the peers that are installed, and beside a plain copy."""

import argparse
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

import thops
from thops._bench import filter_peers as peers
from thops._bench.filter_peers import Job
from thops._bench.filters import run_filter
from thops._bench.timing import Call, taking_turns

PEERS: dict[str, list[Callable[[Job, Tensor], Call | None]]] = {
    "cuda": [peers.torch_ops, peers.cupy, peers.npp],
    "cpu": [peers.opencv, peers.scipy],
}
SMALL = [
    Job("gaussian", 5),
    Job("box", 5),
    Job("median", 3),
    Job("median", 5),
    Job("max", 7),
    Job("bilateral", 5),
]
LARGE = [Job("gaussian", 15), Job("median", 7), Job("median", 15), Job("bilateral", 13)]
VOLUME = [Job("gaussian", 5, 3), Job("median", 3, 3), Job("median", 5, 3), Job("max", 5, 3)]


def image(shape: tuple[int, ...], dtype: torch.dtype, device: str, data: str = "random") -> Tensor:
    x = torch.rand(shape, device=device) * 256
    if data == "few":
        x = x.div(64).floor()
    if data == "sorted":
        x = x.flatten().sort().values.view(shape)
    return x.to(dtype)


def row(label: str, calls: dict[str, Call | None], device: str) -> None:
    present = {name: call for name, call in calls.items() if call is not None}
    times = zip(present, taking_turns(list(present.values()), device), strict=True)
    print(f"  {label:14}", *(f"{name} {time:,.0f}" for name, time in times), sep="  ", flush=True)


def against_peers(device: str) -> None:
    on_gpu = device == "cuda"
    side = 4096 if on_gpu else 2048
    batch = (256 if on_gpu else 32, 3, 224, 224)
    for shape, dtype, jobs in [
        ((side, side), torch.float32, SMALL + LARGE),
        ((side, side), torch.uint8, SMALL + LARGE),
        (batch, torch.float32, SMALL),
        ((side // 16,) * 3, torch.float32, VOLUME),
    ]:
        print(shape, dtype)
        x = image(shape, dtype, device)
        for job in sorted(jobs, key=lambda job: (job.name, job.size)):
            calls: dict[str, Call | None] = {"copy": x.clone, "thops": partial(run_filter, job, x)}
            for peer in PEERS[device]:
                # SciPy takes seconds, so it only stands in where OpenCV cannot.
                if peer is not peers.scipy or calls["opencv"] is None:
                    calls[peer.__name__] = peer(job, x)
            row(f"{job.name} {job.size}", calls, device)


def alone(device: str) -> None:
    side = 4096 if device == "cuda" else 2048
    shape = (side, side)
    print("Other data, float32")
    inputs = {
        data: image(shape, torch.float32, device, data) for data in ("random", "few", "sorted")
    }
    for job in [
        Job("median", 5),
        Job("median", 15),
        Job("median", 41),
        *(Job("max", k) for k in (31, 33, 301, 1001)),
    ]:
        row(
            f"{job.name} {job.size}",
            {data: partial(run_filter, job, x) for data, x in inputs.items()},
            device,
        )

    print("Other layouts of as many pixels, float32")
    layouts = {
        "odd": image((side - 1, side + 1), torch.float32, device),
        "channels_last": image((4, side // 4, side // 4, 4), torch.float32, device).movedim(-1, 1),
    }
    signal = inputs["random"].flatten()
    for job in (SMALL[0], SMALL[2]):
        calls: dict[str, Call | None] = {
            name: partial(run_filter, job, x) for name, x in layouts.items()
        }
        row(
            f"{job.name} {job.size}",
            calls | {"signal": partial(run_filter, Job(job.name, job.size, 1), signal)},
            device,
        )

    print("Backward, float32")
    x, grad = inputs["random"].requires_grad_(), inputs["few"]
    weight = torch.rand(5, 5, device=device, requires_grad=True)
    results = {f"{job.name} {job.size}": (run_filter(job, x), x) for job in [*SMALL, LARGE[0]]}
    results["correlate 5"] = (thops.correlate(x, weight), x)
    results["its weight"] = (thops.correlate(x, weight), weight)
    for label, (result, leaf) in results.items():
        row(
            label,
            {
                "thops": partial(
                    torch.autograd.grad, result, leaf, grad.view_as(result), retain_graph=True
                )
            },
            device,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(PEERS), default="cpu")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--part", choices=["peers", "alone"], help="default: both")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    # The first parallel calls of a process are slow, until its threads have spread over the cores.
    taking_turns(
        [partial(run_filter, LARGE[-1], image((2048, 2048), torch.float32, options.device))] * 8,
        options.device,
    )
    print(f"Microseconds on {options.device}, {options.threads} threads")
    if options.part != "alone":
        against_peers(options.device)
    if options.part != "peers":
        alone(options.device)


if __name__ == "__main__":
    main()
