"""LSTM and GRU: stacks of layers, each in one direction or both."""

from typing import Any, NamedTuple, Unpack

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.recurrent.cells import TYPES, Cell, gru_cell, lstm_cell
from aclnn_emu._ops.tensor_lists import Refusal

Tensors = TensorInfo | tuple[TensorInfo, ...] | None


class Network(NamedTuple):
    cell: Cell
    gates: int
    finals: tuple[str, ...]  # the outputs for the last states
    kept: tuple[str, ...]  # the outputs for training
    kept_states: slice  # those of them that hold the states

    def run(
        self,
        x: Array,
        weights: list[Array],
        states: list[Array],
        order: range,
        sizes: Array | None,
        *,
        halved: int,
        is_blank: bool = False,
    ) -> tuple[Array, Array]:
        """Updates `states`. Only the first sizes[t] sequences are still running at step t.

        The others hold their states, but get gates all the same, as in LstmFP32.cpp. The first
        `halved` states go from step to step as FLOAT16. Blank states, for which no hx was given,
        are multiplied by nothing: LstmFP16.cpp, gru_fp32.h.
        """
        projected = np.tensordot(x, weights[0].T, 1)
        input_bias, hidden_bias = weights[2:] or (0, 0)
        projected += input_bias
        outputs = np.zeros((len(x), *states[0].shape), x.dtype)
        kept = np.zeros((len(self.kept), *outputs.shape), x.dtype)
        for step in order:
            live = slice(None if sizes is None else max(sizes[step], 0))
            old = [] if is_blank and step == order[0] else states
            recurrent = old[0] @ weights[1].T if old else np.zeros_like(projected[step])
            new, kept[:, step] = self.cell(projected[step], recurrent + hidden_bias, old)
            new[:halved] = [each.astype(np.float16) for each in new[:halved]]
            outputs[step, live] = new[0][live]
            for state, value in zip(states, new, strict=True):
                state[live] = value[live]
            kept[self.kept_states, step] = states
        if sizes is not None:  # then it is an LSTM, which also keeps the tanh of the held memory
            kept[-1] = np.tanh(kept[-2])
        return outputs, kept


LSTM = Network(
    lstm_cell,
    4,
    ("hy", "cy"),
    ("iOut", "jOut", "fOut", "oOut", "hOut", "cOut", "tanhCOut"),
    slice(4, 6),
)


def is_batch_first(batchFirst: bool, batchSizes: TensorInfo | None) -> bool:
    return batchFirst and not batchSizes


def sequence_shape(input: TensorInfo, batchSizes: TensorInfo | None, batchFirst: bool) -> Shape:
    """With batchSizes, the input is still padded, but flattened to [steps * batch, features]."""
    shape = input.shape
    if batchSizes:
        steps = batchSizes.size
        batch = shape[0] // steps if shape and steps else 0
        if input.rank != 2 or shape[0] != steps * batch:
            given = f"input is {input} and batchSizes is {batchSizes}"
            raise invalid(f"{given}; the input must be [steps * batch, features]")
        return steps, batch, shape[1]
    if input.rank != 3:
        raise invalid(f"input is {input}; it must have 3 dimensions")
    return (shape[1], shape[0], shape[2]) if batchFirst else shape


def _require_each(name: str, value: Tensors, count: int, shape: Shape) -> None:
    if isinstance(value, tuple) and len(value) != count and (value or name != "hx"):
        raise invalid(f"{name} has {len(value)} tensors; it must have {count}")
    for each in value if isinstance(value, tuple) else filter(None, [value]):
        kit.require_shape(TensorInfo(name, each), shape)


def require_parameter_shapes(
    params: tuple[TensorInfo, ...],
    gates: int,
    features: int,
    width: int,
    has_bias: bool,
    directions: int,
    refusal: Refusal = invalid,
    *,
    any_biases: bool = False,
) -> None:
    group = 4 if has_bias else 2
    for at, parameter in enumerate(params):
        inputs = features if at < group * directions else width * directions
        columns = [(inputs,), (width,), (), ()][at % group]
        shape = (gates * width, *columns)
        if parameter.shape != shape and (columns or not any_biases):
            found = f"{parameter.name} has shape {list(parameter.shape)}"
            raise refusal(f"{found}; it must be {list(shape)}")


def _check(
    *others: Tensors,
    network: Network,
    input: TensorInfo,
    params: tuple[TensorInfo, ...],
    hx: Tensors,
    batchSizes: TensorInfo | None,
    hasBias: bool,
    numLayers: int,
    train: bool,
    bidirectional: bool,
    batchFirst: bool,
    output: TensorInfo,
) -> None:
    """`others` are the network's final states, and then what it keeps."""
    outputs = dict(zip(network.finals + network.kept * train, others, strict=False))
    for name, value in outputs.items():
        if value is None:
            raise kit.missing(name)
    if batchSizes:
        kit.stop_if_empty(input)
    kit.require_same_dtype(input, params, hx, output, *outputs.values())
    directions = 1 + bidirectional
    count, group = numLayers * directions, 4 if hasBias else 2
    if count < 1 or len(params) != count * group:
        given = f"numLayers is {numLayers} and params has {len(params)} tensors"
        raise invalid(f"{given}; each layer needs {group * directions}")
    steps, batch, features = sequence_shape(input, batchSizes, batchFirst)
    width = params[0].shape[0] // network.gates if params[0].rank else 0
    require_parameter_shapes(params, network.gates, features, width, hasBias, directions)
    outer = (batch, steps) if batchFirst else (steps, batch)
    kit.require_shape(output, (*outer, width * directions))
    for name, value in {"hx": hx, **outputs}.items():
        if name in network.kept:
            _require_each(name, value, count, (steps, batch, width))
        else:
            _require_each(name, value, len(network.finals), (count, batch, width))


def dropout_is_ignored(train: bool, dropout: float, numLayers: int, planning: kit.Planning) -> None:
    if train and dropout and numLayers > 1:
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"dropout is {dropout:g}, but is ignored")


def note_padding(launch: kit.Launch, batchSizes: Array, sequences: dict[str, Array]) -> None:
    """LstmFP32.cpp, LstmFP16.cpp and single_layer_lstm_grad.h mask ended sequences by a product."""
    for name, steps in sequences.items():
        is_padding = np.arange(steps.shape[1]) >= batchSizes[: len(steps), None]
        spoilt = np.flatnonzero(is_padding)[~np.isfinite(steps[is_padding]).all(-1)]
        if len(spoilt):
            launch.warn(
                kit.rules.OPERATOR_UNSPECIFIED,
                f"row {spoilt[0]} of {name} is padding, and holds NaN or an infinity; a card "
                "multiplies padding by 0, which spreads NaN to the results, so make it finite",
            )
            return


def _note_first_biases(launch: kit.Launch, batch: int, width: int) -> None:
    """Without hx, gru_fp32.h pads FLOAT16 biases to 16 elements a row, but their gates to 8.

    That shows once a core has a second row.
    """
    cores = launch.machine.product.cube_cores
    if batch > cores and 0 < width % 16 <= 8:
        launch.warn_of_product(
            f"hx is null, with {width} hidden units of FLOAT16 and a batch of {batch}; above "
            f"{cores} sequences a card misplaces the biases of the first step, so give zeros as hx"
        )


def _run(
    input: Array,
    params: list[Array],
    hx: Any,
    batchSizes: Array | None,
    hasBias: bool,
    numLayers: int,
    train: bool,
    bidirectional: bool,
    batchFirst: bool,
    network: Network,
    promoted: kit.DType,
    launch: kit.Launch,
) -> list[Any]:
    x = input.swapaxes(0, 1) if batchFirst else input
    if batchSizes is not None:
        x = input.reshape(len(batchSizes), -1, input.shape[-1])
        note_padding(launch, batchSizes, {"input": x})
    group, steps = 4 if hasBias else 2, range(len(x))
    shape = (len(network.finals), len(params) // group, x.shape[1], params[1].shape[1])
    states = np.zeros(shape, x.dtype)
    is_blank = hx is None or not len(hx)
    halved = len(states) if promoted is kit.DType.FLOAT16 else 0
    if not is_blank:
        states[...] = hx
    elif network.cell is gru_cell and hasBias and halved:
        _note_first_biases(launch, *shape[2:])
    kept: list[Any] = []
    for _ in range(numLayers):
        outputs = []
        for order in (steps, steps[::-1])[: 1 + bidirectional]:
            at = len(kept)
            weights = params[at * group : (at + 1) * group]
            output, values = network.run(
                x, weights, list(states[:, at]), order, batchSizes, halved=halved, is_blank=is_blank
            )
            outputs.append(output)
            kept.append(values if train else None)
        x = np.concatenate(outputs, -1)
    lists = [[each[at] for each in kept] if train else None for at in range(len(network.kept))]
    return [x.swapaxes(0, 1) if batchFirst else x, *states, *lists]


def _declare(
    name: str,
    network: Network,
    initial: kit.Parameter,
    bidirectional: str,
    first_check: kit.Function,
    last_checks: list[kit.Function],
    **options: Unpack[kit.Options],
) -> None:
    options["fixed"] = {"network": network}
    options["checks"] = [
        first_check,
        kit.provide("batchFirst", is_batch_first),
        kit.given(_check, *network.finals, *network.kept),
        dropout_is_ignored,
        kit.done_if_empty("input", "output"),
        *last_checks,
    ]
    op(
        f"aclnn{name}",
        f"aclnn_{name.lower()}.h",
        Input("input", TYPES),
        kit.InputList("params", TYPES),
        initial,
        kit.Indices("batchSizes", kit.dtypes("INT64"), optional=True, ranks=[1]),
        kit.Bool("hasBias"),
        kit.Value("numLayers"),
        kit.Real("dropout"),
        kit.Bool("train"),
        kit.Bool(bidirectional, alias="bidirectional"),
        kit.Bool("batchFirst"),
        *(Output(each, TYPES) for each in ("output", *network.finals)),
        *(kit.OutputList(each, optional=True) for each in network.kept),
        **options,
    )(_run)


def fixed_lengths(batchSizes: TensorInfo | None) -> None:
    if batchSizes:
        raise invalid("batchSizes must be null: the vendor's GRU has no packed sequences")


def _suits_lstm(
    *others: Tensors,
    input: TensorInfo,
    hx: Tensors,
    batchSizes: TensorInfo | None,
    numLayers: int,
    train: bool,
    chip: kit.Chip,
) -> None:
    """As in aclnn_lstm.cpp, which reads hx of packed sequences without looking."""
    has_both = isinstance(hx, tuple) and len(hx) == len(LSTM.finals)
    if batchSizes and not has_both and (input.size or hx is not None):
        raise invalid("batchSizes is given, so a card requires both tensors of hx")
    if batchSizes and numLayers < 1:  # even if the input is empty
        raise invalid(f"numLayers is {numLayers}; it must be at least 1")
    if chip.has_register_kernels and not batchSizes:
        kit.require_plain_format(input, hx, *(others if train else others[: -len(LSTM.kept)]))


_declare(
    "LSTM",
    LSTM,
    kit.InputList("hx", TYPES, optional=True),
    "bidirectional",
    kit.given(_suits_lstm, "params", "output", *LSTM.finals, *LSTM.kept),
    [kit.has_kernel(kit.SINCE_A2)],  # dynamic_rnn.cpp; the page lists more
    masks="input",
    summary="Long short-term memory; in training it also gives the gates of each step.",
)
_declare(
    "GRU",
    Network(gru_cell, 3, ("hy",), ("rOut", "zOut", "nOut", "hnOut", "hOut"), slice(4, 5)),
    Input("hx", TYPES, optional=True),
    "bidirection",
    fixed_lengths,
    [],
    products=kit.A2_AND_A3,
    summary="Gated recurrent units; in training it also gives the gates of each step.",
)
