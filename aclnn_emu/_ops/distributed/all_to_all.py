"""Products that trade rows for columns with the other ranks, before or afterwards."""

from typing import NamedTuple

import numpy as np

from aclnn_emu._collectives.fused import Collective, Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import buffers, limits, products
from aclnn_emu._ops.distributed.limits import LONGEST, powers_of_two
from aclnn_emu._ops.distributed.products import COMM_MODE, OUTPUTS, TOKEN_SCALES, Blocks, optional
from aclnn_emu._ops.experts.limits import ARGUMENTS, TILING
from aclnn_emu._ops.kit import Array, DType, Input, Output, Shape, TensorInfo, op
from aclnn_emu._ops.microscaling import scales as mx
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.quantization import casts
from aclnn_emu._ops.quantization.declaring import FLOAT, INT8
from aclnn_emu._ops.quantization.operands import as_matrices

_BY_CHANNEL, _BY_TOKEN, _MX, _DYNAMIC = 2, 3, 6, 7
_INT4 = kit.dtypes("INT4 INT32")
_NARROW_FLOATS = mx.FLOAT8 | {DType.FLOAT4_E2M1}
_RESERVED = "commScale", "x1Offset", "x2Offset"
_ENGINES = {"*": ["ai_cpu"], "A2": ["aiv"], "950": ["ai_cpu", "ccu"]}
_ENGINE = limits.engines(_ENGINES)
_RANKS = limits.rank_counts({"*": powers_of_two(2, 16), "A2": powers_of_two(2, 8)})
# What fits the window through which the A2 trades: *_tiling_910b.cpp.
_MOST_GATHERED_DEPTH, _MOST_COLUMNS = {"A2": 35000}, {"A2": 368640}


class _Mode(NamedTuple):
    blocks: Blocks | None = None
    target: DType | None = None  # to which the operator itself quantises x1
    smooths: bool = False  # x1Scale multiplies x1 before that


def _is_vector_driven(chip: kit.Chip) -> bool:
    return "aiv" in _ENGINES.get(chip.family, ())


def _plain_dtypes(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    output: TensorInfo,
    chip: kit.Chip,
) -> _Mode:
    kit.require_same_dtype(x1, x2, output)
    ARGUMENTS.dtype(bias, FLOAT | {x1.dtype}, f"for an x1 of {x1.dtype}")
    if not chip.has_register_kernels:
        allowed = FLOAT if x1.dtype is DType.BF16 else {x1.dtype}
        ARGUMENTS.dtype(bias, allowed, f"for an x1 of {x1.dtype}")
    return _Mode()


def _integers_suit_kernel(
    x1: TensorInfo, x2: TensorInfo, bias: TensorInfo | None, output: TensorInfo, is_first: bool
) -> None:
    k, n = x2.shape
    if not is_first:
        if not bias:
            raise kit.missing("biasOptional")
        allowed = {output.dtype} | (FLOAT if output.dtype is DType.BF16 else set())
        ARGUMENTS.dtype(bias, allowed, f"for an output of {output.dtype}")
    elif x1.dtype in HALVES:
        ARGUMENTS.dtype(output, [x1.dtype], f"for an x1 of {x1.dtype}")
        TILING.divides("the step of the depth", 16, k)
    else:
        TILING.multiple("the width of an x1 of INT4", x1.shape[1], 2)
    TILING.require(x2.dtype is not DType.INT4 or not n % 2, f"x2 is {x2}; n must be even")


def _quantised_mode(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo,
    output: TensorInfo,
    x1QuantMode: int,
    x2QuantMode: int,
    x1QuantDtype: int,
    groupSize: int,
    is_first: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> _Mode:
    """`is_first` says that the exchange comes before the product."""
    modes = x1QuantMode, x2QuantMode
    allowed = [(_DYNAMIC if is_first else _BY_TOKEN, _BY_CHANNEL)]
    allowed += [(_MX, _MX)] * chip.has_register_kernels
    goes_by_dtypes = is_first and not chip.has_register_kernels  # allto_all_matmul_tiling_910b.cpp
    message = f"x1QuantMode and x2QuantMode are {modes}; allowed: {allowed}"
    ARGUMENTS.require(goes_by_dtypes or modes in allowed, message)
    reason, is_mx = f"with x1QuantMode {x1QuantMode}", modes in allowed and x1QuantMode == _MX
    ARGUMENTS.dtype(bias, FLOAT if chip.has_register_kernels else FLOAT | {output.dtype}, reason)
    ARGUMENTS.dtype(x2Scale, mx.E8M0 if is_mx else FLOAT, reason)
    if not chip.has_register_kernels:
        _integers_suit_kernel(x1, x2, bias, output, is_first)
    elif not is_mx:
        ARGUMENTS.dtype(x2, mx.FLOAT8, reason)
    if x1.dtype in HALVES and not is_mx:
        return _dynamic_mode(x1, x2, x1Scale, x1QuantMode, x1QuantDtype, chip, planning)
    ARGUMENTS.require(x1QuantMode != _DYNAMIC, f"x1 is {x1}; {reason} it is FLOAT16 or BF16")
    if not x1Scale:
        raise kit.missing("x1Scale")
    ARGUMENTS.dtype(x1Scale, [x2Scale.dtype], reason)
    products.require_matching(x1, x2)
    if is_mx:
        products.require_mx_groups(groupSize, x1.shape[1])
        products.require_whole_pairs(x1)
    return _Mode(Blocks(is_mx=True, is_swapped=True) if is_mx else None)


def _dynamic_mode(
    x1: TensorInfo,
    x2: TensorInfo,
    x1Scale: TensorInfo | None,
    mode: int,
    code: int,
    chip: kit.Chip,
    planning: kit.Planning,
) -> _Mode:
    if x1Scale and mode != _DYNAMIC:  # in mode 3 phase 1 wants FLOAT, for which there is no kernel
        message = "x1ScaleOptional smooths only in mode 7"
        ARGUMENTS.require(mode != _BY_TOKEN, message)
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    kit.require_same_dtype(x1, x1Scale)
    if not chip.has_register_kernels:
        return _Mode(target=x2.dtype, smooths=mode == _DYNAMIC)
    # Phase 1 wants it in the dtype of x1, for which allto_all_matmul_def.cpp has no kernel.
    ARGUMENTS.require(not x1Scale, f"x1ScaleOptional must be null in mode 7 on {chip.family}")
    ARGUMENTS.within("x1QuantDtype", code, min(mx.FLOAT8), max(mx.FLOAT8))
    return _Mode(target=DType(code))


def _warn_of_reserved(
    commScale: TensorInfo | None,
    x1Offset: TensorInfo | None,
    x2Offset: TensorInfo | None,
    commQuantMode: int,
    planning: kit.Planning,
) -> None:
    given = [each.name for each in (commScale, x1Offset, x2Offset) if each and each.size]
    for name in given + ["commQuantMode"] * bool(commQuantMode):
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, f"{name} is reserved, and has no effect")


def _operands(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo | None,
    output: TensorInfo,
    exchanged: TensorInfo | None,
    axes: Shape | None,
    transposeX1: bool,
    transposeX2: bool,
    is_first: bool,
    chip: kit.Chip,
    planning: kit.Planning,
) -> tuple[TensorInfo | None, ...]:
    """As plain matrices of single values."""
    kit.require_not_empty(x2)
    kit.require_plain_format(x1, x2, bias, x1Scale, x2Scale, output, exchanged)
    if exchanged and (chip.has_register_kernels or not x2Scale):
        ARGUMENTS.rank(exchanged, 2)
    if exchanged and not exchanged.size:  # only before the 950 does that stand for null
        kit.require_same_dtype(x1, None if {x1.dtype, exchanged.dtype} <= _INT4 else exchanged)
        message = f"{exchanged.name} has no rows or no columns; if it is not wanted, pass null"
        TILING.require(not (chip.has_register_kernels and x1.size), message)
    may_be_turned = chip.has_register_kernels and not transposeX2
    message = f"x2 is {x2} with strides {list(x2.strides)}; it must be contiguous here"
    ARGUMENTS.require(x2.is_contiguous or may_be_turned, message)
    limits.require_dense(x2, chip=chip, planning=planning)
    ARGUMENTS.require(not transposeX1, "transposeX1 must be false")
    only = (-2, -1) if is_first else (-1, -2)
    ARGUMENTS.require(axes in (None, only), f"alltoAllAxesOptional must be null or {list(only)}")
    left, kept = (
        as_matrices(each, planning=planning) if each and each.dtype is DType.INT32 else each
        for each in (x1, exchanged if exchanged and exchanged.size else None)
    )
    return left, as_matrices(x2, transposeX2, planning=planning), kept


def _shapes_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x1Scale: TensorInfo | None,
    x2Scale: TensorInfo | None,
    output: TensorInfo,
    exchanged: TensorInfo | None,
    mode: _Mode,
    is_first: bool,
    group: Ranks,
    chip: kit.Chip,
) -> None:
    (m, width), (k, n) = x1.shape, x2.shape
    # Where the exchange comes first, phase 1 leaves more to the tiling.
    late = TILING if is_first else ARGUMENTS
    early = TILING if is_first and x2Scale and not chip.has_register_kernels else ARGUMENTS
    late.within("k", k, 1, LONGEST)
    early.shape(bias, (n,))
    kit.require_same_dtype(x1, exchanged)
    if x2Scale or not (is_first or chip.has_register_kernels):
        kit.require_not_empty(x1)
    elif width and not m and chip.has_register_kernels:  # *_base.cpp ends before the tiling
        if not is_first:
            products.depths_agree(x1, x2)
        raise kit.NothingToDo
    if mode.blocks:
        ARGUMENTS.require(x2.is_transposed, "with MX scales, x2 must be transposed")
        late.shape(x1Scale, mx.scale_shape(x1.shape))
        late.shape(x2Scale, mx.scale_shape((n, k)))
    else:
        for scale, length in (x1Scale, k if mode.target else m), (x2Scale, n):
            # allto_all_matmul_tiling_910b.cpp looks only at the first axis.
            early.shape(scale, (length,), *[(length, 1)] * (early is TILING))
    if is_first:
        TILING.within("k", k, 1, _MOST_GATHERED_DEPTH.get(chip.family, k))
    else:
        products.depths_agree(x1, x2)
        TILING.within("n", n, 1, _MOST_COLUMNS.get(chip.family, n))
    if group.size and is_first:
        rows = TILING.divides("the number of ranks", group.size, m)
        TILING.within("the depth of x2", k, width * group.size, width * group.size)
        TILING.require(
            not (mode.blocks and width % 64), "with MX scales, 64 must divide x1's width"
        )
        TILING.shape(output, (rows, n))
        (TILING.room if _is_vector_driven(chip) else TILING.shape)(exchanged, (rows, k))
    elif group.size:
        TILING.shape(output, (m * group.size, TILING.divides("the number of ranks", group.size, n)))


def _buffer_fits(group: Ranks, chip: kit.Chip, planning: kit.Planning) -> None:
    buffers.suits_vector_cores(_is_vector_driven(chip), group, planning)


_OPERANDS = kit.provide(("x1", "x2", "exchanged"), _operands)
_PLAIN_CHECKS: list[kit.Function] = [_OPERANDS, kit.provide("mode", _plain_dtypes), _shapes_fit]
_QUANTISED_CHECKS: list[kit.Function] = [
    _OPERANDS,
    kit.plain_format(*_RESERVED),
    kit.provide("mode", _quantised_mode),
    _shapes_fit,
    _warn_of_reserved,
]
_BIAS = optional("biasOptional", kit.FLOATS, "bias")
_PLAIN_INPUTS = Input("x1", HALVES, ranks=[2], promotes=False), kit.Weight("x2", HALVES, ranks=[2])
_X2_SCALE = Input("x2Scale", TOKEN_SCALES, promotes=False, coded=True)
_UNUSED = [optional(f"{each}Optional", FLOAT, each) for each in _RESERVED]
_AXES = kit.Ints("alltoAllAxesOptional", optional=True, alias="axes")
_MODES = list(map(kit.Value, ("x1QuantMode", "x2QuantMode", "commQuantMode", "commQuantDtype")))
_END = (
    kit.Bool("transposeX1"),
    kit.Bool("transposeX2"),
    Output("output", OUTPUTS, const=True, ranks=[2]),
)
_EXCHANGED = Output(
    "alltoAllOutOptional", const=True, optional=True, coded=True, spare=True, alias="exchanged"
)
_UNQUANTISED = {"x1Scale": None, "x2Scale": None}


def _matmul_all_to_all(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x1Scale: Array | None,
    x2Scale: Array | None,
    mode: _Mode,
    output: TensorInfo,
    group: Ranks,
    chip: kit.Chip,
) -> Array:
    """x1 @ x2 + bias, of which each rank gets its share of the columns from all ranks."""
    own = products.product(x1, x2, bias, x1Scale, x2Scale, mode.blocks, chip.has_register_kernels)
    return np.concatenate(group.swap(np.hsplit(products.as_stored(own, output), group.size)))


def _quantised_tokens(rows: Array, dtype: DType, launch: kit.Launch) -> tuple[Array, Array]:
    """And their scales. Each step is the kernel's, since its last bit decides the ties."""
    peaks, largest = np.abs(rows).max(-1, keepdims=True), np.float32(casts.LIMITS[dtype][1])
    if dtype in casts.INTEGERS:  # allto_all_matmul.h
        return casts.saturated(rows * (largest / peaks), dtype), peaks / largest
    steps = peaks * (1 / largest)  # fp8_dynamic_quant_pertoken.h
    if not steps.all():
        launch.warn_of_product("a token is all zeros, which a card divides by 0 and so makes NaN")
    return kit.rounded(casts.saturated(rows / casts.divisors(steps), dtype), dtype), steps


def _all_to_all_matmul(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x1Scale: Array | None,
    x2Scale: Array | None,
    mode: _Mode,
    group: Ranks,
    chip: kit.Chip,
    launch: kit.Launch,
) -> tuple[Array, Array]:
    """This rank's share of the rows of each rank's x1, side by side, times x2, plus bias."""

    def exchanged(values: Array) -> Array:
        return np.hstack(group.swap(np.vsplit(values, group.size)))

    rows = left = exchanged(x1)
    if mode.target:
        smoothing = x1Scale.ravel() if mode.smooths and x1Scale is not None else None
        left, x1Scale = _quantised_tokens(casts.smoothed(rows, smoothing), mode.target, launch)
    elif x1Scale is not None:
        # Each rank has scales for all rows, which serve the whole depth; but MX scales travel.
        x1Scale = exchanged(x1Scale) if mode.blocks else np.split(x1Scale, group.size)[group.rank]
    is_bias_scaled = chip.has_register_kernels
    return products.product(left, x2, bias, x1Scale, x2Scale, mode.blocks, is_bias_scaled), rows


def _declare(
    name: str, header: str, *parameters: kit.Parameter, is_first: bool, is_quantised: bool
) -> None:
    """Both versions. The first has no commMode."""
    checks = [*(_QUANTISED_CHECKS if is_quantised else _PLAIN_CHECKS), _RANKS, _buffer_fits]
    fixed = {"is_first": is_first, **({} if is_quantised else _UNQUANTISED)}
    op(
        f"{name}V2",
        f"{header}_v2.h",
        *parameters,
        checks=[limits.engine_is_named, *checks, _ENGINE],
        fixed=fixed if is_first else {**fixed, "exchanged": None, "x1QuantDtype": 0},
        queues=Collective(name, "x1 x1QuantMode" if is_first else "output"),
        products="A2 950" if is_quantised else kit.SINCE_A2,
    )(_all_to_all_matmul if is_first else _matmul_all_to_all).variant(
        name, header=f"{header}.h", checks=checks, fixed={"commMode": None}
    )


_PLAIN = *_PLAIN_INPUTS, _BIAS, _AXES, Group("group"), COMM_MODE, *_END
_declare(
    "aclnnMatmulAlltoAll", "aclnn_matmul_allto_all", *_PLAIN, is_first=False, is_quantised=False
)
_declare(
    "aclnnAlltoAllMatmul",
    "aclnn_allto_all_matmul",
    *_PLAIN,
    _EXCHANGED,
    is_first=True,
    is_quantised=False,
)
_declare(
    "aclnnQuantMatmulAlltoAll",
    "aclnn_quant_matmul_allto_all",
    Input("x1", {"*": INT8, "950": _NARROW_FLOATS}, ranks=[2], promotes=False, coded=True),
    kit.Weight("x2", {"*": INT8, "950": _NARROW_FLOATS}, ranks=[2]),
    _BIAS,
    Input("x1Scale", TOKEN_SCALES, promotes=False, coded=True),
    _X2_SCALE,
    *_UNUSED,
    _AXES,
    Group("group"),
    COMM_MODE,
    *_MODES,
    kit.Value("groupSize"),
    *_END,
    is_first=False,
    is_quantised=True,
)
_declare(
    "aclnnAlltoAllQuantMatmul",
    "aclnn_allto_all_quant_matmul",
    Input(
        "x1",
        {"*": HALVES | _INT4, "950": HALVES | _NARROW_FLOATS},
        ranks=[2],
        promotes=False,
        coded=True,
    ),
    kit.Weight("x2", {"*": INT8 | _INT4, "950": _NARROW_FLOATS}, ranks=[2]),
    _BIAS,
    optional("x1ScaleOptional", kit.FLOATS | mx.E8M0, "x1Scale"),
    _X2_SCALE,
    *_UNUSED,
    Group("group"),
    COMM_MODE,
    _AXES,
    *_MODES,
    kit.Value("x1QuantDtype"),
    kit.Value("groupSize"),
    *_END,
    _EXCHANGED,
    is_first=True,
    is_quantised=True,
)
