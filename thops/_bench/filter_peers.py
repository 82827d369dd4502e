"""The filters of other libraries, each as a call on the same data; None where it has none."""

import ctypes
import ctypes.util
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import ModuleType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from thops._bench.optional import optional_module
from thops._bench.timing import Call

SIGMA_COLOR = 30.0


@dataclass(frozen=True)
class Job:
    name: str  # gaussian, box, median, min, max or bilateral
    size: int
    ndim: int = 2

    @property
    def sigma(self) -> float:
        return self.size / 6


def _ndimage_call(module: ModuleType, job: Job, array: object, rank: int) -> Call | None:
    size = [1] * (rank - job.ndim) + [job.size] * job.ndim
    if job.name == "gaussian":
        sigmas = [job.sigma if k > 1 else 0 for k in size]
        truncate = job.size // 2 / job.sigma
        return partial(module.gaussian_filter, array, sigmas, mode="mirror", truncate=truncate)
    name = {"box": "uniform", "median": "median", "min": "minimum", "max": "maximum"}.get(job.name)
    return partial(getattr(module, f"{name}_filter"), array, size, mode="mirror") if name else None


def scipy(job: Job, x: Tensor) -> Call | None:
    module = optional_module("scipy.ndimage")
    return None if module is None else _ndimage_call(module, job, x.numpy(), x.dim())


def cupy(job: Job, x: Tensor) -> Call | None:
    arrays, module = optional_module("cupy"), optional_module("cupyx.scipy.ndimage")
    if arrays is None or module is None:
        return None
    return _ndimage_call(module, job, arrays.from_dlpack(x), x.dim())


def opencv(job: Job, x: Tensor) -> Call | None:
    cv2 = optional_module("cv2")
    if cv2 is None or job.ndim == 3 or (job.ndim == 1 and job.name == "median"):
        return None
    if job.name == "median" and job.size > 5 and x.dtype != torch.uint8:
        return None
    cv2.setNumThreads(torch.get_num_threads())
    k = job.size
    height = k if job.ndim == 2 else 1
    choices: dict[str, tuple[Any, ...]] = {
        "gaussian": (cv2.GaussianBlur, (k, height), job.sigma),
        "box": (cv2.blur, (k, height)),
        "median": (cv2.medianBlur, k),
        "min": (cv2.erode, torch.ones(height, k, dtype=torch.uint8).numpy()),
        "max": (cv2.dilate, torch.ones(height, k, dtype=torch.uint8).numpy()),
        "bilateral": (cv2.bilateralFilter, k, SIGMA_COLOR, job.sigma),
    }
    function, *arguments = choices[job.name]
    # It takes a batch an image at a time, with the channels last. Signals are the rows of one.
    pixels = x if x.dim() == 2 else x.movedim(1, -1).contiguous()
    arrays = [image.numpy() for image in (pixels if x.dim() == 4 else [pixels])]
    return lambda: [function(array, *arguments) for array in arrays]


def torch_ops(job: Job, x: Tensor) -> Call | None:
    """As Kornia and torchvision put them together. Integers go through float32."""
    k, ndim = job.size, job.ndim
    if job.name in ("median", "bilateral") and x.numel() * k**ndim > 2**32:
        return None
    # The CPU's float16 convolutions can take so long that even a small trial stalls the survey.
    if not x.is_floating_point() or (x.is_cpu and x.dtype == torch.float16):
        return lambda: _torch_filter(job, x.float())().to(x.dtype)
    return _torch_filter(job, x)


def _torch_filter(job: Job, x: Tensor) -> Callable[[], Tensor]:
    k, ndim = job.size, job.ndim
    planes = x if x.dim() == ndim + 2 else x.view(-1, 1, *x.shape[-ndim:])
    channels = planes.size(1)
    taps = (torch.arange(k, device=x.device) - k // 2) / job.sigma
    taps = (-0.5 * taps**2).softmax(0) if job.name != "box" else torch.full_like(taps, 1 / k)
    taps = taps.to(x.dtype)

    def padded(images: Tensor) -> Tensor:
        return F.pad(images, [k // 2] * 2 * ndim, mode="reflect")

    def unfolded(images: Tensor) -> Tensor:
        images = padded(images)
        for dim in range(ndim):
            images = images.unfold(2 + dim, k, 1)
        return images.flatten(-ndim)

    def blur() -> Tensor:
        result = padded(planes)
        for dim in range(ndim):
            shape = [k if each == dim else 1 for each in range(ndim)]
            weight = taps.view(1, 1, *shape).expand(channels, 1, *shape)
            result = getattr(F, f"conv{ndim}d")(result, weight, groups=channels)
        return result

    def bilateral() -> Tensor:
        around = unfolded(planes)
        distance = (around - planes[..., None]).abs().sum(1, keepdim=True)
        weight = (distance.square() * (-0.5 / SIGMA_COLOR**2)).exp() * taps.outer(taps).flatten()
        return (around * weight).sum(-1) / weight.sum(-1)

    pool = partial(getattr(F, f"max_pool{ndim}d"), kernel_size=k, stride=1, padding=k // 2)
    calls: dict[str, Callable[[], Tensor]] = {
        "median": lambda: unfolded(planes).median(-1).values,
        "min": lambda: -pool(-planes),
        "max": lambda: pool(planes),
        "bilateral": bilateral,
    }
    return calls.get(job.name, blur)


_NPP_DTYPES = {torch.float32: "32f", torch.uint8: "8u", torch.uint16: "16u", torch.int16: "16s"}
_NPP_MASKS = {3: 200, 5: 201, 7: 400, 9: 500, 11: 600, 13: 700, 15: 800}
# A grid is at most 65,535 blocks high, and NPP does not say how many rows a block takes.
_NPP_MOST_ROWS = 4 * 65_535


class _Pair(ctypes.Structure):
    _fields_ = (("first", ctypes.c_int), ("second", ctypes.c_int))


class _StreamContext(ctypes.Structure):
    _fields_ = (
        ("stream", ctypes.c_void_p),
        ("device", ctypes.c_int),
        ("multiprocessors", ctypes.c_int),
        ("threads_per_multiprocessor", ctypes.c_int),
        ("threads_per_block", ctypes.c_int),
        ("shared_bytes_per_block", ctypes.c_size_t),
        ("major", ctypes.c_int),
        ("minor", ctypes.c_int),
        ("stream_flags", ctypes.c_uint),
        ("reserved", ctypes.c_int),
    )


@cache
def _npp_library(name: str) -> ctypes.CDLL | None:
    for path in (ctypes.util.find_library(name), f"/usr/local/cuda/lib64/lib{name}.so"):
        try:
            return ctypes.CDLL(path or f"lib{name}.so")
        except OSError:
            continue
    return None


def npp(job: Job, x: Tensor) -> Call | None:
    """With the one border that it has, replicate. Its median has none, and skips the edges."""
    library = _npp_library("nppif")
    if library is None or job.ndim != 2 or (job.name == "bilateral" and x.dim() > 2):
        return None
    # A batch goes as one tall image, which spares NPP a call for each.
    k, width = job.size, x.size(-1)
    height = math.prod(x.shape[:-1])
    kind = _NPP_DTYPES.get(x.dtype)
    if kind is None or not x.is_contiguous() or height > _NPP_MOST_ROWS:
        return None
    if (job.name == "gaussian" and k not in _NPP_MASKS) or (job.name == "median" and k > 15):
        return None
    gpu = torch.cuda.get_device_properties(x.device)
    context = _StreamContext(
        None,
        0,
        gpu.multi_processor_count,
        gpu.max_threads_per_multi_processor,
        1024,
        48 << 10,
        gpu.major,
        gpu.minor,
    )
    step = width * x.element_size()
    out = torch.empty_like(x)
    source, target = ctypes.c_void_p(x.data_ptr()), ctypes.c_void_p(out.data_ptr())
    mask, anchor, whole = _Pair(k, k), _Pair(k // 2, k // 2), _Pair(width, height)
    images = [source, step, whole, _Pair(0, 0), target, step, whole]
    replicate = 2
    kept = [out]
    if job.name == "median":
        inner = _Pair(width - k + 1, height - k + 1)
        size = ctypes.c_uint32()
        getattr(library, f"nppiFilterMedianGetBufferSize_{kind}_C1R_Ctx")(
            inner, mask, ctypes.byref(size), context
        )
        kept.append(x.new_empty(size.value + 1, dtype=torch.uint8))
        start = ctypes.c_void_p(x.data_ptr() + k // 2 * (step + x.element_size()))
        name = "Median"
        arguments = [
            start,
            step,
            target,
            step,
            inner,
            mask,
            anchor,
            ctypes.c_void_p(kept[1].data_ptr()),
        ]
    else:
        sigmas = [ctypes.c_float(SIGMA_COLOR**2), ctypes.c_float(job.sigma**2)]
        choices: dict[str, tuple[str, list[object]]] = {
            "gaussian": ("GaussBorder", [_NPP_MASKS.get(k)]),
            "box": ("BoxBorder", [mask, anchor]),
            "min": ("MinBorder", [mask, anchor]),
            "max": ("MaxBorder", [mask, anchor]),
            "bilateral": ("BilateralGaussBorder", [k // 2, 1, *sigmas]),
        }
        name, own = choices[job.name]
        arguments = [*images, *own, replicate]
    function = getattr(library, f"nppiFilter{name}_{kind}_C1R_Ctx")

    def call() -> object:
        if (status := function(*arguments, context)) != 0:
            raise RuntimeError(f"NPP's {name} returned {status}")
        return kept

    return call
