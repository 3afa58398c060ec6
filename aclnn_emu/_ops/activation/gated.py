"""Gated units: one half of a tensor, through an activation, times the other half."""

import math

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op

RANKS = range(1, 9)
_ALIGNMENT = 64
_LONGEST_ROW, _MOST_ROWS = 1024, 200_000  # of aclnnGeluMul and aclnnFatreluMul
_LOWEST_GATE = -13.15  # of the exact form in gelu_mul.h, so that -inf gives no NaN


def halved(self: TensorInfo, dim: int) -> Shape:
    shape = self.shape
    if shape[dim] % 2:
        raise invalid(f"{self.name} is {self}; its dimension {dim} must be even")
    return (*shape[:dim], shape[dim] // 2, *shape[dim + 1 :])


def _split_axis(self: TensorInfo, dim: int) -> int:
    if not self.rank:
        raise invalid(f"{self.name} is {self}; it needs at least one dimension")
    return kit.normal_axis("dim", dim, self.rank)


def tiled_gate(out: str, *checks: kit.Function) -> list[kit.Function]:
    """A generated operator leaves all but dtypes to its tiling, which an empty output skips."""
    first = kit.provide("dim", _split_axis), kit.not_empty("self")
    return [kit.done_if_empty(out), *kit.in_tiling(*first, *checks)]


def require_half(half: TensorInfo, self: TensorInfo, dim: int) -> None:
    """For the tilings that compare only the rank and the axis that is split."""
    shape = halved(self, dim)
    if half.rank != self.rank or half.shape[dim] != shape[dim]:
        kit.require_shape(half, shape)
    kit.require_room(half, shape)


def halves(x: Array, axis: int = -1, interleaved: bool = False) -> tuple[Array, Array]:
    """Views of the front and the back along an axis, or of its even and odd places."""
    before, middle = (slice(None),) * (axis % x.ndim), x.shape[axis] // 2
    if interleaved:
        return x[*before, ::2], x[*before, 1::2]
    return x[*before, :middle], x[*before, middle:]


def _halves_are_aligned(self: TensorInfo, dim: int, chip: kit.Chip) -> None:
    half = math.prod(halved(self, dim)[dim:]) * self.dtype.itemsize
    if half % _ALIGNMENT and not chip.has_split_cores:  # swi_glu_tiling.cpp
        given = f"{self.name} is {self}, so each half has runs of {half} bytes"
        raise kit.tiling_error(f"{given}; {chip.family} requires a multiple of {_ALIGNMENT}")


@op(
    "aclnnSwiGlu",
    "aclnn_swi_glu.h",
    Input("x", kit.FLOATS, alias="self"),
    kit.Value("dim"),
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("self", "out"),
        *tiled_gate(
            "out",
            lambda self, dim, out: kit.require_room(out, halved(self, dim)),
            _halves_are_aligned,
        ),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2_AND_310P,
    widens=False,
)
def swi_glu(self: Array, dim: int, into: Array | None) -> Array:
    """SiLU of the first half, times the second."""
    gate, value = halves(self, dim)
    out = kit.destination(into if into is not None and into.shape == gate.shape else None, gate)
    for index, result in kit.blocks(out):
        curves.silu_into(kit.widened(gate[index]), result)
        result *= kit.widened(value[index])
    return out


def _one_dtype_unless_empty(self: TensorInfo, out: TensorInfo, outGelu: TensorInfo) -> None:
    if self.size:
        kit.require_same_dtype(self, out, outGelu)


@op(
    "aclnnGeGluV3",
    "aclnn_geglu.h",
    Input("self", kit.FLOATS, ranks=RANKS),
    kit.Axis("dim"),
    kit.Value("approximate", choices=(0, 1)),
    kit.Bool("activateLeft"),
    Output("out", kit.FLOATS, shape=halved),
    Output("outGelu", kit.FLOATS, shape=halved),
    checks=[_one_dtype_unless_empty],
    products=kit.SINCE_A2_AND_310P,
    widens=False,
)
def ge_glu(
    self: Array, dim: int, approximate: int, activateLeft: bool, into: Array | None
) -> tuple[Array, Array]:
    """GELU of one half, times the other; and that GELU alone."""
    gate, value = halves(self, dim)[:: 1 if activateLeft else -1]
    gelu_into = curves.tanh_gelu_into if approximate else curves.exact_gelu_into
    out, activated = kit.destination(into, gate), kit.destination(None, gate)
    for index, result in kit.blocks(out):
        gelu_into(kit.widened(gate[index]), result)
        kit.assign(activated[index], result)
        result *= kit.widened(value[index])
    return out, activated


ge_glu.variant(
    "aclnnGeGlu", fixed={"activateLeft": False}, summary="aclnnGeGluV3 of the right half."
)


def _short_rows(self: TensorInfo, out: TensorInfo) -> None:
    rows = math.prod(self.shape[:-1])
    if self.rank < 2 or not 0 < self.shape[-1] <= _LONGEST_ROW or rows > _MOST_ROWS:
        allowed = f"2 or more dimensions, and up to {_MOST_ROWS} rows of 2 to {_LONGEST_ROW}"
        raise invalid(f"{self.name} is {self}; allowed: {allowed}")
    shape = halved(self, self.rank - 1)
    kit.stop_if_empty(self)
    kit.require_room(out, shape)


def _is_tanh_form(approximate: str | None) -> bool:
    if approximate not in (None, "none", "tanh"):
        raise invalid(f'approximateOptional is "{approximate}"; allowed: "none", "tanh"')
    return approximate == "tanh"


@op(
    "aclnnGeluMul",
    "",
    Input("input", kit.FLOATS, alias="self"),
    kit.Text("approximateOptional", "char *", alias="approximate"),
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("self", "out"),
        kit.done_if_empty("out"),
        *kit.in_tiling(kit.provide("approximate", _is_tanh_form), _short_rows),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
)
def gelu_mul(self: Array, approximate: bool) -> Array:
    """GELU of the first half of the last axis, times the second."""
    gate, value = halves(self)
    gate = gate if approximate else np.maximum(gate, _LOWEST_GATE)
    return np.asarray(curves.gelu(gate, approximate) * value)


def _one_threshold(threshold: TensorInfo) -> None:
    if threshold.size != 1:
        raise invalid(f"threshold is {threshold}; it must have one element")


@op(
    "aclnnFatreluMul",
    "",
    Input("input", kit.FLOATS, alias="self"),
    Input("threshold", kit.FLOATS),
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("self", "threshold", "out"),
        kit.done_if_empty("out"),
        *kit.in_tiling(_one_threshold, _short_rows),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.A2_AND_A3,
)
def fatrelu_mul(self: Array, threshold: Array) -> Array:
    """The first half of the last axis where it exceeds the threshold, times the second."""
    gate, value = halves(self)
    # The page keeps a gate that equals the threshold; op_kernel/fatrelu_mul.h does not.
    return np.asarray(np.where(gate > threshold.item(), gate, 0) * value)


@op(
    "aclnnGlu",
    "aclnn_glu.h",
    Input("self", kit.ALL_FLOATS, ranks=RANKS),
    kit.Axis("dim"),
    Output("out", kit.ALL_FLOATS, shape=halved, casts=True, const=True),
)
def glu(self: Array, dim: int, into: Array | None) -> Array:
    """The first half, times the sigmoid of the second."""
    value, gate = halves(self, dim)
    return np.multiply(value, curves.sigmoid(gate), out=into)


@op(
    "aclnnGluBackward",
    "aclnn_glu_backward.h",
    Input("gradOut", kit.ALL_FLOATS, shape=halved),
    Input("self", kit.ALL_FLOATS, ranks=RANKS),
    kit.Axis("dim"),
    Output("out", kit.ALL_FLOATS, shape="self", const=True),
    checks=[kit.same_dtype("self", "gradOut", "out")],
)
def glu_backward(gradOut: Array, self: Array, dim: int, promoted: DType, chip: kit.Chip) -> Array:
    """The gradient of aclnnGlu."""
    value, gate = halves(self, dim)
    share = curves.sigmoid(gate)
    if chip.has_register_kernels and promoted is not DType.DOUBLE:
        return np.concatenate([gradOut * share, (1 - share) * share * value * gradOut], dim)
    # Each step is a kernel of its own, and only FLOAT16 is widened: aclnn_glu_backward.cpp
    dtype = DType.FLOAT if promoted is DType.FLOAT16 else promoted
    share = kit.rounded(share, dtype)
    of_value = kit.rounded(gradOut * share, dtype)
    rest = kit.rounded(value - kit.rounded(value * share, dtype), dtype)
    return np.concatenate([of_value, rest * of_value], dim)


def _gradient_fits(
    yGrad: TensorInfo, self: TensorInfo, dim: int, out: TensorInfo, chip: kit.Chip
) -> None:
    """Only swi_glu_grad_tiling_regbase.cpp reads another shape than that of x."""
    require = kit.require_shape if chip.has_register_kernels else kit.require_room
    require(yGrad, halved(self, dim))
    kit.require_room(out, self.shape)


@op(
    "aclnnSwiGluGrad",
    "",
    Input("yGrad", kit.FLOATS),
    Input("x", kit.FLOATS, alias="self"),
    kit.Value("dim"),
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("self", "yGrad", "out"),
        *tiled_gate("out", _gradient_fits, _halves_are_aligned),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2_AND_310P,
)
def swi_glu_grad(yGrad: Array, self: Array, dim: int) -> Array:
    """The gradient of aclnnSwiGlu."""
    gate, value = halves(self, dim)
    yGrad = yGrad.ravel()[: gate.size].reshape(gate.shape)
    return np.concatenate(
        [yGrad * value * curves.swish_slope(gate), yGrad * curves.swish(gate)], dim
    )


def _form_has_kernel(self: TensorInfo, approximate: int, chip: kit.Chip) -> None:
    if self.size and not approximate and not chip.has_split_cores:
        raise kit.refused(f"approximate is 0; allowed on {chip.family}: 1")


@op(
    "aclnnGeGluV3Backward",
    "aclnn_geglu_backward.h",
    Input("gradOutput", kit.FLOATS, shape=halved),
    Input("self", kit.FLOATS, ranks=range(1, kit.ANY_RANK + 1)),
    Input("gelu", kit.FLOATS, shape=halved),
    kit.Axis("dim"),
    kit.Value("approximate", choices=(0, 1)),
    kit.Bool("activateLeft"),
    Output("gradInput", kit.FLOATS, shape="self"),
    checks=[kit.same_dtype("gradOutput", "self", "gelu", "gradInput"), _form_has_kernel],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2_AND_310P,
)
def ge_glu_backward(
    gradOutput: Array,
    self: Array,
    gelu: Array,
    dim: int,
    approximate: int,
    activateLeft: bool,
    promoted: DType,
) -> Array:
    """The gradient of aclnnGeGluV3."""
    order = 1 if activateLeft else -1
    gate, value = halves(self, dim)[::order]
    slope = curves.tanh_gelu_slope if approximate else curves.exact_gelu_slope
    of_gelu = gradOutput * value
    if promoted is DType.FLOAT16:  # where it may overflow: ge_glu_grad_v2_tanh_fp16.h
        of_gelu = kit.rounded(of_gelu, promoted)
    return np.concatenate([of_gelu * slope(gate), gradOutput * gelu][::order], dim)


ge_glu_backward.variant(
    "aclnnGeGluBackward", fixed={"activateLeft": False}, summary="The gradient of aclnnGeGlu."
)
