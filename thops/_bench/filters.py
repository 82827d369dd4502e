"""The benchmarks of filters."""

import math
from collections.abc import Callable
from functools import partial
from random import Random

import torch
from torch import Tensor

import thops
from thops._bench import filter_peers
from thops._bench.cases import Case, Draw, Peer
from thops._bench.filter_peers import Job
from thops._bench.inputs import IMAGE_SIDES, count_to_fill, draw_size, log_uniform
from thops._bench.timing import Call

_DTYPES = [torch.float32, torch.float16, torch.uint8] * 2 + [torch.uint16, torch.int16]
# The widest windows are by the number of dims.
_GROUPS = [
    ("Gaussian", ["gaussian"], {1: 401, 2: 129, 3: 25}),
    ("box, min, max", ["box", "box", "min", "max"], {1: 10_001, 2: 301, 3: 25}),
    ("median filter", ["median"], {1: 1001, 2: 41, 3: 7}),
]


def run_filter(job: Job, x: Tensor) -> Tensor:
    size = [job.size] * job.ndim
    if job.name == "gaussian":
        return thops.gaussian_filter(x, size, job.sigma)
    if job.name == "bilateral":
        return thops.bilateral_filter(
            x if x.dim() > 2 else x[None], size, filter_peers.SIGMA_COLOR, job.sigma
        )
    result: Tensor = getattr(thops, f"{job.name}_filter")(x, size)
    return result


def _peers(job: Job) -> dict[str, Peer]:
    def on(device: str, peer: Callable[[Job, Tensor], Call | None]) -> Peer:
        return lambda x: peer(job, x) if x.device.type == device else None

    return {
        "ATen": partial(filter_peers.torch_ops, job),
        "OpenCV": on("cpu", filter_peers.opencv),
        "SciPy": on("cpu", filter_peers.scipy),
        "CuPy": on("cuda", filter_peers.cupy),
        "NPP": on("cuda", filter_peers.npp),
    }


def named_cases() -> list[Case]:
    swept = [Job("gaussian", 5), Job("median", 3)]
    jobs = [*swept, Job("gaussian", 15), Job("median", 5), Job("max", 7), Job("bilateral", 5)]
    return [
        Case(f"{job.name} {job.size}", partial(run_filter, job), _peers(job), 2, job in swept)
        for job in jobs
    ]


def draw(random: Random, budget: int, index: int) -> Draw:
    group, names, widest = _GROUPS[index % len(_GROUPS)]
    ndim, dtype = random.choice([1, 2, 2, 3]), random.choice(_DTYPES)
    while True:
        channels = random.choice([1, 3])
        sides = [draw_size(random, *IMAGE_SIDES[ndim]) for _ in range(ndim)]
        image_bytes = 2 * dtype.itemsize * channels * math.prod(sides)
        if image_bytes <= budget:
            break
    window = log_uniform(random, 3, min(widest[ndim], min(sides) - 1)) | 1
    job = Job(random.choice(names), window, ndim)
    return Draw(
        group,
        f"{job.name}_filter({[window] * ndim})",
        partial(run_filter, job),
        # CuPy compiles kernels for each window, which takes longer than the rest of the survey.
        {name: peer for name, peer in _peers(job).items() if name != "CuPy"},
        (count_to_fill(random, budget, image_bytes), channels, *sides),
        dtype,
        (1, channels, *[window] * ndim),
        is_channels_last=channels > 1 and random.random() < 0.5,
        multiply_adds=ndim * window if job.name == "gaussian" else 0,
    )
