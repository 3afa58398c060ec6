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
_BUFFER = 184 << 10  # the bytes of the 950's unified buffer that routing may use
_WHOLE_ROW = 8968  # the widest that its dynamic quantisation does not cut


def warn_of_lost_scales(
    scale: TensorInfo | None, encoding: Encoding | None, sorting: Sorting, planning: kit.Planning
) -> None:
    """moe_v3_gather_out_droppad.h and moe_v3_cut_origin_t.h move rows but not their scales."""
    if scale and sorting.capacity and not (encoding or planning.chip.has_register_kernels):
        planning.warn_of_product(
            "with dropPadMode 1 and quantMode -1, this product never writes expandedScaleOut"
        )


def warn_of_lost_rows(x: TensorInfo, sorting: Sorting, planning: kit.Planning) -> None:
    """The page rules this out and the tiling does not, but moe_init_routing_v3_apt.cpp skips it."""
    if sorting.capacity and x.dtype in _MICROSCALED:
        planning.warn_of_product(
            f"x has dtype {x.dtype}; with dropPadMode 1, this product moves no rows of it"
        )


def warn_of_lost_smoothing(
    x: TensorInfo,
    ids: TensorInfo,
    scale: TensorInfo | None,
    expert_count: int,
    encoding: Encoding | None,
    planning: kit.Planning,
) -> None:
    """For a row that it cuts, moe_v3_gather_dynamic_quant_arch35.h forgets the expert."""
    is_smoothed = encoding and encoding.factors == "smooth" and scale and scale.shape[0] > 1
    if not (is_smoothed and planning.chip.has_register_kernels and x.shape[1] > _WHOLE_ROW):
        return
    # Otherwise one pass does all, with whole rows: moe_init_routing_v3_tiling_arch35.cpp.
    if 36 * ids.size + 24 * expert_count + 9 * x.shape[1] + 1088 >= _BUFFER:
        planning.warn_of_product(
            f"x is {x}; with {ids.size} slots of this width, this product smooths every expert's "
            "rows by the first row of scaleOptional"
        )


def warn_of_lost_tails(x: TensorInfo, k: int, expert_count: int, launch: kit.Launch) -> None:
    """moe_v3_full_load_static_quant_arch35.h pads a core's tokens, but counts them unpadded."""
    (tokens, width), cores = x.shape, launch.machine.product.vector_cores
    if not (width % 32 and tokens > 1 and k):
        return
    per_core = -(-tokens * k // cores)
    held = (tokens // cores + 2) * (width + 32) * (x.dtype.itemsize + 5)
    if k % per_core and 36 * tokens * k + 24 * expert_count + held + 1024 < _BUFFER:
        launch.warn_of_product(
            f"x is {x}; with quantMode 0 and a width that is no multiple of 32, this product "
            "leaves the ends of some rows undefined"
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
