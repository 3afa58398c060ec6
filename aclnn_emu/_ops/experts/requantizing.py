"""A grouped product whose result is activated and quantised for the next one."""

from collections.abc import Iterable

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.activation import curves
from aclnn_emu._ops.experts.groups import (
    ENDS,
    GROUP_LIST,
    LIST_TYPE,
    groups_of,
    most_groups,
    read_grouped_rows,
    require_list,
)
from aclnn_emu._ops.experts.limits import ARGUMENTS, FLOAT, require_copyable
from aclnn_emu._ops.experts.operands import (
    Matrix,
    MatrixList,
    Tensors,
    as_given,
    factor,
    factors,
    listed,
    must_be_null,
    placeholders_as_null,
    require_lying_alike,
    require_tile_storage,
    require_upright,
    require_view_rank,
)
from aclnn_emu._ops.experts.products import (
    ACTIVATIONS,
    Arrays,
    Factors,
    Product,
    Weights,
    plan_product,
    result_shape,
)
from aclnn_emu._ops.experts.schemes import (
    E8M0,
    FLOAT4,
    FLOAT8,
    HALVES,
    PACKED,
    Scheme,
    dtypes_in,
    one_of,
)
from aclnn_emu._ops.experts.swiglu_faults import (
    note_lost_tiles,
    warn_of_int4,
    warn_of_listed_bias,
    warn_of_scales,
)
from aclnn_emu._ops.experts.swiglu_limits import kernel_takes, swiglu_fits
from aclnn_emu._ops.kit import Array, DType, Output, TensorInfo, Value, op
from aclnn_emu._ops.microscaling import scales
from aclnn_emu._ops.microscaling.scales import Recipe
from aclnn_emu._ops.quantization import casts

_BY_CHANNEL, _BY_GROUP, _MICROSCALED = range(3)  # the values of dequantMode


def _scheme(x: str, weight: str, scale: str, out: str, **others: str) -> Scheme:
    own = E8M0 if scale == E8M0 else "FLOAT"
    named = {"x": x, "weight": weight, "scale": scale, "token_scale": own}
    return named | {"out": out, "scales": own} | others


_BY_TOKEN = _scheme("INT8", "INT8", f"FLOAT {HALVES}", "INT8")
_SHIFTED = _scheme("INT8", "INT4", PACKED, "INT8", bias="FLOAT")
_BEFORE_950 = [_BY_TOKEN, _SHIFTED, _scheme("INT4", "INT4", PACKED, "INT8", smooth="FLOAT null")]
_ON_950 = [
    _BY_TOKEN,
    _scheme(FLOAT8, FLOAT8, "FLOAT BF16", FLOAT8),
    _scheme("HIFLOAT8", "HIFLOAT8", "FLOAT BF16", "HIFLOAT8"),
    _scheme(FLOAT8, FLOAT8, E8M0, FLOAT8),
    _scheme("FLOAT8_E4M3FN", "FLOAT4_E2M1", E8M0, "FLOAT8_E4M3FN"),
    _scheme(FLOAT4, FLOAT4, E8M0, f"{FLOAT8} {FLOAT4}"),
]


def _dtypes(alias: str) -> kit.DTypes:
    return {"*": dtypes_in(_BEFORE_950, alias), "950": dtypes_in(_ON_950, alias)}


def _planned(
    x: TensorInfo,
    weight: Tensors,
    scale: Tensors,
    bias: Tensors,
    token_scale: TensorInfo,
    numbers: TensorInfo,
    out: TensorInfo,
    scales_out: TensorInfo,
    parts: int,
    chip: kit.Chip,
) -> Product:
    """The result has `parts` times fewer columns than the product."""
    kit.require_plain_format(x, out)
    product = plan_product(x, weight, Factors(bias, scale, token_scale=token_scale))
    (rows, depth), columns = ARGUMENTS.rank(x, 2), result_shape(x, weight)[1]
    ARGUMENTS.within("k", depth, 1)
    is_fit = not columns % (parts * 8 // out.dtype.bits)
    ARGUMENTS.require(is_fit, f"the weight has {columns} columns, which do not suit {out.name}")
    ARGUMENTS.shape(out, (rows, columns // parts))
    is_microscaled = product.block == scales.BLOCK
    ARGUMENTS.shape(scales_out, scales.scale_shape(out.shape) if is_microscaled else (rows,))
    if not is_microscaled:
        ARGUMENTS.shape(token_scale, (rows,))
    if chip.has_register_kernels:
        kit.require_plain_format(scale, token_scale, numbers, scales_out)
        require_upright(x)
    least = 0 if is_microscaled else 1
    if (is_microscaled and product.experts) or numbers.shape != (0,):
        require_list(numbers, ENDS, product.experts, least, most_groups(chip))
    if is_microscaled:
        require_lying_alike(token_scale, x)
        for pair in zip(listed(scale), listed(weight), strict=True):
            require_lying_alike(*pair)
    return product


def _intermediate(
    dequantMode: int,
    dequantDtype: int,
    quantMode: int,
    weight: Tensors,
    scale: Tensors,
    product: Product,
    chip: kit.Chip,
) -> DType:
    """The dtype in which the activation's result reaches the quantisation."""
    is_grouped = listed(scale)[0].rank == listed(weight)[0].rank
    mode = _MICROSCALED if product.block else _BY_GROUP if is_grouped else _BY_CHANNEL
    if chip.has_register_kernels or listed(weight)[0].dtype is not DType.INT8:
        ARGUMENTS.within("dequantMode, for this weightScale,", dequantMode, mode, mode)
    if not chip.has_register_kernels:
        return DType.FLOAT  # there, the page says that the other two are not supported yet
    ARGUMENTS.within("quantMode, for this weightScale,", quantMode, mode, mode)
    allowed = [DType.FLOAT] if product.block else sorted(kit.FLOATS)
    names = ", ".join(f"{each.value} ({each})" for each in allowed)
    ARGUMENTS.require(dequantDtype in allowed, f"dequantDtype is {dequantDtype}; allowed: {names}")
    return DType(dequantDtype)


def _in_blocks(parts: Iterable[Array], recipe: Recipe) -> tuple[Array, Array]:
    """The kernels quantise BF16: block_epilogue_swiglu_mx_quant.h and its kin."""
    return scales.quantized(kit.rounded(np.concatenate(list(parts)), DType.BF16), recipe)


def _by_token(parts: Iterable[Array], dtype: DType, last_float: DType) -> tuple[Array, Array]:
    def rounding(values: Array) -> Array:
        return np.asarray(np.rint(kit.rounded(values, last_float)))

    elements, steps = casts.dynamic(np.concatenate(list(parts)), dtype, rounding=rounding)
    if dtype in casts.FLOAT8:  # block_epilogue_pertoken_quant.h divides 0 by 0, and keeps NaN
        elements[steps == 0] = np.nan
    return elements, steps


def _last_float(weight: Tensors) -> DType:
    """The first version, and INT4, round twice: grouped_matmul_swiglu_quant_utils_kernel.h."""
    is_twice = isinstance(weight, TensorInfo) or bool(weight and weight[0].dtype is DType.INT4)
    return DType.FLOAT16 if is_twice else DType.FLOAT


def _bias_for_int4(bias: Tensors, weight: Tensors, planning: kit.Planning) -> Tensors:
    """Before the 950, phase 1 lets any other pass."""
    has_int8 = any(each.dtype is DType.INT8 for each in listed(weight))
    if not (bias and has_int8) or planning.chip.has_register_kernels:
        return bias
    message = "is ignored with an INT8 weight; a card promises nothing unless it is 0"
    planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{planning.name_of('bias')} {message}")
    return None


def _no_list_for_int4(x: TensorInfo, bias: Tensors) -> None:
    """Here gmm_dsq_base.h does not take a placeholder for null."""
    is_fit = bias is None or x.dtype is not DType.INT4
    ARGUMENTS.require(is_fit, "weightAssistMatrix is a list; for an INT4 x it must be null")


def _no_bias(reserved: TensorInfo | None, planning: kit.Planning) -> None:
    """gmm_dsq_base.h does not look at it."""
    if reserved and planning.chip.has_register_kernels:
        raise kit.invalid(f"{reserved.name} is {reserved}; it must be null")
    if reserved and reserved.size:
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{reserved.name} is reserved, and ignored")


_PLANNED = kit.provide("product", kit.given(_planned, scales_out="scales"))
_SWIGLU_CHECKS: list[kit.Function] = [
    placeholders_as_null("weight", "scale", "bias"),
    kit.provide("bias", _bias_for_int4),
    one_of([*_BEFORE_950, *_ON_950]),
    _PLANNED,
    swiglu_fits,
    kit.provide("last_float", _last_float),
]
_DONE_IF_EMPTY = kit.done_if_empty("out", "numbers")
_X = Matrix("x", _dtypes("x"))
_X_SCALE = factor("xScale", _dtypes("token_scale"), "token_scale", optional=False)
_RESULTS = (
    Output("output", _dtypes("out"), coded=True, spare=True, alias="out"),
    Output("outputScale", _dtypes("scales"), coded=True, spare=True, alias="scales"),
)


@op(
    "aclnnGroupedMatmulSwigluQuantV2",
    "",
    _X,
    MatrixList("weight", _dtypes("weight")),
    factors("weightScale", _dtypes("scale"), "scale", optional=False),
    factors("weightAssistMatrix", FLOAT, "bias"),
    factor("bias", None, "reserved"),
    _X_SCALE,
    factor("smoothScale", FLOAT, "smooth"),
    GROUP_LIST,
    Value("dequantMode"),
    Value("dequantDtype"),
    Value("quantMode"),
    LIST_TYPE,
    kit.Ints("tuningConfigOptional", optional=True, alias="tuning"),  # it changes only the speed
    *_RESULTS,
    Output("outputOffset", optional=True),
    promotion=kit.in_float,
    checks=[
        _no_bias,
        _no_list_for_int4,
        *_SWIGLU_CHECKS,
        kit.provide("intermediate", _intermediate),
        _DONE_IF_EMPTY,
        kernel_takes,
        warn_of_int4,
        warn_of_scales,
    ],
    fixed={"outputOffset": None, "parts": 2, "names_tiles": False},
    widens=False,
    products=kit.SINCE_A2,
)
def grouped_swiglu(
    x: kit.Matrices,
    x_info: TensorInfo,
    weight: Weights,
    scale: Arrays,
    bias: Arrays,
    token_scale: Array,
    token_scale_info: TensorInfo,
    smooth: Array | None,
    numbers: Array,
    kind: int,
    out: TensorInfo,
    product: Product,
    intermediate: DType,
    last_float: DType,
    launch: kit.Launch,
) -> tuple[Array, Array, None]:
    """A quantised grouped product, then SwiGLU, then quantisation by token or in an MX format."""

    def activated(values: Array, expert: int) -> Array:
        left, right = np.split(values, 2, 1)
        gated = kit.rounded(curves.swiglu(left, right), intermediate)
        return gated if smooth is None else gated * smooth[expert]

    groups = groups_of(numbers, kind, x.shape[0])
    if product.is_shifted and not product.is_stacked:
        warn_of_listed_bias(groups, launch)
    read_grouped_rows(launch, groups, x_info, token_scale_info)
    results = product.by_group(
        x.whole(), weight, Factors(bias, scale, token_scale=token_scale), groups
    )
    parts = map(activated, results, (expert for expert, _ in groups))
    if product.block:
        return *_in_blocks(parts, Recipe(out.dtype)), None
    return *_by_token(parts, out.dtype, last_float), None


grouped_swiglu.variant(
    "aclnnGroupedMatmulSwigluQuantWeightNzV2",
    MatrixList("weight", _dtypes("weight"), is_tiled=True),
    header="aclnn_grouped_matmul_swiglu_quant_weight_nz_v2.h",
    fixed={"names_tiles": True},
)

_FIRST_WEIGHTS = kit.dtypes("INT8 INT4")
grouped_swiglu.variant(
    "aclnnGroupedMatmulSwigluQuant",
    header="aclnn_grouped_matmul_swiglu_quant.h",
    parameters=[
        Matrix("x", kit.dtypes("INT8")),
        Matrix("weight", _FIRST_WEIGHTS),
        factor("bias", FLOAT, "bias"),
        factor("offset", None, "offset"),  # the kernels use neither offset
        factor("weightScale", dtypes_in(_BEFORE_950, "scale"), "scale", optional=False),
        _X_SCALE,
        GROUP_LIST,
        *_RESULTS,
        Output("outputOffset", optional=True),
    ],
    checks=[*_SWIGLU_CHECKS, note_lost_tiles, _DONE_IF_EMPTY, warn_of_int4],
    fixed={"kind": ENDS, "intermediate": DType.FLOAT} | dict.fromkeys(("smooth", "tuning")),
    products=kit.A2_AND_A3,
    summary="A quantised grouped product, then SwiGLU, then quantisation by token.",
).variant(
    "aclnnGroupedMatmulSwigluQuantWeightNZ",
    Matrix("weight", _FIRST_WEIGHTS, is_tiled=True),
    header="aclnn_grouped_matmul_swiglu_quant_weight_nz.h",
    fixed={"names_tiles": True},
)


def _gelu_recipe(
    activationType: str | None,
    quantMode: str | None,
    roundMode: str | None,
    scaleAlg: int,
    dstTypeMax: float,
    out: TensorInfo,
) -> Recipe:
    if activationType is None:
        raise kit.missing("activationType")
    for name, text, wanted in (
        ("activationType", activationType, "gelu_tanh"),
        ("quantMode", quantMode or "mx", "mx"),
        ("roundMode", roundMode or "rint", "rint"),
    ):
        ARGUMENTS.require(text == wanted, f'{name} is "{text}"; allowed: "{wanted}"')
    ARGUMENTS.require(abs(dstTypeMax) <= 1e-6, f"dstTypeMax is {dstTypeMax}; allowed: 0")
    is_fit = out.rank == 2 and not out.shape[1] % (2 * scales.BLOCK)
    ARGUMENTS.require(
        is_fit, f"{out.name} is {out}; it must be a matrix of a multiple of 64 columns"
    )
    # Only the first algorithm flushes in block_epilogue_activation_mx_quant.h.
    return Recipe(out.dtype, limit=scales.LARGEST[out.dtype] * scaleAlg, flushes=not scaleAlg)


def _gelu_operands_fit(weight: Tensors, product: Product) -> None:
    ARGUMENTS.require(product.is_stacked, "weight must be a list of one tensor of rank 3")
    first = listed(weight)[0]
    given = as_given(first)
    message = f"{first.name} has format {given.format_name}; it must be FRACTAL_NZ"
    ARGUMENTS.require(given.format == kit.FRACTAL_NZ, message)
    require_view_rank(first, shows_tiles=False)
    require_tile_storage(first)


@op(
    "aclnnGroupedMatmulActivationQuantWeightNz",
    "",
    Matrix("x", scales.FLOAT8),
    GROUP_LIST,
    MatrixList("weight", kit.dtypes("FLOAT8_E4M3FN"), is_tiled=True),
    factors("weightScale", scales.E8M0, "scale", optional=False),
    factors("bias", None, "reserved"),
    factor("xScaleOptional", scales.E8M0, "token_scale", optional=False),
    kit.Text("activationType"),
    LIST_TYPE,
    kit.Ints("tuningConfig", optional=True),
    kit.Text("quantMode"),
    kit.Text("roundMode"),
    Value("scaleAlg", choices=(0, 1)),
    kit.Real("dstTypeMax", "float"),
    Output("y", scales.FLOAT8, spare=True, alias="out"),
    Output("yScale", scales.E8M0, coded=True, spare=True, alias="scales"),
    promotion=kit.in_float,
    checks=[
        must_be_null("reserved"),
        one_of([_scheme(FLOAT8, "FLOAT8_E4M3FN", E8M0, FLOAT8)]),
        kit.provide("recipe", _gelu_recipe),
        _PLANNED,
        _gelu_operands_fit,
        _DONE_IF_EMPTY,
        kit.given(require_copyable, "scales"),
    ],
    fixed={"bias": None, "parts": 1},
    widens=False,
    products="950",
)
def grouped_gelu(
    x: kit.Matrices,
    x_info: TensorInfo,
    weight: Weights,
    scale: Arrays,
    token_scale: Array,
    token_scale_info: TensorInfo,
    numbers: Array,
    kind: int,
    product: Product,
    recipe: Recipe,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """A grouped product in MX FP8, then GELU, then quantisation to MX FP8."""
    groups = groups_of(numbers, kind, x.shape[0])
    read_grouped_rows(launch, groups, x_info, token_scale_info)
    results = product.by_group(
        x.whole(), weight, Factors(None, scale, token_scale=token_scale), groups
    )
    return _in_blocks(map(ACTIVATIONS["gelu"], results), recipe)
