"""Every strategy is reached by the self-test, and gives the frozen bits wherever it fits."""

import functools
import math
import threading

import pytest
import torch
from support.strategies import all_strategies, strategies_of

import thops
from thops import _selftest
from thops._selftest.cases import all_cases
from thops._strategies import watching


@functools.cache
def routes(device):
    return [(case, strategies_of(case.run, torch.device(device))) for case in all_cases()]


def is_light(case):
    """The strategies of last resort take minutes for a large input or a large window."""
    has_large_window = case.operator == "max_filter" and case.arguments == ([90, 70],)
    has_large_window |= any(getattr(each, "radius", 0) > 50 for _, each in case.keywords)
    return math.prod(case.shape) <= 150_000 and not has_large_window


def entry_point(strategy):
    return strategy.split("/")[1]


def test_the_self_test_reaches_every_strategy(device):
    assert sorted({name for _, taken in routes(device) for name in taken}) == all_strategies(device)


def test_a_forced_strategy_gives_the_same_bits(device):
    digests, failures = _selftest.read_digests(), []
    for strategy in all_strategies(device):
        for case, usual in routes(device):
            is_rival = strategy not in usual and entry_point(strategy) in map(entry_point, usual)
            if is_rival and is_light(case):
                with watching(strategy):
                    if _selftest.digest_of(case, torch.device(device)) != digests[case.name]:
                        failures.append((strategy, case.name))
    assert failures == []


def test_a_strategy_is_forced_where_it_fits_and_only_there(device):
    partition, counting = f"{device}/mode/partition", f"{device}/mode/counting"
    x = torch.ones(3, 600, device=device)
    usual = strategies_of(thops.mode, x)
    assert usual != [partition]
    with watching(partition) as taken:
        thops.mode(x)
    assert taken == [partition]
    with watching(counting) as taken:
        thops.mode(x)
    assert taken == usual == strategies_of(thops.mode, x)


def test_a_backward_pass_is_watched_too(device):
    result = thops.box_filter(torch.ones(9, 9, device=device, requires_grad=True), 3).sum()
    assert "linear_filter" in map(entry_point, strategies_of(result.backward))


def test_other_threads_are_not_watched():
    with watching() as taken:
        other = threading.Thread(target=thops.mode, args=(torch.ones(5),))
        other.start()
        other.join()
    assert taken == []


def test_a_watch_ends_with_an_error_and_does_not_nest():
    with pytest.raises(RuntimeError, match="watched already"), watching(), watching():
        pass
    assert strategies_of(thops.sum, torch.ones(5)) == ["cpu/fold/rows"]
