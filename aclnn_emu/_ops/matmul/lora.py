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
    chip: kit.Chip,
) -> None:
    if (y.rank, x.rank, weightB.rank, indices.rank) != (2, 2, 4, 1):
        given = f"y is {y}, x is {x}, weightB is {weightB} and indices is {indices}"
        raise tiling_error(f"{given}; the ranks must be 2, 2, 4, 1")
    adapters, layers, width, rank = weightB.shape
    kit.require_result_shape(indices, y.shape[:1], tiling_error)
    has_spare_columns = chip.has_split_cores and x.shape[1] > rank  # add_lora_base.h skips them
    depth = x.shape[1] if weightA or has_spare_columns else rank
    kit.require_result_shape(x, (y.shape[0], depth), tiling_error)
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
    if not (0 <= yOffset <= y.shape[1] - max(width, 1) and -1 <= ySliceSize <= width):
        raise tiling_error(
            f"yOffset is {yOffset} and ySliceSize is {ySliceSize}; y is {y}, and weightB gives "
            f"{width} columns"
        )
    return slice(yOffset, yOffset + width)  # the kernel does not use ySliceSize: add_lora_base.h


def _miscounts(indices: Array, adapters: int, cores: int) -> bool:
    """Whether a core misses an adapter of its share of the rows, which are sorted by adapter.

    The kernel's count of adapters rises by at most one for each row: add_lora_base.h.
    """
    rows, wanted = np.arange(len(indices)), np.sort(np.where(indices < 0, adapters, indices))
    counted = rows + np.minimum.accumulate(np.minimum(wanted - rows, 1))
    return any(
        (share[0] and counted[share[0]] < wanted[share[0] - 1])
        or ((counted[share[-1]] < wanted[share]) & (wanted[share] < adapters)).any()
        for share in np.array_split(rows, cores)
    )


def _warn_of_faults(indices: Array, adapters: int, width: int, launch: kit.Launch) -> None:
    card, warn = launch.machine.product, launch.warn_of_product
    cores, block = card.cube_cores, card.cube_cores * _ALIGNMENT
    if not card.chip.has_split_cores:
        if adapters == _MOST_ADAPTERS and indices.any():  # add_lora_base_310.h
            warn("weightB has 32 adapters, but a card's tables have room for only 31")
    elif len(indices) > cores:
        if _miscounts(indices, adapters, cores):
            warn("indices skips some adapters; a card then gives rows a wrong one, or none")
    elif width and not width % block and (indices >= 0).any():  # add_lora_single_core.h
        given = f"weightB gives {width} columns, a multiple of {block}"
        warn(f"{given}; for up to {cores} rows, a card adds nothing to the first {block}")


@op(
    "aclnnAddLora",
    "",
    kit.InOut("y", _HALF, const=True),
    Input("x", _HALF),
    Input("weightB", _HALF),
    kit.Indices("indices", {DType.INT32}),
    Input("weightAOptional", _HALF, optional=True, alias="weightA"),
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
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """Adds each row's adapter, or none for a negative index, to columns of y; out is a copy."""
    y, (adapters, _, width, rank) = y.copy(), weightB.shape
    kit.checked("indices", np.maximum(indices, 0), adapters)
    _warn_of_faults(indices, adapters, width, launch)
    for adapter in np.unique(indices[indices >= 0]):
        rows = indices == adapter
        low = kit.widened(x[rows])
        if weightA is not None:
            low = kit.rounded(low @ kit.widened(weightA[adapter, layerIdx]).T, DType.FLOAT16)
        high = kit.rounded(low[:, :rank] @ kit.widened(weightB[adapter, layerIdx]).T, DType.FLOAT16)
        y[rows, columns] += kit.rounded(scale, DType.FLOAT16) * high
    return y, y  # the kernel changes y itself (add_lora_base.h), and torch_npu relies on that
