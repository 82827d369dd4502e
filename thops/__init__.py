"""Fast PyTorch operators that return the same bits on CPU and CUDA."""

from thops._folds import argmax, argmin, logsumexp, max, mean, min, std, sum, var
from thops._layout import permute, transpose
from thops._library import cmake_prefix_path, library_path, show_config
from thops._order_statistics import (
    ModeCounts,
    kthvalue,
    median,
    mode,
    mode_counts,
    nanmedian,
    nanquantile,
    quantile,
    topk,
)
from thops._tuning import Ranking, Timing, reload_tuning, show_tuning, tune

__all__ = [
    "ModeCounts",
    "Ranking",
    "Timing",
    "argmax",
    "argmin",
    "cmake_prefix_path",
    "kthvalue",
    "library_path",
    "logsumexp",
    "max",
    "mean",
    "median",
    "min",
    "mode",
    "mode_counts",
    "nanmedian",
    "nanquantile",
    "permute",
    "quantile",
    "reload_tuning",
    "show_config",
    "show_tuning",
    "std",
    "sum",
    "topk",
    "transpose",
    "tune",
    "var",
]
