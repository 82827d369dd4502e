"""Facts about dtypes that torch has no function for."""

import torch

# A view with one of these shows the bits of elements that have so many bytes.
SIGNED_OF_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")
