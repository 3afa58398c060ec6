"""Normalisation by the root mean square, with the result in an MX format."""

from collections.abc import Collection

import numpy as np

from aclnn_emu._ops import kit
from aclnn_emu._ops.kit import Array, DType, Input, Output, TensorInfo, op, refused
from aclnn_emu._ops.microscaling import declaring as mx
from aclnn_emu._ops.microscaling.scales import E8M0, ELEMENTS, Recipe, quantized, scale_shape
from aclnn_emu._ops.norm.rms import rms_normalized

# The vendor's phase 1 leaves all but the null checks to the tiling, so dtypes are checked late.
_FACTORS_AND_ATTRIBUTES = (
    Input("gamma", promotes=False),
    Input("beta", promotes=False, optional=True),
    kit.Real("epsilon"),
    kit.Value("scaleAlg"),
    kit.Text("roundMode", "char *"),
    mx.DST_TYPE,
    kit.Bool("outputRstd"),
    Output("yOut", coded=True),
)
_SCALES = Output("mxscaleOut", coded=True)
_RSTD = Output("rstdOut", optional=True)


def _require(tensor: TensorInfo | None, dtypes: Collection[DType], shape: kit.Shape) -> None:
    if tensor and (tensor.dtype not in dtypes or tensor.shape != shape):
        names = " or ".join(map(str, sorted(dtypes)))
        raise refused(f"{tensor.name} is {tensor}; it must be {list(shape)} of {names}")


def _check_rstd(
    x: TensorInfo, gamma: TensorInfo, outputRstd: bool, rstdOut: TensorInfo | None
) -> None:
    if outputRstd and not rstdOut:
        raise kit.missing("rstdOut")
    if 0 in x.shape[: max(x.rank - gamma.rank, 0)]:
        raise kit.NothingToDo
    _require(rstdOut if outputRstd else None, {DType.FLOAT}, (*x.shape[:-1], 1))


def _check_tiling(
    x: TensorInfo,
    gamma: TensorInfo,
    beta: TensorInfo | None,
    scaleAlg: int,
    roundMode: str | None,
    yOut: TensorInfo,
    mxscaleOut: TensorInfo,
) -> None:
    if not x.rank:
        raise refused(f"{x.name} has no dimensions")
    _require(x, mx.HALVES, x.shape)
    _require(gamma, {x.dtype, DType.FLOAT}, x.shape[-1:])
    _require(beta, {gamma.dtype}, gamma.shape)
    _require(yOut, ELEMENTS, x.shape)
    _require(mxscaleOut, E8M0, scale_shape(x.shape))
    mx.require_dense_scales(mxscaleOut)
    if roundMode is None:
        raise refused("roundMode is null; allowed: rint, round, floor")
    if scaleAlg not in (0, 1):
        raise refused(f"scaleAlg is {scaleAlg}; allowed: 0, 1")


def _beta_unless_empty(gamma: TensorInfo, beta: TensorInfo | None) -> TensorInfo | None:
    """The dtype of an empty one still picks the kernel."""
    if beta and not beta.size:
        _require(beta, {gamma.dtype}, beta.shape)
        return None
    return beta


def _check_sum(x: TensorInfo, x2: TensorInfo, xOut: TensorInfo) -> None:
    _require(x2, {x.dtype}, x.shape)
    _require(xOut, {x.dtype}, x.shape)


_CHECKS: list[kit.Function] = [
    _check_rstd,
    kit.has_kernel("950"),
    _check_tiling,
    mx.provide_recipe("yOut", "dstType", "roundMode", "scaleAlg", error=refused),
    mx.FLUSHING,
]


@op(
    "aclnnRmsNormDynamicMxQuant",
    "",
    Input("x"),
    *_FACTORS_AND_ATTRIBUTES,
    _SCALES,
    _RSTD,
    checks=_CHECKS,
    products="950",
)
def rms_norm_to_mx(
    x: Array,
    gamma: Array,
    beta: Array | None,
    epsilon: float,
    outputRstd: bool,
    recipe: Recipe,
    promoted: DType,
) -> tuple[Array, Array, Array | None]:
    """aclnnRmsNorm over the last axis, plus beta, then aclnnDynamicMxQuant."""
    y, rstd = rms_normalized(x, gamma, epsilon) if x.size else (x, np.array(np.nan))
    y = kit.rounded(y if beta is None else y + beta, promoted)
    return *quantized(y, recipe), np.broadcast_to(rstd, (*x.shape[:-1], 1)) if outputRstd else None


@op(
    "aclnnAddRmsNormDynamicMxQuant",
    "",
    Input("x1", alias="x"),
    Input("x2", promotes=False),
    *_FACTORS_AND_ATTRIBUTES,
    Output("xOut"),
    _SCALES,
    _RSTD,
    checks=[
        kit.provide("beta", _beta_unless_empty),
        *_CHECKS,
        _check_sum,
    ],
    products="950",
    may_alias=True,
)
def add_rms_norm_to_mx(
    x: Array,
    x2: Array,
    gamma: Array,
    beta: Array | None,
    epsilon: float,
    outputRstd: bool,
    recipe: Recipe,
    promoted: DType,
) -> tuple[Array, Array, Array, Array | None]:
    """aclnnRmsNormDynamicMxQuant of a sum, and that sum."""
    x = x + x2
    y, scales, rstd = rms_norm_to_mx(x, gamma, beta, epsilon, outputRstd, recipe, promoted)
    return y, x, scales, rstd
