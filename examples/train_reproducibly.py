"""Trains a small transformer on one core and then on a GPU, or on all, to the same weights."""

import torch
from torch import nn

import thops


@thops.reproducible()
def train(device: str, threads: int) -> str:
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    with torch.device(device):
        layer = nn.TransformerEncoderLayer(64, 4, 256, dropout=0.1, batch_first=True)
        model = nn.Sequential(nn.Embedding(100, 64), layer, nn.Linear(64, 100))
        tokens = torch.randint(100, (16, 32))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(20):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(tokens).mT, tokens.roll(1, 1)).backward()
        optimizer.step()
    return thops.fingerprint(model)


usual_threads = torch.get_num_threads()
print("one thread:", train("cpu", 1))
print("at full speed:", train("cuda" if torch.cuda.is_available() else "cpu", usual_threads))
