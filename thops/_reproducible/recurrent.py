"""Recurrent layers, which torch gives to cuDNN on a GPU and to oneDNN on a CPU."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from thops._ops.fusion import program_of
from thops._reproducible.layers import linear
from thops._reproducible.random import dropout
from thops._reproducible.rules import layer

State = tuple[Tensor, ...]
# From the linear maps of the input and of the hidden state, and the state, to the next state
Cell = Callable[[Tensor, Tensor, State], State]

_LSTM = (
    "i, f, g, o, c -> next = sigmoid(f) * c + sigmoid(i) * tanh(g); sigmoid(o) * tanh(next), next"
)
_GRU = (
    "r, z, n, hr, hz, hn, h -> new = tanh(n + sigmoid(r + hr) * hn);"
    "new + sigmoid(z + hz) * (h - new)"
)
_CELLS: dict[str, Cell] = {
    "lstm": lambda x, h, state: program_of(_LSTM)(*(x + h).chunk(4, -1), state[1]),
    "gru": lambda x, h, state: (program_of(_GRU)(*x.chunk(3, -1), *h.chunk(3, -1), state[0]),),
    "rnn_tanh": lambda x, h, _: ((x + h).tanh(),),
    "rnn_relu": lambda x, h, _: ((x + h).relu(),),
}


def _as_state(hidden: Tensor | Sequence[Tensor]) -> State:
    return (hidden,) if isinstance(hidden, Tensor) else tuple(hidden)


def _sweep(
    cell: Cell,
    x: Tensor,
    sizes: list[int],
    state: State,
    weights: Sequence[Tensor],
    is_reversed: bool,
) -> tuple[Tensor, State]:
    """One layer in one direction. Only the first `sizes[t]` sequences are as long as step t."""
    input_bias, hidden_bias = weights[2:4] if len(weights) >= 4 else (None, None)
    steps = linear(x, weights[0], input_bias).split(sizes)
    outputs = []
    for step in reversed(steps) if is_reversed else steps:
        running = tuple(each[: len(step)] for each in state)
        new = cell(step, linear(running[0], weights[1], hidden_bias), running)
        if len(weights) % 2 == 1:  # An LSTM may have a projection.
            new = (linear(new[0], weights[-1], None), *new[1:])
        outputs.append(new[0])
        state = tuple(
            part if len(part) == len(old) else torch.cat([part, old[len(part) :]])
            for part, old in zip(new, state, strict=True)
        )
    return torch.cat(outputs[::-1] if is_reversed else outputs), state


def _register(name: str, cell: Cell) -> None:
    @layer(f"{name}_cell")
    def step(x: Tensor, hidden: Any, *weights: Any) -> Any:
        state = _as_state(hidden)
        new = cell(linear(x, *weights[::2]), linear(state[0], *weights[1::2]), state)
        return new if len(new) > 1 else new[0]

    @layer(f"{name}.data")
    def packed(
        x: Tensor,
        sizes: Tensor,
        hidden: Any,
        weights: Sequence[Tensor],
        _: bool,
        layers: int,
        dropout_chance: float,
        is_training: bool,
        is_bidirectional: bool,
    ) -> Any:
        directions = 1 + is_bidirectional
        each = len(weights) // (layers * directions)
        states = list(zip(*_as_state(hidden), strict=True))
        for depth in range(layers):
            x = dropout(x, dropout_chance, is_training and depth > 0)
            outputs = []
            for index in range(depth * directions, (depth + 1) * directions):
                own = weights[index * each : (index + 1) * each]
                output, states[index] = _sweep(
                    cell, x, sizes.tolist(), states[index], own, index % directions == 1
                )
                outputs.append(output)
            x = torch.cat(outputs, -1)
        return x, *map(torch.stack, zip(*states, strict=True))

    @layer(f"{name}.input")
    def padded(x: Tensor, *arguments: Any) -> Any:
        *arguments, is_batch_first = arguments  # type: ignore[assignment]
        steps = x.transpose(0, 1) if is_batch_first else x
        sizes = torch.full(steps.shape[:1], steps.size(1), device="cpu")
        output, *state = packed(steps.flatten(0, 1), sizes, *arguments)
        output = output.unflatten(0, steps.shape[:2])
        return output.transpose(0, 1) if is_batch_first else output, *state


for _name, _cell in _CELLS.items():
    _register(_name, _cell)
