"""Groups along the summed axis, as in the gradients of the experts' weights and biases."""

from collections.abc import Iterator

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts import grouped_factors, schemes
from aclnn_emu._ops.experts.groups import (
    COUNTS,
    ENDS,
    GROUP_LIST,
    LIST_TYPE,
    MOST_GROUPS,
    Groups,
    groups_of,
    read_grouped_rows,
    require_list,
)
from aclnn_emu._ops.experts.limits import ARGUMENTS, FLOAT, KERNEL
from aclnn_emu._ops.experts.operands import Matrix, factor, require_lying_alike, require_nd
from aclnn_emu._ops.experts.products import WIDE_BLOCK, Factors, Product, blocks_of, result_shape
from aclnn_emu._ops.kit import Array, DType, Input, TensorInfo, op
from aclnn_emu._ops.microscaling.scales import BLOCK
from aclnn_emu._ops.results import written_by_kernel

_MOST_BIASES = 2048


def plan_sums(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo | None,
    token_scale: TensorInfo | None,
    count: int,
) -> Product:
    """For x of [m, k] and a weight of [k, n], with `count` groups along k."""
    (rows, depth), columns = ARGUMENTS.rank(x, 2), ARGUMENTS.rank(weight, 2)[1]
    message = f"{x.name} has strides {list(x.strides)}; it must be a transposed view"
    ARGUMENTS.require(x.strides == (1, rows) or not rows, message)
    product = Product(count, True, False, False)
    # Each group starts a block of its own, so there is room for one more for each.
    pairs, wide = depth // (2 * BLOCK) + count, depth // WIDE_BLOCK + count
    if scale and scale.dtype is DType.FLOAT8_E8M0:
        ARGUMENTS.shape(scale, (pairs, columns, 2))
        ARGUMENTS.shape(token_scale, (rows, pairs, 2))
        return product._replace(block=BLOCK)
    in_blocks = (wide, blocks_of(columns, WIDE_BLOCK)), (rows, wide)
    if scale and token_scale and (scale.shape, token_scale.shape) == in_blocks:
        # Scales for tokens may have these shapes too, but are not transposed.
        is_by_token = 1 < rows == count == wide and not token_scale.is_transposed
        if not is_by_token:
            return product._replace(block=WIDE_BLOCK)
    ARGUMENTS.shape(scale, (count, columns), (count, 1), (count,))
    ARGUMENTS.shape(token_scale, (count, rows), (count, 1), (count,))
    return product._replace(scales_x_by_expert=bool(token_scale and token_scale.size == count))


def sums_by_group(
    x: Array,
    weight: Array,
    scale: Array | None,
    token_scale: Array | None,
    groups: Groups,
    product: Product,
) -> Iterator[Array]:
    step = 2 * BLOCK if product.block == BLOCK else WIDE_BLOCK
    for number, span in groups:
        if span.start == span.stop:
            yield np.zeros((len(x), weight.shape[1]), np.float32)
            continue
        if product.block and scale is not None and token_scale is not None:
            first = span.start // step + number
            own = slice(first, first + blocks_of(span.stop - span.start, step))
            scales = scale[own], token_scale[:, own]
        else:
            scales = product.of(scale, number), product.of(token_scale, number)
        factors = Factors(scale=scales[0], token_scale=scales[1])
        yield product.multiply(x[:, span], kit.Matrices(weight[span]), factors)


def _accumulation_fits(
    x: TensorInfo, weight: TensorInfo, numbers: TensorInfo, yRef: TensorInfo, chip: kit.Chip
) -> None:
    (depth, rows), columns = ARGUMENTS.rank(x, 2), ARGUMENTS.rank(weight, 2)[1]
    ARGUMENTS.shape(weight, (depth, columns))
    ARGUMENTS.rank(numbers, 1)
    if yRef.size != numbers.size * rows * columns:
        ARGUMENTS.shape(yRef, (numbers.size, rows, columns))
    if chip.has_register_kernels:
        ARGUMENTS.shape(yRef, (numbers.size, *ARGUMENTS.rank(yRef, 3)[1:]))
        if x.size and weight.size:  # grouped_matmul_add_no_quant_tiling.cpp
            KERNEL.within(f"the length of {numbers.name}", numbers.size, 1, MOST_GROUPS)


_TOTAL = kit.InOut("yRef", FLOAT, any_shape=True, formats="ND NCL")


@op(
    "aclnnGroupedMatmulAddV2",
    "",
    Input("x", kit.FLOATS - FLOAT, formats="ND"),
    Input("weight", kit.FLOATS - FLOAT, formats="ND"),
    GROUP_LIST,
    _TOTAL,
    kit.Bool("transposeX", choices=[True]),
    kit.Bool("transposeWeight", choices=[False]),
    kit.Value("groupType", choices=[2]),
    LIST_TYPE,
    promotion=kit.in_float,
    checks=[
        kit.given(require_nd, "numbers"),
        kit.same_dtype("x", "weight"),
        _accumulation_fits,
        kit.done_if_empty("x", "weight", "yRef"),
        kit.given(written_by_kernel, "yRef", "planning"),
    ],
    products=kit.SINCE_A2,
)
def accumulate(
    x: Array,
    x_info: TensorInfo,
    weight: Array,
    weight_info: TensorInfo,
    numbers: Array,
    yRef: Array,
    kind: int,
    launch: kit.Launch,
) -> Array:
    """Adds, for each group of rows, the transpose of x times weight."""
    groups = groups_of(numbers, kind, len(x))
    read_grouped_rows(launch, groups, x_info, weight_info)
    sums = np.stack([x[rows].T @ weight[rows] for _, rows in groups])
    return np.asarray(yRef + sums.reshape(yRef.shape))


accumulate.variant(
    "aclnnGroupedMatmulAdd", header="aclnn_grouped_matmul_add.h", fixed={"kind": ENDS}
)


def _done_without_result(x: TensorInfo, weight: TensorInfo) -> None:
    if 0 in (*x.shape[:1], *weight.shape[1:2]):
        raise kit.NothingToDo


def _quantized_accumulation(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo,
    token_scale: TensorInfo,
    numbers: TensorInfo,
    yRef: TensorInfo,
) -> Product:
    require_list(numbers, ENDS, numbers.size)
    ARGUMENTS.require(not weight.is_only_transposed, f"{weight.name} cannot be a transposed view")
    product = plan_sums(x, weight, scale, token_scale, numbers.size)
    ARGUMENTS.shape(yRef, (numbers.size, *result_shape(x, weight)))
    if product.block == BLOCK:
        require_lying_alike(token_scale, x)
        require_lying_alike(scale, weight)
        return product
    # Unlike aclnnGroupedMatmulV5, it has no scales for tokens or for blocks of 128.
    ARGUMENTS.shape(token_scale, (numbers.size,), (numbers.size, 1))
    ARGUMENTS.shape(scale, (numbers.size, weight.shape[1]), (numbers.size, 1), (numbers.size,))
    return product._replace(block=0)


_SCHEMES = [
    {"x": dtypes, "weight": dtypes, "scale": scale, "token_scale": scale}
    for dtypes, scale in (("HIFLOAT8", "FLOAT"), (schemes.FLOAT8, schemes.E8M0))
]
_ELEMENTS, _SCALES = (schemes.dtypes_in(_SCHEMES, each) for each in ("x", "scale"))


@op(
    "aclnnQuantGroupedMatmulInplaceAdd",
    "",
    Matrix("x1", _ELEMENTS, formats="ND", alias="x"),
    Matrix("x2", _ELEMENTS, formats="ND", alias="weight"),
    factor("scale1Optional", _SCALES, "token_scale", optional=False, formats="ND NCL"),
    factor("scale2", _SCALES, "scale", optional=False, formats="ND NCL"),
    GROUP_LIST,
    _TOTAL,
    LIST_TYPE,
    kit.Value("groupSize", choices=[0]),
    promotion=kit.in_float,
    checks=[
        _done_without_result,
        kit.given(require_nd, "numbers"),
        schemes.one_of(_SCHEMES),
        kit.provide("product", _quantized_accumulation),
        kit.given(written_by_kernel, "yRef", "planning"),
    ],
    products="950",
)
def accumulate_quantized(
    x: kit.Matrices,
    weight: kit.Matrices,
    token_scale: Array,
    scale: Array,
    numbers: Array,
    yRef: Array,
    kind: int,
    product: Product,
) -> Array:
    """Adds, for each group along k, the product of FP8 operands."""
    groups = groups_of(numbers, kind, weight.shape[0])
    scales: tuple[Array, Array | None] = scale, token_scale
    if not product.block and scale.size == len(groups):  # kernel_qgmm_inplace_add_fixpipe_dequant.h
        scales = grouped_factors.cube_scales(scale, token_scale), None
    sums = sums_by_group(x.whole(), weight.whole(), *scales, groups, product)
    return np.add(yRef, list(sums))


def _biases_fit(x: TensorInfo, numbers: TensorInfo | None, out: TensorInfo) -> None:
    shape = ARGUMENTS.rank(x, 2 if numbers else 3)
    if numbers:
        (count,) = ARGUMENTS.rank(numbers, 1)
        ARGUMENTS.within(f"the length of {numbers.name}", count, 0, _MOST_BIASES)
    ARGUMENTS.shape(out, (numbers.size if numbers else shape[0], shape[-1]))


@op(
    "aclnnGroupedBiasAddGradV2",
    "aclnn_grouped_bias_add_grad.h",
    Input("gradY", kit.FLOATS, alias="x"),
    kit.Indices("groupIdxOptional", optional=True, alias="numbers"),
    kit.Value("groupIdxType", choices=(ENDS, COUNTS), alias="kind"),
    kit.Output("out", kit.FLOATS),
    checks=[kit.same_dtype("x", "out"), _biases_fit, kit.done_if_empty("x")],
    products=kit.SINCE_A2,
)
def sum_groups(
    x: Array, x_info: TensorInfo, numbers: Array | None, kind: int, launch: kit.Launch
) -> Array:
    """The sum of the rows of each group."""
    if numbers is None:
        return np.asarray(x.sum(1, np.float64))
    groups = groups_of(numbers, kind, len(x), name="groupIdxOptional")
    read_grouped_rows(launch, groups, x_info)
    return np.stack([x[rows].sum(0, np.float64) for _, rows in groups])


sum_groups.variant("aclnnGroupedBiasAddGrad", fixed={"kind": ENDS})
