"""Low-rank adapters, of which each row of a batch chooses its own."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, op, tiling_error

_HALF = {DType.FLOAT16}
_ALIGNMENT, _MOST_WIDTH, _MOST_RANK, _MOST_ADAPTERS = 16, 1 << 17, 128, 32


def _check_shapes(
    y: TensorInfo,
    x: TensorInfo,
    weightB: TensorInfo,
    indices: TensorInfo,
    weightA: TensorInfo | None,
) -> None:
    if (y.rank, x.rank, weightB.rank) != (2, 2, 4):
        raise tiling_error(
            f"y is {y}, x is {x} and weightB is {weightB}; the ranks must be 2, 2, 4"
        )
    adapters, layers, width, rank = weightB.shape
    kit.require_result_shape(indices, y.shape[:1], tiling_error)
    kit.require_result_shape(x, (y.shape[0], x.shape[1] if weightA else rank), tiling_error)
    kit.require_result_shape(weightA, (adapters, layers, rank, x.shape[1]), tiling_error)
    sizes = [y.shape[1], x.shape[1], width, rank]
    if any(each % _ALIGNMENT or each > _MOST_WIDTH for each in sizes):
        raise tiling_error(f"the widths and the rank are {sizes}; allowed: multiples of 16 to 2^17")
    if max(adapters, layers) > _MOST_ADAPTERS or (weightA and rank > _MOST_RANK):
        raise tiling_error(f"weightB is {weightB}; at most 32 adapters, 32 layers and rank 128")


def _stop_without_results(y: TensorInfo, out: TensorInfo) -> None:
    if not y.size:
        kit.stop_if_empty(out)


def _columns(
    y: TensorInfo, weightB: TensorInfo, layerIdx: int, yOffset: int, ySliceSize: int
) -> slice:
    _, layers, width, _ = weightB.shape
    if not 0 <= layerIdx < layers:
        raise tiling_error(f"layerIdx is {layerIdx}; weightB has {layers} layers")
    if not (0 <= yOffset <= y.shape[1] - width and -1 <= ySliceSize <= width):
        raise tiling_error(
            f"yOffset is {yOffset} and ySliceSize is {ySliceSize}; y is {y}, and weightB gives "
            f"{width} columns"
        )
    return slice(yOffset, yOffset + width)  # the kernel does not use ySliceSize: add_lora_base.h


@op(
    "aclnnAddLora",
    "",
    kit.InOut("y", _HALF, const=True),
    Input("x", _HALF),
    Input("weightB", _HALF, tiled=True),
    kit.Indices("indices", {DType.INT32}),
    Input("weightAOptional", _HALF, tiled=True, optional=True, alias="weightA"),
    kit.Value("layerIdx"),
    kit.Real("scale"),
    kit.Value("yOffset"),
    kit.Value("ySliceSize"),
    kit.Output("out", _HALF, shape="y", const=True),
    checks=[
        _stop_without_results,
        _check_shapes,
        kit.read_as_dense("y", "x", "weightB", "indices", "weightA"),
        kit.provide("columns", _columns),
    ],
    products="310P A2",
    widens=False,
    may_alias=True,
    masks="x weightA weightB",
)
def add_lora(
    y: Array,
    x: Array,
    weightB: Array,
    indices: Array,
    weightA: Array | None,
    layerIdx: int,
    scale: float,
    columns: slice,
) -> tuple[Array, Array]:
    """Adds each row's adapter, or none for a negative index, to columns of y; out is a copy."""
    y, indices = y.copy(), indices.ravel()
    kit.checked("indices", np.maximum(indices, 0), len(weightB))
    for adapter in np.unique(indices[indices >= 0]):
        rows = indices == adapter
        low = kit.widened(x[rows])
        if weightA is not None:
            low = kit.rounded(low @ kit.widened(weightA[adapter, layerIdx]).T, DType.FLOAT16)
        high = kit.rounded(low @ kit.widened(weightB[adapter, layerIdx]).T, DType.FLOAT16)
        y[rows, columns] += kit.rounded(scale, DType.FLOAT16) * high
    return y, y  # the kernel changes y itself (add_lora_base.h), and torch_npu relies on that
