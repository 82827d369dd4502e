"""Statistics and a fingerprint of a tensor that no rank holds whole.

torchrun --standalone --nproc-per-node 2 examples/sharded.py
"""

import os
from typing import cast

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard, distribute_tensor

import thops

has_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
torch.distributed.init_process_group("nccl" if has_gpus else "gloo")
mesh = init_device_mesh("cuda" if has_gpus else "cpu", (torch.distributed.get_world_size(),))

torch.manual_seed(0)
whole = torch.randn(100_001, 8)  # only to check the results against
sharded = distribute_tensor(whole, mesh, [Shard(0)])

# Only histograms and hashes travel. The results are DTensors that every rank has all of.
medians = cast(DTensor, thops.median(sharded, 0).values)
threshold = thops.quantile(sharded.abs(), 0.999)
fingerprint = thops.fingerprint(sharded)

if torch.distributed.get_rank() == 0:
    print("same medians:", medians.to_local().cpu().equal(thops.median(whole, 0).values))
    print("same threshold:", threshold.item() == thops.quantile(whole.abs(), 0.999).item())
    print("same fingerprint:", fingerprint == thops.fingerprint(whole))
torch.distributed.destroy_process_group()
