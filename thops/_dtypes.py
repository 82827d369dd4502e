"""Facts about dtypes that torch has no function for."""

import torch

# A view with one of these shows the bits of elements that have so many bytes.
SIGNED_OF_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def rounded_to(numbers: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """As Tensor.to, but float64 reaches a half type through float32 with any release of torch."""
    if numbers.dtype == torch.float64 and dtype in (torch.float16, torch.bfloat16):
        numbers = numbers.float()
    return numbers.to(dtype)
