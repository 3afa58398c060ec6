"""How a result reaches its output: by a cast and a final copy, or straight from the kernel."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo
from aclnn_emu._ops.moving import ALL_FLOAT8, FLOAT4, FLOAT8
from aclnn_emu._ops.strided_views import DENSE_WRITE, warn_of_strides

_NEVER_SCATTERED = kit.dtypes("FLOAT8_E8M0 COMPLEX32")


def require_conversion(name: str, old: DType, new: DType, chip: kit.Chip) -> None:
    """In cast.cpp only the 950 converts floats of 8 or 4 bits, to and from other widths of them."""
    pair = {old, new}
    widths = sum(bool(pair & each) for each in (kit.FLOATS, FLOAT8, FLOAT4))
    has_kernel = chip.has_register_kernels and widths == 2
    if old is not new and pair & (ALL_FLOAT8 | FLOAT4) and not has_kernel:
        raise kit.refused(f"{chip.family} cannot convert {old} to {new}, as {name} requires")


def copy_can_scatter(out: TensorInfo, chip: kit.Chip) -> None:
    """The final copy, in view_copy.cpp, has no kernel that leaves gaps in some dtypes."""
    lacks_kernel = out.dtype in _NEVER_SCATTERED or (
        out.dtype in FLOAT8 and not chip.has_register_kernels
    )
    if lacks_kernel and out.size and out.last_element - out.offset >= out.size:
        given = f"{out.name} has strides {list(out.strides)}"
        raise kit.refused(f"{given}; on {chip.family}, {out.dtype} cannot have gaps")


def warn_of_dense_write(out: TensorInfo, planning: kit.Planning) -> None:
    """For a kernel that gets `out` itself."""
    warn_of_strides(planning, DENSE_WRITE, out, always=True)


def written_by_kernel(out: TensorInfo, planning: kit.Planning) -> None:
    """The kernel gets `out` itself, and the final copy goes from there to there."""
    kit.note_copy_onto_itself(planning, out)
    warn_of_dense_write(out, planning)
