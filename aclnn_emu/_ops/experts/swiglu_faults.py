"""Calls of aclnnGroupedMatmulSwigluQuant and its versions that A2 and A3 get wrong."""

from collections.abc import Sequence

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.grouped_faults import fault_of_int4_groups
from aclnn_emu._ops.experts.groups import Groups
from aclnn_emu._ops.experts.operands import Tensors, as_given, listed
from aclnn_emu._ops.experts.words import warn_of_offsets
from aclnn_emu._ops.kit import DType, TensorInfo


def warn_of_int4(x: TensorInfo, weight: Tensors, planning: kit.Planning) -> None:
    """The kernels move whole blocks: grouped_matmul_swiglu_quant_v2_a8w4_msd_pre.h and its kin."""
    first = listed(weight)[0]
    if first.dtype is not DType.INT4:
        return
    warn_of_offsets((x, *listed(weight)), planning)
    depth, columns = first.shape[-2:]
    if columns % 16 or (x.dtype is DType.INT8 and depth % 64):
        planning.warn_of_product(
            f"{first.name} is {first}; this product miscomputes it unless n is a multiple of 16 "
            "and, for an INT8 x, k is one of 64"
        )


def warn_of_scales(
    weight: Sequence[TensorInfo],
    scale: Sequence[TensorInfo],
    smooth: TensorInfo | None,
    planning: kit.Planning,
) -> None:
    if planning.chip.has_register_kernels:
        return
    if scale[0].dtype.bits == 16:  # grouped_matmul_swiglu_quant_spilit_fusion.h
        planning.warn_of_product("this product reads weightScale as FLOAT, whatever its dtype")
    if fault := fault_of_int4_groups(weight[0], scale[0]):
        planning.warn_of_product(fault)
    if not smooth:
        return
    # It gets no dense copy, so grouped_matmul_swiglu_quant_v2_base_tiling.cpp sees its storage.
    if not smooth.is_contiguous:
        found = f"{smooth.name} has strides {list(smooth.strides)}"
        planning.warn_of_product(f"{found}; this product reads it as if it were contiguous")
    elif smooth.rank == 2 and len(smooth.storage_shape) == 1:
        found = f"{smooth.name} has storage shape {list(smooth.storage_shape)}"
        planning.warn_of_product(f"{found}, so this product reads one factor for each expert")


def note_lost_tiles(weight: TensorInfo, names_tiles: bool, planning: kit.Planning) -> None:
    """As in aclnn_grouped_matmul_swiglu_quant.cpp. A view of the tiles comes to no harm."""
    given = as_given(weight)
    if names_tiles and given.dtype is DType.INT32 and given.rank == weight.rank:
        planning.note_rewritten(weight, "replaces its storage shape with that of its matrices")


def warn_of_listed_bias(groups: Groups, launch: kit.Launch) -> None:
    """A core keeps the tensor of its first row: grouped_matmul_swiglu_quant_v2_a8w4_msd_post.h."""
    cores = launch.machine.product.vector_cores
    share, rest = divmod(groups[-1][1].stop, cores)
    starts = {core * share + min(core, rest) for core in range(cores + 1)}
    if any(rows.start not in starts for _, rows in groups):
        launch.warn_of_product(
            "this product misreads a list of several weightAssistMatrix where one core has rows "
            "of two experts; stack the experts in one tensor"
        )
