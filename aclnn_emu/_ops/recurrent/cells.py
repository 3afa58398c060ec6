"""One step of an LSTM and of a GRU, after the matrix products, forwards and backwards."""

from collections.abc import Callable, Sequence

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation.curves import sigmoid
from aclnn_emu._ops.kit import Array

TYPES = kit.dtypes("FLOAT FLOAT16")
_ROWS_PER_COPY = 4095
_UNITS_PER_BLOCK = 2  # each has four gates, and a block holds eight FLOAT
# From the projections of the input and of the hidden state, and the states: the new states, the
# hidden one first, and the values that training keeps. A first step may have no states.
Cell = Callable[[Array, Array, Sequence[Array]], tuple[list[Array], list[Array]]]
# From the gradients of the new states, the old states, and the kept values: the gradients of the
# two projections, and those of the old states that do not pass through a projection.
CellGradient = Callable[
    [Sequence[Array], Sequence[Array], Sequence[Array]], tuple[Array, Array, list[Array]]
]


def lstm_cell(x: Array, h: Array, states: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    admit, forget, candidate, emit = np.split(x + h, 4, -1)
    admit, forget, emit = sigmoid(admit), sigmoid(forget), sigmoid(emit)
    candidate = np.tanh(candidate)
    memory = admit * candidate + (forget * states[-1] if states else 0)
    squashed = np.tanh(memory)
    hidden = emit * squashed
    return [hidden, memory], [admit, candidate, forget, emit, hidden, memory, squashed]


def gru_cell(x: Array, h: Array, states: Sequence[Array]) -> tuple[list[Array], list[Array]]:
    width = x.shape[-1] // 3
    reset, keep = np.split(sigmoid(x[:, : 2 * width] + h[:, : 2 * width]), 2, -1)
    recalled = h[:, 2 * width :]
    candidate = np.tanh(x[:, 2 * width :] + reset * recalled)
    hidden = (1 - keep) * candidate + (keep * states[0] if states else 0)
    return [hidden], [reset, keep, candidate, recalled, hidden]


def note_bias_sum(launch: kit.Launch, rows: int, width: int, dtype: kit.DType) -> None:
    """single_layer_lstm_grad.h, and the cell's kernel, copy a longer run of rows over itself.

    The buffer holds so many only if each core sums a single block of FLOAT columns.
    """
    widest = _UNITS_PER_BLOCK * launch.machine.product.vector_cores
    if rows >= _ROWS_PER_COPY and width <= widest and dtype is kit.DType.FLOAT:
        launch.warn_of_product(
            f"the gradient of the biases sums {rows} rows of FLOAT with {width} hidden units; with "
            f"up to {widest}, a card sums at most {_ROWS_PER_COPY - 1} correctly"
        )


def lstm_cell_gradient(
    grads: Sequence[Array], states: Sequence[Array], kept: Sequence[Array]
) -> tuple[Array, Array, list[Array]]:
    admit, candidate, forget, emit, *_, squashed = kept
    of_memory = grads[1] + grads[0] * emit * (1 - np.square(squashed))
    parts = (
        of_memory * candidate * admit * (1 - admit),
        of_memory * states[-1] * forget * (1 - forget),
        of_memory * admit * (1 - np.square(candidate)),
        grads[0] * squashed * emit * (1 - emit),
    )
    of_gates = np.concatenate(parts, -1)
    return of_gates, of_gates, [np.zeros_like(of_memory), of_memory * forget]


def gru_cell_gradient(
    grads: Sequence[Array], states: Sequence[Array], kept: Sequence[Array]
) -> tuple[Array, Array, list[Array]]:
    reset, keep, candidate, recalled, _ = kept
    of_candidate = grads[0] * (1 - keep) * (1 - np.square(candidate))
    of_reset = of_candidate * recalled * reset * (1 - reset)
    of_keep = grads[0] * (states[0] - candidate) * keep * (1 - keep)
    return (
        np.concatenate([of_reset, of_keep, of_candidate], -1),
        np.concatenate([of_reset, of_keep, of_candidate * reset], -1),
        [grads[0] * keep],
    )
