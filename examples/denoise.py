"""Draws a noisy picture and cleans it: python examples/denoise.py out.png (needs Pillow)."""

import sys

import torch
from PIL import Image

import thops

torch.manual_seed(0)
y, x = torch.meshgrid(torch.linspace(0, 1, 160), torch.linspace(0, 1.5, 240), indexing="ij")
picture = torch.stack([0.3 + 0.6 * y, 0.5 + 0.2 * y, 0.9 - 0.3 * y])
for shape, color in [
    ((x - 1.1) ** 2 + (y - 0.3) ** 2 < 0.03, (1.0, 0.85, 0.3)),
    (y > 0.25 + (x - 0.45).abs(), (0.35, 0.3, 0.45)),
    (y > 0.78 + 0.05 * (7 * x).sin(), (0.15, 0.5, 0.25)),
]:
    picture[:, shape] = torch.tensor(color)[:, None]
noisy = picture + 0.06 * torch.randn_like(picture)
noisy = torch.where(torch.rand_like(x) < 0.08, torch.rand_like(x).round(), noisy)

despeckled = thops.median_filter(noisy, 3)
smooth = thops.bilateral_filter(despeckled, 9, sigma_color=0.2, sigma_space=3)

strip = torch.cat([noisy, despeckled, smooth], -1).mul(255).clamp(0, 255).byte()
Image.fromarray(thops.permute(strip, (1, 2, 0)).numpy()).save(sys.argv[1], optimize=True)
