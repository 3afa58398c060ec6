"""The 310P's own LSTM: one layer, whose weights are separate arguments."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, Input, Output, Shape, TensorInfo, op, tiling_error
from aclnn_emu._ops.recurrent.stacks import LSTM

_HALF = kit.dtypes("FLOAT16")
_MOST_SIZED_STEPS = 256
_OPTIONAL = ["bIh", "bHh", "wIhReverse", "wHhReverse", "bIhReverse", "bHhReverse"]
_WEIGHTS = ["wIh", "wHh", *(name + "Optional" for name in _OPTIONAL)]


def _require(name: str, tensor: TensorInfo | None, shape: Shape) -> None:
    if not tensor or tensor.shape != shape:
        raise tiling_error(f"{name} is {tensor or 'null'}; it must have shape {list(shape)}")


def _used(isbias: bool, bidirection: bool) -> list[slice]:
    """For each direction, its part of _WEIGHTS."""
    return [slice(at, at + (4 if isbias else 2)) for at in (0, 4)[: 1 + bidirection]]


def _check_form(
    x: TensorInfo,
    initH: TensorInfo,
    sizes: TensorInfo | None,
    numLayers: int,
    batchFirst: bool,
    packed: bool,
) -> bool:
    """Returns whether x is packed, which takes sizes."""
    packed = packed and sizes is not None
    if numLayers != 1 or batchFirst:
        raise tiling_error(
            f"numLayers is {numLayers} and batchFirst is {batchFirst}; allowed: 1, False"
        )
    if x.rank != 3 - packed or initH.rank != 3:
        raise tiling_error(
            f"x is {x} and initH is {initH}; they need {3 - packed} and 3 dimensions"
        )
    if sizes and (sizes.rank != 1 or sizes.size > _MOST_SIZED_STEPS):
        raise tiling_error(
            f"{sizes.name} is {sizes}; allowed: a vector of up to {_MOST_SIZED_STEPS}"
        )
    return packed


def _check_shapes(
    *weights: TensorInfo | None,
    x: TensorInfo,
    initH: TensorInfo,
    initC: TensorInfo,
    sizes: TensorInfo | None,
    packed: bool,
    used: list[slice],
    yOut: TensorInfo,
    outputHOut: TensorInfo,
    outputCOut: TensorInfo,
) -> None:
    (_, batch, width), features = initH.shape, x.shape[-1]
    if not packed:
        _require("x", x, (sizes.size if sizes else x.shape[0], batch, features))
    for each in (initH, initC, outputHOut, outputCOut):
        _require(each.name, each, (len(used), batch, width))
    for part in used:
        columns = (features,), (width,), (), ()
        for name, weight, rest in zip(_WEIGHTS[part], weights[part], columns, strict=False):
            _require(name, weight, (4 * width, *rest))
    _require("yOut", yOut, (*x.shape[:-1], len(used) * width))


def _run(
    *weights: Array,
    x: Array,
    initH: Array,
    initC: Array,
    sizes: Array | None,
    packed: bool,
    used: list[slice],
) -> tuple[Array, Array, Array]:
    states, batch = np.stack([initH, initC], 1), initH.shape[1]
    if sizes is not None:
        live = np.arange(batch) < kit.checked("batchSizeOptional", sizes, batch + 1)[:, None]
    if packed:
        if live.sum() != len(x):
            raise kit.device_error(
                f"batchSizeOptional adds up to {live.sum()}; x has {len(x)} rows"
            )
        rows, x = x, np.zeros((*live.shape, x.shape[1]), x.dtype)
        x[live] = rows
    orders = range(len(x)), range(len(x))[::-1]
    outputs = [  # lstm_bidir_fp16.cpp keeps the hidden state in FLOAT16, and the memory in FLOAT
        LSTM.run(x, list(weights[part]), list(state), order, sizes, halved=1)[0]
        for part, state, order in zip(used, states, orders, strict=False)
    ]
    y = np.concatenate(outputs, -1)
    return y[live] if packed else y, states[:, 0], states[:, 1]


_v2 = op(
    "aclnnBidirectionLSTMV2",
    "aclnn_bidirection_lstmv2.h",
    *(Input(name, _HALF) for name in ("x", "initH", "initC")),
    *(Input(name, _HALF, optional=name.endswith("Optional")) for name in _WEIGHTS),
    kit.Indices("batchSizeOptional", kit.dtypes("INT32"), optional=True, alias="sizes"),
    kit.Value("numLayers"),
    *map(kit.Bool, ("isbias", "batchFirst", "bidirection", "packed")),
    *(Output(name, _HALF, const=True) for name in ("yOut", "outputHOut", "outputCOut")),
    checks=[
        kit.only_on("310P", status=kit.Status.INNER_FIND_KERNEL_ERROR),  # bidirection_lstm_def.cpp
        kit.done_if_all_empty("yOut", "outputHOut", "outputCOut"),
        kit.provide("packed", _check_form),
        kit.provide("used", _used),
        kit.given(_check_shapes, *_WEIGHTS),
        kit.read_as_dense("x", "initH", "initC", *_WEIGHTS, "sizes"),
    ],
    masks="x",
    products="310P",
    summary="One LSTM layer, in one direction or both, over sequences that may be packed.",
)(kit.given(_run, *_WEIGHTS))
_v2.variant(
    "aclnnBidirectionLSTM",
    header="aclnn_bidirection_lstm.h",
    fixed={"sizes": None, "packed": False},
    summary="One LSTM layer, in one direction or both.",
)
