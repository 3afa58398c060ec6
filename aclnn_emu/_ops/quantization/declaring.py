"""The parameters and checks that quantising operators share."""

from collections.abc import Collection
from functools import partial
from typing import Any

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import DType, Output, Shape, TensorInfo, invalid
from aclnn_emu._ops.microscaling.declaring import Error, require_dst_type
from aclnn_emu._ops.quantization.casts import FLOAT8, INTEGERS
from aclnn_emu._ops.quantization.packed import INT4_PER_WORD

FLOAT = kit.dtypes("FLOAT")
INT8 = kit.dtypes("INT8")
TARGETS = {"*": INTEGERS, "950": INTEGERS | FLOAT8, "310P": INT8, "910": INT8}
BYTE_TARGETS = {"*": INT8, "950": INT8 | FLOAT8}


def stored_shape(values: TensorInfo | Shape, y: TensorInfo) -> Shape:
    """That of a tensor with the dtype of y which holds these values."""
    shape = values.shape if isinstance(values, TensorInfo) else values
    step = INT4_PER_WORD if y.dtype is DType.INT32 else max(8 // y.dtype.bits, 1)
    if step > 1 and (not shape or shape[-1] % step):
        held = f"{y.name} has dtype {y.dtype}, and is to hold {list(shape)} values"
        raise invalid(f"{held}; the last size must be a multiple of {step}")
    return (*shape[:-1], shape[-1] // step) if y.dtype is DType.INT32 else shape


def quantized_out(name: str, dtypes: kit.DTypes, of: str = "x", **options: Any) -> Output:
    """For the results of casts.py. `of` names the tensor, or the provided shape, of the values."""
    shape = kit.given(stored_shape, of, options.get("alias", name))
    return Output(name, dtypes, coded=True, shape=shape, **options)


def dst_type_of(y: str, dstType: str = "dstType") -> kit.Step:
    """A check that the argument names the dtype of the output."""
    return kit.given(partial(require_dst_type, error=invalid), y, dstType)


def token_shape(x: TensorInfo) -> Shape:
    return x.shape[:-1]


def channel_shape(x: TensorInfo) -> Shape:
    return x.shape[-1:]


def require_shape_among(
    tensor: TensorInfo | None, shapes: Collection[Shape], error: Error = invalid
) -> None:
    if tensor and tensor.shape not in shapes:
        allowed = ", ".join(str(list(shape)) for shape in dict.fromkeys(shapes))
        raise error(f"{tensor.name} has shape {list(tensor.shape)}; allowed: {allowed}")


def require_choice(name: str, text: str | None, allowed: Collection[str]) -> str:
    if text is None or text not in allowed:
        given = "null" if text is None else f'"{text}"'
        raise invalid(f"{name} is {given}; allowed: {', '.join(allowed)}")
    return text


def require_positive(name: str, value: float, error: Error) -> None:
    if value <= 0:
        raise error(f"{name} is {value}; it must be positive")


def require_null(reason: str, *tensors: TensorInfo | None, error: Error = invalid) -> None:
    """An empty tensor counts as null: torch_npu passes such placeholders."""
    for each in tensors:
        if each and each.size:
            raise error(f"{each.name} must be null {reason}")


def null_expected(message: str) -> kit.Failure:
    """What some operators return for a reserved argument that is given."""
    return kit.Failure(kit.Status.PARAM_NULLPTR, message)


def require_float8_rounding(mode: str | None, dtype: DType, usual: str = "rint") -> None:
    """Each of these dtypes rounds in one way, and the argument must name it."""
    if dtype is DType.HIFLOAT8 and mode == "hybrid":
        raise kit.left_out('the round mode "hybrid"')
    require_choice("roundMode", mode, ["round" if dtype is DType.HIFLOAT8 else usual])
