"""Times random calls against their floor and their peers. All times are microseconds."""

import contextlib
import math
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import TypedDict

import torch

from thops._bench.cases import Draw, Peer, bytes_moved
from thops._bench.families import FAMILIES
from thops._bench.inputs import make_input
from thops._bench.machine import LoadWatch, multiply_adds_per_microsecond
from thops._bench.timing import brief_microseconds
from thops._dtypes import dtype_name
from thops._strategies import watching

# What a call moves. On a GPU it is several times the largest L2.
BYTES = {"cpu": 48_000_000, "cuda": 160_000_000}
# A peer that is slower than both thops and this, on a part of the input, is not given the whole.
_PATIENCE = {"cpu": 20_000, "cuda": 3_000}
_FIRST_SHARE = 1 / 512
_LONG_CALL = 100_000
_MOST_WARM_UPS = 8  # at once, as each holds a whole input and its scratch


@dataclass(frozen=True)
class Survey:
    seed: int = 0
    cases: int = 60  # for each family and device
    data: str = "noise"


class SurveyedCall(TypedDict):
    family: str
    group: str
    device: str
    call: str
    input: str
    strategies: list[str]
    floor: float
    thops: float
    peers: dict[str, float | None]  # None if it was slower than thops on a mere part of the input


def draws(family: str, device: str, survey: Survey) -> list[Draw]:
    """A call depends on its index, and not on how many are drawn."""
    return [
        FAMILIES[family].draw(Random(f"{family} {survey.seed} {index}"), BYTES[device], index)
        for index in range(survey.cases)
    ]


def part_of(draw: Draw, share: float) -> tuple[int, ...]:
    """A shape with about that share of the elements, cut from the first dims."""
    sizes = []
    for size, smallest in zip(draw.shape, draw.smallest_shape, strict=True):
        sizes.append(min(max(math.ceil(size * share), smallest), size))
        share *= size / sizes[-1]
    return tuple(sizes)


def _warm_up(draw: Draw, device: str, data: str) -> None:
    """Lets thops and CuPy compile their kernels."""
    # A filter's kernel depends on the size of its input.
    draw.ours(make_input(draw, draw.shape, device, data))
    x = make_input(draw, part_of(draw, _FIRST_SHARE), device, data)
    with contextlib.suppress(Exception):
        if "CuPy" in draw.peers and (call := draw.peers["CuPy"](x)) is not None:
            call()


def time_peer(
    peer: Peer, draw: Draw, input_of: Callable[[tuple[int, ...]], torch.Tensor], patience: float
) -> float | None:
    """Some peers take minutes, so it works up to the whole. Raises if the peer lacks the call."""
    share = _FIRST_SHARE
    while True:
        x = input_of(part_of(draw, share))
        if (call := peer(x)) is None:
            raise NotImplementedError
        # Beside a call that takes this long, a peer's first-call costs no longer matter.
        is_warm = share > _FIRST_SHARE and patience > _LONG_CALL
        time = brief_microseconds(call, x.device.type, is_warm)
        if x.shape == draw.shape:
            return time
        if time > patience:
            return None
        share = x.numel() / math.prod(draw.shape) * max(2, 1.5 * patience / time)


def _describe_input(draw: Draw) -> str:
    words = ["x".join(map(str, draw.shape)), dtype_name(draw.dtype)]
    words += ["channels-last"] * draw.is_channels_last
    words += [f"of {draw.labels} labels"] * (draw.labels != 0)
    return " ".join(words)


def _time_call(
    family: str, draw: Draw, device: str, data: str, floor_of: Callable[[int, int], float]
) -> SurveyedCall:
    x = make_input(draw, draw.shape, device, data)
    with watching() as strategies:
        moved = bytes_moved(x, draw.ours(x)) + draw.index_bytes
    floor = floor_of(moved, draw.multiply_adds * x.numel())
    ours = brief_microseconds(partial(draw.ours, x), device, is_warm=True)

    def input_of(shape: tuple[int, ...]) -> torch.Tensor:
        return x if shape == draw.shape else make_input(draw, shape, device, data)

    peers: dict[str, float | None] = {}
    for name, peer in draw.peers.items():
        # Each library has its own exception for a dtype or a size that it does not take.
        with contextlib.suppress(Exception):
            peers[name] = time_peer(peer, draw, input_of, max(ours, _PATIENCE[device]))
    return {
        "family": family,
        "group": draw.group,
        "device": device,
        "call": draw.call,
        "input": _describe_input(draw),
        "strategies": list(dict.fromkeys(name.rpartition("/")[2] for name in strategies)),
        "floor": floor,
        "thops": ours,
        "peers": peers,
    }


def survey_family(family: str, device: str, survey: Survey, load: LoadWatch) -> list[SurveyedCall]:
    drawn = draws(family, device, survey)
    if device == "cuda":
        with ThreadPoolExecutor(min(torch.get_num_threads(), _MOST_WARM_UPS)) as pool:
            list(pool.map(partial(_warm_up, device=device, data=survey.data), drawn))
    source = torch.rand(BYTES[device] // 8, device=device)
    copy = partial(torch.empty_like(source).copy_, source)
    is_weighted = any(draw.multiply_adds for draw in drawn)
    arithmetic = multiply_adds_per_microsecond(device) if is_weighted else math.inf

    def floor_of(moved: int, multiply_adds: int) -> float:
        # It is measured beside each call, so that a slow moment touches both alike.
        copy_time = brief_microseconds(copy, device)
        load.note_floor(f"the survey's copy on {device}", copy_time)
        return max(copy_time * moved / (2 * source.nbytes), multiply_adds / arithmetic)

    return [_time_call(family, draw, device, survey.data, floor_of) for draw in drawn]


def multiple(call: SurveyedCall) -> float:
    return call["thops"] / call["floor"]


@dataclass(frozen=True)
class Summary:
    """Of one group's calls on one device, in multiples of the floor."""

    group: str
    device: str
    calls: list[SurveyedCall]  # the worst first

    @property
    def median(self) -> float:
        return statistics.median(map(multiple, self.calls))

    @property
    def ninetieth_percentile(self) -> float:
        return multiple(self.calls[len(self.calls) // 10])

    @property
    def worst(self) -> float:
        return multiple(self.calls[0])

    @property
    def losses(self) -> list[SurveyedCall]:
        def loses(call: SurveyedCall) -> bool:
            return any(time is not None and time < call["thops"] for time in call["peers"].values())

        return list(filter(loses, self.calls))


def summaries(calls: Sequence[SurveyedCall]) -> list[Summary]:
    groups: dict[tuple[str, str], list[SurveyedCall]] = {}
    for call in calls:
        groups.setdefault((call["group"], call["device"]), []).append(call)
    return [Summary(*key, sorted(own, key=multiple, reverse=True)) for key, own in groups.items()]
