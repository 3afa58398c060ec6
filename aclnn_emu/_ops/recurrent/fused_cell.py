"""The step of nn.LSTMCell that follows its matrix products, and its gradient.

The gates lie in PyTorch's order: input, forget, candidate, output. The vendor's kernel has it so,
though its page puts the candidate second.
"""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, invalid, op
from aclnn_emu._ops.recurrent.cells import TYPES, lstm_cell, lstm_cell_gradient, note_bias_sum


def _gates_shape(cx: TensorInfo) -> Shape:
    return cx.shape[0], 4 * cx.shape[1]


def _bias_shape(cx: TensorInfo) -> Shape:
    return _gates_shape(cx)[1:]


def _both_biases(input_bias: TensorInfo | None, hidden_bias: TensorInfo | None) -> None:
    if (input_bias is None) != (hidden_bias is None):
        absent = "hiddenBiasOptional" if input_bias else "inputBiasOptional"
        message = f"{absent} is null; give both biases or neither"
        raise kit.Failure(kit.Status.PARAM_NULLPTR, message)


def _is_matrix(cx: TensorInfo) -> None:
    if cx.rank != 2:
        raise invalid(f"cx is {cx}; it must be [batch, hidden]")


@op(
    "aclnnThnnFusedLstmCell",
    "aclnn_thnn_fused_lstm_cell.h",
    Input("inputGates", TYPES, shape=_gates_shape),
    Input("hiddenGates", TYPES, shape=_gates_shape),
    Input("cx", TYPES),
    Input("inputBiasOptional", TYPES, optional=True, shape=_bias_shape, alias="input_bias"),
    Input("hiddenBiasOptional", TYPES, optional=True, shape=_bias_shape, alias="hidden_bias"),
    Output("hyOut", TYPES, shape="cx"),
    Output("cyOut", TYPES, shape="cx"),
    Output("storageOut", TYPES, shape=_gates_shape),
    checks=[
        _both_biases,
        kit.done_if_empty("inputGates"),
        _is_matrix,
        kit.same_dtype("inputGates", "hiddenGates", "cx", "input_bias", "hidden_bias"),
        kit.same_dtype("inputGates", "hyOut", "cyOut", "storageOut"),
    ],
    products=kit.A2_AND_A3,
    may_alias=True,
)
def _forward(
    inputGates: Array,
    hiddenGates: Array,
    cx: Array,
    input_bias: Array | None,
    hidden_bias: Array | None,
) -> tuple[Array, ...]:
    """One step of an LSTM from its projections: the new states, and the gates for the gradient."""
    if input_bias is not None and hidden_bias is not None:
        inputGates = inputGates + (input_bias + hidden_bias)
    states, (admit, candidate, forget, emit, *_) = lstm_cell(inputGates, hiddenGates, [cx])
    return *states, np.concatenate([admit, forget, candidate, emit], -1)


def _both_gradients(of_hidden: TensorInfo | None, of_memory: TensorInfo | None) -> None:
    for name, each in (("gradHyOptional", of_hidden), ("gradCOptional", of_memory)):
        if each is None:
            message = f"{name} is null, which the vendor refuses despite the name; give zeros"
            raise kit.Failure(kit.Status.PARAM_NULLPTR, message)


@op(
    "aclnnThnnFusedLstmCellBackward",
    "aclnn_thnn_fused_lstm_cell_backward.h",
    Input("gradHyOptional", TYPES, formats="ND", optional=True, shape="cx", alias="of_hidden"),
    Input("gradCOptional", TYPES, formats="ND", optional=True, shape="cx", alias="of_memory"),
    Input("cx", TYPES, formats="ND", ranks=[2]),
    Input("cy", TYPES, formats="ND", shape="cx"),
    Input("storage", TYPES, formats="ND", shape=_gates_shape),
    kit.Bool("hasBias"),
    Output("gradGatesOut", TYPES, formats="ND", shape=_gates_shape),
    Output("gradCxOut", TYPES, formats="ND", shape="cx"),
    Output(
        "gradBiasOut",
        TYPES,
        formats="ND",
        shape=lambda cx, hasBias: _bias_shape(cx) if hasBias else None,
    ),
    checks=[
        _both_gradients,
        kit.same_dtype("of_hidden", "of_memory", "cx", "cy", "storage"),
        kit.same_dtype("of_hidden", "gradGatesOut", "gradCxOut", "gradBiasOut"),
        kit.not_empty("cx"),
    ],
    products=kit.A2_AND_A3,
    may_alias=True,
)
def _backward(
    of_hidden: Array,
    of_memory: Array,
    cx: Array,
    cy: Array,
    storage: Array,
    hasBias: bool,
    promoted: kit.DType,
    launch: kit.Launch,
) -> tuple[Array, Array, Array | None]:
    """The gradient of aclnnThnnFusedLstmCell. Neither of the two given gradients may be null."""
    if hasBias:
        note_bias_sum(launch, len(cx), cx.shape[1], promoted)
    admit, forget, candidate, emit = np.split(storage, 4, -1)
    kept = admit, candidate, forget, emit, np.tanh(cy)
    of_gates, _, of_states = lstm_cell_gradient([of_hidden, of_memory], [cx], kept)
    return of_gates, of_states[1], of_gates.sum(0, np.float64) if hasBias else None
