"""Complete tasks, each written with torch alone and with thops.

`share` scales a job down from the size that suits a large GPU.
"""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import thops
from thops._bench import image_peers, pipeline
from thops._bench.timing import Call
from thops._selftest.model import LanguageModel, training_step


@dataclass(frozen=True)
class Job:
    size: str
    without: Call | None
    with_thops: Call
    peer: str = "torch"
    can_be_accelerated: bool = True
    is_deterministic: bool = False  # whether it runs under torch's deterministic algorithms


def _scaled(size: int, share: float) -> int:
    return max(2, round(size * share))


def top_p_sampling(device: str, share: float) -> Job:
    logits = 3 * torch.randn(_scaled(128, share), 128_256, device=device)
    draws = torch.rand(len(logits), 1, device=device)

    def sample(library: Any) -> Tensor:
        chances, tokens = library.sort(library.softmax(logits / 0.8, -1), -1, descending=True)
        ends = library.cumsum(chances, -1)
        kept = ends.gather(-1, torch.searchsorted(ends, torch.full_like(draws, 0.9)))
        chosen: Tensor = tokens.gather(-1, torch.searchsorted(ends, draws * kept))
        return chosen

    return Job(f"{len(logits)} x 128,256 logits", partial(sample, torch), partial(sample, thops))


def mixture_of_experts(device: str, share: float) -> Job:
    """Forward and backward. The experts' products are torch's on both sides."""
    count, width, hidden, experts, chosen = _scaled(32_768, share), 1024, 512, 32, 4
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    shapes = [(count, width), (width, experts), (experts, width, hidden), (experts, hidden, width)]
    leaves = [
        (torch.randn(shape, device=device) / 16).to(dtype).requires_grad_() for shape in shapes
    ]
    x, router, up, down = leaves

    def layer(library: Any) -> tuple[Tensor, ...]:
        gates, picks = library.topk(library.softmax(x @ router, -1, torch.float32), chosen)
        order = library.sort(picks.flatten(), stable=True).indices
        sizes = library.bincount(picks.flatten(), minlength=experts).tolist()
        rows = order // chosen
        parts = zip(torch.split(x.index_select(0, rows), sizes), up, down, strict=True)
        outputs = torch.cat([functional.silu(part @ first) @ last for part, first, last in parts])
        weighted = outputs * gates.flatten().index_select(0, order).to(dtype).unsqueeze(1)
        result = library.index_add(torch.zeros_like(x), 0, rows, weighted)
        return torch.autograd.grad(result, leaves, x.detach())

    size = f"{count:,} tokens, {chosen} of {experts} experts"
    return Job(size, partial(layer, torch), partial(layer, thops))


def graph_network(device: str, share: float) -> Job:
    """Forward and backward through two layers of graph attention, with skewed degrees."""
    count, edges, width = _scaled(200_000, share), _scaled(4_000_000, share), 64
    sources, targets = (count * torch.rand(2, edges, device=device) ** 3).long()
    features = torch.randn(count, width, device=device)
    weights = (torch.randn(2, width, width + 1, device=device) / 8).requires_grad_()
    groups = thops.Groups(targets, count)

    def in_torch(scores: Tensor, messages: Tensor) -> Tensor:
        zeros = scores.new_zeros(count)
        peaks = zeros.scatter_reduce(0, targets, scores.detach(), "amax", include_self=False)
        shares = (scores - peaks.index_select(0, targets)).exp()
        shares = shares / zeros.index_add(0, targets, shares).index_select(0, targets)
        return torch.zeros_like(features).index_add(0, targets, messages * shares.unsqueeze(1))

    def in_thops(scores: Tensor, messages: Tensor) -> Tensor:
        shares = thops.group_softmax(scores, groups)
        return thops.group_reduce(messages * shares.unsqueeze(1), groups, "sum")

    def step(attend: Callable[[Tensor, Tensor], Tensor], is_accelerated: bool) -> Any:
        # The gradient of index_select adds by an index too.
        with thops.accelerate(sums=True) if is_accelerated else nullcontext():
            x = features
            for weight in weights:
                scores, messages = (x @ weight[:, 0], x @ weight[:, 1:])
                x = attend(
                    scores.index_select(0, sources), messages.index_select(0, sources)
                ).relu()
            return torch.autograd.grad(x, weights, features)

    calls = partial(step, in_torch, False), partial(step, in_thops, True)
    return Job(f"{count:,} nodes, {edges:,} edges", *calls, is_deterministic=True)


def calibration_and_pruning(device: str, share: float) -> Job:
    """Each layer's clipping range and each channel's, and then masks for half of all weights."""
    rows = _scaled(4096, share)
    activations = [torch.randn(2 * rows, 1024, device=device) for _ in range(12)]
    weights = [torch.randn(rows, 1024, device=device) for _ in range(24)]
    half = sum(map(Tensor.numel, weights)) // 2

    def in_torch() -> list[Tensor]:
        ranges = [each.abs().quantile(0.9999) for each in activations]
        channels = [each.abs().quantile(0.999, 0) for each in activations]
        # torch sorts faster than its kthvalue selects, on a GPU.
        everything = torch.cat([each.flatten() for each in weights]).abs()
        limit = everything.sort()[0][half - 1] if device == "cuda" else everything.kthvalue(half)[0]
        return [*ranges, *channels, *(each.abs() > limit for each in weights)]

    is_above = thops.fuse("x, limit -> abs(x) > limit")

    def in_thops() -> list[Tensor]:
        ranges = [thops.quantile(each, 0.9999, magnitude=True) for each in activations]
        channels = [thops.quantile(each, 0.999, 0, magnitude=True) for each in activations]
        limit = thops.kthvalue(weights, half, magnitude=True).values
        return [*ranges, *channels, *(is_above(each, limit) for each in weights)]

    return Job(f"{2 * half:,} weights, as many activations", in_torch, in_thops)


def microscopy(device: str, share: float) -> Job:
    side = max(64, round(4096 * math.sqrt(share)))
    picture = pipeline.make_picture(side, device)
    found = image_peers.libraries(device)
    return Job(
        f"{side:,} x {side:,} pixels",
        found and partial(pipeline.measure_with, *found, found[1].from_dlpack(picture)),
        partial(pipeline.measure, picture),
        "SciPy" if device == "cpu" else "CuPy",
        can_be_accelerated=False,
    )


def reproducible_training(device: str, share: float) -> Job:
    """The cost of one answer: a step of AdamW in float32, on a model like the smallest GPT-2."""
    length, depth = _scaled(1024, math.sqrt(share)), _scaled(12, share ** (1 / 8))
    words, heads = _scaled(50_257, share ** (1 / 4)), _scaled(12, share ** (1 / 8))
    model = LanguageModel(words, length, 64 * heads, heads, depth).to(device)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.randint(words, (_scaled(8, math.sqrt(share)), length + 1), device=device)

    def step(block: Callable[[], AbstractContextManager[Any]]) -> Tensor:
        with block():
            return training_step(model, optimizer, tokens)

    size = (
        f"{sum(map(Tensor.numel, model.parameters())):,} weights, {len(tokens)} x {length:,} tokens"
    )
    calls = partial(step, nullcontext), partial(step, thops.reproducible)
    return Job(size, *calls, can_be_accelerated=False)


JOBS: dict[str, Callable[[str, float], Job]] = {
    "top-p sampling": top_p_sampling,
    "mixture of experts": mixture_of_experts,
    "graph network, deterministic": graph_network,
    "calibration and pruning": calibration_and_pruning,
    "microscopy": microscopy,
    "training in reproducible()": reproducible_training,
}
SHARES = {"cpu": 1 / 16, "cuda": 1.0}
