"""Stores fingerprints beside a checkpoint, and finds the tensor that has changed since."""

import json
import tempfile
from pathlib import Path

import torch

import thops

device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.TransformerEncoderLayer(256, 4).to(device)

with tempfile.TemporaryDirectory() as folder:
    torch.save(model.state_dict(), Path(folder, "model.pt"))
    Path(folder, "model.json").write_text(json.dumps(thops.fingerprint_entries(model)))

    loaded = torch.load(Path(folder, "model.pt"), map_location="cpu")
    stored = json.loads(Path(folder, "model.json").read_text())

print("intact:", thops.fingerprint_entries(loaded) == stored)

loaded["linear1.weight"].view(torch.int32)[3, 5] ^= 1  # one bit
for difference in thops.differences(stored, thops.fingerprint_entries(loaded)):
    print("changed:", *difference.path)
