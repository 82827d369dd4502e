"""Fast PyTorch operators that return the same bits on CPU and CUDA."""

from thops._accelerate import Acceleration, accelerate, is_accelerated
from thops._distributed import register_with_dtensor as _register_with_dtensor
from thops._fingerprints import Difference, differences, fingerprint, fingerprint_entries
from thops._library import __version__, cmake_prefix_path, library_path, show_config
from thops._ops.counting import bincount, histogram
from thops._ops.filters import (
    bilateral_filter,
    box_filter,
    correlate,
    gaussian_filter,
    laplacian,
    max_filter,
    median_filter,
    min_filter,
    rank_filter,
    separable_filter,
    sobel,
)
from thops._ops.folds import (
    amax,
    amin,
    argmax,
    argmin,
    logsumexp,
    max,
    mean,
    min,
    nanmean,
    nanstd,
    nansum,
    nanvar,
    std,
    sum,
    var,
    vector_norm,
)
from thops._ops.fusion import Fused, fuse
from thops._ops.groups import (
    Groups,
    group_quantile,
    group_reduce,
    group_softmax,
    index_add,
    scatter_add,
    scatter_reduce,
)
from thops._ops.hashing import blake3
from thops._ops.layers import cross_entropy, layer_norm, log_softmax, rms_norm, softmax
from thops._ops.layout import permute, transpose
from thops._ops.mode import ModeCounts, mode, mode_counts
from thops._ops.scans import cummax, cummin, cumprod, cumsum
from thops._ops.selection import kthvalue, median, nanmedian, nanquantile, quantile, topk
from thops._ops.sorting import argsort, sort, unique
from thops._tuning import Ranking, Timing, reload_tuning, show_tuning, tune

__all__ = [
    "Acceleration",
    "Difference",
    "Fused",
    "Groups",
    "ModeCounts",
    "Ranking",
    "Timing",
    "__version__",
    "accelerate",
    "amax",
    "amin",
    "argmax",
    "argmin",
    "argsort",
    "bilateral_filter",
    "bincount",
    "blake3",
    "box_filter",
    "cmake_prefix_path",
    "correlate",
    "cross_entropy",
    "cummax",
    "cummin",
    "cumprod",
    "cumsum",
    "differences",
    "fingerprint",
    "fingerprint_entries",
    "fuse",
    "gaussian_filter",
    "group_quantile",
    "group_reduce",
    "group_softmax",
    "histogram",
    "index_add",
    "is_accelerated",
    "kthvalue",
    "laplacian",
    "layer_norm",
    "library_path",
    "log_softmax",
    "logsumexp",
    "max",
    "max_filter",
    "mean",
    "median",
    "median_filter",
    "min",
    "min_filter",
    "mode",
    "mode_counts",
    "nanmean",
    "nanmedian",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "permute",
    "quantile",
    "rank_filter",
    "reload_tuning",
    "rms_norm",
    "scatter_add",
    "scatter_reduce",
    "separable_filter",
    "show_config",
    "show_tuning",
    "sobel",
    "softmax",
    "sort",
    "std",
    "sum",
    "topk",
    "transpose",
    "tune",
    "unique",
    "var",
    "vector_norm",
]

_register_with_dtensor()
