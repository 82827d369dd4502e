"""accelerate(sums=True) for the operators that add by an index."""

import pytest
import torch
from support import assert_same, each, make
from support.strategies import strategies_of

import thops

ROWS, GROUPS, WIDTH = 6000, 50, 32


@pytest.fixture
def case(device, deterministic):
    index = make((ROWS,), torch.int64) % (GROUPS - 2)
    parts = make((GROUPS, WIDTH), torch.float32, seed=1), index, make((ROWS, WIDTH), torch.float32)
    return [part.to(device) for part in parts]


def for_each_element(index):
    return index[:, None].expand(-1, WIDTH)


def gradient(function, x, upstream):
    leaf = x.clone().requires_grad_()
    return torch.autograd.grad(function(leaf), leaf, upstream)[0]


def lengths_of(index):
    return thops.bincount(index, size=GROUPS)


CALLS = {
    "index_add": lambda x, i, s: x.index_add(0, i, s, alpha=2),
    "index_add_": lambda x, i, s: x.clone().index_add_(0, i.int(), s),
    "strided index_add_": lambda x, i, s: x.T.contiguous().T.index_add_(0, i, s),
    "scatter_add": lambda x, i, s: x.scatter_add(0, for_each_element(i), s),
    "scatter_add_": lambda x, i, s: x.clone().scatter_add_(0, for_each_element(i), s),
    "scatter_reduce": lambda x, i, s: x.scatter_reduce(0, for_each_element(i), s, "mean"),
    "scatter_reduce_": lambda x, i, s: x.clone().scatter_reduce_(
        0, for_each_element(i), s, "sum", include_self=False
    ),
    "index_reduce": lambda x, i, s: x.index_reduce(0, i, s, "mean", include_self=False),
    "index_reduce_": lambda x, i, s: x.clone().index_reduce_(0, i, s, "amax"),
    "index_put": lambda x, i, s: x.index_put((i - GROUPS,), s, accumulate=True),
    "index_put of two": lambda x, i, s: x.view(5, 10, -1).index_put(
        (i // 10, i % 10 - 10), s[0], accumulate=True
    ),
    "segment lengths": lambda x, i, s: torch.segment_reduce(s, "max", lengths=lengths_of(i)),
    "segment offsets": lambda x, i, s: torch.segment_reduce(
        s, "mean", offsets=lengths_of(i).cumsum(0)[:-5]
    ),
    "embedding": lambda x, i, s: gradient(lambda w: torch.embedding(w, i, 3), x, s),
    "embedding by frequency": lambda x, i, s: gradient(
        lambda w: torch.embedding(w, i.view(2, -1), -1, True), x, s.view(2, -1, WIDTH)
    ),
    "index_select": lambda x, i, s: gradient(lambda t: t.index_select(0, i), x, s),
    "gather": lambda x, i, s: gradient(lambda t: t.gather(0, for_each_element(i)), x, s),
    "indexing": lambda x, i, s: gradient(lambda t: t[i], x, s),
}


@pytest.mark.filterwarnings("ignore:index_reduce")
@each("name", CALLS)
def test_each_is_routed_and_agrees_with_torch(name, case, device):
    call = CALLS[name]
    x, index, source = (part.cpu() for part in case)
    expected = call(x.double(), index, source.double()).float()
    with thops.accelerate(sums=True):
        is_routed = any("fold_groups" in taken for taken in strategies_of(call, *case))
        # A GPU's segments are ours only where they are long.
        assert is_routed == (device == "cpu" or "segment" not in name)
        actual = call(*case)
        if is_routed:
            assert_same(actual.nan_to_num(), call(x, index, source).nan_to_num())
    torch.testing.assert_close(actual.cpu(), expected, equal_nan=True, atol=1e-3, rtol=1e-5)
    with thops.accelerate():
        assert not any("groups" in taken for taken in strategies_of(call, x, index, source))


def test_long_segments_are_routed(device):
    x = make((1 << 17, 32), torch.float32).to(device)
    lengths = torch.tensor([100_000, 0, 31_072], device=device)
    with thops.accelerate(sums=True):
        actual = torch.segment_reduce(x, "sum", lengths=lengths)
    assert_same(actual, torch.stack([thops.sum(part, 0) for part in x.split(lengths.tolist())]))


def test_few_indices_into_a_large_input_stay_with_torch(device):
    x, index = (
        torch.zeros(100_000, 8, device=device),
        torch.zeros(5, dtype=torch.int64, device=device),
    )
    with thops.accelerate(sums=True):
        assert strategies_of(x.index_add_, 0, index, x[:5] + 1) == []
    assert x[0, 0] == 5


def test_the_bits_are_those_of_thops_and_in_place_is_in_place(case):
    x, index, source = case
    expected = thops.index_add(x, 0, index, source)
    version, address = x._version, x.data_ptr()
    with thops.accelerate(sums=True):
        assert x.index_add_(0, index, source) is x
    assert (x._version, x.data_ptr()) == (version + 1, address)
    assert_same(x, expected)


def test_errors_stay_torchs_and_write_nothing(deterministic):
    x, source = torch.zeros(GROUPS, WIDTH), torch.ones(ROWS, WIDTH)
    index = torch.zeros(ROWS, dtype=torch.int64)
    for call in [
        lambda: x.index_add_(0, index + GROUPS, source),
        lambda: x.index_add_(0, index, source.double()),
        lambda: x.index_add_(0, index[1:], source),
        lambda: x[:1].expand_as(x).index_add_(0, index, source),
        lambda: source.index_add_(0, index, source),
        lambda: x.scatter_add_(0, for_each_element(index - 1), source),
        lambda: x.index_put_((index - GROUPS - 1,), source, accumulate=True),
        lambda: x.view(5, 10, -1).index_put_((index, index + 10), source, accumulate=True),
        lambda: torch.segment_reduce(source, "sum", lengths=index + 2),
    ]:
        errors = []
        for sums in (False, True):
            with thops.accelerate(sums=sums), pytest.raises((RuntimeError, IndexError)) as caught:
                call()
            errors.append((caught.type, str(caught.value)))
        assert errors[0] == errors[1]
        assert not x.any()


@each("aggregation", ["sum", "mean", "max"])
def test_a_graph_network_trains_to_the_same_weights_twice(aggregation, device, deterministic):
    if not hasattr(torch.jit, "script"):
        pytest.skip("torch_geometric cannot be imported without torch.jit.script")
    layers = pytest.importorskip("torch_geometric.nn")
    shares = make((2, 40_000), torch.float32).abs() / 5
    edges = (shares**2 * 3000).long().clamp(max=2999).to(device)
    x = make((3000, 32), torch.float32).to(device)

    def train():
        torch.manual_seed(0)
        model = torch.nn.ModuleList(
            [
                layers.GCNConv(32, 32),
                layers.SAGEConv(32, 32, aggregation),
                layers.GATConv(32, 16, 2),
            ]
        ).to(device)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(3):
            hidden = x
            for layer in model:
                hidden = layer(hidden, edges).tanh()
            optimizer.zero_grad()
            (hidden - x).square().mean().backward()
            optimizer.step()
        return thops.fingerprint(model.state_dict())

    with thops.accelerate(sums=True):
        assert sum("fold_groups" in taken for taken in strategies_of(train)) >= 3 * 4
        assert train() == train()
