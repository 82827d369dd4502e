"""Times regions, footprints and rolling windows beside their peers.

The CPU gets one thread, as SciPy and pandas have.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

import thops
from thops._bench import image_peers
from thops._bench.cases import Peer
from thops._bench.details.filters import image, row
from thops._bench.optional import optional_module
from thops._bench.patterns import PATTERNS, make_mask
from thops._bench.timing import Call


def compare(
    label: str, ours: Callable[[Tensor], object], peers: dict[str, Peer], x: Tensor
) -> None:
    calls = {"thops": partial(ours, x)} | {name: peer(x) for name, peer in peers.items()}
    row(f"{label:32}", calls, x.device.type)


def regions(device: str, side: int) -> None:
    edge = round(side ** (2 / 3))
    for shape in [(side, side), (edge, edge, edge)]:
        print(*shape, sep=" x ")
        ndim = len(shape)
        for pattern in PATTERNS:
            mask = make_mask(pattern, shape, torch.device(device))
            compare(
                f"label, {pattern}",
                partial(thops.label, ndim=ndim),
                image_peers.of_label(ndim),
                mask,
            )
            compare(
                f"distance_transform, {pattern}",
                partial(thops.distance_transform, ndim=ndim),
                image_peers.of_distances(ndim),
                mask,
            )


def footprints(device: str, side: int) -> None:
    print(f"{side} x {side}, by the radius of the disk")
    for name, radii, dtypes in [
        ("dilation", [2, 7, 15], [torch.float32, torch.uint8, torch.bool]),
        ("median_filter", [2, 7], [torch.float32]),
    ]:
        for dtype in dtypes:
            x = image((side, side), dtype, device)
            for radius in radii:
                footprint = thops.disk(radius)
                ours = partial(getattr(thops, name), footprint=footprint)
                label = f"{name} {radius}, {str(dtype).removeprefix('torch.')}"
                compare(label, ours, image_peers.of_footprint(name, footprint), x)


def rolling(device: str, length: int) -> None:
    print(f"{length} float64, with one NaN in 20, by the window")
    x = image((length,), torch.float64, device)
    x[x < 256 / 20] = torch.nan
    pandas = optional_module("pandas") if device == "cpu" else None
    for window in (10, 1000):
        trailing: dict[str, Any] = {
            "origin": (window - 1) // 2,
            "border": "ignore",
            "ignore_nan": True,
        }
        for name, function, arguments in [
            ("mean", thops.box_filter, ()),
            ("max", thops.max_filter, ()),
            ("quantile", thops.quantile_filter, (0.3,)),
        ]:
            calls: dict[str, Call | None] = {
                "thops": partial(function, x, [window], *arguments, **trailing)
            }
            if pandas is not None:
                windows = pandas.Series(x.numpy()).rolling(window, min_periods=1)
                calls["pandas"] = partial(getattr(windows, name), *arguments)
            row(f"{f'rolling {name} {window}':32}", calls, device)


def _grouped_blur(x: Tensor, size: int, sigmas: Tensor) -> Tensor:
    offsets = torch.arange(size, device=x.device) - size // 2
    taps = (-0.5 * (offsets / sigmas[..., None]) ** 2).softmax(-1).repeat_interleave(x.size(1), 0)
    planes = F.pad(x, [size // 2] * 4, mode="reflect").flatten(0, 1)[None]
    across = F.conv2d(planes, taps[:, 1, None, None, :], groups=len(taps))
    return F.conv2d(across, taps[:, 0, None, :, None], groups=len(taps)).view(x.shape)


def samples(device: str) -> None:
    x = image((64, 3, 224, 224), torch.float32, device)
    sigmas = torch.rand(len(x), 2, device=device) * 2 + 0.5
    print(*x.shape, sep=" x ", end=", with a sigma for each sample\n")
    for size in (5, 23):
        calls: dict[str, Call | None] = {
            "thops": partial(thops.gaussian_filter, x, size, sigmas),
            "grouped convolution": partial(_grouped_blur, x, size, sigmas),
        }
        row(f"{f'gaussian {size}':32}", calls, device)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().device
    torch.set_num_threads(1)
    side = 4096 if device == "cuda" else 1024
    print(f"Microseconds on {device}")
    regions(device, side)
    footprints(device, side)
    rolling(device, side * side)
    samples(device)


if __name__ == "__main__":
    main()
