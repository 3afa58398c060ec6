"""The gradients of aclnnLSTM and aclnnGRU, from the values that they kept of each step."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, InputList, Output, TensorInfo, invalid, op
from aclnn_emu._ops.recurrent import stacks
from aclnn_emu._ops.recurrent.cells import (
    TYPES,
    CellGradient,
    gru_cell_gradient,
    lstm_cell_gradient,
    note_bias_sum,
)
from aclnn_emu._ops.tensor_lists import Refusal, Tensors


class Network(NamedTuple):
    cell_gradient: CellGradient
    gates: int
    kept: tuple[str, ...]  # the lists from the forward pass
    states: tuple[str, ...]  # those of them that hold the states, the hidden one first
    finals: tuple[str, ...]  # the gradients of the last states
    initials: tuple[str, ...]  # the outputs for those of the first states
    wrong_length: Refusal  # of a list
    wrong_parameter: Refusal  # of its shape

    def run_back(
        self,
        x: Array,
        weights: Sequence[Array],
        initial: Sequence[Array],
        kept: dict[str, Array],
        dy: Array,
        grads: list[Array],
        order: range,
        live: Array,
    ) -> tuple[Array, list[Array]]:
        """One direction of one layer. Gives the gradients of x and of the weights.

        It turns `grads` from those of the last states into those of the first. Only the first
        live[t] sequences are running at step t. As in single_layer_lstm_grad.h, one that starts
        late finds its first states in the padding of the step before.
        """
        before = np.empty((len(initial), *dy.shape), x.dtype)
        before[:, order[0]] = initial
        before[:, order[1:]] = [kept[name][order[:-1]] for name in self.states]
        of_input, of_hidden = np.zeros((2, *x.shape[:2], len(weights[0])), x.dtype)
        for step in reversed(order):
            at = step, slice(live[step])
            running = [each[: live[step]] for each in grads]
            running[0] += dy[at]
            of_input[at], of_hidden[at], direct = self.cell_gradient(
                running, [each[at] for each in before], [each[at] for each in kept.values()]
            )
            direct[0] += of_hidden[at] @ weights[1]
            for grad, value in zip(running, direct, strict=True):
                grad[...] = value
        is_live = np.arange(x.shape[1]) < live[:, None]
        of_input, of_hidden = of_input[is_live], of_hidden[is_live]
        of_x = np.zeros_like(x)
        of_x[is_live] = of_input @ weights[0]
        of_weights = [of_input.T @ x[is_live], of_hidden.T @ before[0][is_live]]
        if len(weights) > 2:
            of_weights += [of_input.sum(0, np.float64), of_hidden.sum(0, np.float64)]
        return of_x, of_weights


def _with_lists(function: Callable[..., Any], network: Network) -> kit.Step:
    """It gets the network's own tensors first, which it puts in a dict by `_named`."""
    return kit.given(function, *network.kept, *network.finals, *network.initials)


def _named(network: Network, values: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(network.kept + network.finals + network.initials, values, strict=True))


def _lengths_fit(
    *others: Any,
    network: Network,
    hx: TensorInfo | Tensors,
    params: Tensors,
    dparamsOut: Tensors,
    hasBias: bool,
    numLayers: int,
    bidirectional: bool,
) -> None:
    named, count = _named(network, others), numLayers * (1 + bidirectional)
    rows = [(name, named[name], count) for name in network.kept]
    weights = count * (4 if hasBias else 2)
    rows += [("params", params, weights), ("dparamsOut", dparamsOut, weights)]
    rows += [("hx", hx, len(network.states))] if isinstance(hx, tuple) else []
    for name, tensors, length in rows:
        if len(tensors) != length:
            given = f"numLayers is {numLayers} and {name} has {len(tensors)} tensors"
            raise network.wrong_length(f"{given}; it must have {length}")
    if numLayers < 1:
        raise invalid(f"numLayers is {numLayers}; it must be at least 1")


def _tensors_fit(
    *others: Any,
    network: Network,
    input: TensorInfo,
    hx: TensorInfo | Tensors,
    params: Tensors,
    dy: TensorInfo | None,
    batchSizes: TensorInfo | None,
    hasBias: bool,
    numLayers: int,
    bidirectional: bool,
    batchFirst: bool,
    dxOut: TensorInfo,
    dparamsOut: Tensors,
) -> None:
    named, directions = _named(network, others), 1 + bidirectional
    kit.require_same_dtype(input, hx, params, dy, dxOut, dparamsOut, *others)
    steps, batch, features = stacks.sequence_shape(input, batchSizes, batchFirst)
    initial = hx if isinstance(hx, tuple) else (hx,)
    width = initial[0].shape[-1]
    if batchSizes and not steps:  # then the input does not show the batch
        batch = initial[0].shape[1]
    for each in (*initial, *(named[name] for name in network.finals + network.initials)):
        kit.require_shape(each, (numLayers * directions, batch, width))
    for each in (each for name in network.kept for each in named[name]):
        kit.require_shape(each, (steps, batch, width))
    kit.require_shape(dy, (*input.shape[:-1], width * directions))
    kit.require_shape(dxOut, input.shape)
    layout = network.gates, features, width, hasBias, directions, network.wrong_parameter
    # aclnn_gru_backward.cpp never looks at the shapes of the biases.
    stacks.require_parameter_shapes(params, *layout, any_biases=network is _GRU)
    stacks.require_parameter_shapes(dparamsOut, *layout)


def _gradients(
    *others: Any,
    network: Network,
    input: Array,
    hx: Any,
    params: list[Array],
    dy: Array | None,
    batchSizes: Array | None,
    bidirectional: bool,
    batchFirst: bool,
    params_info: Tensors,
    promoted: kit.DType,
    launch: kit.Launch,
) -> list[Any]:
    named, directions = _named(network, others), 1 + bidirectional
    hidden = named[network.states[0]]
    steps, batch, width = hidden[0].shape
    group = len(params) // len(hidden)
    biases = [each.name for at, each in enumerate(params_info) if at % group > 1]
    launch.unused(*biases)
    if biases and network is _LSTM:
        note_bias_sum(launch, steps * batch, width, promoted)

    def by_step(sequence: Array) -> Array:
        return sequence.swapaxes(0, 1) if batchFirst else sequence.reshape(steps, batch, -1)

    initial = np.reshape(hx, (len(network.states), len(hidden), batch, width))
    grads = np.zeros_like(initial)
    for grad, name in zip(grads, network.finals, strict=True):
        if named[name] is not None:
            grad[...] = named[name]
    live = np.full(steps, batch) if batchSizes is None else batchSizes.clip(0, batch)
    above = np.zeros((steps, batch, width * directions), input.dtype) if dy is None else by_step(dy)
    if batchSizes is not None:
        read = {  # no step follows the last states
            f"{name}[{at}]": each[:-1] if name in network.states else each
            for name in network.kept
            for at, each in enumerate(named[name])
        }
        stacks.note_padding(launch, batchSizes, {"input": by_step(input), "dy": above, **read})
    of_params: list[Array] = []
    for first in range(len(hidden) - directions, -1, -directions):
        x = np.concatenate(hidden[first - directions : first], -1) if first else by_step(input)
        below, of_layer = np.zeros_like(x), []
        for at, part in enumerate(np.split(above, directions, -1), first):
            order = range(steps) if at == first else range(steps)[::-1]
            kept = {name: named[name][at] for name in network.kept}
            weights = params[at * group : (at + 1) * group]
            of_x, of_weights = network.run_back(
                x, weights, list(initial[:, at]), kept, part, list(grads[:, at]), order, live
            )
            below += of_x
            of_layer += of_weights
        above, of_params = below, of_layer + of_params
    return [above.swapaxes(0, 1) if batchFirst else above.reshape(input.shape), *grads, of_params]


_LSTM = Network(
    lstm_cell_gradient,
    gates=4,
    kept=("i", "g", "f", "o", "h", "c", "tanhc"),
    states=("h", "c"),
    finals=("dh", "dc"),
    initials=("dhPrevOut", "dcPrevOut"),
    # The vendor checks the lengths along with the null pointers.
    wrong_length=lambda message: kit.Failure(kit.Status.PARAM_NULLPTR, message),
    wrong_parameter=invalid,
)


def _format_by_rank(*tensors: TensorInfo | None) -> None:
    for each in filter(None, tensors):
        wanted = "NCL" if each.rank == 3 else "ND"
        if each.format_name != wanted:
            found = f"{each.name} has {each.rank} dimensions and format {each.format_name}"
            raise invalid(f"{found}; allowed: {wanted}")


def _packed_needs_dy(dy: TensorInfo | None, batchSizes: TensorInfo | None) -> None:
    """aclnn_lstm_backward.cpp makes the zeros for a null dy as if the input had 3 dimensions."""
    if batchSizes and not dy:
        message = "dy is null; with batchSizesOptional a card requires it, so give zeros"
        raise kit.Failure(kit.Status.INNER_CREATE_EXECUTOR, message)


def _mask_is_ignored(outputMask: tuple[bool, ...] | None, planning: kit.Planning) -> None:
    if outputMask and not all(outputMask):
        message = "outputMask has a false value, but is ignored: every gradient is written"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


op(
    "aclnnLstmBackward",
    "aclnn_lstm_backward.h",
    Input("input", TYPES),
    InputList("hx", TYPES, ranks=[3], formats="NCL"),
    InputList("params", TYPES, formats="ND"),
    Input("dy", TYPES, optional=True),
    *(Input(each, TYPES, optional=True, formats="NCL") for each in _LSTM.finals),
    *(InputList(each, TYPES, formats="NCL") for each in _LSTM.kept),
    kit.Indices(
        "batchSizesOptional",
        kit.dtypes("INT64"),
        optional=True,
        ranks=[1],
        formats="ND",
        alias="batchSizes",
    ),
    kit.Bool("hasBias"),
    kit.Value("numLayers"),
    kit.Real("dropout"),
    kit.Bool("train"),
    kit.Bool("bidirectional"),
    kit.Bool("batchFirst"),
    kit.Bools("outputMask", optional=True),
    Output("dxOut", TYPES),
    *(Output(each, TYPES, formats="NCL") for each in _LSTM.initials),
    kit.OutputList("dparamsOut", TYPES, formats="ND"),
    fixed={"network": _LSTM},
    checks=[
        _with_lists(_lengths_fit, _LSTM),
        kit.provide("batchFirst", stacks.is_batch_first),
        _with_lists(_tensors_fit, _LSTM),
        kit.given(_format_by_rank, "input", "dy", "dxOut"),
        stacks.dropout_is_ignored,
        _mask_is_ignored,
        kit.done_if_empty("input", "hx"),
        _packed_needs_dy,
        kit.has_kernel(kit.SINCE_A2),
    ],
    products=kit.SINCE_A2,
    masks=" ".join(("input", "dy", *_LSTM.kept)),
    summary="The gradients of aclnnLSTM. Tensors of 3 dimensions must have the format NCL.",
)(_with_lists(_gradients, _LSTM))

_GRU = Network(
    gru_cell_gradient,
    gates=3,
    kept=("r", "z", "n", "hn", "h"),
    states=("h",),
    finals=("dh",),
    initials=("dhPrevOut",),
    wrong_length=invalid,
    wrong_parameter=kit.refused,
)
_PLAIN = "ND NCL"


def _states_can_be_joined(hx: TensorInfo) -> None:
    """aclnn_gru_backward.cpp joins the rows of dhPrevOut at once, as FLOAT: concat_d.cpp."""
    if hx.shape[0] > 32 and hx.shape[2] % 8:
        raise kit.refused(
            f"hx is {hx}; with over 32 layers and directions, its last size must be a multiple of 8"
        )


op(
    "aclnnGRUBackward",
    "aclnn_gru_backward.h",
    Input("input", TYPES, formats=_PLAIN),
    InputList("params", TYPES, formats=_PLAIN),
    *(Input(each, TYPES, ranks=[3], formats=_PLAIN) for each in ("hx", "dy", "dh")),
    *(InputList(each, TYPES, formats=_PLAIN) for each in _GRU.kept),
    kit.Indices("batchSizes", kit.dtypes("INT64"), optional=True),
    kit.Bool("hasBias"),
    kit.Value("numLayers"),
    kit.Bool("bidirection", alias="bidirectional"),
    kit.Bool("batchFirst"),
    *(Output(each, TYPES, formats=_PLAIN) for each in ("dxOut", "dhPrevOut")),
    kit.OutputList("dparamsOut", TYPES, formats=_PLAIN),
    fixed={"network": _GRU},
    checks=[
        stacks.fixed_lengths,
        kit.not_empty("input", "hx"),
        _with_lists(_lengths_fit, _GRU),
        _with_lists(_tensors_fit, _GRU),
        _states_can_be_joined,
    ],
    products=kit.A2_AND_A3,
    summary="The gradients of aclnnGRU.",
)(_with_lists(_gradients, _GRU))
