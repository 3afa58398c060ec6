"""The signs of a vector at one bit each, as 1-bit Adam exchanges them."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

_FLOATS = kit.dtypes("FLOAT FLOAT16")


def _check_rows(self: TensorInfo, size: int, out: TensorInfo) -> None:
    count = 8 * self.size if self.dtype is DType.UINT8 else -(-self.size // 8)
    if size <= 0 or count % size or size != out.shape[0]:
        raise invalid(f"size is {size}; it must be the rows of out, {out}, and divide {count}")
    kit.stop_if_empty(self, out)
    kit.require_result_shape(out, (size, count // size))


@op(
    "aclnnSignBitsPack",
    "",
    Input("self", _FLOATS, ranks=[1], formats="ND"),
    kit.Value("size"),
    Output("out", {DType.UINT8}, ranks=[2], formats="ND"),
    checks=[kit.only_on(kit.SINCE_A2_AND_310P), _check_rows],
    products="310P A2 A3",
)
def pack_signs(self: Array, size: int, chip: kit.Chip) -> Array:
    """A 1 for each element that is not negative, from the lowest bit up. The 950 reverses both."""
    padded = np.pad(self, (0, -self.size % 8), constant_values=-1)
    if chip.has_register_kernels:  # sign_bits_pack_kernel.h
        return np.packbits(padded < 0).reshape(size, -1)
    return np.packbits(padded >= 0, bitorder="little").reshape(size, -1)


def _dtype_is_outs(dtype: DType, out: TensorInfo) -> None:
    if out.dtype is not dtype:
        raise invalid(f"dtype is {dtype}, but out has dtype {out.dtype}")


@op(
    "aclnnSignBitsUnpack",
    "",
    Input("self", {DType.UINT8}, ranks=[1], formats="ND"),
    kit.Value("size"),
    kit.DataType("dtype"),
    Output("out", _FLOATS, ranks=[2], formats="ND"),
    checks=[kit.only_on(kit.SINCE_A2_AND_310P), _dtype_is_outs, _check_rows],
    products=kit.SINCE_A2_AND_310P,
)
def unpack_signs(self: Array, size: int) -> Array:
    """1 for each set bit and -1 for each other, from the lowest bit up."""
    return (2 * np.unpackbits(self, bitorder="little").view(np.int8) - 1).reshape(size, -1)
