"""Checks that many operators share. Each passes over an optional argument that is null.

Most come in two forms: `same_dtype("x", "out")` is an entry of `checks=`, and
`require_same_dtype(x, out)` is for use inside a check of your own.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from aclnn_emu._base.dtypes import Category, DType, dtypes
from aclnn_emu._base.findings import Failure, unsupported
from aclnn_emu._base.products import Chip
from aclnn_emu._base.status import Status
from aclnn_emu._nn.conversion import number
from aclnn_emu._nn.infos import ScalarInfo, TensorInfo
from aclnn_emu._nn.layout import PRIVATE_FORMATS, Shape
from aclnn_emu._nn.parameters import invalid, refused, tiling_error
from aclnn_emu._nn.plans import NothingToDo, Planning
from aclnn_emu._nn.promotion import broadcast, can_cast
from aclnn_emu._nn.steps import Function, Step, given, step_of

NOT_ALLOWED = "the product is {family}; allowed: {products}"  # a message for `only_on`
CAST_ON_950 = dtypes("FLOAT8_E5M2 FLOAT8_E4M3FN")
_CAST_TO_FLOAT8 = dtypes("FLOAT FLOAT16 BF16")

Tensors = TensorInfo | Sequence[TensorInfo] | None
TensorsOrScalars = Tensors | ScalarInfo | Sequence[ScalarInfo]


def left_out(what: str) -> Failure:
    """For a documented mode that the emulator lacks."""
    return unsupported(what, Status.INNER_NULLPTR)


def _present(arguments: Sequence[TensorsOrScalars]) -> Iterator[Any]:
    for each in arguments:
        if isinstance(each, TensorInfo | ScalarInfo):
            yield each
        elif each is not None:
            yield from each


def _require_same(
    what: str, arguments: Sequence[TensorsOrScalars], field: Callable[[Any], object]
) -> None:
    present = list(_present(arguments))
    for each in present[1:]:
        if (value := field(each)) != (wanted := field(present[0])):
            first = present[0].name
            raise invalid(f"{each.name} has {what} {value}; it must be that of {first}, {wanted}")


def require_same_dtype(*arguments: TensorsOrScalars) -> None:
    _require_same("dtype", arguments, lambda each: each.dtype)


def require_same_shape(*tensors: Tensors) -> None:
    _require_same("shape", tensors, lambda each: list(each.shape))


def require_same_rank(*tensors: Tensors) -> None:
    _require_same("rank", tensors, lambda each: each.rank)


def require_same_format(*tensors: Tensors) -> None:
    _require_same("format", tensors, lambda each: each.format_name)


def require_plain_format(*tensors: Tensors) -> None:
    for each in _present(tensors):
        if each.format in PRIVATE_FORMATS:
            raise invalid(f"{each.name} has the private format {each.format_name}")


def require_not_empty(*tensors: Tensors) -> None:
    for each in _present(tensors):
        if not each.size:
            raise invalid(f"{each.name} is {each}; it cannot be empty")


def require_contiguous(*tensors: Tensors) -> None:
    for each in _present(tensors):
        if not each.is_contiguous:
            raise invalid(f"{each.name} has strides {list(each.strides)}; it must be contiguous")


def stop_if_empty(*tensors: Tensors) -> None:
    """For the operators that skip their remaining checks, and all work, on an empty tensor."""
    if any(not each.size for each in _present(tensors)):
        raise NothingToDo


def unless_empty(*tensors: TensorInfo | None) -> list[TensorInfo | None]:
    """Where an empty tensor stands for null, as torch_npu passes for some that it lacks."""
    return [each if each and each.size else None for each in tensors]


def stop_if_all_empty(*outputs: Tensors) -> None:
    """A card drops a kernel whose outputs are all empty, and the checks of its tiling with it."""
    if not any(each.size for each in _present(outputs)):
        raise NothingToDo


def require_values(x: TensorInfo, small_output: TensorInfo) -> None:
    """A generated phase 1 skips its tiling only if every output is empty: indv_executor.cpp."""
    if not x.size:
        stop_if_empty(small_output)
        raise tiling_error(f"{x.name} is {x}; it can be empty only if {small_output.name} is")


def note_read_as_dense(planning: Planning, *tensors: Tensors) -> None:
    """For the inputs of which a generated operator's definition asks for no dense copy."""
    for each in _present(tensors):
        if each.size and not each.is_contiguous:
            given = f"{each.name} has strides {list(each.strides)}"
            planning.refusal = f"{given}; it must be contiguous on {planning.chip.family}"


def read_as_dense(*names: str, on: str = "") -> Step:
    """`on` names the products, if it is not all."""

    def check(*tensors: Tensors, planning: Planning, chip: Chip) -> None:
        if not on or chip.family in on.split():
            note_read_as_dense(planning, *tensors)

    return given(check, *names)


def broadcast_shape(*arguments: TensorsOrScalars) -> Shape:
    """It passes over scalars."""
    tensors = [each for each in _present(arguments) if isinstance(each, TensorInfo)]
    result = broadcast(*(each.shape for each in tensors))
    if result is None:
        listed = " and ".join(f"{each.name} is {each}" for each in tensors)
        raise invalid(f"{listed}, which do not broadcast together")
    return result


def _by_names(function: Callable[..., object]) -> Callable[..., Step]:
    return lambda *names: given(function, *names)


same_dtype = _by_names(require_same_dtype)
same_shape = _by_names(require_same_shape)
same_rank = _by_names(require_same_rank)
same_format = _by_names(require_same_format)
plain_format = _by_names(require_plain_format)
not_empty = _by_names(require_not_empty)
done_if_empty = _by_names(stop_if_empty)
done_if_all_empty = _by_names(stop_if_all_empty)
broadcast_of = _by_names(broadcast_shape)  # serves as `shape=` too


def require_shape(tensor: TensorInfo | None, shape: Shape) -> None:
    if tensor and tensor.shape != shape:
        raise invalid(f"{tensor.name} has shape {list(tensor.shape)}; it must be {list(shape)}")


def require_room(out: TensorInfo, shape: Shape) -> None:
    """For a kernel that writes so many elements, whatever the shape of its output."""
    if out.size < (count := math.prod(shape)):
        raise invalid(f"{out.name} has shape {list(out.shape)}; it needs {count} elements")


def require_result_shape(
    out: TensorInfo | None, shape: Shape, error: Callable[[str], Failure] = refused
) -> None:
    """The check of the vendor's final copy, for which all shapes of one element are alike."""
    if out and out.shape != shape and not out.size == math.prod(shape) == 1:
        raise error(f"{out.name} has shape {list(out.shape)}; it must be {list(shape)}")


def require_result_dtype(out: TensorInfo | None, dtype: DType) -> None:
    """The check of the vendor's final copy, where no cast comes before it."""
    if out and out.size and out.dtype is not dtype:
        raise refused(f"{out.name} has dtype {out.dtype}; it must be {dtype}")


def require_result_format(source: TensorInfo | None, out: TensorInfo | None) -> None:
    """The check of the vendor's final copy, where the result has the format of an input."""
    if source and out and out.size and source.format_name not in ("ND", out.format_name):
        raise refused(
            f"{out.name} has format {out.format_name}; a card requires that of {source.name}, "
            f"{source.format_name}"
        )


keeps_format = _by_names(require_result_format)


def require_cast_kernel(out: TensorInfo, promoted: DType, chip: Chip) -> None:
    """The check of the cast before the vendor's final copy: cast.cpp."""
    if out.dtype in CAST_ON_950 and out.size and out.dtype is not promoted:
        if not chip.has_register_kernels:
            raise refused(f"{out.name} has dtype {out.dtype}, to which only the 950 casts a result")
        if promoted not in _CAST_TO_FLOAT8:
            raise refused(f"{out.name} has dtype {out.dtype}, to which no card casts {promoted}")


def out_is_not_cast(out: TensorInfo, promoted: DType) -> None:
    require_result_dtype(out, promoted)


def note_copy_onto_itself(planning: Planning, *tensors: Tensors) -> None:
    for each in _present(tensors):
        if each.size and each.is_contiguous:  # ViewCopy, in the vendor's contiguous.cpp
            planning.single_use_because = f"on a card its last step copies {each.name} onto itself"
            return


def copies_onto_itself(*names: str) -> Step:
    """The kernel writes these tensors in place, and the vendor's final copy follows all the same.

    If one of them is dense, the executor cannot repeat.
    """
    return given(note_copy_onto_itself, "planning", *names)


def require_castable(source: str, old: DType, target: str, new: DType) -> None:
    if not can_cast(old, new):
        raise invalid(f"the {old} of {source} cannot be cast to the {new} of {target}")


def _dtype_of(value: TensorInfo | ScalarInfo | DType) -> DType:
    return value if isinstance(value, DType) else value.dtype


def castable(source: str, target: str) -> Step:
    """Each names a tensor, a scalar, a dtype argument, or "promoted"."""

    def check(old: Any, new: Any, planning: Planning) -> None:
        if old is not None and new is not None:
            names = planning.name_of(source), planning.name_of(target)
            require_castable(names[0], _dtype_of(old), names[1], _dtype_of(new))

    return given(check, source, target)


def not_negative(name: str, *, when: str = "") -> Step:
    """Of a scalar, if the bool argument `when` is true or none is named."""

    def check(scalar: ScalarInfo, *conditions: bool) -> None:
        value = number(scalar).real
        if value < 0 and all(conditions):
            condition = f" when {when} is true" if when else ""
            raise invalid(f"{scalar.name} is {value}; it cannot be negative{condition}")

    return given(check, name, *when.split())


def promotes_to(allowed: Collection[DType]) -> Callable[[DType], None]:
    def check(promoted: DType) -> None:
        if promoted not in allowed:
            names = ", ".join(map(str, sorted(allowed)))
            raise invalid(f"the dtypes of the inputs combine to {promoted}; allowed: {names}")

    return check


def only_on(
    products: str,
    message: str = "it exists only on {products}, not on {family}",
    status: Status = Status.PARAM_INVALID,
) -> Callable[[Chip], None]:
    """For the operators whose phase 1 looks at the product."""
    families = products.split()

    def check(chip: Chip) -> None:
        if chip.family not in families:
            raise Failure(status, message.format(products=", ".join(families), family=chip.family))

    return check


def has_kernel(products: str) -> Callable[[Chip], None]:
    """For the operators that find out only when they look for their kernel."""
    message = "there is no kernel for {family}; there is for {products}"
    return only_on(products, message, Status.INNER_NULLPTR)


def in_tiling(*checks: Function) -> list[Step]:
    """The same checks, for an operator that leaves them to its kernel's tiling."""
    return _reported_as(Status.INNER_TILING_ERROR, checks)


def in_kernel(*checks: Function) -> list[Step]:
    """The same, where the vendor's phase 1 takes the tiling's refusal for a null result."""
    return _reported_as(Status.INNER_NULLPTR, checks)


def _reported_as(status: Status, checks: Sequence[Function]) -> list[Step]:
    def moved(step: Step) -> Step:
        def check(*arguments: Any, **keywords: Any) -> Any:
            try:
                return step.function(*arguments, **keywords)
            except Failure as failure:
                if failure.status != Status.PARAM_INVALID:
                    raise
                raise failure.with_status(status) from None

        return step._replace(function=check)

    return [moved(step_of(each)) for each in checks]


def common(combined: DType) -> DType:
    """The usual promotion: what the tensors and the promoting scalars combine to."""
    return combined


def in_float() -> DType:
    return DType.FLOAT


def int_to_float(combined: DType) -> DType:
    return DType.FLOAT if combined.category < Category.FLOATING else combined


def dtype_from(name: str) -> Step:
    """Computes in the dtype of a tensor, or in the one that an argument names."""
    return given(_dtype_of, name)
