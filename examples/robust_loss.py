"""Learns a blur from targets full of hot pixels. A median filter keeps those out of the loss."""

from collections.abc import Callable

import torch
from torch import Tensor

import thops

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
images = torch.randn(8, 64, 64, device=device)
true_kernel = torch.tensor([[1.0, 2, 1], [2, 4, 2], [1, 2, 1]], device=device) / 16
hot_pixels = 200 * (torch.rand_like(images) < 0.05)
targets = thops.correlate(images, true_kernel) + hot_pixels


def kernel_error(loss_of: Callable[[Tensor], Tensor]) -> float:
    kernel = torch.zeros(3, 3, device=device, requires_grad=True)
    optimizer = torch.optim.SGD([kernel], lr=0.3)
    for _ in range(30):
        optimizer.zero_grad()
        loss_of((thops.correlate(images, kernel) - targets).square()).backward()
        optimizer.step()
    return (kernel - true_kernel).abs().max().item()


print(f"mean squared error: {kernel_error(torch.mean):.4f}")
print(f"with a median filter: {kernel_error(lambda e: thops.median_filter(e, 5).mean()):.4f}")
