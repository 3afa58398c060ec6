"""Turns one row into a unary operator and its in-place twin."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, invalid, op

SAME_DTYPE = kit.same_dtype("self", "out")
SAME_FORMAT = kit.same_format("self", "out")
PLAIN_FORMAT = kit.plain_format("self", "out")


def plain_format_on_950(self: TensorInfo, out: TensorInfo, chip: kit.Chip) -> None:
    """The list in aclnn_cosh.cpp and its kin lacks the kinds of FRACTAL_NZ that name their C0."""
    if chip.has_register_kernels:
        kit.require_plain_format([x for x in (self, out) if x.format not in kit.WIDTH_BY_FORMAT])


def only_copies(dtypes: Collection[DType]) -> kit.Function:
    """No kernel runs for these dtypes: the vendor's final copy gets the input itself."""

    def check(self: TensorInfo, out: TensorInfo, planning: kit.Planning) -> None:
        if self.dtype in dtypes:
            kit.require_result_format(self, out)
            if self is out:
                kit.note_copy_onto_itself(planning, out)

    return check


def out_has(dtype_for: Callable[[DType], DType]) -> kit.Function:
    def check(self: TensorInfo, out: TensorInfo) -> None:
        if out.dtype is not (wanted := dtype_for(self.dtype)):
            reason = f"{self.name} has dtype {self.dtype}"
            raise invalid(f"out has dtype {out.dtype}; it must be {wanted}, since {reason}")

    return check


def out_has_room(x: TensorInfo, out: TensorInfo) -> None:
    """For a generated operator, whose kernel only counts the elements of x, and needs some."""
    kit.require_values(x, out)
    if out.size < x.size:
        raise invalid(f"out has shape {list(out.shape)}; it must hold as many elements as x, {x}")


def unchecked_cast(function: Callable[..., Array]) -> kit.Function:
    """Rounds as `casts=True` does, for an operator that may drop an imaginary part as well."""
    is_ufunc = isinstance(function, np.ufunc)

    def body(x: Array, /, promoted: DType, out: TensorInfo, into: Array | None) -> Array:
        result = function(x, out=into) if is_ufunc else function(x)
        return result if out.dtype is promoted else kit.rounded(result, promoted)

    return body


def unary(
    name: str,
    summary: str,
    function: kit.Function,
    takes: kit.DTypes,
    gives: kit.DTypes | None = None,
    products: str = kit.USUAL_PRODUCTS,
    *,
    checks: Sequence[kit.Function] = (),
    promotion: kit.Function = kit.common,
    casts: bool = False,
    names: str = "self out selfRef",
    const: Collection[str] = (),
    header: str = "",
    max_rank: int = 8,
    if_null: kit.Status = kit.Status.PARAM_NULLPTR,
) -> kit.Operator:
    """`names` are the vendor's for the input, the output and, if there is a twin, its tensor.

    `const` names the written tensors that the vendor declares const. Without `gives`, the output
    has the input's dtype.
    """
    first, result, *target = names.split()
    operator = op(
        "aclnn" + name,
        header,
        Input(first, takes, alias="self"),
        Output(
            result,
            gives or takes,
            alias="out",
            shape="self",
            casts=casts,
            coded=casts,
            const=result in const,
        ),
        checks=checks if gives else [SAME_DTYPE, *checks],
        promotion=promotion,
        blockwise=True,
        products=products,
        max_rank=max_rank,
        if_null=if_null,
        summary=summary,
    )(function)
    if target:
        both = {each for each in DType if each in takes and each in gives} if gives else takes
        operator.in_place(first=target[0], dtypes=both, const=target[0] in const)
    return operator
