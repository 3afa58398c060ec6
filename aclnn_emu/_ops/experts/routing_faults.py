"""Calls of aclnnMoeInitRoutingV3 and V4 for which a card's kernels give another result."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import slots
from aclnn_emu._ops.experts.encodings import Encoding
from aclnn_emu._ops.experts.sorting import Sorting
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo
from aclnn_emu._ops.microscaling.scales import FLOAT8

_SMALL_BATCH = 4096  # about the most slots that the 950 routes in one pass
_ENCODED_IN_ONE_PASS = {DType.INT8, DType.INT4}
_MICROSCALED = FLOAT8 | {DType.FLOAT4_E2M1}


def warn_of_lost_scales(
    x: TensorInfo,
    scale: TensorInfo | None,
    encoding: Encoding | None,
    sorting: Sorting,
    planning: kit.Planning,
) -> None:
    """The kernel for these sizes moves rows but not their scales: moe_v3_cut_origin_t.h."""
    if planning.chip.has_register_kernels or encoding or not (scale and sorting.capacity):
        return
    if 512 <= x.shape[0] <= 1 << 20 and len(sorting.experts) <= 1024:
        planning.warn_of_product(
            "with dropPadMode 1 and 512 or more tokens, this product never writes expandedScaleOut"
        )


def kept_marks(
    ids: TensorInfo,
    out: TensorInfo,
    expert_count: int,
    scatters: int,
    encoding: Encoding | None,
    sorting: Sorting,
    chip: kit.Chip,
) -> Shape:
    """Those that still get a row, since only a range filters slots: moe_v3_full_load_base.h."""
    if len(sorting.experts) < expert_count:
        return ()
    if not chip.has_register_kernels:  # -1 sorts first, where it shifts rows and stops the count
        return (slots.DROPPED,) if scatters else (slots.DROPPED, expert_count)
    has_one_pass = out.dtype in _ENCODED_IN_ONE_PASS if encoding else out.dtype not in _MICROSCALED
    is_one_pass = has_one_pass and not sorting.capacity and ids.size <= _SMALL_BATCH
    return (slots.DROPPED, expert_count) if is_one_pass and not scatters else ()


def check_experts(ids: Array, expert_count: int, kept_marks: Shape, launch: kit.Launch) -> None:
    """Serving stacks mark a slot that is not theirs with -1, or with the number of experts."""
    is_marked = (ids == slots.DROPPED) | (ids == expert_count)
    kit.checked("expertIdx", np.where(is_marked, 0, ids), expert_count)
    if found := [mark for mark in kept_marks if mark in ids]:
        launch.warn_of_product(
            f"expertIdx has {found[0]}; the slot is dropped here, but this product may give it a "
            "row unless activeExpertRangeOptional leaves out an expert"
        )
