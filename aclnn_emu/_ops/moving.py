"""What the operators that only move elements share."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Shape, TensorInfo, invalid, op

BASIC = kit.FLOATS | kit.INTEGERS | kit.BOOL
PLAIN = BASIC | {DType.DOUBLE}
FLOAT8 = kit.dtypes("HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN")
ALL_FLOAT8 = FLOAT8 | {DType.FLOAT8_E8M0}
FLOAT4 = kit.dtypes("FLOAT4_E2M1 FLOAT4_E1M2")

_BITS = dict.fromkeys(ALL_FLOAT8, DType.UINT8) | {
    DType.BF16: DType.UINT16,
    DType.COMPLEX32: DType.UINT32,
}
_WITHOUT_ARITHMETIC = kit.dtypes("HIFLOAT8 FLOAT8_E8M0 COMPLEX32")

_Moved = TensorInfo | kit.ScalarInfo | tuple[TensorInfo, ...]


def more_on_950(usual: frozenset[DType], more: frozenset[DType]) -> kit.DTypes:
    return {"*": usual, "950": usual | more}


def _scalar_bits(scalar: kit.ScalarInfo, dtype: DType) -> bytes:
    if scalar.dtype is dtype:
        return scalar.data
    if dtype in _WITHOUT_ARITHMETIC and kit.number(scalar) == 0:
        return bytes(dtype.itemsize)
    return kit.scalar_as(scalar, kit.numpy_type(dtype)).tobytes()


def through_float(scalar: kit.ScalarInfo) -> kit.ScalarInfo:
    """Where the vendor reads a scalar in single precision, whatever it is to fill."""
    data = kit.scalar_as(scalar, np.dtype(np.float32)).tobytes()
    return kit.ScalarInfo(scalar.name, DType.FLOAT, data)


def _bits_of(value: _Moved, dtype: DType) -> _Moved:
    if isinstance(value, kit.ScalarInfo):
        return kit.ScalarInfo(value.name, _BITS[dtype], _scalar_bits(value, dtype))
    if isinstance(value, TensorInfo):
        return value.retyped(_BITS[dtype])
    return tuple(each.retyped(_BITS[dtype]) for each in value)


def _as_bits(dtype: DType, *values: _Moved) -> tuple[DType | _Moved, ...]:
    members = [each for value in values for each in (value if type(value) is tuple else [value])]
    tensors = [each for each in members if isinstance(each, TensorInfo) and each.size]
    if dtype not in _BITS or any(each.dtype is not dtype for each in tensors):
        return dtype, *values
    return _BITS[dtype], *(_bits_of(value, dtype) for value in values)


def as_bits(*names: str) -> kit.Step:
    """The last check. Tensors of one dtype that NumPy lacks, and scalars, move as integers."""
    return kit.provide(("promoted", *names), kit.given(_as_bits, "promoted", *names))


def mover(
    name: str,
    header: str,
    *parameters: kit.Parameter,
    data: tuple[str, ...] = ("self", "out"),
    scalars: tuple[str, ...] = (),
    **options: Unpack[kit.Options],
) -> Callable[[kit.Function], kit.Operator]:
    """As `op`, where the tensors in `data` have one dtype. The body can count on `into`."""
    options["checks"] = [
        kit.same_dtype(*data),
        *options.get("checks", ()),
        as_bits(*data, *scalars),
    ]
    options["widens"] = False
    return op(name, header, *parameters, **options)


def require_room(tensor: TensorInfo, shape: Shape) -> None:
    """As `require_result_shape`, where the vendor's own checks look before its final copy."""
    kit.require_result_shape(tensor, shape, invalid)


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """With these sizes in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def along(axis: int, key: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, key)


def narrow_input(
    launch: kit.Launch, name: str, whole: Array, starts: Array | None, window: Array
) -> None:
    """Tells the checker that only views like `window`, at these byte offsets, were read."""
    if whole.base is not None:  # else a private copy, whose strides say nothing about the device
        launch.narrow(name, starts, window.shape, window.strides, itemsize=whole.itemsize)


def read_part(launch: kit.Launch, name: str, whole: Array, part: Array) -> Array:
    """Returns `part`, a view of an input, after telling the checker that the rest is not read."""
    if part.size < whole.size:
        starts = [part.ctypes.data - whole.ctypes.data] if part.size else []
        narrow_input(launch, name, whole, np.array(starts, np.int64), part)
    return part
