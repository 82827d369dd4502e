"""Other libraries' operators on regions and footprints, each as a call on the same data."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from thops._bench.cases import Peer
from thops._bench.optional import optional_module
from thops._bench.timing import Call

# From a module like scipy.ndimage or cv2, its array library and one image, to a result
Step = Callable[[Any, Any, Any], object]


def libraries(device: str) -> tuple[ModuleType, ModuleType] | None:
    """SciPy's ndimage with NumPy, or CuPy's with CuPy."""
    names = ("scipy.ndimage", "numpy") if device == "cpu" else ("cupyx.scipy.ndimage", "cupy")
    ndimage, arrays = map(optional_module, names)
    return None if ndimage is None or arrays is None else (ndimage, arrays)


def _on_each_image(
    step: Step, module: ModuleType, arrays: ModuleType, x: Tensor, ndim: int
) -> Call:
    images = [arrays.from_dlpack(image) for image in x.reshape(-1, *x.shape[-ndim:])]
    return lambda: [step(module, arrays, image) for image in images]


def peers_of(in_ndimage: Step, in_opencv: Step | None, ndim: int) -> dict[str, Peer]:
    """None of them takes a batch, so they go an image at a time."""

    def ndimage_on(device: str) -> Peer:
        def peer(x: Tensor) -> Call | None:
            found = libraries(device) if x.device.type == device else None
            return None if found is None else _on_each_image(in_ndimage, *found, x, ndim)

        return peer

    def opencv(x: Tensor) -> Call | None:
        cv2, numpy = optional_module("cv2"), optional_module("numpy")
        if cv2 is None or numpy is None or in_opencv is None or ndim != 2 or not x.is_cpu:
            return None
        cv2.setNumThreads(torch.get_num_threads())
        return _on_each_image(
            in_opencv, cv2, numpy, x.view(torch.uint8) if x.dtype == torch.bool else x, 2
        )

    return {"OpenCV": opencv, "SciPy": ndimage_on("cpu"), "CuPy": ndimage_on("cuda")}


def of_label(ndim: int, connectivity: int = 1) -> dict[str, Peer]:
    return peers_of(
        lambda ndimage, _, image: ndimage.label(
            image, ndimage.generate_binary_structure(ndim, connectivity)
        ),
        lambda cv2, _, image: cv2.connectedComponents(image, connectivity=4 * connectivity),
        ndim,
    )


def of_distances(ndim: int) -> dict[str, Peer]:
    return peers_of(
        lambda ndimage, _, image: ndimage.distance_transform_edt(image),
        lambda cv2, _, image: cv2.distanceTransform(image, cv2.DIST_L2, cv2.DIST_MASK_PRECISE),
        ndim,
    )


def of_footprint(name: str, footprint: Tensor) -> dict[str, Peer]:
    """`name` is "dilation" or "median_filter"."""
    masks: dict[ModuleType, Any] = {}

    def mask_for(arrays: ModuleType) -> Any:
        if arrays not in masks:
            masks[arrays] = arrays.asarray(footprint.byte().numpy())
        return masks[arrays]

    def in_ndimage(ndimage: Any, arrays: ModuleType, image: Any) -> object:
        function = ndimage.grey_dilation if name == "dilation" else ndimage.median_filter
        return function(image, footprint=mask_for(arrays))

    def in_opencv(cv2: Any, arrays: ModuleType, image: Any) -> object:
        return cv2.dilate(image, mask_for(arrays))

    return peers_of(in_ndimage, in_opencv if name == "dilation" else None, footprint.dim())
