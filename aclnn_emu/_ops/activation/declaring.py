"""What the declarations of the elementwise activations have in common."""

import math
from collections.abc import Callable
from typing import Unpack

from aclnn_emu._ops import kit
from aclnn_emu._ops.binary.promotions import converted
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op

# Where the vendor's kernel file, such as relu.cpp, allocates the result in the format of self.
KEEPS_FORMAT = kit.keeps_format("self", "out")


# For an out that need only be castable to.
ANY_FRACTIONAL = kit.FRACTIONAL | kit.CAST_ON_950
ANY_NUMBER = kit.NUMBERS | kit.WIDE_UNSIGNED | kit.CAST_ON_950
ANY_REAL = ANY_NUMBER - kit.COMPLEX  # for a scalar that need only be castable to FLOAT


def as_950_holds(value: Array, promoted: DType, chip: kit.Chip) -> Array:
    """For the kernels that compute FLOAT16 without widening it, such as arch35/shrink.h."""
    is_narrow = chip.has_register_kernels and promoted is DType.FLOAT16
    return kit.rounded(value, promoted) if is_narrow else value


def as_float(name: str) -> kit.Step:
    """For a scalar that becomes a kernel's attribute. A complex one is then 0."""
    return kit.provide(name, kit.given(lambda scalar: converted(scalar, DType.FLOAT), name))


def not_negative_float(name: str, when: str = "") -> list[kit.Step]:
    """The vendor makes the scalar FLOAT before it looks at its sign."""
    return [as_float(name), kit.not_negative(name, when=when)]


def require_count(tensor: TensorInfo, shape: Shape) -> None:
    """For a tensor whose shape the vendor never reads: a kernel takes it as a run of elements."""
    if tensor.size != math.prod(shape):
        given = f"{tensor.name} has shape {list(tensor.shape)}"
        raise invalid(f"{given}; it must have as many elements as {list(shape)}")


def written_part(input: TensorInfo, out: TensorInfo, planning: kit.Planning) -> TensorInfo:
    """The tiling counts only the input. With `spare=`, the body could not run in blocks."""
    kit.stop_if_empty(out)
    if out.size > input.size and out.is_contiguous:
        view = input.shape, kit.row_major(input.shape), out.offset
        return planning.rebind(out.name, kit.Layout(*view, out.dtype, kit.ND, out.storage_shape))
    require_count(out, input.shape)
    return out


def real_scalar(name: str) -> kit.ScalarInput:
    return kit.ScalarInput(name, ANY_REAL)


def activation(
    name: str,
    allowed: kit.DTypes,
    *others: kit.Parameter,
    casts_to: kit.DTypes | None = None,
    const: bool = False,
    **options: Unpack[kit.Options],
) -> Callable[[kit.Function], kit.Operator]:
    """Takes self, the others, and an out of self's shape: of self's dtype, unless it is cast."""
    if not casts_to:
        options["checks"] = [kit.same_dtype("self", "out"), *options.get("checks", ())]
    options["blockwise"] = True
    out = Output("out", casts_to or allowed, shape="self", casts=bool(casts_to), const=const)
    return op(name, "", Input("self", allowed), *others, out, **options)
