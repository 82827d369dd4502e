"""Fast PyTorch operators that return the same bits on CPU and CUDA."""

from thops._library import cmake_prefix_path, library_path, show_config
from thops._order_statistics import ModeCounts, mode, mode_counts

__all__ = [
    "ModeCounts",
    "cmake_prefix_path",
    "library_path",
    "mode",
    "mode_counts",
    "show_config",
]
