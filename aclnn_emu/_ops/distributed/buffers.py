"""How much of a communicator's buffer a card's kernels need. The emulator itself needs none."""

from aclnn_emu._collectives.fused import Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed.route_limits import SERVER, Kernel
from aclnn_emu._ops.kit import TensorInfo
from aclnn_emu._runtime.blocks import round_up

_MIB = 1 << 20
_FOR_VECTOR_CORES = 200 * _MIB
_FOR_LAYERS = 404 * _MIB  # on the A3, beside the rows
_LINE = 512
_TAG_BYTES = 44  # that travel with a dispatched row


def warn_if_short(needed: int, group: Ranks, planning: kit.Planning) -> None:
    if group.size and needed > group.buffer_mib * _MIB:
        given = f"HCCL_BUFFSIZE, or the communicator's hcclBufferSize, is {group.buffer_mib}"
        message = f"{given}; on a card this call needs at least {-(-needed // _MIB)}"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)


def suits_vector_cores(by_vectors: bool, group: Ranks, planning: kit.Planning) -> None:
    """Where they move the data: *_aiv_mode_tiling.cpp and *_tiling_910b.cpp."""
    warn_if_short(_FOR_VECTOR_CORES * by_vectors, group, planning)


def holds_twice(x: TensorInfo, scales: TensorInfo, group: Ranks, planning: kit.Planning) -> None:
    """quant_reduce_scatter_util_tiling.cpp"""
    size = round_up(x.size, _LINE) + round_up(scales.size * scales.dtype.itemsize, _LINE)
    warn_if_short(2 * (size + _MIB), group, planning)


def for_routes(
    tokens: int,
    choices: int,
    row: int,
    per_rank: int,
    ranks: int,
    is_later: bool,
    kernel: Kernel,
    chip: kit.Chip,
) -> int:
    """From a rank's most tokens, the experts of each, and its bytes. A few KiB are left out."""
    experts = per_rank * ranks
    if kernel.is_remote and kernel.is_layered:  # *_tiling_arch22.cpp
        rows = tokens * (experts + 2 * ranks // SERVER)
        return rows * (row + 16 * round_up(choices, 8)) + (8 if is_later else 6) * _MIB
    if kernel.is_remote:
        return 2 * (tokens * ranks * min(per_rank, choices) * row + 2 * _MIB)
    if kernel.is_layered:  # moe_distribute_check_win_size.h
        return tokens * experts * row + _FOR_LAYERS
    if kernel.tags_rows:
        tagged = -(-(row + _TAG_BYTES) // kernel.line_payload) * _LINE
        half = tokens * (experts * tagged + choices * round_up(row, _LINE))
    else:
        half = tokens * experts * round_up(row, _LINE)
    if chip.has_register_kernels:  # it takes twice the setting, of which flags may use 1 MiB
        return half + (0 if kernel.is_offloaded else _MIB // 2)
    return 2 * half
