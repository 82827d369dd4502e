"""What `thops bench` times: for each operator, an input, our call and those of the peers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

import thops
from thops._bench import filter_peers
from thops._bench.filter_peers import Job
from thops._bench.optional import optional_module
from thops._bench.timing import Call

FAMILIES = ("order", "folds", "layout", "filters", "hashing", "fusion")

Peer = Callable[[Tensor], Call | None]


@dataclass(frozen=True)
class Case:
    """Its input is a square float32 matrix. A peer that is missing, or lacks it, gives None."""

    family: str
    name: str
    ours: Callable[[Tensor], object]
    peers: dict[str, Peer]  # the first is what a torch user would write
    moves: int = 1  # times the input's bytes, at the least: those read and those written
    is_swept: bool = False


def _always(function: Callable[[Tensor], object]) -> Peer:
    return lambda x: partial(function, x)


def _arrays(library: str, device: str, name: str, *arguments: object) -> Peer:
    def peer(x: Tensor) -> Call | None:
        module = optional_module(library) if x.device.type == device else None
        if module is None:
            return None
        return partial(getattr(module, name), module.from_dlpack(x), *arguments, axis=1)

    return peer


def _reduction(family: str, name: str, *arguments: float, in_numpy: bool = True) -> Case:
    def along_rows(library: Any, x: Tensor) -> object:
        whole = (min(each, x.size(1)) for each in arguments)
        return getattr(library, name)(x, *whole, dim=1)

    peers = {"ATen": _always(partial(along_rows, torch))}
    if in_numpy:
        peers["NumPy"] = _arrays("numpy", "cpu", name, *arguments)
        peers["CuPy"] = _arrays("cupy", "cuda", name, *arguments)
    return Case(
        family, name, partial(along_rows, thops), peers, is_swept=name in ("mode", "median", "sum")
    )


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


def _filter(job: Job, is_swept: bool = False) -> Case:
    def on(device: str, peer: Callable[[Job, Tensor], Call | None]) -> Peer:
        return lambda x: peer(job, x) if x.device.type == device else None

    peers: dict[str, Peer] = {
        "ATen": partial(filter_peers.torch_ops, job),
        "OpenCV": on("cpu", filter_peers.opencv),
        "SciPy": on("cpu", filter_peers.scipy),
        "CuPy": on("cuda", filter_peers.cupy),
        "NPP": on("cuda", filter_peers.npp),
    }
    return Case("filters", f"{job.name} {job.size}", partial(run_filter, job), peers, 2, is_swept)


def blake3_package(x: Tensor) -> Call | None:
    """A GPU's tensor is copied to the host first."""
    module = optional_module("blake3")
    if module is None or optional_module("numpy") is None:
        return None
    # One hasher, so that its threads are not started in the timed part.
    hasher = module.blake3(max_threads=torch.get_num_threads())

    def call() -> object:
        hasher.reset()
        return hasher.update(x.cpu().view(-1).view(torch.uint8).numpy().data).digest()

    return call


def _eight_operators(x: Tensor) -> Tensor:
    return ((x * x + 1) * (x - 2) + x * 3) / 5 - x


def _numexpr(x: Tensor) -> Call | None:
    module = None if x.is_cuda else optional_module("numexpr")
    if module is None:
        return None
    module.set_num_threads(torch.get_num_threads())
    return partial(module.evaluate, "((x * x + 1) * (x - 2) + x * 3) / 5 - x", {"x": x.numpy()})


def all_cases() -> Iterator[Case]:
    yield _reduction("order", "mode", in_numpy=False)
    yield _reduction("order", "median")
    yield _reduction("order", "quantile", 0.9)
    yield _reduction("order", "kthvalue", 50, in_numpy=False)
    yield _reduction("order", "topk", 50, in_numpy=False)
    for name in ("sum", "var", "argmax"):
        yield _reduction("folds", name)
    yield _reduction("folds", "logsumexp", in_numpy=False)
    yield Case(
        "layout",
        "transpose",
        lambda x: thops.transpose(x, 0, 1),
        {"ATen": _always(lambda x: x.t().contiguous())},
        2,
        True,
    )
    yield _filter(Job("gaussian", 5), is_swept=True)
    yield _filter(Job("gaussian", 15))
    yield _filter(Job("median", 3), is_swept=True)
    yield _filter(Job("median", 5))
    yield _filter(Job("max", 7))
    yield _filter(Job("bilateral", 5))
    yield Case("hashing", "blake3", thops.blake3, {"blake3 package": blake3_package}, 1, True)
    yield Case(
        "fusion",
        "8 fused operators",
        thops.fuse(_eight_operators),
        {"ATen": _always(_eight_operators), "numexpr": _numexpr},
        2,
        True,
    )
