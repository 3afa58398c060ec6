"""Kernels that write a core's share in chunks, and take a last chunk that is full for empty."""

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, TensorInfo

_OFF_VALUE_BYTES = 253952 - 58 * 1024  # one_hot_tiling_arch35.cpp
_STEPS_IN_CHUNK = {  # of the dtypes that are computed in another: lin_space_tiling.cpp
    **dict.fromkeys(kit.dtypes("INT32 BF16"), 4096),
    **dict.fromkeys(kit.dtypes("INT8 UINT8 INT16"), 8192),
}


def _warn_of_full_chunks(total: int, shares: list[int], chunk: int, launch: kit.Launch) -> None:
    if any(share > chunk and not share % chunk for share in shares):
        launch.warn_of_product(
            f"of these {total} elements, a core of this product gets a multiple of {chunk}, and "
            f"leaves {chunk} of them undefined"
        )


def warn_of_lost_off_values(out: TensorInfo, classes: int, launch: kit.Launch) -> None:
    """one_hot_mix.h"""
    product = launch.machine.product
    if product.chip.has_register_kernels and classes > 3:
        share, rest = divmod(out.size, product.vector_cores)
        chunk = _OFF_VALUE_BYTES // out.dtype.itemsize
        _warn_of_full_chunks(out.size, [share, share + rest], chunk, launch)


def warn_of_lost_steps(steps: int, dtype: DType, launch: kit.Launch) -> None:
    """lin_space_with_big_shape_and_cast.h"""
    product = launch.machine.product
    if dtype in _STEPS_IN_CHUNK and not product.chip.has_register_kernels:
        cores = product.vector_cores if product.chip.has_split_cores else product.cube_cores
        block = 32 // dtype.itemsize
        share = -(-steps // (cores * block)) * block
        _warn_of_full_chunks(steps, [share, steps % share], _STEPS_IN_CHUNK[dtype], launch)
