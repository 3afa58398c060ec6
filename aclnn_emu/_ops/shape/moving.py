"""Temporary: the old form of _ops/moving.py, which is the one to use. It goes with old_kit."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from aclnn_emu._base.findings import Failure
from aclnn_emu._nn.conversion import numpy_type, scalar_as
from aclnn_emu._nn.descriptors import ScalarValue
from aclnn_emu._nn.parameters import require_dtype
from aclnn_emu._ops.old_kit import (
    BOOL,
    FLOATS,
    INTEGERS,
    Arguments,
    Array,
    Constraint,
    Declaration,
    DType,
    DTypes,
    Launch,
    Layout,
    Options,
    Parameter,
    Shape,
    dtypes,
    invalid,
    number,
    op,
    same_dtype,
)

BASIC = FLOATS | INTEGERS | BOOL
PLAIN = BASIC | {DType.DOUBLE}
FLOAT8 = dtypes("HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN")
ALL_FLOAT8 = FLOAT8 | {DType.FLOAT8_E8M0}
FLOAT4 = dtypes("FLOAT4_E2M1 FLOAT4_E1M2")


_BITS = dict.fromkeys(ALL_FLOAT8, DType.UINT8) | {
    DType.BF16: DType.UINT16,
    DType.COMPLEX32: DType.UINT32,
}
_WITHOUT_ARITHMETIC = dtypes("HIFLOAT8 FLOAT8_E8M0 COMPLEX32")


def more_on_950(usual: frozenset[DType], more: frozenset[DType]) -> DTypes:
    return {"*": usual, "950": usual | more}


def _retyped(layout: Layout, dtype: DType) -> Layout:
    view = layout.shape, layout.strides, layout.offset
    return Layout(*view, dtype, layout.format, layout.storage_shape)


def _scalar_bits(scalar: ScalarValue, dtype: DType) -> bytes:
    if scalar.dtype is dtype:
        return scalar.data
    if dtype in _WITHOUT_ARITHMETIC and number(scalar) == 0:
        return bytes(dtype.itemsize)
    return scalar_as(scalar, numpy_type(dtype)).tobytes()


def as_bits(*names: str) -> Constraint:
    """The last rule. Tensors of one dtype that NumPy lacks, and scalars, move as integers."""

    def rule(a: Arguments) -> None:
        dtype, values = a.promoted, [a[name] for name in names]
        members = [
            each for value in values for each in (value if type(value) is tuple else [value])
        ]
        tensors = [each for each in members if isinstance(each, Layout) and each.size]
        if dtype not in _BITS or any(each.dtype is not dtype for each in tensors):
            return
        a.promoted = bits = _BITS[dtype]
        for name, value in zip(names, values, strict=True):
            if isinstance(value, ScalarValue):
                setattr(a, name, ScalarValue(bits, _scalar_bits(value, dtype)))
            elif isinstance(value, Layout):
                setattr(a, name, _retyped(value, bits))
            else:
                setattr(a, name, tuple(_retyped(each, bits) for each in value))

    return rule


def mover(
    name: str,
    header: str,
    *parameters: Parameter,
    data: tuple[str, ...] = ("self", "out"),
    scalars: tuple[str, ...] = (),
    **options: Unpack[Options],
) -> Callable[[Callable[..., Any]], Declaration]:
    """As `op`, where the tensors in `data` have one dtype. The body can count on `into`."""
    options["rules"] = [same_dtype(*data), *options.get("rules", ()), as_bits(*data, *scalars)]
    options["widens"] = False
    return op(name, header, *parameters, **options)


def every_member(name: str, allowed: DTypes) -> Constraint:
    """For the lists in which an empty tensor is no placeholder."""

    def rule(a: Arguments) -> None:
        for at, each in enumerate(a[name]):
            require_dtype(f"{name}[{at}]", each.dtype, allowed, a.family)

    return rule


def require_room(
    name: str, layout: Layout, shape: Shape, error: Callable[[str], Failure] = invalid
) -> None:
    """As in the vendor's final copy, a single element fits a tensor of any rank."""
    if layout.shape != shape and not (layout.size == 1 and set(shape) <= {1}):
        raise error(f"{name} has shape {list(layout.shape)}; it must be {list(shape)}")


def resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    """With these sizes in the place of one axis."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def along(axis: int, key: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, key)


def narrow_input(
    launch: Launch, name: str, whole: Array, starts: Array | None, window: Array
) -> None:
    """Tells the checker that only views like `window`, at these byte offsets, were read."""
    if whole.base is not None:  # else a private copy, whose strides say nothing about the device
        launch.narrow(name, starts, window.shape, window.strides, itemsize=whole.itemsize)


def read_part(launch: Launch, name: str, whole: Array, part: Array) -> Array:
    """Returns `part`, a view of an input, after telling the checker that the rest is not read."""
    if part.size < whole.size:
        starts = [part.ctypes.data - whole.ctypes.data] if part.size else []
        narrow_input(launch, name, whole, np.array(starts, np.int64), part)
    return part
