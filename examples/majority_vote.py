"""Merges the segmentation masks of nine noisy models by a vote at each pixel."""

import torch

import thops

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
rows, columns = torch.meshgrid(*[torch.arange(512, device=device)] * 2, indexing="ij")
truth = ((rows // 100 + columns // 170) % 5).to(torch.uint8)

guesses = torch.randint(5, (9, *truth.shape), dtype=torch.uint8, device=device)
masks = torch.where(torch.rand(guesses.shape, device=device) < 0.4, guesses, truth)

# A tie goes to the smallest label, on any device.
merged, _, votes = thops.mode_counts(masks, dim=0)

print(f"one model: {(masks[0] == truth).float().mean():.3f}")
print(f"the vote: {(merged == truth).float().mean():.3f}")
print(f"pixels without a majority: {(votes < 5).float().mean():.3f}")
