"""Measures cells in a uint16 picture: python examples/measure_cells.py out.png (needs Pillow)."""

import sys

import torch
from PIL import Image

import thops

device = "cuda" if torch.cuda.is_available() else "cpu"

# A stand-in for a microscope: rings on an uneven background, with noise and hot pixels.
noise = torch.rand(3, 200, 240, generator=torch.Generator().manual_seed(1)).to(device)
to_centres = thops.distance_transform(noise[0] > 6e-4)
rings = 9000 * ((to_centres < 10) & (to_centres > 2.5))
lit = rings + torch.linspace(2000, 20_000, 240, device=device) + 2500 * noise[1]
picture = torch.where(noise[2] < 0.01, 65_535, lit).to(torch.uint16)

clean = thops.median_filter(picture, footprint=thops.disk(2))
flat = thops.top_hat(clean, footprint=thops.disk(15))
smooth = thops.gaussian_filter(flat, sigma=1, dtype=torch.float32)
mask = thops.fill_holes(thops.opening(smooth > 4500, footprint=thops.disk(2)))
labels, count = thops.label(mask)

places = mask.nonzero()
inside = tuple(places.T)
cells = thops.Groups(labels[inside] - 1, int(count))
brightness = thops.group_reduce(smooth[inside], cells, "median")
centres = thops.group_reduce(places.float(), cells, "mean")
radii = thops.group_reduce(thops.distance_transform(mask)[inside], cells, "max")

print(f"cell: {'area':>6} {'bright':>7} {'row':>6} {'column':>6} {'radius':>6}")
table = torch.column_stack([cells.sizes, brightness, centres, radii]).tolist()
for number, (area, bright, y, x, radius) in enumerate(table, 1):
    print(f"{number:4}: {area:6.0f} {bright:7.0f} {y:6.1f} {x:6.1f} {radius:6.1f}")

colors = 0.3 + 0.7 * torch.rand(int(count) + 1, 3, generator=torch.Generator().manual_seed(0))
colors[0] = 0
greys = torch.cat([picture.float() / 32_000, smooth / 12_000], 1).cpu()
strip = torch.cat([greys[..., None].expand(-1, -1, 3), colors[labels.cpu()]], 1)
Image.fromarray(strip.mul(255).clamp(0, 255).byte().numpy()).save(sys.argv[1], optimize=True)
