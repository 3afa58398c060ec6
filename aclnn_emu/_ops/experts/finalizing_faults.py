"""Calls of aclnnMoeFinalizeRouting and its versions that the kernels before the 950 get wrong."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import slots
from aclnn_emu._ops.kit import Array, DType, TensorInfo

_ROOM = (191 << 10) - 320  # the bytes of the A2's unified buffer that are left for rows
_UNROLLED, _MOST_CHOICES = (2, 4), 256  # which pick the kernel for rows that it cuts


def _cuts_rows(table: TensorInfo, x2: Array | None, bias: Array | None) -> bool:
    """As in moe_finalize_routing_v2_tiling_membase.cpp. BF16 also needs copies in FLOAT."""
    extra = (x2 is not None) + 2 * (bias is not None)
    copies = 10 + 3 * extra if table.dtype is DType.BF16 else 5 + extra
    return copies * -(-table.shape[-1] * table.dtype.itemsize // 32) * 32 > _ROOM


def warn_of_wide_rows(
    launch: kit.Launch,
    table: TensorInfo,
    places: Array,
    x1: Array | None,
    x2: Array | None,
    bias: Array | None,
    scales: Array | None,
) -> None:
    if not _cuts_rows(table, x2, bias):
        return
    k, is_dropped = places.shape[1], places == slots.DROPPED
    weights = np.ones(places.shape) if scales is None else scales
    if k == 4 and table.dtype is DType.BF16:  # moe_finalize_routing_v2_bf16_cuth_k4.h
        is_wrong = ~is_dropped[:, 1] & (weights[:, 1] != 0) & (x1 is None)
        effect = "without x1Optional, this product leaves out each token's second choice"
    elif table.rank == 2 or table.dtype is DType.BF16:
        return
    elif k == 4:  # moe_finalize_routing_v2_fp_cuth_k4.h
        is_wrong = is_dropped[:, 0] & ~is_dropped[:, 1] & (weights[:, 1] != (x1 is not None))
        effect = "after a dropped first choice, this product gives the second the wrong weight"
    else:  # moe_finalize_routing_v2_fp_cuth.h
        adds_bias = bias is not None and k not in _UNROLLED and k <= _MOST_CHOICES
        is_wrong = is_dropped & (weights != 0) & adds_bias
        effect = "this product adds the bias of a dropped slot"
    if is_wrong.any():
        launch.warn_of_product(f"{table.name} is {table}; at this width and {k} choices, {effect}")
