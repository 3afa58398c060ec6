"""SwiGLU with clipped halves, over the rows that belong to a group of tokens."""

import math
from collections.abc import Callable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.activation.gated import RANKS, halved, halves, require_half, tiled_gate
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, invalid, op

_X = Input("x", kit.FLOATS, alias="self")
_GROUPS = kit.Indices("groupIndexOptional", {DType.INT64}, alias="counts", optional=True)
_WEIGHT = Input("weightOptional", {DType.FLOAT}, alias="weight", optional=True, promotes=False)
_SETTINGS = (kit.Value("dim"), *map(kit.Real, ("alpha", "limit", "bias")), kit.Bool("interleaved"))
_UNCLIPPED = -1
_SATURATED = 1e4  # stands in for the infinite gates that swiglu_group_grad_simt.h singles out
# By the size of an element. The page says 8192, for which the 950's tiling finds no room.
_MOST_GROUPS = {2: 4532, 4: 2264}


def grouped_rows(x: Array, dim: int, counts: Array | None) -> Array:
    """x as a matrix whose columns start at `dim`, without the rows beyond the last group."""
    rows = x.reshape(math.prod(x.shape[:dim]), -1)
    if counts is None:
        return rows
    if (total := sum(counts.tolist())) < 0:
        raise kit.device_error(f"groupIndexOptional sums to {total}; a count is at least 0")
    return rows[:total]


def _one_group(counts: Array | None) -> Array | None:
    """For the kernels that take a negative sum for 0, such as swiglu_group_base.h."""
    return None if counts is None else np.array([max(sum(counts.tolist()), 0)])


def _gradient(
    grad: Array,
    x: Array,
    rows: Array,
    masked: Callable[[Array, Array], Array],
    limit: float,
    alpha: float = 1,
    bias: float = 0,
    interleaved: bool = False,
    reach: float = math.inf,
) -> Array:
    """Of `curves.swiglu`, for the first rows of x; the others get 0.

    `masked` takes a gradient and the values that were clipped, and drops it beyond the limit.
    With a finite `reach`, SiLU and its slope take their limits at an infinite gate, and not NaN.
    """
    result = np.zeros((x.size // rows.shape[1], rows.shape[1]), x.dtype)
    of_gate, of_value = halves(result[: len(rows)], -1, interleaved)
    gate, value = halves(rows, -1, interleaved)
    grad, clipped = grad.reshape(len(result), -1)[: len(rows)], gate.clip(-reach, limit)
    slope = curves.swish_slope(np.minimum(clipped, reach), alpha)
    of_gate[:] = masked(grad * (slope * (value.clip(-limit, limit) + bias)), gate)
    of_value[:] = masked(grad * curves.swish(clipped, alpha), np.abs(value))
    return result.reshape(x.shape)


def _counts_are_a_vector(counts: TensorInfo | None) -> None:
    if counts and counts.rank != 1:
        raise invalid(f"{counts.name} is {counts}; it must have one dimension")


def _positive_limit(limit: float) -> None:
    if np.float32(limit) <= 0:
        raise invalid(f"limit is {limit}; it must be positive")


def _limits_of_950(
    self: TensorInfo,
    counts: TensorInfo | None,
    dim: int,
    limit: float,
    clampMode: int,
    out: TensorInfo,
    chip: kit.Chip,
) -> None:
    """They are those of clipped_swiglu_tiling_arch35.cpp; the A2's tiling has none of them."""
    if not chip.has_register_kernels:
        return
    _positive_limit(limit)
    if clampMode not in (0, 1):
        raise invalid(f"clampMode is {clampMode}; allowed: 0, 1")
    kit.require_not_empty(counts)
    if counts and counts.size > (most := _MOST_GROUPS[self.dtype.itemsize]):
        raise invalid(
            f"{counts.name} is {counts}; with {self.dtype} it has at most {most} elements"
        )
    kit.require_shape(out, halved(self, dim))


@op(
    "aclnnClippedSwigluV2",
    "",
    _X,
    _GROUPS,
    *_SETTINGS,
    kit.Value("clampMode"),
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("self", "out"),
        *tiled_gate("out", _counts_are_a_vector, _limits_of_950, kit.given(require_half, "out")),
        kit.read_as_dense("self", "counts", on=kit.BEFORE_950),
    ],
    max_rank=kit.ANY_RANK,
    products="950",
    masks="self",
    summary="aclnnClippedSwiglu; clampMode 1 clips after a plain SiLU, and adds no bias.",
)
def clipped_swiglu(
    self: Array,
    counts: Array | None,
    dim: int,
    alpha: float,
    limit: float,
    bias: float,
    interleaved: bool,
    clampMode: int,
) -> Array:
    """gate * sigmoid(alpha * gate) * (value + bias), both clipped. Ungrouped rows are skipped."""
    gate, value = halves(grouped_rows(self, dim, counts), -1, interleaved)
    if clampMode:
        return np.asarray(np.minimum(curves.swish(gate), limit) * value.clip(-limit, limit))
    return curves.swiglu(gate, value, limit, alpha, bias)


clipped_swiglu.variant(
    "aclnnClippedSwiglu",
    header="aclnn_clipped_swiglu.h",
    fixed={"clampMode": 0},
    products=kit.SINCE_A2,
    summary="",
)


@op(
    "aclnnClippedSwigluGrad",
    "",
    Input("gradY", kit.FLOATS),
    _X,
    _GROUPS,
    *_SETTINGS,
    Output("gradXOut", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("self", "gradY", "gradXOut"),
        *tiled_gate(
            "gradXOut",
            _positive_limit,
            lambda gradY, self, dim: kit.require_shape(gradY, halved(self, dim)),
            _counts_are_a_vector,
            kit.same_rank("self", "gradXOut"),
            lambda self, gradXOut: kit.require_room(gradXOut, self.shape),
        ),
        kit.read_as_dense("gradY", "self", "counts", on=kit.BEFORE_950),
    ],
    max_rank=kit.ANY_RANK,
    products=kit.SINCE_A2,
    masks="gradY self",
)
def clipped_swiglu_grad(
    gradY: Array,
    self: Array,
    counts: Array | None,
    dim: int,
    alpha: float,
    limit: float,
    bias: float,
    interleaved: bool,
) -> Array:
    """The gradient of aclnnClippedSwiglu; that of ungrouped rows is 0."""
    is_grouped = counts is not None and counts.size  # clipped_swiglu_grad_tiling.cpp
    rows = grouped_rows(self, dim, counts if is_grouped else None)

    def masked(grad: Array, x: Array) -> Array:
        return np.where(x <= limit, grad, 0)  # even an infinite one: clipped_swiglu_grad.h

    return _gradient(gradY, self, rows, masked, limit, alpha, bias, interleaved)


def _last_halved(self: TensorInfo) -> Shape:
    return halved(self, self.rank - 1)


def _one_weight_a_row(self: TensorInfo, weight: TensorInfo | None) -> None:
    if weight and weight.size != (rows := math.prod(self.shape[:-1])):
        raise invalid(f"{weight.name} is {weight}; it must have {rows} elements, one for each row")


def _forward_ranks(self: TensorInfo, weight: TensorInfo | None) -> None:
    for each in (self, weight):
        if each and each.rank not in RANKS:
            raise invalid(f"{each.name} is {each}; allowed ranks: 1 to 8")


def _forward_limit(clampLimit: float) -> float:
    if clampLimit != _UNCLIPPED and not clampLimit > 0:
        raise invalid(f"clampLimit is {clampLimit}; it must be positive, or -1 for none")
    return math.inf if clampLimit == _UNCLIPPED else clampLimit


@op(
    "aclnnSwigluGroup",
    "",
    _X,
    _WEIGHT,
    _GROUPS,
    kit.Real("clampLimit"),
    Output("out", kit.FLOATS, const=True, spare=True),
    checks=[
        kit.same_dtype("self", "out"),
        kit.done_if_empty("out"),
        *kit.in_tiling(
            _forward_ranks,
            _counts_are_a_vector,
            kit.not_empty("self", "counts"),
            lambda self, out: kit.require_shape(out, _last_halved(self)),
            _one_weight_a_row,
            kit.provide("limit", _forward_limit),
        ),
        kit.read_as_dense("self", "weight", "counts"),
    ],
    max_rank=kit.ANY_RANK,
    products="950",
    masks="self weight",
)
def swiglu_group(self: Array, weight: Array | None, counts: Array | None, limit: float) -> Array:
    """Clipped SwiGLU, times each row's weight. Ungrouped rows are skipped."""
    result = curves.swiglu(*halves(grouped_rows(self, -1, _one_group(counts))), limit)
    if weight is not None:
        result *= weight.reshape(-1, 1)[: len(result)]
    return result


def _weight_gradient_fits(
    weight: TensorInfo | None, y: TensorInfo | None, of_weight: TensorInfo | None
) -> None:
    if weight and not of_weight:
        raise kit.missing("gradWeightOutOptional")
    if (weight is None) != (y is None):
        raise invalid("weightOptional and yOriginOptional must both be given, or neither")
    if weight:
        kit.require_same_shape(weight, of_weight)


def _weight_is_seen(weight: TensorInfo | None) -> None:
    if weight and not weight.rank:  # swiglu_group_grad_regbase_tiling.cpp takes it for absent
        raise kit.refused(f"{weight.name} is {weight}; it needs at least one dimension")


def _backward_limit(self: TensorInfo, clampLimit: float) -> float:
    if not self.shape[-1]:
        raise invalid(f"x is {self}; its last size cannot be 0")
    if not clampLimit >= 0:
        raise invalid(f"clampLimit is {clampLimit}; it must be positive, or 0 for none")
    return clampLimit or math.inf


def swiglu_group_grad(
    gradY: Array,
    self: Array,
    weight: Array | None,
    y: Array | None,
    counts: Array | None,
    limit: float,
    reach: float = math.inf,
) -> tuple[Array | None, Array | None]:
    """The gradients of x and of the weights. Ungrouped rows of the first are 0."""
    if not self.size:
        return None, None
    of_weight = None
    if weight is not None and y is not None:
        of_weight = np.vecdot(gradY, y).reshape(weight.shape)
        gradY = gradY * weight.reshape(*gradY.shape[:-1], 1)
    rows = grouped_rows(self, -1, counts)

    def masked(grad: Array, x: Array) -> Array:
        return grad * (x < limit) if limit < math.inf else grad

    return _gradient(gradY, self, rows, masked, limit, reach=reach), of_weight


@op(
    "aclnnSwigluGroupGrad",
    "",
    Input("gradY", kit.FLOATS, ranks=(2, 3), shape=_last_halved),
    Input("x", kit.FLOATS, ranks=RANKS, alias="self"),
    _WEIGHT,
    Input("yOriginOptional", kit.FLOATS, shape="gradY", alias="y", optional=True),
    _GROUPS,
    kit.Real("clampLimit", "float"),
    Output("gradXOut", kit.FLOATS, shape="self"),
    Output("gradWeightOutOptional", {DType.FLOAT}, alias="of_weight", optional=True),
    checks=[
        _weight_gradient_fits,
        kit.provide("limit", _backward_limit),
        kit.same_dtype("gradY", "self", "y", "gradXOut"),
        _counts_are_a_vector,
        kit.not_empty("counts"),
        _one_weight_a_row,
        _weight_is_seen,
    ],
    max_rank=kit.ANY_RANK,
    products="950",
    masks="gradY self weight",
)
def _backward(
    gradY: Array,
    self: Array,
    weight: Array | None,
    y: Array | None,
    counts: Array | None,
    limit: float,
) -> tuple[Array | None, Array | None]:
    """The gradient of aclnnSwigluGroup; that of a weight is its row of gradY * yOrigin, summed."""
    of_x, of_weight = swiglu_group_grad(gradY, self, weight, y, None, limit, _SATURATED)
    if of_x is not None:
        # swiglu_group_grad_regbase.h multiplies ungrouped rows by 0, which keeps NaN. The sum drops
        # the sign of a zero, so that finite rows leave no trace.
        grouped = len(grouped_rows(self, -1, _one_group(counts)))
        ungrouped = of_x.reshape(-1, self.shape[-1])[grouped:]
        ungrouped[:] = ungrouped * 0 + 0
    return of_x, of_weight
