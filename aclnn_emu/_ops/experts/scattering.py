"""A grouped product whose rows are weighted and added to their tokens."""

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.experts.groups import (
    ENDS,
    LIST_TYPE,
    groups_of,
    most_groups,
    read_grouped_rows,
    require_list,
)
from aclnn_emu._ops.experts.limits import ARGUMENTS, FLOAT, INT32, INT64, KERNEL
from aclnn_emu._ops.experts.operands import (
    Matrix,
    as_given,
    factor,
    must_be_null,
    require_fp4_sizes,
    require_nd,
    require_storage_rank,
    require_tile_storage,
    require_view_rank,
    with_axes_swapped,
)
from aclnn_emu._ops.experts.products import Arrays, Factors, Product, plan_product, result_shape
from aclnn_emu._ops.experts.schemes import E8M0, FLOAT8, PACKED, Scheme, dtypes_in, one_of
from aclnn_emu._ops.experts.words import require_own_dtype, warn_of_offsets
from aclnn_emu._ops.kit import Array, DType, TensorInfo, op

_E4M3, _E2M1 = "FLOAT8_E4M3FN", "FLOAT4_E2M1"
_LEAST_INT8_COLUMNS = 256
_DEEPEST_INT4 = 18432
_MIXED_STEP = 32  # of k and n, for FP8 by FP4
_PLAIN = ("scale", "bias", "offset", "token_scale", "numbers", "shared", "logits", "tokens")


def _scheme(x: str, weight: str, scale: str, bias: str = "BF16 null", **others: str) -> Scheme:
    token_scale = E8M0 if scale == E8M0 else "FLOAT null"
    return {
        "x": x,
        "weight": weight,
        "scale": scale,
        "bias": bias,
        "token_scale": token_scale,
    } | others


_INT8 = _scheme("INT8", "INT8", "FLOAT BF16", offset="FLOAT null")  # which it does not use
_INT4 = _scheme("INT8", "INT4", PACKED, "FLOAT", offset="FLOAT null")
_SMALL_FLOATS = [
    _scheme(FLOAT8, FLOAT8, E8M0),
    _scheme(_E2M1, _E2M1, E8M0),
    _scheme(_E4M3, _E2M1, E8M0),
    _scheme(_E4M3, _E4M3, "FLOAT BF16"),
]
_ON_950 = [_INT8, *_SMALL_FLOATS, _scheme("HIFLOAT8", "HIFLOAT8", "FLOAT BF16")]
_SCHEMES = [_INT4, *_ON_950]


def _oriented(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo,
    bias: TensorInfo | None,
    token_scale: TensorInfo | None,
    is_transposed: bool,
    is_tiled: bool,
    takes_words: bool,
    planning: kit.Planning,
) -> TensorInfo:
    """The weight as [e, k, n]."""
    is_950 = planning.chip.has_register_kernels
    if not (bias or is_tiled or is_950):
        raise kit.missing(planning.name_of("bias"))
    if not token_scale and (weight.dtype.bits == 4 or scale.dtype.bits == 8 or not is_tiled):
        raise kit.missing("pertokenScaleOptional")
    ARGUMENTS.rank(weight, 3)
    require_view_rank(weight, shows_tiles=False)
    if is_950 or not takes_words:
        require_own_dtype(weight)
    warn_of_offsets(weight, planning)
    if is_950:  # there the mode decides, and not the operator's name
        is_tiled = scale.dtype is not DType.FLOAT8_E8M0 or x.dtype.bits != weight.dtype.bits
    wanted = "FRACTAL_NZ" if is_tiled else "ND"
    message = f"{weight.name} has format {weight.format_name}; it must be {wanted}"
    ARGUMENTS.require(is_tiled == (weight.format == kit.FRACTAL_NZ), message)
    if not (is_tiled or is_950):
        message = f"{weight.name} has dtype INT4; its values must come in INT32, eight to each"
        ARGUMENTS.require(as_given(weight).dtype is DType.INT32, message)
        planning.note_rewritten(weight, "relabels it as INT4")
    elif not is_950:
        require_tile_storage(weight)
    elif is_tiled and weight.size and weight.dtype.bits == 4:
        require_storage_rank(weight)
    is_fit = is_950 or not weight.is_transposed
    ARGUMENTS.require(is_fit, f"{weight.name} cannot be a transposed view")
    if not is_transposed:
        return weight
    ARGUMENTS.require(is_950, f"{planning.name_of('is_transposed')} must be false before the 950")
    return with_axes_swapped(weight, planning)


def _oriented_scale(
    scale: TensorInfo, weight: TensorInfo, is_transposed: bool, planning: kit.Planning
) -> TensorInfo:
    """MX scales must lie as the weight does, but their view may show them either way."""
    if scale.rank != 4:
        return scale
    is_swapped = scale.strides[1:3] == (2, 2 * scale.shape[1])
    if is_swapped == (is_transposed or weight.is_transposed):
        return scale
    found = f"only one of {scale.name} and {weight.name} is transposed"
    message = f"{found}, so axis 1 of {scale.name} must be n, which is {weight.shape[2]}"
    ARGUMENTS.require(scale.shape[1] == weight.shape[2], message)
    return with_axes_swapped(scale, planning)


def _the_950_takes(
    x: TensorInfo, weight: TensorInfo, scale: TensorInfo, offset: TensorInfo | None
) -> None:
    """As in grouped_matmul_finalize_routing_950_checker.h and its twin for FP8 by FP4."""
    if not (ARGUMENTS.rank(x, 2)[0] and weight.shape[2]):
        raise kit.NothingToDo
    kit.require_not_empty(x, weight)
    ARGUMENTS.require(not x.is_transposed, f"{x.name} cannot be a transposed view")
    ARGUMENTS.require(not offset, "offsetOptional must be null on the 950")
    if x.dtype.bits != weight.dtype.bits:
        is_fit = weight.format == kit.FRACTAL_NZ and weight.is_transposed
        ARGUMENTS.require(is_fit, "FP8 by FP4 needs a transposed weight in FRACTAL_NZ")
        for size in weight.shape[1:]:
            ARGUMENTS.multiple(f"a size of {weight.name}", size, _MIXED_STEP)
    elif x.dtype.bits == 4:
        require_fp4_sizes(weight)
    elif scale.dtype in kit.FLOATS:
        ARGUMENTS.shape(scale, (weight.shape[0], 1, weight.shape[2]))


def _kernel_takes(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo,
    offset: TensorInfo | None,
    tokens: TensorInfo,
    shared: TensorInfo | None,
    tuning: kit.Shape | None,
    is_tiled: bool,
    chip: kit.Chip,
) -> None:
    if weight.dtype is not DType.INT8:
        ARGUMENTS.dtype(tokens, INT64, f"for a weight of {weight.dtype}")
    if chip.has_register_kernels:
        _the_950_takes(x, weight, scale, offset)
        if shared and scale.dtype in kit.FLOATS:
            KERNEL.require(shared.size, f"{shared.name} is {shared}; it cannot be empty")
        return
    kit.require_not_empty(x, weight, shared)
    KERNEL.require(not x.is_transposed, f"{x.name} cannot be a transposed view")
    is_int8 = weight.dtype is DType.INT8
    steps = (16, 32) if is_int8 else (64, 64 if is_tiled else 8)
    depth, columns = weight.shape[1:]
    message = f"{weight.name} is {weight}; k and n must be multiples of {steps[0]} and {steps[1]}"
    ARGUMENTS.require(not (depth % steps[0] or columns % steps[1]), message)
    ARGUMENTS.within("n", columns, _LEAST_INT8_COLUMNS if is_int8 else 65)
    ARGUMENTS.within("k", depth, 1 if is_int8 else 129)
    ARGUMENTS.shape(scale, (weight.shape[0], *[1] * (not is_int8), columns))
    if not is_int8:
        ARGUMENTS.dtype(scale, INT64, "for an INT4 weight")
        KERNEL.within("k, for an INT4 weight,", depth, 0, _DEEPEST_INT4)
    if tuning:
        ARGUMENTS.within("tuningConfigOptional[0]", tuning[0], 0, x.shape[0])


def _formats_fit(
    chip: kit.Chip, is_tiled: bool, x: TensorInfo, out: TensorInfo, *others: TensorInfo | None
) -> None:
    """Inputs are relabelled as ND before the check, but the WeightNz versions look at x first."""
    kit.require_plain_format(x, *others, out)
    if not chip.has_register_kernels:
        require_nd(x if is_tiled else None, out)


def _planned(
    x: TensorInfo,
    weight: TensorInfo,
    scale: TensorInfo,
    bias: TensorInfo | None,
    offset: TensorInfo | None,
    token_scale: TensorInfo | None,
    numbers: TensorInfo,
    shared: TensorInfo | None,
    logits: TensorInfo,
    tokens: TensorInfo,
    first_shared: int,
    out: TensorInfo,
    chip: kit.Chip,
) -> Product:
    (rows, _), (count, columns) = ARGUMENTS.rank(x, 2), ARGUMENTS.rank(out, 2)
    product = plan_product(x, weight, Factors(bias, scale, offset, token_scale=token_scale))
    ARGUMENTS.shape(out, (count, result_shape(x, weight)[1]))
    require_list(numbers, ENDS, product.experts, most=most_groups(chip))
    for each in logits, tokens, None if product.block else token_scale:
        ARGUMENTS.shape(each, (rows,))
    shared_rows = ARGUMENTS.rank(shared, 2)[0] if shared else 0
    ARGUMENTS.shape(shared, (min(shared_rows, count), columns))
    ARGUMENTS.within("sharedInputOffset", first_shared, 0, count - shared_rows)
    if x.dtype.bits == weight.dtype.bits or not chip.has_register_kernels:
        limits = KERNEL if chip.has_register_kernels else ARGUMENTS
        limits.within(f"the number of rows of {out.name}", count, 0, rows)
    return product


def _parameters(before_950: list[Scheme], on_950: list[Scheme], suffix: str) -> list[kit.Parameter]:
    """The versions for FRACTAL_NZ, whose weight is const, leave the suffix off most names."""

    def dtypes(alias: str) -> kit.DTypes:
        return {"*": dtypes_in(before_950, alias), "950": dtypes_in(on_950 or before_950, alias)}

    return [
        Matrix("x1", dtypes("x"), alias="x"),
        Matrix("x2", dtypes("weight"), const=not suffix, alias="weight"),
        factor("scale" + suffix, dtypes("scale"), "scale", optional=False),
        factor("bias" + suffix, dtypes("bias"), "bias"),
        factor("offsetOptional", FLOAT, "offset"),
        factor("antiquantScaleOptional", None, "antiquant_scale"),
        factor("antiquantOffsetOptional", None, "antiquant_offset"),
        factor("pertokenScaleOptional", dtypes("token_scale"), "token_scale"),
        kit.Indices("groupList" + suffix, INT64, alias="numbers"),
        factor("sharedInput" + suffix, kit.dtypes("BF16"), "shared"),
        kit.Input("logit" + suffix, FLOAT, alias="logits"),
        kit.Indices("rowIndex" + suffix, INT64 if suffix else INT32 | INT64, alias="tokens"),
        kit.Value("dtype", choices=[0]),
        kit.Real("sharedInputWeight", "float"),
        kit.Value("sharedInputOffset", alias="first_shared"),
        kit.Bool("transposeX1", choices=[False]),
        kit.Bool("transposeX2", alias="is_transposed"),
        LIST_TYPE,
        kit.Ints("tuningConfigOptional", optional=True, alias="tuning"),  # only for speed
        kit.Output("out", FLOAT),
    ]


@op(
    "aclnnGroupedMatmulFinalizeRoutingV3",
    "",
    *_parameters([_INT4], _SMALL_FLOATS, "Optional"),
    promotion=kit.in_float,
    checks=[
        must_be_null("antiquant_scale", "antiquant_offset", strictly=True),
        kit.provide("weight", _oriented),
        one_of(_SCHEMES),
        kit.given(_formats_fit, "chip", "is_tiled", "x", "out", *_PLAIN),
        _kernel_takes,
        kit.provide("scale", _oriented_scale),
        kit.provide("product", _planned),
    ],
    fixed={"is_tiled": False, "takes_words": True},
    widens=False,
    products=kit.SINCE_A2,
)
def grouped_finalize(
    x: kit.Matrices,
    x_info: TensorInfo,
    weight: kit.Matrices,
    weight_info: TensorInfo,
    scale: Array,
    bias: Array | None,
    offset: Array | None,
    token_scale: Array | None,
    token_scale_info: TensorInfo | None,
    numbers: Array,
    shared: Array | None,
    logits: Array,
    logits_info: TensorInfo,
    tokens: Array,
    tokens_info: TensorInfo,
    sharedInputWeight: float,
    first_shared: int,
    kind: int,
    out: TensorInfo,
    product: Product,
    launch: kit.Launch,
) -> Array:
    """A quantised grouped product, whose weighted rows are added to those of a shared expert."""
    groups = groups_of(numbers, kind, x.shape[0])
    read_grouped_rows(launch, groups, x_info, token_scale_info, logits_info, tokens_info)
    # FP8 by FP4 drops the rows of negative tokens: gmm_fr_weight_quant_vec_compute.h
    drops = product.block and x_info.dtype.bits != weight_info.dtype.bits
    used = tokens[: groups[-1][1].stop]
    kit.checked(tokens_info.name, np.maximum(used, 0) if drops else used, out.shape[0])
    total = np.zeros(out.shape, np.float32)
    if shared is not None:
        total[first_shared:][: len(shared)] = kit.widened(shared) * sharedInputWeight
    own = Factors[Arrays](bias, scale, offset, token_scale=token_scale)
    for (_, rows), values in zip(
        groups, product.by_group(x.whole(), weight, own, groups), strict=True
    ):
        for token, row in zip(tokens[rows], values * logits[rows, None], strict=True):
            if token >= 0:
                total[token] += row
    return total


_BEFORE_V2 = dict.fromkeys(("offset", "antiquant_scale", "antiquant_offset", "tuning"))
grouped_finalize.variant(
    "aclnnGroupedMatmulFinalizeRoutingV2",
    header="aclnn_grouped_matmul_finalize_routing_v2.h",
    parameters=_parameters([_INT4], [], "Optional"),
    fixed={"tuning": None},
    products=kit.A2_AND_A3,
).variant(
    "aclnnGroupedMatmulFinalizeRouting",
    Matrix("x", kit.dtypes("INT8")),
    Matrix("w", kit.dtypes("INT4"), const=False, alias="weight"),
    kit.Bool("transposeX", choices=[False], alias="transposeX1"),
    kit.Bool("transposeW", alias="is_transposed"),
    kit.Output("y", FLOAT, alias="out"),
    header="aclnn_grouped_matmul_finalize_routing.h",
    fixed=_BEFORE_V2,
)
grouped_finalize.variant(
    "aclnnGroupedMatmulFinalizeRoutingWeightNzV2",
    header="aclnn_grouped_matmul_finalize_routing_weight_nz_v2.h",
    parameters=_parameters([_INT8, _INT4], _ON_950, ""),
    fixed={"is_tiled": True},
).variant(
    "aclnnGroupedMatmulFinalizeRoutingWeightNz",
    header="aclnn_grouped_matmul_finalize_routing_weight_nz.h",
    parameters=_parameters([_INT8, _INT4], [], ""),
    fixed=_BEFORE_V2 | {"takes_words": False},
    products=kit.A2_AND_A3,
)
