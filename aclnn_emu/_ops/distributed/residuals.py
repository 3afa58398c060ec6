"""Sums over ranks that go on with a residual and an RMS norm."""

import math
from typing import Any

from aclnn_emu._collectives.fused import Collective, Group, Ranks
from aclnn_emu._ops import kit
from aclnn_emu._ops.distributed import all_reduce_limits as fits
from aclnn_emu._ops.distributed import limits, products
from aclnn_emu._ops.distributed.all_reduce import WEIGHTS, scaled_product
from aclnn_emu._ops.distributed.combine import SECOND_VERSION, combine
from aclnn_emu._ops.distributed.products import COMM_TURN, REDUCE_OP, STREAM_MODE, optional
from aclnn_emu._ops.distributed.route_limits import Kernel
from aclnn_emu._ops.distributed.routes import SHARED_BY_RANKS
from aclnn_emu._ops.experts.limits import ARGUMENTS, TILING
from aclnn_emu._ops.kit import Array, Input, Output, TensorInfo, op
from aclnn_emu._ops.microscaling.declaring import HALVES
from aclnn_emu._ops.norm.rms import rms_normalized
from aclnn_emu._ops.quantization.declaring import FLOAT, INT8
from aclnn_emu._ops.quantization.operands import as_dense, as_matrices, provide_matrices
from aclnn_emu._ops.quantization.products import dequantized, expanded_product

_BF16 = kit.dtypes("BF16")
_NORMED = "residual", "gamma", "y", "normOut"


def _shapes_fit(
    x1: TensorInfo,
    x2: TensorInfo,
    bias: TensorInfo | None,
    x2Scale: TensorInfo | None,
    scale: TensorInfo | None,
    residual: TensorInfo,
    gamma: TensorInfo,
    epsilon: float,
) -> None:
    products.depths_agree(x1, x2)
    k, n = x2.shape
    rows = math.prod(x1.shape[:-1])
    message = f"residual is {residual}; it needs {rows} rows of {n}, and k is not 0"
    ARGUMENTS.require(k and residual.shape[-1] == n, message)
    kit.stop_if_empty(x1, x2, x2Scale, scale, residual, gamma)
    TILING.require(residual.size == rows * n, message)
    TILING.shape(bias, (n,))
    TILING.shape(gamma, (n,))
    TILING.shape(x2Scale, (1,), (n,), (1, n), (n, 1), (1, 1, n))
    TILING.require(0 < epsilon < 1, f"epsilon is {epsilon}; it must lie between 0 and 1")


def _as_vector(factors: TensorInfo, planning: kit.Planning) -> TensorInfo:
    flat = as_dense(factors, (factors.size,), factors.storage_shape)
    return planning.rebind(factors.name, flat.layout)


def _with_groups_first(
    x2: TensorInfo,
    scale: TensorInfo | None,
    offset: TensorInfo | None,
    antiquantGroupSize: int,
    planning: kit.Planning,
) -> tuple[TensorInfo | None, ...]:
    """Beside a transposed x2, weight_quant_batch_matmul_v2_common.h reads them with n first."""
    kit.require_same_shape(scale, offset)
    if scale and scale.rank == 2 and not antiquantGroupSize:  # the tiling only counts them
        return tuple(each and _as_vector(each, planning) for each in (scale, offset))
    if not (scale and scale.rank == 2 and x2.is_transposed):
        return scale, offset
    n = x2.shape[1]
    if scale.shape[1] != n == scale.shape[0]:
        return tuple(
            each and as_matrices(each, True, planning=planning) for each in (scale, offset)
        )
    if min(scale.shape) > 1:
        read = f"reads {scale.name} and its offset as [{n}, {scale.shape[0]}]"
        message = f"x2 is a transposed view, so a card {read}; pass a contiguous x2"
        planning.warn_of_product(message)
    return scale, offset


def _all_reduce_add_rms_norm(
    x1: Array,
    x2: kit.Matrices,
    bias: Array | None,
    x2Scale: Array | None,
    scale: Array | None,
    offset: Array | None,
    antiquantGroupSize: int,
    residual: Array,
    gamma: Array,
    epsilon: float,
    normOut: TensorInfo,
    group: Ranks,
) -> tuple[Array, Array]:
    """The sum of all ranks' products, plus a residual; and the RMS norm of that."""
    if scale is None:
        own = scaled_product(x1, x2, bias, None, x2Scale, None)
    else:
        own = dequantized(expanded_product(x1, x2, scale, offset, antiquantGroupSize), bias)
    total = kit.widened(group.sum(products.as_stored(own, normOut))).reshape(residual.shape)
    total = kit.widened(products.as_stored(total + residual, normOut))  # add_rms_norm.h
    return total, rms_normalized(total, gamma, epsilon)[0]


def _declare(
    kind: str, inputs: list[kit.Parameter], checks: list[kit.Function], *values: kit.Parameter
) -> None:
    """The operator, and its twin that puts the sum in place of the residual."""
    name, norm = f"{kind}MatmulAllReduceAddRmsNorm", Output("normOut", HALVES, const=True)
    transfer = Group("group"), REDUCE_OP, COMM_TURN, STREAM_MODE
    rest = Input("gamma", HALVES), kit.Real("epsilon"), *transfer, *values
    given = {each.alias for each in (*inputs, *values)}
    absent = {**dict.fromkeys(("x1Scale", "x2Scale", "scale", "offset")), "antiquantGroupSize": 0}
    first = op(
        f"aclnn{name}",
        "",
        *inputs,
        Input("residual", HALVES, ranks=[3]),
        *rest,
        Output("y", HALVES, const=True),
        norm,
        checks=[
            kit.plain_format("x1", "x2", "bias", "x2Scale", "scale", "offset", *_NORMED),
            kit.given(limits.warn_unless_dense, "x2", "planning"),
            provide_matrices("x2"),
            _shapes_fit,
            kit.same_dtype(*_NORMED),
            kit.read_as_dense("x1", "bias", "residual", "gamma", on="A2"),
            kit.read_as_dense("x2Scale", "scale", "offset", on="A2"),
            *kit.in_tiling(
                fits.sums_by_default, kit.same_shape("residual", "y", "normOut"), *checks
            ),
            *fits.TRANSFER,
        ],
        fixed={alias: value for alias, value in absent.items() if alias not in given},
        queues=Collective(f"aclnn{name}", "normOut"),
        products="A2",
        may_alias="residual",  # as the vendor's twin passes it
    )(_all_reduce_add_rms_norm)
    first.variant(
        f"aclnnInplace{name}",
        header=first.header.replace("aclnn", "aclnn_inplace"),
        parameters=[*inputs, kit.InOut("residual", HALVES, ranks=[3], const=True), *rest, norm],
        fixed={"y": None},
        may_alias=False,
    )


_HALF_X1 = Input("x1", HALVES, ranks=[2, 3], promotes=False)
_declare(
    "",
    [_HALF_X1, kit.Weight("x2", HALVES, ranks=[2]), optional("bias", HALVES)],
    [kit.same_dtype("x1", "x2", "bias", "residual")],
)
_declare(
    "Quant",
    [
        Input("x1", INT8, ranks=[2, 3], promotes=False),
        kit.Weight("x2", INT8, ranks=[2]),
        optional("bias", kit.dtypes("INT32")),
        Input(
            "dequantScale", kit.dtypes("INT64 UINT64 FLOAT BF16"), promotes=False, alias="x2Scale"
        ),
    ],
    [kit.given(fits.quantised_dtypes, output="residual"), fits.quantised_sizes],
)
_declare(
    "WeightQuant",
    [
        _HALF_X1,
        kit.Weight("x2", WEIGHTS, ranks=[2]),
        optional("bias", HALVES),
        Input("antiquantScale", HALVES, promotes=False, alias="scale"),
        optional("antiquantOffset", HALVES, "offset"),
    ],
    [
        kit.same_dtype("x1", "bias", "scale", "offset", "residual"),
        kit.provide(("scale", "offset"), _with_groups_first),
        fits.weight_scales_fit,
        fits.weight_suits_kernel,
    ],
    kit.Value("antiquantGroupSize"),
)


def _combined(residual: TensorInfo, gamma: TensorInfo, *results: TensorInfo) -> TensorInfo:
    """What the combine alone would write."""
    (tokens, _, hidden), (normal, rstd, total) = TILING.rank(residual, 3), results
    for each in (residual, normal, total):
        TILING.shape(each, (tokens, 1, hidden))
    TILING.shape(gamma, (hidden,))
    TILING.shape(rstd, (tokens, 1, 1))
    shape = tokens, hidden
    return TensorInfo(total.name, kit.Layout(shape, (hidden, 1), 0, total.dtype, kit.ND, shape))


def _has_one_kernel(commAlg: str | None, kernel: Kernel | None) -> None:
    """The other tilings look for the arguments where the plain combine has them."""
    is_other = kernel and (kernel.is_offloaded or kernel.is_layered)
    TILING.require(not is_other, f'commAlg is "{commAlg}"; with a norm it must be empty')


def _travels_whole(commQuantMode: int, planning: kit.Planning) -> int:
    if commQuantMode:  # moe_distribute_combine_add_rms_norm_apt.cpp mistakes the modes
        message = f"commQuantMode is {commQuantMode}, which this kernel lacks; pass 0"
        planning.warn(kit.rules.OPERATOR_UNSPECIFIED, message)
    return 0


def _combine_add_rms_norm(
    *, residual: Array, gamma: Array, normEps: float, **others: Any
) -> tuple[Array, ...]:
    total = combine(**others)[:, None] + residual
    return *rms_normalized(total, gamma, normEps), total


def _after(parameters: list[kit.Parameter], alias: str, *added: kit.Parameter) -> None:
    at = [each.alias for each in parameters].index(alias) + 1
    parameters[at:at] = added


_PARAMETERS = [each for each in combine.parameters if each.alias not in ("performanceInfo", "x")]
_after(
    _PARAMETERS, "expertScales", Input("residualX", _BF16, alias="residual"), Input("gamma", _BF16)
)
_after(_PARAMETERS, "commAlg", kit.Real("normEps", "float"))
combine.variant(
    "aclnnMoeDistributeCombineAddRmsNormV2",
    header="aclnn_moe_distribute_combine_add_rms_norm_v2.h",
    parameters=[
        *_PARAMETERS,
        Output("yOut", _BF16),
        Output("rstdOut", FLOAT),
        Output("xOut", _BF16),
    ],
    body=kit.given(_combine_add_rms_norm)._replace(
        keywords=tuple((x, x) for x in ("residual", "gamma", "normEps", *combine.body_step.needs))
    ),
    checks=[
        kit.only_on("A3 950"),  # moe_distribute_combine_add_rms_norm_base.cpp
        kit.plain_format("residual", "gamma", "yOut", "rstdOut", "xOut"),
        kit.provide("x", kit.given(_combined, "residual", "gamma", "yOut", "rstdOut", "xOut")),
        *combine.checks,
        _has_one_kernel,
        kit.provide("commQuantMode", _travels_whole),
    ],
    fixed={"performanceInfo": None},
    queues=Collective(
        "aclnnMoeDistributeCombineAddRmsNorm", f"{SHARED_BY_RANKS} commQuantMode", "xOut"
    ),
    products="A3 950",
    summary="aclnnMoeDistributeCombineV3 plus a residual; and the RMS norm of that.",
).variant(
    "aclnnMoeDistributeCombineAddRmsNorm",
    header="aclnn_moe_distribute_combine_add_rms_norm.h",
    fixed=SECOND_VERSION,
)
