"""LSTM and GRU: stacks of layers, each in one direction or both."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._base import rules
from aclnn_emu._base.products import A2_AND_A3
from aclnn_emu._ops.old_kit import (
    Arguments,
    Array,
    Bool,
    Indices,
    Input,
    InputList,
    Output,
    OutputList,
    Parameter,
    Real,
    Shape,
    Value,
    done_if_empty,
    dtypes,
    invalid,
    missing,
    op,
    require_shape,
    same_dtype,
)

_TYPES = dtypes("FLOAT FLOAT16")
# From the projections of the input and of the hidden state, and the states: the new states, the
# hidden one first, and the values that training keeps.
Cell = Callable[[Array, Array, Sequence[Array]], tuple[list[Array], list[Array]]]


def _sigmoid(x: Array) -> Array:
    result: Array = 1 / (1 + np.exp(-x))
    return result


def _lstm_cell(x: Array, h: Array, states: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    admit, forget, candidate, emit = np.split(x + h, 4, -1)
    admit, forget, emit = _sigmoid(admit), _sigmoid(forget), _sigmoid(emit)
    candidate = np.tanh(candidate)
    memory = forget * states[1] + admit * candidate
    squashed = np.tanh(memory)
    hidden = emit * squashed
    return [hidden, memory], [admit, candidate, forget, emit, hidden, memory, squashed]


def _gru_cell(x: Array, h: Array, states: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    width = states[0].shape[-1]
    reset, keep = np.split(_sigmoid(x[:, : 2 * width] + h[:, : 2 * width]), 2, -1)
    recalled = h[:, 2 * width :]
    candidate = np.tanh(x[:, 2 * width :] + reset * recalled)
    hidden = (1 - keep) * candidate + keep * states[0]
    return [hidden], [reset, keep, candidate, recalled, hidden]


class Network(NamedTuple):
    cell: Cell
    gates: int
    finals: tuple[str, ...]  # the outputs for the last states
    kept: tuple[str, ...]  # the outputs for training

    def plan(self, a: Arguments) -> None:
        for name in self.kept if a.train else ():
            if a[name] is None:
                raise missing(name)
        same_dtype("input", "params", "hx", "output", *self.finals, *self.kept * a.train)(a)
        directions = 1 + a.bidirectional
        count, group = a.numLayers * directions, 4 if a.hasBias else 2
        if count < 1 or len(a.params) != count * group:
            given = f"numLayers is {a.numLayers} and params has {len(a.params)} tensors"
            raise invalid(f"{given}; each layer needs {group * directions}")
        steps, batch, features = _sequence_shape(a)
        width = a.params[0].shape[0] // self.gates if a.params[0].rank else 0
        for at, parameter in enumerate(a.params):
            inputs = features if at < group * directions else width * directions
            columns = [(inputs,), (width,), (), ()][at % group]
            require_shape(f"params[{at}]", parameter, (self.gates * width, *columns))
        outer = (batch, steps) if a.batchFirst else (steps, batch)
        require_shape("output", a.output, (*outer, width * directions))
        for name in ("hx", *self.finals):
            _require_each(a, name, len(self.finals), (count, batch, width))
        for name in self.kept if a.train else ():
            _require_each(a, name, count, (steps, batch, width))
        if a.train and a.dropout and a.numLayers > 1:
            a.planning.warn(rules.OPERATOR_UNSPECIFIED, f"dropout is {a.dropout:g}, but is ignored")
        a.network = self

    def run(
        self, x: Array, weights: list[Array], states: list[Array], order: range, sizes: Array | None
    ) -> tuple[Array, Array]:
        """Updates `states`. Only the first sizes[t] sequences are still running at step t."""
        projected = (x.reshape(-1, x.shape[-1]) @ weights[0].T).reshape(*x.shape[:2], -1)
        input_bias, hidden_bias = weights[2:] or (0, 0)
        projected += input_bias
        outputs = np.zeros((len(x), *states[0].shape), x.dtype)
        kept = np.zeros((len(self.kept), *outputs.shape), x.dtype)
        for step in order:
            live = slice(None if sizes is None else max(sizes[step], 0))
            old = [state[live] for state in states]
            recurrent = old[0] @ weights[1].T + hidden_bias
            new, kept[:, step, live] = self.cell(projected[step, live], recurrent, old)
            outputs[step, live] = new[0]
            for state, value in zip(old, new, strict=True):
                state[...] = value
        return outputs, kept


def _sequence_shape(a: Arguments) -> Shape:
    """With batchSizes, the input is still padded, but flattened to [steps * batch, features]."""
    shape: Shape = a.input.shape
    if a.batchSizes:
        steps = a.batchSizes.size
        if a.input.rank != 2 or not steps or shape[0] % steps:
            given = f"input is {a.input} and batchSizes is {a.batchSizes}"
            raise invalid(f"{given}; the input must be [steps * batch, features]")
        a.batchFirst = False
        return steps, shape[0] // steps, shape[1]
    if a.input.rank != 3:
        raise invalid(f"input is {a.input}; it must have 3 dimensions")
    return (shape[1], shape[0], shape[2]) if a.batchFirst else shape


def _require_each(a: Arguments, name: str, count: int, shape: Shape) -> None:
    value = a[name]
    if type(value) is tuple and len(value) != count and (value or name != "hx"):
        raise invalid(f"{name} has {len(value)} tensors; it must have {count}")
    for each in value if type(value) is tuple else filter(None, [value]):
        require_shape(name, each, shape)


def _run(
    x: Array,
    params: list[Array],
    initial: Any,
    sizes: Array | None,
    has_bias: bool,
    layers: int,
    dropout: float,
    trains: bool,
    is_bidirectional: bool,
    is_batch_first: bool,
    *,
    network: Network,
) -> list[Any]:
    if sizes is not None:
        x = x.reshape(len(sizes), -1, x.shape[-1])
    x = x.swapaxes(0, 1) if is_batch_first else x
    group, steps = 4 if has_bias else 2, range(len(x))
    shape = (len(network.finals), len(params) // group, x.shape[1], params[1].shape[1])
    states = np.zeros(shape, x.dtype)
    if initial is not None and len(initial):
        states[...] = initial
    kept: list[Any] = []
    for _ in range(layers):
        outputs = []
        for order in (steps, steps[::-1])[: 1 + is_bidirectional]:
            at = len(kept)
            weights = params[at * group : (at + 1) * group]
            output, values = network.run(x, weights, list(states[:, at]), order, sizes)
            outputs.append(output)
            kept.append(values if trains else None)
        x = np.concatenate(outputs, -1)
    lists = [[each[at] for each in kept] if trains else None for at in range(len(network.kept))]
    return [x.swapaxes(0, 1) if is_batch_first else x, *states, *lists]


def _parameters(network: Network, initial: Parameter, bidirectional: str) -> list[Parameter]:
    return [
        Input("input", _TYPES),
        InputList("params", _TYPES),
        initial,
        Indices("batchSizes", dtypes("INT64"), optional=True, ranks=[1]),
        Bool("hasBias"),
        Value("numLayers"),
        Real("dropout"),
        Bool("train"),
        Bool(bidirectional, alias="bidirectional"),
        Bool("batchFirst"),
        *(Output(name, _TYPES) for name in ("output", *network.finals)),
        *(OutputList(name, optional=True) for name in network.kept),
    ]


def _fixed_lengths(a: Arguments) -> None:
    if a.batchSizes:
        raise invalid("batchSizes must be null: the vendor's GRU has no packed sequences")


_LSTM = Network(
    _lstm_cell, 4, ("hy", "cy"), ("iOut", "jOut", "fOut", "oOut", "hOut", "cOut", "tanhCOut")
)
_GRU = Network(_gru_cell, 3, ("hy",), ("rOut", "zOut", "nOut", "hnOut", "hOut"))

op(
    "aclnnLSTM",
    "aclnn_lstm.h",
    *_parameters(_LSTM, InputList("hx", _TYPES, optional=True), "bidirectional"),
    rules=[_LSTM.plan, done_if_empty("input", "output")],
    summary="Long short-term memory; in training it also gives the gates of each step.",
)(_run)

op(
    "aclnnGRU",
    "aclnn_gru.h",
    *_parameters(_GRU, Input("hx", _TYPES, optional=True), "bidirection"),
    rules=[_fixed_lengths, _GRU.plan, done_if_empty("input", "output")],
    products=A2_AND_A3,
    summary="Gated recurrent units; in training it also gives the gates of each step.",
)(_run)
